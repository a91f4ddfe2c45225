#include "admission.h"

#include "router.h"

enum { PATIENCE_MS = 3000 /* for which nobody has been given room */ };

/* A client's confirms come behind its request, and free what it has been sent. */
static bool has_room(const struct grid_connection *connection, size_t size)
{
    const struct grid_session *session = connection->session;
    uint64_t sent = session->sent - session->confirmed;
    sent = GRID_MIN(sent - GRID_MIN(session->spill.size, sent), session->outbox_charge.size);
    return grid_budget_has_room(&connection->server->budget, size,
                                connection->inbox_charge.size + sent);
}

/* The calls of a client that is behind keep their room until those confirms have been read. */
static bool may_wait(struct grid_connection *connection)
{
    struct grid_server *server = connection->server;
    struct grid_session *session = connection->session;
    if (session->request_cost > GRID_ALLOWANCE && grid_session_is_behind(session) &&
        grid_session_is_sent(session))
        return false;
    if (server->stuck_ms == 0)
        server->stuck_ms = grid_now_ms();
    return grid_now_ms() < server->stuck_ms + PATIENCE_MS;
}

/* Returns the room that the inbox needs, or zero if it needs no more. While a client is behind,
 * what it sends piles up behind its first request. */
static size_t peek(const struct grid_connection *connection, struct grid_refusal *first)
{
    struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(&connection->inbox));
    first->size = GRID_FRAME_HEADER_SIZE + grid_cursor_fixed(&cursor, 4);
    size_t size = GRID_MAX(first->size, grid_buffer_size(&connection->inbox));
    if (size <= GRID_MAX(connection->admitted_size, GRID_LEAST_ALLOWANCE))
        return 0;
    first->type = (uint8_t)grid_cursor_fixed(&cursor, 1);
    grid_codec_get(&cursor, GRID_LAYOUT(GRID_ENVELOPE), &first->envelope);
    bool is_next_request = !cursor.failed && grid_packet_kinds[first->type].right &&
                           grid_buffer_size(&connection->unpacked) == 0;
    return is_next_request && first->size <= GRID_PEER_FRAME_MAX ? size : 0;
}

bool grid_admit(struct grid_connection *connection)
{
    struct grid_server *server = connection->server;
    struct grid_list *link = &connection->waiting_link;
    struct grid_refusal first;
    size_t size = peek(connection, &first), arrived_size = grid_buffer_size(&connection->inbox);
    /* One that is forwarded is kept until it is answered, beside copies that are sent and arrive.
     */
    size_t cost = size > 0 && !server->runtime->config->owns_store &&
                          !grid_session_is_peer(connection->session) &&
                          grid_packet_kinds[first.type].route == GRID_ROUTE_COORDINATOR
                      ? 3 * size
                      : size;
    bool is_exempt = size == 0 || grid_session_is_exempt(connection->session, size),
         fits = is_exempt || has_room(connection, cost),
         is_next = is_exempt || grid_list_empty(&server->waiting) || server->waiting.next == link;
    if (!(fits && is_next) && may_wait(connection)) {
        if (!grid_list_linked(link))
            grid_list_append(&server->waiting, link);
        return true;
    }
    grid_list_remove(link);
    /* Refusals are replies too, so a client that never reads them gets only so many. */
    if (!fits && grid_session_backlog(connection->session) <= GRID_BUFFER_MAX) {
        connection->refusal = first;
        return false;
    }
    server->stuck_ms = is_exempt ? server->stuck_ms : 0;
    connection->admitted_size = GRID_MAX(connection->admitted_size, cost);
    if (size > arrived_size)
        grid_buffer_grow(&connection->inbox, size - arrived_size + GRID_LEAST_ALLOWANCE);
    return true;
}

enum grid_status grid_admission_discard(struct grid_connection *connection)
{
    struct grid_refusal *refusal = &connection->refusal;
    size_t size = GRID_MIN(refusal->size, grid_buffer_size(&connection->inbox));
    grid_buffer_consume(&connection->inbox, size);
    connection->admitted_size = 0;
    if ((refusal->size -= size) > 0)
        return GRID_OK;
    return grid_route_refuse(connection->session, refusal->type, &refusal->envelope,
                             grid_budget_fail(&connection->server->budget));
}
