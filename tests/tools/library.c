/* libgrid against a real node that has the probe module. tests/e2e starts the node and runs this.
 */
#include <grid/admin.h>
#include <grid/client.h>

#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "suite.h"

GRID_STUB(describe, "probe.describe", str, i64, u64, f64, bool, str);
GRID_STUB(square, "probe.square", u64, u64);
GRID_STUB(version, "probe.version", str);
GRID_STUB(square_as_f64, "probe.square", f64, f64);
GRID_STUB(echo_as_function, "probe.echo", str, str);

static struct grid_future *start(const char *task, const char *input,
                                 const struct grid_call_options *options)
{
    struct grid_future *future;
    assert_ok(grid_call_start(client, task, grid_bytes_text(input), options, &future));
    return future;
}

static void expect(struct grid_future *future, const char *result)
{
    struct grid_reply *reply;
    assert_ok(grid_future_collect(future, &reply));
    assert_bytes(grid_reply_bytes(reply), result);
    grid_reply_free(reply);
}

TEST(stubs_carry_every_type)
{
    char *text;
    assert_ok(describe(client, INT64_MIN, UINT64_MAX, -0.5, true, "a b", &text));
    assert_string_equal(text, "-9223372036854775808|18446744073709551615|-0.5|1|a b");
    free(text);
    assert_ok(version(client, &text));
    assert_string_equal(text, "1.0.0");
    free(text);
}

TEST(a_signature_that_differs_from_the_manifest_is_an_error)
{
    double real = 7;
    char *text = NULL;
    assert_fails(square_as_f64(client, 3, &real), GRID_ERR_INVALID, "(u64) -> u64");
    assert_true(real == 7);
    assert_fails(echo_as_function(client, "x", &text), GRID_ERR_INVALID, "bytes -> bytes");
    assert_fails(grid_call(client, "probe.square", grid_bytes_text("3"), NULL, NULL),
                 GRID_ERR_INVALID, "GRID_STUB");
}

TEST(any_bytes_come_back_unchanged)
{
    static uint8_t input[3 << 20];
    random_fill(input, sizeof input);
    for (size_t size = 0; size < sizeof input; size += 1 + random_below(size + 1)) {
        struct grid_reply *reply;
        assert_ok(grid_call(client, "probe.echo", grid_bytes_of(input, size), NULL, &reply));
        struct grid_bytes output = grid_reply_bytes(reply);
        assert_int_equal(output.size, size);
        assert_true(memcmp(output.data, input, size) == 0 &&
                    ((const char *)output.data)[size] == '\0');
        grid_reply_free(reply);
    }
}

TEST(a_call_after_one_that_timed_out_gets_its_own_reply)
{
    struct grid_reply *reply;
    for (int i = 0; i < 20; i++) {
        struct grid_call_options hurried = {.timeout_ms = 1 + random_below(10)};
        assert_fails(grid_call(client, "probe.patient", grid_bytes_text(""), &hurried, &reply),
                     GRID_ERR_TIMEOUT, "timed out");
        assert_null(reply);
        expect(start("probe.echo", "mine", NULL), "mine");
    }
}

TEST(futures_can_be_collected_in_any_order)
{
    enum { COUNT = 5000 };
    static struct grid_future *futures[COUNT];
    char text[16];
    for (int i = 0; i < COUNT; i++) {
        snprintf(text, sizeof text, "%d", i);
        futures[i] = start("probe.echo", text, NULL);
    }
    for (int step = 0, i = 0; step < COUNT; step++, i = (i + 2003) % COUNT) {
        snprintf(text, sizeof text, "%d", i);
        expect(futures[i], text);
    }
}

/* Whichever wins, the next task must not see the flag. */
TEST(a_cancel_never_hits_another_call)
{
    int cancelled_count = 0;
    for (int i = 0; i < 300; i++) {
        struct grid_future *victim = start("probe.flagged", i % 2 ? "0" : "2", NULL);
        struct grid_future *next = start("probe.flagged", "1", NULL);
        grid_future_wait(victim, (int)random_below(2));
        grid_future_cancel(victim);
        struct grid_reply *reply;
        enum grid_status status = grid_future_collect(victim, &reply);
        assert_true(status == GRID_OK || status == GRID_ERR_CANCELLED);
        if (status == GRID_OK)
            assert_bytes(grid_reply_bytes(reply), "0");
        cancelled_count += status == GRID_ERR_CANCELLED;
        grid_reply_free(reply);
        expect(next, "0");
    }
    assert_true(cancelled_count > 0);
}

