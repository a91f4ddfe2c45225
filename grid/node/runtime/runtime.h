/* What every layer of a node works with: its settings, its loop, its executor, who it is, and the
 * registry as it now stands. */
#pragma once

#include "exec/exec.h"
#include "loop/poller.h"
#include "node/config/config.h"
#include "service/registry/registry.h"

enum grid_node_state {
    GRID_NODE_STARTING,
    GRID_NODE_SERVING,
    GRID_NODE_DRAINING, /* finishing the calls that it has accepted */
    GRID_NODE_CLOSING   /* waiting for workers and threads */
};

struct grid_runtime;

/* How a layer has the whole node start or stop. */
struct grid_runtime_hooks {
    /* It has the registry, from its store or from the coordinator, or could not get it. */
    void (*on_started)(struct grid_runtime *runtime, enum grid_status status);

    /* Takes no more calls, and exits when those that it has are done or the drain timeout ends. */
    void (*stop)(struct grid_runtime *runtime);
};

struct grid_runtime {
    const struct grid_runtime_hooks *hooks;
    const struct grid_config *config;
    enum grid_node_state state;
    bool is_drained; /* by an admin */
    uint64_t started_ms;

    uv_loop_t loop;
    struct grid_timers timers;
    struct grid_exec exec;

    uint64_t instance;           /* tells this start of the node from every other */
    struct grid_address address; /* by which others know it; the server sets it */

    /* NULL until the node has started. node/registry replaces it, so keep no pointer to it. */
    struct grid_registry *registry;

    /* credential.c. The contexts are NULL unless the node listens on TCP. */
    const struct grid_credential *credential; /* the config's, until it is renewed */
    struct grid_credential renewed;
    struct grid_file_stamp credential_stamp;
    uint64_t credential_due_ns;
    SSL_CTX *server_tls, *client_tls;

    /* data_folder.c. Both are locked, so that a data folder has one node. */
    int folder_fd, lock_fd;
};

/* Starts from a zeroed runtime, and locks the data folder. The executor's callbacks are for the
 * caller to set. After a failure, call only grid_data_folder_release. */
enum grid_status grid_runtime_init(struct grid_runtime *runtime, const struct grid_config *config,
                                   const struct grid_runtime_hooks *hooks);

/* Closes its handles. Call grid_runtime_fini once the loop has ended. */
void grid_runtime_close(struct grid_runtime *runtime);
void grid_runtime_fini(struct grid_runtime *runtime);

/* As of the start of this turn of the loop. */
static inline uint64_t grid_runtime_now_ms(const struct grid_runtime *runtime)
{
    return runtime->exec.now_ns / 1000000;
}

/* data_folder.c */

/* Locks the folder, and clears what the last node to use it left unfinished. */
enum grid_status grid_data_folder_claim(struct grid_runtime *runtime);
void grid_data_folder_release(struct grid_runtime *runtime);
