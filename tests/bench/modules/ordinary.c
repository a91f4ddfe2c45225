/* A module as people write them: beside its quick tasks it has one that reads a file, another that
 * changes folder, and state from an init hook. None of that may slow the quick ones. */
#include <grid/task.h>

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#ifndef VERSION
#define VERSION "1.0.0"
#endif

GRID_MODULE("ordinary", VERSION);

static enum grid_status set_up(struct grid_task *task, void **state)
{
    (void)task, (void)state;
    return signal(SIGALRM, SIG_IGN) == SIG_ERR ? GRID_ERR_SYSTEM : GRID_OK;
}
GRID_INIT(set_up);

static enum grid_status echo(struct grid_task *task, struct grid_bytes input)
{
    return grid_task_reply(task, input);
}
GRID_TASK(echo);

static double add(double x, double y)
{
    return x + y;
}
GRID_FUNCTION(add, f64, f64, f64);

static int64_t successor(int64_t number)
{
    return number + 1;
}
GRID_FUNCTION(successor, i64, i64);

static int64_t count_lines(const char *folder, const char *name)
{
    FILE *file = chdir(folder) == 0 ? fopen(name, "r") : NULL;
    int64_t count = 0;
    if (!file)
        return -1;
    alarm(10);
    for (int byte; (byte = getc(file)) != EOF;)
        count += byte == '\n';
    fclose(file);
    return count;
}
GRID_FUNCTION(count_lines, i64, str, str);
