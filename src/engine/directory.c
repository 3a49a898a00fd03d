#include "engine/directory.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/versions.h"
#include "store/envelope.h"
#include "store/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The body is the time, the message and the hint. */
static const struct file_format failure_format = {"PAWL-ERR", VERSION_OF_FAILURE};

#define WRITER_BYTE 0
#define READER_BYTE 1
#define LOGS_BYTE 2
#define PROCESS_DIGITS 20
#define RECORD_MAX_BYTES GIB
#define NOTE_MAX_BYTES MIB
#define LOCK_POLL_MS 2
/* A killed process keeps its lock for a moment, while the system takes its memory back. */
#define WRITER_PATIENCE_MS 300
#define READER_PATIENCE_MS 60000

struct path directory_table_folder(const char *directory, const struct relation_record *relation)
{
    return path_of("%s/tables/%" PRIu32, directory, relation->spaces.first);
}

struct path directory_outbox_folder(const char *directory, uint64_t outbox)
{
    return path_of("%s/outboxes/%016" PRIx64, directory, outbox);
}

struct path directory_target_folder(const char *directory, uint64_t outbox)
{
    return path_of("%s/target", directory_outbox_folder(directory, outbox).text);
}

struct path directory_spool_folder(const char *directory)
{
    return path_of("%s/spools", directory);
}

struct path directory_journal_folder(const char *directory)
{
    return path_of("%s/journal", directory);
}

bool directory_check_journal(const char *directory, const struct record *record,
                             struct error *error)
{
    bool is_needed = false;
    for (size_t i = 0; i < record->relation_count; i++)
        is_needed |= record->relations[i].mail.letters > 0;
    return !is_needed || record_has_cluster(record) ||
           log_check_begun(directory_journal_folder(directory).text, error);
}

/* A copy has another path, or at least other inodes. */
bool directory_owner(const char *directory, const struct record *record, struct owner *owner,
                     struct error *error)
{
    struct file_info lock;
    TRY(path_describe(path_of("%s/lock", directory).text, &lock, error));
    *owner = (struct owner){record->pipeline_id, hash_seeded(slice_of(directory), lock.inode)};
    return true;
}

