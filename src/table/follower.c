#include "table/follower.h"

static void stop_reading(struct follower *follower)
{
    if (follower->is_reading)
        changelog_close(&follower->reader);
    follower->is_reading = false;
}

void follower_close(struct follower *follower)
{
    stop_reading(follower);
    progress_free(&follower->progress);
}

/* A reader knows only the segments that there were when it opened, so each stretch gets its own. */
static bool read_change(struct follower *follower, struct error *error)
{
    struct changelog_reader *reader = &follower->reader;
    if (!follower->is_reading) {
        follower->is_reading = true;
        follower->progress.log_end = follower->cursor.position;
        follower->place.durable = follower->place.limit;
        TRY(changelog_open(reader, follower->place, &follower->progress, error));
    }
    if (!reader_left(&reader->changes))
        follower->entries_read = 0;
    TRY(changelog_next(reader, error));
    follower->change_done = 0;
    follower->change_length =
        reader->at_end ? 0 : change_length(follower->place.layout, &reader->change);
    if (reader->at_end) {
        follower->cursor = (struct log_cursor){follower->progress.log_end, 0};
        stop_reading(follower);
    }
    return true;
}

static void take_entry(struct follower *follower, struct log_entry *entry)
{
    const struct changelog_reader *reader = &follower->reader;
    const struct layout *layout = follower->place.layout;
    const struct change *change = &reader->change;
    bool is_update = layout->shape != TABLE_BAG && follower->change_length == 2;
    bool retracts =
        is_update ? follower->change_done == 0
                  : layout_copies(layout, change->before) > layout_copies(layout, change->after);
    *entry = (struct log_entry){
        .operation = retracts ? (is_update ? "-U" : "-D") : (is_update ? "+U" : "+I"),
        .partition = reader->locator.partition->name,
        .bucket = reader->bucket,
        .offset = reader->offset + follower->change_done++,
        .is_undo = change->is_undo,
        .key = change->key,
        .image = retracts ? change->before : change->after,
        .after = {reader->record_position, ++follower->entries_read},
    };
    /* After a record's last entry, retention may take the record without passing the cursor. */
    if (follower->change_done == follower->change_length && !reader_left(&reader->changes))
        entry->after = (struct log_cursor){follower->progress.log_end, 0};
}

bool follower_next(struct follower *follower, struct log_entry *entry, struct error *error)
{
    for (;;) {
        *entry = (struct log_entry){0};
        if (follower->change_done == follower->change_length) {
            if (!follower->is_reading && follower->cursor.position >= follower->place.limit)
                return true;
            TRY(read_change(follower, error));
            continue;
        }
        take_entry(follower, entry);
        if (entry->after.position > follower->cursor.position ||
            entry->after.entries > follower->cursor.entries) {
            follower->cursor = entry->after;
            return true;
        }
    }
}
