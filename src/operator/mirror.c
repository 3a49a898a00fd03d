/* The state that follows a key's stored row is the generation that last saw the key (varint). While
 * that generation loads, the image that it has collected comes next, as a cell. */
#include "operator/mirror.h"

#include <stdlib.h>

struct mirror {
    struct stage stage;
    const struct relation *source;
    struct mirror_progress *progress;
    struct transform *generator; /* or NULL */
    struct emitter emitter;

    struct arena shape_memory;
    struct row_shape shape; /* of the events */
    size_t *places;         /* by column: its cell in an event, or NO_COLUMN if it is generated */
    struct cell *cells;

    struct arena scratch; /* for one row */
    struct value **row, **old_row;
    struct buffer key, old_key, image, value;
};

/* A key as the store has it. Images are NO_VALUE where there is no row. */
struct mirrored {
    struct shard *shard;
    struct state_key key;
    struct slice shown;  /* what readers have */
    struct slice latest; /* what the current generation has */
};

static bool read_mirrored(const struct mirror *mirror, struct slice value, struct mirrored *found,
                          struct error *error)
{
    struct stored_row stored;
    TRY(stored_row_read(value, &stored, error));
    struct reader state = reader_of(stored.state);
    found->shown = stored.image;
    found->latest = NO_VALUE;
    if (!value.data || reader_varint(&state) != mirror->progress->generation)
        return true;
    struct cell collected =
        reader_left(&state) ? cell_read(&state) : (struct cell){.kind = CELL_UNCHANGED};
    if (collected.kind != CELL_NULL)
        found->latest = collected.kind == CELL_TEXT ? collected.text : stored.image;
    return !state.failed || fail_undecodable(error);
}

static struct mirrored locate(const struct mirror *mirror, struct store *store, struct slice key)
{
    uint64_t hash = hash_bytes(key);
    return (struct mirrored){store_shard(store, shard_of(hash)),
                             .key = {mirror->stage.config.space, (uint32_t)hash, key}};
}

static bool find(const struct mirror *mirror, struct store *store, const struct buffer *key,
                 struct mirrored *found, struct error *error)
{
    struct slice value;
    *found = locate(mirror, store, buffer_slice(key));
    return buffer_check(key, error) && shard_get(found->shard, &found->key, &value, error) &&
           read_mirrored(mirror, value, found, error);
}

static bool show(struct mirror *mirror, struct lane *lane, const struct mirrored *old,
                 struct slice image, struct error *error)
{
    if (same_value(old->shown, image))
        return true;
    struct change change = {
        {arena_copy(&lane->work, old->key.bytes), old->key.bytes.size}, old->shown, image, false};
    if (!change.key.data)
        return FAIL_MEMORY(error);
    mirror->emitter.lane = lane;
    table_log(mirror->stage.config.table, lane->index, &change);
    /* A row that only gains the columns which an edit has added is the same to its readers. Those
     * that read such a column are filled after the load. */
    bool only_gains_columns = mirror->source->key && old->shown.data && image.data &&
                              slice_starts_with(image, old->shown);
    return only_gains_columns || emitter_send(&mirror->emitter, &change, lane->input_order, error);
}

static bool set_row(struct mirror *mirror, struct lane *lane, const struct mirrored *old,
                    struct slice image, bool is_shown, struct error *error)
{
    struct stored_row stored = {.image = is_shown ? image : old->shown};
    buffer_clear(&mirror->value);
    stored_row_begin(&stored, &mirror->value);
    buffer_put_varint(&mirror->value, mirror->progress->generation);
    if (!is_shown)
        cell_write((struct cell){image.data ? CELL_TEXT : CELL_NULL, image}, &mirror->value);
    bool is_empty = !stored.image.data && !image.data;
    return buffer_check(&mirror->value, error) &&
           (!is_shown || show(mirror, lane, old, image, error)) &&
           shard_put(old->shard, &old->key, is_empty ? NO_VALUE : buffer_slice(&mirror->value),
                     error);
}

