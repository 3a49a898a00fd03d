/* What `--listen` serves; see docs/monitoring.md. It outlasts runs, and is told of each. Those
 * calls do nothing for NULL, and only one thread at a time may make them. */
#pragma once

#include "engine/observer.h"

struct web;

/* The token may be NULL. The title must outlive the server. */
MUST_CHECK struct web *web_open(const char *address, const char *token, const char *title,
                                struct error *error);
/* There must be no run that it follows. */
void web_close(struct web *web);
const char *web_url(const struct web *web);

/* A run is starting. `obstacle` is what it waits out, or NULL. */
void web_note_start(struct web *web, const struct error *obstacle);
/* Call it before the engine takes its first step. */
MUST_CHECK bool web_follow(struct web *web, struct observer *observer, struct error *error);
/* Call it once looks at the engine fail, and before it is closed; or if the run did not start.
 * `failure` may be NULL. */
void web_note_end(struct web *web, const struct error *failure);
