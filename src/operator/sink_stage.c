#include "operator/sink_stage.h"

#include "format/event.h"
#include "operator/arrival.h"

#include <stdlib.h>

struct sink_lane {
    struct buffer events;
    uint64_t changed_rows; /* in those */
    struct buffer before, body, text;
    struct value *row;
    struct value **columns; /* the row, as columns of one */
    struct cell *cells;
};

struct sink_stage {
    struct stage stage;
    const struct relation *relation;
    struct sink_output *output;
    bool has_loose_key;
    struct sink_lane lanes[];
};

/* Prints the lane's row into its cells; with `only_key`, the other columns are NULL. */
static void print_cells(const struct relation *sink, struct sink_lane *own, bool only_key)
{
    own->text.size = 0;
    for (size_t c = 0; c < sink->schema.count; c++) {
        size_t start = own->text.size;
        bool is_null = own->row[c].is_null || (only_key && !relation_has_in_key(sink, c));
        if (!is_null)
            value_format(sink->schema.columns[c].type.id, &own->row[c], &own->text);
        own->cells[c] =
            (struct cell){is_null ? CELL_NULL : CELL_TEXT, {"", own->text.size - start}};
    }
    const char *next = buffer_slice(&own->text).data;
    for (size_t c = 0; c < sink->schema.count; next += own->cells[c++].text.size)
        own->cells[c].text.data = next;
    own->body.failed |= own->text.failed;
}

static void add_event(const struct sink_stage *sink, struct sink_lane *own, enum event_kind kind,
                      struct buffer *events)
{
    struct event event = {kind, sink->output->table, buffer_slice(&own->before),
                          buffer_slice(&own->body)};
    event_write(&event, events);
    events->failed |= own->body.failed;
    buffer_clear(&own->before);
    buffer_clear(&own->body);
}

/* A batch becomes one event. All go to one shard, which keeps the rows in order. */
static bool accept_appended(struct stage *stage, struct lane *lane, const struct delivery *delivery,
                            struct error *error)
{
    struct sink_stage *sink = (struct sink_stage *)stage;
    struct sink_lane *own = &sink->lanes[lane->index];
    const struct relation *relation = sink->relation;
    const struct batch *batch = &delivery->batch;
    for (size_t i = 0; i < batch->selected.count; i++) {
        for (size_t c = 0; c < relation->schema.count; c++)
            own->row[c] = batch->columns[c][batch->selected.rows[i]];
        if (sink->output->render) {
            sink->output->render(relation, NULL, own->row, &own->body);
        } else {
            print_cells(relation, own, false);
            cells_write_line(own->cells, relation->schema.count, &own->body);
        }
    }
    buffer_clear(&lane->keys);
    /* The count travels with the rows, since the lane may yet be thrown away. */
    buffer_put_varint(&lane->keys, batch->selected.count);
    add_event(sink, own, EVENT_LINES, &lane->keys);
    return buffer_check(&lane->keys, error) &&
           (inbox_add(&stage->inboxes[lane->index], buffer_slice(&lane->keys), hash_in_shard(0),
                      0) ||
            FAIL_MEMORY(error));
}

static bool run_appended(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                         struct error *error)
{
    (void)lane;
    struct sink_output *output = ((struct sink_stage *)stage)->output;
    for (size_t i = 0; i < chunk->count; i++) {
        struct reader item = reader_of(item_key(chunk->items[i]));
        output->rows += reader_varint(&item);
        buffer_put_slice(&output->events, reader_slice(&item, reader_left(&item)));
    }
    return buffer_check(&output->events, error);
}

/* Takes the newest equal row out of a list, if it has one. */
static bool cancel(struct arrivals *list, const struct arrival *arrival)
{
    for (size_t i = list->count; i-- > 0;) {
        if (!same_value(arrival_image(list->all[i]), arrival_image(arrival)))
            continue;
        memmove(&list->all[i], &list->all[i + 1], (--list->count - i) * sizeof(struct arrival *));
        return true;
    }
    return false;
}

