/* With PREFIX for .pawl-PIPELINE-OUTBOX, a delivery goes like this, each step durable in turn:
 *
 * 1. The rows are written to FOLDER/PREFIX-NAME, where they get the folder's group and access list.
 * 2. That draft moves to the state directory, out of any reader's reach. If that is on another file
 *    system, it stays.
 * 3. The ledger in the state directory moves, and names the draft. This is the commit.
 * 4. The draft becomes FOLDER/NAME. So a draft that the ledger names and that is gone was shown.
 * 5. The mark, FOLDER/PREFIX, gets the batch's id. One that is ahead of the ledger shows that the
 *    state directory was put back; one that is missing or behind means nothing.
 *
 * The ledger is there before the sink's first checkpoint.
 *
 *   ledger  envelope: number, run, the newest name's time (8 bytes each); then sized, the folder,
 *           the drafts' names, and their checksums (8 bytes each)
 *   mark    envelope: number, run; small enough to be overwritten in one piece */
#include "connector/file/outlet.h"

#include "base/clock.h"
#include "base/failpoint.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/report.h"
#include "base/versions.h"
#include "store/envelope.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const struct file_format LEDGER_FORMAT = {"PAWLSINK", VERSION_OF_FILE_LEDGER};
static const struct file_format MARK_FORMAT = {"PAWLMARK", VERSION_OF_FILE_MARK};

#define LEDGER_MAX_BYTES (16 * MIB)
#define MARK_MAX_BYTES 512
/* A draft's checksum is a chain of the hashes of such pieces. */
#define HASHED_BYTES (256 * KIB)
#define PIPELINE_PREFIX ".pawl-%016" PRIx64 "-"

/* The mark's name, and with a file's name that of its draft. */
static struct path hidden_name(const struct outlet *outlet, const char *name)
{
    return path_of(PIPELINE_PREFIX "%016" PRIx64 "%s%s", outlet->config->owner.pipeline,
                   outlet->config->outbox, name ? "-" : "", name ? name : "");
}

static struct path hidden_path(const struct outlet *outlet, const char *folder, const char *name)
{
    return path_of("%s/%s", folder, hidden_name(outlet, name).text);
}

static struct path ledger_path(const struct outlet *outlet)
{
    return path_of("%s/file-ledger", outlet->config->own_folder);
}

/* The first draft's name after NULL, and NULL after the last. */
static const char *next_draft(const struct outlet *outlet, const char *name)
{
    size_t offset = name ? (size_t)(name - outlet->drafts.data) + strlen(name) + 1 : 0;
    return offset < outlet->drafts.size ? outlet->drafts.data + offset : NULL;
}

static void forget_drafts(struct outlet *outlet)
{
    buffer_clear(&outlet->drafts);
    buffer_clear(&outlet->checksums);
}

static bool checksum_file(const char *path, uint64_t *checksum, struct error *error)
{
    struct file file = {0};
    char *piece = malloc(HASHED_BYTES);
    bool ok = (piece || FAIL_MEMORY(error)) && file_open(&file, path, FILE_READ, error);
    size_t size = HASHED_BYTES;
    *checksum = 0;
    for (uint64_t offset = 0; ok && size == HASHED_BYTES; offset += size) {
        if ((ok = file_read_at(&file, offset, piece, HASHED_BYTES, &size, error)))
            *checksum = hash_seeded((struct slice){piece, size}, *checksum);
    }
    file_close(&file);
    free(piece);
    return ok;
}

/* Checks the ledger's drafts that are in that folder. */
static bool check_drafts(const struct outlet *outlet, const char *folder, struct error *error)
{
    struct reader checksums = reader_of(buffer_slice(&outlet->checksums));
    for (const char *name = NULL; (name = next_draft(outlet, name));) {
        struct path path = hidden_path(outlet, folder, name);
        uint64_t expected = reader_u64(&checksums);
        uint64_t found;
        if (checksum_file(path.text, &found, error))
            TRY(found == expected || FAIL_DAMAGED(error, path.text, "its checksum does not match"));
        else
            TRY(error->system_code == ENOENT || error->system_code == ENOTDIR);
    }
    return true;
}

