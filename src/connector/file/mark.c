#include "connector/file/mark.h"

#include "base/hash.h"

#define FIRST_RUNG_BYTES ((size_t)64)
_Static_assert(FIRST_RUNG_BYTES << (MARK_RUNGS - 1) == MARK_HASHED_BYTES, "the rungs span it");

/* How far an edit may have moved the tail. */
#define SHIFT_BYTES (2 * KIB)
/* A shorter tail could turn up in another file by chance. */
#define TELLING_TAIL_BYTES 256

static size_t rungs_within(uint64_t size)
{
    size_t rungs = 0;
    while (rungs < MARK_RUNGS && FIRST_RUNG_BYTES << rungs <= size)
        rungs++;
    return rungs;
}

static uint64_t hash_rung(struct slice head, size_t rung)
{
    return hash_bytes((struct slice){head.data, FIRST_RUNG_BYTES << rung});
}

static size_t tail_size(const struct mark *mark)
{
    return MIN(mark->offset - mark->opening_size, MARK_HASHED_BYTES);
}

static bool fetch_head(const struct mark *mark, struct content *content, struct slice *head,
                       struct error *error)
{
    return content_fetch(content, 0, MIN(mark->offset, MARK_HASHED_BYTES), head, error);
}

static bool fetch_tail(const struct mark *mark, struct content *content, struct slice *tail,
                       struct error *error)
{
    return content_fetch(content, mark->offset - tail_size(mark), tail_size(mark), tail, error);
}

/* Whether the tail is what lies just before `end` in these bytes. */
static bool has_tail_at(const struct mark *mark, struct slice bytes, size_t end)
{
    size_t size = tail_size(mark);
    return hash_bytes((struct slice){bytes.data + end - size, size}) == mark->tail_hash;
}

static bool has_opening(const struct mark *mark, struct slice head)
{
    return head.size >= mark->opening_size &&
           hash_bytes((struct slice){head.data, mark->opening_size}) == mark->opening_hash;
}

struct mark mark_of_opening(struct slice opening)
{
    assert(opening.size > 0 && opening.size <= MARK_HASHED_BYTES);
    return (struct mark){.opening_size = opening.size, .opening_hash = hash_bytes(opening)};
}

bool mark_advance(struct mark *mark, struct content *content, uint64_t offset, struct error *error)
{
    assert(offset >= mark->offset && offset >= mark->opening_size);
    size_t rung = rungs_within(mark->offset);
    mark->offset = offset;
    struct slice bytes;
    if (rung < rungs_within(offset)) {
        TRY(fetch_head(mark, content, &bytes, error));
        for (; rung < rungs_within(bytes.size); rung++)
            mark->rung_hashes[rung] = hash_rung(bytes, rung);
    }
    TRY(fetch_tail(mark, content, &bytes, error));
    mark->tail_hash = hash_bytes(bytes);
    return true;
}

bool mark_starts_like(const struct mark *mark, struct slice head)
{
    if (!has_opening(mark, head))
        return false;
    if (mark->offset <= head.size)
        return has_tail_at(mark, head, mark->offset);
    size_t rungs = rungs_within(head.size);
    return !rungs || hash_rung(head, rungs - 1) == mark->rung_hashes[rungs - 1];
}

bool mark_compare(const struct mark *mark, struct content *content, enum likeness *likeness,
                  struct error *error)
{
    struct slice bytes;
    TRY(fetch_head(mark, content, &bytes, error));
    if (!mark_starts_like(mark, bytes)) {
        *likeness = has_opening(mark, bytes) ? LIKENESS_OPENING : LIKENESS_NONE;
    } else if (bytes.size == mark->offset) {
        *likeness = LIKENESS_WHOLE;
    } else {
        TRY(fetch_tail(mark, content, &bytes, error));
        if (bytes.size < tail_size(mark))
            *likeness = LIKENESS_PREFIX;
        else
            *likeness = has_tail_at(mark, bytes, bytes.size) ? LIKENESS_WHOLE : LIKENESS_OPENING;
    }
    return true;
}

bool mark_ends_like(const struct mark *mark, struct content *content, bool *alike,
                    struct error *error)
{
    *alike = false;
    size_t size = tail_size(mark);
    if (size < TELLING_TAIL_BYTES)
        return true;
    uint64_t start = mark->offset - size;
    size_t before = MIN(start, SHIFT_BYTES);
    struct slice bytes;
    TRY(content_fetch(content, start - before, before + size + SHIFT_BYTES, &bytes, error));
    for (size_t end = size; end <= bytes.size && !*alike; end++) {
        /* Only where a line can end, in any encoding. */
        if ((uint8_t)bytes.data[end - 1] <= '\r' || end == bytes.size)
            *alike = has_tail_at(mark, bytes, end);
    }
    return true;
}

void mark_save(const struct mark *mark, struct buffer *out)
{
    buffer_put_varint(out, mark->offset);
    buffer_put_varint(out, mark->opening_size);
    buffer_put_u64(out, mark->opening_hash);
    for (size_t rung = 0; rung < rungs_within(mark->offset); rung++)
        buffer_put_u64(out, mark->rung_hashes[rung]);
    buffer_put_u64(out, mark->tail_hash);
}

struct mark mark_load(struct reader *reader)
{
    struct mark mark = {.offset = reader_varint(reader)};
    mark.opening_size = reader_varint(reader);
    mark.opening_hash = reader_u64(reader);
    for (size_t rung = 0; rung < rungs_within(mark.offset); rung++)
        mark.rung_hashes[rung] = reader_u64(reader);
    mark.tail_hash = reader_u64(reader);
    if (!mark.opening_size || mark.opening_size > MIN(mark.offset, MARK_HASHED_BYTES))
        reader_fail(reader);
    return mark;
}
