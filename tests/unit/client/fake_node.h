/* A node for libgrid to connect to: a thread, on a Unix socket, that serves one client at a time.
 *
 * A call's result is its input, a take gives one message, and a submit is accepted. The first call
 * of a task with one of these names causes a fault, and gets no result on that connection:
 *
 *   drop     closes the connection. The result follows once the session is resumed.
 *   restart  closes the connection and forgets the session.
 *   leave    says that the node is stopping, and hands the call back.
 *
 * It is of the first level, until it is given a plan. The input of each item of a map must then
 * start with its number, in 32 bits. */
#pragma once

#include <grid/client.h>

#include "wire/packet.h"

enum { FAKE_ITEM_MAX = 12000 };

enum fake_fault { FAKE_NO_FAULT, FAKE_DROP, FAKE_RESTART, FAKE_LEAVE };

struct fake_plan {
    enum fake_fault fault; /* as above, once a chunk has been answered in part */
    size_t item;           /* at the first chunk that reaches this */
    unsigned next_level;   /* of the session after that */
    unsigned seed;         /* for the order and the pieces in which chunks are answered */
};

/* For the next client. */
void fake_node_plan(struct fake_plan plan);

static inline bool fake_item_fails(uint64_t number)
{
    return number % 97 == 96;
}

/* Counted since the start. They are safe to read once the client has had a later reply. */
struct fake_node_counts {
    _Atomic unsigned packets[GRID_TYPE_COUNT];
    _Atomic unsigned sessions, resent_calls, reclaimed_tokens;
    _Atomic unsigned item_runs[FAKE_ITEM_MAX]; /* since the plan, and not as resent */
};

extern struct fake_node_counts seen;

/* For cmocka's setup and teardown. */
int fake_node_start(void **state);
int fake_node_stop(void **state);

enum grid_status fake_node_connect(struct grid_client **client);

#define NODE_TEST(name) cmocka_unit_test_setup_teardown(name, fake_node_start, fake_node_stop)
