/* The pipeline's threads block all signals, and a process that Python code starts on one would
 * inherit that. So while such code runs, they block only what the program itself does.
 *
 * These functions need the GIL. */
#pragma once

#include "module.h"

#include <signal.h>

/* Notes what the calling thread, which is one of the program's, blocks. */
void signals_learn(void);
/* Blocks only those on the calling thread, and gives the mask for signals_restore. */
sigset_t signals_admit(void);
void signals_restore(const sigset_t *before);
