/* An admin's changes to the registry: of trust, access, modules, data sets and standbys. */
#include "admin.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "node/blobs/standbys.h"

/* A request that waits its turn, with its own copy of the frame. */
struct admin_change {
    struct grid_change change;
    struct grid_request request;
    struct grid_packet packet;
    struct grid_admin *admin;
    struct grid_identity identity;
    struct grid_actor actor;
    struct grid_audit_entry audit_entry; /* with no action unless it is for the audit log */
    struct grid_fetch_all fetch_all;     /* before a standby is forgotten */
    uint8_t frame[];
};

#define DESCRIBE(own, name, ...)         \
    ((own)->audit_entry.action = (name), \
     snprintf((own)->audit_entry.detail, sizeof(own)->audit_entry.detail, __VA_ARGS__))

static enum grid_status plan_trust_add(struct admin_change *own, struct grid_buffer *records)
{
    struct grid_public_key key;
    struct grid_bytes prefix = own->packet.trust_add.prefix;
    GRID_TRY(grid_public_key_parse(own->packet.trust_add.public_key, &key));
    DESCRIBE(own, "trust add", "%s%s%.*s", grid_key_id_text(key.id).text,
             prefix.size ? ", for the prefix " : "", GRID_SHOW(prefix));
    return grid_signer_plan_add(own->admin->runtime->registry, &key, prefix, (uint64_t)time(NULL),
                                records);
}

static enum grid_status plan_trust_revoke(struct admin_change *own, struct grid_buffer *records)
{
    uint64_t key_id;
    GRID_TRY(grid_key_id_parse(own->packet.trust_revoke.key_id, &key_id));
    DESCRIBE(own, "trust revoke", "%s", grid_key_id_text(key_id).text);
    return grid_signer_plan_revoke(own->admin->runtime->registry, key_id, records);
}

static enum grid_status plan_access_add(struct admin_change *own, struct grid_buffer *records)
{
    const struct grid_credential *credential = own->admin->runtime->credential;
    const struct grid_registry *registry = own->admin->runtime->registry;
    struct grid_identity identity;
    if (!credential->authority)
        return grid_fail(GRID_ERR_CONFLICT,
                         "the node has no credential: run grid init and restart it");
    GRID_TRY(grid_identity_parse(credential, own->packet.access_add.certificate, &identity));
    /* The first node's own is made before there is a store, and so is in no record. */
    bool is_known = grid_principal_find(registry, &identity) ||
                    memcmp(identity.serial, credential->identity.serial, GRID_SERIAL_SIZE) == 0;
    DESCRIBE(own, is_known ? "access renew" : "access issue", "%s, role %s, until %s, by CA %llu",
             identity.name, grid_role_name(identity.role), grid_time_text(identity.expires_at).text,
             (unsigned long long)identity.generation);
    return grid_principal_plan_add(registry, &identity, records);
}

static enum grid_status plan_rollback(struct admin_change *own, struct grid_buffer *records)
{
    const struct grid_registry *registry = own->admin->runtime->registry;
    GRID_TRY(grid_rollout_plan_rollback(registry, own->packet.module_rollback.name, records));
    const struct grid_module *module = grid_module_find(registry, own->packet.module_rollback.name);
    const struct grid_build *canary = grid_module_canary(registry, module);
    DESCRIBE(own, "module rollback", "%s, from %s", module->name,
             (canary ? canary : grid_module_active(module))->manifest.version);
    return GRID_OK;
}

static enum grid_status plan_data_remove(struct admin_change *own, struct grid_buffer *records)
{
    const struct grid_named_entry *data;
    GRID_TRY(grid_data_need(own->admin->runtime->registry, own->packet.data_remove.name, &data));
    grid_records_delete(records, data->record_id);
    return grid_buffer_status(records);
}

static enum grid_status plan_node_forget(struct admin_change *own, struct grid_buffer *records)
{
    struct grid_admin *admin = own->admin;
    struct grid_bytes address = own->packet.node_forget.address,
                      missing = grid_buffer_bytes(&own->fetch_all.missing);
    const struct grid_named_entry *standby =
        grid_named_entry_find(&admin->runtime->registry->standbys, address);
    struct grid_peer *peer;
    enum grid_status status = grid_peer_need(admin->cluster, address, &peer);
    if (status == GRID_OK)
        return grid_fail(GRID_ERR_CONFLICT, "the node at %.*s is up: stop it first",
                         GRID_SHOW(address));
    if (status == GRID_ERR_NOT_FOUND && !standby)
        return status;
    GRID_TRY(grid_buffer_status(&own->fetch_all.missing));
    if (missing.size > 0 && !grid_tail_number(own->packet.tail, GRID_TAG_FORCE))
        return grid_fail_naming_blobs(
            admin->runtime->registry, GRID_ERR_CONFLICT,
            "that node may have the last copy of a file, so bring it back "
            "or give --force. No node that is up has these",
            missing);
    DESCRIBE(own, "node forget", "%.*s%s", GRID_SHOW(address),
             missing.size > 0 ? ", though files are missing" : "");
    grid_coordinator_forget(admin->cluster, address);
    if (standby)
        grid_records_delete(records, standby->record_id);
    return grid_buffer_status(records);
}

