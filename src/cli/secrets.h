/* Any user of the machine can list a process's arguments, which may be URLs with passwords. */
#pragma once

/* Gives a copy of the arguments to use from now on, and overwrites the passwords in the originals.
 * The copy is one block, for free(). NULL if memory has run out. */
char **secrets_take_arguments(int argc, char **argv);
