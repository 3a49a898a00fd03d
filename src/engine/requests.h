/* How a command asks something of a pipeline, whether or not that is running. A request is a file
 * with a random name, in a folder for its kind. The engine removes it once a checkpoint holds its
 * effect.
 */
#pragma once

#include "base/file.h"
#include "engine/directory.h"
#include "store/envelope.h"

struct engine;

struct request_type {
    const char *folder;
    struct file_format format;
    bool (*act)(struct engine *engine, struct reader *request, bool *must_wait,
                struct error *error);
};

/* Of one kind. */
struct requests {
    int64_t due_ms;  /* the next look for requests */
    bool is_pending; /* there was one at the last look */
    struct path taken;
    uint64_t taken_capture; /* the checkpoint after which that request goes, or 0 */
    struct problem problem; /* why it cannot be removed */
};

extern const struct request_type unpark_requests, reload_requests;
MUST_CHECK bool request_write(const char *directory, const struct request_type *type,
                              struct slice body, struct error *error);
/* Removes the request that was taken, once its checkpoint is committed. */
void requests_retire(struct engine *engine, struct requests *requests);
MUST_CHECK bool requests_verify(const char *directory, const struct request_type *type,
                                struct error *error);
MUST_CHECK bool requests_poll(struct engine *engine, const struct request_type *type,
                              struct requests *requests, struct error *error);
