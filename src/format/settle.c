/* Settles a file's encoding, decimal mark and date order from the values in it. */
#include "format/bytes.h"
#include "format/encoding.h"
#include "format/splitter.h"

/* Enough records for a typing mistake among them to be outvoted. */
#define VOTING_RECORDS 200
#define STRONG_VOTE (UINT64_C(1) << 32)
#define MAX_ANSWERS MAX((int)DECIMAL_COUNT, (int)DATE_ORDER_COUNT)

struct poll {
    struct splitter splitter;
    struct arena memory, scratch;
    struct window window;
    size_t offset; /* of the next record */
    uint64_t votes[QUESTION_COUNT][MAX_ANSWERS];
    int leader[QUESTION_COUNT];    /* zero without votes; the earliest wins a tie */
    bool is_asked[QUESTION_COUNT]; /* some value depends on it */
};

static void count_votes(struct poll *poll)
{
    const struct splitter *splitter = &poll->splitter;
    for (size_t c = 0; c < splitter->shape->schema.count; c++) {
        struct clue clue = field_clue(&splitter->dialect, splitter->shape->schema.columns[c].type,
                                      splitter->fields[c]);
        if (clue.question == QUESTION_NONE)
            continue;
        poll->is_asked[clue.question] = true;
        if (!clue.answer)
            continue;
        uint64_t *votes = poll->votes[clue.question];
        votes[clue.answer] += clue.is_weak ? 1 : STRONG_VOTE;
        if (votes[clue.answer] > votes[poll->leader[clue.question]])
            poll->leader[clue.question] = clue.answer;
    }
}

/* Counts the next record and moves past it, unless it is incomplete or its encoding is open. */
static bool poll_record(struct poll *poll, enum reading *reading, struct error *error)
{
    arena_reset(&poll->scratch);
    struct record record;
    *reading = record_read(&poll->splitter.dialect, poll->window, poll->offset, &poll->scratch,
                           &record, error);
    if (*reading == READ_INCOMPLETE || *reading == READ_UNSETTLED)
        return true;
    poll->offset += record.size;
    if (*reading == READ_OK && !splitter_split(&poll->splitter, record.text, &poll->scratch, error))
        *reading = READ_BAD;
    if (*reading == READ_OK)
        count_votes(poll);
    return *reading != READ_BAD || error->kind != ERROR_MEMORY;
}

/* Gives the dialect the answers, and frees the poll. */
static void close_poll(struct poll *poll, struct dialect *dialect)
{
    if (poll->leader[QUESTION_DECIMAL])
        dialect->decimal = poll->leader[QUESTION_DECIMAL];
    if (poll->leader[QUESTION_DATE_ORDER])
        dialect->date_order = poll->leader[QUESTION_DATE_ORDER];
    arena_free(&poll->memory);
    arena_free(&poll->scratch);
}

static bool is_in_doubt(const struct poll *poll)
{
    for (enum question question = 0; question < QUESTION_COUNT; question++) {
        if (poll->is_asked[question] && poll->votes[question][poll->leader[question]] < STRONG_VOTE)
            return true;
    }
    return false;
}

bool dialect_settle_by_vote(struct dialect *dialect, const struct record_shape *shape,
                            struct window records, struct error *error)
{
    struct poll poll = {.window = records};
    bool ok = splitter_start(&poll.splitter, shape, dialect, &poll.memory, error);
    for (size_t count = 0; ok && (count < VOTING_RECORDS || is_in_doubt(&poll)); count++) {
        enum reading reading;
        ok = poll_record(&poll, &reading, error);
        if (reading == READ_INCOMPLETE || reading == READ_UNSETTLED)
            break;
    }
    close_poll(&poll, dialect);
    return ok;
}

/* The encoding of whole records that start with one that is not ASCII. */
static enum encoding guess_from(struct window window, size_t offset)
{
    struct slice rest = text_after(window.bytes, offset);
    rest.size = record_line_end(ENCODING_UTF8, rest, MIN(rest.size, DIALECT_SAMPLE_BYTES));
    enum encoding encoding = encoding_guess(window.is_last ? rest : record_whole_lines(rest));
    return encoding ? encoding : ENCODING_UTF8;
}

bool dialect_settle(struct dialect *dialect, const struct record_shape *shape, struct window ahead,
                    size_t *consumed, bool *settled, struct error *error)
{
    struct poll poll = {.window = ahead};
    bool ok = splitter_start(&poll.splitter, shape, dialect, &poll.memory, error);
    *settled = false;
    for (enum reading reading = READ_OK; ok && reading != READ_INCOMPLETE && !*settled;) {
        ok = poll_record(&poll, &reading, error);
        if (reading == READ_UNSETTLED)
            dialect->encoding = guess_from(ahead, poll.offset);
        *settled = reading == READ_UNSETTLED || poll.leader[QUESTION_DECIMAL] ||
                   poll.leader[QUESTION_DATE_ORDER];
    }
    *consumed = poll.offset;
    close_poll(&poll, dialect);
    return ok;
}
