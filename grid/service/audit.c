/* The audit log. An entry commits with the change that it tells of, and is never deleted. */
#include "registry.h"

#include "base/units.h"
#include "wire/cbor.h"

#define ENTRY(NUMBER, BYTES) NUMBER(at) BYTES(who) BYTES(action) BYTES(detail)
struct entry {
    GRID_MEMBERS(ENTRY)
};

enum grid_status grid_audit_load(struct grid_registry *registry, struct grid_record record)
{
    struct entry entry;
    GRID_TRY(grid_record_read(record, GRID_LAYOUT(ENTRY), &entry));
    grid_codec_append(&registry->audit, "b", &record.body);
    registry->audit_count++;
    return grid_buffer_status(&registry->audit);
}

enum grid_status grid_audit_plan(const struct grid_registry *registry, const struct grid_deed *deed,
                                 uint64_t now, struct grid_buffer *records)
{
    grid_records_put(records, grid_record_id(GRID_RECORD_AUDIT, registry->last_serial + 1),
                     GRID_LAYOUT(ENTRY),
                     &(struct entry){now, grid_bytes_text(deed->who), grid_bytes_text(deed->action),
                                     grid_bytes_text(deed->detail)});
    return grid_buffer_status(records);
}

void grid_audit_carry_over(const struct grid_registry *current, struct grid_registry *restored,
                           struct grid_buffer *records)
{
    struct grid_cursor own = grid_cursor_over(grid_buffer_bytes(&current->audit));
    struct grid_cursor other = grid_cursor_over(grid_buffer_bytes(&restored->audit));
    bool is_shared = true;
    for (struct grid_bytes body, theirs; grid_codec_next(&own, "b", &body);) {
        is_shared =
            is_shared && grid_codec_next(&other, "b", &theirs) && grid_bytes_equal(body, theirs);
        if (!is_shared)
            grid_records_add(records,
                             (struct grid_record){
                                 grid_record_id(GRID_RECORD_AUDIT, ++restored->last_serial), body});
    }
}

static void field_text(struct grid_buffer *out, const char *name, struct grid_bytes text)
{
    grid_cbor_field(out, name);
    grid_cbor_put_text(out, text);
}

void grid_report_audit(const struct grid_registry *registry, uint64_t most, struct grid_buffer *out)
{
    struct grid_cursor list = grid_cursor_over(grid_buffer_bytes(&registry->audit));
    size_t left = registry->audit_count;
    grid_cbor_begin_array(out);
    for (struct grid_record record = {0}; grid_codec_next(&list, "b", &record.body);) {
        struct entry entry;
        if (left-- > most || grid_record_read(record, GRID_LAYOUT(ENTRY), &entry) != GRID_OK)
            continue;
        grid_cbor_begin_object(out);
        grid_cbor_field_text(out, "time", grid_time_text(entry.at).text);
        field_text(out, "who", entry.who);
        field_text(out, "action", entry.action);
        field_text(out, "detail", entry.detail);
        grid_cbor_end(out);
    }
    grid_cbor_end(out);
}
