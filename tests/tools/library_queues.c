/* libgrid's queues and jobs, against a real node that has the probe module. */
#include <grid/job.h>

#include <pthread.h>

#include "suite.h"

static const struct grid_take_options patiently = {.wait_ms = 30000};

static void put(const char *channel, const char *body)
{
    assert_ok(
        grid_queue_put(client, channel, &(struct grid_message){.body = grid_bytes_text(body)}));
}

static struct grid_message *take(struct grid_client *taker, const char *channel, const char *body,
                                 unsigned attempts)
{
    struct grid_message *message;
    assert_ok(grid_queue_take(taker, channel, &patiently, &message));
    assert_bytes(message->body, body);
    assert_int_equal(message->attempts, attempts);
    return message;
}

static void expect_empty(const char *channel)
{
    struct grid_message *message;
    assert_int_equal(grid_queue_take(client, channel, NULL, &message), GRID_ERR_EMPTY);
}

TEST(a_late_ack_is_refused_and_one_result_stands)
{
    struct grid_message *slow;
    put("late", "work");
    assert_ok(grid_queue_take(client, "late", &(struct grid_take_options){.lease_ms = 50}, &slow));
    struct grid_message *quick = take(other, "late", "work", 2);
    assert_ok(grid_message_ack_and_put(quick, "late.out",
                                       &(struct grid_message){.body = grid_bytes_text("quick")}));
    assert_fails(grid_message_ack_and_put(slow, "late.out",
                                          &(struct grid_message){.body = grid_bytes_text("slow")}),
                 GRID_ERR_EXPIRED, "lease has ended");
    assert_ok(grid_message_ack(take(client, "late.out", "quick", 1)));
    expect_empty("late.out");
}

TEST(an_ack_goes_with_the_next_take_unless_it_fails)
{
    struct grid_message *message = NULL, *two[2];
    const char *bodies[] = {"a", "b", "c", "d", "e"};
    size_t count = 0;
    for (size_t i = 0; i < 5; i++)
        put("loop", bodies[i]);
    for (size_t i = 0; i < 2; i++) {
        assert_ok(grid_queue_ack_and_take(client, "loop", NULL, &message));
        assert_string_equal(message->body.data, bodies[i]);
    }
    two[count++] = message;
    assert_ok(grid_queue_ack_and_take_batch(client, "loop", NULL, two, 2, &count));
    assert_true(count == 2 && strcmp(two[1]->body.data, "d") == 0);
    assert_ok(grid_queue_ack_and_take_batch(client, "loop", NULL, two, 2, &count));
    assert_true(count == 1 && strcmp((message = two[0])->body.data, "e") == 0);

    for (int confirms = 0; confirms < 2; confirms++) {
        assert_ok(grid_message_extend(message, 1));
        assert_ok(grid_message_ack(take(other, "loop", "e", 2)));
        put("loop", "e");
        assert_fails(grid_queue_ack_and_take(client, "loop",
                                             &(struct grid_take_options){.confirm = confirms},
                                             &message),
                     GRID_ERR_EXPIRED, "lease has ended");
        assert_null(message);
        message = take(client, "loop", "e", 1);
    }
    assert_int_equal(grid_queue_ack_and_take(client, "loop", NULL, &message), GRID_ERR_EMPTY);
    assert_ok(grid_queue_set(client, "loop", GRID_QUEUE_MAX_COUNT, 1));
    put("loop", "there is room only if every ack took effect");
}

TEST(an_extension_sets_when_a_lease_ends_and_a_release_costs_no_attempt)
{
    put("lease", "x");
    assert_ok(grid_message_release(take(client, "lease", "x", 1), 20));
    grid_message_free(take(client, "lease", "x", 1));
    struct grid_message *held = take(client, "lease", "x", 1);
    assert_ok(grid_message_extend(held, 1));
    assert_ok(grid_message_reject(take(other, "lease", "x", 2), "no good"));
    assert_int_equal(grid_message_ack(held), GRID_ERR_EXPIRED);
    size_t count;
    assert_ok(grid_queue_peek(client, "lease", true, &held, 1, &count));
    assert_string_equal(held->reason, "no good");
    grid_message_free(held);
}

