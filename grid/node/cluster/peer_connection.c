#include "peer_connection.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "wire/tls.h"

/* Silence is counted in ticks and not in time, so that a node which was paused blames nobody. */
enum { TICK_MS = 500, PING_AFTER_MS = 1500, PONG_WITHIN_MS = 3000 };

/* An idle connection gives back its memory after so many ticks, and later closes. */
enum { TRIM_TICKS = 3, IDLE_TICKS = 120, KEPT_SIZE = 1 << 20 };

/* It outlives a peer connection that closes meanwhile. */
struct grid_address_lookup {
    struct grid_background_work background;
    struct grid_peer_connection *connection;
    struct grid_address address;
    struct addrinfo *found, *next;
    bool is_done;
};

static void free_lookup(struct grid_address_lookup *lookup)
{
    if (lookup && lookup->found)
        freeaddrinfo(lookup->found);
    free(lookup);
}

static void drop_socket(struct grid_peer_connection *connection)
{
    grid_poller_close(&connection->poller);
    grid_channel_fini(&connection->end.channel);
}

/* An RPC that a callback starts is for the next connection. */
static void report_loss(struct grid_peer_connection *connection, enum grid_status status,
                        bool was_up)
{
    struct grid_outcome cause;
    struct grid_list lost;
    grid_note_context("the node at %s", connection->address.text);
    grid_outcome_keep(&cause, status);
    grid_list_init(&lost);
    grid_list_splice(&lost, &connection->rpcs);
    if (connection->on_lost)
        connection->on_lost(connection, status);
    for (struct grid_rpc *rpc; (rpc = grid_list_first(&lost, struct grid_rpc, link));) {
        grid_rpc_forget(rpc);
        rpc->reply = NULL;
        rpc->on_reply(rpc, was_up ? GRID_ERR_UNKNOWN : GRID_ERR_UNREACHABLE,
                      grid_bytes_text(cause.message));
    }
}

static void fail(struct grid_peer_connection *connection, enum grid_status status)
{
    bool was_up = connection->end.state == GRID_CLIENT_END_UP;
    if (connection->lookup && !connection->lookup->is_done)
        connection->lookup->connection = NULL;
    else
        free_lookup(connection->lookup);
    connection->lookup = NULL;
    drop_socket(connection);
    grid_charge_end(connection->connections->budget, &connection->outbox_charge);
    grid_charge_end(connection->connections->budget, &connection->inbox_charge);
    grid_client_end_reset(&connection->end);
    grid_buffer_fini(&connection->outbox);
    grid_list_remove(&connection->unflushed_link);
    grid_timer_set(connection->connections->timers, &connection->timer, GRID_NEVER);
    report_loss(connection, status, was_up);
}

void grid_peer_connection_close(struct grid_peer_connection *connection, bool says_goodbye)
{
    size_t taken;
    if (says_goodbye && grid_client_end_say_goodbye(&connection->end))
        grid_channel_write(&connection->end.channel, GRID_NO_BYTES, &taken);
    fail(connection, GRID_ERR_UNREACHABLE);
}

void grid_peer_connections_review(struct grid_peer_connections *connections)
{
    grid_list_each (connection, &connections->all, struct grid_peer_connection, link)
        if (connection->end.state == GRID_CLIENT_END_UP && !connection->is_to_self &&
            connections->check(connections, &connection->identity) != GRID_OK)
            grid_peer_connection_close(connection, false);
}

void grid_peer_connection_touch(struct grid_peer_connection *connection)
{
    if (!grid_list_linked(&connection->unflushed_link))
        grid_list_append(&connection->connections->unflushed, &connection->unflushed_link);
}

static void greet(struct grid_peer_connection *connection)
{
    grid_client_end_greet(&connection->end);
    grid_peer_connection_touch(connection);
}

static void on_ready(void *owner, int events);

static enum grid_status adopt(struct grid_peer_connection *connection, int fd, SSL_CTX *tls)
{
    if (fd < 0)
        return grid_fail_errno("cannot make a socket");
    GRID_TRY(grid_channel_init(&connection->end.channel, fd, tls));
    return grid_poller_new(connection->connections->loop, fd, on_ready, connection,
                           &connection->poller);
}

