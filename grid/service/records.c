#include "records.h"

#include <inttypes.h>

void grid_records_put(struct grid_buffer *records, uint64_t id, const char *layout,
                      const void *fields)
{
    struct grid_buffer body = {0};
    grid_codec_append(&body, layout, fields);
    records->failed |= body.failed;
    grid_records_add(records, (struct grid_record){id, grid_buffer_bytes(&body)});
    grid_buffer_fini(&body);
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
