/* The version of each format that outlives a process. Raise one whenever the Pawl before would
 * misread what is now written, and add a fixture: see "Stored formats" in docs/development.md. */
#pragma once

#include "base/error.h"

/* Files in the state directory. The checkpoint's also covers the keys and values in the store, and
 * the log's the records of changelogs, outboxes, spools and the journal. */
#define VERSION_OF_CHECKPOINT 1
#define VERSION_OF_RUN 1
#define VERSION_OF_LOG 1
#define VERSION_OF_SYNC_NOTICE 1
#define VERSION_OF_FILE_LEDGER 1
#define VERSION_OF_RELOAD_REQUEST 1
#define VERSION_OF_UNPARK_REQUEST 1
#define VERSION_OF_SLOT_LIST 1
#define VERSION_OF_ORIGIN 1
#define VERSION_OF_FAILURE 1

/* Inside the checkpoint. */
#define VERSION_OF_FILE_POSITION 1
#define VERSION_OF_FILE_DIALECT 1
#define VERSION_OF_APP_POSITION 1
#define VERSION_OF_POSTGRES_POSITION 1
#define VERSION_OF_KAFKA_POSITION 1

/* Inside an outbox. */
#define VERSION_OF_FILE_ROWS 1
#define VERSION_OF_KAFKA_ROWS 1
#define VERSION_OF_TABLE_DEFINITION 1

/* On other systems. The charter's covers all of its cluster's topics and committed offsets. */
#define VERSION_OF_FILE_MARK 1
#define VERSION_OF_SQLITE_LEDGER 1
#define VERSION_OF_POSTGRES_LEDGER 1
#define VERSION_OF_KAFKA_LEDGER 1
#define VERSION_OF_CLUSTER_CHARTER 1

/* Kept by other programs. */
#define VERSION_OF_CURSOR 1
#define VERSION_OF_TOKEN 1

#define VERSION_DIGITS(number) #number
/* A version as a string literal. */
#define VERSION_TEXT(version) VERSION_DIGITS(version)

/* Fails with an error of that kind unless the versions are equal. The rest names what was read. */
MUST_CHECK bool version_check(uint64_t found, uint64_t known, enum error_kind kind,
                              struct error *error, const char *format, ...) PRINTF_LIKE(5);
