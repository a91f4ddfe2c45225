/* Starting, the turn of the loop, and stopping. The order within each matters. */
#include "node.h"

#include "base/log.h"
#include "node/blobs/fetch.h"
#include "node/broker/committer.h"
#include "node/broker/dispatcher.h"
#include "node/cache/owners.h"
#include "node/calls/handover.h"
#include "node/calls/inbound.h"
#include "node/cluster/revocation.h"
#include "node/modules/canaries.h"
#include "node/objects/descriptor_sockets.h"
#include "node/pubsub/listeners.h"
#include "node/pubsub/peer_subscriptions.h"
#include "node/runtime/credential.h"

enum { DRAIN_CHECK_MS = 20 };

static void set_drain_timer(struct grid_node *node, uint64_t at_ms)
{
    grid_timer_set(&node->runtime.timers, &node->drain_timer, at_ms);
}

/* One that has been drained to the end is in no hurry, and its clients' calls may take as long as
 * they do. */
static void begin_draining(struct grid_runtime *runtime)
{
    struct grid_node *node = GRID_OWNER(runtime, struct grid_node, runtime);
    if (runtime->state >= GRID_NODE_DRAINING)
        return;
    grid_log(GRID_LOG_INFO, "stopping, with %zu calls to finish", runtime->exec.call_count);
    runtime->state = GRID_NODE_DRAINING;
    node->driver.dispatcher.caller.offloads_all = true;
    set_drain_timer(node, runtime->is_drained && runtime->exec.busy_count == 0
                              ? GRID_NEVER
                              : grid_deadline(grid_now_ms(), runtime->config->drain_timeout_ms));
    runtime->exec.offloads_all = false;
    grid_follower_report(&node->cluster);
    grid_handover_begin(&node->calls);
}

/* Stops without finishing its work, and exits with the last error. */
static void abort_node(struct grid_node *node, enum grid_status status)
{
    grid_outcome_keep(&node->failure, status);
    begin_draining(&node->runtime);
    set_drain_timer(node, 0);
}

static void begin_closing(struct grid_node *node)
{
    assert(node->runtime.state == GRID_NODE_DRAINING);
    node->runtime.state = GRID_NODE_CLOSING;
    set_drain_timer(node, GRID_NEVER);
    grid_server_close(&node->server);
    grid_dispatcher_stop(&node->driver);
    grid_cluster_resign(&node->cluster);
    grid_inbound_stop(&node->calls);
    grid_fetches_stop(&node->blobs);
    grid_peer_subscriptions_stop(&node->pubsub);
    grid_cluster_leave(&node->cluster);
    grid_owners_step(&node->caching);
}

