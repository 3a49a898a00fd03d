/* Sums, averages and spreads. Nothing is rounded until the result, so that neither the order of the
 * rows nor taking one back leaves a trace. A term's place is 4 * position + part:
 *
 * integers, numerics  the position is the scale; part 0 has the values, and parts 1 to 3 their
 *                     squares, each shifted 64 bits further
 * floats              part 0 has the values, as multiples of 2^(64 * position - 1074); part 1 their
 *                     squares, as multiples of 2^(16 * position - 2148); part 2 counts the values
 *                     that are no such multiple
 * intervals           positions 0 to 2 are microseconds, days and months
 */
#include "operator/accumulator.h"
#include "operator/terms.h"
#include "value/datetime.h"
#include "value/numeric.h"

#include <math.h>
#include <mpfr.h>

#define PARTS 4
#define LOWEST_EXPONENT (-1074L)
#define VALUE_STRIDE_BITS 64
#define SQUARE_STRIDE_BITS 16
#define WORKING_BITS 160
/* Holds any sum exactly: 2098 bits from the least double to the greatest, and 63 for the count. */
#define SUM_BITS 2176

enum part {
    PART_VALUES,
    PART_SQUARES,
    PART_SPECIAL_FLOATS
};

enum special_float {
    SPECIAL_NAN,
    SPECIAL_INFINITY,
    SPECIAL_MINUS_INFINITY,
    SPECIAL_MINUS_ZERO,
    SPECIAL_KINDS
};

static bool is_float(const struct accumulator *accumulator)
{
    return accumulator->argument.id == TYPE_REAL || accumulator->argument.id == TYPE_DOUBLE;
}

static bool needs_squares(const struct accumulator *accumulator)
{
    return accumulator->function != AGGREGATE_SUM && accumulator->function != AGGREGATE_AVG;
}

static struct spread spread_of(enum aggregate_function function)
{
    return (struct spread){
        .of_sample = function == AGGREGATE_VAR_SAMP || function == AGGREGATE_STDDEV_SAMP,
        .take_root = function == AGGREGATE_STDDEV_SAMP || function == AGGREGATE_STDDEV_POP,
    };
}

static inline uint128 magnitude_of(int128 number)
{
    return number < 0 ? 0 - (uint128)number : (uint128)number;
}

static inline bool add_signed(struct term *terms, int position, int128 number, int weight,
                              struct arena *arena)
{
    return terms_add(terms, position * PARTS, magnitude_of(number), number < 0, weight, arena);
}

static bool add_square(struct term *terms, int scale, int128 number, int weight,
                       struct arena *arena)
{
    uint128 high = magnitude_of(number) >> 64;
    uint128 low = (uint64_t)magnitude_of(number);
    int place = scale * PARTS + PART_SQUARES;
    return terms_add(terms, place, low * low, false, weight, arena) &&
           (!high || (terms_add(terms, place + 1, 2 * high * low, false, weight, arena) &&
                      terms_add(terms, place + 2, high * high, false, weight, arena)));
}

static bool add_float(struct term *terms, double real, bool with_square, int weight,
                      struct arena *arena)
{
    if (!isfinite(real) || (real == 0 && signbit(real))) {
        enum special_float kind = isnan(real) ? SPECIAL_NAN
                                  : real > 0  ? SPECIAL_INFINITY
                                  : real < 0  ? SPECIAL_MINUS_INFINITY
                                              : SPECIAL_MINUS_ZERO;
        return terms_add(terms, (int)kind * PARTS + PART_SPECIAL_FLOATS, 0, false, weight, arena);
    }
    uint64_t bits = load_u64(&real);
    int biased = (int)(bits >> 52 & 0x7ff);
    uint128 mantissa = (bits & ((UINT64_C(1) << 52) - 1)) | (uint64_t)(biased > 0) << 52;
    int shift = MAX(biased - 1, 0);
    return terms_add(terms, shift / VALUE_STRIDE_BITS * PARTS,
                     mantissa << shift % VALUE_STRIDE_BITS, real < 0, weight, arena) &&
           (!with_square ||
            terms_add(terms, 2 * shift / SQUARE_STRIDE_BITS * PARTS + PART_SQUARES,
                      mantissa * mantissa << 2 * shift % SQUARE_STRIDE_BITS, false, weight, arena));
}

static bool sum_add(const struct accumulator *accumulator, void *state, const struct value *value,
                    int weight, struct arena *arena)
{
    if (is_float(accumulator))
        return add_float(state, value->real, needs_squares(accumulator), weight, arena);
    if (accumulator->argument.id == TYPE_INTERVAL)
        return add_signed(state, 0, value->interval.micros, weight, arena) &&
               add_signed(state, 1, value->interval.days, weight, arena) &&
               add_signed(state, 2, value->interval.months, weight, arena);
    bool is_numeric = accumulator->argument.id == TYPE_NUMERIC;
    int128 number = is_numeric ? value->coefficient : value->integer;
    int scale = is_numeric ? value->scale : 0;
    return add_signed(state, scale, number, weight, arena) &&
           (!needs_squares(accumulator) || add_square(state, scale, number, weight, arena));
}

