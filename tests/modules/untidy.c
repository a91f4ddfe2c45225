/* Tasks that leave things behind in their worker, and tasks that look for them. */
#define _GNU_SOURCE
#include <grid/client.h>
#include <grid/task.h>

#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

GRID_MODULE("untidy", "1.0.0");

#define IS(name) (strcmp(what, name) == 0)
#define ON(name, ...) \
    if (IS(name))     \
    return (__VA_ARGS__)

static timer_t timer;

static enum grid_status start(struct grid_task *task, void **state)
{
    (void)task, (void)state;
    umask(027);
#ifdef INIT_MIB
    memset(grid_alloc((size_t)INIT_MIB << 20), 1, (size_t)INIT_MIB << 20);
#endif
    mkdir("tables", 0700);
    return close(creat("tables/init", 0600)) || timer_create(CLOCK_MONOTONIC, NULL, &timer)
               ? GRID_ERR_SYSTEM
               : GRID_OK;
}
GRID_INIT(start);

static int64_t pid(void)
{
    return getpid();
}
GRID_FUNCTION(pid, i64);

static enum grid_status echo(struct grid_task *task, struct grid_bytes input)
{
    return grid_task_reply(task, input);
}
GRID_TASK(echo);

static int output_by(const char *way)
{
    static int fd;
    if (fd == 0)
        fd = strcmp(way, "dup") == 0     ? dup(STDOUT_FILENO)
             : strcmp(way, "dup2") == 0  ? dup2(STDERR_FILENO, 100)
             : strcmp(way, "fcntl") == 0 ? fcntl(STDOUT_FILENO, F_DUPFD, 100)
             : strcmp(way, "open") == 0  ? open("/dev/stdout", O_WRONLY)
                                         : STDOUT_FILENO;
    return fd;
}

/* A worker keeps the descriptor of its first task. */
static bool print_by(const char *way, const char *word)
{
    struct iovec line[] = {{(void *)word, strlen(word)}, {(void *)"\n", 1}};
    if (strcmp(way, "pwritev2") == 0)
        return pwritev2(STDOUT_FILENO, line, 2, -1, 0) > 0;
    return writev(output_by(way), line, 2) > 0;
}
GRID_FUNCTION(print_by, bool, str, str);

/* The state of the process */

static int block(int number)
{
    uint64_t mask = 1ULL << (number - 1);
    return (int)syscall(SYS_rt_sigprocmask, SIG_BLOCK, &mask, NULL, sizeof mask);
}

static void *change_folder(void *unused)
{
    return chdir("/usr") == 0 ? unused : &timer;
}

static int in_thread(void *(*run)(void *))
{
    pthread_t thread;
    void *failure = NULL;
    return pthread_create(&thread, NULL, run, NULL) || pthread_join(thread, &failure) || failure;
}

static jmp_buf way_out;

static void jump_out(int number)
{
    longjmp(way_out, number);
}

/* The signal stays blocked, with no system call that says so. */
static int leave_handler(void)
{
    static bool is_handled;
    if (!is_handled)
        is_handled = signal(SIGUSR2, jump_out) != SIG_ERR;
    return setjmp(way_out) ? 0 : raise(SIGUSR2) + 1;
}

static int close_all(void)
{
    for (int fd = 3; fd < 7; fd++)
        close(fd);
    return 0;
}

static int change(const char *what)
{
    const struct itimerval minute = {.it_value.tv_sec = 60};
    volatile double zero = 0;
    ON("nothing", 0);
    ON("chdir", (int)syscall(SYS_chdir, "/usr"));
    ON("fchdir", fchdir(open("/usr/lib", O_RDONLY)));
    ON("thread", in_thread(change_folder));
    ON("umask", umask(0) != 027);
    ON("mask", block(SIGUSR1) || block(SIGSYS));
    ON("pending", block(SIGTERM) || raise(SIGTERM));
    ON("handler", leave_handler());
    ON("alarm", (int)alarm(60));
    ON("itimer", setitimer(ITIMER_PROF, &minute, NULL));
    ON("timer", timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 60}, NULL));
    ON("dup2", dup2(open("/dev/null", O_WRONLY), STDERR_FILENO) < 0);
    ON("freopen", !freopen("/dev/null", "w", stdout) || puts("hidden") < 0);
    ON("close", close(STDIN_FILENO) || close(STDOUT_FILENO));
    ON("close-all", close_all());
    ON("stream", !(stdout = fopen("/dev/null", "w")));
    ON("nonblock", fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK));
    ON("round", fesetround(FE_UPWARD));
    ON("flags", 1 / zero < 0);
    ON("setenv", setenv("TZ", "XYZ-3", 1) || (tzset(), 0));
    ON("clearenv", clearenv());
    ON("limit", setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 1024}));
    return -1;
}

