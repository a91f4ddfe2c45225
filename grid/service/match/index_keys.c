#include "index_keys.h"

#include <grid/space.h>

#include <stdlib.h>

#include "wire/value.h"

uint64_t grid_path_below(const struct grid_table *index, uint64_t path, struct grid_value container,
                         size_t place)
{
    if (path == 0)
        return 0;
    if (container.kind == GRID_VALUE_OBJECT)
        return grid_table_pair(
            index, path, grid_table_key(index, grid_bytes_text(container.as.items[place].name)));
    return container.size > GRID_INDEXED_LENGTH_MAX
               ? 0
               : grid_table_pair(index, path, container.size << 32 | place);
}

/* Numbers match by value, so a whole f64 has the key of that integer. */
void grid_keys_add(const struct grid_table *index, uint64_t path, struct grid_value scalar,
                   struct grid_buffer *keys)
{
    if (path == 0)
        return;
    if (scalar.kind == GRID_VALUE_F64 && (double)grid_value_i64(scalar) == scalar.as.f64)
        scalar = grid_i64(grid_value_i64(scalar));
    const uint64_t parts[] = {path, scalar.kind,
                              scalar.kind >= GRID_VALUE_STR
                                  ? grid_table_key(index, grid_value_bytes(scalar))
                                  : (uint64_t)scalar.as.i64};
    uint64_t key = grid_table_key(index, grid_bytes_of(parts, sizeof parts));
    grid_buffer_append(keys, grid_bytes_of(&key, sizeof key));
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct grid_value *)a)->name, ((const struct grid_value *)b)->name);
}

enum grid_status grid_fields_sort(struct grid_value object)
{
    struct grid_value *fields = (struct grid_value *)object.as.items;
    qsort(fields, object.size, sizeof *fields, by_name);
    for (size_t i = 1; i < object.size; i++)
        if (by_name(&fields[i - 1], &fields[i]) == 0)
            return grid_fail(GRID_ERR_INVALID, "an object has the field '%.100s' twice",
                             fields[i].name);
    return GRID_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by GRID_VALUE_DEPTH_MAX */
static enum grid_status gather(const struct grid_table *index, uint64_t path,
                               struct grid_value value, struct grid_buffer *keys)
{
    if (value.kind < GRID_VALUE_ARRAY) {
        grid_keys_add(index, path, value, keys);
        return GRID_OK;
    }
    if (value.kind == GRID_VALUE_OBJECT)
        GRID_TRY(grid_fields_sort(value));
    for (size_t i = 0; i < value.size; i++)
        GRID_TRY(gather(index, grid_path_below(index, path, value, i), value.as.items[i], keys));
    return GRID_OK;
}

enum grid_status grid_tuple_keys(const struct grid_table *index, uint64_t space_path,
                                 struct grid_bytes tuple, struct grid_buffer *scratch,
                                 struct grid_buffer *keys)
{
    struct grid_value value;
    GRID_TRY(grid_check_size("the tuple", tuple.size, GRID_TUPLE_MAX));
    GRID_TRY(grid_tuple_decode(tuple, scratch, &value));
    if (value.kind < GRID_VALUE_ARRAY)
        return grid_fail(GRID_ERR_INVALID, "a tuple must be an array or an object");
    grid_buffer_clear(keys);
    grid_buffer_append(keys, grid_bytes_of(&space_path, sizeof space_path));
    GRID_TRY(gather(index, space_path, value, keys));
    return grid_buffer_status(keys);
}