/* The record goes late, so that a removal that was cut short can be run again. */
bool directory_remove(const char *directory, struct error *error)
{
    static const char *const parts[] = {"store",
                                        "tables",
                                        "outboxes",
                                        "spools",
                                        "journal",
                                        "slots",
                                        "slots.new",
                                        "reloads",
                                        "unparks",
                                        "run",
                                        "run.new",
                                        "origin",
                                        "origin.new",
                                        UNFINISHED_BACKUP_NAME,
                                        "failure",
                                        "failure.new",
                                        CONTROL_SOCKET_NAME,
                                        "checkpoint.new",
                                        "checkpoint",
                                        "lock"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        TRY(path_remove(path_of("%s/%s", directory, parts[i]).text, error));
    struct arena arena = {0};
    struct name_list left;
    bool ok = folder_list(directory, &arena, &left, error) &&
              (left.count || path_remove(directory, error));
    arena_free(&arena);
    return ok;
}

/* Gives -1 if the writer has not put its id there yet. */
static bool read_writer(const struct file *lock, int64_t *process, struct error *error)
{
    char digits[PROCESS_DIGITS + 1] = {0};
    size_t size;
    TRY(file_read_at(lock, 0, digits, PROCESS_DIGITS, &size, error));
    *process = strtoll(digits, NULL, 10);
    *process = *process > 0 ? *process : -1;
    return true;
}

static bool become_writer(const char *directory, const struct file *lock, struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + WRITER_PATIENCE_MS;
    for (bool taken;; clock_sleep_ms(LOCK_POLL_MS)) {
        TRY(lock_try(lock, WRITER_BYTE, LOCK_EXCLUSIVE, &taken, error));
        if (taken)
            break;
        if (clock_steady_ms() < deadline_ms)
            continue;
        int64_t process;
        TRY(read_writer(lock, &process, error));
        error_set(error, ERROR_BUSY, "the state directory %s is in use by process %" PRId64,
                  directory, process);
        return FAIL_HINT(error, "stop that process, or give this pipeline another --state");
    }
    /* Always the same size, so that it can be written again on a full disk. */
    char digits[PROCESS_DIGITS + 1];
    snprintf(digits, sizeof digits, "%-*" PRId64 "\n", PROCESS_DIGITS - 1, lock_own_process());
    return file_write_at(lock, 0, slice_of(digits), error);
}

static bool wait_for_readers(const char *directory, const struct file *lock, struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + READER_PATIENCE_MS;
    for (bool held; clock_steady_ms() < deadline_ms; clock_sleep_ms(LOCK_POLL_MS)) {
        TRY(lock_is_held(lock, READER_BYTE, &held, error));
        if (!held)
            return true;
    }
    error_set(error, ERROR_BUSY, "a reader has been opening %s for a minute", directory);
    return FAIL_HINT(error, "look for a pawl command that is suspended, and end it");
}

bool directory_lock_for_writing(const char *directory, struct file *lock, bool *created,
                                struct error *error)
{
    struct path path = path_of("%s/lock", directory);
    struct file_info info;
    TRY(path_describe(directory, &info, error));
    *created = info.kind == FILE_MISSING;
    return folder_ensure(directory, error) && lock_open(lock, path.text, FILE_ENSURE, error) &&
           become_writer(directory, lock, error) && wait_for_readers(directory, lock, error);
}

bool directory_lock_for_reading(const char *directory, struct file *lock, int64_t *writer,
                                struct error *error)
{
    struct path path = path_of("%s/lock", directory);
    struct file_info info;
    *writer = 0;
    *lock = (struct file){0};
    TRY(path_describe(path.text, &info, error));
    if (info.kind == FILE_MISSING)
        return true;
    bool taken;
    bool has_writer = false;
    bool ok = lock_open(lock, path.text, FILE_READ, error) &&
              lock_try(lock, READER_BYTE, LOCK_SHARED, &taken, error) &&
              lock_is_held(lock, WRITER_BYTE, &has_writer, error) &&
              (!has_writer || read_writer(lock, writer, error));
    if (!ok || has_writer)
        file_close(lock);
    return ok;
}

bool directory_hold_logs(const char *directory, struct file *hold, struct error *error)
{
    struct path path = path_of("%s/lock", directory);
    struct file_info info;
    bool taken; /* always, since nobody locks this byte for itself alone */
    TRY(path_describe(path.text, &info, error));
    return info.kind == FILE_MISSING || (lock_open(hold, path.text, FILE_READ, error) &&
                                         lock_try(hold, LOGS_BYTE, LOCK_SHARED, &taken, error));
}

bool directory_logs_are_held(const struct file *lock)
{
    bool held;
    struct error unknown;
    return !lock_is_held(lock, LOGS_BYTE, &held, &unknown) || held;
}

static bool check_finished(const char *directory, struct error *error)
{
    struct file_info info;
    TRY(path_describe(path_of("%s/" UNFINISHED_BACKUP_NAME, directory).text, &info, error));
    if (info.kind == FILE_MISSING)
        return true;
    error_set(error, ERROR_DAMAGED, "%s is a backup that was not finished", directory);
    return FAIL_HINT(error, "unless `pawl backup` is still writing it, remove it and use another");
}

/* The record is written before anything else, so state without one has lost it. */
static bool check_unused(const char *directory, const char *record_path, struct error *error)
{
    static const char *const parts[] = {"store",   "tables", "outboxes", "spools",
                                        "journal", "run",    "slots",    "origin"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct path path = path_of("%s/%s", directory, parts[i]);
        struct file_info part;
        struct file_info record;
        TRY(path_describe(path.text, &part, error) && path_describe(record_path, &record, error));
        if (part.kind != FILE_MISSING && record.kind == FILE_MISSING)
            return FAIL_DAMAGED(error, directory, "%s is missing", record_path);
    }
    return true;
}

bool directory_read_record(const char *directory, struct buffer *bytes, struct record *record,
                           struct error *error)
{
    struct path path = path_of("%s/checkpoint", directory);
    struct file_info info;
    *record = (struct record){0};
    TRY(path_describe(path.text, &info, error));
    if (info.kind == FILE_MISSING)
        return check_finished(directory, error) && check_unused(directory, path.text, error);
    return file_read_all(path.text, RECORD_MAX_BYTES, bytes, error) &&
           record_decode(buffer_slice(bytes), path.text, record, error);
}

bool directory_commit(const char *directory, struct slice record, struct error *error)
{
    struct path path = path_of("%s/checkpoint", directory);
    /* The next start would refuse to read it. */
    if (record.size > RECORD_MAX_BYTES) {
        error_set(error, ERROR_DATA, "%s would be larger than the limit of 1 GiB", path.text);
        return FAIL_HINT(error,
                         "keep fewer files in the sources, or fewer partitions in the tables");
    }
    return file_replace(path.text, record, error);
}

static bool owns_changelog(const struct record *record, const char *name)
{
    char *rest;
    unsigned long space = strtoul(name, &rest, 10);
    for (size_t i = 0; !*rest && i < record->relation_count; i++) {
        if (record->relations[i].spaces.count && record->relations[i].spaces.first == space)
            return true;
    }
    /* Whatever is not named by a number is not Pawl's to remove. */
    return *rest;
}

static bool owns_outbox(const struct record *record, const char *name)
{
    char *rest;
    uint64_t id = strtoull(name, &rest, 16);
    return *rest || record_outbox(record, id);
}

static bool sweep_folder(struct path folder, const struct record *record,
                         bool (*owns)(const struct record *, const char *), struct error *error)
{
    struct arena arena = {0};
    struct name_list list = {0};
    struct file_info info;
    bool ok = path_describe(folder.text, &info, error) &&
              (info.kind == FILE_MISSING || folder_list(folder.text, &arena, &list, error));
    for (size_t i = 0; ok && i < list.count; i++) {
        struct path path = path_of("%s/%s", folder.text, list.names[i]);
        ok = owns(record, list.names[i]) ||
             (path_remove(path.text, error) && folder_sync(folder.text, error));
    }
    arena_free(&arena);
    return ok;
}

bool directory_sweep(const char *directory, const struct record *record, struct error *error)
{
    return sweep_folder(path_of("%s/tables", directory), record, owns_changelog, error) &&
           sweep_folder(path_of("%s/outboxes", directory), record, owns_outbox, error);
}

bool directory_note_failure(const char *directory, const struct error *failure, struct error *error)
{
    struct path path = path_of("%s/failure", directory);
    if (!failure)
        return path_remove(path.text, error);
    struct buffer note = {0};
    envelope_begin(&failure_format, &note);
    buffer_put_signed(&note, clock_wall_us());
    buffer_put_sized(&note, slice_of(failure->message));
    buffer_put_sized(&note, slice_of(failure->hint));
    bool ok = envelope_seal(&note, error) && file_replace(path.text, buffer_slice(&note), error);
    buffer_free(&note);
    return ok;
}

bool directory_read_note(const char *path, const struct file_format *format, struct buffer *bytes,
                         struct reader *body, struct error *error)
{
    *body = reader_of(slice_of(""));
    if (!file_read_all(path, NOTE_MAX_BYTES, bytes, error))
        return error->system_code == ENOENT;
    struct reader file = reader_of(buffer_slice(bytes));
    bool is_whole = envelope_is_whole(format, file);
    return envelope_open(format, path, &file, body, error) ||
           (!is_whole && FAIL_HINT(error, "remove that file, and if it was a request, ask again"));
}

bool directory_read_failure(const char *directory, struct problem *failure, struct error *error)
{
    struct path path = path_of("%s/failure", directory);
    struct buffer note = {0};
    struct reader body;
    bool ok = directory_read_note(path.text, &failure_format, &note, &body, error);
    if (ok && note.size) {
        failure->since_us = reader_signed(&body);
        struct slice message = reader_sized(&body);
        struct slice hint = reader_sized(&body);
        error_set(&failure->error, ERROR_DATA, "%.*s", SLICE_ARGS(message));
        error_set_hint(&failure->error, "%.*s", SLICE_ARGS(hint));
    }
    buffer_free(&note);
    return ok;
}
