/* Serves status, verify, backups and queries on a running pipeline's control socket. */
#pragma once

#include "engine/observer.h"

struct control;

/* The observer must outlive the server. */
MUST_CHECK struct control *control_start(struct observer *observer, struct error *error);
/* Gives the requests that are being answered a few seconds to finish. */
void control_stop(struct control *control);
