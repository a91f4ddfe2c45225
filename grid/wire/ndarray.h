/* Arrays with a dtype and a shape: on the wire, as JSON, and as NumPy's .npy files. */
#pragma once

#include <grid/value.h>

#include "base/buffer.h"
#include "base/cursor.h"

enum { GRID_NDARRAY_ALIGNMENT = 16, GRID_NDARRAY_HEAD_MAX = 48 + 9 * GRID_NDIM_MAX };

static inline bool grid_ndarray_is_aligned(const struct grid_ndarray *array)
{
    return (uintptr_t)array->data % GRID_NDARRAY_ALIGNMENT == 0;
}

static inline struct grid_bytes grid_ndarray_bytes(const struct grid_ndarray *array)
{
    return grid_bytes_of(array->data, grid_ndarray_count(*array) * grid_dtype_size(array->dtype));
}

/* The value borrows the struct, and what that points to. */
static inline struct grid_value grid_ndarray_as_value(const struct grid_ndarray *array)
{
    return grid_value_of_(GRID_VALUE_NDARRAY, array, array->ndim > 0 ? array->shape[0] : 0);
}

/* On the wire (ndarray.c) */

/* Whether its dtype and shape are those of an array that could exist. */
bool grid_ndarray_has_form(const struct grid_ndarray *array);

/* For one that a user has filled in. The functions below take only those that pass. */
enum grid_status grid_ndarray_check(const struct grid_ndarray *array);

/* Writes all that comes before the elements, and returns its size. `offset` is where the head lies
 * in its argument or result, from whose start the elements are aligned. */
size_t grid_ndarray_head(uint8_t head[GRID_NDARRAY_HEAD_MAX], const struct grid_ndarray *array,
                         size_t offset);

/* Reads what follows a GRID_TOKEN_NDARRAY, or fails the cursor. The elements stay in place. */
bool grid_ndarray_read(struct grid_cursor *cursor, struct grid_ndarray *array);

/* The same for a whole argument or result. */
enum grid_status grid_ndarray_view(struct grid_bytes encoded, struct grid_ndarray *array);

/* The element at that place in C order, as a bool, i64 or f64. It fails on one that is complex, or
 * is too large for an i64. */
enum grid_status grid_ndarray_element(const struct grid_ndarray *array, size_t place,
                                      struct grid_value *element);

/* By NumPy's letter for a kind, which is one of "biufc", and a size. Zero if there is none. */
enum grid_dtype grid_dtype_find(char kind, size_t size);
char grid_dtype_kind(enum grid_dtype dtype);

/* As JSON (ndarray_text.c) */

/* Gathers nested lists of numbers, or converts another array. With no dtype, the elements choose
 * it. They replace what `memory` held, unless they can stay where they are. */
enum grid_status grid_ndarray_gather(struct grid_value lists, enum grid_dtype dtype,
                                     struct grid_buffer *memory, struct grid_ndarray *array);

/* The same for an object of "data", and perhaps "dtype" and "shape". */
enum grid_status grid_ndarray_from_fields(struct grid_value fields, struct grid_buffer *memory,
                                          struct grid_ndarray *array);

void grid_ndarray_print_lists(struct grid_buffer *out, const struct grid_ndarray *array);
void grid_ndarray_print_fields(struct grid_buffer *out, const struct grid_ndarray *array);

/* As files (npy.c) */

bool grid_npy_is_name(struct grid_bytes path);
bool grid_npy_is_file(struct grid_bytes contents);

/* The elements stay in the file's contents, or go to `memory` if they must be put in order. */
enum grid_status grid_npy_read(struct grid_bytes contents, struct grid_buffer *memory,
                               struct grid_ndarray *array);
enum grid_status grid_npy_write(struct grid_buffer *out, const struct grid_ndarray *array);
