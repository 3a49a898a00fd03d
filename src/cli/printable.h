/* Shows users' text on a terminal. Control characters, the marks that reorder text, and bytes that
 * are not UTF-8 become escapes such as \n, \x1b and \u202e. */
#pragma once

#include <stdio.h>

/* How many terminal columns printable_write fills. */
size_t printable_width(const char *text);
void printable_write(FILE *stream, const char *text);
/* The same, but keeps line breaks, and ends with one. */
void printable_write_lines(FILE *stream, const char *text);
/* The same as printable_write, but only as much as fits in so many columns. */
void printable_write_within(FILE *stream, const char *text, size_t columns);
/* A JSON string, with JSON's own escapes. Bytes that are not UTF-8 become U+FFFD. */
void printable_write_json(FILE *stream, const char *text);
