/* libFuzzer's way into the targets. The arguments are TARGET CORPUS, and then libFuzzer's own. */
#include "fuzz.h"

#include "value/text.h"

#include <stdlib.h>

/* NOLINTBEGIN(readability-identifier-naming) */
int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const char *data, size_t size);
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(char *data, size_t size, size_t most);
/* NOLINTEND(readability-identifier-naming) */

static const struct fuzz_target *target;
static struct buffer seeds;

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    CHECK(*count >= 3);
    char **given = *arguments;
    target = target_named(slice_of(given[1]));
    target_seeds(target, &seeds);
    size_t number = 0;
    for (struct reader rest = reader_of(buffer_slice(&seeds)); reader_left(&rest); number++)
        write_file(path_of("%s/seed-%zu", given[2], number).text, reader_sized(&rest));
    given[1] = given[0];
    ++*arguments;
    --*count;
    return 0;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    target->run((struct slice){data, size});
    return 0;
}

static bool is_in_word(char byte)
{
    return ascii_is_letter(byte) || ascii_is_digit(byte) || byte == '_';
}

/* The word at a place with the parentheses after it, or a parenthesis whole, or else one byte. */
static struct slice phrase_at(struct slice text, size_t at)
{
    while (at > 0 && is_in_word(text.data[at]) && is_in_word(text.data[at - 1]))
        at--;
    size_t end = at;
    while (end < text.size && is_in_word(text.data[end]))
        end++;
    for (size_t depth = 0; end < text.size && (depth || text.data[end] == '(');) {
        char byte = text.data[end++];
        depth = depth + (byte == '(') - (byte == ')');
        if (!depth)
            break;
    }
    return (struct slice){text.data + at, MAX(end - at, 1)};
}

/* Most changes to bytes leave a text malformed, so half of its mutations swap in a phrase that
 * starts the same way: from the seeds, or from the text itself. */
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t most, unsigned seed)
{
    if (target->make_seeds || !size || rand_r(&seed) % 2)
        return LLVMFuzzerMutate(data, size, most);
    struct slice text = {data, size};
    struct slice donor = rand_r(&seed) % 3 ? buffer_slice(&seeds) : text;
    struct slice old, new;
    int tries = 0;
    do {
        old = phrase_at(text, (size_t)rand_r(&seed) % size);
        new = phrase_at(donor, (size_t)rand_r(&seed) % donor.size);
    } while (++tries < 50 &&
             (ascii_is_space(*old.data) || is_in_word(*old.data) != is_in_word(*new.data) ||
              ascii_is_digit(*old.data) != ascii_is_digit(*new.data) ||
              (old.data[old.size - 1] == ')') != (new.data[new.size - 1] == ')')));
    struct buffer changed = {0};
    buffer_put_slice(&changed, text_between(data, old.data));
    buffer_put_slice(&changed, new);
    buffer_put_slice(&changed, text_between(old.data + old.size, data + size));
    size = MIN(changed.size, most);
    memcpy(data, changed.data, size);
    buffer_free(&changed);
    return size;
}
