/* The copy is made and verified in TARGET/unfinished-backup. Its parts then move up, and the record
 * moves last, so that a target without all of them is never taken for a state directory. */
#include "engine/backup.h"

#include "base/copy.h"
#include "base/failpoint.h"
#include "base/report.h"
#include "engine/origin.h"
#include "engine/verify.h"
#include "operator/call/journal.h"
#include "store/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Each becomes one of the store's files. */
#define KEY_BATCH_BYTES (32 * MIB)
#define BLOCK_CACHE_BYTES (32 * MIB)

struct backup {
    struct arena arena;
    const char *directory, *target;
    struct path draft;
    struct file hold, lock;
    bool has_created_target, must_clear_target;

    struct record record;
    struct file run;
    uint64_t run_bytes;
    struct disk *disk;
    struct buffer keys;
};

/* Taking the target */

static bool check_outside(const struct backup *backup, struct file_info state, struct error *error)
{
    struct path place = path_of("%s", backup->target);
    struct file_info info;
    struct file_info below = {0};
    TRY(path_describe(place.text, &info, error));
    while (info.kind != FILE_FOLDER) {
        place = path_parent(place.text);
        TRY(path_describe(place.text, &info, error));
    }
    /* The root is its own parent. */
    while (!file_info_same_file(info, below)) {
        if (file_info_same_file(info, state)) {
            error_set(error, ERROR_INVALID, "%s is inside the state directory", backup->target);
            return FAIL_HINT(error, "name a folder elsewhere, best on another disk");
        }
        below = info;
        place = path_of("%s/..", place.text);
        TRY(path_describe(place.text, &info, error));
    }
    return true;
}

static bool check_empty(struct backup *backup, struct error *error)
{
    struct file_info info;
    struct name_list list = {0};
    TRY(path_describe(backup->target, &info, error));
    TRY(info.kind != FILE_FOLDER || folder_list(backup->target, &backup->arena, &list, error));
    if (info.kind == FILE_MISSING ||
        (info.kind == FILE_FOLDER && list.count == (file_is_open(&backup->lock) ? 1 : 0)))
        return true;
    error_set(error, ERROR_INVALID, "%s is not an empty folder", backup->target);
    return FAIL_HINT(error, "name a new folder for each backup");
}

/* The second look is for another backup that came in between. */
static bool take_target(struct backup *backup, struct error *error)
{
    struct file_info state;
    TRY(path_describe(backup->directory, &state, error) && check_outside(backup, state, error) &&
        check_empty(backup, error));
    TRY(directory_lock_for_writing(backup->target, &backup->lock, &backup->has_created_target,
                                   error) &&
        check_empty(backup, error));
    backup->must_clear_target = true;
    backup->draft = path_of("%s/" UNFINISHED_BACKUP_NAME, backup->target);
    return folder_ensure(backup->draft.text, error);
}

struct backup *backup_open(const char *directory, const char *target, struct error *error)
{
    struct backup *backup = calloc(1, sizeof *backup);
    if (!backup)
        return FAIL_MEMORY_NULL(error);
    if ((*target || FAIL(error, ERROR_INVALID, "the backup's folder needs a name")) &&
        (backup->directory = path_resolve(&backup->arena, NULL, directory, error)) &&
        (backup->target = path_resolve(&backup->arena, NULL, target, error)) &&
        take_target(backup, error) && directory_hold_logs(backup->directory, &backup->hold, error))
        return backup;
    backup_close(backup);
    return NULL;
}

static void forget_pieces(struct backup *backup)
{
    record_free(&backup->record);
    file_close(&backup->run);
    backup->run_bytes = 0;
    disk_close(backup->disk);
    backup->disk = NULL;
    buffer_free(&backup->keys);
}

/* The record goes first and the draft last, so that whatever is left still shows what it is. */
static bool clear_target(struct backup *backup, struct error *error)
{
    struct name_list list;
    TRY(path_remove(path_of("%s/checkpoint", backup->target).text, error) &&
        folder_list(backup->target, &backup->arena, &list, error));
    for (size_t i = 0; i < list.count; i++)
        TRY(strcmp(list.names[i], UNFINISHED_BACKUP_NAME) == 0 ||
            path_remove(path_of("%s/%s", backup->target, list.names[i]).text, error));
    return path_remove(backup->has_created_target ? backup->target : backup->draft.text, error);
}