bool mirror_flush(struct stage *mirror, struct error *error)
{
    struct emitter *emitter = &((struct mirror *)mirror)->emitter;
    TRY(emitter_flush(emitter, error));
    if (emitter->lane)
        arena_reset(&emitter->lane->work);
    *emitter = (struct emitter){.stage = mirror};
    return true;
}

static bool end_row(struct mirror *mirror, struct lane *lane, struct error *error)
{
    arena_reset(&mirror->scratch);
    lane->input_order++;
    return lane->work.used_bytes < 4 * MIB || mirror_flush(&mirror->stage, error);
}

bool mirror_sweep(struct stage *mirror, struct store *store, struct lane *lane, struct slice key,
                  struct slice value, struct error *error)
{
    struct mirror *self = (struct mirror *)mirror;
    struct mirrored old = locate(self, store, key);
    return read_mirrored(self, value, &old, error) &&
           set_row(self, lane, &old, old.latest, true, error) && end_row(self, lane, error);
}

bool mirror_end_sweep(struct mirror_progress *progress)
{
    bool ends_load = progress->sweep_ends_load;
    progress->is_loading &= !ends_load;
    progress->needs_sweep = progress->sweep_ends_load = false;
    return ends_load;
}

/* Reading rows. A value that does not fit is an ERROR_DATA. */

static bool parse_cells(struct mirror *mirror, bool only_key, struct error *error)
{
    const struct relation *source = mirror->source;
    for (size_t c = 0; c < source->schema.count; c++) {
        const struct column *column = &source->schema.columns[c];
        bool is_wanted =
            mirror->places[c] != NO_COLUMN && (!only_key || relation_has_in_key(source, c));
        struct cell cell =
            is_wanted ? mirror->cells[mirror->places[c]] : (struct cell){.kind = CELL_NULL};
        *mirror->row[c] = cell.kind == CELL_UNCHANGED ? *mirror->old_row[c] : VALUE_NULL;
        if (cell.kind == CELL_TEXT &&
            !value_parse(column->type, cell.text, &mirror->scratch, mirror->row[c], error))
            return FAIL_AT(error, "column \"%s\", which as text would take any value",
                           column->name);
        if (is_wanted && column->not_null && mirror->row[c]->is_null)
            return FAIL(error, ERROR_DATA, "column \"%s\" is NULL", column->name);
    }
    return true;
}

static bool generate(struct mirror *mirror, struct error *error)
{
    struct batch input = {.columns = mirror->row, .selected = selection_first(1)};
    struct faults faults = {0};
    struct transformed output;
    TRY(transform_start(mirror->generator, &input, &mirror->scratch, &faults, error));
    if (faults.count)
        return FAIL(error, ERROR_DATA, "%s", faults.messages[0]);
    TRY(transform_next(mirror->generator, &mirror->scratch, &output, error));
    for (size_t c = 0; c < mirror->source->schema.count; c++)
        *mirror->row[c] = *output.batch.columns[c];
    return true;
}

/* Turns the cells into the mirror's key and image. Without a key, the whole row is the key. */
static bool encode_row(struct mirror *mirror, struct error *error)
{
    const struct layout *layout = mirror->stage.config.layout;
    TRY(parse_cells(mirror, false, error) && (!mirror->generator || generate(mirror, error)));
    buffer_clear(&mirror->key);
    buffer_clear(&mirror->image);
    layout_write_key(layout, mirror->row, 0, &mirror->key);
    layout_write_image(layout, mirror->row, 0, mirror->source->key ? &mirror->image : &mirror->key);
    return buffer_check(&mirror->image, error);
}

static bool encode_key(struct mirror *mirror, struct buffer *key, struct error *error)
{
    TRY(parse_cells(mirror, true, error));
    buffer_clear(key);
    layout_write_key(mirror->stage.config.layout, mirror->row, 0, key);
    return true;
}

