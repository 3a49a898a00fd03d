#include "base/report.h"

void report_escape_breaks(struct buffer *report, size_t start)
{
    size_t breaks = 0;
    for (size_t at = start; at < report->size; at++)
        breaks += report->data[at] == '\n';
    if (!breaks || !buffer_reserve(report, breaks))
        return;
    const char *from = report->data + report->size;
    report->size += breaks;
    for (char *to = report->data + report->size; to > from;) {
        if (*--from != '\n') {
            *--to = *from;
            continue;
        }
        *--to = 'n';
        *--to = '\\';
    }
}