static void *call_squares(void *wrong_count)
{
    for (uint64_t i = 0; i < 2000; i++) {
        uint64_t value = i + (uint64_t)gettid() % 1000, result = 0;
        if (square(client, value, &result) != GRID_OK || result != value * value)
            ++*(atomic_int *)wrong_count;
    }
    return NULL;
}

TEST(many_threads_share_one_client)
{
    pthread_t threads[8];
    atomic_int wrong_count = 0;
    for (size_t i = 0; i < 8; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_squares, &wrong_count), 0);
    for (size_t i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(wrong_count, 0);
}

struct heard {
    atomic_int done_count, ok_count;
    pthread_t thread;
    bool on_one_thread;
    char text[200];
    size_t output_size;
    uint64_t done, total, report_count;
};

static void on_done(void *context, struct grid_future *future)
{
    struct heard *heard = context;
    heard->on_one_thread &= pthread_equal(heard->thread, pthread_self());
    heard->ok_count += grid_future_collect(future, NULL) == GRID_OK;
    heard->done_count++;
}

static void on_output(void *context, struct grid_bytes text)
{
    struct heard *heard = context;
    if (heard->output_size + text.size < sizeof heard->text)
        memcpy(heard->text + heard->output_size, text.data, text.size);
    heard->output_size += text.size;
}

static void on_progress(void *context, uint64_t done, uint64_t total)
{
    struct heard *heard = context;
    heard->report_count += done > heard->done;
    heard->done = done;
    heard->total = total;
}

TEST(an_event_loop_drives_the_client_and_runs_its_callbacks)
{
    struct heard heard = {.thread = pthread_self(), .on_one_thread = true};
    struct grid_call_options options = {.on_done = on_done, .context = &heard};
    struct pollfd watched = {.fd = grid_client_fd(client), .events = POLLIN};
    for (int i = 0; i < 1000; i++)
        start(i % 100 ? "probe.echo" : "probe.nap", "30", &options);
    usleep(100000); /* long enough for the client's own thread to take some replies in */
    assert_int_equal(heard.done_count, 0);
    while (heard.done_count < 1000) {
        poll(&watched, 1, grid_client_timeout(client));
        grid_client_step(client);
    }
    assert_int_equal(heard.ok_count, 1000);
    assert_true(heard.on_one_thread);
    assert_int_equal(grid_client_timeout(client), -1);
}

TEST(calls_finish_while_nobody_drives)
{
    struct heard heard = {0};
    struct grid_call_options options = {.on_done = on_done, .context = &heard};
    for (int i = 0; i < 100; i++)
        start("probe.echo", "x", &options);
    while (heard.done_count < 100)
        usleep(1000);
    assert_int_equal(heard.ok_count, 100);
}

TEST(output_reaches_only_the_call_that_printed_it)
{
    for (int round = 0; round < 50; round++) {
        struct heard heard = {0};
        struct grid_call_options options = {.on_output = on_output, .context = &heard};
        struct grid_future *before = start("probe.speak", "secret", NULL);
        struct grid_future *own = start("probe.speak", "a", &options);
        struct grid_future *after = start("probe.speak", "secret", NULL);
        expect(own, "a");
        assert_string_equal(heard.text, "out a\nerr a\nlog a\nraw a\nunfinished a;");
        expect(before, "secret");
        expect(after, "secret");
    }
}

TEST(a_flood_of_output_loses_nothing)
{
    struct heard heard = {0};
    expect(start("probe.chatter", "100000",
                 &(struct grid_call_options){.on_output = on_output, .context = &heard}),
           "100000");
    assert_int_equal(heard.output_size, 100000 * 100);
}

TEST(progress_arrives_while_the_task_runs)
{
    struct heard heard = {0};
    expect(start("probe.steps", "25",
                 &(struct grid_call_options){.on_progress = on_progress, .context = &heard}),
           "25");
    assert_true(heard.report_count >= 2);
    assert_int_equal(heard.done, 25);
    assert_int_equal(heard.total, 25);
}

