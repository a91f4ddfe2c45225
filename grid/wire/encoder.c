#include "encoder.h"

#include "base/units.h"
#include "ndarray.h"
#include "value.h"

struct reference {
    size_t place; /* among the encoder's own bytes */
    struct grid_bytes bytes;
};

static enum grid_status check_within(const char *what, size_t used, size_t size, size_t limit)
{
    if (used <= limit && size <= limit - used)
        return GRID_OK;
    return grid_fail(GRID_ERR_LIMIT, "%s is at least %zu bytes, over the limit of %zu bytes (%s)",
                     what, used + GRID_MIN(size, SIZE_MAX - used), limit,
                     grid_size_text(limit).text);
}

enum grid_status grid_encoder_check(const struct grid_encoder *encoder, size_t size)
{
    GRID_TRY(check_within(encoder->what, grid_encoder_size(encoder) - encoder->origin, size,
                          encoder->limit));
    return grid_buffer_status(encoder->out);
}

enum grid_status grid_encoder_grow(struct grid_encoder *encoder, size_t size)
{
    GRID_TRY(grid_encoder_check(encoder, size));
    if (encoder->refers)
        GRID_TRY(check_within("a value, less its large arrays and bytes,",
                              grid_buffer_size(encoder->out), size, GRID_COPIED_MAX));
    grid_buffer_reserve(encoder->out, GRID_MIN(size, SIZE_MAX / 2) + GRID_CBOR_SLACK);
    return grid_buffer_status(encoder->out);
}

enum grid_status grid_encoder_put_list(struct grid_encoder *encoder, enum grid_major major,
                                       size_t count, int depth)
{
    uint8_t *at;
    if (depth == GRID_VALUE_DEPTH_MAX)
        return grid_value_fail_deep();
    if (count > GRID_VALUE_ITEMS_MAX - encoder->item_count)
        return grid_value_fail_many();
    encoder->item_count += count;
    GRID_TRY(grid_encoder_reserve(encoder, count, &at)); /* an item takes a byte at least */
    return grid_encoder_commit(encoder, grid_cbor_write_head(at, major, count));
}

static enum grid_status put_contents(struct grid_encoder *encoder, struct grid_bytes head,
                                     struct grid_bytes contents)
{
    bool is_referred = encoder->refers && contents.size >= GRID_REFERRED_MIN;
    uint8_t *at;
    GRID_TRY(grid_encoder_check(encoder, contents.size));
    GRID_TRY(grid_encoder_reserve(encoder, head.size + (is_referred ? 0 : contents.size), &at));
    at = grid_short_copy(at, head);
    if (!is_referred)
        return grid_encoder_commit(encoder, grid_short_copy(at, contents));
    grid_encoder_commit(encoder, at);
    const struct reference reference = {grid_buffer_size(encoder->out), contents};
    grid_buffer_append(&encoder->references, grid_bytes_of(&reference, sizeof reference));
    encoder->referred_size += contents.size;
    return grid_buffer_status(&encoder->references);
}

enum grid_status grid_encoder_put_bytes(struct grid_encoder *encoder, struct grid_bytes bytes)
{
    uint8_t head[GRID_CBOR_HEAD_MAX];
    size_t size = (size_t)(grid_cbor_write_head(head, GRID_MAJOR_BYTES, bytes.size) - head);
    return put_contents(encoder, grid_bytes_of(head, size), bytes);
}

enum grid_status grid_encoder_put_ndarray(struct grid_encoder *encoder,
                                          const struct grid_ndarray *array)
{
    uint8_t head[GRID_NDARRAY_HEAD_MAX];
    GRID_TRY(grid_ndarray_check(array));
    struct grid_bytes elements = grid_ndarray_bytes(array);
    if (elements.size > 0 && grid_encoder_is_gone(encoder, elements.data))
        return grid_encoder_fail_gone();
    size_t size = grid_ndarray_head(head, array, grid_encoder_size(encoder) - encoder->origin);
    return put_contents(encoder, grid_bytes_of(head, size), elements);
}

enum grid_status grid_encoder_fail_gone(void)
{
    return grid_fail(
        GRID_ERR_INVALID,
        "its result lay in a local variable, which is gone: use grid_alloc or grid_keep");
}

size_t grid_encoder_piece_count(const struct grid_encoder *encoder)
{
    return 2 * (encoder->references.end / sizeof(struct reference)) + 1;
}

struct iovec grid_encoder_piece(const struct grid_encoder *encoder, size_t place)
{
    const struct reference *references = (const void *)encoder->references.memory;
    struct grid_bytes piece = grid_buffer_bytes(encoder->out);
    if (place % 2 == 1) {
        piece = references[place / 2].bytes;
    } else {
        if (place + 1 < grid_encoder_piece_count(encoder))
            piece.size = references[place / 2].place;
        piece = grid_bytes_from(piece, place > 0 ? references[place / 2 - 1].place : 0);
    }
    return (struct iovec){(void *)piece.data, piece.size};
}

void grid_encoder_gather(const struct grid_encoder *encoder, void *to)
{
    for (size_t i = 0; i < grid_encoder_piece_count(encoder); i++) {
        struct iovec piece = grid_encoder_piece(encoder, i);
        to = grid_short_copy(to, grid_bytes_of(piece.iov_base, piece.iov_len));
    }
}
