/* Waiting for the ends of many jobs at once. */
#include <grid/job.h>

#include "internal.h"

enum grid_status grid_job_watch_start(struct grid_client *client, uint64_t id, int64_t wait_ms,
                                      void (*on_done)(void *context, struct grid_future *future),
                                      void *context, struct grid_future **future)
{
    struct grid_packet watch = {
        GRID_JOB_WATCH,
        .job_watch = {.job = id, .wait_ms = wait_ms < 0 ? GRID_NEVER : (uint64_t)wait_ms}};
    *future = NULL;
    return grid_request_start(client, &watch,
                              &(struct grid_call_options){.on_done = on_done, .context = context},
                              future);
}

enum grid_status grid_job_watch_collect(struct grid_future *future, enum grid_job_state *state)
{
    struct grid_reply *reply;
    struct grid_job_summary summary;
    GRID_TRY(grid_future_collect(future, &reply));
    GRID_TRY(grid_reply_read(reply, GRID_LAYOUT(GRID_JOB_SUMMARY), &summary));
    *state = (enum grid_job_state)summary.state;
    return GRID_OK;
}
