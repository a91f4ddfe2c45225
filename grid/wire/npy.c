/* NumPy's .npy files: a mark, a version, the size of a header, the header, and the elements. The
 * header is a dict in Python's syntax. */
#include "ndarray.h"

#include <stdlib.h>
#include <strings.h>

#define MARK "\x93NUMPY"
#define SUFFIX ".npy"

enum { HEADER_MAX = 4096, HEADER_ALIGNMENT = 64 };

struct layout {
    bool is_big_endian, is_fortran;
};

bool grid_npy_is_name(struct grid_bytes path)
{
    return path.size > strlen(SUFFIX) &&
           strncasecmp((const char *)path.data + path.size - strlen(SUFFIX), SUFFIX,
                       strlen(SUFFIX)) == 0;
}

bool grid_npy_is_file(struct grid_bytes contents)
{
    return grid_bytes_skip(&contents, MARK);
}

static enum grid_status fail_header(void)
{
    return grid_fail(GRID_ERR_INVALID, "the .npy file's header is malformed");
}

/* What follows the key's colon, or else an empty text. */
static const char *find_entry(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static enum grid_status read_shape(const char *at, struct grid_ndarray *array)
{
    if (*at++ != '(')
        return fail_header();
    for (char *end; *(at += strspn(at, ", L")) != ')'; at = end) {
        if (array->ndim == GRID_NDIM_MAX)
            return grid_fail(GRID_ERR_LIMIT, "an array may have %d dimensions at most",
                             GRID_NDIM_MAX);
        array->shape[array->ndim++] = strtoull(at, &end, 10);
        if (end == at)
            return fail_header();
    }
    return grid_ndarray_has_form(array) ? GRID_OK : fail_header();
}

static enum grid_status read_header(const char *header, struct grid_ndarray *array,
                                    struct layout *layout)
{
    const char *dtype = find_entry(header, "descr"), *order = find_entry(header, "fortran_order");
    if (!dtype[0] || !dtype[1] || (*order != 'T' && *order != 'F'))
        return fail_header();
    *layout = (struct layout){dtype[0] == '>', *order == 'T'};
    *array = (struct grid_ndarray){grid_dtype_find(dtype[1], strtoull(dtype + 2, NULL, 10))};
    if (!array->dtype)
        return grid_fail(GRID_ERR_INVALID,
                         "the .npy file's dtype is not bool, an integer, a float of up to 64 bits "
                         "or a complex of those: convert it with astype()");
    return read_shape(find_entry(header, "shape"), array);
}

/* Where the element at this place in C order lies in Fortran's. */
static size_t transposed(const struct grid_ndarray *array, size_t place)
{
    size_t found = 0;
    for (size_t i = array->ndim; i-- > 0; place /= array->shape[i])
        found = found * array->shape[i] + place % array->shape[i];
    return found;
}

static enum grid_status put_in_order(struct grid_ndarray *array, struct layout layout,
                                     struct grid_buffer *memory)
{
    size_t size = grid_dtype_size(array->dtype), count = grid_ndarray_count(*array);
    size_t number_size = grid_dtype_kind(array->dtype) == 'c' ? size / 2 : size;
    size_t flip = layout.is_big_endian ? number_size - 1 : 0;
    grid_buffer_clear(memory);
    uint8_t *to = grid_buffer_reserve(memory, count * size);
    if (!to)
        return grid_fail_memory();
    for (size_t i = 0; i < count; i++) {
        const uint8_t *from =
            (const uint8_t *)array->data + size * (layout.is_fortran ? transposed(array, i) : i);
        for (size_t byte = 0; byte < size; byte++)
            to[i * size + byte] = from[byte ^ flip];
    }
    array->data = to;
    return GRID_OK;
}

enum grid_status grid_npy_read(struct grid_bytes contents, struct grid_buffer *memory,
                               struct grid_ndarray *array)
{
    grid_bytes_skip(&contents, MARK);
    struct grid_cursor cursor = grid_cursor_over(contents);
    uint8_t major_version = (uint8_t)grid_cursor_fixed(&cursor, 2);
    struct grid_bytes text =
        grid_cursor_take(&cursor, grid_cursor_fixed(&cursor, major_version == 1 ? 2 : 4));
    char header[HEADER_MAX];
    struct layout layout = {0};
    if (cursor.failed || !grid_bytes_to_text(text, header, sizeof header))
        return fail_header();
    GRID_TRY(read_header(header, array, &layout));
    array->data = cursor.at;
    if (cursor.left != grid_ndarray_bytes(array).size)
        return grid_fail(GRID_ERR_INVALID,
                         "the .npy file has %zu bytes of elements, and its shape takes %zu",
                         cursor.left, grid_ndarray_bytes(array).size);
    return layout.is_big_endian || layout.is_fortran ? put_in_order(array, layout, memory)
                                                     : GRID_OK;
}

enum grid_status grid_npy_write(struct grid_buffer *out, const struct grid_ndarray *array)
{
    static const char start[] = MARK "\1\0";
    struct grid_buffer header = {0};
    grid_buffer_printf(&header, "{'descr': '<%c%zu', 'fortran_order': False, 'shape': (",
                       grid_dtype_kind(array->dtype), grid_dtype_size(array->dtype));
    for (size_t i = 0; i < array->ndim; i++)
        grid_buffer_printf(&header, "%zu, ", array->shape[i]);
    uint16_t size;
    size_t unpadded = strlen(MARK) + 2 + sizeof size + header.end + strlen(")}\n");
    grid_buffer_printf(&header, ")}%*s\n", (int)(-unpadded % HEADER_ALIGNMENT), "");
    size = (uint16_t)header.end;
    grid_buffer_append(out, grid_bytes_of(start, sizeof start - 1));
    grid_buffer_append(out, grid_bytes_of(&size, sizeof size));
    grid_buffer_append(out, grid_buffer_bytes(&header));
    grid_buffer_append(out, grid_ndarray_bytes(array));
    out->failed |= header.failed;
    grid_buffer_fini(&header);
    return grid_buffer_status(out);
}
