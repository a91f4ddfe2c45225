/* A client, as opposed to its connection. A session belongs to one credential, outlives its
 * connection by GRID_LINGER_MS, and owns the client's open requests and unconfirmed replies.
 *
 * All that the node sends it is one stream of bytes, kept until the client confirms it. A client
 * that reconnects says how much it has, and is told the last request that the node has. So nothing
 * is lost and nothing runs twice, with no bookkeeping for single replies. */
#pragma once

#include "request.h"
#include "server.h"
#include "spill.h"

struct grid_connection;

/* How a higher layer follows sessions, and keeps a part of its own in each. The callbacks are
 * optional. */
struct grid_session_observer {
    size_t part_size; /* a part starts zeroed */
    void (*on_opened)(struct grid_session_observer *observer, struct grid_session *session);
    /* It has lost or regained its connection, or its client has stopped or started reading. */
    void (*on_changed)(struct grid_session_observer *observer, struct grid_session *session);
    /* Its requests have been cancelled already. */
    void (*on_ended)(struct grid_session_observer *observer, struct grid_session *session);
    /* Once in each turn in which it has been active. Returns whether more can now be scheduled. */
    bool (*on_flushed)(struct grid_session_observer *observer, struct grid_session *session);

    struct grid_list link;
    size_t part_offset;
};

struct grid_session {
    struct grid_list link, unflushed_link;
    struct grid_table_entry entry;
    struct grid_server *server;
    struct grid_connection *connection;
    uint8_t client_id[GRID_CLIENT_ID_SIZE];
    uint64_t token;      /* tells this session from an earlier one of the same client */
    uint64_t generation; /* how many sessions its client had before it, on any node */
    struct grid_identity identity;
    struct grid_worker *worker; /* whose tasks' client it is, or NULL */
    bool worker_waits, is_ending;
    bool is_remote; /* it came over TCP */
    uint64_t detached_ms;

    struct grid_spill spill;   /* from `confirmed` on */
    struct grid_buffer outbox; /* what follows that */
    uint64_t confirmed, sent;

    uint64_t last_sequence;
    struct grid_list requests;
    struct grid_table requests_by_sequence;
    size_t request_cost;
    struct grid_charge requests_charge, outbox_charge;

    struct grid_caller caller;
    size_t binding_count, awaiting_level_count; /* see `bind` and `raise_level` in grid_server */
    bool said_goodbye;                          /* it has said goodbye */
    bool may_return; /* it is ending, but its client may go on through another node */

    /* On the coordinator, a client of another node has a proxied session. It is like any other, but
     * its packets travel in that node's own session, the proxy. */
    struct grid_session *proxy;
    struct grid_list proxied_sessions; /* of a proxy */
    uint64_t proxied_token;            /* its token on its own node */
    uint64_t wait_flags;               /* grid_relay_flag, of its latest request */
    bool is_proxied_away;

    max_align_t parts[];
};

static inline void *grid_session_part(const struct grid_session *session,
                                      const struct grid_session_observer *observer)
{
    return (char *)session->parts + observer->part_offset;
}

/* Whether replies would only pile up: it has no connection, or its client is not reading. */
static inline bool grid_session_is_away(const struct grid_session *session)
{
    return session->proxy ? session->is_proxied_away
                          : !session->connection || session->caller.paused;
}

/* Another node's session is never resumed, and holds what all of that node's clients do. */
static inline bool grid_session_is_peer(const struct grid_session *session)
{
    return session->identity.role == GRID_ROLE_NODE ||
           session->identity.role == GRID_ROLE_COORDINATOR;
}

/* The same on every node. The credential is part of it, so that nobody else can come back as it. */
struct grid_client_name {
    uint8_t bytes[GRID_CLIENT_ID_SIZE + GRID_SERIAL_SIZE];
};
struct grid_client_name grid_session_client_name(const struct grid_session *session);

/* For the audit log. Only a coordinator's word is taken for the name of a proxied session. */
struct grid_actor {
    char text[2 * GRID_PRINCIPAL_NAME_MAX + 16];
};
struct grid_actor grid_session_actor(const struct grid_session *session);

/* Call before there is any session. */
void grid_sessions_observe(struct grid_server *server, struct grid_session_observer *observer);

/* Tells the observers, as their on_changed says. */
void grid_session_note_change(struct grid_session *session);

/* Makes the session of a worker's tasks, and takes its socket. */
enum grid_status grid_session_open_for_worker(struct grid_server *server,
                                              struct grid_worker *worker, int fd, void **owner);

/* One that is on no list. */
enum grid_status grid_session_make(struct grid_server *server, const struct grid_identity *identity,
                                   struct grid_session **made);

struct grid_session *grid_session_find(struct grid_server *server, struct grid_bytes client_id);
bool grid_session_is_resumable(struct grid_server *server, const struct grid_packet *hello);

/* Resumes the session that a greeting names, or else starts a new one. */
enum grid_status grid_session_find_or_make(struct grid_server *server,
                                           const struct grid_identity *identity,
                                           const struct grid_packet *hello,
                                           struct grid_session **session);

/* Its connection is closing. */
void grid_session_detach(struct grid_session *session);

/* Cancels its requests and frees it. Unless `status` is GRID_OK, the client is told the last error.
 * Not for use while one of its own frames is being handled. */
void grid_session_end(struct grid_session *session, enum grid_status status);

enum grid_status grid_session_confirm(struct grid_session *session, uint64_t received);

/* How much its client has yet to confirm. */
static inline uint64_t grid_session_backlog(const struct grid_session *session)
{
    return session->spill.size + grid_buffer_size(&session->outbox);
}

static inline bool grid_session_is_sent(const struct grid_session *session)
{
    return session->sent == session->confirmed + grid_session_backlog(session);
}

/* Brings its charges up to date. */
void grid_session_recount(struct grid_session *session);

/* Has it flushed at the end of this turn. */
static inline void grid_session_touch(struct grid_session *session)
{
    if (!grid_list_linked(&session->unflushed_link))
        grid_list_append(&session->server->unflushed, &session->unflushed_link);
}

/* For a proxied session, which has no other cause to be flushed and so counted. */
static inline void grid_session_recount_soon(struct grid_session *session)
{
    if (session->request_cost > 0 || session->requests_charge.size > 0)
        grid_session_touch(session);
}

void grid_session_send(struct grid_session *session, const struct grid_packet *packet);

/* The body is the result, or for a failure its message. */
void grid_session_reply(struct grid_session *session, uint64_t sequence, enum grid_status status,
                        struct grid_bytes body);

/* Whether it may take on `cost` more, however full the node is. */
bool grid_session_is_exempt(const struct grid_session *session, size_t cost);

/* Fails if the session, or the node, holds too much already to take on `cost` more. */
enum grid_status grid_session_check_room(const struct grid_session *session, size_t cost);

/* Whether it has too much unconfirmed, or more than its share while the node is full.
 * Whatever gives one thing to many requests asks before each copy. */
bool grid_session_is_choked(struct grid_session *session);

/* Whether its next requests must wait for that. Another node's wait only for its own limit. */
static inline bool grid_session_is_behind(struct grid_session *session)
{
    uint64_t size = grid_session_backlog(session);
    return size > GRID_ALLOWANCE &&
           (grid_session_is_peer(session) ? size > GRID_BUFFER_MAX
                                          : grid_session_is_choked(session));
}

/* Writes its outbox. Returns whether the session has changed or ended. */
bool grid_session_flush(struct grid_session *session);

/* Ends those whose credentials are no longer good, or whose clients have been away too long. */
void grid_sessions_review(struct grid_server *server);
