#include "version.h"

#include <string.h>

#define DIGITS "0123456789"
#define IDENTIFIER DIGITS "-abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool has_leading_zero(const char *at, size_t size)
{
    return size > 1 && at[0] == '0' && strspn(at, DIGITS) >= size;
}

/* Steps over parts made of `letters` and joined by dots. Returns how many, or 0 if one is bad. */
static int skip_parts(const char **at, const char *letters, bool zeros_allowed)
{
    for (int count = 1;; count++, ++*at) {
        size_t size = strspn(*at, letters);
        if (size == 0 || (!zeros_allowed && has_leading_zero(*at, size)))
            return 0;
        *at += size;
        if (**at != '.')
            return count;
    }
}

static bool skip_suffix(const char **at, char mark)
{
    if (**at != mark)
        return true;
    ++*at;
    return skip_parts(at, IDENTIFIER, mark == '+') > 0;
}

bool grid_version_valid(const char *version)
{
    const char *at = version;
    return skip_parts(&at, DIGITS, false) == 3 && skip_suffix(&at, '-') && skip_suffix(&at, '+') &&
           *at == '\0' && at - version <= GRID_VERSION_MAX;
}

/* Numbers go by value, however long, and come before words. */
static int compare_part(const char **a, const char **b, const char *letters)
{
    size_t a_size = strspn(*a, letters), b_size = strspn(*b, letters);
    bool a_number = strspn(*a, DIGITS) == a_size, b_number = strspn(*b, DIGITS) == b_size;
    int by_size = (a_size > b_size) - (a_size < b_size);
    int by_text = memcmp(*a, *b, a_size < b_size ? a_size : b_size);
    *a += a_size;
    *b += b_size;
    if (a_number != b_number)
        return b_number - a_number;
    return (a_number && by_size) || !by_text ? by_size : by_text;
}

static int compare_parts(const char **a, const char **b, const char *letters)
{
    for (;; ++*a, ++*b) {
        int order = compare_part(a, b, letters);
        if (order != 0 || **a != '.' || **b != '.')
            return order ? order : (**a == '.') - (**b == '.');
    }
}

int grid_version_compare(const char *a, const char *b)
{
    int order = compare_parts(&a, &b, DIGITS);
    if (order != 0 || *a != '-' || *b != '-')
        return order ? order : (*b == '-') - (*a == '-'); /* a release follows its prereleases */
    a++;
    b++;
    return compare_parts(&a, &b, IDENTIFIER);
}
