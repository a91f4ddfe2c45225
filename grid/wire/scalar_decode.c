/* Arguments and results, from the wire. */
#include "scalar.h"

#include "ndarray.h"

static bool convert(struct grid_token token, enum grid_type type, union grid_scalar *scalar)
{
    bool negative = token.kind == GRID_TOKEN_NEGATIVE;
    switch (type) {
    case GRID_I64:
        scalar->i64 = (int64_t)(negative ? ~token.number : token.number);
        return (negative || token.kind == GRID_TOKEN_UNSIGNED) && token.number <= INT64_MAX;
    case GRID_U64:
        scalar->u64 = token.number;
        return token.kind == GRID_TOKEN_UNSIGNED;
    case GRID_F64:
        scalar->f64 = token.real;
        return token.kind == GRID_TOKEN_FLOAT;
    case GRID_BOOL:
        scalar->boolean = token.number != 0;
        return token.kind == GRID_TOKEN_BOOL;
    case GRID_STR:
        scalar->str = token.text.data;
        return token.kind == GRID_TOKEN_TEXT && !memchr(token.text.data, 0, token.text.size);
    default:
        return false;
    }
}

static enum grid_status fail_result(enum grid_type type)
{
    return grid_fail(GRID_ERR_INVALID, "the result is not of type %s", grid_type_name(type));
}

enum grid_status grid_result_decode(struct grid_bytes bytes, enum grid_type type,
                                    union grid_scalar *result)
{
    struct grid_cursor cursor = grid_cursor_over(bytes);
    if (grid_type_is_structure(type))
        return grid_fail(GRID_ERR_INVALID, "a result of type %s takes grid_result_read",
                         grid_type_name(type));
    return convert(grid_cbor_next(&cursor), type, result) && grid_cursor_done(&cursor)
               ? GRID_OK
               : fail_result(type);
}

/* Bytes are flat, and their type gives their dtype. An ndarray has its own. */
static bool read_numbers(struct grid_cursor *cursor, struct grid_token token, enum grid_type type,
                         struct grid_ndarray *array)
{
    enum grid_dtype dtype = grid_type_dtype(type == GRID_VALUE ? GRID_BYTES : type);
    size_t size = grid_dtype_size(dtype);
    if (token.kind == GRID_TOKEN_NDARRAY)
        return grid_ndarray_read(cursor, array);
    if (token.kind != GRID_TOKEN_BYTES || size == 0 || token.text.size % size != 0)
        return false;
    *array = (struct grid_ndarray){dtype, 1, {token.text.size / size}, token.text.data};
    return true;
}

static bool can_take(enum grid_type type, enum grid_dtype dtype)
{
    return type == GRID_NDARRAY || type == GRID_BYTES || grid_type_dtype(type) == dtype;
}

enum grid_status grid_result_view_numbers(struct grid_bytes bytes, enum grid_type type,
                                          struct grid_ndarray *array)
{
    struct grid_cursor cursor = grid_cursor_over(bytes);
    return read_numbers(&cursor, grid_cbor_next(&cursor), type, array) &&
                   can_take(type, array->dtype) && grid_cursor_done(&cursor)
               ? GRID_OK
               : fail_result(type);
}

enum grid_status grid_result_view(struct grid_bytes bytes, enum grid_type type,
                                  struct grid_bytes *contents)
{
    struct grid_cursor cursor = grid_cursor_over(bytes);
    struct grid_token token = grid_cbor_next(&cursor);
    bool has_type = type == GRID_STR ? convert(token, type, &(union grid_scalar){0})
                                     : token.kind == GRID_TOKEN_BYTES;
    *contents = token.text;
    return has_type && grid_cursor_done(&cursor) ? GRID_OK : fail_result(type);
}

/* The copy is aligned for any number, and followed by a zero. */
static const char *copy(struct grid_holding *held, struct grid_bytes bytes)
{
    grid_buffer_clear(&held->memory);
    grid_buffer_reserve(&held->memory, bytes.size + 1);
    grid_buffer_append(&held->memory, bytes);
    return grid_buffer_text(&held->memory);
}

