/* Each of these prints the commands and their options to standard output. */
#pragma once

#include "cli/command.h"

void describe_for_man(void);
void describe_for_shells(void);