void backup_close(struct backup *backup)
{
    if (!backup)
        return;
    forget_pieces(backup);
    /* The failure that led here is the one to report. */
    struct error ignored;
    (void)!(backup->must_clear_target && clear_target(backup, &ignored));
    file_close(&backup->hold);
    file_close(&backup->lock);
    arena_free(&backup->arena);
    free(backup);
}

/* The pieces */

static bool take_record(struct backup *backup, struct slice bytes, struct error *error)
{
    const char *draft = backup->draft.text;
    forget_pieces(backup);
    TRY(path_remove(path_of("%s/run", draft).text, error) &&
        path_remove(path_of("%s/store", draft).text, error) &&
        record_decode(bytes, backup->directory, &backup->record, error));
    /* That agreement was about the target as it was then. */
    for (size_t i = 0; i < backup->record.outbox_count; i++)
        backup->record.outboxes[i].overwrites_ledger = false;
    return (backup->disk = disk_open(path_of("%s/store", draft).text, BLOCK_CACHE_BYTES, error)) &&
           failpoint("backup_begun", error);
}

static bool take_run(struct backup *backup, struct slice bytes, struct error *error)
{
    TRY(file_is_open(&backup->run) ||
        file_open(&backup->run, path_of("%s/run", backup->draft.text).text, FILE_CREATE, error));
    TRY(file_write_at(&backup->run, backup->run_bytes, bytes, error));
    backup->run_bytes += bytes.size;
    return true;
}

static bool store_keys(struct backup *backup, struct error *error)
{
    TRY(buffer_check(&backup->keys, error));
    TRY(!backup->keys.size || disk_add_copied(backup->disk, buffer_slice(&backup->keys), error));
    buffer_clear(&backup->keys);
    return true;
}

bool backup_take(struct backup *backup, struct slice piece, struct error *error)
{
    struct reader reader = reader_of(piece);
    uint8_t kind = reader_byte(&reader);
    struct slice body = reader_slice(&reader, reader_left(&reader));
    if (kind == PIECE_RECORD)
        return take_record(backup, body, error);
    if (!backup->disk || (kind != PIECE_RUN && kind != PIECE_KEYS))
        return FAIL(error, ERROR_DATA, "the running pipeline sent what is not part of a backup");
    if (kind == PIECE_RUN)
        return take_run(backup, body, error);
    buffer_put_slice(&backup->keys, body);
    return backup->keys.size < KEY_BATCH_BYTES ? buffer_check(&backup->keys, error)
                                               : store_keys(backup, error);
}

/* The logs */

/* A folder that is missing has no names. */
static bool list_part(struct backup *backup, const char *part, struct name_list *list,
                      struct error *error)
{
    *list = (struct name_list){0};
    return folder_list(path_of("%s/%s", backup->directory, part).text, &backup->arena, list,
                       error) ||
           error->system_code == ENOENT;
}

/* The files come and go with each delivery. A ledger names the files that are to be shown, so it is
 * copied in a pass before them. */
static bool copy_target_files(struct backup *backup, uint64_t outbox, bool are_hidden,
                              struct error *error)
{
    struct path part = directory_target_folder(".", outbox);
    struct path folder = path_of("%s/%s", backup->draft.text, part.text);
    struct name_list list;
    TRY(list_part(backup, part.text, &list, error) && folder_ensure(folder.text, error));
    for (size_t i = 0; i < list.count; i++) {
        const char *name = list.names[i];
        bool was_there;
        TRY((name[0] == '.') != are_hidden ||
            file_copy(path_of("%s/%s/%s", backup->directory, part.text, name).text,
                      path_of("%s/%s", folder.text, name).text, UINT64_MAX, &was_there, error));
    }
    return folder_sync(folder.text, error);
}

static bool copy_outbox(struct backup *backup, const struct outbox_record *outbox,
                        struct error *error)
{
    return log_copy(directory_outbox_folder(backup->directory, outbox->id).text,
                    directory_outbox_folder(backup->draft.text, outbox->id).text, outbox->log_end,
                    error) &&
           copy_target_files(backup, outbox->id, false, error) &&
           copy_target_files(backup, outbox->id, true, error);
}