/* What a step did to one key: the rows that went and the rows that came, without those that did
 * both. */
struct net_rows {
    struct slice key;
    struct arrivals gone, come;
};

static bool find_net_rows(struct item *item, struct arena *arena, struct net_rows *net,
                          struct error *error)
{
    struct arrivals all;
    TRY(arrivals_list(item, arena, &all, error));
    *net = (struct net_rows){item_key(item),
                             {all.all, 0},
                             {arena_alloc(arena, all.count * sizeof(struct arrival *)), 0}};
    if (!net->come.all)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < all.count; i++) {
        const struct arrival *arrival = all.all[i];
        struct arrivals *own = arrival->is_retraction ? &net->gone : &net->come;
        if (!cancel(arrival->is_retraction ? &net->come : &net->gone, arrival))
            own->all[own->count++] = arrival;
    }
    return true;
}

static bool read_row(struct sink_stage *sink, struct lane *lane, struct slice key,
                     const struct arrival *arrival, struct error *error)
{
    return layout_read_row(sink->stage.config.layout, key, arrival_image(arrival), &lane->work,
                           sink->lanes[lane->index].columns, 0, error);
}

static bool render_net_rows(struct sink_stage *sink, struct lane *lane, const struct net_rows *net,
                            struct error *error)
{
    struct sink_lane *own = &sink->lanes[lane->index];
    bool is_update = net->gone.count == 1 && net->come.count == 1;
    for (size_t i = 0; i < net->gone.count; i++) {
        TRY(read_row(sink, lane, net->key, net->gone.all[i], error));
        sink->output->render(sink->relation, is_update ? "-U" : "-D", own->row, &own->body);
    }
    for (size_t i = 0; i < net->come.count; i++) {
        TRY(read_row(sink, lane, net->key, net->come.all[i], error));
        sink->output->render(sink->relation, is_update ? "+U" : "+I", own->row, &own->body);
    }
    return true;
}

static bool print_row(struct sink_stage *sink, struct lane *lane, struct slice key,
                      const struct arrival *arrival, bool only_key, struct buffer *row,
                      struct error *error)
{
    struct sink_lane *own = &sink->lanes[lane->index];
    TRY(read_row(sink, lane, key, arrival, error));
    print_cells(sink->relation, own, only_key);
    for (size_t c = 0; c < sink->relation->schema.count; c++)
        cell_write(own->cells[c], row);
    return buffer_check(row, error);
}

/* A key of no parts is that of an aggregate without GROUP BY, whose one row replaces the table. */
static bool upsert_net_rows(struct sink_stage *sink, struct lane *lane, const struct net_rows *net,
                            struct error *error)
{
    struct sink_lane *own = &sink->lanes[lane->index];
    if (!net->come.count && !net->gone.count)
        return true;
    if (!sink->relation->key_count)
        add_event(sink, own, EVENT_TRUNCATE, &own->events);
    if (!sink->relation->key_count && !net->come.count)
        return true;
    if (!net->come.count) {
        TRY(print_row(sink, lane, net->key, net->gone.all[0], true, &own->before, error));
        add_event(sink, own, EVENT_DELETE, &own->events);
        return true;
    }
    const struct arrival *row = net->come.all[net->come.count - 1];
    /* A target may tell 1.0 from 1.00, so a key that is spelled anew has changed. */
    if (sink->has_loose_key && net->gone.count) {
        TRY(print_row(sink, lane, net->key, net->gone.all[0], true, &own->before, error) &&
            print_row(sink, lane, net->key, row, true, &own->body, error));
        if (slice_equal(buffer_slice(&own->before), buffer_slice(&own->body)))
            own->before.size = 0;
        own->body.size = 0;
    }
    TRY(print_row(sink, lane, net->key, row, false, &own->body, error));
    add_event(sink, own, own->before.size ? EVENT_UPDATE : EVENT_INSERT, &own->events);
    return true;
}

