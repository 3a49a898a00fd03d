/* A child of fork shares its parent's descriptors until it calls exec, which a pool of workers
 * never does. It would keep the parent's locks and ports taken, even after the parent's death. */
#pragma once

#include "base/error.h"

/* In such a child, this descriptor will lead to /dev/null. Only forks_close may close it. */
MUST_CHECK bool forks_withhold(int descriptor, struct error *error);
/* Closes any descriptor, withheld or not. */
void forks_close(int descriptor);
