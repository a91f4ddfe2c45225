/* Scalars on the wire. */
#include "scalar.h"

#include <stdio.h>

#include "cbor.h"

const char *grid_type_name(enum grid_type type)
{
    switch (type) {
    case GRID_I64:
        return "i64";
    case GRID_U64:
        return "u64";
    case GRID_F64:
        return "f64";
    case GRID_BOOL:
        return "bool";
    case GRID_STR:
        return "str";
    }
    return "?";
}

bool grid_signature_valid(const char *signature)
{
    static const char codes[] = {GRID_I64, GRID_U64, GRID_F64, GRID_BOOL, GRID_STR, 0};
    size_t size = strspn(signature, codes);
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

void grid_scalar_encode(struct grid_buffer *out, enum grid_type type, union grid_scalar scalar)
{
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
        grid_cbor_put_text(out, grid_bytes_text(scalar.str));
        break;
    }
}

void grid_arguments_encode(struct grid_buffer *out, const char *signature,
                           const union grid_scalar *arguments)
{
    size_t count = strlen(signature) - 1;
    grid_cbor_put_array(out, count);
    for (size_t i = 0; i < count; i++)
        grid_scalar_encode(out, (enum grid_type)signature[i + 1], arguments[i]);
}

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
    }
    return false;
}

enum grid_status grid_result_decode(struct grid_bytes bytes, enum grid_type type,
                                    union grid_scalar *result)
{
    struct grid_cursor cursor = grid_cursor_over(bytes);
    if (convert(grid_cbor_next(&cursor), type, result) && grid_cursor_done(&cursor))
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID, "the result is not of type %s", grid_type_name(type));
}

enum grid_status grid_arguments_decode(struct grid_bytes bytes, const char *signature,
                                       struct grid_buffer *strings, union grid_scalar *arguments)
{
    /* Each text's head makes room for its terminator, so this never has to move. */
    grid_buffer_clear(strings);
    char *room = (char *)grid_buffer_reserve(strings, bytes.size);
    if (!room)
        return grid_fail_memory();

    struct grid_cursor cursor = grid_cursor_over(bytes);
    struct grid_token token = grid_cbor_next(&cursor);
    size_t count = strlen(signature) - 1;
    bool fits = token.kind == GRID_TOKEN_ARRAY && token.number == count;
    for (size_t i = 0; fits && i < count; i++) {
        token = grid_cbor_next(&cursor);
        fits = convert(token, (enum grid_type)signature[i + 1], &arguments[i]);
        if (fits && token.kind == GRID_TOKEN_TEXT) {
            grid_bytes_to_text(token.text, room, token.text.size + 1);
            arguments[i].str = room;
            room += token.text.size + 1;
        }
    }
    if (fits && grid_cursor_done(&cursor))
        return GRID_OK;
    return grid_fail(GRID_ERR_INVALID,
                     "the input does not fit the function %s: call it through a GRID_STUB",
                     grid_signature_text(signature).text);
}
