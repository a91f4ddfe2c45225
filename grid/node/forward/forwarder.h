/* Requests out: those that this node passes on to the coordinator, to one other node, or to all. */
#pragma once

#include "node/cluster/cluster.h"

struct grid_gather_kind;

struct grid_forwarder {
    struct grid_runtime *runtime;
    struct grid_server *server;
    struct grid_cluster *cluster;

    /* relay.c */
    struct grid_peer_connection connection; /* to the coordinator */
    struct grid_timer timer;
    struct grid_session_observer observer;
    struct grid_list sessions; /* that have had something for the coordinator */
    struct grid_table sessions_by_token;
    struct grid_buffer frame;
    uint64_t target;  /* the coordinator's instance */
    uint64_t down_ms; /* since when the connection is not up, or zero */
    unsigned target_level;

    /* proxied_sessions.c */
    struct grid_table proxied_sessions;

    /* gather.c */
    struct grid_gather_route {
        const struct grid_gather_kind *kind;
        void *layer;
    } gathers[GRID_TYPE_COUNT];
};

/* Starts from a zeroed forwarder. */
enum grid_status grid_forwarder_init(struct grid_forwarder *forwarder,
                                     struct grid_cluster *cluster);
void grid_forwarder_fini(struct grid_forwarder *forwarder);

/* proxied_sessions.c */

/* A PROXY tells of a client that has come, gone or changed, and a RELAY has one of its packets. */
grid_handler grid_handle_proxy, grid_handle_relay;

/* A session is ending, which may be a proxied one or a proxy. */
void grid_proxied_end(struct grid_forwarder *forwarder, struct grid_session *session);

/* Closes the proxies' connections. Their nodes then look for the next coordinator. */
void grid_proxied_dismiss(struct grid_forwarder *forwarder);

/* relay.c */

/* The forwarder's part of a session. */
struct grid_relayed_session {
    struct grid_session *session; /* NULL until it has had something for the coordinator */
    struct grid_list link, requests;
    struct grid_table_entry entry;
    bool is_open, is_away; /* as the coordinator has been told */
};

enum grid_status grid_relay_init(struct grid_forwarder *forwarder);
void grid_relay_fini(struct grid_forwarder *forwarder);

/* Takes a request, a CANCEL or a RECLAIM. */
grid_handler grid_relay;

void grid_relay_review_session(struct grid_forwarder *forwarder, struct grid_session *session);
void grid_relay_end_session(struct grid_forwarder *forwarder, struct grid_session *session);

/* The coordinator may have changed. */
void grid_relay_review(struct grid_forwarder *forwarder);
