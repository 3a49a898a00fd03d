#include "connector/file/identity.h"

#include <inttypes.h>
#include <stdlib.h>

/* A possible copy is a file of its own once it has not changed for this long, or has existed for
 * the longer time. */
#define STANDING_MS 5000
#define LONGEST_DOUBT_MS 60000
/* How long the old bytes get to turn up under another name before an edit is reported. */
#define EDIT_GRACE_MS 500
/* A copy is looked for among this many of the latest splits with its opening. */
#define ORIGINALS_TRIED 64

void identity_note(struct catalog *catalog, struct split *split, struct sighting seen)
{
    if (!file_info_unchanged(split->seen.info, seen.info) ||
        split->seen.is_finished != seen.is_finished)
        catalog->ledger.revision++;
    split->seen = seen;
}

static bool attach(struct catalog *catalog, struct split *split, struct input *input,
                   struct error *error)
{
    char *name = input_printable(input->name);
    if (!name)
        return FAIL_MEMORY(error);
    bool is_renamed = split->name && strcmp(split->name, name) != 0;
    if (is_renamed || split->lost_order)
        catalog->ledger.revision++;
    free(split->name);
    split->name = name;
    split->lost_order = 0;
    split->was_truncated = false;
    split->input = input;
    input->split = split;
    input->was_renamed |= is_renamed;
    TRY(openings_add(&catalog->present, split, error));
    catalog->ledger.most_present = MAX(catalog->ledger.most_present, catalog->present.count);
    return true;
}

bool identity_add_split(struct catalog *catalog, struct input *input, const struct mark *mark,
                        struct error *error)
{
    struct split *split = ledger_add(&catalog->ledger);
    if (!split)
        return FAIL_MEMORY(error);
    split->mark = *mark;
    return attach(catalog, split, input, error);
}

/* The input is open. A compressed file that was only renamed is not unpacked again. */
static bool compare(const struct split *split, const struct input *input, enum likeness *likeness,
                    bool *is_as_seen, struct error *error)
{
    *is_as_seen = false;
    if (split->seen.packed_hash && content_is_compressed(input->content)) {
        uint64_t hash;
        TRY(content_packed_hash(input->content, &hash, error));
        *is_as_seen = hash == split->seen.packed_hash;
    }
    *likeness = split->is_short_copy ? LIKENESS_PREFIX : LIKENESS_WHOLE;
    return *is_as_seen || mark_compare(&split->mark, input->content, likeness, error);
}

struct comparison {
    struct split *split;
    enum likeness likeness;
    struct sighting seen; /* if the likeness is that of a prefix or more */
};

static bool examine(struct split *split, const struct input *input, struct comparison *result,
                    struct error *error)
{
    bool is_as_seen;
    *result = (struct comparison){.split = split, .seen = split->seen};
    result->seen.info = content_info(input->content);
    TRY(compare(split, input, &result->likeness, &is_as_seen, error));
    return is_as_seen || result->likeness < LIKENESS_PREFIX ||
           input_sight(input, split->mark.offset, &result->seen, error);
}

static bool still_has_bytes(const struct comparison *comparison)
{
    return comparison->likeness == LIKENESS_WHOLE ||
           (comparison->likeness == LIKENESS_PREFIX && comparison->split->is_short_copy);
}

static bool take_over(struct catalog *catalog, struct input *input,
                      const struct comparison *comparison, struct error *error)
{
    struct split *split = comparison->split;
    split->is_short_copy = comparison->likeness == LIKENESS_PREFIX;
    identity_note(catalog, split, comparison->seen);
    input_drop_dialect(input);
    if (input->rest == REST_FINISHED)
        input->rest = REST_NONE;
    return attach(catalog, split, input, error);
}

static bool find_by_opening(struct catalog *catalog, const struct openings *openings,
                            const struct input *input, size_t limit, struct slice *head,
                            const struct opening_link **found, struct error *error)
{
    *found = NULL;
    arena_reset(&catalog->scratch);
    return !openings->count ||
           (content_fetch(input->content, 0, MARK_HASHED_BYTES, head, error) &&
            openings_find(openings, *head, limit, &catalog->scratch, found, error));
}

