/* Bytes, arrays and values as people type and read them. */
#include "scalar.h"

#include "json.h"
#include "ndarray.h"

enum { NODE_JSON_MAX = 1 << 20 };

static enum grid_status put_numbers(struct grid_encoder *encoder, enum grid_type type,
                                    struct grid_value value)
{
    struct grid_buffer memory = {0};
    struct grid_ndarray array;
    bool is_flat = type != GRID_NDARRAY && value.kind != GRID_VALUE_NDARRAY;
    if (is_flat && value.kind != GRID_VALUE_ARRAY)
        return grid_fail(GRID_ERR_INVALID, "expected an array of numbers, such as [1, 2, 3]");
    if (is_flat && grid_value_at(value, 0).kind == GRID_VALUE_ARRAY)
        return grid_fail(GRID_ERR_INVALID, "item 1 is no %.3s", grid_type_name(type));
    enum grid_status status = grid_ndarray_gather(value, grid_type_dtype(type), &memory, &array);
    grid_encoder_begin(encoder);
    if (status == GRID_OK)
        status = grid_encoder_put_numbers(encoder, type, &array);
    grid_buffer_fini(&memory);
    return status;
}

enum grid_status grid_structure_parse(struct grid_bytes text, enum grid_type type,
                                      struct grid_buffer *out)
{
    struct grid_encoder encoder = {out, "the value", GRID_ENCODED_MAX};
    struct grid_buffer memory = {0};
    struct grid_ndarray array = {0};
    struct grid_value value;
    enum grid_status status;
    if (type == GRID_BYTES) {
        grid_cbor_put_bytes(out, text);
        return grid_buffer_status(out);
    }
    if (grid_npy_is_file(text)) {
        status = grid_npy_read(text, &memory, &array);
        value = grid_ndarray_as_value(&array);
    } else {
        status = grid_json_parse(text, &memory, &value);
    }
    if (status == GRID_OK)
        status = type == GRID_VALUE ? grid_encoder_put_value(&encoder, value)
                                    : put_numbers(&encoder, type, value);
    grid_buffer_fini(&memory);
    return status;
}

enum grid_status grid_structure_print(struct grid_buffer *out, enum grid_type type,
                                      const union grid_structure *structure)
{
    if (type == GRID_VALUE)
        return grid_json_print(out, structure->value);
    if (type == GRID_BYTES)
        grid_buffer_append(out, structure->bytes);
    else if (type == GRID_NDARRAY)
        grid_ndarray_print_lists(out, &structure->ndarray);
    else
        grid_ndarray_print_lists(
            out, &(struct grid_ndarray){
                     grid_type_dtype(type), 1, {structure->bytes.size}, structure->bytes.data});
    return grid_buffer_status(out);
}

enum grid_status grid_structure_check_size(struct grid_bytes types, size_t size)
{
    for (size_t i = 0; i < types.size; i++) {
        enum grid_type type = (enum grid_type)((const char *)types.data)[i];
        if (grid_type_is_structure(type) && type != GRID_BYTES)
            return grid_check_size("an array or value that a node turns to or from text", size,
                                   NODE_JSON_MAX);
    }
    return GRID_OK;
}
