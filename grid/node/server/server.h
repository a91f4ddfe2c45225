/* Requests in. A request flows from a connection into its session, through the router to the
 * handler that a higher layer has registered, and its reply goes back into the session's outbox.
 * The outboxes are written at the end of each turn of the loop. */
#pragma once

#include "budget.h"
#include "node/runtime/runtime.h"
#include "wire/packet.h"

struct grid_incoming;
struct grid_server;

/* For a request, returns the status to reply with, along with `report` or the last error. To reply
 * later, it opens a grid_request and returns GRID_ERR_PENDING. For any other packet, a failure ends
 * the connection. */
typedef enum grid_status grid_handler(struct grid_incoming *incoming);

struct grid_route {
    enum grid_packet_type type;
    grid_handler *handle;
    /* NULL where the list of requests says it all. */
    bool (*is_for_coordinator)(const struct grid_incoming *incoming);
    void *layer; /* which the handler gets as incoming->layer */
};

struct grid_server_hooks {
    void (*on_read)(struct grid_server *server);  /* before what was read is acted on */
    void (*on_sweep)(struct grid_server *server); /* once a second, while there are clients */
};

struct grid_acceptor {
    struct grid_server *server;
    int fd;
    struct grid_poller *poller;
};

struct grid_server {
    const struct grid_server_hooks *hooks;
    struct grid_runtime *runtime;

    struct grid_route routes[GRID_TYPE_COUNT];
    struct grid_route forward;     /* gets what is for the coordinator, unless it is served here */
    struct grid_route raise_level; /* gets what needs a level that the store does not have yet */
    struct grid_route bind;        /* gets each request of a session that has bindings */
    struct grid_buffer report;     /* which each request uses in turn */

    struct grid_acceptor local, remote;
    struct grid_address bound; /* where `remote` listens */

    struct grid_list ungreeted, connections; /* before and after their greeting */
    size_t connection_count, connection_max;
    uint64_t read_ms;             /* just after the latest read of a connection */
    struct grid_buffer addresses; /* the text of an ADDRESSES */
    uint64_t addresses_version;   /* zero until it has named more than this node */
    bool is_leaving;              /* its clients have been told to move to other nodes */
    bool is_closed_to_requests;   /* it has only to deliver its last replies */

    struct grid_list sessions, unflushed;
    struct grid_table sessions_by_client;
    struct grid_list observers; /* of sessions, the highest layer's first */
    size_t parts_size;          /* of all that those keep in a session */
    size_t freed_size;          /* roughly, since memory was last given back to the kernel */
    struct grid_timer sweep_timer;

    struct grid_budget budget;
    struct grid_list waiting; /* the connections whose next request has no room yet */
    uint64_t stuck_ms;        /* since when none of those has been given any, or zero */
};

/* Starts from a zeroed server, and settles the node's address. It accepts no connection yet. */
enum grid_status grid_server_init(struct grid_server *server, struct grid_runtime *runtime,
                                  const struct grid_server_hooks *hooks);
void grid_server_fini(struct grid_server *server);

/* The routes end with a zeroed one. Each type of packet has one handler. */
void grid_server_add_routes(struct grid_server *server, const struct grid_route *routes,
                            void *layer);

/* Starts accepting connections. Every request must have its route by now. */
enum grid_status grid_server_open(struct grid_server *server);

/* Stops accepting, cancels every request and closes every connection. */
void grid_server_close(struct grid_server *server);

/* Once in each turn, outside any handler: gives memory back, and room to the requests that wait.
 * Returns whether any has stopped waiting. */
bool grid_server_step(struct grid_server *server);

/* Writes the outboxes. Returns whether that may have given any layer more to do. */
bool grid_server_flush(struct grid_server *server);
bool grid_server_is_flushed(const struct grid_server *server);

/* Takes the text of an ADDRESSES. If it is worth telling and has changed, clients are told. */
void grid_server_advertise(struct grid_server *server, struct grid_buffer *text,
                           bool is_worth_telling);

/* Has the sweep run within a second: it ends what has timed out, and frees what is not in use. */
void grid_server_sweep_soon(struct grid_server *server);

/* How many more connections it would take. */
static inline size_t grid_server_spare_count(const struct grid_server *server)
{
    return server->connection_max - GRID_MIN(server->connection_count, server->connection_max);
}
