/* A value's tree, from CBOR. A first pass measures it, so that it fits in one block. */
#include "value.h"

#include "ndarray.h"

struct decoder {
    struct grid_cursor cursor;
    enum grid_ndarray_use use;

    /* The block: its items from the front, and after them its texts and arrays. */
    struct grid_value *items;
    char *text;
};

struct extent {
    size_t item_count, text_size;
    bool has_ndarray;
};

static bool stays_in_place(const struct grid_ndarray *array, enum grid_ndarray_use use)
{
    return use == GRID_NDARRAYS_AS_LISTS ||
           (use == GRID_NDARRAYS_IN_PLACE && grid_ndarray_is_aligned(array));
}

/* It takes and gives the cursor whole, so that its callers can keep theirs in registers. */
static struct grid_cursor measure_ndarray(struct grid_cursor cursor, enum grid_ndarray_use use,
                                          struct extent *extent)
{
    struct grid_ndarray array;
    extent->has_ndarray = true;
    if (grid_ndarray_read(&cursor, &array))
        extent->text_size += grid_value_ndarray_room(&array, !stays_in_place(&array, use));
    return cursor;
}

/* Passes one value. Every count is within what is left, so no sum can wrap. */
static struct grid_cursor measure(struct grid_cursor cursor, enum grid_ndarray_use use,
                                  struct extent *extent)
{
    size_t item_count = 0, text_size = 0;
    for (size_t owed = 1; owed > 0 && !cursor.failed; owed--) {
        struct grid_token token = grid_cbor_read(&cursor);
        if (token.kind == GRID_TOKEN_TEXT || token.kind == GRID_TOKEN_BYTES) {
            text_size += token.text.size + 1;
        } else if (token.kind == GRID_TOKEN_ARRAY || token.kind == GRID_TOKEN_OBJECT) {
            cursor.failed = token.number > cursor.left || owed > cursor.left + 1;
            item_count += token.number;
            owed += token.kind == GRID_TOKEN_ARRAY ? token.number : 2 * token.number;
        } else if (token.kind == GRID_TOKEN_NDARRAY) {
            cursor = measure_ndarray(cursor, use, extent);
        }
    }
    extent->item_count = item_count;
    extent->text_size += text_size;
    return cursor;
}

static const char *place_text(char **room, struct grid_bytes text)
{
    char *start = *room, *end = (char *)grid_short_copy((uint8_t *)start, text);
    *end = '\0';
    *room = end + 1;
    return start;
}

static struct grid_value decode_ndarray(struct decoder *decoder)
{
    struct grid_ndarray array;
    grid_ndarray_read(&decoder->cursor, &array);
    return grid_ndarray_as_value(
        grid_value_place_ndarray(&decoder->text, &array, !stays_in_place(&array, decoder->use)));
}

/* NOLINTBEGIN(misc-no-recursion): bounded by GRID_VALUE_DEPTH_MAX */
static enum grid_status decode_items(struct decoder *decoder, struct grid_value *items,
                                     size_t count, bool have_names, int depth);

static enum grid_status decode_compound(struct decoder *decoder, enum grid_token_kind kind,
                                        size_t count, struct grid_value *value, int depth)
{
    if (kind == GRID_TOKEN_NDARRAY) {
        *value = decode_ndarray(decoder);
        return GRID_OK;
    }
    if (kind != GRID_TOKEN_ARRAY && kind != GRID_TOKEN_OBJECT)
        return grid_value_fail_malformed();
    if (depth == GRID_VALUE_DEPTH_MAX)
        return grid_value_fail_deep();
    struct grid_value *items = decoder->items;
    decoder->items += count;
    *value = (kind == GRID_TOKEN_ARRAY ? grid_array : grid_object)(items, count);
    return decode_items(decoder, items, count, kind == GRID_TOKEN_OBJECT, depth + 1);
}

