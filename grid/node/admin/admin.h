/* Operators' requests: status, changes to the registry, the audit log, backups, and orders to drain
 * or stop a node. */
#pragma once

#include "node/broker/driver.h"
#include "node/cache/caching.h"
#include "node/forward/gather.h"

struct grid_admin {
    struct grid_runtime *runtime;
    struct grid_server *server;
    struct grid_cluster *cluster;
    struct grid_forwarder *forwarder;
    struct grid_replica *replica;
    struct grid_blobs *blobs;
    struct grid_modules *modules;
    struct grid_calls *calls;
    struct grid_broker_driver *driver;
    struct grid_caching *caching;

    /* backup.c */
    struct grid_session_observer sessions;
    struct grid_transfer *transfer; /* the backup or restore that is under way, or NULL */

    /* status.c */
    uint64_t jobs_idle_since_ms; /* since when they have waited beside free slots, or zero */
    uint64_t missing_count, missing_counted_ms;
};

/* Starts from zeroed memory, and has nothing to free. */
void grid_admin_init(struct grid_admin *admin, struct grid_broker_driver *driver,
                     struct grid_caching *caching);

/* What admin.c registers for the other files. */
grid_handler grid_handle_audit_list, grid_handle_export, grid_handle_import, grid_handle_status,
    grid_handle_node_control, grid_handle_change;
bool grid_audit_list_is_for_coordinator(const struct grid_incoming *incoming);
bool grid_node_control_is_for_coordinator(const struct grid_incoming *incoming);
extern const struct grid_gather_kind grid_status_gather;

/* backup.c */

void grid_transfer_init(struct grid_admin *admin);

/* The store has been scanned, which is the end of a restore. */
void grid_transfer_note_scanned(struct grid_admin *admin, enum grid_status status);

/* status.c */

/* An object in CBOR. In detail it also has its tasks, builds, crashes and cache, and on the
 * coordinator the backlog. */
void grid_report_node(struct grid_admin *admin, bool in_detail, struct grid_buffer *out);

/* Each turn of the loop, once jobs have been started. */
void grid_status_step(struct grid_admin *admin);