static void close_handles(struct grid_node *node)
{
    grid_objects_fini(&node->objects);
    grid_modules_fini(&node->modules);
    grid_forwarder_fini(&node->forwarder);
    grid_cluster_fini(&node->cluster);
    grid_blobs_fini(&node->blobs);
    grid_replica_fini(&node->replica);
    grid_runtime_close(&node->runtime);
    uv_close((uv_handle_t *)&node->before_sleep, NULL);
    uv_close((uv_handle_t *)&node->after_sleep, NULL);

    /* Closing the handles brings back the default action, and a late signal would cut the exit
     * short. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    for (size_t i = 0; i < GRID_COUNT(node->signals); i++)
        uv_close((uv_handle_t *)&node->signals[i], NULL);
}

/* Returns whether the node has ended. */
static bool advance_stop(struct grid_node *node)
{
    struct grid_runtime *runtime = &node->runtime;
    bool has_no_calls = runtime->exec.call_count == 0;
    node->driver.is_sealed |= has_no_calls && !grid_objects_are_in_transit(&node->objects) &&
                              grid_handover_is_over(&node->calls);
    bool is_settled = node->blobs.writer_count == 0 && grid_list_empty(&node->replica.changes) &&
                      grid_committer_is_idle(&node->driver);
    node->server.is_closed_to_requests |= is_settled && node->driver.is_sealed && has_no_calls;
    if (runtime->state == GRID_NODE_DRAINING && node->server.is_closed_to_requests &&
        grid_server_is_flushed(&node->server))
        begin_closing(node);
    if (runtime->state != GRID_NODE_CLOSING || !grid_exec_wind_down(&runtime->exec) ||
        !is_settled || !grid_store_wind_down(&node->replica.store) ||
        !grid_objects_wind_down(&node->objects) || grid_blobs_have_work(&node->blobs) ||
        node->cluster.connections.resolver.open_count > 0)
        return false;
    close_handles(node);
    return true;
}

/* A node that revokes itself first sees that change through. */
static void step(struct grid_node *node)
{
    enum grid_status status = grid_revocation_step(&node->cluster);
    if (status != GRID_OK && grid_list_empty(&node->replica.changes))
        abort_node(node, status);
    node->runtime.exec.spare_fd_count = grid_server_spare_count(&node->server);
    grid_exec_step(&node->runtime.exec);
    grid_coordinator_step(&node->cluster);
    grid_owners_step(&node->caching);
    grid_calls_step(&node->calls);
    grid_committer_step(&node->driver);
    grid_status_step(&node->admin);
    grid_caching_step(&node->caching);
    grid_listeners_step(&node->pubsub);
    grid_canaries_step(&node->modules);
    grid_runtime_step(&node->runtime);
}

static void on_before_sleep(uv_prepare_t *handle)
{
    struct grid_node *node = handle->data;
    struct grid_runtime *runtime = &node->runtime;
    step(node);
    bool changed = grid_server_flush(&node->server);
    changed |= grid_peer_connections_flush(&node->cluster.connections);
    changed |= grid_server_step(&node->server);
    if (runtime->state >= GRID_NODE_DRAINING && advance_stop(node))
        return;
    uint64_t latest_ms = grid_caching_expects_more(&node->caching) || changed
                             ? 0
                             : grid_exec_before_sleep(&runtime->exec);
    uint64_t now_ms = grid_runtime_now_ms(runtime);
    if (runtime->state >= GRID_NODE_DRAINING) /* no event says that the last bytes have arrived */
        latest_ms = GRID_MIN(latest_ms, now_ms + DRAIN_CHECK_MS);
    grid_timers_arm(&runtime->timers, now_ms, latest_ms);
}

static void on_after_sleep(uv_check_t *handle)
{
    struct grid_node *node = handle->data;
    grid_exec_after_sleep(&node->runtime.exec);
}

static void on_drain_over(struct grid_timer *timer)
{
    struct grid_node *node = GRID_OWNER(timer, struct grid_node, drain_timer);
    grid_log(GRID_LOG_WARN, "cancelling %zu calls that have not finished",
             node->runtime.exec.call_count);
    begin_closing(node);
}

/* A second signal cuts the drain short. */
static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    struct grid_node *node = handle->data;
    if (node->runtime.state == GRID_NODE_DRAINING)
        set_drain_timer(node, 0);
    begin_draining(&node->runtime);
}

static enum grid_status open_to_clients(struct grid_node *node)
{
    GRID_TRY(grid_descriptor_sockets_listen(&node->objects));
    GRID_TRY(grid_server_open(&node->server));
    GRID_TRY(grid_config_remember(node->runtime.config, node->runtime.credential));
    return grid_config_remember_settings(node->runtime.config);
}

