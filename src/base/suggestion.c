#include "base/suggestion.h"

#include <ctype.h>

#define MAX_NAME_BYTES 63
#define MAX_DISTANCE 3

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, dropped, changed, or swapped with their neighbour. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_size = strnlen(a, MAX_NAME_BYTES), b_size = strnlen(b, MAX_NAME_BYTES);
    unsigned char edits[MAX_NAME_BYTES + 1][MAX_NAME_BYTES + 1];
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = (unsigned char)(i + j);
                continue;
            }
            int fewest = edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            fewest = MIN(fewest, MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                fewest = MIN(fewest, edits[i - 2][j - 2] + 1);
            edits[i][j] = (unsigned char)fewest;
        }
    }
    return edits[a_size][b_size];
}

void suggestion_consider(struct suggestion *suggestion, const char *name)
{
    size_t distance = edit_distance(suggestion->wanted, name);
    bool is_near = distance <= MIN(strlen(suggestion->wanted) / 2, MAX_DISTANCE);
    if (is_near && (!suggestion->nearest || distance < suggestion->distance)) {
        suggestion->nearest = name;
        suggestion->distance = distance;
    }
}

bool suggestion_offer(const struct suggestion *suggestion, struct error *error)
{
    if (suggestion->nearest && strcmp(suggestion->nearest, suggestion->wanted) != 0)
        error_set_hint(error, "did you mean \"%s\"?", suggestion->nearest);
    return false;
}

bool suggest_among(const char *const *names, const char *wanted, struct error *error)
{
    struct suggestion suggestion = {.wanted = wanted};
    while (*names)
        suggestion_consider(&suggestion, *names++);
    return suggestion_offer(&suggestion, error);
}
