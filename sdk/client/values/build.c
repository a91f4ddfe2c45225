/* Building and copying values. Either lays one out in a block: its items, and then its texts. */
#include <stdlib.h>

#include "blocks.h"
#include "errors.h"
#include "wire/ndarray.h"
#include "wire/value.h"

/* What a value holds beneath it. Each text counts with its terminator. */
struct extent {
    bool shares; /* what is built already is held, and not copied */
    size_t item_count, text_size;
};

/* Where the next items and the next text go. */
struct room {
    bool shares;
    struct grid_value *items;
    char *text;
};

static bool can_be_shared(const struct grid_value *item)
{
    return item->stamp_ == GRID_STAMP_CONSTANT_ || grid_value_is_built(*item);
}

/* NOLINTBEGIN(misc-no-recursion): bounded by GRID_VALUE_DEPTH_MAX */
static enum grid_status measure(const struct grid_value *value, int depth, struct extent *extent);

static enum grid_status measure_items(const struct grid_value *list, int depth,
                                      struct extent *extent)
{
    if (depth == GRID_VALUE_DEPTH_MAX)
        return grid_value_fail_deep();
    for (const struct grid_value *item = list->as.items; item < list->as.items + list->size;
         item++) {
        if (extent->shares && grid_value_is_missing(*item))
            return grid_value_fail_missing(*item);
        if (extent->shares && item->stamp_ >= GRID_STAMP_TASK_ &&
            !grid_value_of_this_task_(item->stamp_))
            return grid_value_fail_freed(item->stamp_);
        if (list->kind == GRID_VALUE_OBJECT && !item->name)
            return grid_value_fail_nameless();
        if (list->kind == GRID_VALUE_OBJECT)
            extent->text_size += strlen(item->name) + 1;
        if (item->kind >= GRID_VALUE_STR && !(extent->shares && can_be_shared(item)))
            GRID_TRY(measure(item, depth + 1, extent));
    }
    return GRID_OK;
}

static enum grid_status measure(const struct grid_value *value, int depth, struct extent *extent)
{
    bool is_list = grid_value_has_items_(*value);
    if (value->size > 0 && !value->as.data)
        return grid_fail(GRID_ERR_INVALID, "a value of size %zu has NULL for its data",
                         value->size);
    if (is_list && value->size > GRID_VALUE_ITEMS_MAX - extent->item_count)
        return grid_value_fail_many();
    if (is_list) {
        extent->item_count += value->size;
        return value->size > 0 ? measure_items(value, depth, extent) : GRID_OK;
    }
    size_t size = value->size;
    if (value->kind == GRID_VALUE_NDARRAY) {
        GRID_TRY(grid_ndarray_check(value->as.ndarray));
        size = grid_value_ndarray_room(value->as.ndarray, true);
    }
    GRID_TRY(
        grid_check_size("a value", GRID_MAX(size, extent->text_size + size), GRID_ENCODED_MAX));
    extent->text_size += size + 1;
    return GRID_OK;
}

/* Copies what the value points to, and gives where. */
static const void *place(const struct grid_value *value, struct room *room)
{
    if (value->kind == GRID_VALUE_NDARRAY)
        return grid_value_place_ndarray(&room->text, value->as.ndarray, true);
    if (!grid_value_has_items_(*value))
        return grid_bytes_place(&room->text, grid_bytes_of(value->as.data, value->size));
    struct grid_value *items = room->items;
    room->items += value->size;
    for (size_t i = 0; i < value->size; i++) {
        const struct grid_value *item = &value->as.items[i];
        items[i] = *item;
        items[i].name = value->kind == GRID_VALUE_OBJECT
                            ? grid_bytes_place(&room->text, grid_bytes_text(item->name))
                            : NULL;
        if (room->shares && can_be_shared(item))
            continue;
        items[i].stamp_ = 0;
        if (item->kind >= GRID_VALUE_STR)
            items[i].as.data = place(item, room);
    }
    return items;
}
/* NOLINTEND(misc-no-recursion) */

enum grid_status grid_value_copy(struct grid_value value, struct grid_value *copy)
{
    struct extent extent = {0};
    *copy = grid_null();
    GRID_TRY(grid_value_vet(&value));
    if (value.kind >= GRID_VALUE_STR) {
        GRID_TRY(measure(&value, 0, &extent));
        struct grid_value *items = malloc(extent.item_count * sizeof *items + extent.text_size + 1);
        if (!items)
            return grid_fail_memory();
        value.as.data =
            place(&value, &(struct room){false, items, (char *)(items + extent.item_count)});
    }
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the copy points to the block */
    *copy = (struct grid_value){value.kind, .size = value.size, .as = value.as};
    return GRID_OK;
}

/* Turns a view into a built value. */
static enum grid_status build(uint64_t mark, struct grid_value *value, int depth)
{
    struct extent extent = {.shares = true};
    GRID_TRY(measure(value, depth, &extent));
    struct grid_value_block *block =
        malloc(sizeof *block + extent.item_count * sizeof *block->items + extent.text_size);
    if (!block)
        return grid_fail(GRID_ERR_NO_MEMORY, "there is no memory to build a value: in a task, "
                                             "GRID_NEEDS_MEMORY raises the cap");
    block->item_count = (uint32_t)extent.item_count;
    value->as.data = place(
        value, &(struct room){true, block->items, (char *)(block->items + extent.item_count)});
    grid_value_enable_stamps();
    return grid_value_block_add(block, mark, &value->stamp_);
}

struct grid_value grid_value_build_(uint64_t mark, enum grid_value_kind kind, const void *data,
                                    size_t size)
{
    static const struct grid_value nothing; /* which also reads as an empty text */
    struct grid_value value = grid_value_of_(kind, data, size);
    if (size == 0 && kind != GRID_VALUE_NDARRAY)
        return (struct grid_value){kind, GRID_STAMP_CONSTANT_, .as.items = &nothing};
    return build(mark, &value, 0) == GRID_OK ? value : grid_value_report();
}

/* A field that has something to own is the one item of an object, which it stands for. */
struct grid_value grid_value_build_field_(uint64_t mark, const char *name, bool is_literal,
                                          struct grid_value value)
{
    if (grid_value_is_missing(value)) {
        grid_value_fail_missing(value);
        return grid_value_report();
    }
    value.name = name;
    if (is_literal && grid_value_is_built(value) && grid_value_built_since(value.stamp_, mark))
        return value;
    struct grid_value object =
        grid_value_of_(name ? GRID_VALUE_OBJECT : GRID_VALUE_ARRAY, &value, 1);
    if (build(mark, &object, -1) != GRID_OK)
        return grid_value_report();
    struct grid_value field = object.as.items[0];
    field.stamp_ = object.stamp_;
    return field;
}

void grid_value_free(struct grid_value value)
{
    if (grid_value_is_built(value))
        grid_value_block_disown(value.stamp_);
    else if (value.stamp_ == 0 && value.kind >= GRID_VALUE_STR)
        free((void *)value.as.data);
}

/* Programs and modules that were built when lists had a checksum for a stamp still ask for one. */
GRID_API uint32_t grid_value_stamp_(const struct grid_value *list);
uint32_t grid_value_stamp_(const struct grid_value *list)
{
    (void)list;
    return 0;
}