static enum grid_status plan_request(struct admin_change *own, struct grid_buffer *records)
{
    const struct grid_packet *packet = &own->packet;
    const struct grid_registry *registry = own->admin->runtime->registry;
    switch (packet->type) {
    case GRID_MODULE_ACTIVATE:
        DESCRIBE(own, "module activate", "%.*s %.*s", GRID_SHOW(packet->module_activate.name),
                 GRID_SHOW(packet->module_activate.version));
        return grid_rollout_plan_activate(registry, packet->module_activate.name,
                                          packet->module_activate.version, records);
    case GRID_MODULE_ROLLBACK:
        return plan_rollback(own, records);
    case GRID_MODULE_REMOVE:
        DESCRIBE(own, "module remove", "%.*s %.*s%s", GRID_SHOW(packet->module_remove.name),
                 GRID_SHOW(packet->module_remove.version),
                 packet->module_remove.version.size ? "" : "(every version)");
        return grid_rollout_plan_remove(registry, packet->module_remove.name,
                                        packet->module_remove.version, records);
    case GRID_TRUST_ADD:
        return plan_trust_add(own, records);
    case GRID_TRUST_REVOKE:
        return plan_trust_revoke(own, records);
    case GRID_ACCESS_ADD:
        return plan_access_add(own, records);
    case GRID_ACCESS_REVOKE:
        DESCRIBE(own, "access revoke", "%.*s", GRID_SHOW(packet->access_revoke.name));
        return grid_principal_plan_revoke(registry, packet->access_revoke.name, records);
    case GRID_DATA_REMOVE:
        return plan_data_remove(own, records);
    case GRID_NODE_FORGET:
        return plan_node_forget(own, records);
    default:
        abort(); /* admin.c routes it here, so it needs a case */
    }
}

static enum grid_status plan(struct grid_change *change, struct grid_buffer *records)
{
    struct admin_change *own = GRID_OWNER(change, struct admin_change, change);
    const struct grid_registry *registry = own->admin->runtime->registry;
    uint64_t now = (uint64_t)time(NULL);
    GRID_TRY(grid_principal_check(registry, &own->identity, now)); /* it may have waited */
    GRID_TRY(plan_request(own, records));
    own->audit_entry.who = own->actor.text;
    return own->audit_entry.action && (records->end > 0 || own->packet.type == GRID_NODE_FORGET)
               ? grid_audit_plan(registry, &own->audit_entry, now, records)
               : GRID_OK;
}

static void on_changed(struct grid_change *change, enum grid_status status)
{
    struct admin_change *own = GRID_OWNER(change, struct admin_change, change);
    if (status == GRID_OK)
        grid_log(GRID_LOG_INFO, "%s by %s", grid_packet_kinds[own->packet.type].name,
                 own->identity.name);
    own->admin->blobs->has_garbage |=
        own->packet.type == GRID_MODULE_REMOVE || own->packet.type == GRID_DATA_REMOVE;
    grid_request_conclude(&own->request, status, NULL);
    grid_buffer_fini(&own->fetch_all.missing);
    free(own);
}

static void on_fetched(struct grid_fetch_all *fetch_all)
{
    struct admin_change *own = GRID_OWNER(fetch_all, struct admin_change, fetch_all);
    own->admin->blobs->writer_count--;
    grid_replica_change(own->admin->replica, &own->change);
}

static void begin(struct grid_admin *admin, struct admin_change *own)
{
    if (own->packet.type != GRID_NODE_FORGET ||
        !grid_named_entry_find(&admin->runtime->registry->standbys,
                               own->packet.node_forget.address)) {
        grid_replica_change(admin->replica, &own->change);
        return;
    }
    admin->blobs->writer_count++; /* so that it does not stop meanwhile */
    own->fetch_all.on_done = on_fetched;
    grid_blobs_fetch_all(admin->blobs, &own->fetch_all);
}

enum grid_status grid_handle_change(struct grid_incoming *incoming)
{
    struct grid_admin *admin = incoming->layer;
    struct grid_frame frame = incoming->frame;
    GRID_TRY(grid_check_size("the request", frame.body.size, GRID_SMALL_FILE_MAX));
    struct admin_change *own = malloc(sizeof *own + frame.body.size);
    if (!own)
        return grid_fail_memory();
    *own = (struct admin_change){.change = {.plan = plan, .on_done = on_changed},
                                 .request.cost = grid_incoming_cost(incoming),
                                 .admin = admin,
                                 .identity = incoming->session->identity,
                                 .actor = grid_session_actor(incoming->session)};
    frame.body.data = memcpy(own->frame, frame.body.data, frame.body.size);
    grid_packet_decode(frame, GRID_LANE_ORDERED, &own->packet);
    grid_request_open(&own->request, incoming->session, own->packet.envelope.sequence);
    begin(admin, own);
    return GRID_ERR_PENDING;
}
