#include "admin.h"

static enum grid_status handle_nothing(struct grid_incoming *incoming)
{
    (void)incoming;
    return GRID_OK;
}

static enum grid_status handle_trust_list(struct grid_incoming *incoming)
{
    const struct grid_admin *admin = incoming->layer;
    grid_report_signers(admin->runtime->registry, incoming->report);
    return GRID_OK;
}

static enum grid_status handle_access_list(struct grid_incoming *incoming)
{
    const struct grid_admin *admin = incoming->layer;
    grid_report_principals(admin->runtime->registry, (uint64_t)time(NULL), incoming->report);
    return GRID_OK;
}

static const struct grid_route routes[] = {
    {GRID_NOTHING, handle_nothing},
    {GRID_STATUS, grid_handle_status},
    {GRID_TRUST_LIST, handle_trust_list},
    {GRID_ACCESS_LIST, handle_access_list},
    {GRID_AUDIT_LIST, grid_handle_audit_list, grid_audit_list_is_for_coordinator},
    {GRID_NODE_CONTROL, grid_handle_node_control, grid_node_control_is_for_coordinator},
    {GRID_STORE_EXPORT, grid_handle_export},
    {GRID_STORE_IMPORT, grid_handle_import},
    {GRID_MODULE_ACTIVATE, grid_handle_change},
    {GRID_MODULE_ROLLBACK, grid_handle_change},
    {GRID_MODULE_REMOVE, grid_handle_change},
    {GRID_TRUST_ADD, grid_handle_change},
    {GRID_TRUST_REVOKE, grid_handle_change},
    {GRID_ACCESS_ADD, grid_handle_change},
    {GRID_ACCESS_REVOKE, grid_handle_change},
    {GRID_DATA_REMOVE, grid_handle_change},
    {GRID_NODE_FORGET, grid_handle_change},
    {0},
};

void grid_admin_init(struct grid_admin *admin, struct grid_broker_driver *driver,
                     struct grid_caching *caching)
{
    admin->runtime = driver->runtime;
    admin->server = driver->server;
    admin->cluster = driver->cluster;
    admin->forwarder = driver->calls->forwarder;
    admin->replica = driver->replica;
    admin->blobs = driver->blobs;
    admin->modules = driver->modules;
    admin->calls = driver->calls;
    admin->driver = driver;
    admin->caching = caching;
    grid_server_add_routes(admin->server, routes, admin);
    grid_gather_add_kind(admin->forwarder, &grid_status_gather, admin);
    grid_transfer_init(admin);
}
