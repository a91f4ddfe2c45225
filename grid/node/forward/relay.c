/* Requests that only the coordinator can serve. The node that a client is connected to relays them,
 * and keeps each until it is answered, to send it again after a takeover. On the coordinator the
 * client has a proxied session. */
#include "forwarder.h"

#include "node/server/nesting.h"
#include "pending.h"
#include "wire/retry.h"

enum { HOLD_MS = 10000, RETRY_MS = 50 };

struct relayed {
    struct grid_pending pending;
    bool was_sent;
};

#define each_relayed(request, part) \
    grid_list_each (request, &(part)->requests, struct relayed, pending.link)

static struct grid_relayed_session *part_of(const struct grid_forwarder *forwarder,
                                            const struct grid_session *session)
{
    return grid_session_part(session, &forwarder->observer);
}

static void tell_event(struct grid_forwarder *forwarder, const struct grid_session *session,
                       enum grid_proxy_event event)
{
    const struct grid_identity *identity = &session->identity;
    grid_peer_connection_send(
        &forwarder->connection,
        GRID_REQUEST(GRID_PROXY, .proxied = {session->token,
                                             event,
                                             session->generation,
                                             identity->role,
                                             {session->client_id, sizeof session->client_id},
                                             {identity->serial, sizeof identity->serial},
                                             grid_bytes_text(identity->name)}));
}

/* The frame is in forwarder->frame. */
static void send_frame(struct grid_forwarder *forwarder, const struct grid_session *session)
{
    forwarder->connection.outbox.failed |= forwarder->frame.failed;
    grid_peer_connection_send(
        &forwarder->connection,
        GRID_REQUEST(GRID_RELAY,
                     .relay = {session->token, .frame = grid_buffer_bytes(&forwarder->frame)}));
    grid_buffer_clear(&forwarder->frame);
    grid_buffer_trim(&forwarder->frame, GRID_SMALL_FILE_MAX);
}

static void give_up(struct relayed *relayed, enum grid_status status, const char *cause)
{
    struct grid_pending *pending = &relayed->pending;
    bool is_unknown = (relayed->was_sent || pending->envelope.resent) &&
                      grid_packet_kinds[pending->type].resend != GRID_RESEND_ALWAYS;
    grid_pending_fail(
        pending,
        grid_fail(is_unknown ? GRID_ERR_UNKNOWN : status, "%s%s",
                  is_unknown ? "outcome unknown, so it may or may not have run: " : "", cause));
}

/* A coordinator of level 1 takes a task for a client, and so would let it replace a data set. */
static enum grid_status fit(const struct grid_forwarder *forwarder, struct grid_pending *pending)
{
    if (pending->type == GRID_DATA_PUT && pending->request.session->worker)
        GRID_TRY(grid_level_check(2, forwarder->target_level, "the coordinator"));
    return grid_pending_fit(pending, forwarder->target_level, "the coordinator");
}

static void transmit(struct grid_forwarder *forwarder, struct relayed *relayed)
{
    struct grid_pending *pending = &relayed->pending;
    struct grid_envelope envelope = pending->envelope;
    if (fit(forwarder, pending) != GRID_OK) {
        give_up(relayed, GRID_ERR_INVALID, grid_last_error());
        return;
    }
    if (relayed->was_sent || envelope.resent)
        envelope.resent += 1 + grid_now_ms() - pending->arrived_ms;
    relayed->was_sent = true;
    grid_request_encode(&forwarder->frame, pending->type, &envelope,
                        grid_buffer_bytes(&pending->fields), 0);
    send_frame(forwarder, pending->request.session);
}

/* A client that has hung up may have gone on elsewhere, so nothing of its is sent again. */
static void open_proxied(struct grid_forwarder *forwarder, struct grid_relayed_session *part)
{
    if (forwarder->connection.end.state != GRID_CLIENT_END_UP || !part->session->connection)
        return;
    assert(!part->is_open);
    part->is_open = true;
    part->is_away = false;
    tell_event(forwarder, part->session, GRID_PROXIED_ARRIVED);
    each_relayed (relayed, part)
        transmit(forwarder, relayed);
}

void grid_relay_review_session(struct grid_forwarder *forwarder, struct grid_session *session)
{
    struct grid_relayed_session *part = part_of(forwarder, session);
    if (!part->session)
        return;
    if (!part->is_open)
        open_proxied(forwarder, part);
    if (!part->is_open || part->is_away == grid_session_is_away(session))
        return;
    part->is_away = !part->is_away;
    tell_event(forwarder, session, part->is_away ? GRID_PROXIED_AWAY : GRID_PROXIED_BACK);
}

