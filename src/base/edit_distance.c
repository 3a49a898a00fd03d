#include "base/edit_distance.h"

#include <ctype.h>

#define MAX_NAME_BYTES 63

size_t edit_distance(const char *a, const char *b)
{
    size_t b_size = strnlen(b, MAX_NAME_BYTES);
    size_t row[MAX_NAME_BYTES + 1];
    for (size_t j = 0; j < COUNT_OF(row); j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_size; j++) {
            bool differ = tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
            size_t replaced = diagonal + differ;
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_size];
}
