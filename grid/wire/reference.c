#include "reference.h"

#include "cbor.h"
#include "encoded.h"

enum { PADDING = 0xff }; /* with which no CBOR value starts */

enum grid_status grid_reference_read(struct grid_bytes bytes, struct grid_reference *reference)
{
    return grid_bytes_to_array(bytes, reference, sizeof *reference) && reference->size > 0
               ? GRID_OK
               : grid_fail(GRID_ERR_INVALID, "the reference to an object is malformed");
}

/* Ndarrays are aligned from the start of their value, so padding must keep them so. */
static size_t padding_size(struct grid_pieces pieces)
{
    struct grid_bytes first = pieces.items[0];
    uint8_t initial = first.size > 0 ? *(const uint8_t *)first.data : PADDING, low = initial & 31;
    size_t head_size = initial - low == GRID_MAJOR_BYTES ? 1 + (low < 24 ? 0 : 1U << (low - 24))
                       : pieces.count > 1 && first.size % GRID_NDARRAY_ALIGNMENT == 0 ? first.size
                                                                                      : 0;
    return -head_size % GRID_OBJECT_ALIGNMENT;
}

uint64_t grid_pieces_size(struct grid_pieces pieces)
{
    uint64_t size = 0;
    for (size_t i = 0; i < pieces.count; i++)
        size += pieces.items[i].size;
    return size;
}

uint64_t grid_pieces_object_size(struct grid_pieces pieces)
{
    return padding_size(pieces) + grid_pieces_size(pieces) + 1;
}

void grid_pieces_copy(struct grid_pieces pieces, uint64_t offset, size_t size, uint8_t *to)
{
    uint64_t end = offset + size, at = padding_size(pieces);
    if (offset < at)
        memset(to, PADDING, GRID_MIN(at, end) - offset);
    for (size_t i = 0; i < pieces.count && at < end; at += pieces.items[i++].size) {
        uint64_t from = GRID_MAX(at, offset), until = GRID_MIN(at + pieces.items[i].size, end);
        if (from < until)
            memcpy(to + (from - offset), (const uint8_t *)pieces.items[i].data + (from - at),
                   until - from);
    }
    if (at < end)
        memset(to + (GRID_MAX(at, offset) - offset), 0, end - GRID_MAX(at, offset));
}

enum grid_status grid_object_value(struct grid_bytes object, struct grid_bytes *value)
{
    const uint8_t *bytes = object.data;
    size_t start = 0;
    while (start < GRID_MIN(object.size, GRID_OBJECT_ALIGNMENT) && bytes[start] == PADDING)
        start++;
    if (start == object.size || bytes[object.size - 1] != 0)
        return grid_fail(GRID_ERR_INVALID, "the object is malformed");
    *value = grid_bytes_of(bytes + start, object.size - start - 1);
    return GRID_OK;
}

enum grid_status grid_input_splice(struct grid_buffer *out, struct grid_bytes input,
                                   const struct grid_bytes values[GRID_PLACE_COUNT])
{
    if (values[0].data) {
        GRID_TRY(grid_encoded_contents(values[0], &input));
        grid_buffer_append(out, input);
        return grid_buffer_status(out);
    }
    struct grid_cursor cursor = grid_cursor_over(input);
    struct grid_token head = grid_cbor_next(&cursor);
    bool fits = head.kind == GRID_TOKEN_ARRAY && head.number <= GRID_ARGUMENT_MAX;
    grid_cbor_put_array(out, head.number);
    for (size_t place = 1; fits && place < GRID_PLACE_COUNT; place++) {
        const uint8_t *start = cursor.at;
        if (place <= head.number)
            grid_cbor_skip(&cursor, grid_cbor_next(&cursor));
        fits = !cursor.failed && (place <= head.number || !values[place].data);
        grid_buffer_append(out, values[place].data
                                    ? values[place]
                                    : grid_bytes_of(start, (size_t)(cursor.at - start)));
    }
    return fits ? grid_buffer_status(out)
                : grid_fail(GRID_ERR_INVALID, "a reference stands for no argument of the call");
}

size_t grid_input_split(struct grid_bytes *input,
                        struct grid_input_reference references[GRID_PLACE_COUNT])
{
    size_t count = ((const uint8_t *)input->data)[--input->size];
    input->size -= count * sizeof *references;
    memcpy(references, (const uint8_t *)input->data + input->size, count * sizeof *references);
    return count;
}
