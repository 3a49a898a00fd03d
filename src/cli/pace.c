#include "pace.h"

#include "console.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

/* Steps take up to 400 ms, so over less time than this the count moves in jumps. */
#define SMOOTHING_SECONDS 1.0
#define LONGEST_ESTIMATE_SECONDS (1000.0 * 3600)

/* Input comes and goes while its records are counted on, so the rate stays between these. */
static bool counts_records(enum activity activity)
{
    return activity == ACTIVITY_LOADING || activity == ACTIVITY_READING ||
           activity == ACTIVITY_CAUGHT_UP;
}

void pace_add(struct pace *pace, const struct reading *reading)
{
    const struct reading *last = &pace->latest;
    bool goes_on = last->seconds > 0 && last->activity == reading->activity;
    if (goes_on || (counts_records(last->activity) && counts_records(reading->activity))) {
        double seconds = reading->seconds - last->seconds;
        long long change = reading->count - last->count;
        double rate =
            (double)MAX(reading->activity == ACTIVITY_CALLING ? -change : change, 0) / seconds;
        double weight = pace->has_rate ? MIN(seconds / SMOOTHING_SECONDS, 1) : 1;
        pace->rate += weight * (rate - pace->rate);
        pace->has_rate = true;
    } else {
        pace->has_rate = false;
    }
    if (!goes_on)
        pace->first = *reading;
    pace->latest = *reading;
}

/* That of the gauge which is furthest behind. Negative if none knows both its start and its end. */
static int percent_done(const struct reading *reading)
{
    int percent = -1;
    for (const struct gauge *gauge = reading->gauges; gauge < reading->gauges + GAUGE_COUNT;
         gauge++) {
        if (gauge->left == 0 || reading->activity == ACTIVITY_CALLING)
            continue;
        int own = (int)(100 * (double)gauge->done / ((double)gauge->done + (double)gauge->left));
        percent = percent < 0 ? own : MIN(percent, own);
    }
    return percent;
}

/* By how fast what is left has shrunk, which allows for input that keeps coming. Zero if unknown.
 */
static double seconds_left(const struct pace *pace)
{
    double longest = 0;
    for (size_t i = 0; i < GAUGE_COUNT; i++) {
        double left = (double)pace->latest.gauges[i].left;
        double shrunk = (double)pace->first.gauges[i].left - left;
        if (shrunk > 0)
            longest = MAX(longest, left / shrunk * (pace->latest.seconds - pace->first.seconds));
    }
    return longest < LONGEST_ESTIMATE_SECONDS ? longest : 0;
}

PRINTF_LIKE(2) static void append(struct words *words, const char *format, ...)
{
    size_t used = strlen(words->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words->text + used, sizeof words->text - used, format, arguments);
    va_end(arguments);
}

struct words duration_in_words(double seconds)
{
    struct words words = {""};
    long long whole = MAX((long long)(seconds + 0.5), 1);
    if (whole >= 3600)
        append(&words, "%lld h %lld min", whole / 3600, whole % 3600 / 60);
    else if (whole >= 60)
        append(&words, "%lld min %lld s", whole / 60, whole % 60);
    else
        append(&words, "%lld s", whole);
    return words;
}

static void append_figures(struct words *words, const struct pace *pace, const char *noun)
{
    const struct reading *now = &pace->latest;
    if (percent_done(now) >= 0)
        append(words, "%d%%, ", percent_done(now));
    append(words, "%s %s%s", grouped(now->count).text, noun, now->count == 1 ? "" : "s");
    if (now->rejected)
        append(words, ", %s rejected", grouped(now->rejected).text);
    if (pace->has_rate)
        append(words, ", %s/s", grouped((long long)(pace->rate + 0.5)).text);
    if (seconds_left(pace) > 0)
        append(words, ", %s left", duration_in_words(seconds_left(pace)).text);
}

struct words pace_describe(const struct pace *pace, bool once)
{
    static const struct {
        const char *name, *noun;
    } activities[] = {
        [ACTIVITY_STARTING] = {"starting", NULL},
        [ACTIVITY_STALLED] = {"stalled", NULL},
        [ACTIVITY_RESTORING] = {"restoring", "key"},
        [ACTIVITY_FILLING] = {"filling", "row"},
        [ACTIVITY_LOADING] = {"loading", "record"},
        [ACTIVITY_READING] = {"reading", "record"},
        [ACTIVITY_CALLING] = {"calling", "waiting input"},
        [ACTIVITY_CAUGHT_UP] = {"following", "record"},
    };
    const struct reading *now = &pace->latest;
    struct words words = {""};
    bool is_finishing = once && now->activity == ACTIVITY_CAUGHT_UP;
    append(&words, "%s", is_finishing ? "finishing" : activities[now->activity].name);
    if (activities[now->activity].noun) {
        append(&words, ": ");
        append_figures(&words, pace, activities[now->activity].noun);
    }
    if (*now->problem)
        append(&words, "%s %s", now->activity == ACTIVITY_STALLED ? ":" : ";", now->problem);
    return words;
}
