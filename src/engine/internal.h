/* What the parts of a running engine share. Only the thread that runs it touches this, except where
 * a field says otherwise. */
#pragma once

#include "base/thread.h"
#include "connector/postgres/postgres_source.h"
#include "engine/calls.h"
#include "engine/cluster/hooks.h"
#include "engine/courier.h"
#include "engine/edit.h"
#include "engine/engine.h"
#include "operator/graph.h"

/* How long `--once` puts up with a problem. */
#define ONCE_PATIENCE_MS 60000
/* How often it looks for what cannot ring its bell. */
#define OUTSIDE_POLL_MS 200

/* Small, since nothing is known yet of how much the pipeline makes of a byte. */
#define FIRST_LANE_BYTES (128 * KIB)

/* A source that is being read. */
struct feed {
    const struct relation *relation;
    struct relation_record *record;
    struct source *source;
    size_t lane_bytes;
    uint64_t saved_revision;
    struct buffer captured; /* its position in the checkpoint that is being written */
    int64_t last_data_us, watermark_then_us;
    enum source_supply supply; /* when it was last asked */
    struct problem problem;
    bool is_replay; /* it reads the source again, for a fill */
};

/* What is staged for one target. */
struct outbox {
    struct outbox_record *record;
    struct outbox_record captured; /* in the checkpoint that is being written */
    size_t sink_count;
    struct log_writer log;
    struct buffer unwritten; /* a record of the log that is being filled */
    uint64_t trimmed_at;     /* the checkpoint thread's */
    bool awaits_commit;      /* it has events of the current source transaction */

    struct courier_config config;
    struct courier *courier;
    enum courier_verdict verdict;
    bool is_untouched; /* the target has refused the first delivery, so it has no row of ours */
    struct problem problem;
};

struct sink {
    const struct relation *relation;
    struct relation_record *record;
    const struct sink_type *type; /* NULL in a test */
    struct outbox *outbox;        /* NULL there too, and in a cluster */
    struct sink_output output;
    struct buffer shape;    /* encoded */
    uint64_t shaped_batch;  /* the last batch that got the shape */
    struct sink *next_copy; /* of the same source */
};

struct followed_table {
    const struct relation *relation;
    struct relation_record *record;
    struct stage *mirror; /* or NULL */
    struct sink *copies;
};

/* A PostgreSQL database that is being followed. */
struct capture {
    struct postgres_source *source;
    struct followed_table *tables;
    size_t table_count;
    struct sink **destinations; /* one copy in each outbox that has any */
    size_t destination_count;
    bool may_need_sweep;
    struct sweep *sweep;           /* that is under way, or NULL */
    struct postgres_health health; /* when it was last polled */
    struct problem problems[TROUBLE_COUNT];
};

struct memory_watch {
    int64_t tidied_ms, measured_ms;
    size_t keys_limit; /* the budget for keys, less what other things were found to overspend */
    /* Of the letters that were removed in this run. */
    uint64_t persisted_letters, tidied_letters, released_letters;
};

/* How far the checkpoint that is being written has got. */
enum checkpoint_stage {
    CHECKPOINT_NONE,
    CHECKPOINT_CAPTURED,
    CHECKPOINT_WRITTEN,
    CHECKPOINT_COMMITTED,
    CHECKPOINT_APPLIED,
};

struct checkpointer {
    struct buffer record;             /* encoded */
    struct log_retention *retentions; /* by relation */
    uint64_t ticket;                  /* the publisher's, for the changes that the record covers */
    int64_t started_ms, retry_at_ms, retry_pause_ms;
    int64_t tried_ms;   /* when the thread was last started */
    size_t dirty_bytes; /* of the keys that were captured */
    uint64_t captures;  /* in this run */
    bool is_requested;  /* someone waits for the next one */
    uint64_t failures;
    struct problem problem;
    bool commit_is_noted;

    /* While the thread runs, it owns the error, and sets the two atomics. */
    struct thread thread;
    _Atomic enum checkpoint_stage stage;
    atomic_bool thread_is_done;
    struct error error;
};

enum step_outcome {
    STEP_DONE,
    STEP_HALTED, /* there is an error, and the state so far can still be checkpointed */
    STEP_BROKEN, /* the error ends the run, and the state in memory is of no use */
};

typedef enum step_outcome visit_function(struct engine *engine, void *context, struct error *error);

enum visit_state {
    VISIT_WAITING,
    VISIT_ADMITTED,
    VISIT_DONE,
};

/* Another thread's call. Set the first six fields, and zero the rest. */
struct visit {
    visit_function *run;
    void *context;
    bool needs_room;  /* it changes state, so it waits whenever input does */
    bool needs_whole; /* it waits for a boundary */
    bool needs_quiet; /* it waits until no call is under way */
    struct error *error;

    struct visit *next;
    enum visit_state state;
    bool ok, has_timed_out;
};

struct lobby {
    int64_t opened_ms; /* fixed before any visit */

    struct monitor monitor; /* guards the rest */
    struct visit *waiting;
    bool is_closed;
    int64_t last_served_ms;
    /* Only the engine's thread writes these two, so it reads them without the monitor. */
    struct buffer committed; /* the last committed record, encoded */
    uint64_t committed_capture;
};

