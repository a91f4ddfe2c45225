/* grid-worker: the one program that loads modules. Nodes and the CLI start it; users do not. */
#include <grid/host.h>

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/process.h"
#include "confine.h"
#include "crash_handler.h"
#include "data.h"
#include "host.h"
#include "objects.h"
#include "reexec.h"
#include "reset.h"
#include "ring/blame.h"
#include "standalone.h"
#include "symbolize.h"

#define MODULE_PATH "/proc/self/fd/3"
_Static_assert(GRID_FD_MODULE == 3, "the path names the module's descriptor");

static struct grid_host served = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .segments = {PTHREAD_MUTEX_INITIALIZER, GRID_FD_FILES, -1}};

static bool repair(const void *address)
{
    return grid_inputs_make_writable(&served, address);
}

static enum grid_status connect_to_node(struct grid_host *host)
{
    return grid_host_connect(GRID_FD_CLIENT, &host->segments, &host->client);
}

/* None of the module's code runs here. */
static enum grid_status prepare(struct grid_host *host, const struct grid_launch *launch)
{
    GRID_TRY(grid_loaded_module_open(&host->loaded, GRID_FD_MODULE));
    GRID_TRY(grid_restart_for(&host->loaded));
    setvbuf(stdout, NULL, _IOLBF, 0); /* so that a caller sees each line as it comes */
    host->output_fd = dup2(STDERR_FILENO, GRID_FD_RING); /* which is mapped by now */
    host->scratch = launch->scratch;
    host->slots = (unsigned)launch->slots;
    host->checks_linking = launch->checks_linking;
    host->connect = connect_to_node;
    host->ring.on_idle = grid_objects_on_idle;
    grid_trap_set(&host->ring.control->crash, MODULE_PATH, NULL);
    grid_trap_set_repair(repair);
    return grid_confine(launch, &host->ring.control->denials);
}

static enum grid_status start(struct grid_host *host, struct grid_baseline *baseline,
                              const struct grid_launch *launch)
{
    errno = 0;
    enum grid_status status = prepare(host, launch);
    if (status == GRID_ERR_FULL || (status != GRID_OK && grid_error_is_shortage(errno)))
        host->ring.control->shortage = errno;
    GRID_TRY(status);
    GRID_TRY(grid_host_start(host, MODULE_PATH));
    return grid_tidy_init(baseline, launch, &host->thread_pools);
}

/* A result does not wait for the tidying, and the next entry is not claimed until that is done.
 * Returns whether the worker is fit for another. */
static bool run_task(struct grid_host *host, struct grid_baseline *baseline,
                     const struct grid_launch *launch, struct grid_order order)
{
    if (grid_data_follow(host->ring.control, launch, &host->segments) != GRID_OK) {
        grid_ring_unclaim(&host->ring); /* a new worker runs it, or says why it cannot */
        return false;
    }
    grid_tidy_before(baseline, order.caller);
    grid_host_run(host, order);
    return !host->has_run_short && grid_tidy_after(baseline);
}

static void run_tasks(struct grid_host *host, struct grid_baseline *baseline,
                      const struct grid_launch *launch)
{
    for (struct grid_order order; grid_ring_next(&host->ring, &order);) {
        if (!run_task(host, baseline, launch, order)) {
            host->ring.control->retiring = 1;
            grid_ring_wake_node(&host->ring);
            return;
        }
    }
}

static int serve(const struct grid_launch *launch)
{
    static struct grid_baseline baseline;
    if (grid_ring_attach(&served.ring, GRID_FD_RING, GRID_FD_WAKE) != GRID_OK) {
        fprintf(stderr, "grid-worker: %s\n", grid_last_error());
        return 1;
    }

    struct grid_ring_control *control = served.ring.control;
    control->phase = GRID_RING_LOADING;
    if (start(&served, &baseline, launch) != GRID_OK) {
        snprintf(control->failure, sizeof control->failure, "%s", grid_last_error());
        control->phase = GRID_RING_FAILED;
        fflush(stdout);
        _exit(1);
    }
    grid_host_assign_output(&served, 0);
    control->phase = GRID_RING_SERVING;
    grid_ring_wake_node(&served.ring);

    run_tasks(&served, &baseline, launch);
    grid_trap_clear();
    grid_host_tear_down(&served);
    return 0;
}

/* Debug information is a module's own data, so it is read under the same confinement. */
static int explain(const struct grid_launch *launch, const struct grid_arguments *frames)
{
    static struct grid_loaded_module loaded;
    static struct grid_denials denials;
    if (grid_loaded_module_open(&loaded, GRID_FD_MODULE) != GRID_OK ||
        grid_confine(launch, &denials) != GRID_OK)
        return 1;
    grid_explain(GRID_FD_MODULE, frames->items, frames->count, STDOUT_FILENO);
    return 0;
}

/* The libraries are still open from the program that crashed. */
static int explain_local(char **words, size_t count)
{
    grid_explain(open(words[0], O_RDONLY), words + 1, count - 1, STDERR_FILENO);
    fputc('\n', stderr);
    return grid_exit_code(GRID_ERR_CRASHED);
}

static void *do_nothing(void *unused)
{
    return unused;
}

/* A node asks whether the machine has room for a worker, and for its client's thread. */
static int check(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, do_nothing, NULL) != 0 || pthread_join(thread, NULL) != 0;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "check") == 0)
        return check();

    static struct grid_argv original; /* as parsing rearranges argv */
    for (int i = 0; i < argc; i++)
        grid_argv_add(&original, "%s", argv[i]);
    grid_program_arguments = grid_argv_array(&original);

    const char *mode = argc > 2 ? argv[1] : "";
    size_t count = argc > 2 ? (size_t)argc - 2 : 0;
    if (strcmp(mode, "local") == 0 && count >= 2)
        return grid_run_local(argv + 2, count);
    if (strcmp(mode, "replay") == 0 && count == 5)
        return grid_replay_local(argv + 2);
    if (strcmp(mode, "explain-local") == 0)
        return explain_local(argv + 2, count);

    static struct grid_launch launch;
    const struct grid_option_set sets[] = {{grid_launch_options, &launch}, {0}};
    struct grid_arguments arguments;
    if (count > 0 && grid_options_parse(sets, argv + 2, count, &arguments) == GRID_OK) {
        if (strcmp(mode, "serve") == 0)
            return serve(&launch);
        if (strcmp(mode, "explain") == 0)
            return explain(&launch, &arguments);
    }
    fprintf(stderr, "grid-worker is started by gridd. To run a task by hand: grid run --local\n");
    return GRID_EXIT_USAGE;
}