/* The lost split that an open input is most like. Of two that it has in whole, the longer. */
static bool find_lost(struct catalog *catalog, const struct input *input, struct comparison *best,
                      struct error *error)
{
    *best = (struct comparison){0};
    struct slice head;
    const struct opening_link *link;
    TRY(find_by_opening(catalog, &catalog->lost, input, SIZE_MAX, &head, &link, error));
    for (; link; link = link->next) {
        if (link->split->input || (best->likeness == LIKENESS_WHOLE &&
                                   link->split->mark.offset <= best->split->mark.offset))
            continue;
        struct comparison comparison;
        TRY(examine(link->split, input, &comparison, error));
        if (comparison.likeness > best->likeness ||
            (comparison.likeness == best->likeness &&
             (comparison.likeness == LIKENESS_WHOLE || link->split->was_truncated)))
            *best = comparison;
    }
    return true;
}

/* Matching after a listing */

static int compare_files(const void *a, const void *b)
{
    return file_info_compare((*(struct input *const *)a)->info, (*(struct input *const *)b)->info);
}

static int compare_with_file(const void *info, const void *input)
{
    return file_info_compare(*(const struct file_info *)info,
                             (*(struct input *const *)input)->info);
}

static struct input *last_file_of(const struct catalog *catalog, struct input **by_file,
                                  const struct split *split)
{
    struct input **found = bsearch(&split->seen.info, by_file, catalog->count,
                                   sizeof(struct input *), compare_with_file);
    return found ? *found : NULL;
}

/* Looking at a file for a moment must not push out the streams that are being read. */
static void finish_looking(struct catalog *catalog, struct input *input, bool was_open)
{
    if (!was_open)
        catalog_close(catalog, input);
}

static bool match_if_same(struct catalog *catalog, struct split *split, struct input *input,
                          struct error *error)
{
    if (split->input || !input || input->split)
        return true;
    bool was_open = input->content != NULL;
    TRY(catalog_open(catalog, input, error));
    if (!input->content)
        return true;
    struct comparison comparison;
    TRY(examine(split, input, &comparison, error));
    if (still_has_bytes(&comparison))
        TRY(take_over(catalog, input, &comparison, error));
    finish_looking(catalog, input, was_open);
    return true;
}

static void lose(struct catalog *catalog, struct split *split, const struct input *last_file)
{
    split->lost_order = ++catalog->ledger.last_lost_order;
    catalog->ledger.revision++;
    struct input *heir = catalog_find(catalog, split->name);
    split->was_truncated = heir && heir == last_file;
    if (heir && !heir->split) {
        catalog_close(catalog, heir);
        heir->rest = REST_NONE;
        heir->listed_ms = catalog->listed_ms;
        heir->listed_size = heir->info.size;
        heir->was_renamed = false;
    }
}

/* First the files that have not changed, so that no other split takes them. */
static bool match_by_hints(struct catalog *catalog, struct input **by_file, struct error *error)
{
    struct ledger *ledger = &catalog->ledger;
    for (size_t i = 0; i < ledger->count; i++) {
        struct split *split = ledger->splits[i];
        struct input *input = last_file_of(catalog, by_file, split);
        if (!split->lost_order && input && !input->split &&
            file_info_unchanged(input->info, split->seen.info))
            TRY(attach(catalog, split, input, error));
    }
    for (size_t i = 0; i < ledger->count; i++) {
        struct split *split = ledger->splits[i];
        if (split->lost_order || split->input)
            continue;
        struct input *last_file = last_file_of(catalog, by_file, split);
        struct input *namesake = catalog_find(catalog, split->name);
        TRY(match_if_same(catalog, split, last_file, error));
        if (namesake != last_file)
            TRY(match_if_same(catalog, split, namesake, error));
        if (!split->input)
            lose(catalog, split, last_file);
    }
    return true;
}

