/* A delivery is one transaction of the target, which also moves the ledger. */
#include "connector/postgres/postgres_sink.h"

#include "connector/postgres/sink/bookkeeping.h"
#include "connector/postgres/sink/copy_load.h"
#include "connector/postgres/sink/foreign_keys.h"
#include "connector/postgres/sink/result_table.h"
#include "connector/postgres/sink/row_writer.h"

#include <stdlib.h>

struct postgres_target {
    struct target target;
    struct session session;
    struct row_writer rows;
    bool is_in_transaction;
};

static struct postgres_target *postgres_target_of(struct target *target)
{
    return (struct postgres_target *)target;
}

static bool check(const struct relation *sink, struct error *error)
{
    static const char *const options[] = {"url", "table", NULL};
    TRY(connector_check_options(sink, options, 1, error));
    const struct option *url = option_find(sink->options, "url");
    TRY(postgres_check_url(url->value, error) || FAIL_AT(error, "%s", url->place));
    const struct option *table = option_find(sink->options, "table");
    struct written_name name;
    if (!table || table_name_parse(table->value, &name))
        return true;
    error_set(error, ERROR_INVALID, "%s: \"%s\" is not the name of a table", table->place,
              excerpt_of(slice_of(table->value)).text);
    return FAIL_HINT(error, "write it as in SQL, such as 'orders' or 'sales.\"Order lines\"'");
}

static void close_target(struct target *target)
{
    struct postgres_target *self = postgres_target_of(target);
    row_writer_free(&self->rows);
    session_close(&self->session);
    free(self);
}

static bool read_ledger(struct target *target, struct batch_id *ledger, struct error *error)
{
    struct session *session = &postgres_target_of(target)->session;
    arena_reset(&session->scratch);
    return bookkeeping_read_ledger(session, ledger, error);
}

static struct target *open_target(const struct target_config *config, struct batch_id *ledger,
                                  struct error *error)
{
    struct postgres_target *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY_NULL(error);
    self->target.type = &POSTGRES_SINK_TYPE;
    self->rows.session = &self->session;
    if (session_open(&self->session, config, error) && bookkeeping_open(&self->session, error) &&
        read_ledger(&self->target, ledger, error))
        return &self->target;
    close_target(&self->target);
    return NULL;
}

static bool begin(struct postgres_target *self, struct error *error)
{
    if (self->is_in_transaction)
        return true;
    self->is_in_transaction = true;
    return session_run(&self->session, "BEGIN; SET CONSTRAINTS ALL DEFERRED", NULL, error);
}

/* A table with deferred checks outstanding cannot be altered. */
static bool check_deferred(struct postgres_target *self, struct error *error)
{
    return session_run(&self->session, "SET CONSTRAINTS ALL IMMEDIATE", NULL, error);
}

static bool restore_foreign_keys(struct postgres_target *self, struct error *error)
{
    if (!self->rows.has_set_aside)
        return true;
    self->rows.has_set_aside = false;
    row_writer_forget(&self->rows);
    return check_deferred(self, error) && foreign_keys_add(&self->session, true, error);
}

static bool change_schema(struct postgres_target *self, const struct row_shape *shape,
                          const struct event *event, struct error *error)
{
    struct session *session = &self->session;
    TRY(row_writer_flush(&self->rows, error));
    row_writer_forget(&self->rows);
    arena_reset(&session->scratch);
    if (event->kind == EVENT_CREATE)
        return session_act_for(session, false, error) && result_table_create(session, shape, error);
    return check_deferred(self, error) && copy_load_write(session, shape, event, error) &&
           session_run(session, "SET CONSTRAINTS ALL DEFERRED", NULL, error);
}

static bool write_event(struct target *target, const struct row_shape *shape,
                        const struct event *event, struct error *error)
{
    struct postgres_target *self = postgres_target_of(target);
    TRY(begin(self, error));
    if (event->kind >= EVENT_LINES && event->kind <= EVENT_COMMIT)
        return row_writer_write(&self->rows, shape, event, error);
    return event->kind == EVENT_SHAPE || change_schema(self, shape, event, error);
}

static bool commit(struct target *target, struct batch_id from, struct batch_id to,
                   struct error *error)
{
    struct postgres_target *self = postgres_target_of(target);
    TRY(begin(self, error) && row_writer_flush(&self->rows, error));
    arena_reset(&self->session.scratch);
    self->is_in_transaction = false;
    return restore_foreign_keys(self, error) &&
           bookkeeping_move_ledger(&self->session, from, to, error) &&
           session_run(&self->session, "COMMIT", NULL, error);
}

static bool drop(const struct target_config *config, bool for_real, struct buffer *report,
                 struct error *error)
{
    struct session session;
    bool ok = session_open(&session, config, error) &&
              bookkeeping_drop(&session, for_real, report, error);
    session_close(&session);
    return ok;
}

const struct sink_type POSTGRES_SINK_TYPE = {.name = "postgres",
                                             .check = check,
                                             .address_option = "url",
                                             .open = open_target,
                                             .close = close_target,
                                             .write = write_event,
                                             .commit = commit,
                                             .read_ledger = read_ledger,
                                             .drop = drop};