TEST(a_map_keeps_order_pushes_back_and_outlives_a_failed_item)
{
    enum { COUNT = 30000, ODD_ONE = 777 };
    struct grid_map *map;
    struct grid_reply *reply;
    bool was_full = false;
    assert_ok(grid_map_open(client, "probe.halve", NULL, &map));
    for (int64_t put = 0, taken = 0; taken < COUNT; taken++) {
        for (; put < COUNT && !grid_map_full(map); put++)
            assert_ok(grid_map_put_arguments(
                map, "ii", &(union grid_scalar){.i64 = put == ODD_ONE ? 1 : 2 * put}));
        if (put < COUNT && !was_full)
            was_full = grid_map_put(map, grid_bytes_text("")) == GRID_ERR_FULL;
        if (taken == ODD_ONE) {
            assert_fails(grid_map_next(map, GRID_FOREVER, &reply), GRID_ERR_TASK, "1 is odd");
            continue;
        }
        union grid_scalar result;
        assert_ok(grid_map_next(map, GRID_FOREVER, &reply));
        assert_ok(grid_reply_scalar(reply, GRID_I64, &result));
        assert_int_equal(result.i64, taken);
        grid_reply_free(reply);
    }
    assert_true(was_full);
    assert_int_equal(grid_map_next(map, 0, &reply), GRID_ERR_EMPTY);
    grid_map_close(map);
}

TEST(closing_a_map_frees_its_slots)
{
    struct grid_map *map;
    assert_ok(grid_map_open(client, "probe.patient", NULL, &map));
    for (int i = 0; i < 100; i++)
        assert_ok(grid_map_put(map, grid_bytes_text("")));
    assert_int_equal(grid_map_next(map, 50, NULL), GRID_ERR_PENDING);
    grid_map_close(map);
    expect(start("probe.echo", "free", NULL), "free");
}

static int use_as_child(struct grid_future *inherited)
{
    struct grid_client *own;
    uint64_t result = 0;
    if (square(client, 2, &result) != GRID_ERR_INVALID || !strstr(grid_last_error(), "fork") ||
        grid_future_collect(inherited, NULL) != GRID_ERR_INVALID)
        return 1;
    grid_disconnect(client);
    return grid_connect(NULL, &own) != GRID_OK || square(own, 3, &result) != GRID_OK || result != 9;
}

TEST(a_forked_child_cannot_harm_the_parents_client)
{
    struct grid_future *future = start("probe.which", "200", NULL);
    grid_future_wait(future, 20);
    pid_t child = fork();
    if (child == 0)
        _exit(use_as_child(future));
    int end;
    assert_int_equal(waitpid(child, &end, 0), child);
    assert_int_equal(end, 0);
    expect(future, "1.0.0");
}

TEST(replies_and_futures_outlive_their_client)
{
    struct grid_reply *reply;
    assert_ok(grid_call(client, "probe.echo", grid_bytes_text("kept"), NULL, &reply));
    struct grid_future *unfinished = start("probe.patient", "", NULL);
    grid_disconnect(client);
    client = NULL;
    assert_fails(grid_future_collect(unfinished, NULL), GRID_ERR_CANCELLED, "disconnected");
    assert_bytes(grid_reply_bytes(reply), "kept");
    grid_reply_free(reply);
}

TEST(a_map_that_outlives_its_client_fails_the_items_that_it_held_back)
{
    struct grid_map *map;
    assert_ok(grid_map_open(client, "probe.patient", NULL, &map));
    for (int i = 0; i < 100; i++)
        assert_ok(grid_map_put(map, grid_bytes_text("")));
    grid_disconnect(client);
    client = NULL;
    for (int i = 0; i < 100; i++)
        assert_fails(grid_map_next(map, GRID_FOREVER, NULL), GRID_ERR_CANCELLED, "disconnected");
    grid_map_close(map);
}

struct gate {
    atomic_bool entered, open, left;
    bool calls_first;
};

/* Stays in the callback until the test lets it go. */
static void on_done_at_gate(void *context, struct grid_future *future)
{
    struct gate *gate = context;
    struct heard heard = {0};
    if (gate->calls_first)
        grid_call(client, "probe.speak", grid_bytes_text("a"),
                  &(struct grid_call_options){.on_output = on_output, .context = &heard}, NULL);
    else
        grid_future_free(future);
    gate->entered = true;
    for (int i = 0; !gate->open && (!gate->calls_first || i < 200); i++)
        usleep(1000);
    gate->left = true;
}

