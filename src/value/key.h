/* Values as keys: bytes that are the same exactly when SQL holds the values to be not distinct,
 * and that sort as the values do, with NULL last (jsonb sorts in no useful way). No key starts
 * another, so the parts of a composite key are simply joined. */
#pragma once

#include "value/batch.h"

/* A numeric whose type has a scale must have that scale. */
void key_append(struct type type, const struct value *value, struct buffer *out);
/* Appends the key that the first columns make, for each selected row. `starts` gets where each one
 * starts in `out`, and then where the last one ends. */
void key_append_rows(const struct column *columns, size_t column_count, const struct batch *batch,
                     struct buffer *out, size_t *starts);

/* A key does not keep the spelling of a loose type, so such a part is skipped and reads as NULL.
 * Text points into the reader's bytes. */
void key_read(struct type type, struct reader *reader, struct arena *arena, struct value *value);
