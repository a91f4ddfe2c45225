/* The coordinator's sessions for the clients of other nodes. */
#include "forwarder.h"

static uint64_t key_of(struct grid_forwarder *forwarder, const struct grid_session *proxy,
                       uint64_t token)
{
    return grid_table_pair(&forwarder->proxied_sessions, proxy->token, token);
}

static struct grid_session *find(struct grid_forwarder *forwarder, const struct grid_session *proxy,
                                 uint64_t token)
{
    return grid_table_get(&forwarder->proxied_sessions, key_of(forwarder, proxy, token),
                          struct grid_session, entry);
}

/* A node is taken at its word for what its clients may do, short of an admin's rights. */
static enum grid_role role_of(const struct grid_session *proxy, uint64_t claimed)
{
    if (claimed == GRID_ROLE_ADMIN && proxy->identity.role == GRID_ROLE_COORDINATOR)
        return GRID_ROLE_ADMIN;
    return claimed == GRID_ROLE_TASK ? GRID_ROLE_TASK : GRID_ROLE_CLIENT;
}

static enum grid_status welcome(struct grid_forwarder *forwarder, struct grid_session *proxy,
                                const struct grid_packet *packet)
{
    struct grid_session *proxied;
    struct grid_identity identity = {.role = role_of(proxy, packet->proxied.role),
                                     .expires_at = UINT64_MAX};
    if (!grid_bytes_to_text(packet->proxied.name, identity.name, sizeof identity.name) ||
        !grid_bytes_to_array(packet->proxied.serial, identity.serial, sizeof identity.serial) ||
        packet->proxied.client_id.size != GRID_CLIENT_ID_SIZE)
        return grid_fail(GRID_ERR_PROTOCOL, "a proxied session is malformed");
    GRID_TRY(grid_session_make(forwarder->server, &identity, &proxied));
    memcpy(proxied->client_id, packet->proxied.client_id.data, GRID_CLIENT_ID_SIZE);
    proxied->generation = packet->proxied.generation;
    proxied->proxy = proxy;
    proxied->proxied_token = packet->proxied.token;
    grid_list_append(&proxy->proxied_sessions, &proxied->link);
    grid_table_add(&forwarder->proxied_sessions, &proxied->entry,
                   key_of(forwarder, proxy, packet->proxied.token));
    grid_session_send(proxied, &(struct grid_packet){.type = GRID_RECLAIM});
    return GRID_OK;
}

static enum grid_status check_proxy(const struct grid_forwarder *forwarder,
                                    const struct grid_session *proxy)
{
    GRID_TRY(grid_role_check(proxy->identity.role, GRID_RIGHT_SERVE));
    return grid_is_coordinator(forwarder->cluster)
               ? GRID_OK
               : grid_fail(GRID_ERR_UNREACHABLE, "it is not the coordinator");
}

enum grid_status grid_handle_proxy(struct grid_incoming *incoming)
{
    struct grid_forwarder *forwarder = incoming->layer;
    struct grid_session *proxy = incoming->session;
    const struct grid_packet *packet = &incoming->packet;
    GRID_TRY(check_proxy(forwarder, proxy));
    struct grid_session *proxied = find(forwarder, proxy, packet->proxied.token);
    uint64_t event = packet->proxied.event;
    if ((event == GRID_PROXIED_ARRIVED) == (proxied != NULL))
        return grid_fail(GRID_ERR_PROTOCOL, "a proxied session comes twice, or was never there");
    if (event == GRID_PROXIED_ARRIVED)
        return welcome(forwarder, proxy, packet);
    proxied->is_proxied_away = event == GRID_PROXIED_AWAY;
    proxied->said_goodbye = event == GRID_PROXIED_GOODBYE;
    if (event >= GRID_PROXIED_LEFT)
        grid_session_end(proxied, GRID_OK);
    else
        grid_session_note_change(proxied);
    return GRID_OK;
}

enum grid_status grid_handle_relay(struct grid_incoming *incoming)
{
    struct grid_forwarder *forwarder = incoming->layer;
    struct grid_session *proxy = incoming->session;
    const struct grid_packet *packet = &incoming->packet;
    GRID_TRY(check_proxy(forwarder, proxy));
    struct grid_session *proxied = find(forwarder, proxy, packet->relay.token);
    struct grid_bytes frame = packet->relay.frame;
    if (!proxied || frame.size < GRID_FRAME_HEADER_SIZE)
        return grid_fail(GRID_ERR_PROTOCOL, "a relayed frame is malformed, or has no session");
    proxied->wait_flags = packet->relay.flags;
    enum grid_status status = grid_route(
        proxied, (struct grid_frame){((const uint8_t *)frame.data)[GRID_FRAME_HEADER_SIZE - 1],
                                     grid_bytes_from(frame, GRID_FRAME_HEADER_SIZE)});
    grid_session_recount_soon(proxied);
    return status;
}

void grid_proxied_end(struct grid_forwarder *forwarder, struct grid_session *session)
{
    if (session->proxy)
        grid_table_remove(&forwarder->proxied_sessions, &session->entry);
    grid_list_each (proxied, &session->proxied_sessions, struct grid_session, link) {
        proxied->may_return = true;
        grid_session_end(proxied, GRID_OK);
    }
}

void grid_proxied_dismiss(struct grid_forwarder *forwarder)
{
    grid_list_each (session, &forwarder->server->sessions, struct grid_session, link)
        if (!grid_list_empty(&session->proxied_sessions))
            grid_session_end(session, GRID_OK);
}
