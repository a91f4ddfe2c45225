/* The rig with the broker's driver. */
#pragma once

#include "calls_rig.h"

#include "node/broker/committer.h"
#include "node/broker/dispatcher.h"

static struct grid_broker_driver driver;
static struct client client;

static inline enum grid_status begin_scan(struct grid_replica *source)
{
    (void)source;
    return grid_committer_prepare(&driver);
}

static inline enum grid_status replay_record(struct grid_replica *source, struct grid_record record)
{
    (void)source;
    return grid_broker_replay(driver.scanned, record);
}

static inline void on_store_gained(struct grid_replica *source)
{
    (void)source;
    grid_committer_begin(&driver);
}

static inline void on_store_lost(struct grid_replica *source)
{
    (void)source;
    grid_committer_drop(&driver);
}

static inline bool step_broker(void)
{
    grid_committer_step(&driver);
    return step_calls();
}

static inline void init_broker(void)
{
    init_calls();
    rig.step = step_broker;
    replica_hooks.begin_scan = begin_scan;
    replica_hooks.replay_record = replay_record;
    replica_hooks.on_store_gained = on_store_gained;
    replica_hooks.on_store_lost = on_store_lost;
    driver = (struct grid_broker_driver){0};
    assert_ok(grid_broker_driver_init(&driver, &calls));
}

static inline void stop_broker(void)
{
    driver.is_sealed = true;
    rig_run_until(grid_committer_is_idle(&driver));
    close_blobs();
    grid_committer_drop(&driver); /* which ends its charge, as the server is freed before it here */
    stop_calls();
    grid_broker_driver_fini(&driver);
}

static inline int tear_down(void **state)
{
    (void)state;
    rig_disconnect(&client);
    stop_broker();
    return 0;
}