static bool are_streams_usual(void)
{
    int in = dup(STDIN_FILENO), out = dup(STDOUT_FILENO);
    bool is_blocking = !(fcntl(out, F_GETFL) & O_NONBLOCK);
    return close(in) == 0 && close(out) == 0 && is_blocking && sysconf(_SC_OPEN_MAX) > 100;
}

static unsigned read_umask(void)
{
    char line[256];
    unsigned long mask = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "Umask:", 6) == 0)
            mask = strtoul(line + 6, NULL, 8);
    fclose(status);
    return (unsigned)mask;
}

/* Tells how it found the process, by calls that change nothing, and then changes one thing. */
static const char *litter(const char *what)
{
    static char text[200];
    char folder[4096];
    sigset_t mask;
    struct itimerval real, profile;
    struct itimerspec left;
    struct tm epoch;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    getitimer(ITIMER_REAL, &real);
    getitimer(ITIMER_PROF, &profile);
    timer_gettime(timer, &left);
    snprintf(
        text, sizeof text, "%d folder=%d mask=%d timers=%d fds=%d float=%d env=%d umask=%o",
        getpid(), !strcmp(getcwd(folder, sizeof folder), grid_task_scratch(grid_task_current())),
        sigisemptyset(&mask),
        !real.it_value.tv_sec && !profile.it_value.tv_sec && !left.it_value.tv_sec,
        are_streams_usual(), fegetround() == FE_TONEAREST && !fetestexcept(FE_DIVBYZERO),
        getenv("HOME") && localtime_r(&(time_t){0}, &epoch) && strcmp(epoch.tm_zone, "XYZ") != 0,
        read_umask());
    puts("out");
    fputs("err\n", stderr);
    if (change(what) != 0)
        grid_task_fail(grid_task_current(), "cannot change %s: %m", what);
    return text;
}
GRID_FUNCTION(litter, str, str);

/* Signals, as a plain program has them */

static volatile sig_atomic_t opened_count;

static void open_in_handler(int number)
{
    int error = errno;
    (void)number;
    opened_count += close(open("/dev/null", O_RDONLY)) == 0;
    errno = error;
}

static int wait_in(const char *what, const sigset_t *mask)
{
    ON("sigsuspend", sigsuspend(mask));
    ON("ppoll", ppoll(NULL, 0, NULL, mask));
    ON("pselect", pselect(0, NULL, NULL, NULL, NULL, mask));
    ON("epoll_pwait", epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, -1, mask));
    return 0;
}

/* Whether a handler that runs with all else blocked can open a file, and interrupts the wait. */
static bool interrupted(const char *what)
{
    struct sigaction action = {.sa_handler = open_in_handler};
    sigfillset(&action.sa_mask);
    sigaction(SIGALRM, &action, NULL);
    signal(SIGSYS, SIG_DFL);
    sigprocmask(SIG_SETMASK, &action.sa_mask, NULL);
    sigdelset(&action.sa_mask, SIGALRM);
    opened_count = 0;
    ualarm(1000, 0);
    return wait_in(what, &action.sa_mask) == -1 && errno == EINTR && opened_count == 1;
}
GRID_FUNCTION(interrupted, bool, str);

/* How many calls that never wait fail, while a timer's handler runs among them. */
static int64_t failures_under_signals(int64_t signal_count)
{
    int64_t failure_count = 0;
    sigset_t none;
    sigemptyset(&none);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = open_in_handler}, NULL);
    opened_count = 0;
    ualarm(200, 200);
    while (opened_count < signal_count)
        failure_count += close(open("/dev/null", O_RDONLY)) || sigprocmask(SIG_BLOCK, &none, NULL);
    return failure_count;
}
GRID_FUNCTION(failures_under_signals, i64, i64);

/* Files */

static bool write_file(const char *name, int64_t kib)
{
    static const char block[1024];
    FILE *file = *name == '-' ? tmpfile() : fopen(name, "w");
    while (file && kib-- > 0)
        fwrite(block, sizeof block, 1, file);
    return file && (*name == '-' ? fflush(file) : fclose(file)) == 0;
}

