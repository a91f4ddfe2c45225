/* Tasks that tell where they ran, and what data they found there. */
#include <grid/job.h>
#include <grid/task.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef NAME
#define NAME "roamer"
#endif
#ifndef VERSION
#define VERSION "1.0.0"
#endif

GRID_MODULE(NAME, VERSION);
#ifdef TAG
GRID_NEEDS_TAG(TAG);
#endif
#ifdef READ
GRID_NEEDS_READ(READ);
#endif
#ifdef BALLAST
const char ballast[BALLAST] = {1};
#endif

#define TASK(name) static enum grid_status name(struct grid_task *task, struct grid_bytes input)

/* Sleeps for so many milliseconds, and gives its node's process id. */
TASK(where)
{
    char text[24];
    long ms = strtol(input.data, NULL, 10);
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
    snprintf(text, sizeof text, "%d", getppid());
    return grid_task_reply(task, grid_bytes_text(text));
}
GRID_TASK(where);
GRID_TASK_AS(where_again, where, GRID_IDEMPOTENT);

/* The same, but it first puts its node's process id on the channel "began". */
TASK(noted)
{
    char text[24];
    snprintf(text, sizeof text, "%d", getppid());
    if (grid_queue_put(grid_task_client(task), "began",
                       &(struct grid_message){.body = grid_bytes_text(text)}) != GRID_OK)
        return grid_task_fail(task, "%s", grid_last_error());
    return where(task, input);
}
GRID_TASK(noted);

TASK(echo)
{
    return grid_task_reply(task, input);
}
GRID_TASK(echo);

/* The sum of the bytes of the data set "d". */
TASK(sum)
{
    struct grid_bytes data = grid_task_data(task, "d");
    unsigned long long total = 0;
    char text[24];
    (void)input;
    if (!data.data)
        return grid_task_fail(task, "d is not attached");
    for (size_t i = 0; i < data.size; i++)
        total += ((const unsigned char *)data.data)[i];
    snprintf(text, sizeof text, "%llu", total);
    return grid_task_reply(task, grid_bytes_text(text));
}
GRID_TASK(sum);

/* Calls `sum` on the node that the input names, or with none submits it. */
TASK(delegate)
{
    struct grid_client *client = grid_task_client(task);
    struct grid_reply *reply = NULL;
    uint64_t job = 0;
    enum grid_status status =
        input.size ? grid_call(client, NAME ".sum", input,
                               &(struct grid_call_options){.node = input.data}, &reply)
                   : grid_submit(client, NAME ".sum", input, NULL, &job);
    if (status == GRID_OK && !reply)
        status = grid_job_wait(client, job, GRID_FOREVER, &reply);
    status = status == GRID_OK ? grid_task_reply(task, grid_reply_bytes(reply))
                               : grid_task_fail(task, "%s", grid_last_error());
    grid_reply_free(reply);
    return status;
}
GRID_TASK(delegate);

TASK(scribble)
{
    *(volatile char *)grid_task_data(task, "d").data = 1;
    return grid_task_reply(task, input);
}
GRID_TASK(scribble);
