/* Raising the store's level, on the coordinator. The first use of a level commits it, which raises
 * the store's format and shuts older nodes out. So it is refused while any member or standby is
 * older, and until then the cluster can still go back to the release before. */
#pragma once

#include "changes.h"

struct grid_level_gate {
    struct grid_list waiters;
    struct grid_timer timer;
    struct grid_change raise; /* under way while the cluster has a rising_level */
};

struct grid_level_gate_waiter {
    struct grid_list link;
    unsigned level;
    void (*on_done)(struct grid_level_gate_waiter *waiter, enum grid_status status);
};

/* Also has the router send it the requests that need a higher level, which it holds until then. */
void grid_level_gate_init(struct grid_replica *replica);

/* Calls back, in a later turn and in order, once the store has the level or cannot have it. */
void grid_level_gate_wait(struct grid_replica *replica, struct grid_level_gate_waiter *waiter);
