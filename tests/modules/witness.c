/* The task of the fault runs. It notes each run in a file, out of the grid's reach, with a random
 * mark that its result carries too. */
#include <grid/task.h>

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#ifndef FOLDER
#define FOLDER "/witness"
#endif

GRID_MODULE("witness", "1.0.0");
GRID_NEEDS_WRITE(FOLDER);

enum { MARK_DIGITS = 10, SLOW_ONE_IN = 40, SLOW_US = 20000 };

/* The input is a payload whose mark is zero: see tests/faults/clients/actor.h. */
static enum grid_status run(struct grid_task *task, struct grid_bytes input)
{
    uint32_t mark = 0;
    uint64_t value = strtoull((const char *)input.data + MARK_DIGITS, NULL, 10);
    int runs = open(FOLDER "/runs", O_WRONLY | O_APPEND);
    if (runs < 0 || getrandom(&mark, sizeof mark, 0) < 0 ||
        dprintf(runs, "%" PRIu64 " %" PRIu32 "\n", value, mark) < 0)
        abort();
    close(runs);
    if (mark % SLOW_ONE_IN == 0) /* so that faults find tasks under way */
        usleep(SLOW_US);
    char *result = grid_alloc(input.size + 1);
    if (!result)
        return GRID_ERR_NO_MEMORY;
    snprintf(result, input.size + 1, "%0*" PRIu32 "%s", MARK_DIGITS, mark,
             (const char *)input.data + MARK_DIGITS);
    return grid_task_reply(task, grid_bytes_of(result, input.size));
}
GRID_TASK(run);
