#include "units.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

struct unit {
    const char *name;
    uint64_t factor;
};

/* Each list rises to its largest unit. Spellings after that are read but never written. */
static const struct unit counts[] = {{"", 1}, {0}};
static const struct unit durations[] = {{"ms", 1},      {"s", 1000},     {"m", 60000},
                                        {"h", 3600000}, {"d", 86400000}, {0}};
static const struct unit sizes[] = {{"B", 1},
                                    {"KiB", 1 << 10},
                                    {"MiB", 1 << 20},
                                    {"GiB", 1 << 30},
                                    {"TiB", 1ULL << 40},
                                    {"", 1},
                                    {"K", 1 << 10},
                                    {"M", 1 << 20},
                                    {"G", 1 << 30},
                                    {"kB", 1000},
                                    {"MB", 1000000ULL},
                                    {"GB", 1000000000},
                                    {0}};

/* Reads digits into `number`, multiplying `scale` by ten for each. False on overflow or none. */
static bool read_digits(const char **text, uint64_t *number, uint64_t *scale)
{
    const char *start = *text;
    for (; **text >= '0' && **text <= '9'; ++*text) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, **text - '0', number) ||
            (scale && __builtin_mul_overflow(*scale, 10, scale)))
            return false;
    }
    return *text > start;
}

static bool parse(const char *text, const struct unit *units, uint64_t *value)
{
    uint64_t number = 0, scale = 1;
    if (!read_digits(&text, &number, NULL))
        return false;
    if (*text == '.') {
        text++;
        if (!read_digits(&text, &number, &scale))
            return false;
    }
    text += *text == ' ';
    while (units->name && strcasecmp(text, units->name) != 0)
        units++;
    if (!units->name || __builtin_mul_overflow(number, units->factor, &number))
        return false;
    if (units->factor == 1 && number % scale != 0)
        return false;
    *value = number / scale + (number % scale != 0); /* up, so that a small limit is not none */
    return true;
}

enum grid_status grid_count_parse(const char *text, uint64_t *count)
{
    if (parse(text, counts, count) && !strchr(text, '.'))
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID, "expected a whole number such as 4");
}

enum grid_status grid_duration_parse(const char *text, uint64_t *ms)
{
    if (parse(strcmp(text, "0") == 0 ? "0s" : text, durations, ms))
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID, "expected a duration such as 500ms, 30s or 5m");
}

enum grid_status grid_size_parse(const char *text, uint64_t *size)
{
    if (parse(text, sizes, size))
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID, "expected a size such as 64KiB or 1MiB");
}

static struct grid_word format(uint64_t value, const struct unit *unit)
{
    while (unit[1].factor > unit->factor && value >= unit[1].factor)
        unit++;
    struct grid_word word;
    if (value % unit->factor == 0)
        snprintf(word.text, sizeof word.text, "%" PRIu64 "%s", value / unit->factor, unit->name);
    else
        snprintf(word.text, sizeof word.text, "%.1f%s", (double)value / (double)unit->factor,
                 unit->name);
    return word;
}

struct grid_word grid_duration_text(uint64_t ms)
{
    return format(ms, durations);
}

struct grid_word grid_size_text(uint64_t size)
{
    return format(size, sizes);
}

struct grid_word grid_time_text(uint64_t seconds)
{
    struct grid_word word = {""};
    time_t time = (time_t)seconds;
    struct tm parts;
    if (gmtime_r(&time, &parts))
        strftime(word.text, sizeof word.text, "%FT%TZ", &parts);
    return word;
}
