/* A page is stored under the set's name and its number as a varint; the root is page 0.
 *
 *   its height (1 byte; 0 for a leaf), in the root the last page number given out, then entries
 *
 * An entry is a sized item and a signed varint: in a leaf its count, and above that the page for
 * the items from this one on. A page's first entry takes everything below the second. A page is
 * split when it is too big, and removed when it is empty. */
#include "operator/ordered_set.h"

#include "table/layout.h"

#define ROOT 0
#define PAGE_MAX_BYTES ((size_t)1024)
#define SPLIT_MIN_ENTRIES 4

struct set_entry {
    struct slice item;
    int64_t number;
};

struct set_page {
    uint64_t number;
    uint8_t height;
    struct slice entries;
};

/* One change on its way through the tree. */
struct edit {
    const struct ordered_set *set;
    uint64_t last_page;
    struct set_entry change;
};

/* What a page's parent must do about it. */
struct outcome {
    bool is_gone;
    struct set_entry sibling; /* a new page to its right, if the number is not 0 */
};

static struct set_entry read_entry(struct reader *entries)
{
    struct set_entry entry = {.item = reader_sized(entries)};
    entry.number = reader_signed(entries);
    return entry;
}

static char *write_entry(char *to, struct set_entry entry)
{
    to = varint_write(to, entry.item.size);
    copy_bytes(to, entry.item.data, entry.item.size);
    return varint_write(to + entry.item.size, zigzag(entry.number));
}

static bool page_key(const struct ordered_set *set, uint64_t number, struct state_key *key,
                     struct error *error)
{
    char *bytes = arena_alloc(set->arena, set->name.size + VARINT_MAX_BYTES);
    if (!bytes)
        return FAIL_MEMORY(error);
    copy_bytes(bytes, set->name.data, set->name.size);
    const char *end = varint_write(bytes + set->name.size, number);
    *key = state_key_of(set->space, (struct slice){bytes, (size_t)(end - bytes)});
    return true;
}

/* A missing root reads as an empty leaf. */
static bool read_page(struct edit *edit, uint64_t number, struct set_page *page,
                      struct error *error)
{
    struct state_key key;
    struct slice value;
    TRY(page_key(edit->set, number, &key, error) &&
        shard_get(edit->set->shard, &key, &value, error));
    *page = (struct set_page){.number = number, .entries = slice_of("")};
    if (!value.data)
        return number == ROOT || fail_undecodable(error);
    struct reader reader = reader_of(value);
    page->height = reader_byte(&reader);
    if (number == ROOT)
        edit->last_page = reader_varint(&reader);
    page->entries = reader_slice(&reader, reader_left(&reader));
    return true;
}

static bool read_child(struct edit *edit, const struct set_page *parent, struct set_entry entry,
                       struct set_page *child, struct error *error)
{
    return read_page(edit, (uint64_t)entry.number, child, error) &&
           (child->height == parent->height - 1 || fail_undecodable(error));
}

static bool write_page(const struct edit *edit, const struct set_page *page, struct error *error)
{
    struct state_key key;
    TRY(page_key(edit->set, page->number, &key, error));
    if (page->entries.size == 0)
        return shard_put(edit->set->shard, &key, NO_VALUE, error);
    char *bytes = arena_alloc(edit->set->arena, 1 + VARINT_MAX_BYTES + page->entries.size);
    if (!bytes)
        return FAIL_MEMORY(error);
    bytes[0] = (char)page->height;
    char *to = page->number == ROOT ? varint_write(bytes + 1, edit->last_page) : bytes + 1;
    memcpy(to, page->entries.data, page->entries.size);
    struct slice value = {bytes, (size_t)(to - bytes) + page->entries.size};
    return shard_put(edit->set->shard, &key, value, error);
}

