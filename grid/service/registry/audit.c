#include "audit.h"

#include "base/units.h"
#include "registry.h"
#include "wire/cbor.h"

#define ENTRY(NUMBER, BYTES) NUMBER(at) BYTES(who) BYTES(action) BYTES(detail)
struct entry {
    GRID_MEMBERS(ENTRY)
};

static struct grid_bytes skip(struct grid_bytes records, uint64_t count)
{
    struct grid_cursor cursor = grid_cursor_over(records);
    for (struct grid_record record; count > 0 && grid_records_next(&cursor, &record);)
        count--;
    return grid_bytes_of(cursor.at, cursor.left);
}

enum grid_status grid_audit_replay(struct grid_audit *audit, struct grid_record record)
{
    struct entry entry;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(ENTRY), &entry));
    if (audit->count % GRID_AUDIT_PAGE == 0)
        grid_buffer_append(&audit->page_ids, grid_bytes_of(&record.id, sizeof record.id));
    if (audit->count++ >= GRID_AUDIT_PAGE)
        grid_buffer_consume(&audit->latest, grid_buffer_size(&audit->latest) -
                                                skip(grid_buffer_bytes(&audit->latest), 1).size);
    grid_records_add(&audit->latest, record);
    GRID_TRY(grid_buffer_status(&audit->page_ids));
    return grid_buffer_status(&audit->latest);
}

enum grid_status grid_audit_plan(const struct grid_registry *registry,
                                 const struct grid_audit_entry *audit_entry, uint64_t now,
                                 struct grid_buffer *records)
{
    grid_records_put(records, grid_record_id(GRID_RECORD_AUDIT, registry->last_serial + 1),
                     GRID_LAYOUT(ENTRY),
                     &(struct entry){now, grid_bytes_text(audit_entry->who),
                                     grid_bytes_text(audit_entry->action),
                                     grid_bytes_text(audit_entry->detail)});
    return grid_buffer_status(records);
}

struct grid_bytes grid_audit_latest(const struct grid_audit *audit, uint64_t most)
{
    uint64_t count = GRID_MIN(audit->count, GRID_AUDIT_PAGE);
    return skip(grid_buffer_bytes(&audit->latest), count - GRID_MIN(most, count));
}

uint64_t grid_audit_page_id(const struct grid_audit *audit, uint64_t page)
{
    assert(page < audit->page_ids.end / sizeof(uint64_t));
    return ((const uint64_t *)grid_buffer_bytes(&audit->page_ids).data)[page];
}

static void field_text(struct grid_buffer *out, const char *name, struct grid_bytes text)
{
    grid_cbor_field(out, name);
    grid_cbor_put_text(out, text);
}

void grid_audit_report(struct grid_bytes records, uint64_t first, uint64_t most,
                       struct grid_buffer *out)
{
    struct grid_cursor cursor = grid_cursor_over(skip(records, first));
    for (struct grid_record record; most-- > 0 && grid_records_next(&cursor, &record);) {
        struct entry entry;
        if (grid_record_read(record, GRID_LAYOUT(ENTRY), &entry) != GRID_OK)
            continue;
        grid_cbor_begin_object(out);
        grid_cbor_field_text(out, "time", grid_time_text(entry.at).text);
        field_text(out, "who", entry.who);
        field_text(out, "action", entry.action);
        field_text(out, "detail", entry.detail);
        grid_cbor_end(out);
    }
}