static bool match_by_content(struct catalog *catalog, struct error *error)
{
    for (size_t i = 0; i < catalog->count; i++) {
        struct input *input = catalog->inputs[i];
        if (input->split)
            continue;
        bool was_open = input->content != NULL;
        TRY(catalog_open(catalog, input, error));
        struct comparison best = {0};
        if (input->content)
            TRY(find_lost(catalog, input, &best, error));
        if (best.likeness == LIKENESS_WHOLE)
            TRY(take_over(catalog, input, &best, error));
        finish_looking(catalog, input, was_open);
    }
    return true;
}

static bool index_lost(struct catalog *catalog, struct error *error)
{
    const struct ledger *ledger = &catalog->ledger;
    TRY(openings_reset(&catalog->lost, ledger->count - catalog->present.count, error));
    for (size_t i = 0; i < ledger->count; i++) {
        struct split *split = ledger->splits[i];
        if (split->input)
            continue;
        TRY(openings_add(&catalog->lost, split, error));
        struct input *heir = catalog_find(catalog, split->name);
        if (heir && (!heir->predecessor || heir->predecessor->lost_order < split->lost_order))
            heir->predecessor = split;
    }
    return true;
}

static void warn_of_unread_losses(const struct catalog *catalog, uint64_t losses_before)
{
    for (size_t i = 0; i < catalog->ledger.count; i++) {
        const struct split *split = catalog->ledger.splits[i];
        if (split->lost_order <= losses_before || split->seen.is_finished)
            continue;
        struct error warning;
        error_set(&warning, ERROR_DATA,
                  "%s%s is gone or was replaced, and only its first %" PRIu64 " bytes were read",
                  catalog->glob.base, split->name, split->mark.offset);
        error_set_hint(&warning,
                       "the rest is read if the path of \"%s\" matches it again, under any name",
                       catalog->source_name);
        warner_tell(catalog->warner, &warning);
    }
}

bool identity_match_all(struct catalog *catalog, struct error *error)
{
    arena_reset(&catalog->scratch);
    struct input **by_file = ARENA_NEW(&catalog->scratch, struct input *, catalog->count);
    if (!by_file)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < catalog->count; i++) {
        struct input *input = by_file[i] = catalog->inputs[i];
        if (input->split)
            input->split->input = NULL;
        input->split = NULL;
        input->predecessor = NULL;
    }
    qsort(by_file, catalog->count, sizeof(struct input *), compare_files);

    uint64_t losses_before = catalog->ledger.last_lost_order;
    TRY(ledger_forget_old(&catalog->ledger, error));
    TRY(openings_reset(&catalog->present, catalog->count, error));
    TRY(match_by_hints(catalog, by_file, error));
    TRY(index_lost(catalog, error));
    bool has_losses = catalog->ledger.last_lost_order != losses_before || !catalog->has_listed;
    if (!has_losses || !catalog->lost.count)
        return true;
    TRY(match_by_content(catalog, error));
    warn_of_unread_losses(catalog, losses_before);
    return true;
}

/* Confirming before a read */

static int64_t stands_at_ms(const struct input *input)
{
    return MIN(input->changed_ms + STANDING_MS, input->listed_ms + LONGEST_DOUBT_MS);
}

/* Whether a decision is put off, which it is until the files were listed at that time or later. */
static bool puts_off(struct catalog *catalog, struct input *input, int64_t until_ms)
{
    if (catalog->once || catalog->listed_ms >= until_ms)
        return false;
    catalog->must_list_ms = MIN(catalog->must_list_ms, until_ms);
    catalog_rest(catalog, input, REST_UNDECIDED);
    return true;
}

bool identity_could_be_copy(const struct catalog *catalog, const struct input *input)
{
    return content_is_compressed(input->content) ||
           (!catalog->once && catalog->listed_ms < stands_at_ms(input));
}

static bool has_original(struct catalog *catalog, const struct input *input, bool *found,
                         struct error *error)
{
    struct slice head;
    const struct opening_link *link;
    TRY(find_by_opening(catalog, &catalog->present, input, ORIGINALS_TRIED, &head, &link, error));
    while (link && !mark_starts_like(&link->split->mark, head))
        link = link->next;
    *found = link != NULL;
    return true;
}

