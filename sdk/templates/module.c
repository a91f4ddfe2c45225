#include <grid/task.h>

#include <stdio.h>

/* A push needs a higher version each time. grid run does not. */
GRID_MODULE("@NAME@", "0.1.0");

/* A typed function: grid call @NAME@.square 12 */
static double square(double x)
{
    return x * x;
}
GRID_FUNCTION(square, f64, f64); /* its name, result and arguments: <grid/task.h> has the types */

/* A task from bytes to bytes: grid call @NAME@.greet world */
static enum grid_status greet(struct grid_task *task, struct grid_bytes input)
{
    char text[100];
    if (input.size > 80)
        return grid_task_fail(task, "a name of %zu bytes is too long", input.size);
    snprintf(text, sizeof text, "Hello, %.*s!", (int)input.size, (const char *)input.data);
    return grid_task_reply(task, grid_bytes_text(text));
}
GRID_TASK(greet, GRID_IDEMPOTENT);