/* It works on copies of the cursor and the room, which a store of text could otherwise alias. */
static enum grid_status decode_items(struct decoder *decoder, struct grid_value *items,
                                     size_t count, bool have_names, int depth)
{
    struct grid_cursor cursor = decoder->cursor;
    char *text = decoder->text;
    for (struct grid_value *item = items; item < items + count; item++) {
        const char *name = NULL;
        if (have_names) {
            struct grid_token field = grid_cbor_read(&cursor);
            if (field.kind != GRID_TOKEN_TEXT || grid_short_has_zero(field.text))
                return grid_value_fail_malformed();
            name = place_text(&text, field.text);
        }
        struct grid_token token = grid_cbor_read(&cursor);
        if (!grid_token_scalar(token, item)) {
            decoder->cursor = cursor, decoder->text = text;
            GRID_TRY(decode_compound(decoder, token.kind, token.number, item, depth));
            cursor = decoder->cursor, text = decoder->text;
        } else if (token.kind == GRID_TOKEN_TEXT || token.kind == GRID_TOKEN_BYTES) {
            item->as.data = place_text(&text, token.text);
        }
        item->name = name;
    }
    decoder->cursor = cursor, decoder->text = text;
    return GRID_OK;
}

enum grid_status grid_value_relist(struct grid_value *value, struct grid_buffer *memory)
{
    struct grid_buffer lists = {0};
    enum grid_status status = grid_tuple_encode(&lists, *value, "a value", GRID_COPIED_MAX);
    if (status == GRID_OK)
        status = grid_value_decode(grid_buffer_bytes(&lists), memory, value);
    grid_buffer_fini(&lists);
    return status == GRID_ERR_INVALID ? GRID_ERR_LIMIT : status; /* it is sound, but no list */
}

enum grid_status grid_value_read(struct grid_cursor *cursor, enum grid_ndarray_use use,
                                 struct grid_buffer *memory, struct grid_value *value)
{
    struct decoder decoder = {*cursor, use};
    struct extent extent = {0};
    *cursor = measure(*cursor, use, &extent);
    if (cursor->failed)
        return grid_value_fail_malformed();
    if (extent.has_ndarray && use == GRID_NDARRAYS_REFUSED)
        return grid_fail(GRID_ERR_INVALID,
                         "an array must come as lists here, and not with a dtype");
    grid_buffer_clear(memory);
    decoder.items =
        (void *)grid_buffer_reserve(memory, extent.item_count * sizeof *value + extent.text_size);
    if (!decoder.items)
        return grid_fail_memory();
    decoder.text = (char *)(decoder.items + extent.item_count);
    GRID_TRY(decode_items(&decoder, value, 1, false, 0));
    return extent.has_ndarray && use == GRID_NDARRAYS_AS_LISTS ? grid_value_relist(value, memory)
                                                               : GRID_OK;
}

static enum grid_status decode_whole(struct grid_bytes bytes, enum grid_ndarray_use use,
                                     struct grid_buffer *memory, struct grid_value *value)
{
    struct grid_cursor cursor = grid_cursor_over(bytes);
    GRID_TRY(grid_value_read(&cursor, use, memory, value));
    return grid_cursor_done(&cursor) ? GRID_OK : grid_value_fail_malformed();
}

enum grid_status grid_value_decode(struct grid_bytes bytes, struct grid_buffer *memory,
                                   struct grid_value *value)
{
    return decode_whole(bytes, GRID_NDARRAYS_COPIED, memory, value);
}
/* NOLINTEND(misc-no-recursion) */

enum grid_status grid_tuple_decode(struct grid_bytes bytes, struct grid_buffer *memory,
                                   struct grid_value *value)
{
    return decode_whole(bytes, GRID_NDARRAYS_REFUSED, memory, value);
}

size_t grid_value_ndarray_room(const struct grid_ndarray *array, bool with_elements)
{
    return GRID_NDARRAY_ALIGNMENT + sizeof *array +
           (with_elements ? grid_ndarray_bytes(array).size : 0);
}

_Static_assert(sizeof(struct grid_ndarray) % GRID_NDARRAY_ALIGNMENT == 0, "its elements follow it");

const struct grid_ndarray *grid_value_place_ndarray(char **room, const struct grid_ndarray *array,
                                                    bool with_elements)
{
    struct grid_ndarray *placed = (void *)(*room + -(uintptr_t)*room % GRID_NDARRAY_ALIGNMENT);
    *placed = *array;
    *room = (char *)(placed + 1);
    if (with_elements)
        placed->data = grid_bytes_place(room, grid_ndarray_bytes(array));
    return placed;
}
