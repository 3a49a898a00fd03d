/* Reads a file with the fast decoders and with their scalar twin, and checks that both find the
 * same rows, places and errors. The fast ones get windows that are cut at random, so the cuts are
 * shown not to matter either. */
#pragma once

#include "format/decoder.h"

/* Returns the number of rows. */
size_t twins_compare(const struct record_shape *shape, const char *file_name, struct slice file,
                     uint64_t seed);

/* A padded copy, with what could pass for more input in the padding. Free its data. */
struct window window_alone(struct slice bytes, bool is_last, char padding);
