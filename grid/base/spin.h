/* Waiting without sleeping, for what comes sooner than an idle core can be woken. */
#pragma once

#include <sched.h>
#include <stdbool.h>

#include "clock.h"

enum { GRID_SPIN_NS = 100000 };

/* A zeroed one may spin. */
struct grid_spin {
    uint64_t rest_until_ns;
    unsigned free_turns; /* before the next yield */
};

/* Returns whether to spin on. It makes way, since what is awaited may need this very core, though
 * only now and then while nobody takes it. On a busy machine that gives away a whole time slice,
 * which a sleeper would not lose. So after such a loss it rests, for long enough to make the loss a
 * small one. */
static inline bool grid_spin_on(struct grid_spin *spin, uint64_t until_ns)
{
    enum { UNTAKEN_NS = 3000, FREE_TURNS = 15 };
    enum { LOSS_NS = 1000000, REST_FACTOR = 32, LOSS_MAX_NS = 30000000 };
    uint64_t before_ns = grid_now_ns();
    if (before_ns >= until_ns || before_ns < spin->rest_until_ns)
        return false;
    if (spin->free_turns > 0) {
        spin->free_turns--;
        return true;
    }
    sched_yield();
    uint64_t lost_ns = grid_now_ns() - before_ns;
    spin->free_turns = lost_ns < UNTAKEN_NS ? FREE_TURNS : 0;
    if (lost_ns > LOSS_NS)
        spin->rest_until_ns =
            before_ns + REST_FACTOR * (lost_ns < LOSS_MAX_NS ? lost_ns : LOSS_MAX_NS);
    return true;
}
