#include "value/time_scan.h"

int128 scan_digits(struct reader *text)
{
    int128 number = 0;
    for (; ascii_is_digit(scan_peek(text)); text->next++) {
        if (number <= UINT64_MAX)
            number = number * 10 + (*text->next - '0');
    }
    return number;
}

double scan_fraction(struct reader *text)
{
    if (!scan_byte(text, '.'))
        return 0;
    /* Up to 15 digits both numbers are exact in a double, so the quotient is what strtod gives.
     * Past that, a wider type keeps the error out of all but the rarest last bit. */
    struct slice digits = scan_while(text, ascii_is_digit);
    long double number = 0;
    long double scale = 1;
    for (size_t i = 0; i < MIN(digits.size, 40); i++) {
        number = number * 10 + (digits.data[i] - '0');
        scale *= 10;
    }
    return digits.size <= 15 ? (double)number / (double)scale : (double)(number / scale);
}

bool scan_word(struct reader *text, struct slice word)
{
    if (word.size > reader_left(text))
        return false;
    for (size_t i = 0; i < word.size; i++) {
        if (ascii_lower(text->next[i]) != ascii_lower(word.data[i]))
            return false;
    }
    text->next += word.size;
    return true;
}

bool word_is_among(struct slice word, const char *choices)
{
    while (*choices) {
        size_t i = 0;
        while (i < word.size && choices[i] > ' ' && ascii_lower(word.data[i]) == choices[i])
            i++;
        if (i == word.size && choices[i] <= ' ')
            return true;
        while (choices[i] > ' ')
            i++;
        choices += i + (choices[i] == ' ');
    }
    return false;
}