TEST(a_full_queue_refuses_a_whole_batch_and_takes_go_on)
{
    struct grid_message two[2] = {{.body = grid_bytes_text("b")}, {.body = grid_bytes_text("c")}};
    assert_ok(grid_queue_set(client, "full", GRID_QUEUE_MAX_COUNT, 2));
    put("full", "a");
    assert_fails(grid_queue_put_batch(client, "full", two, 2), GRID_ERR_FULL, "cap of 2");
    assert_ok(grid_message_ack(take(client, "full", "a", 1)));
    assert_ok(grid_queue_put_batch(client, "full", two, 2));
    put("feeder", "kept");
    assert_int_equal(grid_message_ack_and_put(take(client, "feeder", "kept", 1), "full", two),
                     GRID_ERR_FULL);
    assert_ok(grid_message_ack(take(client, "feeder", "kept", 1)));
}

struct tally {
    atomic_int own, *all;
};

static enum grid_status count_slowly(struct grid_consumer *consumer,
                                     const struct grid_message *message, void *context)
{
    struct tally *tally = context;
    usleep(2000);
    tally->own++;
    ++*tally->all;
    return grid_consumer_reply(consumer, message->body);
}

TEST(consumers_share_and_can_be_paused)
{
    atomic_int all = 0;
    struct tally tallies[2] = {{.all = &all}, {.all = &all}};
    struct grid_consumer *consumers[2];
    struct grid_message batch[400] = {0};
    for (int i = 0; i < 2; i++)
        assert_ok(grid_queue_consume(
            i ? other : client, "shared",
            &(struct grid_consume_options){count_slowly, .context = &tallies[i], .prefetch = 4},
            &consumers[i]));
    assert_ok(grid_queue_put_batch(client, "shared", batch, 400));
    await_count(&all, 400);
    assert_in_range(tallies[0].own, 100, 300);

    int before = tallies[0].own;
    grid_consumer_pause(consumers[0], true);
    assert_ok(grid_queue_put_batch(client, "shared", batch, 20));
    await_count(&all, 420);
    assert_int_equal(tallies[0].own, before);
    grid_consumer_cancel(consumers[1]);
    grid_consumer_pause(consumers[0], false);
    assert_ok(grid_queue_put_batch(client, "shared", batch, 20));
    await_count(&tallies[0].own, before + 20);
    grid_consumer_cancel(consumers[0]);
    expect_empty("shared");
}

static void *make_requests(void *name)
{
    for (int i = 0; i < 20; i++) {
        char text[32];
        struct grid_message *reply;
        snprintf(text, sizeof text, "%s %d", (const char *)name, i);
        if (grid_queue_request(client, "service",
                               &(struct grid_message){.body = grid_bytes_text(text)}, 30000,
                               &reply) != GRID_OK ||
            strcmp(reply->body.data, text) != 0)
            return name;
        grid_message_free(reply);
    }
    return NULL;
}

TEST(each_requester_gets_only_its_own_replies)
{
    atomic_int all = 0;
    struct tally tally = {.all = &all};
    struct grid_consumer *consumer;
    char names[][2] = {"a", "b", "c", "d"};
    pthread_t threads[4];
    assert_ok(grid_queue_consume(other, "service",
                                 &(struct grid_consume_options){count_slowly, .context = &tally},
                                 &consumer));
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, make_requests, names[i]), 0);
    for (int i = 0; i < 4; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    grid_consumer_cancel(consumer);
}

TEST(a_taker_that_times_out_as_a_message_arrives_loses_nothing)
{
    int taken = 0;
    for (int i = 0; i < 100; i++) {
        struct grid_message *message;
        assert_ok(grid_queue_put(other, "race", &(struct grid_message){.delay_ms = 2}));
        if (grid_queue_take(client, "race", &(struct grid_take_options){.wait_ms = 1 + i % 3},
                            &message) == GRID_OK)
            taken += grid_message_ack(message) == GRID_OK;
    }
    for (; taken < 100; taken++)
        assert_ok(grid_message_ack(take(client, "race", "", 1)));
    expect_empty("race");
}

TEST(a_message_outlives_its_client)
{
    put("orphan", "x");
    struct grid_message *message = take(other, "orphan", "x", 1);
    grid_disconnect(other);
    other = NULL;
    assert_bytes(message->body, "x");
    assert_int_equal(grid_message_ack(message), GRID_ERR_CANCELLED);
    assert_ok(grid_message_ack(take(client, "orphan", "x", 2)));
}

