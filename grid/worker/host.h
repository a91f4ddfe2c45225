/* Running a module's hooks, and its tasks from a ring. */
#pragma once

#include <pthread.h>

#include "loaded_module.h"
#include "ring/ring.h"
#include "thread_pools.h"
#include "wire/scalar.h"
#include "wire/segments.h"

struct grid_host {
    struct grid_task task; /* what the module is handed */
    struct grid_ring ring;
    struct grid_loaded_module loaded;
    const char *scratch;
    unsigned slots; /* of each of its tasks */
    bool checks_linking;
    enum grid_status (*connect)(struct grid_host *host);
    struct grid_segments segments;

    void *state;
    struct grid_thread_pools thread_pools;
    struct grid_buffer lasting_blocks;   /* the init hook's, which end with the process */
    struct grid_denials denials_at_load; /* which may be why any task fails */
    struct grid_client *client;
    struct grid_holding arguments[GRID_ARGUMENT_MAX];
    struct grid_buffer encoded;
    int output_fd; /* a copy of the output pipe, which the module may close; or -1 */

    /* The running task. Its threads may all reach these, hence the lock. */
    pthread_mutex_t lock;
    bool serving;
    struct grid_order order;
    enum grid_status status;
    size_t result_size;
    bool replied;
    bool has_final_result; /* so what a function returns is ignored */
    struct grid_mapping inputs[GRID_PLACE_COUNT];
    bool has_run_short;        /* of what the machine should have, so the worker ends after it */
    struct grid_buffer blocks; /* a pointer to each that it has from grid_alloc or grid_keep */
    _Atomic uint64_t progress_due_ms;
};

/* Loads the module, which must be open, and runs its init hook. */
enum grid_status grid_host_start(struct grid_host *host, const char *path);

/* Runs the entry that was just claimed, and finishes it. */
void grid_host_run(struct grid_host *host, struct grid_order order);

/* Lets the node read all that has been printed, and says whose the output is from here on. */
void grid_host_assign_output(struct grid_host *host, uint64_t entry);

/* Tells the node what the module may remember of its data sets, unless the task says that it leaves
 * nothing of them. */
void grid_host_note_data_seen(struct grid_host *host, uint32_t seen);

void grid_host_tear_down(struct grid_host *host);

/* task.c */

/* Replies with a plain result, which is copied to the ring. */
enum grid_status grid_host_reply(struct grid_host *host, struct grid_pieces result);

/* Fails the task with the last error, and a status that the ring can carry. */
enum grid_status grid_host_fail(struct grid_host *host, enum grid_status status);

/* The grid_task_* functions. */
extern const struct grid_task_table grid_host_table;
