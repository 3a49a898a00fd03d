#include "connector/postgres/postgres_source.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define REFUSED FAIL(error, ERROR_INVALID, "PostgreSQL sources are not supported")
bool postgres_source_check(const struct relation *relation, struct error *error)
{
    return REFUSED;
}
bool postgres_source_describe(const struct relation *relation, struct buffer *columns,
                              struct error *error)
{
    return REFUSED;
}
struct postgres_source *postgres_source_open(const struct postgres_source_config *config,
                                             struct error *error)
{
    return NULL;
}
void postgres_source_close(struct postgres_source *source)
{
}
bool postgres_source_take(struct postgres_source *source, struct slice *events)
{
    return false;
}
bool postgres_source_is_inside_transaction(const struct postgres_source *source)
{
    return false;
}
uint64_t postgres_source_save(struct postgres_source *source, size_t table, struct buffer *position)
{
    return 0;
}
void postgres_source_mark(struct postgres_source *source)
{
}
void postgres_source_acknowledge(struct postgres_source *source)
{
}
void postgres_source_health(struct postgres_source *source, struct postgres_health *health)
{
}
bool postgres_position_describe(struct slice position, struct capture_status *status,
                                struct error *error)
{
    return REFUSED;
}
bool postgres_position_reload(struct buffer *position, bool is_forced, struct error *error)
{
    return REFUSED;
}
bool postgres_source_preflight(const struct postgres_source_config *config, struct error *error)
{
    return REFUSED;
}
bool postgres_source_drop(const struct relation *relation, struct owner owner, bool for_real,
                          struct buffer *report, struct error *error)
{
    return REFUSED;
}