static enum grid_status check_square(void *count, const struct grid_job_result *result)
{
    union grid_scalar square;
    assert_ok(grid_job_result_scalar(result, GRID_U64, &square));
    assert_int_equal(result->index, (*(uint64_t *)count)++);
    assert_int_equal(square.u64, result->index * result->index);
    return GRID_OK;
}

TEST(another_client_collects_a_batch_in_order)
{
    struct grid_batch *batch;
    uint64_t id, count = 100;
    assert_ok(grid_batch_open(client, "probe.square", NULL, &batch));
    assert_fails(grid_batch_add_arguments(batch, "uuu", (union grid_scalar[2]){0}, NULL),
                 GRID_ERR_INVALID, "(u64) -> u64");
    for (uint64_t i = 0; i < 10000; i++)
        assert_ok(grid_batch_add_arguments(batch, "uu", &(union grid_scalar){.u64 = i}, NULL));
    assert_ok(grid_batch_submit(batch, &id));
    assert_ok(grid_job_collect(
        other, id, GRID_FOREVER,
        &(struct grid_collector){check_square, .context = &count, .first_index = 100}));
    assert_int_equal(count, 10000);
}

TEST(a_job_can_be_waited_for_in_steps)
{
    struct grid_reply *reply;
    uint64_t id, count;
    assert_ok(grid_submit(client, "probe.echo", grid_bytes_text("later"),
                          &(struct grid_job_options){.delay_ms = 3600000}, &id));
    assert_int_equal(grid_job_wait(client, id, 10, &reply), GRID_ERR_PENDING);
    assert_ok(grid_job_cancel(client, id));
    assert_fails(grid_job_wait(client, id, GRID_FOREVER, &reply), GRID_ERR_CANCELLED, "cancelled");
    assert_ok(grid_submit(client, "probe.echo", grid_bytes_text("now"), NULL, &id));
    assert_ok(grid_job_wait(client, id, GRID_FOREVER, &reply));
    assert_string_equal(grid_reply_bytes(reply).data, "now");
    grid_reply_free(reply);
    assert_int_equal(grid_job_retry(client, id, false, &count), GRID_ERR_CONFLICT);
}

TEST(a_long_batch_of_acks_goes_on_past_a_lease_that_has_ended)
{
    enum { COUNT = 20000 };
    static struct grid_message bodies[COUNT], *taken[COUNT];
    assert_ok(grid_queue_put_batch(client, "long", bodies, COUNT));
    assert_ok(grid_queue_take(client, "long", &(struct grid_take_options){.lease_ms = 1}, taken));
    for (size_t count = 1, more; count < COUNT; count += more)
        assert_ok(
            grid_queue_take_batch(client, "long", &patiently, taken + count, COUNT - count, &more));
    struct grid_message *last;
    assert_ok(grid_queue_take(client, "long", &patiently, &last)); /* so that lease has ended */
    assert_ok(grid_message_ack(last));
    assert_int_equal(grid_message_ack_batch(taken, COUNT), GRID_ERR_EXPIRED);
    struct grid_reply *report;
    assert_ok(grid_queue_stats(client, "long", &report));
    struct grid_bytes fields = grid_reply_bytes(report);
    assert_non_null(memmem(fields.data, fields.size, "eacked\x19\x4e\x20", 9)); /* acked: 20000 */
    grid_reply_free(report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {

        CONNECTED(a_late_ack_is_refused_and_one_result_stands),
        CONNECTED(an_ack_goes_with_the_next_take_unless_it_fails),
        CONNECTED(an_extension_sets_when_a_lease_ends_and_a_release_costs_no_attempt),
        CONNECTED(a_full_queue_refuses_a_whole_batch_and_takes_go_on),
        CONNECTED(consumers_share_and_can_be_paused),
        CONNECTED(each_requester_gets_only_its_own_replies),
        CONNECTED(a_taker_that_times_out_as_a_message_arrives_loses_nothing),
        CONNECTED(a_long_batch_of_acks_goes_on_past_a_lease_that_has_ended),
        CONNECTED(a_message_outlives_its_client),
        CONNECTED(another_client_collects_a_batch_in_order),
        CONNECTED(a_job_can_be_waited_for_in_steps),

    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
