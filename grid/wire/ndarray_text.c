/* Arrays as people type and read them. A complex number is a pair, and a uint64 that is too large
 * for a value is text. */
#include "ndarray.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cbor.h"
#include "json.h"
#include "scalar.h"

/* The bits of the nearest float16. Its smallest numbers all have one exponent. */
static uint64_t half_of(double real)
{
    uint64_t sign = signbit(real) ? 0x8000 : 0;
    int exponent = -13;
    if (!(fabs(real) < 65520))
        return sign | (isnan(real) ? 0x7e00 : 0x7c00);
    if (fabs(real) >= 0x1p-14)
        frexp(real, &exponent);
    return sign | (((uint64_t)(exponent + 13) << 10) +
                   (uint64_t)nearbyint(ldexp(fabs(real), 11 - exponent)));
}

static uint64_t bits_of(double real, size_t size)
{
    uint64_t bits = 0;
    float single = (float)real;
    if (size == 2)
        return half_of(real);
    memcpy(&bits, size == sizeof single ? (void *)&single : &real, size);
    return bits;
}

/* The same memory, with each complex number as two floats in one more dimension. */
static enum grid_dtype part_of(enum grid_dtype dtype)
{
    return dtype == GRID_DTYPE_C64    ? GRID_DTYPE_F32
           : dtype == GRID_DTYPE_C128 ? GRID_DTYPE_F64
                                      : dtype;
}

/* Reading */

static bool convert(struct grid_value number, enum grid_dtype dtype, uint64_t *bits)
{
    size_t size = grid_dtype_size(dtype), unused_bits = 64 - 8 * size;
    bool is_whole = number.kind == GRID_VALUE_I64;
    union grid_scalar large = {0};
    *bits = (uint64_t)number.as.i64;
    switch (grid_dtype_kind(dtype)) {
    case 'b':
        return number.kind == GRID_VALUE_BOOL;
    case 'f':
        *bits = bits_of(grid_value_f64(number), size);
        return (is_whole || number.kind == GRID_VALUE_F64) &&
               !isfinite(grid_real_of_bits(*bits, size)) == !isfinite(grid_value_f64(number));
    case 'i':
        return is_whole && (int64_t)(*bits << unused_bits) >> unused_bits == number.as.i64;
    default:
        if (dtype != GRID_DTYPE_U64 || is_whole)
            return is_whole && number.as.i64 >= 0 && *bits <= UINT64_MAX >> unused_bits;
        grid_scalar_parse(grid_value_str(number), GRID_U64, &large);
        *bits = large.u64;
        return large.u64 > INT64_MAX && !grid_scalar_parse(number.as.data, GRID_U64, &large);
    }
}

struct gatherer {
    struct grid_ndarray *array;
    struct grid_buffer *memory; /* or NULL, while it only looks at the kinds */
    unsigned kinds;             /* a bit for each grid_value_kind */
    size_t count;
};

