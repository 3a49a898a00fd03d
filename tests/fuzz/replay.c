/* Runs the targets without libFuzzer: all seeds and past findings, or with arguments TARGET FILE...
 * those files. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

static bool run_alone(const struct fuzz_target *target, struct slice input)
{
    struct slice copy = slice_alone(input);
    bool is_accepted = target->run(copy);
    free((char *)copy.data);
    return is_accepted;
}

static void replay_file(const struct fuzz_target *target, const char *path)
{
    struct buffer input = {0};
    struct error error;
    fprintf(stderr, "%s\n", path);
    check_done(file_read_all(path, MIB, &input, &error), &error);
    run_alone(target, buffer_slice(&input));
    buffer_free(&input);
}

/* A seed that is refused no longer leads the fuzzer anywhere. */
static void replay_seeds(const struct fuzz_target *target)
{
    struct buffer seeds = {0};
    target_seeds(target, &seeds);
    CHECK(seeds.size);
    size_t count = 0;
    bool are_accepted = true;
    for (struct reader rest = reader_of(buffer_slice(&seeds)); reader_left(&rest); count++) {
        struct slice seed = reader_sized(&rest);
        bool is_accepted = run_alone(target, seed);
        if (!is_accepted)
            fprintf(stderr, "%s refuses the seed %s\n%s\n", target->name, excerpt_of(seed).text,
                    last_refusal.message);
        are_accepted &= is_accepted;
    }
    CHECK(are_accepted);
    fprintf(stderr, "%s: %zu seeds\n", target->name, count);
    buffer_free(&seeds);
}

/* A finding's name starts with its target's. */
static void replay_findings(void)
{
    struct arena arena = {0};
    struct name_list list;
    struct error error;
    check_done(folder_list(FUZZ_FOLDER "/findings", &arena, &list, &error), &error);
    for (size_t i = 0; i < list.count; i++) {
        struct slice name = slice_of(list.names[i]);
        replay_file(target_named(slice_take_until(&name, "-")),
                    path_of(FUZZ_FOLDER "/findings/%s", list.names[i]).text);
    }
    arena_free(&arena);
}

int main(int count, char **arguments)
{
    for (int i = 2; i < count; i++)
        replay_file(target_named(slice_of(arguments[1])), arguments[i]);
    if (count > 1)
        return 0;
    for (const struct fuzz_target *const *target = targets; *target; target++)
        replay_seeds(*target);
    replay_findings();
    return 0;
}