static inline bool add_numeric(const struct accumulator *accumulator, void *state,
                               const struct value *value, int weight, struct arena *arena)
{
    (void)accumulator;
    return add_signed(state, value->scale, value->coefficient, weight, arena);
}

static inline bool add_integer(const struct accumulator *accumulator, void *state,
                               const struct value *value, int weight, struct arena *arena)
{
    (void)accumulator;
    return add_signed(state, 0, value->integer, weight, arena);
}

static bool sum_add_all(const struct accumulator *accumulator, struct additions additions,
                        struct arena *arena)
{
    if (!needs_squares(accumulator) && accumulator->argument.id == TYPE_NUMERIC)
        return accumulator_add_each(add_numeric, accumulator, additions, arena);
    if (!needs_squares(accumulator) && type_is_integer(accumulator->argument.id))
        return accumulator_add_each(add_integer, accumulator, additions, arena);
    return accumulator_add_each(sum_add, accumulator, additions, arena);
}

/* All the terms put together. */
struct totals {
    int64_t count;
    int scale;
    mpz_t sum, squares;
    int64_t specials[SPECIAL_KINDS];
};

static void scale_up(mpz_t wide, int digits)
{
    for (; digits > 0; digits -= 18)
        mpz_mul_ui(wide, wide, (uint64_t)numeric_powers_of_ten[MIN(digits, 18)]);
}

static void total_decimals(const struct term *terms, struct totals *totals, mpz_t wide)
{
    for (const struct term *term = terms; term; term = term->next) {
        if (term->count && term->place % PARTS == PART_VALUES) {
            totals->count += term->count;
            totals->scale = MAX(totals->scale, term->place / PARTS);
        }
    }
    for (const struct term *term = terms; term; term = term->next) {
        int part = term->place % PARTS;
        int digits = totals->scale - term->place / PARTS;
        term_widen(wide, term);
        if (part == PART_VALUES) {
            scale_up(wide, digits);
            mpz_add(totals->sum, totals->sum, wide);
        } else {
            scale_up(wide, 2 * digits);
            mpz_mul_2exp(wide, wide, (mp_bitcnt_t)(part - PART_SQUARES) * 64);
            mpz_add(totals->squares, totals->squares, wide);
        }
    }
}

static void total_floats(const struct term *terms, struct totals *totals, mpz_t wide)
{
    for (const struct term *term = terms; term; term = term->next) {
        mp_bitcnt_t position = (mp_bitcnt_t)term->place / PARTS;
        term_widen(wide, term);
        if (term->place % PARTS == PART_SQUARES) {
            mpz_mul_2exp(wide, wide, position * SQUARE_STRIDE_BITS);
            mpz_add(totals->squares, totals->squares, wide);
            continue;
        }
        totals->count += term->count;
        if (term->place % PARTS == PART_SPECIAL_FLOATS)
            totals->specials[position % SPECIAL_KINDS] += term->count;
        mpz_mul_2exp(wide, wide, position * VALUE_STRIDE_BITS);
        mpz_add(totals->sum, totals->sum, wide);
    }
}

static bool finish_decimals(const struct accumulator *accumulator, const struct totals *totals,
                            mpz_t wide, struct value *result, struct error *error)
{
    if (needs_squares(accumulator))
        return numeric_spread(spread_of(accumulator->function), totals->count, totals->sum,
                              totals->squares, totals->scale, result, error);
    mpz_set_si(wide, totals->count);
    if (accumulator->function == AGGREGATE_AVG)
        return numeric_divide_wide(totals->sum, totals->scale, wide, 0, result, error);
    if (accumulator->result.id == TYPE_NUMERIC)
        return numeric_from_wide(totals->sum, totals->scale, result, error);
    result->integer = mpz_get_si(totals->sum);
    return mpz_fits_slong_p(totals->sum) || FAIL(error, ERROR_DATA, "bigint out of range");
}

