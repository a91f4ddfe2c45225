/* What the suites of libgrid's services share: two clients of a real node. */
#pragma once

#include <grid/client.h>

#include <stdatomic.h>
#include <unistd.h>

#include "../unit/check.h"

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
    for (int i = 0; i < 30000 && *count < expected; i++)
        usleep(1000);
    assert_int_equal(*count, expected);
}
