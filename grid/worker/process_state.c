#include "process_state.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "ids.h"
#include "intercept.h"
#include "registers.h"

enum { FIRST_COPY_FD = 200 }; /* past those of the libraries that a module carries */

/* Timers are named by the kernel's ids, which libc's differ from. */
static void list_running_timers(struct grid_buffer *ids)
{
    FILE *list = fopen("/proc/self/timers", "re");
    if (!list)
        return;
    for (char line[128]; fgets(line, sizeof line, list);) {
        struct itimerspec left;
        int id = strncmp(line, "ID:", 3) == 0 ? (int)strtol(line + 3, NULL, 10) : -1;
        if (id >= 0 && syscall(SYS_timer_gettime, id, &left) == 0 &&
            (left.it_value.tv_sec || left.it_value.tv_nsec))
            grid_ids_add(ids, id);
    }
    fclose(list);
}

static void save_environment(struct grid_buffer *pointers)
{
    for (char **entry = environ; entry && *entry; entry++)
        grid_buffer_append(pointers, grid_bytes_of(entry, sizeof *entry));
    grid_buffer_append(pointers, grid_bytes_of(&(char *){NULL}, sizeof(char *)));
}

enum grid_status grid_process_save(struct grid_process *process)
{
    feclearexcept(FE_ALL_EXCEPT);
    fegetmode(&process->float_mode);
    process->float_bits = read_float_state().mode;
    save_environment(&process->environment);
    process->out = stdout;
    process->err = stderr;
    umask(process->umask = umask(0));
    pthread_sigmask(SIG_SETMASK, NULL, &process->signal_mask);
    sigaltstack(NULL, &process->signal_stack);
    list_running_timers(&process->timers);
    for (int i = 0; i < RLIM_NLIMITS; i++)
        getrlimit(i, &process->limits[i]);
    sched_getaffinity(0, sizeof process->affinity, &process->affinity);
    process->priority = getpriority(PRIO_PROCESS, 0);
    for (int fd = 0; fd < GRID_STANDARD_FD_COUNT; fd++) {
        /* Were it trapped, this call would pass for the task's. */
        struct grid_syscall copy = {SYS_fcntl, {fd, F_DUPFD_CLOEXEC, FIRST_COPY_FD}};
        process->fds[fd].copy = (int)grid_syscall_make(&copy);
        process->fds[fd].flags = fcntl(fd, F_GETFL);
    }
    if (!getcwd(process->folder.text, sizeof process->folder.text))
        return grid_fail_errno("it has no working directory");
    return grid_buffer_status(&process->environment);
}

static bool is_environment(char *const *saved)
{
    if (!environ)
        return !*saved;
    size_t i = 0;
    while (saved[i] && saved[i] == environ[i])
        i++;
    return saved[i] == environ[i];
}

static void restore_environment(char *const *saved)
{
    clearenv();
    while (*saved)
        putenv(*saved++);
    tzset();
}

bool grid_process_restore_floats(const struct grid_process *process)
{
    struct float_state found = read_float_state();
    if (found.flags)
        feclearexcept(FE_ALL_EXCEPT);
    if (found.mode != process->float_bits)
        fesetmode(&process->float_mode);
    return found.mode != process->float_bits;
}

void grid_process_restore_memory(const struct grid_process *process)
{
    char *const *environment = (void *)process->environment.memory;
    if (!is_environment(environment))
        restore_environment(environment);
    stdout = process->out;
    stderr = process->err;
}

static void stop_timers(const struct grid_process *process)
{
    static const int kinds[] = {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF};
    for (size_t i = 0; i < GRID_COUNT(kinds); i++)
        setitimer(kinds[i], &(struct itimerval){0}, NULL);
    struct grid_buffer running = {0};
    list_running_timers(&running);
    for (size_t i = 0; i < grid_ids_count(&running); i++)
        if (!grid_ids_have(&process->timers, grid_ids_at(&running, i)))
            syscall(SYS_timer_settime, grid_ids_at(&running, i), 0, &(struct itimerspec){0}, NULL);
    grid_buffer_fini(&running);
}

/* A signal that the task held back is its own, and is dropped. */
static void restore_signals(const struct grid_process *process)
{
    sigset_t pending;
    while (sigpending(&pending) == 0 && !sigisemptyset(&pending) &&
           sigtimedwait(&pending, NULL, &(struct timespec){0}) > 0)
        continue;
    sigaltstack(&process->signal_stack, NULL);
    pthread_sigmask(SIG_SETMASK, &process->signal_mask, NULL);
}

/* What the task printed goes where it had pointed. A stream that it closed cannot be opened again
 * in place. */
static bool restore_streams(const struct grid_process *process)
{
    FILE *const streams[] = {stdin, stdout, stderr};
    static char line[BUFSIZ];
    for (int fd = 0; fd < GRID_STANDARD_FD_COUNT; fd++) {
        if (process->fds[fd].flags < 0) /* the init hook closed it */
            continue;
        if (fileno(streams[fd]) < 0)
            return false;
        fflush(streams[fd]);
        if (dup2(process->fds[fd].copy, fd) < 0 || fcntl(fd, F_SETFL, process->fds[fd].flags) != 0)
            return false;
        clearerr(streams[fd]);
    }
    setvbuf(stdout, line, _IOLBF, sizeof line); /* which freopen forgets */
    setvbuf(stderr, NULL, _IONBF, 0);
    return true;
}

/* The affinity cannot be set if the node has since been moved to other processors. */
static bool restore_limits(const struct grid_process *process)
{
    sched_setaffinity(0, sizeof process->affinity, &process->affinity);
    for (int i = 0; i < RLIM_NLIMITS; i++)
        if (setrlimit(i, &process->limits[i]) != 0)
            return false;
    return setpriority(PRIO_PROCESS, 0, process->priority) == 0;
}

bool grid_process_restore(const struct grid_process *process, unsigned changes)
{
    if (changes & GRID_CHANGED_TIMERS)
        stop_timers(process);
    if (changes & GRID_CHANGED_SIGNALS)
        restore_signals(process);
    if ((changes & GRID_CHANGED_LIMITS) && !restore_limits(process))
        return false;
    if (changes & GRID_CHANGED_FOLDER) {
        umask(process->umask);
        if (chdir(process->folder.text) != 0)
            return false;
    }
    return !(changes & GRID_CHANGED_STREAMS) || restore_streams(process);
}
