#include "session.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "connection.h"

enum { SESSION_SIZE = 16 << 10 /* roughly, with its connection */ };

#define each_observer(observer, server) \
    grid_list_each (observer, &(server)->observers, struct grid_session_observer, link)

void grid_sessions_observe(struct grid_server *server, struct grid_session_observer *observer)
{

    assert(grid_list_empty(&server->sessions));
    observer->part_offset = server->parts_size;
    server->parts_size += grid_aligned_size(observer->part_size);
    grid_list_prepend(&server->observers, &observer->link);
}

void grid_session_note_change(struct grid_session *session)
{
    each_observer (observer, session->server)
        if (observer->on_changed)
            observer->on_changed(observer, session);
}

enum grid_status grid_session_make(struct grid_server *server, const struct grid_identity *identity,
                                   struct grid_session **made)
{
    struct grid_session *session = *made = calloc(1, sizeof *session + server->parts_size);
    if (!session || grid_table_init(&session->requests_by_sequence) != GRID_OK) {
        free(session);
        return grid_fail_memory();
    }
    session->server = server;
    session->identity = *identity;
    randombytes_buf(&session->token, sizeof session->token);
    session->token |= 1;
    grid_list_init(&session->link);
    grid_list_init(&session->unflushed_link);
    grid_list_init(&session->requests);

    grid_list_init(&session->proxied_sessions);
    grid_caller_init(&session->caller);
    each_observer (observer, server)
        if (observer->on_opened)
            observer->on_opened(observer, session);
    return GRID_OK;
}

struct grid_client_name grid_session_client_name(const struct grid_session *session)
{
    struct grid_client_name name;
    _Static_assert(sizeof session->client_id + sizeof session->identity.serial == sizeof name, "");
    memcpy(mempcpy(name.bytes, session->client_id, sizeof session->client_id),
           session->identity.serial, sizeof session->identity.serial);
    return name;
}

struct grid_actor grid_session_actor(const struct grid_session *session)
{
    struct grid_actor actor;
    bool is_unverified = session->proxy && session->proxy->identity.role != GRID_ROLE_COORDINATOR;
    snprintf(actor.text, sizeof actor.text, "%s%s%s", session->identity.name,
             is_unverified ? " via " : "", is_unverified ? session->proxy->identity.name : "");
    return actor;
}

static void hang_up(struct grid_session *session, enum grid_status status)
{
    if (session->connection)
        grid_connection_close(session->connection, status);
}

void grid_session_end(struct grid_session *session, enum grid_status status)
{
    struct grid_server *server = session->server;
    hang_up(session, status);
    grid_requests_abandon(session);
    each_observer (observer, server)
        if (observer->on_ended)
            observer->on_ended(observer, session);
    assert(grid_list_empty(&session->requests) && grid_list_empty(&session->proxied_sessions));
    if (!session->worker && !session->proxy)
        grid_table_remove(&server->sessions_by_client, &session->entry);
    grid_list_remove(&session->link);
    grid_list_remove(&session->unflushed_link);
    grid_charge_end(&server->budget, &session->requests_charge);
    grid_charge_end(&server->budget, &session->outbox_charge);
    grid_spill_consume(&session->spill, UINT64_MAX);
    server->freed_size += SESSION_SIZE + session->outbox.capacity;
    grid_table_fini(&session->requests_by_sequence);
    grid_buffer_fini(&session->outbox);
    free(session);
}

struct grid_session *grid_session_find(struct grid_server *server, struct grid_bytes client_id)
{
    const struct grid_table *table = &server->sessions_by_client;
    for (struct grid_table_entry *entry = grid_table_find(table, grid_table_key(table, client_id));
         entry; entry = grid_table_find_next(entry)) {
        struct grid_session *session = GRID_OWNER(entry, struct grid_session, entry);
        if (grid_bytes_equal(client_id,
                             grid_bytes_of(session->client_id, sizeof session->client_id)))
            return session;
    }
    return NULL;
}

bool grid_session_is_resumable(struct grid_server *server, const struct grid_packet *hello)
{
    const struct grid_session *session = grid_session_find(server, hello->hello.client_id);
    return session && session->token == hello->hello.session;
}

