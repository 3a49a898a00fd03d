/* Bytes as text: the spellings of bytea and uuid, and those of encode() and decode(). */
#pragma once

#include "value/value.h"

void bytea_encode_hex(struct slice bytes, struct buffer *out);
void bytea_encode_escape(struct slice bytes, struct buffer *out);
void bytea_encode_base64(struct slice bytes, struct buffer *out);

MUST_CHECK bool bytea_decode_hex(struct slice text, struct buffer *out, struct error *error);
MUST_CHECK bool bytea_decode_escape(struct slice text, struct buffer *out, struct error *error);
MUST_CHECK bool bytea_decode_base64(struct slice text, struct buffer *out, struct error *error);

MUST_CHECK bool bytea_parse(struct slice text, struct arena *arena, struct value *result,
                            struct error *error);

MUST_CHECK bool bytea_parse_uuid(struct slice text, struct value *result, struct error *error);
void bytea_format_uuid(const struct value *value, struct buffer *out);
