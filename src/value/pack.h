/* Values as compact bytes that keep their exact spelling. A packed row is its values, joined. */
#pragma once

#include "value/value.h"

void value_pack(enum type_id type, const struct value *value, struct buffer *out);
/* The value's bytes point into the reader's. */
void value_unpack(enum type_id type, struct reader *reader, struct value *value);

/* Varints for signed numbers of 128 bits. */
void pack_wide(int128 number, struct buffer *out);
int128 unpack_wide(struct reader *reader);
