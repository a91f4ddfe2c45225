/* Runnable code: pushing modules, loading them into pools of workers, and judging canaries. A trial
 * loads a module in a throwaway worker to see that it can run. An unlabelled module, as from `grid
 * run`, is kept only in one node's memory, and has no record in the registry. */
#pragma once

#include "node/blobs/blobs.h"

struct grid_canaries {
    struct grid_timer timer;
    struct grid_buffer trials;
    uint64_t random, seen_count;
    struct grid_change decision;
    bool is_judging;
};

struct grid_modules {
    struct grid_runtime *runtime;
    struct grid_cluster *cluster;
    struct grid_forwarder *forwarder;
    struct grid_replica *replica;
    struct grid_blobs *blobs;

    /* loaded.c */
    struct grid_list loaded;
    struct grid_table loaded_by_contents;
    uint64_t generation; /* rises whenever a name might resolve differently */
    uint64_t pool_count;
    struct grid_buffer past_scores; /* of the modules that it has dropped */
    struct grid_timer sweep_timer;

    /* push.c */
    struct grid_list pushes; /* those past their upload */
    uint64_t upload_size;

    struct grid_canaries canaries;
};

/* Starts from zeroed memory. */
enum grid_status grid_modules_init(struct grid_modules *modules, struct grid_blobs *blobs);
void grid_modules_fini(struct grid_modules *modules);
