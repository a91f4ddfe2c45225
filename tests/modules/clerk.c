/* Tasks that use queues and jobs themselves. */
#include <grid/job.h>
#include <grid/task.h>

GRID_MODULE("clerk", "1.0.0");

/* Fails for a while: until the channel that it is given has a message. */
static enum grid_status needy(struct grid_task *task, struct grid_bytes channel)
{
    struct grid_message *message;
    if (grid_queue_take(grid_task_client(task), channel.data, NULL, &message) != GRID_OK)
        return grid_task_retry(task, "nothing yet");
    grid_task_reply(task, message->body);
    return grid_message_ack(message);
}
GRID_TASK(needy);

/* Puts its input on the channel "trail", which shows the order of runs and how many there were. */
static enum grid_status mark(struct grid_task *task, struct grid_bytes input)
{
    grid_task_reply(task, input);
    return grid_queue_put(grid_task_client(task), "trail", &(struct grid_message){.body = input});
}
GRID_TASK(mark);
GRID_TASK_AS(mark_too, mark);

/* Counts the leaves of a binary tree of jobs, each of which waits for its two children. */
static uint64_t tree(uint64_t depth)
{
    struct grid_task *task = grid_task_current();
    struct grid_client *client = grid_task_client(task);
    uint64_t ids[2], sum = depth == 0;
    for (int i = 0; i < 2 && depth > 0; i++)
        if (grid_submit_function(client, "clerk.tree", "uu", &(union grid_scalar){.u64 = depth - 1},
                                 NULL, &ids[i]) != GRID_OK)
            return grid_task_fail(task, "%s", grid_last_error());
    for (int i = 0; i < 2 && depth > 0; i++) {
        struct grid_reply *reply;
        union grid_scalar leaves;
        if (grid_job_wait(client, ids[i], GRID_FOREVER, &reply) != GRID_OK ||
            grid_reply_scalar(reply, GRID_U64, &leaves) != GRID_OK)
            return grid_task_fail(task, "%s", grid_last_error());
        sum += leaves.u64;
        grid_reply_free(reply);
    }
    return sum;
}
GRID_FUNCTION(tree, u64, u64);