static void on_started(struct grid_runtime *runtime, enum grid_status status)
{
    struct grid_node *node = GRID_OWNER(runtime, struct grid_node, runtime);
    const struct grid_config *config = runtime->config;
    if (runtime->state != GRID_NODE_STARTING)
        return;
    if (status != GRID_OK || (status = open_to_clients(node)) != GRID_OK) {
        grid_outcome_keep(&node->failure, status);
        runtime->state = GRID_NODE_DRAINING; /* of nothing, so it closes at the end of this turn */
        return;
    }
    runtime->state = GRID_NODE_SERVING;
    if (config->has_joined || grid_cluster_may_have_others(&node->cluster))
        grid_peer_subscriptions_start(&node->pubsub);
    grid_log(GRID_LOG_INFO, "gridd " GRID_VERSION " serves %s%s%s with %llu slots",
             config->data.text, config->listens ? " and " : "", node->server.bound.text,
             (unsigned long long)config->exec.slots);
    if (config->remembered_settings.size > 0)
        grid_log(GRID_LOG_INFO, "it keeps the settings in %s/" GRID_REMEMBERED_NAME,
                 config->data.text);
    if (config->exec.no_sandbox)
        grid_log(GRID_LOG_WARN, "tasks are not confined, because of --no-sandbox");
    node->on_ready(node);
}

static void start_handles(struct grid_node *node)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    uv_loop_t *loop = &node->runtime.loop;
    for (size_t i = 0; i < GRID_COUNT(node->signals); i++) {
        node->signals[i].data = node;
        uv_signal_init(loop, &node->signals[i]);
        uv_signal_start(&node->signals[i], on_signal, numbers[i]);
    }
    node->before_sleep.data = node->after_sleep.data = node;
    uv_prepare_init(loop, &node->before_sleep);
    uv_prepare_start(&node->before_sleep, on_before_sleep);
    uv_check_init(loop, &node->after_sleep);
    uv_check_start(&node->after_sleep, on_after_sleep);
    node->drain_timer.on_due = on_drain_over;
}

/* A failure here ends the process, so there is nothing to undo. */
static enum grid_status start(struct grid_node *node, const struct grid_config *config)
{
    static const struct grid_runtime_hooks hooks = {on_started, begin_draining};
    grid_node_connect_exec(&node->runtime.exec);
    GRID_TRY(grid_runtime_init(&node->runtime, config, &hooks));
    start_handles(node);
    GRID_TRY(grid_server_init(&node->server, &node->runtime, &grid_node_server_hooks));
    GRID_TRY(grid_cluster_init(&node->cluster, &node->server, &node->replica.store,
                               &grid_node_cluster_hooks));
    GRID_TRY(grid_forwarder_init(&node->forwarder, &node->cluster));
    grid_replica_init(&node->replica, &node->forwarder, &grid_node_replica_hooks);
    GRID_TRY(grid_blobs_init(&node->blobs, &node->replica, &grid_node_blobs_hooks));
    GRID_TRY(grid_modules_init(&node->modules, &node->blobs));
    GRID_TRY(grid_objects_init(&node->objects, &node->cluster));
    GRID_TRY(grid_calls_init(&node->calls, &node->modules, &node->objects));
    GRID_TRY(grid_broker_driver_init(&node->driver, &node->calls));
    GRID_TRY(grid_pubsub_init(&node->pubsub, &node->cluster));
    GRID_TRY(grid_caching_init(&node->caching, &node->calls, &node->pubsub));
    grid_admin_init(&node->admin, &node->driver, &node->caching);
    GRID_TRY(grid_cluster_start(&node->cluster));
    return grid_replica_start(&node->replica);
}

enum grid_status grid_node_run(struct grid_node *node, const struct grid_config *config,
                               void (*on_ready)(struct grid_node *node))
{
    node->on_ready = on_ready;
    enum grid_status status = start(node, config);
    if (status != GRID_OK) {
        grid_data_folder_release(&node->runtime);
        return status;
    }
    uv_run(&node->runtime.loop, UV_RUN_DEFAULT);

    grid_caching_fini(&node->caching);
    grid_pubsub_fini(&node->pubsub);
    grid_broker_driver_fini(&node->driver);
    grid_calls_fini(&node->calls);
    grid_server_fini(&node->server);
    grid_runtime_fini(&node->runtime);
    return grid_outcome_raise(&node->failure);
}
