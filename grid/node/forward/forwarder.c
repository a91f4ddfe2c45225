#include "forwarder.h"

#include "gather.h"

static const struct grid_route routes[] = {
    {GRID_PROXY, grid_handle_proxy},
    {GRID_RELAY, grid_handle_relay},
    {GRID_GATHER, grid_handle_gather},
    {0},
};

static void on_session_changed(struct grid_session_observer *observer, struct grid_session *session)
{
    grid_relay_review_session(GRID_OWNER(observer, struct grid_forwarder, observer), session);
}

static void on_session_ended(struct grid_session_observer *observer, struct grid_session *session)
{
    struct grid_forwarder *forwarder = GRID_OWNER(observer, struct grid_forwarder, observer);
    grid_relay_end_session(forwarder, session);
    grid_proxied_end(forwarder, session);
}

enum grid_status grid_forwarder_init(struct grid_forwarder *forwarder, struct grid_cluster *cluster)
{
    forwarder->runtime = cluster->runtime;
    forwarder->server = cluster->server;
    forwarder->cluster = cluster;
    forwarder->observer = (struct grid_session_observer){sizeof(struct grid_relayed_session),
                                                         .on_changed = on_session_changed,
                                                         .on_ended = on_session_ended};
    grid_sessions_observe(forwarder->server, &forwarder->observer);
    grid_server_add_routes(forwarder->server, routes, forwarder);
    forwarder->server->forward = (struct grid_route){.handle = grid_relay, .layer = forwarder};
    GRID_TRY(grid_table_init(&forwarder->proxied_sessions));
    return grid_relay_init(forwarder);
}

void grid_forwarder_fini(struct grid_forwarder *forwarder)
{
    assert(forwarder->proxied_sessions.count == 0);
    grid_relay_fini(forwarder);
    grid_table_fini(&forwarder->proxied_sessions);
}
