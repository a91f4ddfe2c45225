/* Tasks that behave, misbehave and report on their worker. */
#include <grid/client.h>
#include <grid/task.h>

#include <assert.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef NAME
#define NAME "probe"
#endif
#ifndef VERSION
#define VERSION "1.0.0"
#endif

GRID_MODULE(NAME, VERSION);
GRID_NEEDS_MEMORY(300 << 20);
#ifdef STACK
GRID_NEEDS_STACK(STACK);
#endif

#define TASK(name) static enum grid_status name(struct grid_task *task, struct grid_bytes input)

static long number(struct grid_bytes input)
{
    return strtol(input.data, NULL, 10);
}

static void pause_ms(long ms)
{
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

static enum grid_status reply_number(struct grid_task *task, long value)
{
    char text[24];
    snprintf(text, sizeof text, "%ld", value);
    return grid_task_reply(task, grid_bytes_text(text));
}

/* Behaving */

struct state {
    uint64_t init_count, call_count;
};

static enum grid_status start(struct grid_task *task, void **state)
{
    static struct state own;
    (void)task;
    own.init_count++;
    *state = &own;
    return GRID_OK;
}
GRID_INIT(start);

static void finish(void *state)
{
    printf("teardown after %d calls\n", (int)((struct state *)state)->call_count);
#ifdef SLOW_TEARDOWN
    pause_ms(SLOW_TEARDOWN);
#endif
}
GRID_TEARDOWN(finish);

/* 1000 times the inits of this worker, plus its calls of this task. */
static uint64_t count(void)
{
    struct state *state = grid_task_state(grid_task_current());
    return state->init_count * 1000 + ++state->call_count;
}
GRID_FUNCTION(count, u64);
GRID_FUNCTION_AS(count_fresh, count, u64);
GRID_TASK_FLAGS(count_fresh, GRID_FRESH);

static const char *version(void)
{
    return VERSION;
}
GRID_FUNCTION(version, str);

TASK(which)
{
    pause_ms(number(input));
    return grid_task_reply(task, grid_bytes_text(VERSION));
}
GRID_TASK(which);

static const char *describe(int64_t a, uint64_t b, double c, bool d, const char *e)
{
    static char text[200];
    snprintf(text, sizeof text, "%lld|%llu|%g|%d|%s", (long long)a, (unsigned long long)b, c, d, e);
    return text;
}
GRID_FUNCTION(describe, str, i64, u64, f64, bool, str);

static int64_t halve(int64_t value)
{
    if (value % 2 != 0)
        grid_task_fail(grid_task_current(), "%lld is odd", (long long)value);
    return value / 2;
}
GRID_FUNCTION(halve, i64, i64);

TASK(echo)
{
    return grid_task_reply(task, input);
}
GRID_TASK(echo);

TASK(size)
{
    return reply_number(task, (long)input.size);
}
GRID_TASK(size);

TASK(zeros)
{
    void *result = calloc(number(input) + 1, 1);
    enum grid_status status = grid_task_reply(task, grid_bytes_of(result, number(input)));
    free(result);
    return status;
}
GRID_TASK(zeros);

TASK(fail)
{
    return grid_task_fail(task, "%s", (const char *)input.data);
}
GRID_TASK(fail);

/* Sleeps for so many milliseconds, and returns its process id. */
TASK(nap)
{
    pause_ms(number(input));
    return reply_number(task, getpid());
}
GRID_TASK(nap);
GRID_TASK_AS(nap_again, nap, GRID_IDEMPOTENT);
GRID_TASK_AS(nap_briefly, nap);
GRID_TASK_TIMEOUT(nap_briefly, 300);
GRID_TASK_AS(nap_wide, nap);
GRID_TASK_SLOTS(nap_wide, GRID_ALL_SLOTS);

/* The same, but returns when it began and ended, in microseconds. */
TASK(span)
{
    struct timespec begin, end;
    char text[64];
    clock_gettime(CLOCK_MONOTONIC, &begin);
    pause_ms(number(input));
    clock_gettime(CLOCK_MONOTONIC, &end);
    snprintf(text, sizeof text, "%ld %ld", begin.tv_sec * 1000000 + begin.tv_nsec / 1000,
             end.tv_sec * 1000000 + end.tv_nsec / 1000);
    return grid_task_reply(task, grid_bytes_text(text));
}
GRID_TASK(span);
GRID_TASK_AS(span_wide, span);
GRID_TASK_SLOTS(span_wide, GRID_ALL_SLOTS);

/* Says that it has started, then waits to be cancelled. */
TASK(patient)
{
    (void)input;
    grid_task_log(task, "started %d", getpid());
    while (!grid_task_cancelled(task))
        pause_ms(1);
    return grid_task_fail(task, "cancelled");
}
GRID_TASK(patient);

TASK(flagged)
{
    pause_ms(number(input));
    return reply_number(task, grid_task_cancelled(task));
}
GRID_TASK(flagged);

TASK(speak)
{
    const char *word = input.data;
    printf("out %s\n", word);
    fprintf(stderr, "err %s\n", word);
    grid_task_log(task, "log %s", word);
    dprintf(STDOUT_FILENO, "raw %s\n", word);
    printf("unfinished %s;", word);
    return grid_task_reply(task, input);
}
GRID_TASK(speak);

TASK(chatter)
{
    for (long i = 0; i < number(input); i++)
        printf("%099ld\n", i);
    return grid_task_reply(task, input);
}
GRID_TASK(chatter);

TASK(steps)
{
    for (long i = 1; i <= number(input); i++) {
        pause_ms(20);
        grid_task_progress(task, i, number(input));
    }
    return grid_task_reply(task, input);
}
GRID_TASK(steps);

/* The worker has loaded zlib, which has a function of this name too. */
GRID_API uint64_t crc32(void);
__attribute__((noinline)) uint64_t crc32(void)
{
    return 42;
}
GRID_FUNCTION(crc32, u64);

/* Misbehaving. */

static int *volatile nowhere;

__attribute__((noinline)) static void write_nowhere(void)
{
    *nowhere = 1; /* the line of the crash */
}

static long recurse(long depth) /* NOLINT(misc-no-recursion) */
{
    volatile char frame[256] = {(char)depth};
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

static void (*volatile no_function)(void);

__attribute__((noinline)) static void use_large_frame(void)
{
    volatile char frame[16 << 20];
    for (size_t i = sizeof frame; i > 0; i -= 4096)
        frame[i - 1] = 1;
}

static void *crash_in_thread(void *unused)
{
    write_nowhere();
    return unused;
}

static void exhaust_memory(void)
{
    for (;;) {
        char *volatile block = malloc(1 << 20);
        memset(block, 1, 1 << 20); /* NOLINT(clang-analyzer-unix.Malloc) */
    }
}

TASK(die)
{
    const char *how = input.data;
    pthread_t thread;
    if (strcmp(how, "segv") == 0 || (strcmp(how, "mid-line") == 0 && printf("so far") > 0))
        write_nowhere();
    else if (strcmp(how, "null-call") == 0)
        no_function();
    else if (strcmp(how, "large-frame") == 0)
        use_large_frame();
    else if (strcmp(how, "abort") == 0)
        abort();
    else if (strcmp(how, "exit") == 0)
        exit(3);
    else if (strcmp(how, "exit0") == 0)
        _exit(0);
    else if (strcmp(how, "stack") == 0)
        recurse(0);
    else if (strcmp(how, "memory") == 0)
        exhaust_memory();
    else if (strcmp(how, "input") == 0)
        *(volatile char *)input.data = 'x';
    else if (strcmp(how, "thread") == 0 &&
             pthread_create(&thread, NULL, crash_in_thread, NULL) == 0)
        pthread_join(thread, NULL);
    assert(strcmp(how, "assert") != 0);
    printf("ran %s\n", how);
    return grid_task_reply(task, input);
}
GRID_TASK(die);

TASK(stubborn)
{
    sigset_t all;
    (void)input;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    grid_task_log(task, "started %d", getpid());
    for (;;)
        pause_ms(1000);
    return GRID_OK;
}
GRID_TASK(stubborn);

/* Reports how it found the process, and leaves it in a mess. */
TASK(litter)
{
    char folder[4096], text[100];
    snprintf(text, sizeof text, "%d %d %u", fegetround() == FE_TONEAREST,
             getcwd(folder, sizeof folder) && strcmp(folder, grid_task_scratch(task)) == 0,
             alarm(100));
    puts("littering");
    fesetround(FE_UPWARD);
    if (chdir("/") != 0 || (input.size > 0 ? fclose(stdout) : close(STDOUT_FILENO)) != 0)
        return grid_task_fail(task, "cannot litter");
    return grid_task_reply(task, grid_bytes_text(text));
}
GRID_TASK(litter);

/* Writes so many files of 1 MiB, deleted at once if the number is negative. It then stays, unless
 * a point follows the number. */
TASK(hoard)
{
    static const char block[1 << 20];
    for (long i = 0; i < labs(number(input)); i++) {
        char name[32];
        snprintf(name, sizeof name, "file%ld", i);
        FILE *file = fopen(name, "w");
        if (!file || fwrite(block, sizeof block, 1, file) != 1 || fflush(file) != 0)
            return grid_task_fail(task, "cannot write %s", name);
        if (number(input) < 0)
            remove(name);
    }
    if (!strchr(input.data, '.'))
        pause_ms(20000);
    return GRID_OK;
}
GRID_TASK(hoard);

/* Nesting */

/* The input is a task's name, a space, and that task's input. */
TASK(relay)
{
    char name[100];
    struct grid_reply *reply;
    const char *text = input.data;
    size_t name_size = strcspn(text, " ");
    snprintf(name, sizeof name, "%.*s", (int)name_size, text);
    enum grid_status status =
        grid_call(grid_task_client(task), name,
                  grid_bytes_text(text + name_size + (text[name_size] == ' ')), NULL, &reply);
    if (status == GRID_OK)
        status = grid_task_reply(task, grid_reply_bytes(reply));
    grid_reply_free(reply);
    return status;
}
GRID_TASK(relay);

GRID_STUB(call_descend, NAME ".descend", u64, u64);

static uint64_t descend(uint64_t levels)
{
    uint64_t below = 0;
    struct grid_task *task = grid_task_current();
    if (levels > 0 && call_descend(grid_task_client(task), levels - 1, &below) != GRID_OK)
        grid_task_fail(task, "%s", grid_last_error());
    return below + levels;
}
GRID_FUNCTION(descend, u64, u64);

/* Starts a call of `name` for each argument, and adds up the results. */
static uint64_t sum_of_calls(const char *name, const uint64_t *arguments, size_t call_count)
{
    struct grid_task *task = grid_task_current();
    struct grid_future *futures[10] = {0};
    uint64_t sum = 0;
    for (size_t i = 0; i < call_count; i++)
        grid_function_start(grid_task_client(task), name, "uu",
                            &(union grid_scalar){.u64 = arguments[i]}, NULL, &futures[i]);
    for (size_t i = 0; i < call_count; i++) {
        struct grid_reply *reply = NULL;
        union grid_scalar result = {0};
        if (!futures[i] || grid_future_collect(futures[i], &reply) != GRID_OK ||
            grid_reply_scalar(reply, GRID_U64, &result) != GRID_OK)
            grid_task_fail(task, "%s", grid_last_error());
        sum += result.u64;
        grid_reply_free(reply);
    }
    return sum;
}

static uint64_t square(uint64_t value)
{
    return value * value;
}
GRID_FUNCTION(square, u64, u64);

/* The sum of the squares of ten numbers from `first` on. */
static uint64_t fan_out(uint64_t first)
{
    uint64_t arguments[10];
    for (uint64_t i = 0; i < 10; i++)
        arguments[i] = first + i;
    return sum_of_calls(NAME ".square", arguments, 10);
}
GRID_FUNCTION(fan_out, u64, u64);

static uint64_t fibonacci(uint64_t n)
{
    return n < 2 ? n : sum_of_calls(NAME ".fibonacci", (uint64_t[]){n - 1, n - 2}, 2);
}
GRID_FUNCTION(fibonacci, u64, u64);

/* Starts a child that never ends by itself, and returns without it. */
TASK(desert)
{
    struct grid_future *child;
    enum grid_status status =
        grid_call_start(grid_task_client(task), NAME ".patient", input, NULL, &child);
    if (status == GRID_OK)
        grid_future_wait(child, 200);
    return status;
}
GRID_TASK(desert);

/* Waits for a child without ever blocking on it. */
TASK(poll_child)
{
    struct grid_future *child;
    if (grid_call_start(grid_task_client(task), NAME ".echo", input, NULL, &child) != GRID_OK)
        return GRID_ERR_TASK;
    while (!grid_future_wait(child, 0))
        pause_ms(1);
    return grid_future_collect(child, NULL);
}
GRID_TASK(poll_child);