enum grid_status grid_session_find_or_make(struct grid_server *server,
                                           const struct grid_identity *identity,
                                           const struct grid_packet *hello,
                                           struct grid_session **session)
{
    struct grid_bytes client_id = hello->hello.client_id;
    if (client_id.size != GRID_CLIENT_ID_SIZE)
        return grid_fail(GRID_ERR_PROTOCOL, "the client id is not %d bytes", GRID_CLIENT_ID_SIZE);
    struct grid_session *old = *session = grid_session_find(server, client_id);
    if (old && memcmp(old->identity.serial, identity->serial, sizeof identity->serial) != 0)
        return grid_fail(GRID_ERR_DENIED, "the client id belongs to another credential");
    if (old && old->token == hello->hello.session) {
        GRID_TRY(grid_session_confirm(old, hello->hello.received));
        hang_up(old, GRID_OK);
        old->sent = old->confirmed;
        return GRID_OK;
    }
    if (old)
        grid_session_end(old, GRID_OK);

    GRID_TRY(grid_session_make(server, identity, session));
    grid_bytes_to_array(client_id, (*session)->client_id, GRID_CLIENT_ID_SIZE);
    (*session)->generation = hello->hello.generation;
    grid_list_append(&server->sessions, &(*session)->link);
    grid_table_add(&server->sessions_by_client, &(*session)->entry,
                   grid_table_key(&server->sessions_by_client, client_id));
    return GRID_OK;
}

void grid_session_detach(struct grid_session *session)
{
    session->connection = NULL;
    assert(!session->proxy);
    session->detached_ms = grid_now_ms();
    grid_session_note_change(session);
}

enum grid_status grid_session_open_for_worker(struct grid_server *server,
                                              struct grid_worker *worker, int fd, void **owner)
{
    static const struct grid_identity task = {.name = "a task", .role = GRID_ROLE_TASK};
    struct grid_session *session;
    if (grid_session_make(server, &task, &session) != GRID_OK) {
        grid_fd_close(&fd);
        return GRID_ERR_NO_MEMORY;
    }
    session->worker = worker;
    randombytes_buf(session->client_id, sizeof session->client_id);
    *owner = session;
    return grid_connection_adopt(session, fd);
}

enum grid_status grid_session_confirm(struct grid_session *session, uint64_t received)
{
    if (received < session->confirmed || received > session->sent)
        return grid_fail(GRID_ERR_PROTOCOL, "the client confirms what it was not sent");
    uint64_t size = received - session->confirmed;
    assert(size <= grid_session_backlog(session));
    grid_buffer_consume(&session->outbox, size - grid_spill_consume(&session->spill, size));
    session->confirmed = received;
    return GRID_OK;
}

/* Only a REPLY or a RECLAIM goes to a proxied session, and the second as a reply to nothing. */
static void send_by_proxy(struct grid_session *session, const struct grid_packet *packet)
{
    assert(packet->type == GRID_REPLY || packet->type == GRID_RECLAIM);
    struct grid_packet relayed = {GRID_RELAYED, .relayed = {session->proxied_token}};
    if (packet->type == GRID_REPLY) {
        relayed.relayed.sequence = packet->reply.sequence;
        relayed.relayed.status = packet->reply.status;
        relayed.relayed.body = packet->reply.body;
    }
    grid_packet_encode(&session->proxy->outbox, &relayed);
    grid_session_touch(session->proxy);
    grid_session_recount_soon(session);
}

void grid_session_send(struct grid_session *session, const struct grid_packet *packet)
{
    if (session->proxy) {
        send_by_proxy(session, packet);
        return;
    }
    grid_packet_encode(&session->outbox, packet);
    grid_session_touch(session);
}

void grid_session_reply(struct grid_session *session, uint64_t sequence, enum grid_status status,
                        struct grid_bytes body)
{
    struct grid_packet reply;
    reply.type = GRID_REPLY;
    reply.reply.sequence = sequence;
    reply.reply.status = status;
    reply.reply.body = body;
    reply.tail.size = 0;
    grid_session_send(session, &reply);
}

/* What a node has passed to itself was given room when it first came. */
bool grid_session_is_exempt(const struct grid_session *session, size_t cost)
{
    const struct grid_connection *carrier = session->proxy ? session->proxy->connection : NULL;
    return session->request_cost + cost <= grid_budget_allowance(&session->server->budget) ||
           grid_session_is_peer(session) || (carrier && carrier->is_own);
}

