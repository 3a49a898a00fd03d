/* The files that the path matches, which split each has, and a queue of those with more to read.
 *
 * A listing costs time for every file, so it is made only when names have changed, and now and then
 * in case a notice went missing. An append just puts its file in the queue. */
#pragma once

#include "base/glob.h"
#include "connector/file/input.h"
#include "connector/file/openings.h"
#include "connector/source.h"

/* How many inputs stay open between steps. */
#define KEPT_OPEN 4

struct catalog {
    struct glob_request request;
    bool once;
    const char *source_name;
    struct warner warner;
    struct ledger ledger;

    struct arena listing; /* holds `glob` and `inputs` */
    struct glob glob;
    struct input **inputs; /* by name */
    size_t count;

    struct input_list queue;
    struct input_list open; /* the last used is last */
    size_t open_count;

    struct openings present, lost; /* the splits with an input, and those without at the listing */
    struct arena scratch;

    bool has_listed;
    bool has_yielded;    /* the listing that is due was put off for a step */
    bool has_news;       /* a notice says that names have changed */
    bool is_stale;       /* an input is not what it was, so reading waits for a listing */
    int64_t started_ms;  /* all these on the steady clock */
    int64_t listed_ms;   /* when the last listing began */
    int64_t may_list_ms; /* listings are spaced, so that they take a small share of the time */
    int64_t must_list_ms;
    int64_t may_glance_ms;  /* when the files may next be measured without a listing */
    uint64_t glanced_bytes; /* what that found, since the last listing */
    struct error problem;
};

/* Starts from a saved position. Free the catalog even if this fails. */
MUST_CHECK bool catalog_init(struct catalog *catalog, const struct source_config *config,
                             const char *path, struct slice position, struct error *error);
void catalog_free(struct catalog *catalog);

/* Brings the queue up to date, as far as it is time to. */
MUST_CHECK bool catalog_update(struct catalog *catalog, struct error *error);
struct source_wait catalog_wait(struct catalog *catalog);
/* In bytes on disk, so a compressed file counts as it is stored. */
struct source_extent catalog_measure(struct catalog *catalog);

/* The input of that name, or NULL. */
struct input *catalog_find(const struct catalog *catalog, const char *name);
/* Takes an input out of the queue until it changes. */
void catalog_rest(struct catalog *catalog, struct input *input, enum input_rest rest);
/* Says that an input was replaced or rewritten, and asks for a listing. */
void catalog_doubt(struct catalog *catalog, struct input *input);

/* Opens an input, or refreshes it. If it is gone, that leaves it closed and in doubt. */
MUST_CHECK bool catalog_open(struct catalog *catalog, struct input *input, struct error *error);
void catalog_close(struct catalog *catalog, struct input *input);
/* Closes all but the last few inputs used. Those stay open so that their streams can go on. */
void catalog_close_spare(struct catalog *catalog);