/* Replaces the entries from `start` to `end` by a new one, or by none if its number is 0. */
static bool splice(const struct edit *edit, struct set_page *page, const char *start,
                   const char *end, struct set_entry entry, struct error *error)
{
    struct slice old = page->entries;
    char *bytes = arena_alloc(edit->set->arena, old.size + entry.item.size + 2 * VARINT_MAX_BYTES);
    if (!bytes)
        return FAIL_MEMORY(error);
    char *to = mempcpy(bytes, old.data, (size_t)(start - old.data));
    if (entry.number)
        to = write_entry(to, entry);
    to = mempcpy(to, end, (size_t)(old.data + old.size - end));
    page->entries = (struct slice){bytes, (size_t)(to - bytes)};
    return true;
}

/* Writes a changed page, as two if it has grown too big. */
static bool store_page(struct edit *edit, struct set_page *page, struct outcome *outcome,
                       struct error *error)
{
    *outcome = (struct outcome){.is_gone = page->entries.size == 0};
    size_t count = 0;
    struct reader entries = reader_of(page->entries);
    for (; page->entries.size > PAGE_MAX_BYTES && reader_left(&entries); count++)
        read_entry(&entries);
    if (count < SPLIT_MIN_ENTRIES)
        return write_page(edit, page, error);

    entries = reader_of(page->entries);
    for (size_t i = 0; i < count / 2; i++)
        read_entry(&entries);
    struct set_page right = {
        ++edit->last_page, page->height, {entries.next, reader_left(&entries)}};
    page->entries.size -= right.entries.size;
    if (page->number == ROOT)
        page->number = ++edit->last_page;
    outcome->sibling = (struct set_entry){read_entry(&entries).item, (int64_t)right.number};
    return write_page(edit, page, error) && write_page(edit, &right, error);
}

static bool change_leaf(struct edit *edit, struct set_page *page, struct error *error)
{
    struct set_entry change = edit->change;
    struct reader entries = reader_of(page->entries);
    const char *start = entries.next;
    for (; reader_left(&entries); start = entries.next) {
        struct set_entry entry = read_entry(&entries);
        int order = slice_compare(entry.item, change.item);
        if (order > 0)
            break;
        if (order == 0) {
            change.number += entry.number;
            return splice(edit, page, start, entries.next, change, error);
        }
    }
    return splice(edit, page, start, start, change, error);
}

/* Applies the change below a page. The page's entries point to a new copy if they have changed. */
static bool change_page(struct edit *edit, struct set_page *page, struct error *error)
{
    if (page->height == 0)
        return change_leaf(edit, page, error);
    struct reader entries = reader_of(page->entries);
    const char *start = entries.next;
    struct set_entry chosen = read_entry(&entries);
    const char *end = entries.next;
    while (reader_left(&entries)) {
        struct set_entry entry = read_entry(&entries);
        if (slice_compare(entry.item, edit->change.item) > 0)
            break;
        chosen = entry;
        start = end;
        end = entries.next;
    }

    struct set_page child;
    struct outcome outcome = {0};
    TRY(read_child(edit, page, chosen, &child, error));
    const char *unchanged = child.entries.data;
    TRY(change_page(edit, &child, error));
    TRY(child.entries.data == unchanged || store_page(edit, &child, &outcome, error));
    if (outcome.is_gone)
        return splice(edit, page, start, end, (struct set_entry){0}, error);
    return !outcome.sibling.number || splice(edit, page, end, end, outcome.sibling, error);
}

bool ordered_set_add(const struct ordered_set *set, struct slice item, int64_t count,
                     struct error *error)
{
    struct edit edit = {.set = set, .change = {item, count}};
    struct set_page root;
    struct outcome outcome;
    TRY(read_page(&edit, ROOT, &root, error));
    const char *unchanged = root.entries.data;
    uint64_t last_page = edit.last_page;
    TRY(change_page(&edit, &root, error));
    if (root.entries.data == unchanged && edit.last_page == last_page)
        return true;
    TRY(store_page(&edit, &root, &outcome, error));
    if (!outcome.sibling.number)
        return true;

    /* The old root has moved to a new page, and it and its sibling get a root above them. */
    struct set_page above = {ROOT, root.height + 1, slice_of("")};
    struct set_entry left = {slice_of(""), (int64_t)root.number};
    return splice(&edit, &above, above.entries.data, above.entries.data, outcome.sibling, error) &&
           splice(&edit, &above, above.entries.data, above.entries.data, left, error) &&
           write_page(&edit, &above, error);
}

