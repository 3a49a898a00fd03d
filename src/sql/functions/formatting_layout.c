/* Sums up a number template, and refuses patterns that cannot go together. */
#include "sql/functions/formatting.h"

#include <limits.h>

#define BIT(pattern) (1U << (pattern))
#define FIXED_SIGNS (BIT(NUMBER_MINUS) | BIT(NUMBER_PLUS) | BIT(NUMBER_PLUS_OR_MINUS))

static const struct conflict {
    unsigned later, earlier;
    const char *message;
} conflicts[] = {
    {BIT(NUMBER_EXPONENT), BIT(NUMBER_EXPONENT), "cannot use \"EEEE\" twice"},
    {~BIT(PATTERN_LITERAL), BIT(NUMBER_EXPONENT), "\"EEEE\" must be the last pattern used"},
    {BIT(NUMBER_EXPONENT),
     FIXED_SIGNS | BIT(NUMBER_SIGN) | BIT(NUMBER_BRACKETS) | BIT(NUMBER_COMPACT) |
         BIT(NUMBER_ROMAN) | BIT(NUMBER_SHIFT),
     "\"EEEE\" is incompatible with other formats"},
    {BIT(NUMBER_DIGIT), BIT(NUMBER_BRACKETS), "\"9\" must be ahead of \"PR\""},
    {BIT(NUMBER_ZERO), BIT(NUMBER_BRACKETS), "\"0\" must be ahead of \"PR\""},
    {BIT(NUMBER_POINT), BIT(NUMBER_POINT), "multiple decimal points"},
    {BIT(NUMBER_POINT), BIT(NUMBER_SHIFT), "cannot use \"V\" and decimal point together"},
    {BIT(NUMBER_SHIFT), BIT(NUMBER_POINT), "cannot use \"V\" and decimal point together"},
    {BIT(NUMBER_SIGN), BIT(NUMBER_SIGN), "cannot use \"S\" twice"},
    {BIT(NUMBER_SIGN), FIXED_SIGNS | BIT(NUMBER_BRACKETS),
     "cannot use \"S\" and \"PL\"/\"MI\"/\"SG\"/\"PR\" together"},
    {BIT(NUMBER_MINUS), BIT(NUMBER_SIGN), "cannot use \"S\" and \"MI\" together"},
    {BIT(NUMBER_PLUS), BIT(NUMBER_SIGN), "cannot use \"S\" and \"PL\" together"},
    {BIT(NUMBER_PLUS_OR_MINUS), BIT(NUMBER_SIGN), "cannot use \"S\" and \"SG\" together"},
    {BIT(NUMBER_BRACKETS), FIXED_SIGNS | BIT(NUMBER_SIGN),
     "cannot use \"PR\" and \"S\"/\"PL\"/\"MI\"/\"SG\" together"},
};

static void count_digit(struct number_layout *layout, bool is_zero)
{
    if (layout->has[NUMBER_POINT]) {
        layout->fraction_digits++;
    } else if (layout->has[NUMBER_SHIFT] && !is_zero) {
        layout->shift_digits++;
    } else {
        if (is_zero)
            layout->first_zero = MIN(layout->first_zero, layout->whole_digits);
        layout->whole_digits++;
    }
    if (is_zero)
        layout->zeros_end = layout->whole_digits + layout->fraction_digits;
}

bool number_layout_of(const struct template_item *items, size_t count, struct number_layout *layout,
                      struct error *error)
{
    *layout = (struct number_layout){.first_zero = INT_MAX, .digits_before_sign = -1};
    unsigned seen = 0;
    for (size_t i = 0; i < count; i++) {
        int pattern = items[i].pattern;
        for (size_t c = 0; c < COUNT_OF(conflicts); c++) {
            if (conflicts[c].later & BIT(pattern) && conflicts[c].earlier & seen)
                return FAIL(error, ERROR_DATA, "%s", conflicts[c].message);
        }
        if (pattern == NUMBER_DIGIT || pattern == NUMBER_ZERO)
            count_digit(layout, pattern == NUMBER_ZERO);
        if (pattern == NUMBER_SIGN && !layout->has[NUMBER_POINT])
            layout->digits_before_sign = layout->whole_digits;
        seen |= BIT(pattern);
        layout->has[pattern] = true;
    }
    return true;
}