static bool write_ledger(const struct outlet *outlet, struct batch_id id, struct error *error)
{
    struct buffer bytes = {0};
    envelope_begin(&LEDGER_FORMAT, &bytes);
    buffer_put_u64(&bytes, id.number);
    buffer_put_u64(&bytes, id.run);
    buffer_put_u64(&bytes, (uint64_t)outlet->named_us);
    buffer_put_sized(&bytes, slice_of(outlet->folder.text));
    buffer_put_sized(&bytes, buffer_slice(&outlet->drafts));
    buffer_put_sized(&bytes, buffer_slice(&outlet->checksums));
    bool ok = envelope_seal(&bytes, error) &&
              file_replace(ledger_path(outlet).text, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    return ok;
}

static bool decode_ledger(struct outlet *outlet, const char *path, struct slice bytes,
                          struct path *folder, struct error *error)
{
    struct reader file = reader_of(bytes);
    struct reader body;
    TRY(envelope_open(&LEDGER_FORMAT, path, &file, &body, error));
    outlet->ledger.number = reader_u64(&body);
    outlet->ledger.run = reader_u64(&body);
    outlet->named_us = (int64_t)reader_u64(&body);
    struct slice written_to = reader_sized(&body);
    struct slice names = reader_sized(&body);
    buffer_put_slice(&outlet->checksums, reader_sized(&body));
    if (!reader_finished(&body) || (names.size && names.data[names.size - 1]))
        return FAIL_DAMAGED(error, path, "it is not a ledger");
    *folder = path_of("%.*s", SLICE_ARGS(written_to));
    buffer_put_slice(&outlet->drafts, names);
    return buffer_check(&outlet->drafts, error) && buffer_check(&outlet->checksums, error);
}

/* Also gives the folder of the last delivery, since the `path` may have been edited. */
static bool read_ledger(struct outlet *outlet, struct path *folder, struct error *error)
{
    struct path path = ledger_path(outlet);
    struct buffer bytes = {0};
    bool ok = file_read_all(path.text, LEDGER_MAX_BYTES, &bytes, error)
                  ? decode_ledger(outlet, path.text, buffer_slice(&bytes), folder, error)
                  : error->system_code == ENOENT && FAIL_DAMAGED(error, path.text, "it is missing");
    buffer_free(&bytes);
    return ok;
}

bool outlet_create_ledger(const struct target_config *config, struct error *error)
{
    return folder_ensure(config->own_folder, error) &&
           write_ledger(&(struct outlet){.config = config}, (struct batch_id){0}, error);
}

bool outlet_verify(const struct target_config *config, struct error *error)
{
    struct outlet outlet = {.config = config};
    bool ok = read_ledger(&outlet, &outlet.folder, error) &&
              check_drafts(&outlet, config->own_folder, error);
    outlet_close(&outlet);
    return ok;
}

static bool write_mark(const struct outlet *outlet, struct error *error)
{
    struct buffer bytes = {0};
    envelope_begin(&MARK_FORMAT, &bytes);
    buffer_put_u64(&bytes, outlet->ledger.number);
    buffer_put_u64(&bytes, outlet->ledger.run);
    bool ok = envelope_seal(&bytes, error) &&
              file_write_at(&outlet->mark, 0, buffer_slice(&bytes), error) &&
              file_sync(&outlet->mark, error);
    buffer_free(&bytes);
    return ok;
}

/* A reader may have emptied or spoiled the mark, which is as if it were missing. */
static bool read_mark(const struct outlet *outlet, struct batch_id *id, struct error *error)
{
    char bytes[MARK_MAX_BYTES];
    size_t size;
    TRY(file_read_at(&outlet->mark, 0, bytes, sizeof bytes, &size, error));
    struct reader file = reader_of((struct slice){bytes, size});
    struct reader body;
    *id = (struct batch_id){0};
    if (envelope_is_whole(&MARK_FORMAT, file)) {
        TRY(envelope_open(&MARK_FORMAT, outlet->mark.path, &file, &body, error));
        id->number = reader_u64(&body);
        id->run = reader_u64(&body);
    }
    return true;
}

static bool take_lock(struct outlet *outlet, struct error *error)
{
    const char *folder = outlet->folder.text;
    if (!folder_ensure_shared(folder, error))
        return error->system_code == EEXIST &&
               FAIL_HINT(error, "a file sink's path names a folder; move that file away");
    bool is_taken;
    file_close(&outlet->mark);
    TRY(lock_open(&outlet->mark, hidden_path(outlet, folder, NULL).text, FILE_SHARED, error) &&
        lock_try(&outlet->mark, 0, LOCK_EXCLUSIVE, &is_taken, error));
    return is_taken || target_fail_taken(folder, error);
}

/* A source that is not there is no error. */
static bool move_if_there(const char *from, const char *to, bool *is_moved, struct error *error)
{
    struct file_info info;
    TRY(path_describe(from, &info, error));
    if (info.kind == FILE_MISSING)
        return true;
    *is_moved = path_rename(from, to, error);
    if (!*is_moved && error->system_code == EXDEV)
        error_set_hint(error, "move that file yourself, since it has to change file systems");
    return *is_moved;
}

/* Syncs even if there was nothing to move, since an earlier try may have ended after its rename. */
static bool show_draft(const struct outlet *outlet, const char *name, const char *folder,
                       bool *is_shown, struct error *error)
{
    struct path shown = path_of("%s/%s", folder, name);
    struct path sheltered = hidden_path(outlet, outlet->config->own_folder, name);
    return move_if_there(sheltered.text, shown.text, is_shown, error) &&
           move_if_there(hidden_path(outlet, folder, name).text, shown.text, is_shown, error) &&
           (folder_sync(folder, error) || (!*is_shown && error->system_code == ENOENT));
}

static bool remove_by_prefix(const char *folder, const char *prefix, bool for_real,
                             struct buffer *report, struct error *error)
{
    struct arena arena = {0};
    struct name_list list;
    bool ok = folder_list(folder, &arena, &list, error);
    for (size_t i = 0; ok && i < list.count; i++) {
        if (!slice_starts_with(slice_of(list.names[i]), slice_of(prefix)))
            continue;
        struct path path = path_of("%s/%s", folder, list.names[i]);
        if (report)
            REPORT_LINE(report, "the hidden file %s", path.text);
        ok = !for_real || path_remove(path.text, error);
    }
    arena_free(&arena);
    return ok;
}

/* Nothing tells a draft that is lost from one that was shown, and that a reader has taken. */
static bool warn_unless_shown(const struct outlet *outlet, const char *name, const char *folder,
                              struct error *error)
{
    struct file_info info;
    TRY(path_describe(path_of("%s/%s", folder, name).text, &info, error));
    if (info.kind != FILE_MISSING)
        return true;
    struct error doubt;
    error_set(&doubt, ERROR_DATA, "%s was being moved to %s, and is in neither place",
              hidden_path(outlet, outlet->config->own_folder, name).text, folder);
    error_set_hint(&doubt, "unless a reader has taken %s, send all rows again with --rebuild %s",
                   name, outlet->config->relation->name);
    warner_tell(outlet->config->warner, &doubt);
    return true;
}

/* `earlier` is the folder for which they were written. */
static bool show_left_drafts(const struct outlet *outlet, const char *earlier, struct error *error)
{
    TRY(check_drafts(outlet, outlet->config->own_folder, error) &&
        check_drafts(outlet, earlier, error));
    for (const char *name = NULL; (name = next_draft(outlet, name));) {
        bool is_shown = false;
        TRY(show_draft(outlet, name, outlet->folder.text, &is_shown, error) &&
            show_draft(outlet, name, earlier, &is_shown, error) &&
            (is_shown || warn_unless_shown(outlet, name, earlier, error)));
    }
    return true;
}

static bool recover(struct outlet *outlet, struct error *error)
{
    struct path earlier = outlet->folder;
    struct batch_id marked;
    forget_drafts(outlet);
    /* The ledger is acted on, and an earlier try may have ended before it was synced. */
    TRY(take_lock(outlet, error) && folder_sync(outlet->config->own_folder, error) &&
        read_ledger(outlet, &earlier, error) && read_mark(outlet, &marked, error));
    bool is_behind = marked.number < outlet->ledger.number;
    TRY(!is_behind || show_left_drafts(outlet, earlier.text, error));
    forget_drafts(outlet);
    if (is_behind) {
        TRY(write_mark(outlet, error));
    } else if (!batch_id_equal(marked, outlet->ledger)) {
        TRY(write_ledger(outlet, marked, error));
        outlet->ledger = marked;
    }
    struct path prefix = hidden_name(outlet, "");
    return remove_by_prefix(outlet->config->own_folder, prefix.text, true, NULL, error) &&
           remove_by_prefix(outlet->folder.text, prefix.text, true, NULL, error);
}

bool outlet_open(struct outlet *outlet, const struct target_config *config, const char *folder,
                 struct error *error)
{
    *outlet = (struct outlet){.config = config, .folder = path_of("%s", folder)};
    return recover(outlet, error);
}

void outlet_close(struct outlet *outlet)
{
    file_close(&outlet->mark);
    buffer_free(&outlet->drafts);
    buffer_free(&outlet->checksums);
}

bool outlet_refresh(struct outlet *outlet, struct error *error)
{
    bool is_in_place;
    TRY(file_is_in_place(&outlet->mark, &is_in_place, error));
    return is_in_place || recover(outlet, error);
}

/* Names start with the time, so that those of a sink that was rebuilt still come later. */
bool outlet_add_draft(struct outlet *outlet, struct slice extension, struct file *draft,
                      struct error *error)
{
    int64_t now_us = clock_wall_us();
    outlet->named_us = MAX(outlet->named_us + 1, now_us);
    time_t seconds = outlet->named_us / 1000000;
    struct tm parts;
    char moment[32];
    if (!gmtime_r(&seconds, &parts) || !strftime(moment, sizeof moment, "%Y%m%d-%H%M%S", &parts))
        return FAIL(error, ERROR_IO, "the system's clock is out of range");
    struct path name =
        path_of("%s-%06" PRId64 "-%016" PRIx64 ".%.*s", moment, outlet->named_us % 1000000,
                outlet->config->outbox, SLICE_ARGS(extension));
    buffer_append(&outlet->drafts, name.text, strlen(name.text) + 1);
    return buffer_check(&outlet->drafts, error) &&
           file_open(draft, hidden_path(outlet, outlet->folder.text, name.text).text, FILE_SHARED,
                     error);
}

static bool shelter_draft(struct outlet *outlet, const char *name, struct error *error)
{
    const char *own_folder = outlet->config->own_folder;
    struct path draft = hidden_path(outlet, outlet->folder.text, name);
    uint64_t checksum;
    TRY(checksum_file(draft.text, &checksum, error));
    buffer_put_u64(&outlet->checksums, checksum);
    TRY(buffer_check(&outlet->checksums, error));
    if (path_rename(draft.text, hidden_path(outlet, own_folder, name).text, error))
        return folder_sync(own_folder, error);
    return error->system_code == EXDEV && folder_sync(outlet->folder.text, error);
}

static bool fail_draft_removed(struct outlet *outlet, struct error *error)
{
    forget_drafts(outlet);
    TRY(write_ledger(outlet, outlet->ledger, error));
    error_set(error, ERROR_IO, "a file that was being written in %s was removed",
              outlet->folder.text);
    return FAIL_HINT(error, "leave the hidden files there alone");
}

bool outlet_commit(struct outlet *outlet, struct batch_id to, struct error *error)
{
    for (const char *name = NULL; (name = next_draft(outlet, name));)
        TRY(shelter_draft(outlet, name, error));
    /* A forced reload takes the ledger back, and the mark must not then seem to be ahead. */
    if (to.number <= outlet->ledger.number)
        TRY(file_truncate(&outlet->mark, 0, error) && file_sync(&outlet->mark, error));
    TRY(failpoint("file_sink_before_ledger", error) && write_ledger(outlet, to, error) &&
        failpoint("file_sink_before_rename", error));
    /* Once a reader may have a file, the delivery cannot be taken back. */
    bool is_first = true;
    for (const char *name = NULL; (name = next_draft(outlet, name)); is_first = false) {
        bool is_shown = false;
        TRY(show_draft(outlet, name, outlet->folder.text, &is_shown, error));
        if (!is_shown && is_first)
            return fail_draft_removed(outlet, error);
        TRY(is_shown || warn_unless_shown(outlet, name, outlet->folder.text, error));
    }
    outlet->ledger = to;
    forget_drafts(outlet);
    return failpoint("file_sink_after_rename", error) && write_mark(outlet, error);
}

bool outlet_drop(const char *folder, struct owner owner, bool for_real, struct buffer *report,
                 struct error *error)
{
    struct file_info info;
    TRY(path_describe(folder, &info, error));
    return info.kind != FILE_FOLDER ||
           remove_by_prefix(folder, path_of(PIPELINE_PREFIX, owner.pipeline).text, for_real, report,
                            error);
}
