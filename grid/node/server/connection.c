#include "connection.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "admission.h"
#include "base/log.h"
#include "router.h"
#include "wire/tls.h"

enum { GREETING_MS = 10000, PEER_SILENT_SWEEPS = 6 };

/* Before the handshake is over, what goes out instead is TLS's own alert. */
static void say_goodbye(struct grid_connection *connection, enum grid_status status)
{
    size_t taken;
    struct grid_packet goodbye = {.type = GRID_GOODBYE,
                                  .goodbye = {status, grid_bytes_text(grid_last_error())}};
    grid_channel_send(&connection->channel, &goodbye);
    grid_channel_write(&connection->channel, GRID_NO_BYTES, &taken);
}

static size_t measure_buffers(const struct grid_connection *connection)
{
    return connection->channel.incoming.capacity + connection->inbox.capacity +
           connection->unpacked.capacity +
           (connection->session ? connection->session->outbox.capacity : 0);
}

void grid_connection_close(struct grid_connection *connection, enum grid_status status)
{
    if (status != GRID_OK)
        say_goodbye(connection, status);
    struct grid_session *session = connection->session ? connection->session : connection->reserved;
    if (session)
        grid_session_detach(session);
    grid_list_remove(&connection->link);
    grid_list_remove(&connection->waiting_link);
    grid_charge_end(&connection->server->budget, &connection->read_charge);
    grid_charge_end(&connection->server->budget, &connection->inbox_charge);
    assert(connection->server->connection_count > 0 || connection->reserved || connection->is_own);
    connection->server->connection_count -= !connection->reserved && !connection->is_own;
    grid_poller_close(&connection->poller);
    grid_channel_fini(&connection->channel);
    grid_buffer_fini(&connection->inbox);
    grid_buffer_fini(&connection->unpacked);
    free(connection);
}

static enum grid_status identify(const struct grid_connection *connection,
                                 struct grid_identity *identity)
{
    const struct grid_config *config = connection->server->runtime->config;
    enum grid_role own = config->has_joined ? config->credential.identity.role
                                            : GRID_ROLE_COORDINATOR,
                   owners = config->has_joined ? GRID_ROLE_LOCAL : GRID_ROLE_ADMIN;
    *identity = (struct grid_identity){"local", connection->is_own ? own : owners,
                                       .expires_at = UINT64_MAX};
    if (!connection->channel.tls)
        return GRID_OK;
    GRID_TRY(grid_tls_peer(connection->channel.tls, identity));
    return grid_principal_check(connection->server->runtime->registry, identity,
                                (uint64_t)time(NULL));
}

/* The version leads the greeting, and is read first since another version may lay out the rest
 * differently. */
static enum grid_status check_version(struct grid_frame frame)
{
    struct grid_cursor cursor = grid_cursor_over(frame.body);
    uint64_t version = grid_cursor_varint(&cursor);
    if (frame.type != GRID_HELLO)
        return grid_fail(GRID_ERR_PROTOCOL, "expected a greeting");
    if (version != GRID_PROTOCOL_VERSION)
        return grid_fail(GRID_ERR_PROTOCOL,
                         "the client speaks protocol %" PRIu64
                         " and the node %d: upgrade the older",
                         version, GRID_PROTOCOL_VERSION);
    return GRID_OK;
}

static void send_addresses(struct grid_connection *connection)
{
    struct grid_bytes text = grid_buffer_bytes(&connection->server->addresses);
    grid_channel_send(&connection->channel,
                      &(struct grid_packet){GRID_ADDRESSES, .addresses = {text}});
}

void grid_connection_tell_addresses(struct grid_connection *connection)
{
    if (!connection->channel.tls || grid_session_is_peer(connection->session) ||
        connection->addresses_version == connection->server->addresses_version ||
        grid_channel_blocked(&connection->channel))
        return;
    connection->addresses_version = connection->server->addresses_version;
    send_addresses(connection);
    grid_session_touch(connection->session);
}

/* A node that is handing its clients over takes back only one that has a session here. */
static enum grid_status check_welcome(struct grid_connection *connection,
                                      const struct grid_identity *identity,
                                      const struct grid_packet *hello)
{
    if (!connection->server->is_leaving || !connection->channel.tls ||
        grid_role_may(identity->role, GRID_RIGHT_SERVE) ||
        grid_session_is_resumable(connection->server, hello))
        return GRID_OK;
    send_addresses(connection);
    say_goodbye(connection, grid_fail(GRID_ERR_UNREACHABLE, "it is stopping"));
    return GRID_ERR_UNREACHABLE;
}