/* Turns the error of a row that does not fit into a refusal, and passes any other on. */
static bool refuse(struct mirror *mirror, struct lane *lane, struct error *error)
{
    TRY(error->kind == ERROR_DATA);
    buffer_clear(&mirror->value);
    for (size_t c = 0; c < mirror->shape.column_count; c++) {
        const struct cell *cell = &mirror->cells[c];
        buffer_printf(&mirror->value, "%s%s", c ? ", " : "",
                      cell->kind == CELL_NULL ? "NULL" : excerpt_of(cell->text).text);
    }
    error_set_place(error, "in a row of \"%s\"", mirror->source->name);
    lane_add_refusal(lane, &(struct refusal){mirror->source, slice_of(mirror->shape.table),
                                             slice_of(error->message), buffer_slice(&mirror->value),
                                             false});
    return buffer_check(&mirror->value, error);
}

/* Applying events */

static bool count_row(struct mirror *mirror, struct store *store, struct lane *lane, int copies,
                      struct error *error)
{
    struct mirrored old;
    if (!encode_row(mirror, error))
        return copies < 0 ? error->kind == ERROR_DATA : refuse(mirror, lane, error);
    TRY(find(mirror, store, &mirror->key, &old, error));
    int64_t total = (int64_t)layout_copies(mirror->stage.config.layout, old.latest) + copies;
    char count[VARINT_MAX_BYTES];
    struct slice image = {count, (size_t)(varint_write(count, (uint64_t)total) - count)};
    return set_row(mirror, lane, &old, total > 0 ? image : NO_VALUE, !mirror->progress->is_loading,
                   error);
}

/* A row whose key does not fit was never taken in. */
static bool find_by_cells(struct mirror *mirror, struct store *store, struct mirrored *old,
                          struct error *error)
{
    *old = (struct mirrored){0};
    return encode_key(mirror, &mirror->old_key, error)
               ? find(mirror, store, &mirror->old_key, old, error)
               : error->kind == ERROR_DATA;
}

static bool delete_row(struct mirror *mirror, struct lane *lane, const struct mirrored *old,
                       struct error *error)
{
    return !old->latest.data ||
           set_row(mirror, lane, old, NO_VALUE, !mirror->progress->is_loading, error);
}

static bool needs_old_row(const struct mirror *mirror)
{
    bool found = false;
    for (size_t c = 0; !found && c < mirror->source->schema.count; c++)
        found = mirror->places[c] != NO_COLUMN &&
                mirror->cells[mirror->places[c]].kind == CELL_UNCHANGED;
    return found;
}

/* Puts the cells' row in the place of `old`, which has no shard unless the key has changed. */
static bool upsert_row(struct mirror *mirror, struct store *store, struct lane *lane,
                       struct mirrored old, struct error *error)
{
    bool has_moved = old.shard != NULL;
    if (needs_old_row(mirror)) {
        TRY(has_moved || find_by_cells(mirror, store, &old, error));
        if (!old.latest.data)
            return mirror->progress->is_loading ||
                   (error_set(error, ERROR_DATA, "an earlier version of it was left out"),
                    refuse(mirror, lane, error));
        TRY(layout_read_row(mirror->stage.config.layout, old.key.bytes, old.latest,
                            &mirror->scratch, mirror->old_row, 0, error));
    }
    bool fits = encode_row(mirror, error);
    TRY((fits || refuse(mirror, lane, error)) &&
        (!has_moved || delete_row(mirror, lane, &old, error)));
    if (!fits)
        return find_by_cells(mirror, store, &old, error) && delete_row(mirror, lane, &old, error);
    return find(mirror, store, &mirror->key, &old, error) &&
           set_row(mirror, lane, &old, buffer_slice(&mirror->image), !mirror->progress->is_loading,
                   error);
}

static bool change_row(struct mirror *mirror, struct store *store, struct lane *lane,
                       const struct event *event, struct error *error)
{
    size_t count = mirror->shape.column_count;
    bool is_keyed = mirror->source->key;
    struct mirrored old = {0};
    if (event->before.size)
        TRY(cells_of_row(event->before, mirror->cells, count, error) &&
            (is_keyed ? find_by_cells(mirror, store, &old, error)
                      : count_row(mirror, store, lane, -1, error)));
    if (event->kind == EVENT_DELETE)
        return delete_row(mirror, lane, &old, error);
    return cells_of_row(event->body, mirror->cells, count, error) &&
           (is_keyed ? upsert_row(mirror, store, lane, old, error)
                     : count_row(mirror, store, lane, 1, error));
}

