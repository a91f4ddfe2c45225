/* The rig with blobs. */
#pragma once

#include "replica_rig.h"

#include "node/blobs/blobs.h"

static struct grid_blobs blobs;

static inline void list_nothing(struct grid_blobs *source, struct grid_buffer *hashes)
{
    (void)source, (void)hashes;
}

static inline bool knows_all_jobs(struct grid_blobs *source)
{
    return source == &blobs;
}

static inline void init_blobs(void)
{
    static const struct grid_blobs_hooks hooks = {list_nothing, knows_all_jobs};
    init_replica();
    blobs = (struct grid_blobs){0};
    assert_ok(grid_blobs_init(&blobs, &replica, &hooks));
}

static inline void close_blobs(void)
{
    close_replica();
    rig_run_until(!grid_blobs_have_work(&blobs));
}

static inline void stop_blobs(void)
{
    grid_blobs_fini(&blobs);
    stop_replica();
}
