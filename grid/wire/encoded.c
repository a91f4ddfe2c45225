#include "encoded.h"

#include <stdlib.h>

static enum grid_status put(struct grid_encoder *encoder, const struct grid_source *source)
{
    return source->put ? source->put(encoder, source)
                       : grid_encoder_put_scalar(encoder, source->type,
                                                 *(const union grid_scalar *)source->value);
}

static void undo(struct grid_encoder *encoder, size_t size)
{
    encoder->out->end = encoder->out->start + size;
    encoder->referred_size = 0;
    grid_encoder_fini(encoder);
}

static enum grid_status share(const struct grid_encoder *encoder, const struct grid_source *source)
{
    size_t count = grid_encoder_piece_count(encoder);
    struct grid_bytes *items = calloc(count, sizeof *items);
    if (!items)
        return grid_fail_memory();
    for (size_t i = 0; i < count; i++) {
        struct iovec piece = grid_encoder_piece(encoder, i);
        items[i] = grid_bytes_from(grid_bytes_of(piece.iov_base, piece.iov_len),
                                   i == 0 ? encoder->origin : 0);
    }
    enum grid_status status = source->share((struct grid_pieces){items, count}, source);
    free(items);
    return status;
}

enum grid_status grid_source_share(struct grid_encoder *encoder, const struct grid_source *source)
{
    size_t before = grid_buffer_size(encoder->out);
    encoder->refers = encoder->aligns_numbers = true;
    enum grid_status status = put(encoder, source);
    if (status == GRID_OK)
        status = share(encoder, source);
    encoder->refers = encoder->aligns_numbers = false;
    undo(encoder, before);
    return status;
}

/* Putting a large buffer again costs nothing, as it is only referred to. */
enum grid_status grid_source_encode(struct grid_encoder *encoder, const struct grid_source *source,
                                    bool *is_shared)
{
    size_t before = grid_buffer_size(encoder->out);
    encoder->refers = true;
    enum grid_status status = put(encoder, source);
    bool is_large = status == GRID_OK && grid_encoder_size(encoder) - before >= GRID_OBJECT_MIN;
    bool is_whole = encoder->referred_size == 0;
    if (is_large && grid_type_is_flat(source->type)) {
        undo(encoder, before);
        status = grid_source_share(encoder, source);
    } else if (is_large) {
        status = share(encoder, source);
    }
    encoder->refers = false;
    *is_shared = is_large && status == GRID_OK;
    status = is_large && status == GRID_ERR_EMPTY ? GRID_OK : status;
    if (status == GRID_OK && is_whole && !*is_shared)
        return GRID_OK;
    undo(encoder, before);
    return status == GRID_OK && !*is_shared ? put(encoder, source) : status;
}

static struct grid_pieces join(struct grid_encoded_bytes *room, size_t head_size,
                               struct grid_bytes bytes)
{
    room->items[0] = grid_bytes_of(room->head, head_size);
    room->items[1] = bytes;
    return (struct grid_pieces){room->items, GRID_COUNT(room->items)};
}

static size_t write_bytes_head(uint8_t *head, size_t size)
{
    return (size_t)(grid_cbor_write_head(head, GRID_MAJOR_BYTES, size) - head);
}

struct grid_pieces grid_encode_bytes(struct grid_encoded_bytes *room, struct grid_bytes bytes)
{
    return join(room, write_bytes_head(room->head, bytes.size), bytes);
}

enum grid_status grid_encode_result(struct grid_encoded_bytes *room, int type,
                                    struct grid_bytes result, struct grid_pieces *pieces)
{
    struct grid_ndarray array;
    if (type == GRID_OF_BYTES_TASK) {
        *pieces = grid_encode_bytes(room, result);
    } else if (grid_type_is_flat(type)) {
        GRID_TRY(grid_result_view_numbers(result, (enum grid_type)type, &array));
        *pieces = join(room, grid_ndarray_head(room->head, &array, 0), grid_ndarray_bytes(&array));
    } else {
        room->items[0] = result;
        *pieces = (struct grid_pieces){room->items, 1};
    }
    return GRID_OK;
}

static enum grid_type type_of(struct grid_bytes value)
{
    static const enum grid_type types[] = {
        [GRID_TOKEN_BOOL] = GRID_BOOL,      [GRID_TOKEN_UNSIGNED] = GRID_I64,
        [GRID_TOKEN_NEGATIVE] = GRID_I64,   [GRID_TOKEN_FLOAT] = GRID_F64,
        [GRID_TOKEN_TEXT] = GRID_STR,       [GRID_TOKEN_BYTES] = GRID_BYTES,
        [GRID_TOKEN_NDARRAY] = GRID_NDARRAY};
    struct grid_cursor cursor = grid_cursor_over(value);
    size_t kind = grid_cbor_next(&cursor).kind;
    return kind < GRID_COUNT(types) && types[kind] ? types[kind] : GRID_VALUE;
}

enum grid_status grid_encoded_contents(struct grid_bytes value, struct grid_bytes *contents)
{
    struct grid_ndarray array;
    enum grid_type type = type_of(value);
    if (type == GRID_BYTES || type == GRID_STR)
        return grid_result_view(value, type, contents);
    if (type != GRID_NDARRAY)
        return grid_fail(GRID_ERR_INVALID, "it is of type %s, and not bytes, a text or an array",
                         grid_type_name(type));
    GRID_TRY(grid_ndarray_view(value, &array));
    *contents = grid_ndarray_bytes(&array);
    return GRID_OK;
}

/* An ndarray ends in the byte string of its elements. */
enum grid_status grid_encoded_as_result(struct grid_bytes value, int type,
                                        struct grid_bytes *result)
{
    uint8_t head[GRID_CBOR_HEAD_MAX];
    *result = value;
    if (type != GRID_OF_BYTES_TASK && !grid_type_is_flat(type))
        return GRID_OK;
    GRID_TRY(grid_encoded_contents(value, result));
    if (grid_type_is_flat(type))
        *result = grid_bytes_from(value,
                                  value.size - result->size - write_bytes_head(head, result->size));
    return GRID_OK;
}

enum grid_status grid_encoded_as_argument(struct grid_bytes value, enum grid_type type,
                                          struct grid_holding *held, union grid_scalar *argument)
{
    if (type != GRID_BYTES)
        return grid_argument_hold(value, type_of(value), type, held, argument);
    argument->bytes = &held->structure.bytes;
    return grid_encoded_contents(value, argument->bytes);
}
