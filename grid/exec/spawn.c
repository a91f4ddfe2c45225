/* Starting grid-worker, and waiting for it. Always from the loop's thread, because a worker dies
 * with the thread that started it. */
#include "internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sanitizer.h"
#include "ring/launch.h"

/* Nothing of the node's environment passes, since it may hold secrets. */
void grid_child_make_environment(struct grid_argv *environment, const char *scratch)
{
    grid_argv_add(environment, "PATH=/usr/local/bin:/usr/bin:/bin");
    grid_argv_add(environment, "GFORTRAN_UNBUFFERED_PRECONNECTED=y");
    if (scratch) {
        grid_argv_add(environment, "TMPDIR=%s", scratch);
        grid_argv_add(environment, "HOME=%s", scratch);
    }
    if (GRID_SANITIZED) {
        grid_argv_add(environment,
                      "ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:handle_segv=0");
        grid_argv_add(environment, "TSAN_OPTIONS=halt_on_error=1:handle_segv=0");
    }
}

static void begin_arguments(struct grid_argv *arguments, const struct grid_exec_settings *settings,
                            const char *mode, struct grid_launch *launch)
{
    launch->parent = (uint64_t)getpid();
    launch->no_sandbox = settings->no_sandbox;
    grid_argv_add(arguments, "%s", settings->worker_path);
    grid_argv_add(arguments, "%s", mode);
    grid_options_write((struct grid_option_set){grid_launch_options, launch}, arguments);
}

/* Frees the arguments. */
static enum grid_status start(struct grid_worker *worker, struct grid_argv *arguments,
                              const char *scratch, const int *extra_fds, size_t extra_count,
                              grid_poller_callback *on_exit)
{
    struct grid_child *child = &worker->child;
    struct grid_argv environment = {0};
    int output[2] = {-1, -1};
    enum grid_status status =
        pipe2(output, O_CLOEXEC) == 0 && fcntl(output[0], F_SETFL, O_NONBLOCK) == 0
            ? GRID_OK
            : grid_fail_errno("cannot make a pipe");
    int fds[GRID_FD_COUNT] = {-1, output[1], output[1]};
    memcpy(fds + GRID_FD_MODULE, extra_fds, extra_count * sizeof *fds);
    grid_child_make_environment(&environment, scratch);
    child->output_fd = output[0];
    if (status == GRID_OK)
        status = grid_spawn(&(struct grid_spawn){arguments, &environment, fds,
                                                 GRID_FD_MODULE + extra_count, .detached = true},
                            &child->pid);
    grid_fd_close(&output[1]);
    grid_argv_fini(&environment);
    grid_argv_fini(arguments);
    GRID_TRY(status);

    child->pid_fd = pidfd_open(child->pid, 0);
    if (child->pid_fd < 0)
        return grid_fail_errno("cannot watch a worker");
    return grid_poller_new(worker->pool->exec->loop, child->pid_fd, on_exit, worker,
                           &child->exit_poller);
}

/* Libraries map far more than they touch, OpenBLAS 128 MiB for each thread. This only makes an
 * absurd request fail at once, however the kernel is set to overcommit. */
static uint64_t mappable_size(const struct grid_worker *worker)
{
    return grid_pool_memory(worker->pool) + ((64ULL + worker->slots) << 30);
}

/* The page tables of these count towards its cap, at one part in 512. */
static uint64_t spare_data_size(const struct grid_worker *worker)
{
    return 16 * grid_pool_memory(worker->pool);
}

/* A pool that is not listed yet is being pushed. */
enum grid_status grid_child_start_worker(struct grid_worker *worker, const int *fds,
                                         const char *scratch, grid_poller_callback *on_exit)
{
    const struct grid_exec_settings *settings = worker->pool->exec->settings;
    const struct grid_manifest *manifest = &worker->pool->manifest;
    struct grid_launch launch = {.network = manifest->network,
                                 .checks_linking = worker->pool->serial == 0,
                                 .slots = worker->slots,
                                 .mapped_size = mappable_size(worker),
                                 .data =
                                     worker->pool->data.text[0] ? worker->pool->data.text : NULL,
                                 .blobs = settings->blob_folder,
                                 .spare_data_size = spare_data_size(worker),
                                 .scratch = scratch,
                                 .scratch_size = settings->scratch_size,
                                 .reads = manifest->reads,
                                 .writes = manifest->writes,
                                 .read_grants = settings->read_grants,
                                 .write_grants = settings->write_grants};
    struct grid_argv arguments = {0};
    begin_arguments(&arguments, settings, "serve", &launch);
    grid_argv_add(&arguments, "%s@%s", manifest->name, manifest->version); /* for ps */
    return start(worker, &arguments, scratch, fds, GRID_FD_COUNT - GRID_FD_MODULE, on_exit);
}

enum grid_status grid_child_start_explainer(struct grid_worker *worker,
                                            const struct grid_crash *crash,
                                            grid_poller_callback *on_exit)
{
    const struct grid_exec_settings *settings = worker->pool->exec->settings;
    struct grid_argv arguments = {0};
    begin_arguments(&arguments, settings, "explain",
                    &(struct grid_launch){.mapped_size = settings->memory});
    for (size_t i = 0; i < GRID_MIN(crash->frame_count, GRID_CRASH_FRAMES_MAX); i++)
        grid_argv_add(&arguments, "%" PRIx64, crash->frames[i]);
    return start(worker, &arguments, NULL, &worker->pool->fd, 1, on_exit);
}

/* The whole group, for what an unconfined task may have started. */
void grid_child_kill(const struct grid_child *child)
{
    if (child->pid > 0)
        kill(-child->pid, SIGKILL);
}

bool grid_child_is_stopped(const struct grid_child *child)
{
    siginfo_t change = {0};
    waitid(P_PID, (id_t)child->pid, &change, WSTOPPED | WNOHANG | WNOWAIT);
    return change.si_pid != 0;
}

bool grid_child_reap(struct grid_child *child, siginfo_t *end)
{
    *end = (siginfo_t){0};
    if (waitid(P_PID, (id_t)child->pid, end, WEXITED | WNOHANG) == 0 && end->si_pid == 0)
        return false;
    child->pid = 0;
    return true;
}

void grid_child_close(struct grid_child *child)
{
    if (child->pid > 0) { /* it started, and could not be watched */
        grid_child_kill(child);
        waitpid(child->pid, NULL, 0);
        child->pid = 0;
    }
    grid_poller_close(&child->exit_poller);
    grid_fd_close(&child->pid_fd);
    grid_fd_close(&child->output_fd);
}
