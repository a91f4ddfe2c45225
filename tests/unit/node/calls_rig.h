/* The rig with modules and calls. */
#pragma once

#include "blobs_rig.h"

#include "node/calls/calls.h"

static struct grid_modules modules;
static struct grid_calls calls;

static inline bool step_calls(void)
{
    grid_calls_step(&calls);
    return step_cluster();
}

static inline void init_calls(void)
{
    init_blobs();
    rig.step = step_calls;
    modules = (struct grid_modules){0};
    calls = (struct grid_calls){0};
    assert_ok(grid_modules_init(&modules, &blobs));
    assert_ok(grid_calls_init(&calls, &modules));
}

/* After close_blobs. */
static inline void stop_calls(void)
{
    grid_modules_fini(&modules);
    stop_blobs();
    grid_calls_fini(&calls);
}
