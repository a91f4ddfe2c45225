/* A version of one module, with whatever flaw or need the build flags give it. */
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