bool ordered_set_end(const struct ordered_set *set, enum set_end end, struct slice *item,
                     struct error *error)
{
    struct edit edit = {.set = set};
    struct set_page page;
    TRY(read_page(&edit, ROOT, &page, error));
    *item = NO_VALUE;
    for (int height = page.height; page.entries.size; height--) {
        struct reader entries = reader_of(page.entries);
        struct set_entry entry = read_entry(&entries);
        while (end == SET_LAST && reader_left(&entries))
            entry = read_entry(&entries);
        if (height == 0) {
            *item = entry.item;
            break;
        }
        TRY(read_page(&edit, (uint64_t)entry.number, &page, error));
    }
    return true;
}

struct slice ordered_entries_from(struct slice entries, struct slice first)
{
    struct reader reader = reader_of(entries);
    for (struct reader ahead = reader;
         reader_left(&ahead) && slice_compare(read_entry(&ahead).item, first) < 0;)
        reader = ahead;
    return (struct slice){reader.next, reader_left(&reader)};
}

static bool find_from(struct edit *edit, const struct set_page *page, struct slice first,
                      struct slice *found, struct error *error)
{
    *found = page->height ? slice_of("") : ordered_entries_from(page->entries, first);
    for (struct reader entries = reader_of(page->entries);
         page->height && !found->size && reader_left(&entries);) {
        struct set_entry entry = read_entry(&entries);
        struct reader ahead = entries;
        struct set_page child;
        if (!reader_left(&ahead) || slice_compare(read_entry(&ahead).item, first) > 0)
            TRY(read_child(edit, page, entry, &child, error) &&
                find_from(edit, &child, first, found, error));
    }
    return true;
}

bool ordered_set_page(const struct ordered_set *set, struct slice first, struct slice *entries,
                      struct error *error)
{
    struct edit edit = {.set = set};
    struct set_page root;
    return read_page(&edit, ROOT, &root, error) && find_from(&edit, &root, first, entries, error);
}

bool ordered_set_page_after(const struct ordered_set *set, struct slice after,
                            struct slice *entries, struct error *error)
{
    /* The zero byte that ends a copy makes it the least item above the original. */
    struct slice first = {arena_copy(set->arena, after), after.size + 1};
    return first.data ? ordered_set_page(set, first, entries, error) : FAIL_MEMORY(error);
}

bool ordered_set_next(const struct ordered_set *set, struct slice after, struct slice *item,
                      struct error *error)
{
    if (!after.data)
        return ordered_set_end(set, SET_FIRST, item, error);
    struct slice entries;
    TRY(ordered_set_page_after(set, after, &entries, error));
    struct reader reader = reader_of(entries);
    *item = entries.size ? reader_sized(&reader) : NO_VALUE;
    return true;
}

struct tour {
    struct edit edit;
    set_visitor *visit;
    void *context;
    bool is_done;
};

static bool walk_page(struct tour *tour, const struct set_page *page, struct error *error)
{
    for (struct reader entries = reader_of(page->entries);
         !tour->is_done && reader_left(&entries);) {
        struct set_entry entry = read_entry(&entries);
        struct set_page child;
        if (page->height == 0)
            TRY(tour->visit(tour->context, entry.item, entry.number, &tour->is_done, error));
        else
            TRY(read_child(&tour->edit, page, entry, &child, error) &&
                walk_page(tour, &child, error));
    }
    return true;
}

bool ordered_set_walk(const struct ordered_set *set, set_visitor *visit, void *context,
                      struct error *error)
{
    struct tour tour = {{.set = set}, visit, context, false};
    struct set_page root;
    return read_page(&tour.edit, ROOT, &root, error) && walk_page(&tour, &root, error);
}

void ordered_set_name_to_root(struct buffer *name)
{
    buffer_put_byte(name, ROOT);
}

struct slice ordered_set_name_of_root(struct slice key)
{
    return (struct slice){key.data, key.size - (key.size > 0)};
}
