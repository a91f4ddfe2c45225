#include "router.h"

#include "nesting.h"
#include "wire/retry.h"

enum { KEPT_SIZE = 64 << 10 };

static enum grid_status pass_to(const struct grid_route *route, struct grid_incoming *incoming)
{
    incoming->layer = route->layer;
    return route->handle(incoming);
}

static enum grid_status dispatch(struct grid_incoming *incoming)
{
    return pass_to(&incoming->session->server->routes[incoming->packet.type], incoming);
}

static bool is_for_coordinator(struct grid_incoming *incoming)
{
    const struct grid_route *route = &incoming->session->server->routes[incoming->packet.type];
    incoming->layer = route->layer;
    return route->is_for_coordinator
               ? route->is_for_coordinator(incoming)
               : grid_packet_kinds[incoming->packet.type].route == GRID_ROUTE_COORDINATOR;
}

/* With etcd even the coordinator forwards, to itself, so that a session never changes its ways. */
static bool is_forwarded(const struct grid_session *session)
{
    return !session->server->runtime->config->owns_store && !session->proxy;
}

/* Once one of a session's requests waits for a level, the others do, so as not to overtake it. */
static enum grid_status serve_on_coordinator(struct grid_incoming *incoming)
{
    const struct grid_session *session = incoming->session;
    const struct grid_server *server = session->server;
    GRID_TRY(grid_incoming_check_inherited(incoming));
    if (is_forwarded(session))
        return pass_to(&server->forward, incoming);
    return session->awaiting_level_count > 0 ||
                   grid_packet_level(&incoming->packet) > server->runtime->registry->level
               ? pass_to(&server->raise_level, incoming)
               : dispatch(incoming);
}

enum grid_status grid_route_request(struct grid_incoming *incoming)
{
    struct grid_session *session = incoming->session;
    const struct grid_packet_kind *kind = &grid_packet_kinds[incoming->packet.type];
    GRID_TRY(grid_role_check(session->identity.role, kind->right));
    GRID_TRY(grid_session_check_room(session, grid_incoming_cost(incoming)));
    if (incoming->packet.tail.size > 0)
        GRID_TRY(grid_level_check(grid_packet_level(&incoming->packet), GRID_LEVEL, "the node"));
    if (is_for_coordinator(incoming))
        return serve_on_coordinator(incoming);
    return session->proxy
               ? grid_fail(GRID_ERR_INVALID, "a %s is not for the coordinator", kind->name)
               : dispatch(incoming);
}

/* A request that is sent on elsewhere has not run, whatever an earlier copy of it did. */
static void conclude(struct grid_incoming *incoming, uint64_t sequence, enum grid_status status)
{
    if (status == GRID_ERR_PENDING)
        return;
    if (status != GRID_OK && status != GRID_ERR_NODE_LEAVING && incoming->packet.envelope.resent &&
        grid_packet_kinds[incoming->packet.type].resend != GRID_RESEND_ALWAYS)
        status = grid_fail(GRID_ERR_UNKNOWN,
                           "outcome unknown, so it may or may not have run: the node restarted or "
                           "the connection was down too long, and %s",
                           grid_last_error());
    if (status == GRID_OK)
        status = grid_buffer_status(incoming->report);
    grid_session_reply(incoming->session, sequence, status,
                       status == GRID_OK ? grid_buffer_bytes(incoming->report)
                                         : grid_bytes_text(grid_last_error()));
}

static enum grid_status note_sequence(struct grid_session *session, uint64_t sequence)
{
    if (sequence <= session->last_sequence)
        return grid_fail(GRID_ERR_PROTOCOL, "the sequence numbers do not rise");
    session->last_sequence = sequence;
    return GRID_OK;
}

enum grid_status grid_route_refuse(struct grid_session *session, enum grid_packet_type type,
                                   const struct grid_envelope *envelope, enum grid_status status)
{
    assert(status != GRID_OK);
    GRID_TRY(note_sequence(session, envelope->sequence));
    conclude(&(struct grid_incoming){session, .packet = {type, *envelope}}, envelope->sequence,
             status);
    return GRID_OK;
}

static enum grid_status on_request(struct grid_incoming *incoming)
{
    struct grid_session *session = incoming->session;
    uint64_t sequence = incoming->packet.envelope.sequence;
    GRID_TRY(note_sequence(session, sequence));
    conclude(incoming, sequence,
             session->binding_count > 0 ? pass_to(&session->server->bind, incoming)
                                        : grid_route_request(incoming));
    return GRID_OK;
}

void grid_route_again(struct grid_session *session, struct grid_frame frame,
                      enum grid_status status)
{
    struct grid_buffer report = {0};
    struct grid_incoming incoming = {.session = session, .frame = frame, .report = &report};
    grid_packet_decode(frame, GRID_LANE_ORDERED, &incoming.packet);
    conclude(&incoming, incoming.packet.envelope.sequence,
             status == GRID_OK ? dispatch(&incoming) : status);
    grid_buffer_fini(&report);
}

/* A task is waiting only if it has received all that was sent to it. It takes its slot back at the
 * flush, after scheduling, so even one that only polls lets its children start. */
static void on_wait(struct grid_session *session, const struct grid_packet *packet)
{
    if (!session->worker)
        return;
    session->worker_waits =
        packet->wait.waiting &&
        packet->wait.received == session->confirmed + grid_session_backlog(session);
    if (session->worker_waits)
        grid_worker_set_waiting(session->worker, true);
}

static enum grid_status dispatch_notice(struct grid_incoming *incoming)
{
    const struct grid_session *session = incoming->session;
    if (!session->server->routes[incoming->packet.type].handle)
        return grid_fail(GRID_ERR_PROTOCOL, "a stray %s",
                         grid_packet_kinds[incoming->packet.type].name);
    return is_forwarded(session) && is_for_coordinator(incoming)
               ? pass_to(&session->server->forward, incoming)
               : dispatch(incoming);
}

/* A cancel or credit may cross its request's reply, and then there is nothing to do. */
static enum grid_status on_notice(struct grid_incoming *incoming)
{
    struct grid_session *session = incoming->session;
    const struct grid_packet *packet = &incoming->packet;
    struct grid_request *request;
    switch (packet->type) {
    case GRID_CANCEL:
        request = grid_request_find(session, packet->cancel.sequence);
        if (!request || !request->cancel)
            return dispatch_notice(incoming);
        request->cancel(request);
        return GRID_OK;
    case GRID_CREDIT:
        request = grid_request_find(session, packet->credit.stream);
        if (request)
            grid_stream_grant(&request->stream, packet->credit.limit);
        return GRID_OK;
    case GRID_WAIT:
        on_wait(session, packet);
        return GRID_OK;
    default:
        return dispatch_notice(incoming);
    }
}

enum grid_status grid_route_control(struct grid_session *session, const struct grid_packet *packet)
{
    return dispatch_notice(&(struct grid_incoming){.session = session, .packet = *packet});
}

enum grid_status grid_route(struct grid_session *session, struct grid_frame frame)
{
    struct grid_incoming incoming;
    incoming.session = session;
    incoming.frame = frame;
    incoming.report = &session->server->report;
    GRID_TRY(grid_packet_decode(frame, GRID_LANE_ORDERED, &incoming.packet));
    enum grid_status status =
        grid_packet_kinds[frame.type].right ? on_request(&incoming) : on_notice(&incoming);
    grid_buffer_clear(incoming.report);
    grid_buffer_trim(incoming.report, KEPT_SIZE);
    return status;
}
