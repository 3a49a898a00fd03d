/* The file "origin" is an envelope: whether it is a backup (1 byte), the salt (8), and for each
 * fork the table's identity, the stamp that it had, and where its changelog ended (8 each). */
#include "engine/origin.h"

#include "base/clock.h"
#include "base/versions.h"
#include "store/envelope.h"

static const struct file_format origin_format = {"PAWL-ORG", VERSION_OF_ORIGIN};

#define ORIGIN_MAX_BYTES (64 * MIB)

struct fork {
    uint64_t identity, stamp, log_end;
};

static bool decode(struct slice bytes, const char *path, struct origin *origin, struct error *error)
{
    struct reader file = reader_of(bytes);
    struct reader body;
    TRY(envelope_open(&origin_format, path, &file, &body, error));
    origin->is_backup = reader_byte(&body);
    origin->salt = reader_u64(&body);
    if (body.failed || reader_left(&body) % sizeof(struct fork))
        return FAIL_DAMAGED(error, path, "it cannot be decoded");
    buffer_put_slice(&origin->forks, reader_slice(&body, reader_left(&body)));
    return buffer_check(&origin->forks, error);
}

bool origin_read(const char *directory, const struct record *record, struct origin *origin,
                 struct error *error)
{
    struct path path = path_of("%s/origin", directory);
    struct file_info info;
    *origin = (struct origin){0};
    TRY(path_describe(path.text, &info, error));
    if (info.kind == FILE_MISSING)
        return !record->has_origin || FAIL_DAMAGED(error, path.text, "it is missing");
    struct buffer bytes = {0};
    bool ok = file_read_all(path.text, ORIGIN_MAX_BYTES, &bytes, error) &&
              decode(buffer_slice(&bytes), path.text, origin, error);
    buffer_free(&bytes);
    return ok;
}

bool origin_write(const char *directory, const struct origin *origin, struct error *error)
{
    struct buffer bytes = {0};
    envelope_begin(&origin_format, &bytes);
    buffer_put_byte(&bytes, origin->is_backup);
    buffer_put_u64(&bytes, origin->salt);
    buffer_put_slice(&bytes, buffer_slice(&origin->forks));
    bool ok = envelope_seal(&bytes, error) &&
              file_replace(path_of("%s/origin", directory).text, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    return ok;
}

void origin_free(struct origin *origin)
{
    buffer_free(&origin->forks);
}

bool origin_fork(struct origin *origin, const struct record *record, struct error *error)
{
    for (size_t i = 0; i < record->relation_count; i++) {
        const struct relation_record *table = &record->relations[i];
        struct fork fork = {table->identity, origin_stamp(origin, table->identity),
                            table->progress.log_end};
        buffer_append(&origin->forks, &fork, sizeof fork);
    }
    origin->is_backup = false;
    return buffer_check(&origin->forks, error) && clock_random(&origin->salt, error);
}

bool origin_knows(const struct origin *origin, uint64_t identity, uint64_t stamp,
                  uint64_t *shared_end)
{
    *shared_end = UINT64_MAX;
    for (size_t i = 0; i < BUFFER_COUNT(&origin->forks, struct fork); i++) {
        const struct fork *fork = &BUFFER_ITEMS(&origin->forks, struct fork)[i];
        if (fork->identity == identity && fork->stamp == stamp) {
            *shared_end = fork->log_end;
            return true;
        }
    }
    return stamp == origin_stamp(origin, identity);
}
