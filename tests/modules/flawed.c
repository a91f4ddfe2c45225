/* A version of one module, with whatever flaw or need the build flags give it. */
#include <grid/cache.h>
#include <grid/task.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef NAME
#define NAME "flawed"
#endif
#ifndef VERSION
#define VERSION "2.0.0"
#endif
#ifndef SALT
#define SALT ""
#endif

#ifdef NEWER_SDK
#undef GRID_ABI_VERSION
#define GRID_ABI_VERSION 2
#endif

#ifndef NO_MANIFEST
GRID_MODULE(NAME, VERSION);
#else
struct grid_task *grid_current_task_;
#endif

#ifdef NEED
NEED;
#endif

#ifdef CALLS
int CALLS(void);
#endif

static const char *version(void)
{
#ifdef CALLS
    CALLS();
#endif
    return VERSION SALT;
}
GRID_FUNCTION(version, str);

__attribute__((constructor)) static void construct(void)
{
#ifdef MARK
    fclose(fopen(MARK, "w"));
#endif
#ifdef CRASHES
    abort();
#endif
#ifdef HANGS
    pause();
#endif
}

#ifdef INIT_FAILS
static enum grid_status start(struct grid_task *task, void **state)
{
    (void)state;
    puts("looking for the curve");
    return grid_task_fail(task, "no yield curve");
}
GRID_INIT(start);
#endif

#ifdef LOADS_ITSELF
/* An init hook is given no client, so this one makes its own of the worker's socket. */
enum grid_status grid_host_connect(int fd, void *segments, struct grid_client **client);

static enum grid_status start(struct grid_task *task, void **state)
{
    struct grid_client *client;
    const struct grid_entry *entry;
    (void)task, (void)state;
    enum grid_status status = grid_host_connect(7, NULL, &client);
    return status ? status
                  : grid_cache_get(client, "c", grid_bytes_text(" "),
                                   &(struct grid_get_options){NAME ".version"}, &entry);
}
GRID_INIT(start);
#endif
