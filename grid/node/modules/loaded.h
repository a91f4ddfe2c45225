/* The modules that this node has verified and holds in memory, each with its pool of workers. One
 * is loaded when it is first called, and dropped some time after its last use. */
#pragma once

#include "modules.h"

#include "service/registry/canary_decision.h"

enum grid_status grid_loaded_init(struct grid_modules *modules);
void grid_loaded_fini(struct grid_modules *modules);

/* Looks up a name's module. The pool is borrowed until modules->generation changes. If the
 * module is not in memory yet, this starts loading it, and calls wait in the pool meanwhile. The
 * bucket is as in canaries.h. */
enum grid_status grid_modules_resolve(struct grid_modules *modules,
                                      const struct grid_task_name *name, unsigned bucket,
                                      struct grid_pool **pool);

/* The same for the build that a job is pinned to, though that may have been removed since. */
enum grid_status grid_modules_resolve_hash(struct grid_modules *modules,
                                           const struct grid_hash *hash, struct grid_bytes data,
                                           struct grid_pool **pool);

/* Replaces *pool by that of the same build with these data sets, as grid_data_pin reads them. */
enum grid_status grid_modules_attach(struct grid_modules *modules, struct grid_bytes data,
                                     struct grid_pool **pool);

struct grid_module_waiter {
    struct grid_list link;
    void (*on_ready)(struct grid_module_waiter *waiter, enum grid_status status);
};

/* Tells the waiter, perhaps at once, whether a pool that was just resolved can run here. */
void grid_modules_prepare(struct grid_modules *modules, struct grid_pool *pool,
                          struct grid_module_waiter *waiter);

/* From loading.c. A failure fails the pool's calls, and drops it. */
void grid_modules_note_ready(struct grid_modules *modules, struct grid_pool *pool,
                             enum grid_status status);

/* Appends the hashes of the data sets that are in use. */
void grid_modules_list_data(const struct grid_modules *modules, struct grid_buffer *hashes);

/* Appends those of the modules and data sets that are in use, though removed or replaced. */
void grid_modules_list_unlisted(const struct grid_modules *modules, struct grid_buffer *hashes);

/* Holds on to a pool that a push has verified and tried. An unlabelled module is in no record, so
 * the key that signed it is noted here; for any other, pass NULL. */
enum grid_status grid_modules_keep(struct grid_modules *modules, struct grid_pool *pool,
                                   const uint64_t *key_id);

/* How a stored build has fared in this node's workers since it started. */
struct grid_score grid_modules_score(const struct grid_modules *modules,
                                     const struct grid_hash *hash);

/* After the registry has changed: stops every module that no trusted key vouches for, and takes
 * back the calls of a canary that is rolled back. */
void grid_modules_review(struct grid_modules *modules);
