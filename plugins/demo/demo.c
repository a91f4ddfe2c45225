/* The smallest useful module: one typed function and one bytes task. */
#include <grid/task.h>

GRID_MODULE("demo", "1.0.0");

static double add(double x, double y)
{
    return x + y;
}
GRID_FUNCTION(add, f64, f64, f64);
GRID_TASK_FLAGS(add, GRID_IDEMPOTENT);

static enum grid_status echo(struct grid_task *task, struct grid_bytes input)
{
    if (input.size == 0)
        return grid_task_fail(task, "nothing to echo");
    return grid_task_reply(task, input);
}
GRID_TASK(echo);
