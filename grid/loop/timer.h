/* Any number of deadlines on one timer of libuv. Setting one is cheap enough to do for every
 * request. */
#pragma once

#include <uv.h>

#include "base/clock.h"
#include "base/heap.h"

/* Zero it and set on_due. */
struct grid_timer {
    struct grid_heap_entry entry;
    void (*on_due)(struct grid_timer *timer);
};

struct grid_timers {
    uv_timer_t handle;
    struct grid_heap heap;
    uint64_t armed_ms;
};

void grid_timers_init(struct grid_timers *timers, uv_loop_t *loop);
void grid_timers_close(struct grid_timers *timers);

/* Fires those that are due. The owner of the loop calls this each turn. */
void grid_timers_fire(struct grid_timers *timers, uint64_t now_ms);

/* Has the loop turn again by the next timer, or by `latest_ms` if that is sooner. */
void grid_timers_arm(struct grid_timers *timers, uint64_t now_ms, uint64_t latest_ms);

/* For a timer that only has to wake the loop. */
void grid_timer_ignore(struct grid_timer *timer);

/* GRID_NEVER clears it. */
static inline void grid_timer_set(struct grid_timers *timers, struct grid_timer *timer,
                                  uint64_t at_ms)
{
    grid_heap_schedule(&timers->heap, &timer->entry, at_ms);
}

static inline uint64_t grid_timer_time(const struct grid_timer *timer)
{
    return timer->entry.place ? timer->entry.key : GRID_NEVER;
}

/* Leaves it alone if it is due sooner. */
static inline void grid_timer_set_by(struct grid_timers *timers, struct grid_timer *timer,
                                     uint64_t latest_ms)
{
    if (latest_ms < grid_timer_time(timer))
        grid_timer_set(timers, timer, latest_ms);
}
