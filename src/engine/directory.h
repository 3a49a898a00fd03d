/* The state directory, and who may use it.
 *
 *   checkpoint   the committed record; renaming it into place is the commit
 *   run          the keys that the checkpoint changed, until they are in the store
 *   store/       RocksDB
 *   tables/N/    the changelog of the table whose first space is N
 *   outboxes/ID/ what is staged for one target
 *   spools/      changes to tables that are loading
 *   journal/     what has become of durable calls since the checkpoint
 *   reloads/     requests from `pawl reload`
 *   unparks/     requests from `pawl unpark`
 *   slots        which of a cluster's slots the store has
 *   origin       whether it is a backup, or was one
 *   failure      why the last run ended, if it failed
 *   lock         see below; holds the writer's process id
 *   control      the running pipeline's socket
 *
 * One writer holds the writer's lock while it runs. A reader holds the reader's lock while it opens
 * files, and only if there is no writer. A writer waits for those readers, so it never fails
 * because of one, and what a reader has opened stays readable whatever the writer does next. */
#pragma once

#include "engine/problem.h"
#include "engine/record.h"

#define CONTROL_SOCKET_NAME "control"
/* The folder in which a backup is made, and which shows that it was interrupted. */
#define UNFINISHED_BACKUP_NAME "unfinished-backup"

struct path directory_table_folder(const char *directory, const struct relation_record *relation);
struct path directory_outbox_folder(const char *directory, uint64_t outbox);
struct path directory_target_folder(const char *directory, uint64_t outbox);
struct path directory_spool_folder(const char *directory);
struct path directory_journal_folder(const char *directory);
/* A journal that is gone must not pass for an empty one, while the record has inputs that wait. */
MUST_CHECK bool directory_check_journal(const char *directory, const struct record *record,
                                        struct error *error);

/* For a directory that has been locked for writing. */
MUST_CHECK bool directory_owner(const char *directory, const struct record *record,
                                struct owner *owner, struct error *error);
/* Removes all that is Pawl's, and then the directory if nothing else is in it. */
MUST_CHECK bool directory_remove(const char *directory, struct error *error);

/* Creates the directory if need be. Closing the file lets go. Another writer is an ERROR_BUSY. */
MUST_CHECK bool directory_lock_for_writing(const char *directory, struct file *lock, bool *created,
                                           struct error *error);
/* If there is a writer, gives its process id and takes no lock. Otherwise gives 0. */
MUST_CHECK bool directory_lock_for_reading(const char *directory, struct file *lock,
                                           int64_t *writer, struct error *error);

/* Keeps the writer from removing the logs of any checkpoint that is seen afterwards, until the file
 * is closed. */
MUST_CHECK bool directory_hold_logs(const char *directory, struct file *hold, struct error *error);
/* For the writer, before it removes any. In doubt, they are held. */
bool directory_logs_are_held(const struct file *lock);

/* Leaves `bytes` empty, and the record zeroed, if nothing has run there. */
MUST_CHECK bool directory_read_record(const char *directory, struct buffer *bytes,
                                      struct record *record, struct error *error);
MUST_CHECK bool directory_commit(const char *directory, struct slice record, struct error *error);

/* Removes the changelogs and outboxes that are none of the record's. */
MUST_CHECK bool directory_sweep(const char *directory, const struct record *record,
                                struct error *error);

struct file_format;

/* Reads a file that no result depends on. Leaves `bytes` empty if it is not there. */
MUST_CHECK bool directory_read_note(const char *path, const struct file_format *format,
                                    struct buffer *bytes, struct reader *body, struct error *error);

/* A NULL failure removes the note. */
MUST_CHECK bool directory_note_failure(const char *directory, const struct error *failure,
                                       struct error *error);
MUST_CHECK bool directory_read_failure(const char *directory, struct problem *failure,
                                       struct error *error);