static void *nap_and_open(void *gate)
{
    grid_call(client, "probe.nap", grid_bytes_text("500"), NULL, NULL);
    ((struct gate *)gate)->open = true;
    return NULL;
}

TEST(a_slow_callback_holds_up_no_other_threads_call)
{
    /* Whichever of the two threads runs the callback, the other's call must end and let it go. */
    static struct gate gate;
    pthread_t second;
    assert_int_equal(pthread_create(&second, NULL, nap_and_open, &gate), 0);
    start("probe.nap", "100",
          &(struct grid_call_options){.on_done = on_done_at_gate, .context = &gate});
    nap_and_open(&gate);
    pthread_join(second, NULL);
    assert_true(gate.entered);
}

TEST(freeing_a_future_waits_for_its_own_callback_and_no_other)
{
    struct gate own = {.calls_first = true}, second = {0};
    struct grid_future *future =
        start("probe.echo", "x",
              &(struct grid_call_options){.on_done = on_done_at_gate, .context = &own});
    while (!own.entered)
        usleep(1000);
    grid_future_free(future);
    assert_true(own.left);

    start("probe.echo", "x",
          &(struct grid_call_options){.on_done = on_done_at_gate, .context = &second});
    while (!second.entered)
        usleep(1000);
    expect(start("probe.echo", "y", NULL), "y");
    second.open = true;
    while (!second.left)
        usleep(1000);
}

static int count_entries(const char *folder)
{
    int count = 0;
    DIR *listing = opendir(folder);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

TEST(a_client_leaves_no_descriptor_and_no_signal_handler)
{
    int before = count_entries("/proc/self/fd");
    struct grid_client *second;
    uint64_t result;
    assert_ok(grid_connect(NULL, &second));
    assert_ok(square(second, 2, &result));
    grid_disconnect(second);
    assert_int_equal(count_entries("/proc/self/fd"), before);

    static const int signals[] = {SIGPIPE, SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct sigaction action;
        sigaction(signals[i], NULL, &action);
        assert_true(action.sa_handler == SIG_DFL ||
                    (action.sa_handler == SIG_IGN && signals[i] == SIGINT));
    }
}

TEST(an_empty_path_and_a_bad_descriptor_are_not_taken_for_defaults)
{
    struct grid_client *owner;
    char folder[4096];
    assert_fails(grid_connect("", &owner), GRID_ERR_INVALID, "path is empty");
    snprintf(folder, sizeof folder, "%s/node", getenv("GRID_HOME"));
    assert_ok(grid_connect_local(folder, &owner));
    assert_fails(grid_store_backup(owner, -1), GRID_ERR_SYSTEM, "the backup");
    grid_disconnect(owner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED(stubs_carry_every_type),
        CONNECTED(a_signature_that_differs_from_the_manifest_is_an_error),
        CONNECTED(any_bytes_come_back_unchanged),
        CONNECTED(a_call_after_one_that_timed_out_gets_its_own_reply),
        CONNECTED(futures_can_be_collected_in_any_order),
        CONNECTED(a_cancel_never_hits_another_call),
        CONNECTED(many_threads_share_one_client),
        CONNECTED(an_event_loop_drives_the_client_and_runs_its_callbacks),
        CONNECTED(calls_finish_while_nobody_drives),
        CONNECTED(output_reaches_only_the_call_that_printed_it),
        CONNECTED(a_flood_of_output_loses_nothing),
        CONNECTED(progress_arrives_while_the_task_runs),
        CONNECTED(a_map_keeps_order_pushes_back_and_outlives_a_failed_item),
        CONNECTED(closing_a_map_frees_its_slots),
        CONNECTED(a_forked_child_cannot_harm_the_parents_client),
        CONNECTED(replies_and_futures_outlive_their_client),
        CONNECTED(a_map_that_outlives_its_client_fails_the_items_that_it_held_back),
        CONNECTED(a_slow_callback_holds_up_no_other_threads_call),
        CONNECTED(freeing_a_future_waits_for_its_own_callback_and_no_other),
        cmocka_unit_test(an_empty_path_and_a_bad_descriptor_are_not_taken_for_defaults),
        CONNECTED(a_client_leaves_no_descriptor_and_no_signal_handler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