static enum grid_status on_greeting(struct grid_connection *connection, struct grid_frame frame)
{
    struct grid_packet hello;
    struct grid_identity identity;
    struct grid_session *session = connection->reserved;
    GRID_TRY(check_version(frame));
    GRID_TRY(grid_packet_decode(frame, GRID_LANE_CONTROL, &hello));
    if (!session) {
        GRID_TRY(identify(connection, &identity));
        GRID_TRY(check_welcome(connection, &identity, &hello));
        GRID_TRY(grid_session_find_or_make(connection->server, &identity, &hello, &session));
        grid_list_move_to_end(&connection->server->connections, &connection->link);
        session->is_remote = connection->channel.tls;
    }
    assert(!session->connection || session->connection == connection);
    connection->session = session;
    session->connection = connection;
    grid_session_touch(session);
    grid_channel_send(&connection->channel,
                      &(struct grid_packet){.type = GRID_WELCOME,
                                            .welcome = {session->token, session->last_sequence,
                                                        connection->server->runtime->instance}});
    grid_connection_tell_addresses(connection);
    grid_session_note_change(session);
    return GRID_OK;
}

/* GRID_ERR_CANCELLED stands for a client that has said goodbye. */
static enum grid_status on_control(struct grid_connection *connection, struct grid_frame frame)
{
    struct grid_packet packet;
    if (!connection->session)
        return on_greeting(connection, frame);
    GRID_TRY(grid_packet_decode(frame, GRID_LANE_CONTROL, &packet));
    switch (packet.type) {
    case GRID_CONFIRM:
        return grid_session_confirm(connection->session, packet.confirm.received);

    case GRID_PING:
        if (!grid_channel_blocked(&connection->channel))
            grid_channel_send(&connection->channel, &(struct grid_packet){.type = GRID_PONG});
        return GRID_OK;
    case GRID_GOODBYE:
        return grid_fail(GRID_ERR_CANCELLED, "it said goodbye");
    default:
        return grid_route_control(connection->session, &packet);
    }
}

static bool takes_requests(const struct grid_connection *connection)
{
    const struct grid_server *server = connection->server;
    return (!server->is_closed_to_requests && !server->runtime->exec.is_held) ||
           connection->reserved;
}

static enum grid_status route_whole_frames(struct grid_connection *connection)
{
    struct grid_frame frame;
    while (!grid_session_is_behind(connection->session) && takes_requests(connection)) {
        size_t most =
            grid_session_is_peer(connection->session) ? GRID_PEER_FRAME_MAX : GRID_FRAME_MAX;
        bool has_unpacked = grid_buffer_size(&connection->unpacked) > 0;
        enum grid_status status = grid_frame_take(
            has_unpacked ? &connection->unpacked : &connection->inbox, most, &frame);
        if (status != GRID_OK)
            return status == GRID_ERR_PENDING ? GRID_OK : status;
        GRID_TRY(grid_route(connection->session, frame));
        connection->admitted_size = 0;
    }
    return GRID_OK;
}

/* libgrid has only so much unanswered, so a client that sends more can only be ignoring its
 * replies. */
static enum grid_status take_ordered(struct grid_connection *connection)
{
    if (!connection->session)
        return GRID_OK;
    do {
        if (connection->refusal.size > 0)
            GRID_TRY(grid_admission_discard(connection));
        GRID_TRY(route_whole_frames(connection));
    } while (!grid_admit(connection));
    return grid_check_size("what this client has sent without reading its replies",
                           grid_buffer_size(&connection->inbox), GRID_BUFFER_MAX);
}

static enum grid_status take_frames(struct grid_connection *connection)
{
    for (;;) {
        struct grid_frame control;
        struct grid_buffer *inbox = connection->session ? &connection->inbox : NULL;
        enum grid_status status = grid_channel_take(&connection->channel, inbox, &control);
        GRID_TRY(take_ordered(connection));
        if (status != GRID_OK)
            return status == GRID_ERR_PENDING ? GRID_OK : status;
        GRID_TRY(on_control(connection, control));
    }
}