/* Gives an array the structure of a type that can take it. */
static enum grid_status lay_out(struct grid_holding *held, enum grid_type type,
                                const struct grid_ndarray *array)
{
    if (type == GRID_NDARRAY)
        held->structure.ndarray = *array;
    else if (type == GRID_BYTES)
        held->structure.bytes = grid_ndarray_bytes(array);
    else
        held->structure.bytes = grid_bytes_of(array->data, grid_ndarray_count(*array));
    return grid_buffer_status(&held->memory);
}

/* Only an ndarray's elements are aligned other than by chance, and bytes need a zero after them. */
static enum grid_status hold_numbers(struct grid_cursor *cursor, struct grid_token token,
                                     enum grid_type given, enum grid_type wanted,
                                     struct grid_holding *held)
{
    struct grid_ndarray array;
    if (!read_numbers(cursor, token, given, &array) || !can_take(wanted, array.dtype))
        return GRID_ERR_INVALID;
    if (held->ndarrays != GRID_NDARRAYS_IN_PLACE || token.kind != GRID_TOKEN_NDARRAY ||
        wanted == GRID_BYTES || !grid_ndarray_is_aligned(&array))
        array.data = copy(held, grid_ndarray_bytes(&array));
    return lay_out(held, wanted, &array);
}

/* Gives GRID_ERR_INVALID, perhaps with no message, for one of another type. */
static enum grid_status hold_next(struct grid_cursor *cursor, enum grid_type given,
                                  enum grid_type wanted, struct grid_holding *held,
                                  union grid_scalar *scalar)
{
    scalar->structure = &held->structure;
    if (wanted == GRID_VALUE)
        return grid_value_read(cursor, held->ndarrays, &held->memory, scalar->value);
    struct grid_token token = grid_cbor_read(cursor);
    if (wanted == GRID_NDARRAY || grid_type_dtype(wanted))
        return hold_numbers(cursor, token, given, wanted, held);
    if (!convert(token, wanted, scalar))
        return GRID_ERR_INVALID;
    if (wanted != GRID_STR)
        return GRID_OK;
    scalar->str = copy(held, token.text);
    return grid_buffer_status(&held->memory);
}

static enum grid_status hold_whole(struct grid_bytes bytes, enum grid_type given,
                                   enum grid_type wanted, struct grid_holding *held,
                                   union grid_scalar *scalar)
{
    struct grid_cursor cursor = grid_cursor_over(bytes);
    GRID_TRY(hold_next(&cursor, given, wanted, held, scalar));
    return grid_cursor_done(&cursor) ? GRID_OK : GRID_ERR_INVALID;
}

enum grid_status grid_result_hold(struct grid_bytes bytes, enum grid_type type,
                                  struct grid_holding *held, union grid_scalar *result)
{
    enum grid_status status = hold_whole(bytes, type, type, held, result);
    return status == GRID_ERR_INVALID ? fail_result(type) : status;
}

void grid_holding_export(const struct grid_holding *held, enum grid_type type,
                         union grid_scalar scalar, void *variable)
{
    if (type == GRID_VALUE)
        *(struct grid_value *)variable = held->structure.value;
    else if (type == GRID_NDARRAY)
        *(struct grid_ndarray *)variable = held->structure.ndarray;
    else if (grid_type_is_structure(type))
        memcpy(variable, &held->structure.bytes, sizeof held->structure.bytes);
    else
        memcpy(variable, &scalar, type == GRID_BOOL ? sizeof scalar.boolean : sizeof scalar);
}

