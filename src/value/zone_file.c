/* Reads the system's zone files: TZif, version 2 or later (RFC 8536). Numbers are big-endian.
 *
 *   header  "TZif", version, 15 unused bytes, the six 4-byte counts of `struct counts`
 *   block   with 4-byte times; skipped
 *   header  again
 *   block   transition times (8 bytes each), the type of each (1), the types (offset 4, is daylight
 *           1, start of name 1), the names, then leap seconds and flags that are not needed
 *   footer  a POSIX rule for all later times, between two line feeds
 */
#include "base/installation.h"
#include "value/time_scan.h"
#include "value/zone_data.h"

#define ZONE_FOLDER "/usr/share/zoneinfo"
#define MAX_FILE_BYTES (256 * KIB)
#define TYPE_BYTES 6
#define MAX_OFFSET_SECONDS (26 * 3600)

struct counts {
    size_t utc_flags, standard_flags, leap_seconds, transitions, types, name_bytes;
};

static uint32_t read_u32(struct reader *reader)
{
    struct slice bytes = reader_slice(reader, sizeof(uint32_t));
    return bytes.size ? __builtin_bswap32(load_u32(bytes.data)) : 0;
}

static bool read_header(struct reader *file, struct counts *counts)
{
    TRY(slice_equal(reader_slice(file, 4), slice_of("TZif")) && reader_byte(file) >= '2');
    reader_slice(file, 15);
    counts->utc_flags = read_u32(file);
    counts->standard_flags = read_u32(file);
    counts->leap_seconds = read_u32(file);
    counts->transitions = read_u32(file);
    counts->types = read_u32(file);
    counts->name_bytes = read_u32(file);
    /* Timestamps have no leap seconds, so the zones under right/ would be off. */
    return !file->failed && counts->leap_seconds == 0 && counts->transitions <= reader_left(file);
}

/* Leaves the file at the block with 8-byte times. */
static bool read_headers(struct reader *file, struct counts *counts)
{
    TRY(read_header(file, counts));
    reader_slice(file, counts->transitions * 5 + counts->types * TYPE_BYTES + counts->name_bytes +
                           counts->standard_flags + counts->utc_flags);
    return read_header(file, counts);
}

static bool read_type(struct slice types, size_t index, struct slice names,
                      struct zone_transition *transition)
{
    struct reader type = reader_of(types);
    reader_slice(&type, index * TYPE_BYTES);
    transition->seconds_east = (int32_t)read_u32(&type);
    reader_byte(&type);
    size_t name = reader_byte(&type);
    TRY(!type.failed && name < names.size);
    memcpy(transition->abbreviation, names.data + name,
           MIN(names.size - name, sizeof transition->abbreviation - 1));
    return transition->seconds_east >= -MAX_OFFSET_SECONDS &&
           transition->seconds_east <= MAX_OFFSET_SECONDS;
}

static bool read_block(struct reader *file, const struct counts *counts, struct zone *zone)
{
    struct reader times = reader_of(reader_slice(file, counts->transitions * 8));
    struct reader indexes = reader_of(reader_slice(file, counts->transitions));
    struct slice types = reader_slice(file, counts->types * TYPE_BYTES);
    struct slice names = reader_slice(file, counts->name_bytes);
    reader_slice(file, counts->standard_flags + counts->utc_flags);

    struct zone_transition *transition = zone->transitions;
    transition->time = INT64_MIN;
    TRY(!file->failed && read_type(types, 0, names, transition));
    while (!reader_finished(&indexes)) {
        transition++;
        transition->time = (int64_t)__builtin_bswap64(reader_u64(&times));
        TRY(transition->time >= transition[-1].time &&
            read_type(types, reader_byte(&indexes), names, transition));
    }

    TRY(reader_byte(file) == '\n' && reader_left(file) > 0);
    struct slice footer = reader_slice(file, reader_left(file) - 1);
    zone->rule.standard_east = transition->seconds_east;
    return footer.size == 0 || zone_rule_parse(footer, &zone->rule);
}

/* The folder also holds files that are no zones. Those count as not found. */
static bool parse(struct slice contents, struct arena *arena, struct zone *zone, bool *found,
                  struct error *error)
{
    struct reader file = reader_of(contents);
    struct counts counts;
    if (!read_headers(&file, &counts))
        return true;
    struct zone read = *zone;
    read.transition_count = counts.transitions + 1;
    if (!(read.transitions = ARENA_NEW(arena, struct zone_transition, read.transition_count)))
        return FAIL_MEMORY(error);
    if ((*found = read_block(&file, &counts, &read)))
        *zone = read;
    return true;
}

static bool is_in_name(int c)
{
    return ascii_is_letter(c) || ascii_is_digit(c) || c == '_' || c == '-' || c == '+';
}

/* With no dots and no slash in front, a name cannot lead out of the folder. `localtime` is a link
 * to this machine's own setting, on which no result may depend. */
static bool is_safe_name(struct slice name)
{
    struct reader rest = reader_of(name);
    do {
        struct slice part = scan_while(&rest, is_in_name);
        TRY(part.size > 0 && !word_is_among(part, "localtime"));
    } while (scan_byte(&rest, '/'));
    return reader_finished(&rest);
}

/* Steps from a folder to its entry of that name, in whatever case. */
static bool descend(struct path *path, struct slice name, struct file_info *info,
                    struct error *error)
{
    struct path folder = *path;
    *path = path_of("%s/%.*s", folder.text, SLICE_ARGS(name));
    TRY(path_describe(path->text, info, error));
    if (info->kind != FILE_MISSING)
        return true;
    struct arena scratch = {0};
    struct name_list list;
    bool listed = folder_list(folder.text, &scratch, &list, error);
    for (size_t i = 0; listed && i < list.count; i++) {
        if (text_equal_ignoring_case(name, slice_of(list.names[i])))
            *path = path_of("%s/%s", folder.text, list.names[i]);
    }
    arena_free(&scratch);
    return listed && path_describe(path->text, info, error);
}

/* The system's zones are kept up to date, so the wheel's copy is only for a system without any. */
static bool find_zones(struct path *path, struct file_info *info, struct error *error)
{
    TRY(path_describe(ZONE_FOLDER, info, error));
    if (info->kind == FILE_MISSING && installation_find("zoneinfo", path))
        return path_describe(path->text, info, error);
    *path = path_of(ZONE_FOLDER);
    return true;
}

bool zone_file_load(struct slice name, struct arena *arena, struct zone *zone, bool *found,
                    struct error *error)
{
    *found = false;
    if (!is_safe_name(name))
        return true;
    struct path path;
    struct file_info info;
    TRY(find_zones(&path, &info, error));
    struct reader rest = reader_of(name);
    for (; info.kind == FILE_FOLDER && !reader_finished(&rest); scan_byte(&rest, '/'))
        TRY(descend(&path, scan_while(&rest, is_in_name), &info, error));
    if (info.kind != FILE_REGULAR || !reader_finished(&rest) || info.size > MAX_FILE_BYTES)
        return true;

    struct buffer contents = {0};
    bool done = file_read_all(path.text, MAX_FILE_BYTES, &contents, error) &&
                parse(buffer_slice(&contents), arena, zone, found, error);
    buffer_free(&contents);
    return done;
}
