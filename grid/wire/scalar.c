/* The types, and how a scalar of each is encoded. */
#include "scalar.h"

#include <stdio.h>

#include "ndarray.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays cross the wire as they lie");

static const struct {
    const char *name;
    enum grid_dtype dtype;
} types[128] = {[GRID_I64] = {"i64"},
                [GRID_U64] = {"u64"},
                [GRID_F64] = {"f64"},
                [GRID_BOOL] = {"bool"},
                [GRID_STR] = {"str"},
                [GRID_BYTES] = {"bytes", GRID_DTYPE_U8},
                [GRID_F64S] = {"f64s", GRID_DTYPE_F64},
                [GRID_F32S] = {"f32s", GRID_DTYPE_F32},
                [GRID_I64S] = {"i64s", GRID_DTYPE_I64},
                [GRID_I32S] = {"i32s", GRID_DTYPE_I32},
                [GRID_VALUE] = {"value"},
                [GRID_NDARRAY] = {"array"}};

static bool is_known(enum grid_type type)
{
    return (size_t)type < GRID_COUNT(types) && types[type].name;
}

const char *grid_type_name(enum grid_type type)
{
    return is_known(type) ? types[type].name : "?";
}

enum grid_dtype grid_type_dtype(enum grid_type type)
{
    return is_known(type) ? types[type].dtype : 0;
}

size_t grid_type_item_size(enum grid_type type)
{
    return grid_dtype_size(grid_type_dtype(type));
}

bool grid_type_is_structure(enum grid_type type)
{
    return type == GRID_VALUE || type == GRID_NDARRAY || grid_type_dtype(type);
}

bool grid_type_is_flat(enum grid_type type)
{
    return type != GRID_BYTES && grid_type_dtype(type);
}

bool grid_type_is_numbers(enum grid_type type)
{
    return type == GRID_NDARRAY || grid_type_is_flat(type);
}

bool grid_signature_valid(const char *signature)
{
    size_t size = 0;
    while (is_known((enum grid_type)signature[size]))
        size++;
    return size > 0 && size <= GRID_ARGUMENT_MAX + 1 && signature[size] == '\0';
}

struct grid_signature_text grid_signature_text(const char *signature)
{
    struct grid_signature_text result = {"bytes -> bytes"};
    if (signature[0] == '\0')
        return result;
    char *at = stpcpy(result.text, "(");
    for (size_t i = 1; signature[i] && i <= GRID_ARGUMENT_MAX; i++)
        at = stpcpy(stpcpy(at, i > 1 ? ", " : ""), grid_type_name((enum grid_type)signature[i]));
    stpcpy(stpcpy(at, ") -> "), grid_type_name((enum grid_type)signature[0]));
    return result;
}

enum grid_status grid_encoder_put_numbers(struct grid_encoder *encoder, enum grid_type type,
                                          const struct grid_ndarray *array)
{
    if (type == GRID_NDARRAY || (encoder->aligns_numbers && type != GRID_BYTES))
        return grid_encoder_put_ndarray(encoder, array);
    return grid_encoder_put_bytes(encoder, grid_ndarray_bytes(array));
}

static enum grid_status put_items(struct grid_encoder *encoder, enum grid_type type,
                                  const void *structure)
{
    struct grid_bytes items;
    size_t size;
    memcpy(&items, structure, sizeof items);
    if (items.size > 0 && !items.data)
        return grid_fail(GRID_ERR_INVALID, "an array of %zu items has NULL for its data",
                         items.size);
    if (items.size > 0 && grid_encoder_is_gone(encoder, items.data))
        return grid_encoder_fail_gone();
    if (__builtin_mul_overflow(items.size, grid_type_item_size(type), &size))
        size = SIZE_MAX;
    GRID_TRY(grid_check_size("an array", size, encoder->limit));
    return grid_encoder_put_numbers(
        encoder, type, &(struct grid_ndarray){types[type].dtype, 1, {items.size}, items.data});
}

enum grid_status grid_encoder_put_scalar(struct grid_encoder *encoder, enum grid_type type,
                                         union grid_scalar scalar)
{
    struct grid_buffer *out = encoder->out;
    grid_encoder_begin(encoder);
    switch (type) {
    case GRID_I64:
        grid_cbor_put_i64(out, scalar.i64);
        break;
    case GRID_U64:
        grid_cbor_put_u64(out, scalar.u64);
        break;
    case GRID_F64:
        grid_cbor_put_f64(out, scalar.f64);
        break;
    case GRID_BOOL:
        grid_cbor_put_bool(out, scalar.boolean);
        break;
    case GRID_STR:
        if (grid_encoder_is_gone(encoder, scalar.str))
            return grid_encoder_fail_gone();
        grid_cbor_put_text(out, grid_bytes_text(scalar.str));
        break;
    case GRID_VALUE:
        return grid_encoder_put_value(encoder, *scalar.value);
    case GRID_NDARRAY:
        return grid_encoder_put_ndarray(encoder, scalar.ndarray);
    default:
        return put_items(encoder, type, scalar.structure);
    }
    return grid_buffer_status(out);
}

enum grid_status grid_scalar_encode(struct grid_buffer *out, enum grid_type type,
                                    union grid_scalar scalar)
{
    struct grid_encoder encoder = {out, type == GRID_VALUE ? "a value" : "an array", GRID_BODY_MAX};
    return grid_encoder_put_scalar(&encoder, type, scalar);
}

enum grid_status grid_arguments_encode(struct grid_buffer *out, const char *signature,
                                       const union grid_scalar *arguments)
{
    size_t count = strlen(signature) - 1;
    GRID_TRY(grid_value_vet(NULL));
    grid_cbor_put_array(out, count);
    for (size_t i = 0; i < count; i++)
        GRID_TRY(grid_scalar_encode(out, (enum grid_type)signature[i + 1], arguments[i]));
    return grid_buffer_status(out);
}
