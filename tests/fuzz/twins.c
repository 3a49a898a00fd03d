#include "twins.h"

#include "fuzz.h"
#include "value/text.h"

#include <stdlib.h>

/* Where a reading of the file has got to, and all that it has found. */
struct pass {
    const struct record_shape *shape;
    struct slice file;
    uint64_t random;
    bool is_twin;

    struct dialect *dialect;
    struct decoder *decoder;
    struct preamble at;
    struct buffer story;
    size_t rows;
};

static size_t below(struct pass *pass, size_t limit)
{
    pass->random = pass->random * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (pass->random >> 33) % limit;
}

struct window window_alone(struct slice bytes, bool is_last, char padding)
{
    char *copy = malloc(bytes.size + WINDOW_PADDING);
    CHECK(copy);
    copy_bytes(copy, bytes.data, bytes.size);
    memset(copy + bytes.size, padding, WINDOW_PADDING);
    return (struct window){{copy, bytes.size}, is_last};
}

static struct window cut_window(struct pass *pass, size_t size)
{
    size_t left = pass->file.size - pass->at.bytes;
    struct slice bytes = {pass->file.data + pass->at.bytes, MIN(size, left)};
    return window_alone(bytes, size >= left, "\n\"0,}x"[below(pass, 6)]);
}

static void tell_place(struct pass *pass, struct preamble window, struct record_place place)
{
    size_t offset = window.bytes + place.offset;
    CHECK(place.size && offset + place.size <= pass->file.size);
    buffer_printf(&pass->story, "byte %zu, line %zu: ", offset,
                  (size_t)(window.lines + place.line));
    decoder_record_text(pass->decoder, (struct slice){pass->file.data + offset, place.size},
                        &pass->story);
}

static void tell_batch(struct pass *pass, const struct decoded *decoded)
{
    struct schema schema = pass->shape->schema;
    for (size_t row = 0; row < decoded->batch.selected.count; row++, pass->rows++) {
        tell_place(pass, pass->at, decoder_place(pass->decoder, row));
        for (size_t c = 0; c < schema.count; c++) {
            buffer_put_byte(&pass->story, ' ');
            if (pass->shape->needed[c])
                value_format_json(schema.columns[c].type.id, &decoded->batch.columns[c][row],
                                  &pass->story);
        }
        buffer_put_byte(&pass->story, '\n');
    }
    pass->at.bytes += decoded->consumed;
    pass->at.lines += decoded->lines;
}

/* The fast decoders go by the dialect as a restart would find it. */
static bool renew_decoder(struct pass *pass)
{
    struct error error;
    if (!pass->is_twin) {
        struct buffer saved = {0};
        dialect_save(pass->dialect, &saved);
        dialect_destroy(pass->dialect);
        pass->dialect = dialect_load(buffer_slice(&saved), &error);
        check_done(pass->dialect, &error);
        buffer_free(&saved);
    }
    decoder_destroy(pass->decoder);
    pass->decoder = decoder_create(pass->shape, pass->dialect, &error);
    if (pass->decoder && pass->is_twin)
        decoder_use_scalar_twin(pass->decoder);
    return pass->decoder || check_refusal(&error);
}

static bool settle(struct pass *pass)
{
    struct window rest = cut_window(pass, SIZE_MAX);
    size_t consumed;
    bool settled = false;
    struct error error;
    bool ok = dialect_settle(pass->dialect, pass->shape, rest, &consumed, &settled, &error);
    check_done(ok, &error);
    free((char *)rest.bytes.data);
    return settled && renew_decoder(pass);
}

static void read_records(struct pass *pass)
{
    for (size_t least = 0; pass->at.bytes < pass->file.size;) {
        size_t size = least + (pass->is_twin ? 4 * KIB : below(pass, 1U << below(pass, 19)));
        struct window window = cut_window(pass, size);
        size_t start_limit = pass->is_twin || below(pass, 2) ? SIZE_MAX : 1 + below(pass, size + 1);
        struct decoded decoded;
        struct error error;
        check_done(decoder_run(pass->decoder, window, start_limit, &decoded, &error), &error);
        CHECK(decoded.consumed || decoded.stop != DECODE_NEEDS_MORE || !window.is_last);
        struct preamble window_start = pass->at;
        tell_batch(pass, &decoded);
        free((char *)window.bytes.data);
        least = decoded.consumed ? 0 : MIN(2 * size, pass->file.size);
        if (decoded.stop == DECODE_BAD_RECORD ||
            (decoded.stop == DECODE_UNSETTLED && !settle(pass))) {
            check_refusal(&decoded.reason);
            tell_place(pass, window_start, decoded.bad);
            buffer_printf(&pass->story, " is bad: %s\n", decoded.reason.message);
            pass->at.bytes += decoded.bad.size;
            pass->at.lines += decoded.bad_lines;
        }
    }
}

static void read_file(struct pass *pass, const char *name)
{
    struct window whole = cut_window(pass, SIZE_MAX);
    struct error error;
    bool is_detected =
        dialect_detect(pass->shape, name, whole, &pass->dialect, &pass->at, &error) ||
        check_refusal(&error);
    free((char *)whole.bytes.data);
    if (is_detected && pass->dialect && renew_decoder(pass))
        read_records(pass);
    decoder_destroy(pass->decoder);
    dialect_destroy(pass->dialect);
}

size_t twins_compare(const struct record_shape *shape, const char *file_name, struct slice file,
                     uint64_t seed)
{
    struct pass twin = {.shape = shape, .file = file, .random = seed, .is_twin = true};
    struct pass fast = {.shape = shape, .file = file, .random = seed};
    read_file(&twin, file_name);
    read_file(&fast, file_name);
    struct slice story = buffer_slice(&twin.story);
    check_same(story, buffer_slice(&fast.story));
    CHECK(text_valid_size(story) == story.size);
    buffer_free(&twin.story);
    buffer_free(&fast.story);
    return twin.rows;
}
