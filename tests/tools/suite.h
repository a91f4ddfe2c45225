/* What the suites of libgrid's services share: two clients of a real node. */
#pragma once

#include <grid/client.h>
#include <grid/listener.h>

#include <stdatomic.h>
#include <unistd.h>

#include "../unit/check.h"

#define TEXT grid_bytes_text

enum { PATIENCE_MS = 30000 };

static struct grid_client *client, *other;

static inline int connect_clients(void **state)
{
    (void)state;
    return grid_connect(NULL, &client) || grid_connect(NULL, &other);
}

static inline int disconnect_clients(void **state)
{
    (void)state;
    grid_disconnect(client);
    grid_disconnect(other);
    return 0;
}

#define CONNECTED(name) cmocka_unit_test_setup_teardown(name, connect_clients, disconnect_clients)

static inline void await_count(const atomic_int *count, int expected)
{
    for (int i = 0; i < PATIENCE_MS && *count < expected; i++)
        usleep(1000);
    assert_int_equal(*count, expected);
}

static inline const struct grid_event *hear(struct grid_listener *listener,
                                            enum grid_event_kind kind)
{
    const struct grid_event *event;
    assert_ok(grid_listener_next(listener, PATIENCE_MS, &event));
    assert_int_equal(event->kind, kind);
    return event;
}
