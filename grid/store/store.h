/* The record store as the loop sees it: commit (with reads), scan, and the right to write.
 *
 * Commits are grouped: while one batch syncs, the next fills. A failed commit may or may not have
 * landed, so it also costs the right to write. Start-up and recovery then take the same path,
 * grid_store_acquire, which tells the owner what is really there. */
#pragma once

#include "database.h"
#include "errands.h"

struct grid_commit {
    struct grid_list link;
    /* Called in the order of the commits, and never from within grid_store_commit. */
    void (*on_done)(struct grid_commit *commit, enum grid_status status);
};

struct grid_store_batch {
    struct grid_buffer records;
    struct grid_list commits;
};

struct grid_store {
    /* The owner's. The scan stops at a record that is refused, and yields to the loop as it goes.
     */
    enum grid_status (*on_record)(struct grid_store *store, struct grid_record record);
    void (*on_acquired)(struct grid_store *store, enum grid_status status);
    void (*on_lost)(struct grid_store *store);

    const char *folder;
    struct grid_errands thread;
    struct grid_database *database; /* the thread's */
    bool writable, syncing;

    struct grid_errand errand; /* the scan, or the batch being synced */
    struct grid_store_batch filling, synced;
    struct grid_scan scan;
    uint64_t measured_room; /* the thread's */

    /* The owner reads these: how many bytes it can take on, and during on_done what the batch's
     * reads found. */
    uint64_t room;
    struct grid_buffer found;
};

/* Set the three callbacks first. `folder` is borrowed. */
enum grid_status grid_store_init(struct grid_store *store, uv_loop_t *loop, const char *folder);

/* Call once nothing is under way. */
void grid_store_close(struct grid_store *store);

/* Commits a new epoch, scans the records in order of id, and ends with on_acquired. */
void grid_store_acquire(struct grid_store *store);

/* Copies the records, which then land together or not at all. On failure it does nothing. */
enum grid_status grid_store_commit(struct grid_store *store, struct grid_bytes records,
                                   struct grid_commit *commit);
