/* Prints rows as an aligned table on standard output.
 *
 * Rows are held back a page at a time to measure them, so memory is bounded. A wider value on a
 * later page widens its column from there on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum alignment {
    ALIGN_LEFT,
    ALIGN_RIGHT
};

/* NULL when out of memory. */
struct grid *grid_create(size_t column_count);
void grid_free(struct grid *grid);

/* Call these for each column in turn: first the headings, then the cells of row after row. They
 * copy the text, and fail only when out of memory. */
bool grid_add_heading(struct grid *grid, const char *name, enum alignment alignment);
bool grid_add_cell(struct grid *grid, const char *text);

/* Prints the rows that are still held back. */
void grid_flush(struct grid *grid);
