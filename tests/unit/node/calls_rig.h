/* The rig with modules and calls. */
#pragma once

#include "blobs_rig.h"

#include "node/calls/calls.h"

static struct grid_modules modules;
static struct grid_objects objects;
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
    objects = (struct grid_objects){0};
    calls = (struct grid_calls){0};
    assert_ok(grid_modules_init(&modules, &blobs));
    assert_ok(grid_objects_init(&objects, &cluster));
    assert_ok(grid_calls_init(&calls, &modules, &objects));
}

/* After close_blobs. */
static inline void stop_calls(void)
{
    rig_run_until(grid_objects_wind_down(&objects));
    grid_objects_fini(&objects);
    grid_modules_fini(&modules);
    stop_blobs();
    grid_calls_fini(&calls);
}
