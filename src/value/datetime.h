/* Dates, timestamps and intervals as text, with PostgreSQL's default styles and the zone UTC. */
#pragma once

#include "value/calendar.h"
#include "value/interval.h"
#include "value/zone.h"

/* value_parse, value_format and value_cast, for date, timestamp, timestamptz and interval. */
MUST_CHECK bool datetime_parse(struct type type, struct slice text, struct value *result,
                               struct error *error);
void datetime_format(enum type_id type, const struct value *value, struct buffer *out);
/* What to_json puts between the quotes. */
void datetime_format_json(enum type_id type, const struct value *value, struct buffer *out);
MUST_CHECK bool datetime_cast(enum type_id from, struct type to, const struct value *value,
                              struct value *result, struct error *error);

/* datetime_parse for many rows: a zone that the text names is read from its file only once.
 * The cache may be NULL. */
MUST_CHECK bool datetime_parse_cached(struct type type, struct slice text, struct zone_cache *zones,
                                      struct value *result, struct error *error);

/* Days since 2000-01-01. False if the calendar has no such day. */
MUST_CHECK bool date_from_civil(int year, int month, int day, int64_t *date);

/* Midnight of the date. An infinity stays one. */
MUST_CHECK bool date_to_timestamp(int64_t date, int64_t *timestamp, struct error *error);
