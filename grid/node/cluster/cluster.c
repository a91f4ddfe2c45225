#include "cluster.h"

#include "node/server/connection.h"
#include "revocation.h"

static int dial_self(struct grid_peer_connections *connections)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    grid_connection_accept_own(GRID_OWNER(connections, struct grid_cluster, connections)->server,
                               ends[0]);
    return ends[1];
}

enum grid_status grid_cluster_check_principal(struct grid_peer_connections *connections,
                                              const struct grid_identity *other)
{
    const struct grid_registry *registry =
        GRID_OWNER(connections, struct grid_cluster, connections)->runtime->registry;
    return !registry || grid_principal_check(registry, other, (uint64_t)time(NULL)) == GRID_OK
               ? GRID_OK
               : GRID_ERR_UNREACHABLE;
}

static enum grid_status handle_node_list(struct grid_incoming *incoming)
{
    struct grid_cluster *cluster = incoming->layer;
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        if (peer->member.state == GRID_MEMBER_SERVING)
            grid_codec_append(incoming->report, "b", &peer->member.address);
    return GRID_OK;
}

static const struct grid_route routes[] = {
    {GRID_NODE_LIST, handle_node_list},
    {GRID_SYNC, grid_handle_sync},
    {0},
};

enum grid_status grid_cluster_init(struct grid_cluster *cluster, struct grid_server *server,
                                   const struct grid_store *store,
                                   const struct grid_cluster_hooks *hooks)
{
    struct grid_runtime *runtime = cluster->runtime = server->runtime;
    cluster->server = server;
    cluster->store = store;
    cluster->hooks = hooks;
    cluster->connections = (struct grid_peer_connections){&runtime->loop,
                                                          &runtime->timers,
                                                          &runtime->client_tls,
                                                          dial_self,
                                                          grid_cluster_check_principal,
                                                          &server->budget};
    grid_list_init(&cluster->peers);
    grid_list_init(&cluster->observers);
    grid_server_add_routes(server, routes, cluster);
    grid_revocation_init(cluster);
    grid_coordinator_init(cluster);
    GRID_TRY(grid_peer_connections_init(&cluster->connections));
    return grid_follower_init(cluster);
}

enum grid_status grid_cluster_start(struct grid_cluster *cluster)
{
    GRID_TRY(grid_peers_init(cluster));
    return grid_cluster_open_discovery(cluster);
}

void grid_cluster_resign(struct grid_cluster *cluster)
{
    assert(cluster->runtime->state == GRID_NODE_CLOSING);
    grid_cluster_close_discovery(cluster);
    grid_follower_stop(cluster);
    if (grid_is_coordinator(cluster))
        grid_coordinator_end(cluster);
}

void grid_cluster_leave(struct grid_cluster *cluster)
{
    cluster->is_settled = false;
    grid_list_each (peer, &cluster->peers, struct grid_peer, link)
        peer->member.state = GRID_MEMBER_DOWN;
    grid_peers_review(cluster);
    grid_list_each (peer, &cluster->peers, struct grid_peer, link) {
        grid_fail(GRID_ERR_UNREACHABLE, "this node is stopping");
        grid_peer_connection_close(&peer->connection, true);
    }
}

void grid_cluster_fini(struct grid_cluster *cluster)
{
    grid_follower_fini(cluster);
    grid_peers_fini(cluster);
    grid_background_close(&cluster->connections.resolver);
    grid_buffer_fini(&cluster->member_list.log);
    grid_buffer_fini(&cluster->member_list.view);
    grid_buffer_fini(&cluster->pinned);
}

bool grid_cluster_has_lease(const struct grid_cluster *cluster)
{
    return cluster->runtime->config->owns_store ||
           grid_now_ms() < (grid_is_coordinator(cluster) ? grid_store_sure_until(cluster->store)
                                                         : cluster->lease_until_ms);
}

void grid_cluster_note_return(struct grid_cluster *cluster)
{
    if (grid_now_ms() >= cluster->lease_until_ms)
        cluster->hooks->on_return(cluster);
}

bool grid_cluster_may_have_others(const struct grid_cluster *cluster)
{
    grid_list_each (principal, &cluster->runtime->registry->principals, struct grid_principal, link)
        if (grid_role_may(principal->identity.role, GRID_RIGHT_SERVE) && !principal->revoked &&
            memcmp(principal->identity.serial, cluster->runtime->credential->identity.serial,
                   GRID_SERIAL_SIZE) != 0)
            return cluster->runtime->config->listens;
    return cluster->runtime->config->has_joined || cluster->other_count > 0;
}
