#include "server.h"

#include <malloc.h>

#include "acceptor.h"
#include "connection.h"
#include "router.h"

enum { SWEEP_MS = 1000, WORTH_GIVING_BACK = 1 << 20 };

static void on_sweep(struct grid_timer *timer)
{
    struct grid_server *server = GRID_OWNER(timer, struct grid_server, sweep_timer);
    grid_acceptors_resume(server);
    grid_connections_sweep(server, grid_now_ms());
    grid_sessions_review(server);
    if (server->budget.used <= server->budget.cap / 4)
        server->stuck_ms = 0;
    server->hooks->on_sweep(server);
    if (server->runtime->exec.call_count == 0 && server->freed_size >= WORTH_GIVING_BACK) {
        malloc_trim(0);
        server->freed_size = 0;
    }
    if (server->connection_count > 0 || !grid_list_empty(&server->sessions))
        grid_server_sweep_soon(server);
}

void grid_server_sweep_soon(struct grid_server *server)
{
    grid_timer_set_by(&server->runtime->timers, &server->sweep_timer, grid_now_ms() + SWEEP_MS);
}

enum grid_status grid_server_init(struct grid_server *server, struct grid_runtime *runtime,
                                  const struct grid_server_hooks *hooks)
{
    server->runtime = runtime;
    server->hooks = hooks;
    server->sweep_timer.on_due = on_sweep;
    grid_list_init(&server->ungreeted);
    grid_list_init(&server->connections);
    grid_list_init(&server->sessions);
    grid_list_init(&server->unflushed);
    grid_list_init(&server->observers);
    grid_list_init(&server->waiting);
    grid_budget_init(&server->budget, runtime->config->max_buffered);
    GRID_TRY(grid_table_init(&server->sessions_by_client));
    return grid_acceptors_bind(server);
}

void grid_server_fini(struct grid_server *server)
{
    assert(grid_list_empty(&server->sessions) && server->budget.used == 0);
    grid_table_fini(&server->sessions_by_client);
    grid_buffer_fini(&server->report);
    grid_buffer_fini(&server->addresses);
}

void grid_server_add_routes(struct grid_server *server, const struct grid_route *routes,
                            void *layer)
{
    for (const struct grid_route *route = routes; route->handle; route++) {
        assert(!server->routes[route->type].handle);
        server->routes[route->type] = *route;
        server->routes[route->type].layer = layer;
    }
}

enum grid_status grid_server_open(struct grid_server *server)
{
    for (size_t type = 0; type < GRID_TYPE_COUNT; type++)
        assert(server->routes[type].handle || !grid_packet_kinds[type].right);
    return grid_acceptors_open(server);
}

void grid_server_close(struct grid_server *server)
{
    grid_acceptors_close(server);
    grid_list_each (connection, &server->ungreeted, struct grid_connection, link)
        grid_connection_close(connection, GRID_OK);
    grid_list_each (session, &server->sessions, struct grid_session, link)
        grid_requests_abandon(session);
    grid_server_flush(server);
    for (struct grid_session *session;
         (session = grid_list_pop(&server->sessions, struct grid_session, link));)
        grid_session_end(session, GRID_OK);
}

bool grid_server_step(struct grid_server *server)
{
    grid_budget_trim(&server->budget);
    return grid_connections_admit(server);
}

bool grid_server_flush(struct grid_server *server)
{
    bool changed = false;
    for (struct grid_session *session;
         (session = grid_list_pop(&server->unflushed, struct grid_session, unflushed_link));)
        changed |= grid_session_flush(session);
    return changed;
}

bool grid_server_is_flushed(const struct grid_server *server)
{
    grid_list_each (connection, &server->connections, struct grid_connection, link)
        if (!grid_channel_delivered(&connection->channel))
            return false;
    return true;
}

void grid_server_advertise(struct grid_server *server, struct grid_buffer *text,
                           bool is_worth_telling)
{
    bool has_changed =
        server->addresses_version == 0 ||
        !grid_bytes_equal(grid_buffer_bytes(text), grid_buffer_bytes(&server->addresses));
    grid_buffer_fini(&server->addresses);
    server->addresses = *text;
    *text = (struct grid_buffer){0};
    if (!has_changed || !is_worth_telling)
        return;
    server->addresses_version++;
    grid_list_each (connection, &server->connections, struct grid_connection, link)
        grid_connection_tell_addresses(connection);
}