static void try_within(struct grid_forwarder *forwarder, uint64_t pause_ms)
{
    grid_timer_set_by(&forwarder->runtime->timers, &forwarder->timer, grid_now_ms() + pause_ms);
}

static struct grid_relayed_session *register_session(struct grid_forwarder *forwarder,
                                                     struct grid_session *session)
{
    struct grid_relayed_session *part = part_of(forwarder, session);
    if (part->session)
        return part;
    part->session = session;
    grid_list_init(&part->requests);
    grid_list_append(&forwarder->sessions, &part->link);
    grid_table_add(&forwarder->sessions_by_token, &part->entry, session->token);
    forwarder->connection.is_wanted = true;
    if (forwarder->connection.end.state != GRID_CLIENT_END_UP)
        try_within(forwarder, 0);
    grid_relay_review_session(forwarder, session);
    return part;
}

/* Only a node that could be the coordinator itself may speak for an admin. */
static enum grid_status check_relayable(const struct grid_forwarder *forwarder,
                                        enum grid_packet_type type)
{
    const struct grid_peer *coordinator = forwarder->cluster->coordinator;
    if (!(grid_packet_kinds[type].right & (GRID_RIGHT_ADMIN | GRID_RIGHT_STOP)) ||
        forwarder->runtime->config->credential.identity.role == GRID_ROLE_COORDINATOR)
        return GRID_OK;
    return coordinator
               ? grid_fail(GRID_ERR_NOT_COORDINATOR, "%s", coordinator->connection.address.text)
               : grid_fail(GRID_ERR_UNREACHABLE, "the cluster has no coordinator now");
}

/* The coordinator does not know which module a task is part of, nor what data it has. */
static enum grid_status relay_request(struct grid_forwarder *forwarder,
                                      struct grid_incoming *incoming)
{
    struct grid_session *session = incoming->session;
    struct grid_pinned_name name;
    struct grid_bytes *task, *data;
    GRID_TRY(check_relayable(forwarder, incoming->packet.type));
    if (session->worker && grid_packet_names_work(&incoming->packet, &task, &data)) {
        *task = grid_session_pin_own(session, *task, &name);
        *data = grid_session_inherit_data(session, *data);
    }
    struct relayed *relayed = grid_pending_new(incoming, sizeof *relayed);
    if (!relayed)
        return GRID_ERR_NO_MEMORY;
    relayed->pending.request.is_forwarded = true;
    struct grid_relayed_session *part = register_session(forwarder, session);
    grid_list_append(&part->requests, &relayed->pending.link);
    if (part->is_open)
        transmit(forwarder, relayed);
    return GRID_ERR_PENDING;
}

static struct relayed *find_relayed(const struct grid_session *session, uint64_t sequence)
{
    struct grid_request *request = grid_request_find(session, sequence);
    return request && request->is_forwarded ? GRID_OWNER(request, struct relayed, pending.request)
                                            : NULL;
}

/* A RECLAIM that cannot go now is not missed, as the coordinator asks each new session for one. */
static void relay_notice(struct grid_forwarder *forwarder, struct grid_session *session,
                         const struct grid_packet *packet)
{
    bool is_cancel = packet->type == GRID_CANCEL;
    struct relayed *cancelled = is_cancel ? find_relayed(session, packet->cancel.sequence) : NULL;
    if (is_cancel && !cancelled)
        return;
    if (register_session(forwarder, session)->is_open) {
        grid_packet_encode(&forwarder->frame, packet);
        send_frame(forwarder, session);
    } else if (cancelled) {
        give_up(cancelled, GRID_ERR_CANCELLED, "it was cancelled while there was no coordinator");
    }
}

enum grid_status grid_relay(struct grid_incoming *incoming)
{
    if (grid_packet_kinds[incoming->packet.type].right)
        return relay_request(incoming->layer, incoming);
    relay_notice(incoming->layer, incoming->session, &incoming->packet);
    return GRID_OK;
}

/* A client keeps its leases when it is the node that is going. */
void grid_relay_end_session(struct grid_forwarder *forwarder, struct grid_session *session)
{
    struct grid_relayed_session *part = part_of(forwarder, session);
    if (!part->session)
        return;
    each_relayed (relayed, part)
        grid_pending_answer(&relayed->pending, GRID_ERR_CANCELLED, GRID_NO_BYTES);
    if (part->is_open && (forwarder->runtime->state != GRID_NODE_CLOSING || session->worker))
        tell_event(forwarder, session,
                   session->said_goodbye || session->worker ? GRID_PROXIED_GOODBYE
                                                            : GRID_PROXIED_LEFT);
    grid_list_remove(&part->link);
    grid_table_remove(&forwarder->sessions_by_token, &part->entry);
    forwarder->connection.is_wanted = !grid_list_empty(&forwarder->sessions);
}

