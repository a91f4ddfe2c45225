#include "shelf.h"

#include "fuzz.h"

static struct grid_bytes find(const struct shelf *shelf, uint64_t id)
{
    struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(&shelf->records));
    for (struct grid_record record; grid_records_next(&cursor, &record);)
        if (record.id == id)
            return record.body;
    return GRID_NO_BYTES;
}

static void write_record(struct shelf *shelf, struct grid_record written)
{
    struct grid_buffer records = {0};
    struct grid_bytes old = grid_buffer_bytes(&shelf->records);
    struct grid_cursor rest = grid_cursor_over(old), next = rest;
    struct grid_record record = {0};
    bool has_more;
    while ((has_more = grid_records_next(&next, &record)) && record.id < written.id)
        rest = next;
    grid_buffer_append(&records, grid_bytes_of(old.data, old.size - rest.left));
    if (written.body.size > 0)
        grid_records_add(&records, written);
    if (has_more && record.id == written.id)
        rest = next;
    grid_buffer_append(&records, grid_bytes_of(rest.at, rest.left));
    grid_buffer_fini(&shelf->records);
    shelf->records = records;
}

void shelf_commit(struct shelf *shelf, struct grid_bytes records, struct grid_buffer *found)
{
    struct grid_cursor cursor = grid_cursor_over(records);
    for (struct grid_record record; grid_records_next(&cursor, &record);) {
        uint64_t id = record.id & ~GRID_RECORD_READ;
        if (id == record.id)
            write_record(shelf, record);
        else if (found)
            grid_records_add(found, (struct grid_record){id, find(shelf, id)});
    }
}

void shelf_expect_like(const struct shelf *shelf, struct grid_database *database)
{
    struct grid_buffer records = {0};
    for (uint64_t next_id = 0; next_id != GRID_NO_RECORD;)
        fuzz_must(grid_database_copy(database, &next_id, 100, &records));
    assert(grid_bytes_equal(grid_buffer_bytes(&records), grid_buffer_bytes(&shelf->records)));
    grid_buffer_fini(&records);
}
