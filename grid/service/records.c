#include "records.h"

#include <assert.h>
#include <inttypes.h>

/* The body's size is not known until it is written, so it gets a varint padded to four bytes. */
void grid_records_put(struct grid_buffer *records, uint64_t id, const char *layout,
                      const void *fields)
{
    enum { SIZE_BYTES = 4 };
    uint8_t *start = grid_buffer_reserve(records, grid_codec_bound("n", &id) + SIZE_BYTES +
                                                      grid_codec_bound(layout, fields));
    if (!start)
        return;
    uint8_t *size_at = grid_codec_put(start, "n", &id);
    uint8_t *end = grid_codec_put(size_at + SIZE_BYTES, layout, fields);
    size_t size = (size_t)(end - size_at) - SIZE_BYTES;
    assert(size < 1 << 7 * SIZE_BYTES);
    for (int i = 0; i < SIZE_BYTES; i++)
        size_at[i] = (uint8_t)((size >> 7 * i & 0x7f) | (i < SIZE_BYTES - 1 ? 0x80 : 0));
    grid_buffer_commit(records, (size_t)(end - start));
}

enum grid_status grid_record_fail(struct grid_record record)
{
    return grid_fail(GRID_ERR_DAMAGED, "stored record %#" PRIx64 " is malformed", record.id);
}

enum grid_status grid_record_read(struct grid_record record, const char *layout, void *fields)
{
    struct grid_cursor cursor = grid_cursor_over(record.body);
    grid_codec_get(&cursor, layout, fields);
    return grid_cursor_done(&cursor) ? GRID_OK : grid_record_fail(record);
}