/* A lost connection leaves its session to be resumed. Anything else ends the session too. */
static void fail(struct grid_connection *connection, enum grid_status status)
{
    struct grid_session *session = connection->session;
    bool lost = status == GRID_ERR_UNREACHABLE, said_goodbye = status == GRID_ERR_CANCELLED;
    grid_log(lost || said_goodbye ? GRID_LOG_DEBUG : GRID_LOG_INFO,
             "closing a connection of %s: %s",
             session ? session->identity.name : "an unknown client", grid_last_error());
    grid_connection_close(connection, lost || said_goodbye ? GRID_OK : status);
    if (session && (!lost || grid_session_is_peer(session)) && !session->worker) {
        session->said_goodbye = said_goodbye;
        grid_session_end(session, GRID_OK);
    }
}

static enum grid_status write_backlog(struct grid_connection *connection)
{
    struct grid_session *session = connection->session;
    static uint8_t room[GRID_LEAST_ALLOWANCE];
    for (;;) {
        size_t offset = session->sent - session->confirmed, taken;
        bool is_spilled = offset < session->spill.size;
        struct grid_bytes bytes = is_spilled
                                      ? grid_spill_read(&session->spill, offset, room, sizeof room)
                                      : grid_bytes_from(grid_buffer_bytes(&session->outbox),
                                                        offset - session->spill.size);
        session->outbox.failed |= is_spilled && bytes.size == 0; /* which ends the session */
        enum grid_status status = grid_channel_write(&connection->channel, bytes, &taken);
        session->sent += taken;
        connection->spoke |= taken > 0;
        if (status != GRID_OK || !is_spilled || taken == 0)
            return status;
    }
}

static enum grid_status write_out(struct grid_connection *connection)
{
    size_t taken;
    enum grid_status status = connection->session
                                  ? write_backlog(connection)
                                  : grid_channel_write(&connection->channel, GRID_NO_BYTES, &taken);
    bool blocked = status == GRID_OK && grid_channel_blocked(&connection->channel),
         waits = status == GRID_OK && grid_list_linked(&connection->waiting_link);
    grid_poller_watch(connection->poller, (waits ? 0 : UV_READABLE) | (blocked ? UV_WRITABLE : 0));
    return status;
}

/* After a failed write the socket is readable, and the read finds any goodbye before the end. */
void grid_connection_flush(struct grid_connection *connection)
{
    enum grid_status status = write_out(connection);
    if (status != GRID_OK && status != GRID_ERR_UNREACHABLE)
        grid_connection_close(connection, GRID_OK);
}

static enum grid_status read_in(struct grid_connection *connection)
{
    struct grid_outcome end = {GRID_OK};
    enum grid_status status = grid_channel_read(&connection->channel);
    if (status != GRID_OK)
        grid_outcome_keep(&end, status);
    grid_charge_set(&connection->server->budget, &connection->read_charge,
                    connection->channel.incoming.end);
    connection->heard = true;
    connection->server->read_ms = grid_now_ms();
    connection->server->hooks->on_read(connection->server);
    GRID_TRY(take_frames(connection));
    return grid_outcome_raise(&end);
}

/* At once, as the next connection may have a large request in this same turn. */
static void after_taking(struct grid_connection *connection, enum grid_status status)
{
    struct grid_budget *budget = &connection->server->budget;
    if (status != GRID_OK) {
        fail(connection, status);
    } else if (connection->session) {
        grid_session_touch(connection->session);
        grid_session_recount(connection->session);
        grid_charge_buffer(budget, &connection->read_charge, &connection->channel.incoming, 0);
        grid_charge_buffer(budget, &connection->inbox_charge, &connection->inbox,
                           connection->admitted_size);
    }
}

bool grid_connections_admit(struct grid_server *server)
{
    struct grid_connection *first =
        grid_list_first(&server->waiting, struct grid_connection, waiting_link);
    if (!first || (grid_admit(first) && grid_list_linked(&first->waiting_link)))
        return false;
    after_taking(first, take_ordered(first));
    return true;
}

/* A request may end other sessions, so the list is not walked in place. */
void grid_connections_resume(struct grid_server *server)
{
    struct grid_list held;
    grid_list_init(&held);
    while (!grid_list_empty(&server->connections))
        grid_list_append(&held, grid_list_shift(&server->connections));
    for (struct grid_connection *connection;
         (connection = grid_list_first(&held, struct grid_connection, link));) {
        grid_list_move_to_end(&server->connections, &connection->link);
        after_taking(connection, take_ordered(connection));
    }
}

static void on_ready(void *owner, int events)
{
    struct grid_connection *connection = owner;
    grid_budget_trim(&connection->server->budget);
    enum grid_status status = events & UV_READABLE ? read_in(connection) : GRID_OK;
    if (status == GRID_OK && !connection->session)
        status = write_out(connection);
    after_taking(connection, status);
}

