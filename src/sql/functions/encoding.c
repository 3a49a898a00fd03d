/* Between text, bytes and numbers: code points, encodings and digests. */
#include "sql/functions/result.h"

#include "value/bytea.h"
#include "value/text.h"

#include <inttypes.h>
#include <md5.h>
#include <sha2.h>
#include <utf8proc.h>

#define LAST_CODE_POINT 0x10ffff

static bool ascii(struct call *call, const struct value *arguments, struct value *result)
{
    (void)call;
    result->integer = text_code_point(arguments[0].bytes);
    return true;
}

static bool chr(struct call *call, const struct value *arguments, struct value *result)
{
    int32_t point = (int32_t)arguments[0].integer;
    if (point <= 0)
        return FAIL(call->error, ERROR_DATA, "%s",
                    point ? "character number must be positive" : "null character not permitted");
    if (!utf8proc_codepoint_valid(point))
        return FAIL(call->error, ERROR_DATA, "requested character %s for encoding: %d",
                    point > LAST_CODE_POINT ? "too large" : "not valid", point);
    uint8_t bytes[4];
    struct slice character = {(const char *)bytes, (size_t)utf8proc_encode_char(point, bytes)};
    return result_join(call, &character, 1, result);
}

static bool to_hex(struct call *call, const struct value *arguments, struct value *result)
{
    uint64_t bits = (uint64_t)arguments[0].integer;
    struct buffer out = {0};
    buffer_printf(&out, "%" PRIx64,
                  call->function->parameters[0] == TYPE_INTEGER ? (uint32_t)bits : bits);
    return result_take(call, true, &out, result);
}

static bool get_byte(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice bytes = arguments[0].bytes;
    int64_t index = arguments[1].integer;
    if (index < 0 || index >= (int64_t)bytes.size)
        return FAIL(call->error, ERROR_DATA, "index %" PRId64 " out of valid range, 0..%" PRId64,
                    index, (int64_t)bytes.size - 1);
    result->integer = (uint8_t)bytes.data[index];
    return true;
}

struct codec {
    const char *name;
    void (*encode)(struct slice bytes, struct buffer *out);
    bool (*decode)(struct slice text, struct buffer *out, struct error *error);
};

static const struct codec *find_codec(struct slice name, struct error *error)
{
    static const struct codec codecs[] = {
        {"base64", bytea_encode_base64, bytea_decode_base64},
        {"escape", bytea_encode_escape, bytea_decode_escape},
        {"hex", bytea_encode_hex, bytea_decode_hex},
    };
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        if (text_equal_ignoring_case(name, slice_of(codecs[i].name)))
            return &codecs[i];
    }
    error_set(error, ERROR_DATA, "unrecognized encoding: \"%s\"", excerpt_of(name).text);
    error_set_hint(error, "use base64, escape or hex");
    return NULL;
}

static bool encode(struct call *call, const struct value *arguments, struct value *result)
{
    const struct codec *codec = find_codec(arguments[1].bytes, call->error);
    TRY(codec);
    struct buffer out = {0};
    codec->encode(arguments[0].bytes, &out);
    return result_take(call, true, &out, result);
}

static bool decode(struct call *call, const struct value *arguments, struct value *result)
{
    const struct codec *codec = find_codec(arguments[1].bytes, call->error);
    TRY(codec);
    struct buffer out = {0};
    return result_take(call, codec->decode(arguments[0].bytes, &out, call->error), &out, result);
}

static bool convert_to(struct call *call, const struct value *arguments, struct value *result)
{
    struct slice name = arguments[1].bytes;
    result->bytes = arguments[0].bytes;
    return text_equal_ignoring_case(name, slice_of("utf8")) ||
           text_equal_ignoring_case(name, slice_of("utf-8")) ||
           FAIL(call->error, ERROR_DATA, "encoding \"%s\" is not supported: only UTF8 is",
                excerpt_of(name).text);
}

static bool convert_from(struct call *call, const struct value *arguments, struct value *result)
{
    TRY(convert_to(call, arguments, result));
    size_t valid = text_valid_size(result->bytes);
    return valid == result->bytes.size ||
           FAIL(call->error, ERROR_DATA, "invalid byte sequence for encoding \"UTF8\": 0x%02x",
                (uint8_t)result->bytes.data[valid]);
}

static bool md5(struct call *call, const struct value *arguments, struct value *result)
{
    uint8_t digest[MD5_DIGEST_LENGTH];
    MD5_CTX context;
    MD5Init(&context);
    MD5Update(&context, (const uint8_t *)arguments[0].bytes.data, arguments[0].bytes.size);
    MD5Final(digest, &context);
    struct buffer out = {0};
    bytea_encode_hex((struct slice){(const char *)digest, sizeof digest}, &out);
    return result_take(call, true, &out, result);
}

/* Defines shaBITS, whose steps libmd names by the same number. */
#define SHA_FUNCTION(bits)                                                                         \
    static bool sha##bits(struct call *call, const struct value *arguments, struct value *result)  \
    {                                                                                              \
        char *digest = result_allocate(call, (bits) / 8, result);                                  \
        TRY(digest);                                                                               \
        struct slice bytes = arguments[0].bytes;                                                   \
        SHA2_CTX context;                                                                          \
        SHA##bits##Init(&context);                                                                 \
        SHA##bits##Update(&context, (const uint8_t *)bytes.data, bytes.size);                      \
        SHA##bits##Final((uint8_t *)digest, &context);                                             \
        return true;                                                                               \
    }

SHA_FUNCTION(256)
SHA_FUNCTION(384)
SHA_FUNCTION(512)

const struct function encoding_functions[] = {
    {"ascii", ascii, TYPE_INTEGER, {TYPE_TEXT}, 0},
    {"chr", chr, TYPE_TEXT, {TYPE_INTEGER}, 0},
    {"to_hex", to_hex, TYPE_TEXT, {TYPE_INTEGER}, 0},
    {"to_hex", to_hex, TYPE_TEXT, {TYPE_BIGINT}, 0},
    {"get_byte", get_byte, TYPE_INTEGER, {TYPE_BYTEA, TYPE_INTEGER}, 0},
    {"encode", encode, TYPE_TEXT, {TYPE_BYTEA, TYPE_TEXT}, 0},
    {"decode", decode, TYPE_BYTEA, {TYPE_TEXT, TYPE_TEXT}, 0},
    {"convert_to", convert_to, TYPE_BYTEA, {TYPE_TEXT, TYPE_TEXT}, 0},
    {"convert_from", convert_from, TYPE_TEXT, {TYPE_BYTEA, TYPE_TEXT}, 0},
    {"md5", md5, TYPE_TEXT, {TYPE_TEXT}, 0},
    {"md5", md5, TYPE_TEXT, {TYPE_BYTEA}, 0},
    {"sha256", sha256, TYPE_BYTEA, {TYPE_BYTEA}, 0},
    {"sha384", sha384, TYPE_BYTEA, {TYPE_BYTEA}, 0},
    {"sha512", sha512, TYPE_BYTEA, {TYPE_BYTEA}, 0},
    {0},
};
