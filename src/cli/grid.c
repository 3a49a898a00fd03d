#include "grid.h"

#include "printable.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    PAGE_BYTES = 4 << 20,
    /* A longer value sticks out of its column, so that it does not pad every other row. */
    WIDEST_COLUMN = 120,
};

struct grid_column {
    enum alignment alignment;
    size_t width;
};

struct grid {
    char *page; /* cells, each ended by a zero byte; the first page starts with the headings */
    size_t page_size;
    size_t page_capacity;
    bool headings_printed;
    size_t next_column;
    size_t column_count;
    struct grid_column columns[];
};

struct grid *grid_create(size_t column_count)
{
    struct grid *grid = calloc(1, sizeof *grid + column_count * sizeof *grid->columns);
    if (grid)
        grid->column_count = column_count;
    return grid;
}

void grid_free(struct grid *grid)
{
    if (grid)
        free(grid->page);
    free(grid);
}

static void repeat(char character, size_t count)
{
    while (count-- > 0)
        putchar(character);
}

static void print_cell(const struct grid *grid, size_t index, const char *text)
{
    const struct grid_column *column = &grid->columns[index];
    bool last = index + 1 == grid->column_count;
    if (!last || *text) {
        size_t width = printable_width(text);
        size_t padding = column->width - MIN(width, column->width);
        repeat(' ', column->alignment == ALIGN_RIGHT ? 1 + padding : 1);
        printable_write(stdout, text);
        repeat(' ', column->alignment == ALIGN_LEFT && !last ? padding : 0);
    }
    fputs(last ? "\n" : " |", stdout);
}

static void print_rule(const struct grid *grid)
{
    for (size_t i = 0; i < grid->column_count; i++) {
        repeat('-', grid->columns[i].width + 2);
        putchar(i + 1 < grid->column_count ? '+' : '\n');
    }
}

void grid_flush(struct grid *grid)
{
    for (size_t offset = 0; offset < grid->page_size;) {
        for (size_t i = 0; i < grid->column_count; i++) {
            print_cell(grid, i, grid->page + offset);
            offset += strlen(grid->page + offset) + 1;
        }
        if (!grid->headings_printed)
            print_rule(grid);
        grid->headings_printed = true;
    }
    grid->page_size = 0;
}

static bool hold_back(struct grid *grid, const char *text)
{
    size_t size = strlen(text) + 1;
    if (size > grid->page_capacity - grid->page_size) {
        size_t capacity = MAX(grid->page_size + size, 2 * grid->page_capacity);
        char *page = realloc(grid->page, capacity);
        if (!page)
            return false;
        grid->page = page;
        grid->page_capacity = capacity;
    }
    memcpy(grid->page + grid->page_size, text, size);
    grid->page_size += size;
    return true;
}

bool grid_add_cell(struct grid *grid, const char *text)
{
    if (!hold_back(grid, text))
        return false;
    struct grid_column *column = &grid->columns[grid->next_column];
    size_t width = printable_width(text);
    column->width = MAX(column->width, MIN(width, WIDEST_COLUMN));

    grid->next_column = (grid->next_column + 1) % grid->column_count;
    if (grid->next_column == 0 && grid->page_size >= PAGE_BYTES)
        grid_flush(grid);
    return true;
}

bool grid_add_heading(struct grid *grid, const char *name, enum alignment alignment)
{
    grid->columns[grid->next_column].alignment = alignment;
    return grid_add_cell(grid, name);
}
