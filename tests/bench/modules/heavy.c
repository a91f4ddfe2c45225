/* The tasks of a client that asks for much. */
#include <grid/client.h>
#include <grid/task.h>

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../../modules/nested_map.h"

GRID_MODULE("heavy", "1.0.0");

enum { RESULT_SIZE = 1 << 20, ITEM_NS = 200000 };

static enum grid_status mebibyte(struct grid_task *task, struct grid_bytes input)
{
    static char result[RESULT_SIZE];
    memset(result, (int)input.size, sizeof result);
    return grid_task_reply(task, grid_bytes_of(result, sizeof result));
}
GRID_TASK(mebibyte);

/* Gives as many zeros as its input says. */
static enum grid_status zeros(struct grid_task *task, struct grid_bytes input)
{
    static char result[GRID_BODY_MAX];
    return grid_task_reply(task, grid_bytes_of(result, strtoul(input.data, NULL, 10)));
}
GRID_TASK(zeros);

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static enum grid_status spin(struct grid_task *task, struct grid_bytes input)
{
    for (int64_t end = now_ns() + ITEM_NS; now_ns() < end;)
        continue;
    return grid_task_reply(task, input);
}
GRID_TASK(spin);

/* Maps `spin` over as many items as its input says, and gives that input back. */
static enum grid_status fan_out(struct grid_task *task, struct grid_bytes input)
{
    enum grid_status status = map_within(task, "heavy.spin", input, strtol(input.data, NULL, 10));
    return status == GRID_OK ? grid_task_reply(task, input) : status;
}
GRID_TASK(fan_out);