/* A copy is not read until it has stood, nor, however long that takes, while it is being packed. */
static bool confirm_copy(struct catalog *catalog, struct input *input, bool *readable,
                         struct error *error)
{
    if (puts_off(catalog, input, stands_at_ms(input)))
        return true;
    TRY(content_load(input->content, UINT64_MAX / 2, UINT64_MAX / 2, error));
    TRY(input_check_ending(input, !catalog->once, error));
    *readable = content_ending(input->content) == CONTENT_ENDS;
    if (!*readable)
        catalog_rest(catalog, input, REST_CUT);
    return true;
}

static bool fail_edited(const struct catalog *catalog, const struct input *input,
                        struct error *error)
{
    error_set(error, ERROR_DAMAGED,
              "%s was edited: the first %" PRIu64
              " bytes were read already and have changed since, "
              "so reading it again would count records twice",
              input->label, input->predecessor->mark.offset);
    return FAIL_HINT(error,
                     "undo the edit, or count everything anew with --rebuild %s; if these "
                     "are new records, give the file another name",
                     catalog->source_name);
}

/* LIKENESS_NONE unless the input is an edited or unfinished form of its predecessor. */
static bool compare_predecessor(const struct input *input, enum likeness *likeness,
                                struct error *error)
{
    *likeness = LIKENESS_NONE;
    if (!input->predecessor || input->predecessor->input)
        return true;
    const struct mark *mark = &input->predecessor->mark;
    bool ends_alike = false;
    TRY(mark_compare(mark, input->content, likeness, error));
    if (*likeness == LIKENESS_NONE)
        TRY(mark_ends_like(mark, input->content, &ends_alike, error));
    if (ends_alike)
        *likeness = LIKENESS_OPENING;
    return true;
}

/* copytruncate copies a file and then empties it, and more of it may have been read in between. */
static bool is_short_copy(const struct comparison *lost, const struct input *input)
{
    return lost->likeness == LIKENESS_PREFIX &&
           (lost->split->is_short_copy ||
            (lost->split->was_truncated && lost->split != input->predecessor));
}

static bool confirm_unread(struct catalog *catalog, struct input *input, bool *readable,
                           struct error *error)
{
    struct comparison lost;
    TRY(find_lost(catalog, input, &lost, error));
    if (lost.likeness == LIKENESS_WHOLE || is_short_copy(&lost, input)) {
        *readable = true;
        return take_over(catalog, input, &lost, error);
    }

    enum likeness likeness;
    TRY(compare_predecessor(input, &likeness, error));
    if (likeness != LIKENESS_NONE) {
        /* A prefix may be the old file on its way back, as when a longer one is copied over it. */
        int64_t until_ms =
            likeness == LIKENESS_OPENING ? input->listed_ms + EDIT_GRACE_MS : stands_at_ms(input);
        return puts_off(catalog, input, until_ms) || fail_edited(catalog, input, error);
    }

    bool is_copy = lost.likeness == LIKENESS_PREFIX;
    if (!is_copy && identity_could_be_copy(catalog, input))
        TRY(has_original(catalog, input, &is_copy, error));
    *readable = !is_copy;
    return !is_copy || confirm_copy(catalog, input, readable, error);
}

bool identity_confirm(struct catalog *catalog, struct input *input, bool *readable,
                      struct error *error)
{
    *readable = false;
    TRY(catalog_open(catalog, input, error));
    if (!input->content)
        return true;
    if (!input->split)
        return confirm_unread(catalog, input, readable, error);

    struct comparison comparison;
    TRY(examine(input->split, input, &comparison, error));
    if (!still_has_bytes(&comparison)) {
        catalog_doubt(catalog, input);
        return true;
    }
    input->split->is_short_copy = comparison.likeness == LIKENESS_PREFIX;
    identity_note(catalog, input->split, comparison.seen);
    *readable = true;
    return true;
}
