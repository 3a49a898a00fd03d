#include "connector/file/file_source.h"

#include "connector/file/replay.h"
#include "connector/file/step.h"

#include <stdlib.h>

struct file_source {
    struct source base;
    struct arena arena;
    struct file_options options;
    struct catalog catalog;
    struct step step;
    bool is_replay;
    struct catalog original; /* of a replay */
};

static struct file_source *self_of(struct source *source)
{
    return (struct file_source *)source;
}

static const struct ledger *ledger_of(const struct source *source)
{
    return &((const struct file_source *)source)->catalog.ledger;
}

static bool check(const struct relation *relation, struct error *error)
{
    struct arena arena = {0};
    struct file_options options;
    bool ok = file_options_read(relation, &arena, &options, error);
    arena_free(&arena);
    return ok;
}

static void close_source(struct source *source)
{
    struct file_source *self = self_of(source);
    if (!self)
        return;
    step_free(&self->step);
    catalog_free(&self->catalog);
    if (self->is_replay)
        catalog_free(&self->original);
    arena_free(&self->arena);
    free(self);
}

static bool copy_folder(struct arena *arena, const char **folder, struct error *error)
{
    return !*folder || (*folder = arena_copy(arena, slice_of(*folder))) || FAIL_MEMORY(error);
}

static bool set_up(struct file_source *self, struct source_config config, struct slice position,
                   struct error *error)
{
    TRY(copy_folder(&self->arena, &config.folder, error));
    TRY(copy_folder(&self->arena, &config.state_folder, error));
    TRY(file_options_read(config.relation, &self->arena, &self->options, error));
    TRY(catalog_init(&self->catalog, &config, self->options.path, position, error));
    self->is_replay = config.replayed.size > 0;
    TRY(!self->is_replay ||
        catalog_init(&self->original, &config, self->options.path, config.replayed, error));
    return step_init(&self->step, &self->catalog, &self->options, &config, error);
}

static struct source *open_source(const struct source_config *config, struct slice position,
                                  struct error *error)
{
    struct file_source *self = calloc(1, sizeof *self);
    if (!self) {
        (void)FAIL_MEMORY(error);
        return NULL;
    }
    self->base.type = &FILE_SOURCE_TYPE;
    if (set_up(self, *config, position, error))
        return &self->base;
    close_source(&self->base);
    return NULL;
}

static bool begin_step(struct source *source, size_t lane_bytes, enum source_supply *supply,
                       size_t *lanes, struct error *error)
{
    struct file_source *self = self_of(source);
    struct catalog *catalog = &self->catalog;
    TRY(self->is_replay ? replay_update(catalog, &self->original, error)
                        : catalog_update(catalog, error));
    TRY(step_begin(&self->step, lane_bytes, error));
    *lanes = self->step.used_lanes;
    if (*lanes)
        *supply = SOURCE_READY;
    else
        *supply = catalog->once && !catalog->is_stale ? SOURCE_EXHAUSTED : SOURCE_IDLE;
    return !self->is_replay || *supply != SOURCE_EXHAUSTED ||
           replay_check_whole(catalog, &self->original, error);
}

static bool read_lane(struct source *source, size_t lane, struct batch *batch, struct error *error)
{
    return lane_read(&self_of(source)->step.lanes[lane], batch, error);
}

static bool reject(struct source *source, size_t lane, size_t row, const char *reason,
                   struct error *error)
{
    return lane_reject_row(&self_of(source)->step.lanes[lane], row, reason, error);
}

static bool end_step(struct source *source, struct source_outcome *outcome, struct error *error)
{
    return step_end(&self_of(source)->step, outcome, error);
}

static struct source_wait next_wait(struct source *source)
{
    return catalog_wait(&self_of(source)->catalog);
}

static struct source_extent measure(struct source *source)
{
    return catalog_measure(&self_of(source)->catalog);
}

static void save(const struct source *source, struct buffer *position)
{
    ledger_save(ledger_of(source), position);
}

static uint64_t revision(const struct source *source)
{
    return ledger_of(source)->revision;
}

static bool list_present(const struct ledger *ledger, struct arena *arena, struct split_list *list,
                         struct error *error)
{
    *list = (struct split_list){ARENA_NEW(arena, struct split_status, ledger->count), 0};
    if (!list->splits)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < ledger->count; i++) {
        const struct split *split = ledger->splits[i];
        if (split->lost_order)
            continue;
        const char *id = arena_copy(arena, slice_of(split->name));
        if (!id)
            return FAIL_MEMORY(error);
        list->splits[list->count++] = (struct split_status){
            .number = split->number, .id = id, .position = split->mark.offset};
    }
    return true;
}

static bool list_splits(struct slice position, struct arena *arena, struct split_list *list,
                        struct error *error)
{
    struct ledger ledger = {0};
    bool ok = ledger_load(&ledger, position, error) && list_present(&ledger, arena, list, error);
    ledger_free(&ledger);
    return ok;
}

static bool check_nothing_lost(const struct catalog *catalog, struct error *error)
{
    const struct ledger *ledger = &catalog->ledger;
    for (size_t i = 0; i < ledger->count; i++) {
        const struct split *split = ledger->splits[i];
        if (!split->input || split->is_short_copy)
            return FAIL(error, ERROR_INVALID, "%s%s is gone or has changed since it was read",
                        catalog->glob.base, split->name);
    }
    return !ledger->forgotten_count || FAIL(error, ERROR_INVALID, "files that were read are gone");
}

static struct source *open_to_look(const struct source_config *config, struct slice position,
                                   struct error *error)
{
    struct source_config looking = *config;
    looking.once = false; /* a missing path is just a path without files */
    looking.lane_count = 1;
    return open_source(&looking, position, error);
}

static bool check_history(const struct source_config *config, struct slice position,
                          struct error *error)
{
    struct source *source = open_to_look(config, position, error);
    struct file_source *self = self_of(source);
    bool ok = source && catalog_update(&self->catalog, error) &&
              check_nothing_lost(&self->catalog, error);
    close_source(source);
    return ok;
}

static bool check_no_new_loss(struct catalog *catalog, struct error *error)
{
    const struct ledger *ledger = &catalog->ledger;
    uint64_t losses_before = ledger->last_lost_order;
    TRY(catalog_update(catalog, error));
    for (size_t i = 0; i < ledger->count; i++) {
        if (ledger->splits[i]->lost_order > losses_before)
            return FAIL(error, ERROR_DATA, "%s%s is gone or has changed", catalog->glob.base,
                        ledger->splits[i]->name);
    }
    return true;
}

bool file_source_check_present(const struct source_config *config, struct slice position,
                               struct error *error)
{
    struct source *source = open_to_look(config, position, error);
    bool ok = source && check_no_new_loss(&self_of(source)->catalog, error);
    close_source(source);
    return ok;
}

const struct source_type FILE_SOURCE_TYPE = {
    .name = "file",
    .check = check,
    .open = open_source,
    .close = close_source,
    .begin_step = begin_step,
    .read = read_lane,
    .reject = reject,
    .end_step = end_step,
    .wait = next_wait,
    .measure = measure,
    .save = save,
    .revision = revision,
    .list_splits = list_splits,
    .check_history = check_history,
};
