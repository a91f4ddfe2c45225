/* Listing the audit log: from memory on any node, or a page at a time from the coordinator's store
 * if the request goes further back. */
#include "admin.h"

#include <stdlib.h>

#include "wire/cbor.h"

/* Entries are counted from the oldest, and the counts are what FROM and NEXT carry. */
struct reading {
    struct grid_request request;
    struct grid_background_work background;
    struct grid_admin *admin;
    uint64_t next, end;
    bool is_paged;
    uint64_t page_id;
    struct grid_buffer records, report;
};

static uint64_t page_end(const struct reading *reading)
{
    return GRID_MIN(reading->end, (reading->next / GRID_AUDIT_PAGE + 1) * GRID_AUDIT_PAGE);
}

static enum grid_status read_page(struct grid_background_work *background)
{
    struct reading *reading = GRID_OWNER(background, struct reading, background);
    grid_buffer_clear(&reading->records);
    GRID_TRY(grid_database_read_kind(reading->admin->replica->store.database, &reading->page_id,
                                     GRID_AUDIT_PAGE, &reading->records));
    grid_audit_report(grid_buffer_bytes(&reading->records), reading->next % GRID_AUDIT_PAGE,
                      page_end(reading) - reading->next, &reading->report);
    return grid_check_size("the audit log", grid_buffer_size(&reading->report), GRID_BODY_MAX);
}

static void on_read(struct grid_background_work *background, enum grid_status status)
{
    struct reading *reading = GRID_OWNER(background, struct reading, background);
    reading->next = page_end(reading);
    bool has_more = reading->next < reading->end;
    if (status == GRID_OK && has_more && !reading->is_paged && reading->request.session) {
        grid_background_add(&reading->admin->replica->store.thread, background);
        return;
    }
    grid_cbor_end(&reading->report);
    if (reading->is_paged)
        grid_tail_add_number(&reading->report, GRID_TAG_NEXT, 1 + (has_more ? reading->next : 0));
    grid_request_conclude(&reading->request, status, &reading->report);
    grid_buffer_fini(&reading->records);
    grid_buffer_fini(&reading->report);
    free(reading);
}

static enum grid_status read_from_store(struct grid_incoming *incoming, uint64_t from)
{
    struct grid_admin *admin = incoming->layer;
    const struct grid_audit *audit = &admin->runtime->registry->audit;
    uint64_t most = GRID_MIN(incoming->packet.audit_list.most, audit->count);
    uint64_t first = from > 1 ? from - 1 : audit->count - most;
    if (!grid_is_coordinator(admin->cluster) || first >= audit->count)
        return grid_fail(GRID_ERR_CONFLICT, "the coordinator has changed: list it again");
    struct reading *reading = malloc(sizeof *reading);
    if (!reading)
        return grid_fail_memory();
    *reading = (struct reading){.request.cost = GRID_SMALL_FILE_MAX,
                                .background = {.work = read_page, .on_done = on_read},
                                .admin = admin,
                                .next = first,
                                .end = GRID_MIN(first + most, audit->count),
                                .is_paged = from > 0,
                                .page_id = grid_audit_page_id(audit, first / GRID_AUDIT_PAGE)};
    grid_cbor_begin_array(&reading->report);
    grid_incoming_defer(incoming, &reading->request);
    grid_background_add(&admin->replica->store.thread, &reading->background);
    return GRID_ERR_PENDING;
}

static bool needs_store(const struct grid_incoming *incoming)
{
    struct grid_admin *admin = incoming->layer;
    const struct grid_packet *packet = &incoming->packet;
    return grid_tail_number(packet->tail, GRID_TAG_FROM) > 1 ||
           !grid_audit_holds(&admin->runtime->registry->audit, packet->audit_list.most);
}

/* The node that has relayed one may have had fewer entries than this one has. */
bool grid_audit_list_is_for_coordinator(const struct grid_incoming *incoming)
{
    return incoming->session->proxy || needs_store(incoming);
}

enum grid_status grid_handle_audit_list(struct grid_incoming *incoming)
{
    struct grid_admin *admin = incoming->layer;
    const struct grid_packet *packet = &incoming->packet;
    if (needs_store(incoming))
        return read_from_store(incoming, grid_tail_number(packet->tail, GRID_TAG_FROM));
    grid_cbor_begin_array(incoming->report);
    grid_audit_report(grid_audit_latest(&admin->runtime->registry->audit, packet->audit_list.most),
                      0, GRID_AUDIT_PAGE, incoming->report);
    grid_cbor_end(incoming->report);
    return GRID_OK;
}