static struct grid_forwarder *owner_of(struct grid_peer_connection *connection)
{
    return GRID_OWNER(connection, struct grid_forwarder, connection);
}

static void on_packet(struct grid_peer_connection *connection, const struct grid_packet *packet)
{
    struct grid_forwarder *forwarder = owner_of(connection);
    forwarder->down_ms = 0;
    if (packet->type != GRID_RELAYED || packet->relayed.status >= GRID_STATUS_COUNT)
        return;
    const struct grid_relayed_session *part = grid_table_get(
        &forwarder->sessions_by_token, packet->relayed.token, struct grid_relayed_session, entry);
    struct relayed *relayed = part ? find_relayed(part->session, packet->relayed.sequence) : NULL;
    if (relayed)
        grid_pending_answer(&relayed->pending, (enum grid_status)packet->relayed.status,
                            packet->relayed.body);
    else if (part && packet->relayed.sequence == 0)
        grid_session_send(part->session, GRID_REQUEST(GRID_RECLAIM));
}

static void on_up(struct grid_peer_connection *connection)
{
    grid_list_each (part, &owner_of(connection)->sessions, struct grid_relayed_session, link)
        grid_relay_review_session(owner_of(connection), part->session);
}

static void on_lost(struct grid_peer_connection *connection, enum grid_status status)
{
    struct grid_forwarder *forwarder = owner_of(connection);
    (void)status;
    forwarder->down_ms = forwarder->down_ms ? forwarder->down_ms : grid_now_ms();
    grid_list_each (part, &forwarder->sessions, struct grid_relayed_session, link) {
        part->is_open = false;
        each_relayed (relayed, part)
            if (relayed->was_sent &&
                grid_packet_kinds[relayed->pending.type].resend == GRID_RESEND_NEVER)
                give_up(relayed, GRID_ERR_UNREACHABLE, "the coordinator was lost");
    }
    try_within(forwarder, RETRY_MS);
}

static void expire(struct grid_forwarder *forwarder)
{
    uint64_t now_ms = grid_now_ms();
    grid_list_each (part, &forwarder->sessions, struct grid_relayed_session, link)
        each_relayed (relayed, part)
            if (now_ms >= GRID_MAX(relayed->pending.arrived_ms, forwarder->down_ms) + HOLD_MS)
                give_up(relayed, GRID_ERR_UNREACHABLE,
                        "the cluster has had no coordinator for 10 s");
}

static void on_try_due(struct grid_timer *timer)
{
    struct grid_forwarder *forwarder = GRID_OWNER(timer, struct grid_forwarder, timer);
    const struct grid_peer *coordinator = forwarder->cluster->coordinator;
    if (coordinator && coordinator->member.instance != forwarder->target) {
        grid_fail(GRID_ERR_UNREACHABLE, "it is no longer the coordinator");
        grid_peer_connection_close(&forwarder->connection, false);
        forwarder->target = coordinator->member.instance;
        forwarder->target_level = grid_member_level(&coordinator->member);
        forwarder->connection.address = coordinator->connection.address;
        forwarder->connection.is_to_self = coordinator->connection.is_to_self;
    }
    if (forwarder->connection.end.state == GRID_CLIENT_END_UP ||
        grid_list_empty(&forwarder->sessions))
        return;
    expire(forwarder);
    if (coordinator)
        grid_peer_connection_touch(&forwarder->connection);
    try_within(forwarder, 4ULL * RETRY_MS);
}

void grid_relay_review(struct grid_forwarder *forwarder)
{
    if (!forwarder->runtime->config->owns_store && forwarder->runtime->state != GRID_NODE_CLOSING)
        try_within(forwarder, 0);
}

enum grid_status grid_relay_init(struct grid_forwarder *forwarder)
{
    forwarder->timer.on_due = on_try_due;
    forwarder->connection.on_up = on_up;
    forwarder->connection.on_packet = on_packet;
    forwarder->connection.on_lost = on_lost;
    grid_list_init(&forwarder->sessions);
    GRID_TRY(grid_table_init(&forwarder->sessions_by_token));
    return grid_peer_connection_init(&forwarder->connection, &forwarder->cluster->connections);
}

void grid_relay_fini(struct grid_forwarder *forwarder)
{
    assert(grid_list_empty(&forwarder->sessions));
    grid_peer_connection_fini(&forwarder->connection);
    grid_table_fini(&forwarder->sessions_by_token);
    grid_buffer_fini(&forwarder->frame);
}