/* A name with a dash in front is a nameless file, which stays open. */
static bool leave_file(const char *name, int64_t kib, int64_t stay_ms)
{
    mkdir("folder", 0700);
    return write_file(name, kib) && usleep((useconds_t)stay_ms * 1000) == 0;
}
GRID_FUNCTION(leave_file, bool, str, i64, i64);

static bool has_file(const char *name)
{
    return access(name, F_OK) == 0;
}
GRID_FUNCTION(has_file, bool, str);

/* Threads */

static atomic_bool is_next_task;

static void *misbehave(void *what)
{
    while (!is_next_task)
        if (strstr(what, "sleep"))
            usleep(1000);
    if (strstr(what, "crash"))
        abort();
    puts("from a thread that was left");
    return NULL;
}

static bool leave_thread(const char *what)
{
    pthread_t thread;
    is_next_task = false;
    return pthread_create(&thread, NULL, misbehave, strdup(what)) == 0;
}
GRID_FUNCTION(leave_thread, bool, str);

static bool be_next(void)
{
    is_next_task = true;
    return usleep(100000) == 0;
}
GRID_FUNCTION(be_next, bool);

static void *wait_for_work(void *unused)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    while (pthread_cond_wait(&work, &lock) == 0)
        continue;
    return unused;
}

GRID_STUB(call_pid, "untidy.pid", i64);

static void *end_at_once(void *unused)
{
    return unused;
}

static bool start_least_thread(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN);
    return pthread_create(&thread, &attributes, end_at_once, NULL) == 0 &&
           pthread_join(thread, NULL) == 0;
}
GRID_FUNCTION(start_least_thread, bool);

static int64_t use_threads(const char *what)
{
    pthread_t thread;
    int64_t other;
    bool failed = IS("joined") ? in_thread(change_folder)
                  : IS("pool") ? pthread_create(&thread, NULL, wait_for_work, NULL)
                               : call_pid(grid_task_client(grid_task_current()), &other) != GRID_OK;
    return failed ? -1 : getpid();
}
GRID_FUNCTION(use_threads, i64, str);

/* As thread pools count them, in two ways. */
static int64_t processors(void)
{
    cpu_set_t usable;
    sched_getaffinity(0, sizeof usable, &usable);
    return CPU_COUNT(&usable) == sysconf(_SC_NPROCESSORS_ONLN) ? CPU_COUNT(&usable) : -1;
}
GRID_FUNCTION(processors, i64);
GRID_FUNCTION_AS(processors_wide, processors, i64);
GRID_TASK_SLOTS(processors_wide, GRID_ALL_SLOTS);

/* Memory */

static int64_t touch(int64_t mapped_mib, int64_t touched_mib, bool keeps)
{
    static char *volatile memory;
    memory = malloc((size_t)mapped_mib << 20);
    if (!memory)
        return 0;
    memset(memory, 1, (size_t)touched_mib << 20);
    if (!keeps)
        free(memory);
    return getpid();
}
GRID_FUNCTION(touch, i64, i64, i64, bool);

static void *grow(void *unused)
{
    for (int i = 0; i < 1000; i++)
        touch(1, 1, true);
    pause();
    return unused;
}

/* Each way takes a gigabyte at most, and then stays. */
static bool hoard(const char *what)
{
    pthread_t thread;
    const size_t gib = 1 << 30;
    if (IS("populate") && mmap(NULL, gib, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                               -1, 0) == MAP_FAILED)
        return false;
    if (IS("tables")) { /* reading makes page tables, and no pages */
        volatile char *zeros = mmap(NULL, 500 * gib, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t at = 0; zeros != MAP_FAILED && at < 500 * gib; at += 2 << 20)
            (void)zeros[at];
    }
    for (int i = 0; IS("threads") && i < 1000; i++)
        pthread_create(&thread, NULL, wait_for_work, NULL);
    if (IS("orphan") && pthread_create(&thread, NULL, grow, NULL) == 0)
        syscall(SYS_exit, 0);
    return pause();
}
GRID_FUNCTION(hoard, bool, str);

/* Random numbers */

static const char *draw(void)
{
    static char text[100];
    /* NOLINTNEXTLINE(cert-msc30-c,cert-msc50-cpp) */
    snprintf(text, sizeof text, "%d-%ld %ld-%ld", rand(), random(), lrand48(), mrand48());
    return text;
}
GRID_FUNCTION(draw, str);
