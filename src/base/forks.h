/* A child of fork shares its parent's descriptors until it calls exec, which a pool of workers
 * never does. It would keep the parent's locks and ports taken, even after the parent's death. */
#pragma once

#include "base/error.h"

/* Until forks_resume, a fork on another thread waits. Open and withhold a descriptor in between, so
 * that no child gets it first. */
void forks_suspend(void);
void forks_resume(void);

/* In such a child, this descriptor will lead to /dev/null. Only forks_close may close it. */
MUST_CHECK bool forks_withhold(int descriptor, struct error *error);
/* Closes any descriptor, withheld or not. */
void forks_close(int descriptor);
