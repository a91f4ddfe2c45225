/* Tasks that are called in turn: over many data sets, over many copies of this module, or by each
 * other. The benchmark makes those copies by writing over the digits in its name. */
#include <grid/client.h>
#include <grid/task.h>

#include <stdlib.h>

GRID_MODULE("turns0000", "1.0.0");

/* Gives the start of the data set that its input names. */
static enum grid_status peek(struct grid_task *task, struct grid_bytes input)
{
    struct grid_bytes data = grid_task_data(task, input.data);
    return grid_task_reply(task, grid_bytes_of(data.data, data.data ? input.size : 0));
}
GRID_TASK(peek);
GRID_TASK_AS(peek_per_call, peek, GRID_DATA_PER_CALL);

static enum grid_status echo(struct grid_task *task, struct grid_bytes input)
{
    return grid_task_reply(task, input);
}
GRID_TASK(echo);

/* Calls `echo` as many times as its input says, one at a time, and gives that input back. */
static enum grid_status nest(struct grid_task *task, struct grid_bytes input)
{
    for (long left = strtol(input.data, NULL, 10); left > 0; left--) {
        struct grid_reply *reply;
        enum grid_status status =
            grid_call(grid_task_client(task), "turns0000.echo", input, NULL, &reply);
        if (status != GRID_OK)
            return status;
        grid_reply_free(reply);
    }
    return grid_task_reply(task, input);
}
GRID_TASK(nest);