static bool run_changes(struct stage *stage, struct lane *lane, const struct chunk *chunk,
                        struct error *error)
{
    struct sink_stage *sink = (struct sink_stage *)stage;
    struct sink_lane *own = &sink->lanes[lane->index];
    for (size_t i = 0; i < chunk->count; i++) {
        struct net_rows net;
        TRY(find_net_rows(chunk->items[i], &lane->work, &net, error) &&
            (sink->output->render ? render_net_rows : upsert_net_rows)(sink, lane, &net, error));
        own->changed_rows += MAX(net.gone.count, net.come.count);
    }
    if (own->body.size)
        add_event(sink, own, EVENT_LINES, &own->events);
    return buffer_check(&own->events, error) && buffer_check(&own->body, error);
}

static bool gather_events(struct stage *stage, struct store *store, struct pool *pool,
                          struct lane *lanes, struct error *error)
{
    (void)store, (void)pool, (void)lanes;
    struct sink_stage *sink = (struct sink_stage *)stage;
    for (size_t lane = 0; lane < stage->config.lane_count; lane++) {
        if (sink->lanes[lane].events.size)
            buffer_put_slice(&sink->output->events, buffer_slice(&sink->lanes[lane].events));
        buffer_free(&sink->lanes[lane].events);
        sink->output->rows += sink->lanes[lane].changed_rows;
        sink->lanes[lane].changed_rows = 0;
    }
    return buffer_check(&sink->output->events, error);
}

static void destroy(struct stage *stage)
{
    struct sink_stage *sink = (struct sink_stage *)stage;
    for (size_t lane = 0; lane < stage->config.lane_count; lane++) {
        buffer_free(&sink->lanes[lane].events);
        buffer_free(&sink->lanes[lane].before);
        buffer_free(&sink->lanes[lane].body);
        buffer_free(&sink->lanes[lane].text);
    }
}

static bool prepare_lane(struct sink_lane *own, size_t width, struct arena *arena)
{
    own->row = ARENA_NEW(arena, struct value, width);
    own->columns = ARENA_NEW(arena, struct value *, width);
    own->cells = ARENA_NEW(arena, struct cell, width);
    TRY(own->row && own->columns && own->cells);
    for (size_t c = 0; c < width; c++)
        own->columns[c] = &own->row[c];
    return true;
}

struct stage *sink_stage_create(const struct relation *sink, struct sink_output *output,
                                size_t lane_count, struct arena *arena, struct error *error)
{
    static const struct stage_type appending = {
        .accept = accept_appended, .run = run_appended, .destroy = destroy, .reads_no_state = true};
    static const struct stage_type changing = {.accept = arrival_accept,
                                               .run = run_changes,
                                               .finish = gather_events,
                                               .codec = &arrival_codec,
                                               .destroy = destroy,
                                               .reads_no_state = true,
                                               .groups_by_key = true};
    struct layout *layout = ARENA_NEW(arena, struct layout, 1);
    if (!(layout ? layout_of_rows(sink, arena, layout, error) : FAIL_MEMORY(error)))
        return NULL;
    bool goes_by_key = sink->sink.is_changing || (sink->key && !output->render);
    struct stage_config config = {
        .layout = layout, .space = (uint32_t)output->table, .lane_count = lane_count};
    struct sink_stage *stage =
        stage_create(goes_by_key ? &changing : &appending,
                     sizeof *stage + lane_count * sizeof(struct sink_lane), &config, error);
    if (!stage)
        return NULL;
    stage->stage.shows_order = true;
    stage->relation = sink;
    stage->output = output;
    for (size_t part = 0; part < layout->key_count; part++)
        stage->has_loose_key |= type_is_loose(layout->key[part].type);
    for (size_t lane = 0; lane < lane_count; lane++) {
        if (!prepare_lane(&stage->lanes[lane], sink->schema.count, arena)) {
            stage_destroy(&stage->stage);
            return FAIL_MEMORY_NULL(error);
        }
    }
    return &stage->stage;
}
