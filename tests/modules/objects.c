/* Tasks on large values, and tasks that use references themselves. */
#include <grid/ref.h>
#include <grid/task.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef NAME
#define NAME "objects"
#endif

GRID_MODULE(NAME, "1.0.0");
GRID_NEEDS_MEMORY(1ULL << 30);

static enum grid_status echo(struct grid_task *task, struct grid_bytes input)
{
    if ((uintptr_t)input.data % 16 != 0 || ((const char *)input.data)[input.size] != 0)
        return grid_task_fail(task, "its input is not aligned, or has no zero after it");
    return grid_task_reply(task, input);
}
GRID_TASK(echo, GRID_IDEMPOTENT);

static double add(double x, double y)
{
    return x + y;
}
GRID_FUNCTION(add, f64, f64, f64);

static double total(struct grid_f64s numbers)
{
    double sum = 0;
    for (size_t i = 0; i < numbers.count; i++)
        sum += numbers.data[i];
    return sum;
}
GRID_FUNCTION(total, f64, f64s);

static double slow_total(struct grid_f64s numbers, uint64_t ms)
{
    fprintf(stderr, "started\n");
    usleep((useconds_t)ms * 1000);
    return total(numbers);
}
GRID_FUNCTION(slow_total, f64, f64s, u64);
GRID_TASK_FLAGS(slow_total, GRID_IDEMPOTENT);

static struct grid_f64s scale(struct grid_f64s numbers, double factor)
{
    double *scaled = grid_alloc(numbers.count * sizeof *scaled);
    for (size_t i = 0; scaled && i < numbers.count; i++)
        scaled[i] = numbers.data[i] * factor;
    return (struct grid_f64s){scaled, numbers.count};
}
GRID_FUNCTION(scale, f64s, f64s, f64);

static struct grid_f64s ramp(uint64_t count)
{
    double *numbers = grid_alloc(count * sizeof *numbers);
    for (size_t i = 0; numbers && i < count; i++)
        numbers[i] = (double)i;
    return (struct grid_f64s){numbers, count};
}
GRID_FUNCTION(ramp, f64s, u64);

static struct grid_ndarray same(struct grid_ndarray array)
{
    return array;
}
GRID_FUNCTION(same, array, array);

static struct grid_value record(struct grid_value value)
{
    return value;
}
GRID_FUNCTION(record, value, value);

static uint64_t lengths(struct grid_bytes bytes, const char *text)
{
    return ((const char *)bytes.data)[bytes.size] == 0 ? bytes.size + strlen(text) : 0;
}
GRID_FUNCTION(lengths, u64, bytes, str);

/* A scratch folder lies in its node's data folder. */
static const char *where(struct grid_f64s numbers)
{
    (void)numbers;
    return grid_task_scratch(grid_task_current());
}
GRID_FUNCTION(where, str, f64s);

static double crash(struct grid_f64s numbers)
{
    fprintf(stderr, "the total is %.0f\n", total(numbers));
    return raise(SIGSEGV);
}
GRID_FUNCTION(crash, f64, f64s);

static double scribble(struct grid_f64s numbers)
{
    char *page = (char *)numbers.data - (uintptr_t)numbers.data % 4096;
    if (mprotect(page, 4096, PROT_READ | PROT_WRITE) == 0)
        fprintf(stderr, "it is writable\n");
    return *(volatile double *)numbers.data -= 1;
}
GRID_FUNCTION(scribble, f64, f64s);

/* A pointer that a task keeps past its end, as a careless library might. */
static const double *kept;

static double keep(struct grid_f64s numbers)
{
    kept = numbers.data;
    return *kept;
}
GRID_FUNCTION(keep, f64, f64s);

static double peek(void)
{
    return *kept;
}
GRID_FUNCTION(peek, f64);

static void check(enum grid_status status)
{
    if (status != GRID_OK)
        grid_task_fail(grid_task_current(), "%s", grid_last_error());
}

/* Scales by two, `count` times over, and returns the last future's result without reading it. */
static struct grid_f64s doubled(struct grid_f64s numbers, uint64_t count)
{
    struct grid_task *task = grid_task_current();
    struct grid_ref *ref;
    check(grid_ref_put(grid_task_client(task), GRID_F64S, &numbers, &ref));
    for (uint64_t i = 0; ref && i < count; i++) {
        struct grid_ref *refs[] = {ref, NULL};
        struct grid_future *future;
        check(grid_function_start(grid_task_client(task), NAME ".scale", "DDf",
                                  (union grid_scalar[]){{0}, {.f64 = 2}},
                                  &(struct grid_call_options){.refs = refs}, &future));
        grid_ref_free(ref);
        check(grid_future_ref(future, &ref));
        grid_future_free(future);
    }
    grid_task_reply_ref(task, ref);
    grid_ref_free(ref);
    return (struct grid_f64s){NULL, 0};
}
GRID_FUNCTION(doubled, f64s, f64s, u64);

/* It leaves its reference to end with it. */
static struct grid_f64s opened(const char *name)
{
    static struct grid_ref *ref;
    grid_ref_free(ref);
    check(grid_ref_open(grid_task_client(grid_task_current()), name, &ref));
    grid_task_reply_ref(grid_task_current(), ref);
    return (struct grid_f64s){NULL, 0};
}
GRID_FUNCTION(opened, f64s, str);

static double total_by_name(const char *name)
{
    struct grid_ref *ref;
    struct grid_reply *reply = NULL;
    struct grid_f64s numbers = {NULL, 0};
    enum grid_status status = grid_ref_open(grid_task_client(grid_task_current()), name, &ref);
    if (status == GRID_OK && (status = grid_ref_get(ref, &reply)) == GRID_OK)
        status = grid_reply_view(reply, GRID_F64S, &numbers);
    check(status);
    double sum = total(numbers);
    grid_reply_free(reply);
    grid_ref_free(ref);
    return sum;
}
GRID_FUNCTION(total_by_name, f64, str);

/* Of a nested call's result. */
static bool publish_ramp(const char *name, uint64_t count)
{
    struct grid_future *future;
    struct grid_ref *ref = NULL;
    enum grid_status status =
        grid_function_start(grid_task_client(grid_task_current()), NAME ".ramp", "Du",
                            &(union grid_scalar){.u64 = count}, NULL, &future);
    if (status == GRID_OK && (status = grid_future_ref(future, &ref)) == GRID_OK)
        status = grid_ref_publish(ref, name, NULL);
    check(status);
    grid_future_free(future);
    grid_ref_free(ref);
    return true;
}
GRID_FUNCTION(publish_ramp, bool, str, u64);

GRID_STUB(call_scale, NAME ".scale", f64s, f64s, f64);

static double nested_total(struct grid_f64s numbers)
{
    struct grid_f64s scaled = {NULL, 0};
    check(call_scale(grid_task_client(grid_task_current()), numbers, 3, &scaled));
    double sum = total(scaled);
    free((void *)scaled.data);
    return sum;
}
GRID_FUNCTION(nested_total, f64, f64s);