/* Goes on to the host's next address, of which there must be one. */
static enum grid_status dial_next(struct grid_peer_connection *connection)
{
    for (const struct addrinfo *at; (at = connection->lookup->next);) {
        connection->lookup->next = at->ai_next;
        drop_socket(connection);
        GRID_TRY(adopt(connection,
                       socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                       *connection->connections->tls));
        grid_socket_tune(connection->end.channel.fd);
        grid_poller_watch(connection->poller, UV_WRITABLE);
        if (connect(connection->end.channel.fd, at->ai_addr, at->ai_addrlen) == 0 ||
            errno == EINPROGRESS)
            return GRID_OK;
        grid_note_errno("cannot connect");
    }
    return GRID_ERR_UNREACHABLE;
}

static enum grid_status finish_dialing(struct grid_peer_connection *connection)
{
    int error = 0;
    getsockopt(connection->end.channel.fd, SOL_SOCKET, SO_ERROR, &error,
               &(socklen_t){sizeof error});
    if (error) {
        grid_fail(GRID_ERR_UNREACHABLE, "cannot connect: %s", strerrordesc_np(error));
        return dial_next(connection);
    }
    greet(connection);
    return GRID_OK;
}

static enum grid_status resolve(struct grid_background_work *background)
{
    struct grid_address_lookup *lookup =
        GRID_OWNER(background, struct grid_address_lookup, background);
    return grid_address_resolve(&lookup->address, &lookup->found);
}

static void on_resolved(struct grid_background_work *background, enum grid_status status)
{
    struct grid_address_lookup *lookup =
        GRID_OWNER(background, struct grid_address_lookup, background);
    struct grid_peer_connection *connection = lookup->connection;
    if (!connection) {
        free_lookup(lookup);
        return;
    }
    assert(connection->lookup == lookup && connection->end.state == GRID_CLIENT_END_DIALING);
    lookup->is_done = true;
    lookup->next = lookup->found;
    if (status != GRID_OK || (status = dial_next(connection)) != GRID_OK)
        fail(connection, status);
}

static enum grid_status dial(struct grid_peer_connection *connection)
{
    assert(!connection->lookup && !connection->poller);
    connection->end.state = GRID_CLIENT_END_DIALING;
    grid_client_end_note_alive(&connection->end, connection->ticks_ms);
    connection->was_denied = false;
    grid_timer_set(connection->connections->timers, &connection->timer, grid_now_ms() + TICK_MS);
    if (connection->is_to_self) {
        GRID_TRY(
            adopt(connection, connection->connections->dial_self(connection->connections), NULL));
        greet(connection);
        return GRID_OK;
    }
    if (!(connection->lookup = malloc(sizeof *connection->lookup)))
        return grid_fail_memory();
    *connection->lookup = (struct grid_address_lookup){
        {.work = resolve, .on_done = on_resolved}, connection, connection->address};
    grid_background_add(&connection->connections->resolver, &connection->lookup->background);
    return GRID_OK;
}

static enum grid_status on_welcome(struct grid_peer_connection *connection,
                                   const struct grid_packet *packet)
{
    if (connection->instance && packet->welcome.instance != connection->instance)
        return grid_fail(GRID_ERR_UNREACHABLE, "it has stopped, and another has its address now");
    if (!connection->is_to_self) {
        GRID_TRY(grid_tls_peer(connection->end.channel.tls, &connection->identity));
        GRID_TRY(connection->connections->check(connection->connections, &connection->identity));
    }
    grid_client_end_accept(&connection->end, packet);
    if (connection->on_up)
        connection->on_up(connection);
    return GRID_OK;
}

