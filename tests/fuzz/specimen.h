/* A real pipeline in the scratch folder, with a few rows in each kind of table. The first call
 * starts it, and it runs until the process exits. */
#pragma once

#include "engine/observer.h"

struct observer *specimen_observer(void);
