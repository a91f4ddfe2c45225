#include "admin.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "cluster.h"
#include "state.h"
#include "wire/cbor.h"

enum grid_status grid_handle_nothing(struct grid_incoming *incoming)
{
    (void)incoming;
    return GRID_OK;
}

enum grid_status grid_handle_stop(struct grid_incoming *incoming)
{
    grid_node_drain(incoming->session->node);
    return GRID_OK;
}

void grid_report_node(const struct grid_node *node, struct grid_buffer *out)
{
    const struct grid_config *config = node->config;
    const struct grid_exec *exec = &node->exec;
    grid_cbor_begin_object(out);
    grid_cbor_field_text(out, "address", node->address.text);
    grid_cbor_field_text(out, "listen", config->listens ? node->bound.text : NULL);
    grid_cbor_field_bool(out, "up", true);
    grid_cbor_field_bool(out, "coordinator", grid_is_coordinator(node));
    grid_cbor_field_text(out, "store",
                         config->has_etcd || config->owns_store ? config->store_url : NULL);
    grid_cbor_field_text(out, "state",
                         node->state != GRID_NODE_SERVING ? "draining"
                         : node->cluster.coordinator      ? "serving"
                                                          : "cut off");
    grid_cbor_field_text(out, "version", GRID_VERSION);
    grid_cbor_field_text(out, "architecture", grid_architecture());
    grid_cbor_field_u64(out, "pid", (uint64_t)getpid());
    grid_cbor_field_u64(out, "uptime_ms", grid_now_ms() - node->started_ms);
    grid_cbor_field_bool(out, "sandbox", !config->exec.no_sandbox);
    if (grid_is_coordinator(node))
        grid_cbor_field_bool(out, "store_writable", node->store.writable);
    grid_cbor_field_u64(out, "slots", config->exec.slots);
    grid_cbor_field_u64(out, "busy", exec->slots_used);
    grid_cbor_field_u64(out, "workers", exec->worker_count);
    grid_cbor_field_u64(out, "waiting", exec->waiting_count);
    grid_cbor_field_u64(out, "calls", exec->call_count);
    grid_cbor_field_u64(out, "lent", exec->lent_count);
    grid_cbor_field_u64(out, "finished", exec->finished_count);
    grid_cbor_field_u64(out, "crashed", exec->crashed_count);
    grid_cbor_field_u64(out, "workers_started", exec->started_count);
    grid_cbor_field_u64(out, "connections", node->connection_count);
    grid_cbor_field_u64(out, "buffered", node->buffered);
    grid_cbor_field_texts(out, "tags", config->exec.tags.items, config->exec.tags.count);
    grid_cbor_end(out);
}

static const struct grid_registry *registry_of(const struct grid_incoming *incoming)
{
    return incoming->session->node->registry;
}

enum grid_status grid_handle_module_list(struct grid_incoming *incoming)
{
    grid_report_modules(registry_of(incoming), incoming->report);
    return GRID_OK;
}

enum grid_status grid_handle_trust_list(struct grid_incoming *incoming)
{
    grid_report_signers(registry_of(incoming), incoming->report);
    return GRID_OK;
}

enum grid_status grid_handle_access_list(struct grid_incoming *incoming)
{
    grid_report_holders(registry_of(incoming), (uint64_t)time(NULL), incoming->report);
    return GRID_OK;
}

/* A request that waits its turn, with its own copy of the frame. */
struct admin_change {
    struct grid_change change;
    struct grid_request request;
    struct grid_packet packet;
    struct grid_identity admin;
    uint8_t frame[];
};

static enum grid_status plan_trust_add(const struct grid_node *node,
                                       const struct grid_packet *packet,
                                       struct grid_buffer *records)
{
    struct grid_public_key key;
    GRID_TRY(grid_public_key_parse(packet->trust_add.public_key, &key));
    return grid_signer_plan_add(node->registry, &key, packet->trust_add.prefix,
                                (uint64_t)time(NULL), records);
}

static enum grid_status plan_trust_revoke(const struct grid_node *node,
                                          const struct grid_packet *packet,
                                          struct grid_buffer *records)
{
    uint64_t key_id;
    GRID_TRY(grid_key_id_parse(packet->trust_revoke.key_id, &key_id));
    return grid_signer_plan_revoke(node->registry, key_id, records);
}