/* A reply, an item and a RAN all start with the number of their request. */
static enum grid_status on_ordered(struct grid_peer_connection *connection,
                                   const struct grid_packet *packet)
{
    bool is_reply = packet->type == GRID_REPLY || packet->type == GRID_RAN;
    if (!is_reply && packet->type != GRID_ITEM) {
        if (connection->on_packet)
            connection->on_packet(connection, packet);
        return GRID_OK;
    }
    if (is_reply && packet->reply.status >= GRID_STATUS_COUNT)
        return grid_fail(GRID_ERR_PROTOCOL, "it sent an unknown status");
    struct grid_rpc *rpc = grid_table_get(&connection->rpcs_by_sequence, packet->reply.sequence,
                                          struct grid_rpc, entry);
    if (rpc && is_reply) {
        grid_rpc_forget(rpc);
        rpc->reply = packet;
        rpc->on_reply(rpc, (enum grid_status)packet->reply.status, packet->reply.body);
    } else if (rpc && rpc->on_item) {
        rpc->on_item(rpc, packet);
    }
    return GRID_OK;
}

static enum grid_status receive(struct grid_peer_connection *connection)
{
    struct grid_outcome read;
    struct grid_packet packet;
    enum grid_status status;
    grid_outcome_keep(&read, grid_channel_read(&connection->end.channel));
    grid_client_end_note_alive(&connection->end, connection->ticks_ms);
    while ((status = grid_client_end_next(&connection->end, &packet)) == GRID_OK)
        if (packet.type != GRID_ADDRESSES)
            GRID_TRY(packet.type == GRID_WELCOME ? on_welcome(connection, &packet)
                                                 : on_ordered(connection, &packet));
    if (status == GRID_ERR_PENDING)
        return grid_outcome_raise(&read);
    if (status != GRID_ERR_DENIED)
        return GRID_ERR_UNREACHABLE;
    grid_outcome_keep(&read, status);
    connection->was_denied =
        !connection->is_to_self &&
        grid_tls_peer(connection->end.channel.tls, &connection->identity) == GRID_OK;
    return grid_outcome_raise(&read);
}

static void on_ready(void *owner, int events)
{
    struct grid_peer_connection *connection = owner;
    enum grid_status status = connection->end.state == GRID_CLIENT_END_DIALING
                                  ? finish_dialing(connection)
                              : events & UV_READABLE ? receive(connection)
                                                     : GRID_OK;
    if (status == GRID_OK)
        grid_peer_connection_touch(connection);
    else
        fail(connection, status);
}

/* After a failed write the socket is readable, and the read finds any goodbye before the end. */
static enum grid_status flush(struct grid_peer_connection *connection)
{
    size_t taken = 0;
    if (connection->end.state == GRID_CLIENT_END_DOWN)
        return dial(connection);
    if (connection->end.state < GRID_CLIENT_END_GREETING)
        return GRID_OK;
    GRID_TRY(grid_buffer_status(&connection->outbox));
    struct grid_bytes ordered = connection->end.state == GRID_CLIENT_END_UP
                                    ? grid_buffer_bytes(&connection->outbox)
                                    : GRID_NO_BYTES;
    grid_client_end_confirm(&connection->end, ordered.size > 0);
    enum grid_status status = grid_channel_write(&connection->end.channel, ordered, &taken);
    grid_buffer_consume(&connection->outbox, taken);
    struct grid_budget *budget = connection->connections->budget;
    grid_charge_buffer(budget, &connection->outbox_charge, &connection->outbox, 0);
    grid_charge_buffer(budget, &connection->inbox_charge, &connection->end.inbox, 0);
    bool is_blocked = status == GRID_OK && grid_channel_blocked(&connection->end.channel);
    grid_poller_watch(connection->poller, UV_READABLE | (is_blocked ? UV_WRITABLE : 0));
    return status == GRID_ERR_UNREACHABLE ? GRID_OK : status;
}

/* One that fails and is used again at once has its next try in the next turn. */
bool grid_peer_connections_flush(struct grid_peer_connections *connections)
{
    for (struct grid_peer_connection *connection;
         (connection = grid_list_pop(&connections->unflushed, struct grid_peer_connection,
                                     unflushed_link));) {
        enum grid_status status = flush(connection);
        if (status != GRID_OK) {
            fail(connection, status);
            return true;
        }
    }
    return false;
}

