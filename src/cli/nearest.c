#include "nearest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

enum {
    LONGEST_NAME = 32
};

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, dropped, changed, or swapped with their neighbour. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t edits[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            size_t fewest = edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            fewest = MIN(fewest, MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                fewest = MIN(fewest, edits[i - 2][j - 2] + 1);
            edits[i][j] = fewest;
        }
    }
    return edits[a_size][b_size];
}

void nearest_consider(struct nearest *nearest, const char *candidate)
{
    const char *typed = nearest->typed + strspn(nearest->typed, "-");
    const char *name = candidate + strspn(candidate, "-");
    size_t typed_size = strlen(typed), name_size = strlen(name);
    if (typed_size == 0 || typed_size > LONGEST_NAME || name_size > LONGEST_NAME)
        return;

    size_t distance = edit_distance(typed, typed_size, name, name_size);
    bool close = distance <= name_size / 3 || strncasecmp(typed, name, typed_size) == 0;
    if (close && (!nearest->name || distance < nearest->distance)) {
        nearest->name = candidate;
        nearest->distance = distance;
    }
}

const char *nearest_hint(struct nearest *nearest, const char *fallback)
{
    if (!nearest->name)
        return fallback;
    snprintf(nearest->hint, sizeof nearest->hint, "did you mean \"%s\"?", nearest->name);
    return nearest->hint;
}