static enum grid_status plan_access_add(const struct grid_node *node,
                                        const struct grid_packet *packet,
                                        struct grid_buffer *records)
{
    struct grid_identity identity;
    if (!node->config->credential.authority)
        return grid_fail(GRID_ERR_CONFLICT,
                         "the node has no credential: run grid init and restart it");
    GRID_TRY(
        grid_identity_parse(&node->config->credential, packet->access_add.certificate, &identity));
    return grid_holder_plan_add(node->registry, &identity, records);
}

static enum grid_status plan_data_remove(const struct grid_registry *registry,
                                         struct grid_bytes name, struct grid_buffer *records)
{
    const struct grid_listing *data;
    GRID_TRY(grid_data_need(registry, name, &data));
    grid_records_delete(records, data->record_id);
    return grid_buffer_status(records);
}

static enum grid_status plan_node_forget(struct grid_node *node, struct grid_bytes address,
                                         struct grid_buffer *records)
{
    const struct grid_listing *keeper = grid_listing_find(&node->registry->keepers, address);
    struct grid_peer *peer;
    enum grid_status status = grid_peer_need(node, address, &peer);
    if (status == GRID_OK)
        return grid_fail(GRID_ERR_CONFLICT, "the node at %.*s is up: stop it first",
                         GRID_SHOW(address));
    if (status == GRID_ERR_NOT_FOUND && !keeper)
        return status;
    grid_roster_forget(node, address);
    if (keeper)
        grid_records_delete(records, keeper->record_id);
    return grid_buffer_status(records);
}

static enum grid_status plan(struct grid_change *change, struct grid_buffer *records)
{
    const struct admin_change *own = GRID_OWNER(change, struct admin_change, change);
    const struct grid_packet *packet = &own->packet;
    const struct grid_registry *registry = change->node->registry;
    GRID_TRY(
        grid_holder_check(registry, &own->admin, (uint64_t)time(NULL))); /* it may have waited */
    switch (packet->type) {
    case GRID_MODULE_ACTIVATE:
        return grid_rollout_plan_activate(registry, packet->module_activate.name,
                                          packet->module_activate.version, records);
    case GRID_MODULE_ROLLBACK:
        return grid_rollout_plan_rollback(registry, packet->module_rollback.name, records);
    case GRID_MODULE_REMOVE:
        return grid_rollout_plan_remove(registry, packet->module_remove.name,
                                        packet->module_remove.version, records);
    case GRID_TRUST_ADD:
        return plan_trust_add(change->node, packet, records);
    case GRID_TRUST_REVOKE:
        return plan_trust_revoke(change->node, packet, records);
    case GRID_ACCESS_ADD:
        return plan_access_add(change->node, packet, records);
    case GRID_ACCESS_REVOKE:
        return grid_holder_plan_revoke(registry, packet->access_revoke.name, records);
    case GRID_DATA_REMOVE:
        return plan_data_remove(registry, packet->data_remove.name, records);
    case GRID_NODE_FORGET:
        return plan_node_forget(change->node, packet->node_forget.address, records);
    default:
        abort(); /* requests.h routes it here, so it needs a case */
    }
}

static void on_changed(struct grid_change *change, enum grid_status status)
{
    struct admin_change *own = GRID_OWNER(change, struct admin_change, change);
    if (status == GRID_OK)
        grid_log(GRID_LOG_INFO, "%s by %s", grid_packet_kinds[own->packet.type].name,
                 own->admin.name);
    change->node->has_garbage |=
        own->packet.type == GRID_MODULE_REMOVE || own->packet.type == GRID_DATA_REMOVE;
    grid_request_conclude(&own->request, status, NULL);
    free(own);
}

enum grid_status grid_handle_change(struct grid_incoming *incoming)
{
    struct grid_frame frame = incoming->frame;
    GRID_TRY(grid_check_size("the request", frame.body.size, GRID_SMALL_FILE_MAX));
    struct admin_change *own = malloc(sizeof *own + frame.body.size);
    if (!own)
        return grid_fail_memory();
    *own = (struct admin_change){.change = {.plan = plan, .on_done = on_changed},
                                 .request.cost = grid_incoming_cost(incoming),
                                 .admin = incoming->session->identity};
    frame.body.data = memcpy(own->frame, frame.body.data, frame.body.size);
    grid_packet_decode(frame, GRID_LANE_ORDERED, &own->packet);
    grid_request_open(&own->request, incoming->session, own->packet.envelope.sequence);
    grid_state_change(incoming->session->node, &own->change);
    return GRID_ERR_PENDING;
}
