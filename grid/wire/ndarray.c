/* An array is a tag on the list [dtype, shape, padding, elements]. */
#include "ndarray.h"

#include <assert.h>
#include <inttypes.h>

#include "cbor.h"

enum { PART_COUNT = 4 };

char grid_dtype_kind(enum grid_dtype dtype)
{
    return grid_dtype_name(dtype)[0];
}

enum grid_dtype grid_dtype_find(char kind, size_t size)
{
    for (enum grid_dtype dtype = GRID_DTYPE_BOOL; dtype <= GRID_DTYPE_C128; dtype++)
        if (grid_dtype_size(dtype) == size && grid_dtype_kind(dtype) == kind)
            return dtype;
    return 0;
}

/* As in NumPy, an empty array's other dimensions must not overflow either. */
bool grid_ndarray_has_form(const struct grid_ndarray *array)
{
    size_t size = grid_dtype_size(array->dtype);
    bool fits = size > 0 && array->ndim <= GRID_NDIM_MAX;
    for (size_t i = 0; fits && i < array->ndim; i++)
        fits = !__builtin_mul_overflow(size, GRID_MAX(array->shape[i], 1), &size);
    return fits && size <= PTRDIFF_MAX;
}

enum grid_status grid_ndarray_check(const struct grid_ndarray *array)
{
    if (grid_dtype_size(array->dtype) == 0)
        return grid_fail(GRID_ERR_INVALID,
                         "an array's dtype is %d: expected a GRID_DTYPE_ constant",
                         (int)array->dtype);
    if (array->ndim > GRID_NDIM_MAX)
        return grid_fail(GRID_ERR_LIMIT, "an array has %u dimensions, over the limit of %d",
                         array->ndim, GRID_NDIM_MAX);
    if (!grid_ndarray_has_form(array))
        return grid_fail(GRID_ERR_LIMIT, "an array's shape is larger than any memory");
    if (!array->data && grid_ndarray_count(*array) > 0)
        return grid_fail(GRID_ERR_INVALID, "an array of %zu items has NULL for its data",
                         grid_ndarray_count(*array));
    return GRID_OK;
}

size_t grid_ndarray_head(uint8_t head[GRID_NDARRAY_HEAD_MAX], const struct grid_ndarray *array,
                         size_t offset)
{
    uint8_t *at = grid_cbor_write_head(head, GRID_MAJOR_TAG, GRID_NDARRAY_TAG);
    at = grid_cbor_write_head(at, GRID_MAJOR_ARRAY, PART_COUNT);
    at = grid_cbor_write_head(at, GRID_MAJOR_UNSIGNED, array->dtype);
    at = grid_cbor_write_head(at, GRID_MAJOR_ARRAY, array->ndim);
    for (size_t i = 0; i < array->ndim; i++)
        at = grid_cbor_write_head(at, GRID_MAJOR_UNSIGNED, array->shape[i]);

    size_t size = grid_ndarray_bytes(array).size;
    size_t unpadded = (size_t)(grid_cbor_write_head(at + 1, GRID_MAJOR_BYTES, size) - head);
    size_t padding = -(offset + unpadded) % GRID_NDARRAY_ALIGNMENT;
    at = grid_cbor_write_head(at, GRID_MAJOR_BYTES, padding);
    memset(at, 0, padding);
    return (size_t)(grid_cbor_write_head(at + padding, GRID_MAJOR_BYTES, size) - head);
}

static struct grid_token expect(struct grid_cursor *cursor, enum grid_token_kind kind,
                                uint64_t number_max)
{
    struct grid_token token = grid_cbor_next(cursor);
    cursor->failed |= token.kind != kind || token.number > number_max;
    return cursor->failed ? (struct grid_token){GRID_TOKEN_INVALID} : token;
}

bool grid_ndarray_read(struct grid_cursor *cursor, struct grid_ndarray *array)
{
    uint64_t part_count = expect(cursor, GRID_TOKEN_ARRAY, PART_COUNT).number;
    *array = (struct grid_ndarray){
        (enum grid_dtype)expect(cursor, GRID_TOKEN_UNSIGNED, GRID_DTYPE_C128).number};
    array->ndim = (unsigned)expect(cursor, GRID_TOKEN_ARRAY, GRID_NDIM_MAX).number;
    for (size_t i = 0; i < array->ndim; i++)
        array->shape[i] = expect(cursor, GRID_TOKEN_UNSIGNED, SIZE_MAX).number;
    expect(cursor, GRID_TOKEN_BYTES, SIZE_MAX);
    struct grid_bytes elements = expect(cursor, GRID_TOKEN_BYTES, SIZE_MAX).text;
    array->data = elements.data;
    cursor->failed |= part_count != PART_COUNT || !grid_ndarray_has_form(array) ||
                      grid_ndarray_bytes(array).size != elements.size;
    return !cursor->failed;
}

enum grid_status grid_ndarray_view(struct grid_bytes encoded, struct grid_ndarray *array)
{
    struct grid_cursor cursor = grid_cursor_over(encoded);
    expect(&cursor, GRID_TOKEN_NDARRAY, UINT64_MAX);
    return grid_ndarray_read(&cursor, array) && grid_cursor_done(&cursor)
               ? GRID_OK
               : grid_fail(GRID_ERR_INVALID, "an array is malformed");
}

enum grid_status grid_ndarray_element(const struct grid_ndarray *array, size_t place,
                                      struct grid_value *element)
{
    size_t size = grid_dtype_size(array->dtype), unused_bits = 64 - 8 * size;
    char kind = grid_dtype_kind(array->dtype);
    assert(size > 0);
    if (kind == 'c')
        return grid_fail(GRID_ERR_INVALID, "an array of %s cannot be a list: it is complex",
                         grid_dtype_name(array->dtype));
    uint64_t bits = 0;
    memcpy(&bits, (const char *)array->data + place * size, size);
    if (kind == 'u' && bits > INT64_MAX)
        return grid_fail(GRID_ERR_INVALID,
                         "a value's whole numbers have 64 bits, which %" PRIu64 " exceeds", bits);
    *element = kind == 'b'   ? grid_bool(bits != 0)
               : kind == 'f' ? grid_f64(grid_real_of_bits(bits, size))
               : kind == 'u' ? grid_i64((int64_t)bits)
                             : grid_i64((int64_t)(bits << unused_bits) >> unused_bits);
    return GRID_OK;
}