enum grid_status grid_arguments_decode(struct grid_bytes bytes, const char *signature,
                                       struct grid_holding *held, union grid_scalar *arguments)
{
    struct grid_cursor cursor = grid_cursor_over(bytes);
    struct grid_token token = grid_cbor_next(&cursor);
    size_t count = strlen(signature) - 1;
    enum grid_status status =
        token.kind == GRID_TOKEN_ARRAY && token.number == count ? GRID_OK : GRID_ERR_INVALID;
    for (size_t i = 0; status == GRID_OK && i < count; i++) {
        enum grid_type type = (enum grid_type)signature[i + 1];
        status = hold_next(&cursor, type, type, &held[i], &arguments[i]);
    }
    if (status != GRID_ERR_INVALID && (status != GRID_OK || grid_cursor_done(&cursor)))
        return status;
    return grid_fail(GRID_ERR_INVALID,
                     "the input does not fit the function %s: call it through a GRID_STUB",
                     grid_signature_text(signature).text);
}

/* Converting, where one call's result is another's argument */

static enum grid_status hold_as_value(struct grid_bytes bytes, enum grid_type given,
                                      struct grid_holding *held)
{
    struct grid_ndarray array;
    struct grid_value *value = &held->structure.value;
    GRID_TRY(grid_result_view_numbers(bytes, given, &array));
    *value = grid_ndarray_as_value(&array);
    if (held->ndarrays == GRID_NDARRAYS_AS_LISTS)
        return grid_value_relist(value, &held->memory);
    bool is_copied = held->ndarrays != GRID_NDARRAYS_IN_PLACE || !grid_ndarray_is_aligned(&array);
    grid_buffer_clear(&held->memory);
    char *room =
        (char *)grid_buffer_reserve(&held->memory, grid_value_ndarray_room(&array, is_copied));
    if (room)
        value->as.ndarray = grid_value_place_ndarray(&room, &array, is_copied);
    return grid_buffer_status(&held->memory);
}

static enum grid_status hold_lists(struct grid_bytes bytes, enum grid_type wanted,
                                   struct grid_holding *held)
{
    struct grid_buffer memory = {0};
    struct grid_value lists;
    struct grid_ndarray array;
    enum grid_status status = grid_value_decode(bytes, &memory, &lists);
    if (status == GRID_OK)
        status = grid_ndarray_gather(lists, grid_type_dtype(wanted), &held->memory, &array);
    grid_buffer_fini(&memory);
    return status == GRID_OK ? lay_out(held, wanted, &array) : status;
}

static enum grid_status fail_types(struct grid_bytes bytes, enum grid_type given,
                                   enum grid_type wanted)
{
    struct grid_ndarray array;
    if (grid_ndarray_view(bytes, &array) == GRID_OK)
        return grid_fail(GRID_ERR_INVALID, "it is an array of %s, and the function takes %s",
                         grid_dtype_name(array.dtype), grid_type_name(wanted));
    return grid_fail(GRID_ERR_INVALID, "it is of type %s, and the function takes %s",
                     grid_type_name(given), grid_type_name(wanted));
}

enum grid_status grid_argument_hold(struct grid_bytes bytes, enum grid_type given,
                                    enum grid_type wanted, struct grid_holding *held,
                                    union grid_scalar *argument)
{
    struct grid_cursor cursor = grid_cursor_over(bytes);
    struct grid_token token = grid_cbor_next(&cursor);
    struct grid_value number;
    enum grid_status status = GRID_OK;
    argument->structure = &held->structure;
    if (wanted == GRID_VALUE && given != GRID_BYTES && grid_type_dtype(given))
        status = hold_as_value(bytes, given, held);
    else if (token.kind == GRID_TOKEN_ARRAY && grid_type_is_numbers(wanted))
        status = hold_lists(bytes, wanted, held);
    else if (wanted == GRID_F64 && grid_token_scalar(token, &number) &&
             number.kind == GRID_VALUE_I64)
        argument->f64 = (double)number.as.i64;
    else
        status = hold_whole(bytes, given, wanted, held, argument);
    return status == GRID_ERR_INVALID ? fail_types(bytes, given, wanted) : status;
}
