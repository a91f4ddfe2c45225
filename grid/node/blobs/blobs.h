/* Blobs across nodes: the files of modules and data sets, each named by its hash. This layer takes
 * in data sets, copies blobs from node to node, and deletes those that nothing needs. */
#pragma once

#include "node/registry/replica.h"

struct grid_blobs;

struct grid_fetch_waiter {
    struct grid_list link;
    void (*on_done)(struct grid_fetch_waiter *waiter, enum grid_status status);
};

/* A blob that need not be hashed again for a while. */
struct grid_verified_copy {
    struct grid_hash hash;
    uint64_t until_ms;
};

struct grid_blobs_hooks {
    /* Appends the hashes of those that loaded modules are using. */
    void (*list_in_use)(struct grid_blobs *blobs, struct grid_buffer *hashes);
    /* On the coordinator: whether every job that the store has is in memory too. */
    bool (*knows_all_jobs)(struct grid_blobs *blobs);
};

struct grid_blobs {
    const struct grid_blobs_hooks *hooks;
    struct grid_runtime *runtime;
    struct grid_cluster *cluster;
    struct grid_forwarder *forwarder;
    struct grid_replica *replica;
    struct grid_background thread;
    struct grid_background hashing_thread; /* for uploads, so that hashing overlaps writing */

    /* Blobs are saved before the records that name them. So none is deleted while a push or a put
     * is under way, nor during a backup or restore. The node does not stop during the first two. */
    size_t writer_count;
    bool is_transferring;

    /* garbage.c */
    bool has_garbage; /* perhaps */
    struct grid_timer eviction_timer;

    /* uploads.c and data_sets.c */
    struct grid_session_observer uploaders, pinners;
    struct grid_list pinned_puts;

    /* fetch.c */
    struct grid_list fetches;
    struct grid_verified_copy verified_copies[256]; /* by the first byte of the hash */
    struct grid_fetch_waiter catching_up;
    struct grid_buffer wanted;
    size_t missing_count;
    bool is_wanted_stale, had_peers;
    struct grid_timer repair_timer;

    /* standbys.c */
    struct grid_buffer held_blobs;
    size_t hold_count;
};

/* Starts from zeroed memory. */
enum grid_status grid_blobs_init(struct grid_blobs *blobs, struct grid_replica *replica,
                                 const struct grid_blobs_hooks *hooks);
void grid_blobs_fini(struct grid_blobs *blobs);

/* Whether its threads do. */
static inline bool grid_blobs_have_work(const struct grid_blobs *blobs)
{
    return blobs->thread.open_count + blobs->hashing_thread.open_count > 0;
}
