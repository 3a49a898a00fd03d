/* A pipeline as its user wants it run: the file, planned and checked, and what was asked beside. */
#pragma once

#include "connector/sink.h"
#include "connector/source.h"
#include "engine/settings.h"
#include "operator/call/callee.h"

struct relation_list {
    const struct relation **relations;
    size_t count;
};

struct definition {
    struct arena arena;
    const char *file;      /* as the user named it */
    const char *path;      /* the same in full; empty for a pipeline that was given as text */
    const char *folder;    /* the file's, in full */
    const char *directory; /* the state directory, in full */
    struct buffer sql;
    struct pipeline_plan *plan;
    struct settings settings;
    const struct source_type **source_types; /* by relation; none for a PostgreSQL source */
    const struct sink_type **sink_types;     /* by relation; none in a test */
    struct relation_list *databases;         /* the PostgreSQL sources, by their url */
    size_t database_count;
    struct relation_options *options; /* by relation */
    struct callee_list callees;       /* the functions that it creates */
    struct name_list rebuilt, removed;
    bool may_repeat_calls, may_skip_lost_files; /* in the first run on a backup */
};

/* Changes nothing. It asks a PostgreSQL server for columns that neither the file nor the state
 * directory has. Free the definition even if this fails. */
MUST_CHECK bool definition_load(struct definition *definition, const char *file,
                                const char *state_directory, struct error *error);
/* The same for a pipeline that is given as text, under a name for errors. Its relative paths start
 * at the current folder, and ${NAME} stays as it is. */
MUST_CHECK bool definition_of_text(struct definition *definition, const char *name, const char *sql,
                                   const char *state_directory, struct error *error);
/* The same, but all its sources become app sources. */
MUST_CHECK bool definition_for_test(struct definition *definition, const char *sql,
                                    const char *state_directory, struct error *error);
/* Notes that a relation is to be computed again. A source that takes its columns from a server
 * takes them anew, which replaces the plan. */
MUST_CHECK bool definition_rebuild(struct definition *definition, const char *name,
                                   struct error *error);
void definition_free(struct definition *definition);

MUST_CHECK bool names_add(struct name_list *list, const char *name, struct arena *arena,
                          struct error *error);
bool names_contain(struct name_list list, const char *name);

/* NULL if there is none. */
const struct relation *relation_named(const struct pipeline_plan *plan, const char *name);

struct source_config definition_source_config(const struct definition *definition,
                                              const struct relation *source, bool once);

/* Whether two relations are sinks with the same address. */
bool definition_shares_target(const struct definition *definition, size_t a, size_t b);
/* The first sink with this one's address, which may be this one. */
size_t definition_first_with_target(const struct definition *definition, size_t sink);