static bool add_lines(struct mirror *mirror, struct store *store, struct lane *lane,
                      struct slice lines, struct error *error)
{
    for (struct reader rest = reader_of(lines); reader_left(&rest);)
        TRY(cells_of_line(&rest, mirror->cells, mirror->shape.column_count, &mirror->scratch,
                          error) &&
            (mirror->source->key ? upsert_row(mirror, store, lane, (struct mirrored){0}, error)
                                 : count_row(mirror, store, lane, 1, error)) &&
            end_row(mirror, lane, error));
    return true;
}

static bool take_shape(struct mirror *mirror, struct slice encoded, struct error *error)
{
    const struct relation *source = mirror->source;
    struct arena *arena = &mirror->shape_memory;
    arena_reset(arena);
    TRY(row_shape_read(encoded, arena, &mirror->shape, error));
    mirror->cells = ARENA_NEW(arena, struct cell, mirror->shape.column_count);
    mirror->places = ARENA_NEW(arena, size_t, source->schema.count);
    mirror->row = batch_columns(arena, source->schema.count, 1);
    mirror->old_row = batch_columns(arena, source->schema.count, 1);
    if (!mirror->cells || !mirror->places || !mirror->row || !mirror->old_row)
        return FAIL_MEMORY(error);
    for (size_t c = 0; c < source->schema.count; c++) {
        bool is_generated = source->is_generated && source->is_generated[c];
        mirror->places[c] = is_generated
                                ? NO_COLUMN
                                : row_shape_find(&mirror->shape, source->schema.columns[c].name);
        assert(is_generated || mirror->places[c] != NO_COLUMN);
    }
    return true;
}

bool mirror_apply(struct stage *mirror, struct store *store, struct lane *lane,
                  const struct event *event, struct error *error)
{
    struct mirror *self = (struct mirror *)mirror;
    struct mirror_progress *progress = self->progress;
    switch (event->kind) {
    case EVENT_SHAPE:
        return take_shape(self, event->body, error);
    case EVENT_LINES:
        assert(!progress->needs_sweep);
        return add_lines(self, store, lane, event->body, error);
    case EVENT_INSERT:
    case EVENT_UPDATE:
    case EVENT_DELETE:
        assert(!progress->needs_sweep);
        return change_row(self, store, lane, event, error) && end_row(self, lane, error);
    case EVENT_TRUNCATE:
        progress->generation++;
        progress->needs_sweep = !progress->is_loading;
        return true;
    case EVENT_LOAD_BEGIN:
        *progress = (struct mirror_progress){progress->generation + 1, true,
                                             .needs_sweep = progress->is_emptied_first};
        return true;
    case EVENT_LOAD_END:
        progress->needs_sweep = progress->sweep_ends_load = true;
        return true;
    default:
        return true;
    }
}

/* A sweep gives rows in no order of time. */
static int64_t hold_us(const struct stage *stage)
{
    const struct mirror_progress *progress = ((const struct mirror *)stage)->progress;
    return progress->is_loading || progress->needs_sweep ? INT64_MIN : INT64_MAX;
}

static void destroy(struct stage *stage)
{
    struct mirror *mirror = (struct mirror *)stage;
    transform_destroy(mirror->generator);
    arena_free(&mirror->shape_memory);
    arena_free(&mirror->scratch);
    buffer_free(&mirror->key);
    buffer_free(&mirror->old_key);
    buffer_free(&mirror->image);
    buffer_free(&mirror->value);
}

struct stage *mirror_create(const struct relation *source, struct mirror_progress *progress,
                            const struct stage_config *config, struct error *error)
{
    static const struct stage_type type = {.hold_us = hold_us, .destroy = destroy};
    struct mirror *mirror = stage_create(&type, sizeof *mirror, config, error);
    if (!mirror)
        return NULL;
    mirror->source = source;
    mirror->progress = progress;
    mirror->emitter.stage = &mirror->stage;
    if (!source->generated || (mirror->generator = transform_create_generator(source, error)))
        return &mirror->stage;
    stage_destroy(&mirror->stage);
    return NULL;
}
