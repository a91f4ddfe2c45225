/* The status of every node, as one report. */
#include "admin.h"

#include "wire/cbor.h"

static enum grid_status report_here(void *admin, struct grid_bytes subject, struct grid_buffer *out)
{
    grid_report_node(admin, subject.size > 0, out);
    return GRID_OK;
}

static void put_absent(struct grid_buffer *out, const char *address, const char *state)
{
    grid_cbor_begin_object(out);
    grid_cbor_field_text(out, "address", address);
    grid_cbor_field_bool(out, "up", false);
    grid_cbor_field_bool(out, "coordinator", false);
    grid_cbor_field_text(out, "state", state);
    grid_cbor_end(out);
}

static bool has_part(const struct grid_gather *gather, const char *address)
{
    grid_gather_each (part, gather)
        if (strcmp(part->address.text, address) == 0)
            return true;
    return false;
}

static enum grid_status report_all(void *layer, const struct grid_gather *gather,
                                   struct grid_buffer *out)
{
    const struct grid_admin *admin = layer;
    grid_cbor_begin_object(out);
    grid_cbor_field(out, "nodes");
    grid_cbor_begin_array(out);
    grid_gather_each (part, gather)
        if (part->status == GRID_OK)
            grid_buffer_append(out, grid_buffer_bytes(&part->body));
        else
            put_absent(out, part->address.text, part->is_up ? "unreachable" : "down");
    grid_list_each (standby, &admin->runtime->registry->standbys, struct grid_named_entry, link)
        if (!has_part(gather, standby->name))
            put_absent(out, standby->name, "down");
    grid_cbor_end(out);
    grid_cbor_end(out);
    return GRID_OK;
}

const struct grid_gather_kind grid_status_gather = {GRID_STATUS, GRID_GATHER_QUICK_MS, report_here,
                                                    report_all};

enum grid_status grid_handle_status(struct grid_incoming *incoming)
{
    struct grid_admin *admin = incoming->layer;
    struct grid_bytes subject =
        grid_bytes_text(incoming->packet.status.in_detail ? "in detail" : "");
    return incoming->packet.status.only_here
               ? report_here(admin, subject, incoming->report)
               : grid_gather_start(admin->forwarder, incoming, subject, NULL);
}
