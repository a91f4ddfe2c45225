/* libgrid: jobs, which are calls that the grid keeps until they have run.
 *
 * A job is durable once it is submitted, and stays on the version that was active then. It runs at
 * least once, up to its attempts, and exactly one result stands. Any client can collect that, also
 * after a restart. A batch is one job with many items, whose results come in order. */
#ifndef GRID_JOB_H
#define GRID_JOB_H

#include <grid/queue.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRID_LABEL_MAX 4200 /* enough for a path */

/* Zero-initialise it and set what you need. A NULL pointer to it means all defaults. */
struct grid_job_options {
    int priority;
    uint64_t delay_ms;
    unsigned attempts;   /* for each item; 3 by default */
    uint64_t timeout_ms; /* an item that runs for longer fails, and is not retried */
    bool fresh;
    /* While a job of this task and key is kept, its id comes back instead. If its arguments or data
     * sets were others, the submit fails with GRID_ERR_CONFLICT. */
    const char *key;
    const char *reply_to;    /* a channel that also gets each result; a function's as text */
    const char *correlation; /* for those replies; the job's id by default. A batch's add ".ITEM" */
    const char *note;        /* up to GRID_CHANNEL_MAX bytes that are kept with it */
    const char *data;        /* as for a call */
    uint64_t keep_ms;        /* it is dropped this long after it ends, read or not */
    bool *is_repeat;         /* is set to whether the key gave an old job; not by a start */
};

GRID_SIZED_API(grid_submit,
               (struct grid_client *client, const char *task, struct grid_bytes input,
                const struct grid_job_options *options, uint64_t *id),
               (client, task, input, options, id), options, 1);
GRID_SIZED_API(grid_submit_function,
               (struct grid_client *client, const char *task, const char *signature,
                const union grid_scalar *arguments, const struct grid_job_options *options,
                uint64_t *id),
               (client, task, signature, arguments, options, id), options, 1);

/* Returns at once. The future's reply is for grid_reply_job_id. */
GRID_SIZED_API(grid_submit_start,
               (struct grid_client *client, const char *task, struct grid_bytes input,
                const struct grid_job_options *options, struct grid_future **future),
               (client, task, input, options, future), options, 1);
GRID_API uint64_t grid_reply_job_id(const struct grid_reply *reply);
GRID_API bool grid_reply_job_is_repeat(const struct grid_reply *reply);

/* Batches. Nothing runs until the batch is submitted, and one that never is gets discarded. */

struct grid_batch;

GRID_SIZED_API(grid_batch_open,
               (struct grid_client *client, const char *task,
                const struct grid_job_options *options, struct grid_batch **batch),
               (client, task, options, batch), options, 1);

/* The label may be NULL, and comes back with the result. */
GRID_API enum grid_status grid_batch_add(struct grid_batch *batch, struct grid_bytes input,
                                         const char *label);
GRID_API enum grid_status grid_batch_add_arguments(struct grid_batch *batch, const char *signature,
                                                   const union grid_scalar *arguments,
                                                   const char *label);

/* Both free the batch. */
GRID_API enum grid_status grid_batch_submit(struct grid_batch *batch, uint64_t *id);
GRID_API void grid_batch_discard(struct grid_batch *batch);

/* Collecting. An id that was never given out is GRID_ERR_NOT_FOUND, and one whose job is no longer
 * kept is GRID_ERR_EXPIRED. A job is kept until all its results have been read, and then for a
 * while, unless it is removed or has a keep_ms. */

/* Waits for a job to end, and ends as grid_call would. A batch gives its first item's result, or
 * if any has failed, the first failure. Gives GRID_ERR_PENDING if wait_ms passes first. */
GRID_API enum grid_status grid_job_wait(struct grid_client *client, uint64_t id, int64_t wait_ms,
                                        struct grid_reply **reply);

/* The numbers cross the wire. The last three are the ends; `failed` holds the dead letters. */
enum grid_job_state {
    GRID_JOB_OPEN,
    GRID_JOB_DELAYED,
    GRID_JOB_QUEUED,
    GRID_JOB_RUNNING,
    GRID_JOB_DONE,
    GRID_JOB_FAILED,
    GRID_JOB_CANCELLED
};

