/* A peer connection: this node's connection to another, on which it sends requests as a client
 * would. It dials when it is first used, and again after a loss. Nothing is resumed: open RPCs are
 * reported as lost.
 *
 * No callback runs from within grid_rpc_start or grid_peer_connection_send. */
#pragma once

#include "base/table.h"
#include "loop/background.h"
#include "loop/poller.h"
#include "loop/timer.h"
#include "node/server/budget.h"
#include "wire/client_end.h"
#include "wire/credential.h"

/* What a node's peer connections share. The owner sets the first six. */
struct grid_peer_connections {
    uv_loop_t *loop;
    struct grid_timers *timers;
    SSL_CTX *const *tls;                                         /* which a renewal replaces */
    int (*dial_self)(struct grid_peer_connections *connections); /* a connected socket, or -1 */
    enum grid_status (*check)(struct grid_peer_connections *connections,
                              const struct grid_identity *other);
    struct grid_budget *budget;
    struct grid_background resolver;
    struct grid_list unflushed, all;
};

struct grid_peer_connection;

/* Zero it and set the callbacks. */
struct grid_rpc {
    /* Called once, unless it is forgotten. The body is the result, or a failure's message. */
    void (*on_reply)(struct grid_rpc *rpc, enum grid_status status, struct grid_bytes body);
    void (*on_item)(struct grid_rpc *rpc, const struct grid_packet *item);

    struct grid_list link;
    struct grid_table_entry entry;
    struct grid_peer_connection *connection; /* NULL unless it is open */

    /* During on_reply. Without one, the status is GRID_ERR_UNKNOWN if the request had left. */
    const struct grid_packet *reply;
};

struct grid_peer_connection {
    /* The owner's. The callbacks are optional, and a loss comes with the last error. */
    struct grid_address address;
    uint64_t instance; /* unless zero, the only instance of a node that it accepts */
    bool is_to_self;
    bool is_wanted; /* it is kept up and pinged, though no RPC is open */
    void (*on_up)(struct grid_peer_connection *connection);
    void (*on_packet)(struct grid_peer_connection *connection, const struct grid_packet *packet);
    void (*on_lost)(struct grid_peer_connection *connection, enum grid_status status);

    struct grid_peer_connections *connections;
    struct grid_client_end end;
    struct grid_identity identity; /* of the other node, once it is up */
    bool was_denied;               /* by that node, when it last dialled */
    struct grid_address_lookup *lookup;
    struct grid_poller *poller;
    struct grid_buffer outbox;
    struct grid_charge outbox_charge, inbox_charge;
    struct grid_buffer tail; /* working space in which the owner builds a request's tail */
    struct grid_list rpcs, link, unflushed_link;
    struct grid_table rpcs_by_sequence;
    uint64_t last_sequence;
    struct grid_timer timer;
    uint64_t ticks_ms; /* a clock that only the timer advances */
    unsigned idle_ticks;
};

/* At the end, only the resolver needs closing. */
enum grid_status grid_peer_connections_init(struct grid_peer_connections *connections);

/* Closes those whose other nodes no longer pass the check. */
void grid_peer_connections_review(struct grid_peer_connections *connections);

/* Each turn of the loop: dials and writes. Returns whether any callback has run. */
bool grid_peer_connections_flush(struct grid_peer_connections *connections);

/* It starts zeroed, but for the owner's part, and must not move. */
enum grid_status grid_peer_connection_init(struct grid_peer_connection *connection,
                                           struct grid_peer_connections *connections);
void grid_peer_connection_fini(struct grid_peer_connection *connection);

/* Gives the packet its sequence number. */
void grid_rpc_start(struct grid_peer_connection *connection, struct grid_rpc *rpc,
                    struct grid_packet *packet);
void grid_peer_connection_send(struct grid_peer_connection *connection,
                               const struct grid_packet *packet);

/* Has it dial, if it is down. */
void grid_peer_connection_touch(struct grid_peer_connection *connection);

/* Drops the connection, for the last error. Not for use in one of its own callbacks but on_lost. */
void grid_peer_connection_close(struct grid_peer_connection *connection, bool says_goodbye);

/* Both do nothing unless it is open. The second also tells the other node. */
void grid_rpc_forget(struct grid_rpc *rpc);
void grid_rpc_cancel(struct grid_rpc *rpc);

/* The body as the last error. */
static inline enum grid_status grid_fail_with(enum grid_status status, struct grid_bytes body)
{
    return status == GRID_OK ? GRID_OK : grid_fail(status, "%.*s", GRID_SHOW(body));
}
