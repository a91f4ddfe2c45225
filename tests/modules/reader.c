/* Tasks that read data sets, some of which remember what they read. Each gives the contents of the
 * data set that its input names, or "-". */
#include <grid/data.h>
#include <grid/job.h>
#include <grid/task.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef NAME
#define NAME "reader00"
#endif

GRID_MODULE(NAME, "1.0.0");

#define TASK(name) static enum grid_status name(struct grid_task *task, struct grid_bytes input)

static struct grid_bytes look(struct grid_task *task, const char *name)
{
    struct grid_bytes data = grid_task_data(task, name);
    return data.data ? data : grid_bytes_text("-");
}

/* For a name of one letter. */
static size_t place_of(struct grid_bytes name)
{
    return *(const unsigned char *)name.data;
}

TASK(now)
{
    return grid_task_reply(task, look(task, input.data));
}
GRID_TASK(now, GRID_DATA_PER_CALL);

/* Looks only the first time, and keeps the pointer. */
TASK(once)
{
    static struct grid_bytes kept[256];
    if (!kept[place_of(input)].data)
        kept[place_of(input)] = look(task, input.data);
    return grid_task_reply(task, kept[place_of(input)]);
}
GRID_TASK(once);

TASK(ask)
{
    struct grid_reply *reply = NULL;
    enum grid_status status = grid_call(grid_task_client(task), NAME ".now", input, NULL, &reply);
    status = status == GRID_OK ? grid_task_reply(task, grid_reply_bytes(reply)) : status;
    grid_reply_free(reply);
    return status;
}
GRID_TASK(ask, GRID_DATA_PER_CALL);

/* Never looks itself, and keeps a nested call's answer. */
TASK(ask_once)
{
    static char kept[256][32];
    char *answer = kept[place_of(input)];
    struct grid_reply *reply = NULL;
    if (!*answer && grid_call(grid_task_client(task), NAME ".now", input, NULL, &reply) == GRID_OK)
        snprintf(answer, sizeof *kept, "%s", (const char *)grid_reply_bytes(reply).data);
    grid_reply_free(reply);
    return grid_task_reply(task, grid_bytes_text(answer));
}
GRID_TASK(ask_once);

void grid_host_enter(struct grid_client *client, uint64_t entry);

/* Submits as the worker's first task, whose request could reach the node this late. */
TASK(submit_late)
{
    uint64_t job;
    grid_host_enter(grid_task_client(task), 1);
    return grid_submit(grid_task_client(task), NAME ".now", input, NULL, &job);
}
GRID_TASK(submit_late, GRID_DATA_PER_CALL);

#ifdef MODEL
static enum grid_status load(struct grid_task *task, void **state)
{
    static struct grid_bytes model;
    model = look(task, "m");
    *state = &model;
    return GRID_OK;
}
GRID_INIT(load);

TASK(model)
{
    (void)input;
    return grid_task_reply(task, *(const struct grid_bytes *)grid_task_state(task));
}
GRID_TASK(model, GRID_DATA_PER_CALL);
#endif

/* Keeps so many MiB more, and gives its process id. */
static uint64_t grow(uint64_t mib)
{
    static volatile char *block;
    block = malloc((mib << 20) + 1);
    for (size_t at = 0; block && at < mib << 20; at += 4096)
        block[at] = 1;
    return (uint64_t)getpid();
}
GRID_FUNCTION(grow, u64, u64);

TASK(leak_files)
{
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    return grid_task_reply(task, input);
}
GRID_TASK(leak_files);

/* Puts `size` bytes of one value, and gives the pinned name. */
static const char *publish(const char *name, uint64_t size, uint64_t value)
{
    static char pinned[GRID_PINNED_DATA_SIZE];
    struct grid_task *task = grid_task_current();
    void *contents = grid_alloc(size);
    if (contents && grid_data_put_bytes(grid_task_client(task), name,
                                        grid_bytes_of(memset(contents, (int)value, size), size),
                                        pinned) != GRID_OK)
        grid_task_fail(task, "%s", grid_last_error());
    return pinned;
}
GRID_FUNCTION(publish, str, str, u64, u64);
