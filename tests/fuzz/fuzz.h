/* What the fuzzing targets share. A target feeds any bytes to one family of parsers, and aborts if
 * a property does not hold. docs/development.md says how to run them. */
#pragma once

#include "base/file.h"

struct fuzz_target {
    const char *name;
    /* Returns whether the parsers accepted the input, as they must each seed. */
    bool (*run)(struct slice input);
    /* Appends seeds, each sized. If NULL, they are the paragraphs of seeds/NAME.txt. */
    void (*make_seeds)(struct buffer *seeds);
};

extern const struct fuzz_target json_target, csv_target, values_target, sql_target, pgoutput_target,
    stored_target, control_target;
/* Ends with NULL. */
extern const struct fuzz_target *const targets[];

/* Exits if there is none. */
const struct fuzz_target *target_named(struct slice name);
/* Each is sized. */
void target_seeds(const struct fuzz_target *target, struct buffer *seeds);

_Noreturn void check_failed(const char *file, int line, const char *condition);
#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

_Noreturn void check_failed_with(const struct error *error);

/* Shows the error if the call that fills it has failed. */
static inline void check_done(bool is_done, const struct error *error)
{
    if (!is_done)
        check_failed_with(error);
}

/* Shows the first line in which they differ. */
void check_same(struct slice a, struct slice b);
/* An error is fit for a person, and does not blame memory for bad input. Returns false. */
bool check_refusal(const struct error *error);
extern struct error last_refusal;

/* A copy in an allocation of its own, so that a sanitizer sees a read past it. Free its data. */
struct slice slice_alone(struct slice bytes);
/* Takes the bytes up to the separator, or all, and drops the separator. */
struct slice slice_take_until(struct slice *rest, const char *separator);

/* A name in a temporary folder that goes when the process exits. */
struct path scratch_path(const char *name);
void write_file(const char *path, struct slice contents);