/* Whatever a spool has beyond the checkpoint is cut off when it is opened. */
static bool copy_spools(struct backup *backup, struct error *error)
{
    struct name_list slots;
    TRY(list_part(backup, "spools", &slots, error));
    for (size_t i = 0; i < slots.count; i++) {
        struct path slot = path_of("spools/%s", slots.names[i]);
        struct name_list loads;
        TRY(list_part(backup, slot.text, &loads, error));
        for (size_t j = 0; j < loads.count; j++)
            TRY(log_copy(path_of("%s/%s/%s", backup->directory, slot.text, loads.names[j]).text,
                         path_of("%s/%s/%s", backup->draft.text, slot.text, loads.names[j]).text,
                         UINT64_MAX, error));
    }
    return true;
}

static bool pass_note(void *context, const struct call_note *note, struct error *error)
{
    (void)context, (void)note, (void)error;
    return true;
}

/* Each result after the checkpoint is a call that need not be made again. */
static bool copy_journal(const struct backup *backup, struct error *error)
{
    struct path folder = directory_journal_folder(backup->directory);
    struct path copy = directory_journal_folder(backup->draft.text);
    uint64_t end;
    return journal_read(folder.text, backup->record.calls.journal_position, pass_note, NULL, &end,
                        error) &&
           log_copy(folder.text, copy.text, end, error) && log_announce_copy(copy.text, end, error);
}

static bool copy_logs(struct backup *backup, struct error *error)
{
    const struct record *record = &backup->record;
    for (size_t i = 0; i < record->outbox_count; i++)
        TRY(copy_outbox(backup, &record->outboxes[i], error));
    for (size_t i = 0; i < record->relation_count; i++) {
        const struct relation_record *table = &record->relations[i];
        TRY(!table->spaces.count || log_copy(directory_table_folder(backup->directory, table).text,
                                             directory_table_folder(backup->draft.text, table).text,
                                             table->progress.log_end, error));
    }
    return copy_spools(backup, error) && copy_journal(backup, error);
}

/* Finishing */

static bool write_record(struct backup *backup, struct error *error)
{
    struct origin origin;
    struct buffer bytes = {0};
    bool ok = origin_read(backup->directory, &backup->record, &origin, error);
    origin.is_backup = backup->record.has_origin = true;
    ok = ok && origin_write(backup->draft.text, &origin, error) &&
         record_encode(&backup->record, &bytes, error) &&
         directory_commit(backup->draft.text, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    origin_free(&origin);
    return ok;
}

static bool verify_draft(const struct backup *backup, struct error *error)
{
    struct buffer report = {0};
    struct observer *observer =
        stopped_observer_open(backup->draft.text, LOOK_AT_CHECKPOINT, error);
    bool ok = observer && verify_state(observer, &report, error);
    stopped_observer_close(observer);
    buffer_free(&report);
    if (!ok && error->kind == ERROR_DAMAGED) {
        error_set_place(error, "the copy does not pass `pawl verify`");
        error_set_hint(error, "run `pawl verify` on the original; if that passes, try again");
    }
    return ok;
}

static bool move_up(const struct backup *backup, const char *name, struct error *error)
{
    return path_rename(path_of("%s/%s", backup->draft.text, name).text,
                       path_of("%s/%s", backup->target, name).text, error);
}

static bool show_draft(struct backup *backup, struct error *error)
{
    struct name_list list;
    TRY(folder_list(backup->draft.text, &backup->arena, &list, error));
    for (size_t i = 0; i < list.count; i++)
        TRY(strcmp(list.names[i], "checkpoint") == 0 || move_up(backup, list.names[i], error));
    return folder_sync(backup->target, error) && failpoint("backup_moved", error) &&
           move_up(backup, "checkpoint", error) && path_remove(backup->draft.text, error) &&
           folder_sync(backup->target, error);
}

bool backup_finish(struct backup *backup, struct buffer *report, struct error *error)
{
    TRY(backup->disk || FAIL(error, ERROR_DATA, "the running pipeline sent no checkpoint"));
    TRY(store_keys(backup, error));
    TRY(!file_is_open(&backup->run) || file_sync(&backup->run, error));
    disk_close(backup->disk);
    backup->disk = NULL;
    TRY(failpoint("backup_stored", error) && copy_logs(backup, error));
    file_close(&backup->hold);
    REPORT_LINE(report, "%s has a copy of checkpoint %" PRIu64, backup->target, backup->record.id);
    TRY(buffer_check(report, error) && write_record(backup, error) && verify_draft(backup, error) &&
        show_draft(backup, error));
    backup->must_clear_target = false;
    return true;
}