struct engine {
    struct observer observer; /* first, so that it leads back here; for any thread */
    struct lobby lobby;
    struct engine_config config;
    const struct settings *settings;
    const char *directory;
    struct budget budget;
    struct arena arena;
    struct file lock;
    struct owner owner;
    uint64_t run_id;        /* random */
    struct monitor logging; /* for any thread */

    struct record record;
    bool has_changes; /* since the last capture */
    bool is_inside_source_transaction;
    uint64_t *whole_ends; /* by relation: where its changelog ended when it last was whole */
    struct pool *pool;
    struct store *store;
    struct publisher *publisher;
    struct problem publishing_problem;
    struct table **tables; /* by relation; NULL if it is not stored */
    struct graph *graph;
    struct feed *feeds;
    size_t feed_count;
    struct capture *captures;
    size_t capture_count;
    const char *spool_folder;
    struct sink *sinks;
    size_t sink_count;
    struct outbox *outboxes; /* as in the record */
    size_t outbox_count;
    struct requests reloads;
    struct calls calls;
    struct carried_calls carried;
    struct cluster *cluster;   /* or NULL */
    uint64_t first_row_number; /* for rejects; 0 outside a cluster */
    struct memory_watch memory;
    bool *marks; /* by relation, for anyone's use */
    struct checkpointer checkpointer;
    struct problem hang;
    int64_t progressed_ms; /* when there last was input, a delivery, or no problem */

    int64_t input_ended_us; /* under `once`, the clock stops then, or timers might never end */
    atomic_bool is_stalled; /* persistence is failing; for any thread */
    struct loop *loop;      /* while it runs */
    struct expiry *expiry;  /* that is under way, or NULL */
    struct fill *fill;      /* NULL unless an edit is incomplete */
    int64_t expiry_due_ms;
    size_t next_expiring;
};

/* open.c and run.c */

/* A member of a cluster opens its sources and operators, loops, and closes them in each tenure. */
MUST_CHECK bool engine_open_work(struct engine *engine, struct error *error);
MUST_CHECK bool engine_loop(struct engine *engine, struct error *error);
void engine_close_work(struct engine *engine);

/* problems.c */

void engine_log(const struct engine *engine, bool is_warning, const char *hint, const char *format,
                ...) PRINTF_LIKE(4);
struct warner engine_warner(struct engine *engine);
/* Brings a problem up to date, and logs it when it comes, now and then, and when it goes. */
void engine_report(const struct engine *engine, struct problem *problem, const struct error *now);
/* Each gives NULL if there is none. One outside is a PostgreSQL source's, a target's or a
 * function's. */
const struct error *engine_persist_error(const struct engine *engine);
const struct error *engine_outside_problem(const struct engine *engine, bool must_need_user);
/* Fails when `once` has put up with any problem for long enough. */
MUST_CHECK bool engine_watch_patience(struct engine *engine, struct error *error);
/* Whether it is inside a source transaction, and nothing keeps it from reaching the end. */
bool engine_is_ending_transaction(const struct engine *engine);
/* Why only the user can make it go on, or NULL. */
const struct error *capture_blockage(const struct capture *capture);
/* Whether that is so before it has ever got through its set-up. */
bool capture_cannot_begin(const struct capture *capture);
void engine_describe_health(const struct engine *engine, struct health *health);

/* hangs.c */

/* Whether what began then should long have ended. For any thread. */
bool hang_is_overdue(int64_t since_ms);
/* Brings the engine's `hang` up to date. */
void hangs_watch(struct engine *engine);
/* When that should next be done. */
int64_t hangs_due_ms(const struct engine *engine);

/* boundary.c */

/* These two come before and after each step. */
void boundary_remember(struct engine *engine);
MUST_CHECK bool boundary_note(struct engine *engine, struct error *error);
/* Whether results are not whole, and nothing keeps them from becoming so. */
bool boundary_is_near(const struct engine *engine);
/* Takes a step without input. */
MUST_CHECK bool boundary_work_on_backlog(struct engine *engine, struct error *error);

/* capture.c */

MUST_CHECK bool captures_start(struct engine *engine, struct error *error);
/* From the positions in the engine's record. */
MUST_CHECK bool capture_start(struct engine *engine, struct capture *capture, struct error *error);
void capture_stop(struct capture *capture);
/* After a start, which may have left a source transaction behind. */
MUST_CHECK bool captures_find_boundary(struct engine *engine, struct error *error);
MUST_CHECK bool capture_step(struct engine *engine, struct capture *capture, bool *has_worked,
                             struct error *error);
/* NULL if none is. */
struct capture *capture_inside_transaction(const struct engine *engine);
void captures_poll(struct engine *engine);
/* Brings their positions in the engine's record up to date. */
void captures_save(struct engine *engine);
void captures_name_slots(const struct engine *engine);

/* outbox.c */

/* A rebuilt sink's table is emptied first. */
MUST_CHECK bool sink_open(struct engine *engine, const struct relation *relation, bool is_new,
                          struct error *error);
