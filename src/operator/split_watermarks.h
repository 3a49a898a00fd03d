/* When splits have no order between them, a source's watermark is the lowest of theirs. */
#pragma once

#include <stdint.h>

/* For a step that reads one split. Times are microseconds since 1970. */
struct split_watermarks {
    int64_t own_us;    /* of that split before the step, or INT64_MIN */
    int64_t others_us; /* the lowest of the others that count, or INT64_MAX if none does */
};
