/* What each layer tells those above it, and in what order they are told. */
#include "node.h"

#include <sodium.h>

#include "node/blobs/fetch.h"
#include "node/blobs/garbage.h"
#include "node/broker/committer.h"
#include "node/broker/dispatcher.h"
#include "node/cache/loaders.h"
#include "node/cache/owners.h"
#include "node/calls/crashes.h"
#include "node/calls/inbound.h"
#include "node/calls/maps.h"
#include "node/calls/requests.h"
#include "node/cluster/revocation.h"
#include "node/modules/canaries.h"
#include "node/modules/loaded.h"
#include "node/modules/push.h"
#include "node/objects/descriptor_sockets.h"
#include "node/pubsub/peer_subscriptions.h"

#define NODE_OF(layer) GRID_OWNER(layer, struct grid_node, layer)

/* The executor */

static struct grid_node *node_of_exec(struct grid_exec *exec)
{
    return GRID_OWNER(exec, struct grid_node, runtime.exec);
}

static enum grid_status on_worker_started(struct grid_exec *exec, struct grid_worker *worker,
                                          int fd, void **session)
{
    return grid_session_open_for_worker(&node_of_exec(exec)->server, worker, fd, session);
}

static void on_worker_ended(void *session)
{
    grid_session_end(session, GRID_OK);
}

static enum grid_status open_descriptor_socket(struct grid_exec *exec, void *session, int *fd)
{
    return grid_descriptor_socket_open(&node_of_exec(exec)->objects, session, fd);
}

static void on_crash(struct grid_exec *exec, const struct grid_call *call,
                     struct grid_buffer *cause)
{
    grid_crashes_add(&node_of_exec(exec)->calls, call, cause);
}

void grid_node_connect_exec(struct grid_exec *exec)
{
    exec->on_worker_started = on_worker_started;
    exec->on_worker_ended = on_worker_ended;
    exec->open_descriptor_socket = open_descriptor_socket;
    exec->on_crash = on_crash;
}

/* The server */

static void on_read(struct grid_server *server)
{
    grid_revocation_note_awake(&NODE_OF(server)->cluster);
}

static void on_sweep(struct grid_server *server)
{
    struct grid_node *node = NODE_OF(server);
    grid_peer_connections_review(&node->cluster.connections);
    if (node->runtime.exec.call_count == 0)
        grid_calls_trim(&node->calls);
}

const struct grid_server_hooks grid_node_server_hooks = {on_read, on_sweep};

/* The cluster */

static void on_view_changed(struct grid_cluster *cluster)
{
    struct grid_node *node = NODE_OF(cluster);
    grid_owners_review(&node->caching);
    grid_relay_review(&node->forwarder);
    grid_peer_subscriptions_review(&node->pubsub);
    grid_blobs_review_peers(&node->blobs);
}

static void on_return(struct grid_cluster *cluster)
{
    struct grid_node *node = NODE_OF(cluster);
    grid_owners_forget_all(&node->caching);
    if (node->runtime.registry && grid_cluster_may_have_others(cluster))
        grid_peer_subscriptions_note_absence(&node->pubsub);
}

static void fill_heartbeat(struct grid_cluster *cluster, struct grid_heartbeat *heartbeat)
{
    struct grid_node *node = NODE_OF(cluster);
    if (heartbeat->wants_attempts)
        grid_inbound_list_attempts(&node->calls, &heartbeat->attempts);
    grid_canaries_list_scores(&node->modules, &heartbeat->scores);
    grid_modules_list_unlisted(&node->modules, &heartbeat->in_use);
}

static enum grid_status take_records(struct grid_cluster *cluster, struct grid_bytes records,
                                     bool is_whole, struct grid_bytes pinned)
{
    return grid_replica_follow(&NODE_OF(cluster)->replica, records, is_whole, pinned);
}

static enum grid_status take_mark(struct grid_cluster *cluster, struct grid_bytes mark)
{
    return grid_replica_take_mark(&NODE_OF(cluster)->replica, mark);
}