enum grid_status grid_session_check_room(const struct grid_session *session, size_t cost)
{
    size_t total = session->request_cost + cost;
    if (total <= GRID_LEAST_ALLOWANCE || grid_session_is_peer(session))
        return GRID_OK;
    if (total > GRID_BUFFER_MAX)
        return grid_check_size("what the node holds for this connection", total, GRID_BUFFER_MAX);
    const struct grid_budget *budget = &session->server->budget;
    const struct grid_connection *carrier = session->proxy ? session->proxy->connection : NULL;
    bool is_admitted = session->connection && session->connection->admitted_size > 0;
    return is_admitted || grid_session_is_exempt(session, cost) ||
                   grid_budget_has_room(budget, cost, carrier ? carrier->inbox_charge.size : 0)
               ? GRID_OK
               : grid_budget_fail(budget);
}

void grid_session_recount(struct grid_session *session)
{
    struct grid_budget *budget = &session->server->budget;
    const struct grid_connection *connection = session->connection;
    grid_charge_set(budget, &session->requests_charge,
                    session->request_cost +
                        (connection ? grid_buffer_size(&connection->unpacked) : 0));
    grid_charge_buffer(budget, &session->outbox_charge, &session->outbox, 0);
}

bool grid_session_is_choked(struct grid_session *session)
{
    grid_session_recount(session);
    return grid_session_backlog(session) > GRID_ALLOWANCE &&
           (session->outbox.end > GRID_BUFFER_MAX || session->spill.size > 0 ||
            grid_budget_is_full(&session->server->budget));
}

/* Only requests can be refused, so this is the last resort against other frames. */
static enum grid_status check_health(const struct grid_session *session)
{
    const struct grid_server *server = session->server;
    GRID_TRY(grid_buffer_status(&session->outbox));
    if (server->budget.used / 2 > server->budget.cap + GRID_BODY_MAX && session->connection &&
        grid_buffer_size(&session->connection->inbox) > GRID_ALLOWANCE)
        return grid_fail(GRID_ERR_FULL, "the node is far over its --max-buffered: try again later");
    return GRID_OK;
}

/* A client that waits for room is not read, so it cannot confirm what it has been sent. */
static bool must_spill(const struct grid_session *session)
{
    size_t size = grid_buffer_size(&session->outbox);
    return size > GRID_LEAST_ALLOWANCE && (grid_budget_is_overfull(&session->server->budget) ||
                                           (size > GRID_ALLOWANCE && session->connection &&
                                            grid_list_linked(&session->connection->waiting_link) &&
                                            grid_session_is_sent(session)));
}

bool grid_session_flush(struct grid_session *session)
{
    struct grid_server *server = session->server;
    session->worker_waits &= grid_session_is_sent(session);
    if (session->worker && !session->worker_waits)
        grid_worker_set_waiting(session->worker, false);
    grid_session_recount(session);
    enum grid_status status = check_health(session);
    if (status != GRID_OK) {
        grid_log(GRID_LOG_WARN, "dropping a client, %s: %s", session->identity.name,
                 grid_last_error());
        session->worker ? hang_up(session, status) : grid_session_end(session, status);
        return true;
    }
    bool was_connected = session->connection, was_paused = session->caller.paused;
    if (was_connected)
        grid_connection_flush(session->connection);
    if (must_spill(session))
        grid_spill_take(&session->spill, server->runtime->config->data.text, &session->outbox);
    grid_caller_pause(&server->runtime->exec, &session->caller, grid_session_is_choked(session));
    if (session->caller.paused != was_paused)
        grid_session_note_change(session);
    bool changed = session->caller.paused != was_paused || (was_connected && !session->connection);
    each_observer (observer, server)
        changed |= observer->on_flushed && observer->on_flushed(observer, session);
    return changed;
}

void grid_sessions_review(struct grid_server *server)
{
    uint64_t now = (uint64_t)time(NULL), now_ms = grid_now_ms();
    grid_list_each (session, &server->sessions, struct grid_session, link) {
        enum grid_status status =
            grid_principal_check(server->runtime->registry, &session->identity, now);
        if (status != GRID_OK)
            grid_log(GRID_LOG_INFO, "closing a connection: %s", grid_last_error());
        if (status != GRID_OK ||
            (!session->connection && now_ms >= session->detached_ms + GRID_LINGER_MS))
            grid_session_end(session, status);
    }
}
