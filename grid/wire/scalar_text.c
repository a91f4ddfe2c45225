/* Scalars as people type and read them. */
#include "scalar.h"

#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "json.h"

static bool is_any_of(const char *word, const char *a, const char *b, const char *c)
{
    return strcasecmp(word, a) == 0 || strcasecmp(word, b) == 0 || strcasecmp(word, c) == 0;
}

const char *grid_scalar_parse(const char *word, enum grid_type type, union grid_scalar *scalar)
{
    char *end = NULL;
    errno = 0;
    switch (type) {
    case GRID_I64:
        scalar->i64 = strtoll(word, &end, 10);
        return end > word && !*end && !errno
                   ? NULL
                   : "a whole number from -9223372036854775808 to 9223372036854775807";
    case GRID_U64:
        scalar->u64 = strtoull(word, &end, 10);
        return end > word && !*end && !errno && !strchr(word, '-')
                   ? NULL
                   : "a whole number from 0 to 18446744073709551615";
    case GRID_F64:
        scalar->f64 = strtod(word, &end);
        if (errno && isinf(scalar->f64))
            return "a number within 1.8e308 of zero";
        return end > word && !*end
                   ? NULL
                   : "a number such as 3, -0.5 or 1e-9, with no separator but a point";
    case GRID_BOOL:
        scalar->boolean = is_any_of(word, "true", "yes", "1");
        return scalar->boolean || is_any_of(word, "false", "no", "0") ? NULL : "true or false";
    default:
        scalar->str = word;
        return NULL;
    }
}

static bool reads_back(char *text, size_t capacity, int digits, double value, int rounding)
{
    fesetround(rounding);
    snprintf(text, capacity, "%.*g", digits, value);
    fesetround(FE_TONEAREST);
    return strtod(text, NULL) == value;
}

/* Fifteen digits hold any shorter form, bar the subnormals, and %g drops the zeros that pad it.
 * Above a power of two the gap is twice as wide, so there a form rounded outwards may fit when the
 * nearest one does not. */
static void print_f64(struct grid_buffer *out, double value)
{
    char text[32] = "nan";
    int exponent;
    bool power_of_two = fabs(frexp(value, &exponent)) == 0.5;
    for (int digits = fabs(value) < DBL_MIN ? 1 : DBL_DIG; !isnan(value); digits++) {
        if (reads_back(text, sizeof text, digits, value, FE_TONEAREST) ||
            (power_of_two &&
             reads_back(text, sizeof text, digits, value, value > 0 ? FE_UPWARD : FE_DOWNWARD)))
            break;
    }
    grid_buffer_append(out, grid_bytes_text(text));
}

/* snprintf takes longer over a number than a map does to run a small task. */
static void print_whole(struct grid_buffer *out, uint64_t magnitude, bool is_negative)
{
    char text[24], *end = text + sizeof text, *at = end;
    do
        *--at = (char)('0' + magnitude % 10);
    while ((magnitude /= 10) > 0);
    if (is_negative)
        *--at = '-';
    grid_buffer_append(out, grid_bytes_of(at, (size_t)(end - at)));
}

void grid_scalar_print(struct grid_buffer *out, enum grid_type type, union grid_scalar scalar)
{
    switch (type) {
    case GRID_I64:
        print_whole(out, scalar.i64 < 0 ? -scalar.u64 : scalar.u64, scalar.i64 < 0);
        break;
    case GRID_U64:
        print_whole(out, scalar.u64, false);
        break;
    case GRID_F64:
        print_f64(out, scalar.f64);
        break;
    case GRID_BOOL:
        grid_buffer_append(out, grid_bytes_text(scalar.boolean ? "true" : "false"));
        break;
    case GRID_STR:
        grid_buffer_append(out, grid_bytes_text(scalar.str));
        break;
    default:
        grid_structure_print(out, type, scalar.structure);
    }
}

enum grid_status grid_result_print(struct grid_bytes result, const char *signature,
                                   struct grid_buffer *out)
{
    enum grid_type type = (enum grid_type)signature[0];
    struct grid_holding held = {0};
    union grid_scalar scalar;
    enum grid_status status = grid_result_hold(result, type, &held, &scalar);
    if (status == GRID_OK && type == GRID_VALUE)
        status = grid_json_print(out, *scalar.value);
    else if (status == GRID_OK)
        grid_scalar_print(out, type, scalar);
    if (status == GRID_OK) {
        grid_buffer_append(out, grid_bytes_text(type == GRID_BYTES ? "" : "\n"));
        status = grid_buffer_status(out);
    }
    grid_buffer_fini(&held.memory);
    return status;
}

enum grid_status grid_result_as_body(struct grid_bytes result, const char *signature,
                                     struct grid_buffer *out)
{
    GRID_TRY(grid_structure_check_size(grid_bytes_of(signature, 1), result.size));
    GRID_TRY(grid_result_print(result, signature, out));
    out->end -= signature[0] != GRID_BYTES;
    return GRID_OK;
}
