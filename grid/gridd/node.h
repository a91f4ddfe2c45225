/* The node: one loop that never blocks, and one of each layer of grid/node. This folder only starts
 * them, steps them, stops them, and carries what one tells those above it. */
#pragma once

#include "node/admin/admin.h"

/* Each layer may use those before it. */
struct grid_node {
    struct grid_runtime runtime;
    struct grid_server server;
    struct grid_cluster cluster;
    struct grid_forwarder forwarder;
    struct grid_replica replica;
    struct grid_blobs blobs;
    struct grid_modules modules;
    struct grid_objects objects;
    struct grid_calls calls;
    struct grid_broker_driver driver;
    struct grid_pubsub pubsub;
    struct grid_caching caching;
    struct grid_admin admin;

    uv_prepare_t before_sleep;
    uv_check_t after_sleep;
    uv_signal_t signals[2];
    struct grid_timer drain_timer;
    void (*on_ready)(struct grid_node *node);
    struct grid_outcome failure; /* why it stopped, if it failed */
};

/* Starts from zeroed memory, and serves until stopped. on_ready runs once clients can connect. */
enum grid_status grid_node_run(struct grid_node *node, const struct grid_config *config,
                               void (*on_ready)(struct grid_node *node));

/* layer_hooks.c */

extern const struct grid_server_hooks grid_node_server_hooks;
extern const struct grid_cluster_hooks grid_node_cluster_hooks;
extern const struct grid_replica_hooks grid_node_replica_hooks;
extern const struct grid_blobs_hooks grid_node_blobs_hooks;

void grid_node_connect_exec(struct grid_exec *exec);