MUST_CHECK bool outboxes_start(struct engine *engine, struct error *error);
/* The publisher must have been stopped. */
void outboxes_close(struct engine *engine);
MUST_CHECK bool outbox_add(struct engine *engine, struct sink *sink, struct event event,
                           struct error *error);
/* Hands all that a step has added to the publisher. */
MUST_CHECK bool outboxes_collect(struct engine *engine, struct error *error);
/* The number of the batch that has, or will have, the last event so far. */
uint64_t outbox_newest_batch(const struct outbox *outbox);
/* A checkpoint's three parts: at its capture, once it is committed, and on its thread after that.
 */
MUST_CHECK bool outboxes_seal(struct engine *engine, struct error *error);
void outboxes_release(struct engine *engine);
MUST_CHECK bool outboxes_trim(const struct engine *engine, struct error *error);
/* Takes note of what the couriers have done. */
void outboxes_poll(struct engine *engine);
bool outboxes_have_room(const struct engine *engine);
/* Throws away all that is staged, and lets the next delivery overwrite the ledger. */
MUST_CHECK bool outbox_reset(struct engine *engine, struct outbox *outbox, struct error *error);

/* reload.c */

/* Gives a hint with the choices for a target that no longer matches its outbox. */
void reload_explain(const struct engine *engine, const struct outbox *outbox,
                    struct error *problem);

/* memory.c */

void memory_begin_watch(struct engine *engine);
MUST_CHECK bool memory_relieve(struct engine *engine, struct error *error);
/* When that has idle keys to look for. */
int64_t memory_tidy_due_ms(const struct engine *engine);

/* step.c */

/* The time for handlers and watermarks. */
int64_t step_now_us(const struct engine *engine);
/* Fires the timers that are due, if there are any. */
MUST_CHECK bool step_fire_timers(struct engine *engine, bool *has_worked, struct error *error);
/* When, on the steady clock, that or an idle source's watermark needs attention. */
int64_t step_timers_due_ms(const struct engine *engine);

/* Takes what the feed has ready, if anything, through the whole pipeline. */
enum step_outcome step_run(struct engine *engine, struct feed *feed, struct error *error);
/* Runs all that is in flight to its end, and releases the changes to the publisher. */
MUST_CHECK bool step_finish(struct engine *engine, struct error *error);
/* The same, but the first row that a table refuses is put in `refused`, and the others dropped. */
MUST_CHECK bool step_finish_refusing(struct engine *engine, struct error *refused,
                                     struct error *error);
/* Brings the sources' positions in the engine's record up to date. */
void step_save_positions(struct engine *engine);

/* rejects.c */

MUST_CHECK bool rejects_add(struct engine *engine, struct relation_record *source,
                            const struct reject *added, size_t count, struct error *error);
/* Removes the rejects that the record no longer counts, in checkpoints of their own. It comes after
 * that of the edit, and before any input. */
MUST_CHECK bool rejects_sweep(struct engine *engine, struct name_list removed_before,
                              struct error *error);
/* For an edit. If they are many, it leaves most to rejects_sweep. */
MUST_CHECK bool rejects_remove(struct engine *engine, const struct relation_record *source,
                               struct error *error);

/* checkpoint.c */

/* Captures the state, and starts to write it beside the steps. None may be under way. */
MUST_CHECK bool checkpoint_begin(struct engine *engine, struct error *error);
/* Brings the next checkpoint forward, and gives the number of its capture. */
uint64_t checkpoint_request(struct engine *engine);
/* Takes note of the writing's progress, and tries again after a failure when it is time. Fails only
 * if the engine cannot go on. */
MUST_CHECK bool checkpoint_poll(struct engine *engine, struct error *error);
/* Waits for the current try, and fails if that did. */
MUST_CHECK bool checkpoint_await(struct engine *engine, struct error *error);

/* These two are for a cluster. The first writes and applies one that has only keys which the
 * brokers have already. The second waits for the current try, and then forgets all that is not
 * applied. */
MUST_CHECK bool checkpoint_locally(struct engine *engine, struct error *error);
MUST_CHECK bool checkpoint_abandon(struct engine *engine, struct error *error);

/* expiry.c */

/* Starts an expiry, if a table has partitions to drop. */
MUST_CHECK bool expiry_check(struct engine *engine, struct error *error);
MUST_CHECK bool expiry_step(struct engine *engine, struct error *error);
void expiry_abandon(struct engine *engine);

/* lobby.c */

void lobby_init(struct lobby *lobby);
/* Fails if a call has broken the engine. */
MUST_CHECK bool lobby_serve(struct engine *engine, bool has_room, struct error *error);
void lobby_close(struct lobby *lobby);
void lobby_destroy(struct lobby *lobby);

/* These two are for other threads. Once the lobby has closed, they give an ERROR_BUSY. */
MUST_CHECK bool lobby_visit(struct engine *engine, struct visit *visit, int64_t deadline_ms);
MUST_CHECK bool lobby_await_commit(struct lobby *lobby, uint64_t capture, struct error *error);

/* look.c */

MUST_CHECK bool look_prepare(struct engine *engine, struct error *error);