static void on_tick(struct grid_timer *timer)
{
    struct grid_peer_connection *connection = GRID_OWNER(timer, struct grid_peer_connection, timer);
    bool is_idle = connection->end.state == GRID_CLIENT_END_UP &&
                   grid_list_empty(&connection->rpcs) && !connection->is_wanted;
    connection->idle_ticks = is_idle ? connection->idle_ticks + 1 : 0;
    connection->ticks_ms += TICK_MS;
    if (is_idle)
        grid_client_end_note_alive(&connection->end, connection->ticks_ms);
    enum grid_silence silence =
        grid_client_end_check_silence(&connection->end, connection->ticks_ms);
    if (silence == GRID_SILENCE_LOST || connection->idle_ticks > IDLE_TICKS) {
        fail(connection, grid_fail(GRID_ERR_UNREACHABLE, "no answer in %d s",
                                   (PING_AFTER_MS + PONG_WITHIN_MS) / 1000));
        return;
    }
    /* A confirm also shows that this node is alive. */
    if (grid_client_end_confirm(&connection->end, true) || silence == GRID_SILENCE_PINGED)
        grid_peer_connection_touch(connection);
    grid_buffer_trim(&connection->end.inbox, is_idle ? 0 : KEPT_SIZE);
    grid_buffer_trim(&connection->outbox, is_idle ? 0 : KEPT_SIZE);
    if (connection->idle_ticks == TRIM_TICKS)
        grid_channel_trim(&connection->end.channel);
    grid_timer_set(connection->connections->timers, timer, grid_now_ms() + TICK_MS);
}

void grid_peer_connection_send(struct grid_peer_connection *connection,
                               const struct grid_packet *packet)
{
    grid_packet_encode(&connection->outbox, packet);
    grid_peer_connection_touch(connection);
}

void grid_rpc_start(struct grid_peer_connection *connection, struct grid_rpc *rpc,
                    struct grid_packet *packet)
{
    rpc->connection = connection;
    connection->idle_ticks = 0;
    packet->envelope.sequence = ++connection->last_sequence;
    grid_list_append(&connection->rpcs, &rpc->link);
    grid_table_add(&connection->rpcs_by_sequence, &rpc->entry, packet->envelope.sequence);
    grid_peer_connection_send(connection, packet);
}

void grid_rpc_forget(struct grid_rpc *rpc)
{
    if (!rpc->connection)
        return;
    grid_list_remove(&rpc->link);
    grid_table_remove(&rpc->connection->rpcs_by_sequence, &rpc->entry);
    rpc->connection = NULL;
}

void grid_rpc_cancel(struct grid_rpc *rpc)
{
    if (rpc->connection)
        grid_peer_connection_send(
            rpc->connection,
            &(struct grid_packet){.type = GRID_CANCEL, .cancel = {rpc->entry.key}});
    grid_rpc_forget(rpc);
}

enum grid_status grid_peer_connection_init(struct grid_peer_connection *connection,
                                           struct grid_peer_connections *connections)
{
    connection->connections = connections;
    grid_client_end_init(&connection->end, (struct grid_client_end_options){
                                               GRID_PEER_FRAME_MAX, PING_AFTER_MS, PONG_WITHIN_MS});
    connection->timer.on_due = on_tick;
    grid_list_init(&connection->rpcs);
    grid_list_init(&connection->unflushed_link);
    GRID_TRY(grid_table_init(&connection->rpcs_by_sequence));
    grid_list_append(&connections->all, &connection->link);
    return GRID_OK;
}

void grid_peer_connection_fini(struct grid_peer_connection *connection)
{
    connection->on_lost = NULL;
    do
        fail(connection,
             grid_fail(GRID_ERR_UNREACHABLE, "it has left the cluster, or this node has"));
    while (grid_list_linked(&connection->unflushed_link));
    assert(grid_list_empty(&connection->rpcs));
    grid_list_remove(&connection->link);
    grid_buffer_fini(&connection->tail);
    grid_table_fini(&connection->rpcs_by_sequence);
}

enum grid_status grid_peer_connections_init(struct grid_peer_connections *connections)
{
    grid_list_init(&connections->unflushed);
    grid_list_init(&connections->all);
    return grid_background_init(&connections->resolver, connections->loop);
}
