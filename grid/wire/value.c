#include "value.h"

#include "base/text.h"
#include "ndarray.h"

enum { NAME_SHOWN = 64 };

grid_value_vetting *_Atomic grid_value_vetter;

void grid_value_path_print(struct grid_buffer *out, const struct grid_value_path *path)
{
    grid_buffer_printf(out, path->steps[path->depth - 1].name ? "the field \"" : "the item \"");
    for (size_t i = 0; i < path->depth; i++) {
        const char *name = path->steps[i].name;
        if (name) {
            grid_buffer_append(out, grid_bytes_of(".", i > 0));
            grid_text_escape(out, grid_bytes_of(name, strnlen(name, NAME_SHOWN)), "");
        } else {
            grid_buffer_printf(out, "[%zu]", path->steps[i].place);
        }
    }
    grid_buffer_printf(out, "\"");
}

enum grid_status grid_value_fail_nameless(void)
{
    return grid_fail(GRID_ERR_INVALID, "a field has no name: make it with grid_field");
}

enum grid_status grid_value_fail_deep(void)
{
    return grid_fail(GRID_ERR_LIMIT, "a value is nested deeper than the limit of %d",
                     GRID_VALUE_DEPTH_MAX);
}

enum grid_status grid_value_fail_many(void)
{
    return grid_fail(GRID_ERR_LIMIT, "a value has too many items, over the limit of %zu",
                     GRID_VALUE_ITEMS_MAX);
}

enum grid_status grid_value_fail_malformed(void)
{
    return grid_fail(GRID_ERR_INVALID, "a value is malformed");
}

static inline uint8_t *write_scalar(uint8_t *at, const struct grid_value *value)
{
    if (value->kind == GRID_VALUE_F64)
        return grid_cbor_write_f64(at, value->as.f64);
    if (value->kind == GRID_VALUE_I64)
        return grid_cbor_write_i64(at, value->as.i64);
    *at = value->kind != GRID_VALUE_BOOL ? GRID_CBOR_NULL
          : value->as.i64                ? GRID_CBOR_TRUE
                                         : GRID_CBOR_FALSE;
    return at + 1;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by GRID_VALUE_DEPTH_MAX */
static enum grid_status put_compound(struct grid_encoder *encoder, const struct grid_value *value,
                                     int depth);

__attribute__((always_inline)) static inline enum grid_status
put(struct grid_encoder *encoder, const struct grid_value *value, int depth)
{
    uint8_t *at;
    if (value->kind < GRID_VALUE_STR) {
        GRID_TRY(grid_encoder_reserve(encoder, 0, &at));
        return grid_encoder_commit(encoder, write_scalar(at, value));
    }
    if (grid_encoder_is_gone(encoder, value->as.data) &&
        (value->size > 0 || value->kind == GRID_VALUE_NDARRAY))
        return grid_encoder_fail_gone();
    return value->kind == GRID_VALUE_STR ? grid_encoder_put_text(encoder, grid_value_bytes(*value))
                                         : put_compound(encoder, value, depth);
}

static enum grid_status put_rows(struct grid_encoder *encoder, const struct grid_ndarray *array,
                                 size_t axis, size_t *place, int depth)
{
    struct grid_value element;
    if (axis == array->ndim) {
        GRID_TRY(grid_ndarray_element(array, (*place)++, &element));
        return put(encoder, &element, depth);
    }
    GRID_TRY(grid_encoder_put_list(encoder, GRID_MAJOR_ARRAY, array->shape[axis], depth));
    for (size_t i = 0; i < array->shape[axis]; i++)
        GRID_TRY(put_rows(encoder, array, axis + 1, place, depth + 1));
    return GRID_OK;
}

static enum grid_status put_items(struct grid_encoder *encoder, const struct grid_value *list,
                                  int depth)
{
    const struct grid_value *items = list->as.items;
    bool is_object = list->kind == GRID_VALUE_OBJECT;
    size_t count = list->size;
    GRID_TRY(grid_encoder_put_list(encoder, is_object ? GRID_MAJOR_OBJECT : GRID_MAJOR_ARRAY, count,
                                   depth));
    for (size_t i = 0; i < count; i++) {
        if (is_object && !items[i].name)
            return grid_value_fail_nameless();
        if (is_object && grid_encoder_is_gone(encoder, items[i].name))
            return grid_encoder_fail_gone();
        if (is_object)
            GRID_TRY(grid_encoder_put_text(encoder, grid_bytes_text(items[i].name)));
        GRID_TRY(put(encoder, &items[i], depth + 1));
    }
    return GRID_OK;
}

static enum grid_status put_compound(struct grid_encoder *encoder, const struct grid_value *value,
                                     int depth)
{
    if (value->kind == GRID_VALUE_BYTES)
        return grid_encoder_put_bytes(encoder, grid_value_bytes(*value));
    if (grid_value_has_items_(*value))
        return put_items(encoder, value, depth);
    if (value->kind != GRID_VALUE_NDARRAY)
        return grid_value_fail_malformed();
    if (!encoder->lists_ndarrays)
        return grid_encoder_put_ndarray(encoder, value->as.ndarray);
    GRID_TRY(grid_ndarray_check(value->as.ndarray));
    return put_rows(encoder, value->as.ndarray, 0, &(size_t){0}, depth);
}
/* NOLINTEND(misc-no-recursion) */

enum grid_status grid_encoder_put_value(struct grid_encoder *encoder, struct grid_value value)
{
    grid_encoder_begin(encoder);
    GRID_TRY(grid_value_vet(&value));
    GRID_TRY(put(encoder, &value, 0));
    return grid_encoder_check(encoder, 0);
}

enum grid_status grid_value_encode(struct grid_buffer *out, struct grid_value value,
                                   const char *what, size_t limit)
{
    return grid_encoder_put_value(&(struct grid_encoder){out, what, limit}, value);
}

enum grid_status grid_tuple_encode(struct grid_buffer *out, struct grid_value value,
                                   const char *what, size_t limit)
{
    return grid_encoder_put_value(&(struct grid_encoder){out, what, limit, .lists_ndarrays = true},
                                  value);
}