static enum grid_status add(struct gatherer *gatherer, struct grid_value number)
{
    enum grid_dtype dtype = gatherer->array->dtype;
    uint64_t bits;
    gatherer->kinds |= 1U << number.kind;
    if (!gatherer->memory)
        return GRID_OK;
    gatherer->count++;
    if (!convert(number, dtype, &bits))
        return dtype == GRID_DTYPE_BOOL
                   ? grid_fail(GRID_ERR_INVALID, "item %zu is no bool", gatherer->count)
                   : grid_fail(GRID_ERR_INVALID, "item %zu is no %c%zu", gatherer->count,
                               grid_dtype_kind(dtype), 8 * grid_dtype_size(dtype));
    grid_buffer_append(gatherer->memory, grid_bytes_of(&bits, grid_dtype_size(dtype)));
    return GRID_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by GRID_NDIM_MAX */
static enum grid_status add_lists(struct gatherer *gatherer, struct grid_value value, size_t depth)
{
    const struct grid_ndarray *array = gatherer->array;
    if (depth == array->ndim)
        return add(gatherer, value);
    if (value.kind != GRID_VALUE_ARRAY || value.size != array->shape[depth])
        return grid_fail(
            GRID_ERR_INVALID,
            "an array's rows must be alike, and one is no list of %zu, as the first is",
            array->shape[depth]);
    for (size_t i = 0; i < value.size; i++)
        GRID_TRY(add_lists(gatherer, value.as.items[i], depth + 1));
    return GRID_OK;
}

static enum grid_status add_elements(struct gatherer *gatherer, const struct grid_ndarray *from)
{
    for (size_t i = 0, count = grid_ndarray_count(*from); i < count; i++) {
        struct grid_value element;
        GRID_TRY(grid_ndarray_element(from, i, &element));
        GRID_TRY(add(gatherer, element));
    }
    return GRID_OK;
}

/* The first item at each depth gives the shape. */
static enum grid_status find_form(struct grid_value lists, struct grid_ndarray *array)
{
    struct gatherer survey = {array};
    for (struct grid_value first = lists;
         first.kind == GRID_VALUE_ARRAY && array->ndim < GRID_NDIM_MAX;
         first = grid_value_at(first, 0))
        array->shape[array->ndim++] = first.size;
    if (array->dtype)
        return GRID_OK;
    GRID_TRY(add_lists(&survey, lists, 0));
    array->dtype = survey.kinds == 1U << GRID_VALUE_BOOL  ? GRID_DTYPE_BOOL
                   : survey.kinds == 1U << GRID_VALUE_I64 ? GRID_DTYPE_I64
                   : (survey.kinds & ~(1U << GRID_VALUE_I64)) == 1U << GRID_VALUE_STR
                       ? GRID_DTYPE_U64
                       : GRID_DTYPE_F64;
    return GRID_OK;
}

enum grid_status grid_ndarray_gather(struct grid_value lists, enum grid_dtype dtype,
                                     struct grid_buffer *memory, struct grid_ndarray *array)
{
    struct gatherer gatherer = {array, memory};
    bool is_ndarray = lists.kind == GRID_VALUE_NDARRAY;
    *array = is_ndarray ? *lists.as.ndarray : (struct grid_ndarray){0};
    if (is_ndarray && (!dtype || dtype == array->dtype))
        return GRID_OK;
    if (lists.kind != GRID_VALUE_ARRAY && !is_ndarray &&
        (lists.kind == GRID_VALUE_NULL || lists.kind > GRID_VALUE_STR))
        return grid_fail(GRID_ERR_INVALID, "expected an array of numbers, such as [1, 2, 3]");
    array->dtype = dtype;
    grid_buffer_clear(memory);
    if (!is_ndarray)
        GRID_TRY(find_form(lists, array));
    GRID_TRY(is_ndarray ? add_elements(&gatherer, lists.as.ndarray)
                        : add_lists(&gatherer, lists, 0));
    array->data = grid_buffer_text(memory);
    return grid_buffer_status(memory);
}

static enum grid_status read_dtype(struct grid_value name, enum grid_dtype *dtype)
{
    for (*dtype = GRID_DTYPE_C128; *dtype; --*dtype)
        if (strcmp(grid_value_str(name), grid_dtype_name(*dtype)) == 0)
            return GRID_OK;
    return name.kind == GRID_VALUE_NULL
               ? GRID_OK
               : grid_fail(GRID_ERR_INVALID,
                           "an array's dtype is one of bool, int8 to int64, uint8 to uint64, "
                           "float16 to float64, complex64 and complex128");
}

static enum grid_status reshape(struct grid_ndarray *array, struct grid_value shape)
{
    size_t count = grid_ndarray_count(*array);
    bool is_sound = shape.kind == GRID_VALUE_ARRAY && shape.size <= GRID_NDIM_MAX;
    for (array->ndim = 0; is_sound && array->ndim < shape.size; array->ndim++) {
        struct grid_value length = shape.as.items[array->ndim];
        array->shape[array->ndim] = (size_t)length.as.i64;
        is_sound = length.kind == GRID_VALUE_I64;
    }
    return is_sound && grid_ndarray_has_form(array) && grid_ndarray_count(*array) == count
               ? GRID_OK
               : grid_fail(GRID_ERR_INVALID,
                           "an array's shape must be a list of lengths that holds its %zu items",
                           count);
}

enum grid_status grid_ndarray_from_fields(struct grid_value fields, struct grid_buffer *memory,
                                          struct grid_ndarray *array)
{
    struct grid_value name = grid_value_get(fields, "dtype"), data = grid_value_get(fields, "data"),
                      shape = grid_value_get(fields, "shape");
    enum grid_dtype dtype;
    if (data.kind == GRID_VALUE_NULL || data.kind == GRID_VALUE_NDARRAY ||
        fields.size != 1U + (name.kind != GRID_VALUE_NULL) + (shape.kind != GRID_VALUE_NULL))
        return grid_fail(
            GRID_ERR_INVALID,
            "$ndarray takes an object of \"data\", and perhaps \"dtype\" and \"shape\"");
    GRID_TRY(read_dtype(name, &dtype));
    GRID_TRY(grid_ndarray_gather(data, part_of(dtype), memory, array));
    if (dtype != part_of(dtype)) {
        if (grid_ndarray_count(*array) > 0 &&
            (array->ndim == 0 || array->shape[--array->ndim] != 2))
            return grid_fail(GRID_ERR_INVALID, "a complex number is a pair, such as [1.5, -2]");
        array->dtype = dtype;
    }
    return shape.kind == GRID_VALUE_NULL ? GRID_OK : reshape(array, shape);
}

/* Printing */

/* The f64 with the fewest digits that read back as this narrower float, by way of an f64 as JSON
 * does. */
static double shorten(double real, size_t size)
{
    char text[24];
    for (int digits = 1; size < sizeof real && isfinite(real) && digits <= FLT_DECIMAL_DIG;
         digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if (bits_of(strtod(text, NULL), size) == bits_of(real, size))
            return strtod(text, NULL);
    }
    return real;
}

static void print_number(struct grid_buffer *out, const struct grid_ndarray *array, size_t place)
{
    struct grid_value number;
    uint64_t large;
    if (grid_ndarray_element(array, place, &number) != GRID_OK) {
        memcpy(&large, (const char *)array->data + place * sizeof large, sizeof large);
        grid_buffer_printf(out, "\"%" PRIu64 "\"", large);
        return;
    }
    if (number.kind == GRID_VALUE_F64)
        number.as.f64 = shorten(number.as.f64, grid_dtype_size(array->dtype));
    grid_json_print(out, number);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by GRID_NDIM_MAX */
static void print_rows(struct grid_buffer *out, const struct grid_ndarray *array, size_t depth,
                       size_t *place)
{
    if (depth == array->ndim) {
        print_number(out, array, (*place)++);
        return;
    }
    grid_buffer_append(out, grid_bytes_text("["));
    for (size_t i = 0; i < array->shape[depth]; i++) {
        grid_buffer_append(out, grid_bytes_of(",", i > 0));
        print_rows(out, array, depth + 1, place);
    }
    grid_buffer_append(out, grid_bytes_text("]"));
}

void grid_ndarray_print_fields(struct grid_buffer *out, const struct grid_ndarray *array)
{
    enum grid_dtype part = part_of(array->dtype);
    const struct grid_ndarray flat = {
        part, part == array->dtype ? 1 : 2, {grid_ndarray_count(*array), 2}, array->data};
    grid_buffer_printf(out, "{\"dtype\":\"%s\",\"shape\":[", grid_dtype_name(array->dtype));
    for (size_t i = 0; i < array->ndim; i++)
        grid_buffer_printf(out, "%s%zu", i > 0 ? "," : "", array->shape[i]);
    grid_buffer_printf(out, "],\"data\":");
    print_rows(out, &flat, 0, &(size_t){0});
    grid_buffer_printf(out, "}");
}

/* Lists could not tell a pair from a row, nor keep the shape of what is empty. */
void grid_ndarray_print_lists(struct grid_buffer *out, const struct grid_ndarray *array)
{
    if (array->dtype != part_of(array->dtype) ||
        (array->ndim > 1 && grid_ndarray_count(*array) == 0))
        grid_json_print(out, grid_ndarray_as_value(array));
    else
        print_rows(out, array, 0, &(size_t){0});
}