static void on_heartbeat(struct grid_cluster *cluster, struct grid_peer *peer,
                         const struct grid_heartbeat_changes *changes)
{
    struct grid_node *node = NODE_OF(cluster);
    if (peer->member.flags & GRID_MEMBER_STANDBY)
        grid_replica_enlist_standby(&node->replica, peer);
    grid_dispatcher_adopt(&node->driver, peer, changes->attempts);
    if (changes->has_new_scores)
        grid_canaries_review(&node->modules);
    if (changes->has_new_blobs) {
        node->blobs.has_garbage = true;
        grid_blobs_collect_garbage(&node->blobs);
    }
}

static void update_pinned(struct grid_cluster *cluster)
{
    grid_committer_list_pinned(&NODE_OF(cluster)->driver, &cluster->pinned);
}

/* A revoked standby stays on the list if it may have the last copy of a file. */
static void on_replicated(struct grid_cluster *cluster, struct grid_bytes records)
{
    struct grid_node *node = NODE_OF(cluster);
    bool has_all_files = !grid_blobs_are_pending(&node->blobs) && node->blobs.missing_count == 0;
    grid_replica_note_replicated(&node->replica, has_all_files ? records : GRID_NO_BYTES);
}

static void on_recovery_window_over(struct grid_cluster *cluster)
{
    grid_dispatcher_end_recovery_window(&NODE_OF(cluster)->driver);
}

const struct grid_cluster_hooks grid_node_cluster_hooks = {
    on_view_changed, on_return,     fill_heartbeat, take_records,           take_mark,
    on_heartbeat,    update_pinned, on_replicated,  on_recovery_window_over};

/* The registry and the store */

static void on_registry_changed(struct grid_replica *replica)
{
    struct grid_node *node = NODE_OF(replica);
    grid_revocation_review(&node->cluster);
    grid_peer_connections_review(&node->cluster.connections);
    grid_dispatcher_review(&node->driver);
    grid_modules_review(&node->modules);
    grid_loaders_review(&node->caching);
    grid_pushes_review(&node->modules);
    grid_canaries_review(&node->modules);
    grid_maps_review_canaries(&node->calls);
    grid_blobs_review(&node->blobs);
}

static void on_settled(struct grid_replica *replica, bool has_dropped_blobs)
{
    struct grid_blobs *blobs = &NODE_OF(replica)->blobs;
    blobs->has_garbage |= has_dropped_blobs;
    grid_blobs_collect_garbage(blobs);
}

static enum grid_status begin_scan(struct grid_replica *replica)
{
    return grid_committer_prepare(&NODE_OF(replica)->driver);
}

static enum grid_status replay_record(struct grid_replica *replica, struct grid_record record)
{
    return grid_broker_replay(NODE_OF(replica)->driver.scanned, record);
}

static void mark_restored(struct grid_replica *replica, struct grid_buffer *records)
{
    grid_broker_mark_restored(NODE_OF(replica)->driver.scanned, randombytes_random(), records);
}

static void on_scanned(struct grid_replica *replica, enum grid_status status)
{
    grid_transfer_note_scanned(&NODE_OF(replica)->admin, status);
}

static void on_store_gained(struct grid_replica *replica)
{
    grid_committer_begin(&NODE_OF(replica)->driver);
}

static void on_leading(struct grid_replica *replica)
{
    grid_dispatcher_adopt_own(&NODE_OF(replica)->driver);
}

static void on_store_lost(struct grid_replica *replica)
{
    grid_committer_drop(&NODE_OF(replica)->driver);
}

const struct grid_replica_hooks grid_node_replica_hooks = {
    on_registry_changed, on_settled,      begin_scan, replay_record, mark_restored,
    on_scanned,          on_store_gained, on_leading, on_store_lost};

/* Blobs */

static void list_blobs_in_use(struct grid_blobs *blobs, struct grid_buffer *hashes)
{
    grid_modules_list_data(&NODE_OF(blobs)->modules, hashes);
    grid_modules_list_unlisted(&NODE_OF(blobs)->modules, hashes);
}

static bool knows_all_jobs(struct grid_blobs *blobs)
{
    return grid_committer_knows_all_jobs(&NODE_OF(blobs)->driver);
}

const struct grid_blobs_hooks grid_node_blobs_hooks = {list_blobs_in_use, knows_all_jobs};