static double round_floats(const struct accumulator *accumulator, const struct totals *totals,
                           mpz_t wide)
{
    if (!needs_squares(accumulator)) {
        MPFR_DECL_INIT(exact, SUM_BITS);
        mpfr_set_z_2exp(exact, totals->sum, LOWEST_EXPONENT, MPFR_RNDN);
        if (accumulator->result.id == TYPE_REAL)
            return mpfr_get_flt(exact, MPFR_RNDN);
        double sum = mpfr_get_d(exact, MPFR_RNDN);
        return accumulator->function == AGGREGATE_AVG ? sum / (double)totals->count : sum;
    }
    MPFR_DECL_INIT(exact, WORKING_BITS);
    struct spread spread = spread_of(accumulator->function);
    mpz_mul_si(wide, totals->squares, totals->count);
    mpz_submul(wide, totals->sum, totals->sum);
    mpfr_set_z_2exp(exact, wide, 2 * LOWEST_EXPONENT, MPFR_RNDN);
    mpfr_div_si(exact, exact, totals->count, MPFR_RNDN);
    mpfr_div_si(exact, exact, totals->count - spread.of_sample, MPFR_RNDN);
    double variance = mpfr_get_d(exact, MPFR_RNDN);
    return spread.take_root ? sqrt(variance) : variance;
}

static bool finish_floats(const struct accumulator *accumulator, const struct totals *totals,
                          mpz_t wide, struct value *result, struct error *error)
{
    bool has_plus = totals->specials[SPECIAL_INFINITY];
    bool has_minus = totals->specials[SPECIAL_MINUS_INFINITY];
    if (totals->specials[SPECIAL_NAN] || (has_plus && has_minus))
        result->real = NAN;
    else if (has_plus || has_minus)
        result->real = needs_squares(accumulator) ? NAN : has_plus ? INFINITY : -INFINITY;
    else if (accumulator->function == AGGREGATE_SUM &&
             totals->specials[SPECIAL_MINUS_ZERO] == totals->count)
        result->real = -0.0;
    else if (isinf(result->real = round_floats(accumulator, totals, wide)))
        return FAIL(error, ERROR_DATA, "value out of range: overflow");
    return true;
}

static bool finish_intervals(const struct accumulator *accumulator, const struct term *terms,
                             struct value *result, struct error *error)
{
    int128 fields[3] = {0};
    int64_t count = 0;
    for (const struct term *term = terms; term; term = term->next) {
        fields[term->place / PARTS % 3] += (int128)term->low;
        count = MAX(count, term->count);
    }
    result->is_null = count == 0;
    result->interval =
        (struct interval){(int64_t)fields[0], (int32_t)fields[1], (int32_t)fields[2]};
    if (result->interval.micros != fields[0] || result->interval.days != fields[1] ||
        result->interval.months != fields[2])
        return FAIL(error, ERROR_DATA, "interval out of range");
    return count == 0 || accumulator->function == AGGREGATE_SUM ||
           interval_divide(result->interval, (double)count, &result->interval, error);
}

/* The usual sum, of one scale and a modest size, needs no wide arithmetic. */
static bool finish_plain_sum(const struct accumulator *accumulator, const struct term *term,
                             struct value *result)
{
    if (accumulator->function != AGGREGATE_SUM || is_float(accumulator) || term->next ||
        !term->count || !term_fits_128_bits(term) || magnitude_of((int128)term->low) > INT64_MAX)
        return false;
    if (accumulator->result.id == TYPE_NUMERIC) {
        result->coefficient = (int128)term->low;
        result->scale = (int16_t)(term->place / PARTS);
    } else {
        result->integer = (int64_t)term->low;
    }
    return true;
}

static bool sum_finish(const struct accumulator *accumulator, const void *state,
                       struct value *result, struct error *error)
{
    *result = (struct value){0};
    if (accumulator->argument.id == TYPE_INTERVAL)
        return finish_intervals(accumulator, state, result, error);
    if (finish_plain_sum(accumulator, state, result))
        return true;

    struct totals totals = {0};
    mpz_t wide;
    mpz_inits(totals.sum, totals.squares, wide, NULL);
    (is_float(accumulator) ? total_floats : total_decimals)(state, &totals, wide);
    result->is_null = totals.count <= spread_of(accumulator->function).of_sample;
    bool ok = result->is_null || (is_float(accumulator) ? finish_floats : finish_decimals)(
                                     accumulator, &totals, wide, result, error);
    mpz_clears(totals.sum, totals.squares, wide, NULL);
    return ok;
}

static bool sum_merge(const struct accumulator *accumulator, void *state, const void *later,
                      struct arena *arena)
{
    (void)accumulator;
    return terms_merge(state, later, arena);
}

static void sum_save(const struct accumulator *accumulator, const void *state, struct buffer *out)
{
    (void)accumulator;
    terms_save(state, out);
}

static bool sum_load(const struct accumulator *accumulator, void *state, struct reader *reader,
                     struct arena *arena)
{
    (void)accumulator;
    return terms_load(state, reader, arena);
}

const struct accumulator_type summing_accumulator = {
    sizeof(struct term), sum_add, sum_add_all, sum_merge, sum_save, sum_load, sum_finish,
};