static enum grid_status make(struct grid_server *server, int fd, SSL_CTX *tls,
                             struct grid_connection **made)
{
    struct grid_connection *connection = *made = calloc(1, sizeof *connection);
    if (!connection) {
        close(fd);
        return grid_fail_memory();
    }
    connection->server = server;
    connection->opened_ms = grid_now_ms();
    grid_list_init(&connection->link);
    grid_list_init(&connection->waiting_link);
    enum grid_status status = grid_channel_init(&connection->channel, fd, tls);
    if (status == GRID_OK)
        status =
            grid_poller_new(&server->runtime->loop, fd, on_ready, connection, &connection->poller);
    if (status != GRID_OK) {
        grid_channel_fini(&connection->channel);
        free(connection);
    }
    return status;
}

/* At the limit the oldest that has not greeted makes way, so silent connections cannot lock clients
 * out. */
void grid_connection_accept(struct grid_server *server, int fd, SSL_CTX *tls)
{
    struct grid_connection *connection =
        grid_list_first(&server->ungreeted, struct grid_connection, link);
    if (server->connection_count >= server->connection_max && connection)
        grid_connection_close(connection, GRID_OK);
    if (server->connection_count >= server->connection_max && tls) {
        grid_log(GRID_LOG_WARN, "refusing a connection: there are %zu; raise ulimit -n",
                 server->connection_count);
        close(fd);
        return;
    }
    if (tls)
        grid_socket_tune(fd);
    if (make(server, fd, tls, &connection) != GRID_OK) {
        grid_log(GRID_LOG_WARN, "refusing a connection: %s", grid_last_error());
        return;
    }
    server->connection_count++;
    grid_list_append(&server->ungreeted, &connection->link);
    grid_server_sweep_soon(server);
}

void grid_connection_accept_own(struct grid_server *server, int fd)
{
    struct grid_connection *connection;
    if (server->runtime->state == GRID_NODE_CLOSING)
        close(fd);
    if (server->runtime->state == GRID_NODE_CLOSING ||
        make(server, fd, NULL, &connection) != GRID_OK)
        return;
    connection->is_own = true;
    grid_list_append(&server->ungreeted, &connection->link);
    grid_server_sweep_soon(server);
}

enum grid_status grid_connection_adopt(struct grid_session *session, int fd)
{
    struct grid_connection *connection;
    GRID_TRY(make(session->server, fd, NULL, &connection));
    assert(session->worker && !session->connection);
    connection->reserved = session;
    session->connection = connection;
    return GRID_OK;
}

/* A node that waits for anything pings, so one that is silent has been cut off. */
static bool is_silent(struct grid_connection *connection)
{
    const struct grid_session *session = connection->session;
    bool is_awaited =
        grid_session_is_peer(session) &&
        !(grid_list_empty(&session->requests) && grid_list_empty(&session->proxied_sessions));
    connection->silent_sweeps =
        is_awaited && !connection->heard ? connection->silent_sweeps + 1 : 0;
    return connection->silent_sweeps >= PEER_SILENT_SWEEPS;
}

static void sweep(struct grid_connection *connection)
{
    if (is_silent(connection)) {
        grid_session_end(connection->session, GRID_OK);
        return;
    }
    grid_connection_tell_addresses(connection); /* it may have been blocked at the time */
    /* A client's ping may be stuck behind its own large request on a slow link. */
    connection->heard |= grid_list_linked(&connection->waiting_link);
    if (connection->heard && !connection->spoke && !grid_channel_blocked(&connection->channel)) {
        grid_channel_send(&connection->channel, &(struct grid_packet){.type = GRID_PONG});
        grid_session_touch(connection->session);
    } else if (!connection->heard && !connection->spoke) {
        size_t before = measure_buffers(connection);
        grid_channel_trim(&connection->channel);
        grid_buffer_trim(&connection->inbox, 0);
        grid_buffer_trim(&connection->unpacked, 0);
        grid_buffer_trim(&connection->session->outbox, 0);
        connection->server->freed_size += before - measure_buffers(connection);
    }
    connection->heard = connection->spoke = false;
}

void grid_connections_sweep(struct grid_server *server, uint64_t now_ms)
{
    grid_list_each (ungreeted, &server->ungreeted, struct grid_connection, link)
        if (now_ms >= ungreeted->opened_ms + GREETING_MS)
            grid_connection_close(ungreeted, GRID_OK);
    grid_list_each (connection, &server->connections, struct grid_connection, link)
        sweep(connection);
}