struct grid_job_status {
    enum grid_job_state state;
    bool is_batch;
    uint64_t item_count, finished_count, failed_count;
    uint64_t done, total; /* a single job's own progress; a batch's finished and all items */
    char signature[GRID_ARGUMENT_MAX + 2];
    char note[GRID_CHANNEL_MAX + 1];
};

struct grid_job_result {
    uint64_t index; /* from 0 */
    enum grid_status status;
    const char *reason; /* for a failure */
    const char *label;
    unsigned attempts;
    struct grid_bytes output; /* followed by a zero byte */
};

enum grid_collect_flag { GRID_COLLECT_PEEK = 1 /* nothing counts as read */ };

/* What to hear of, each optional. A failure from on_result or on_status ends the collecting. A
 * result counts as read once on_result has succeeded. */
struct grid_collector {
    enum grid_status (*on_result)(void *context, const struct grid_job_result *result);
    void (*on_output)(void *context, struct grid_bytes text); /* the log, from its start */
    enum grid_status (*on_status)(
        void *context, const struct grid_job_status *status); /* first, and 5 times a second */
    void *context;
    uint64_t first_index;
    uint64_t flags;
};

/* Calls back on this thread until the job has ended and all is told, or gives GRID_ERR_PENDING
 * after wait_ms. It succeeds though items have failed. */
GRID_SIZED_API(grid_job_collect,
               (struct grid_client *client, uint64_t id, int64_t wait_ms,
                const struct grid_collector *collector),
               (client, id, wait_ms, collector), collector, 1);

/* For waiting on many jobs, 4,096 at most for a client. The future finishes when the job ends or
 * wait_ms has passed, and then calls `on_done`, unless that is NULL. Nothing counts as read. */
GRID_API enum grid_status
grid_job_watch_start(struct grid_client *client, uint64_t id, int64_t wait_ms,
                     void (*on_done)(void *context, struct grid_future *future), void *context,
                     struct grid_future **future);

/* Waits for one of those, and frees it. */
GRID_API enum grid_status grid_job_watch_collect(struct grid_future *future,
                                                 enum grid_job_state *state);

/* Reads a typed function's output. */
GRID_API enum grid_status grid_job_result_scalar(const struct grid_job_result *result,
                                                 enum grid_type type, union grid_scalar *scalar);

/* Looking after jobs */

/* Reports (see <grid/admin.h>). A list has the newest `most`, of a state's name and of a module or
 * task unless those are NULL, and submitted within the last since_ms unless that is zero. */
GRID_API enum grid_status grid_job_show(struct grid_client *client, uint64_t id,
                                        struct grid_reply **report);
GRID_API enum grid_status grid_job_list(struct grid_client *client, const char *state,
                                        const char *task, uint64_t most,
                                        struct grid_reply **report);
GRID_API enum grid_status grid_job_list_since(struct grid_client *client, const char *state,
                                              const char *task, uint64_t since_ms, uint64_t most,
                                              struct grid_reply **report);

/* Results that it already has are kept. Gives GRID_ERR_CONFLICT if it has ended. */
GRID_API enum grid_status grid_job_cancel(struct grid_client *client, uint64_t id);

/* Runs again the items that failed or were cancelled, with all their attempts, and says how many.
 * With `latest` they run on the version that is active now. */
GRID_API enum grid_status grid_job_retry(struct grid_client *client, uint64_t id, bool latest,
                                         uint64_t *count);

/* Drops it and its results, read or not. Gives GRID_ERR_CONFLICT unless it has ended. */
GRID_API enum grid_status grid_job_remove(struct grid_client *client, uint64_t id);

/* The same in bulk, for the jobs that a list would have, of which one filter at least must be
 * given. They pass over a job in a state that they do not apply to, go on after a failure and then
 * give the first, and count the jobs that they have changed. */
GRID_API enum grid_status grid_jobs_cancel(struct grid_client *client, const char *state,
                                           const char *task, uint64_t since_ms, uint64_t *count);
GRID_API enum grid_status grid_jobs_retry(struct grid_client *client, const char *state,
                                          const char *task, uint64_t since_ms, bool latest,
                                          uint64_t *count);
GRID_API enum grid_status grid_jobs_remove(struct grid_client *client, const char *state,
                                           const char *task, uint64_t since_ms, uint64_t *count);

#ifdef __cplusplus
}
#endif

#endif
