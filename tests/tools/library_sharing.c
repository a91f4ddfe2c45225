/* libgrid's bulletins and spaces, against a real node that has the sharer module. */
#include <grid/bulletin.h>
#include <grid/space.h>

#include <poll.h>
#include <pthread.h>

#include "suite.h"

static const struct grid_find_options patiently = {.wait_ms = PATIENCE_MS};

static void count_event(struct grid_listener *listener, const struct grid_event *event, void *count)
{
    if (event->sequence == (uint64_t) * (atomic_int *)count + 1)
        ++*(atomic_int *)count;
    if (strcmp(event->body.data, "pause") == 0)
        grid_listener_pause(listener, true);
    if (strcmp(event->body.data, "cancel") == 0)
        grid_listener_cancel(listener);
}

TEST(a_callback_can_pause_and_cancel_and_the_sender_hears_itself)
{
    static atomic_int count, witness_count;
    const struct grid_bytes bodies[] = {TEXT("one"), TEXT("pause"), TEXT("cancel"),
                                        TEXT("unheard")};
    struct grid_listener *listener, *witness;
    assert_ok(grid_bulletin_listen(client, "calls.*",
                                   &(struct grid_listen_options){count_event, .context = &count},
                                   &listener));
    assert_ok(grid_bulletin_listen(
        client, "later", &(struct grid_listen_options){count_event, .context = &witness_count},
        &witness));
    assert_ok(grid_bulletin_send_batch(client, "calls.back", bodies, 4, NULL));
    await_count(&count, 2);
    for (int i = 1; i <= 2; i++) {
        assert_ok(grid_bulletin_send(client, "later", TEXT(""), NULL));
        await_count(&witness_count, i);
        assert_int_equal(count, 1 + i);
        if (i == 1)
            grid_listener_pause(listener, false);
        await_count(&count, 3);
    }
    grid_listener_cancel(witness);
}

TEST(a_listener_that_falls_behind_is_told_how_many_it_missed)
{
    enum { COUNT = 800 };
    static uint64_t body[GRID_BULLETIN_MAX / sizeof(uint64_t)];
    struct grid_listener *listener;
    uint64_t gap_count = 0;
    assert_ok(grid_bulletin_listen(other, "flood", NULL, &listener));
    for (body[0] = 1; body[0] <= COUNT; body[0]++)
        assert_ok(grid_bulletin_send(client, "flood", grid_bytes_of(body, sizeof body), NULL));
    for (uint64_t next = 1; next <= COUNT;) {
        const struct grid_event *event;
        assert_ok(grid_listener_next(listener, PATIENCE_MS, &event));
        assert_int_equal(event->sequence, next);
        assert_true(event->kind == GRID_EVENT_GAP || *(const uint64_t *)event->body.data == next);
        gap_count += event->kind == GRID_EVENT_GAP;
        next += event->kind == GRID_EVENT_GAP ? event->missed : 1;
    }
    assert_int_equal(gap_count, 1);
    grid_listener_cancel(listener);
}

static void answer(struct grid_listener *listener, const struct grid_event *event, void *name)
{
    (void)listener;
    grid_bulletin_answer(other, event, TEXT(name));
}

TEST(one_question_gathers_many_answers_in_an_event_loop)
{
    static char names[][2] = {"1", "2", "4"};
    struct grid_listener *answerers[3], *answers;
    for (size_t i = 0; i < 3; i++)
        assert_ok(grid_bulletin_listen(other, "roll.**",
                                       &(struct grid_listen_options){answer, .context = names[i]},
                                       &answerers[i]));
    struct pollfd news = {grid_client_fd(client), POLLIN, 0};
    assert_ok(grid_bulletin_ask(client, "roll.call", TEXT("who"), NULL, &answers));
    for (long sum = 0; sum != 7;) {
        const struct grid_event *event;
        assert_int_equal(poll(&news, 1, PATIENCE_MS), 1);
        grid_client_step(client);
        while (grid_listener_next(answers, 0, &event) == GRID_OK)
            sum += strtol(event->body.data, NULL, 10);
    }
    grid_listener_cancel(answers);
    for (size_t i = 0; i < 3; i++)
        grid_listener_cancel(answerers[i]);
}

static struct grid_tuple *take(struct grid_client *taker, const char *space, unsigned attempts)
{
    struct grid_tuple *tuple;
    assert_ok(grid_space_take(taker, space, grid_null(), &patiently, &tuple));
    assert_int_equal(tuple->attempts, attempts);
    return tuple;
}

TEST(a_late_confirmation_is_refused_and_one_result_stands)
{
    struct grid_tuple *slow;
    uint64_t count;
    assert_ok(grid_space_write(client, "late", GRID_ARRAY(grid_str("work")), NULL, NULL));
    assert_ok(grid_space_take(client, "late", grid_null(),
                              &(struct grid_find_options){.lease_ms = 50}, &slow));
    assert_ok(grid_tuple_confirm_and_write(take(other, "late", 2), "done",
                                           GRID_ARRAY(grid_str("quick")), NULL));
    assert_fails(grid_tuple_confirm_and_write(slow, "done", GRID_ARRAY(grid_str("slow")), NULL),
                 GRID_ERR_EXPIRED, "lease has ended");
    assert_ok(grid_space_count(client, "done", grid_null(), &count));
    assert_int_equal(count, 1);
}

TEST(a_tuple_comes_back_however_its_take_is_given_up)
{
    struct grid_future *future;
    assert_ok(grid_space_write(client, "back", GRID_ARRAY(grid_i64(1)), NULL, NULL));
    assert_ok(grid_tuple_release(take(client, "back", 1)));
    grid_tuple_free(take(other, "back", 1));
    assert_fails(grid_tuple_confirm_and_write(take(client, "back", 1), "back", grid_i64(1), NULL),
                 GRID_ERR_INVALID, "array or an object");
    assert_ok(grid_space_take_start(other, "back", grid_null(),
                                    &(struct grid_find_options){PATIENCE_MS, GRID_WHILE_CONNECTED},
                                    1, &future));
    assert_true(grid_future_wait(future, PATIENCE_MS));
    grid_future_free(future);
    struct grid_tuple *tuple = take(client, "back", 1);
    assert_ok(grid_tuple_extend(tuple, 1));
    assert_ok(grid_tuple_confirm(take(other, "back", 2)));
    assert_int_equal(grid_tuple_confirm(tuple), GRID_ERR_EXPIRED);
}

static void *write_slowly(void *unused)
{
    for (int64_t i = 0; i < 200; i++, usleep(500))
        grid_space_write(other, "tight", GRID_ARRAY(grid_i64(i)), NULL, NULL);
    return unused;
}

TEST(a_taker_that_gives_up_as_a_match_arrives_loses_nothing)
{
    pthread_t writer;
    int64_t sum = 0;
    assert_int_equal(pthread_create(&writer, NULL, write_slowly, NULL), 0);
    for (size_t taken = 0, turn = 0; taken < 200; turn++) {
        struct grid_future *future;
        struct grid_tuple *tuple;
        size_t count = 0;
        assert_true(turn < 100000);
        assert_ok(grid_space_take_start(client, "tight", grid_null(),
                                        &(struct grid_find_options){1, GRID_WHILE_CONNECTED}, 1,
                                        &future));
        if (turn % 2)
            grid_future_free(future);
        else if (grid_space_collect(future, &tuple, &count) == GRID_OK)
            sum += grid_value_i64(grid_value_at(tuple->value, 0));
        assert_ok(grid_tuple_confirm_batch(&tuple, count));
        taken += count;
    }
    pthread_join(writer, NULL);
    assert_int_equal(sum, 199 * 200 / 2);
}

TEST(waiters_are_served_in_order_whatever_their_templates)
{
    struct grid_value patterns[] = {GRID_ARRAY(grid_null(), grid_null()),
                                    GRID_ARRAY(grid_str("job"), grid_null()), grid_null()};
    struct grid_value tuples[9];
    struct grid_value places[9][2];
    struct grid_future *futures[9];
    for (size_t i = 0; i < 9; i++) {
        assert_ok(
            grid_space_take_start(client, "line", patterns[i % 3], &patiently, 1, &futures[i]));
        places[i][0] = grid_str("job");
        places[i][1] = grid_i64((int64_t)i);
        tuples[i] = grid_array(places[i], 2);
    }
    assert_ok(grid_space_write_batch(client, "line", tuples, 9, NULL, NULL));
    for (size_t i = 0, count; i < 9; i++) {
        struct grid_tuple *tuple;
        assert_ok(grid_space_collect(futures[i], &tuple, &count));
        assert_int_equal(grid_value_i64(grid_value_at(tuple->value, 1)), i);
        assert_ok(grid_tuple_confirm(tuple));
    }
}

TEST(a_notification_follows_a_tuple_through_its_life)
{
    static const enum grid_event_kind kinds[] = {GRID_EVENT_WRITE, GRID_EVENT_RETURN,
                                                 GRID_EVENT_RENEWAL, GRID_EVENT_EXPIRY};
    struct grid_value service = GRID_OBJECT(grid_field("service", grid_str("pricer")));
    struct grid_listener *listener;
    uint64_t id;
    assert_ok(grid_space_notify(client, "life", service, 0, NULL, &listener));
    assert_ok(grid_space_write(other, "life", service, &(struct grid_write_options){3600000}, &id));
    assert_ok(grid_tuple_release(take(other, "life", 1)));
    assert_ok(grid_space_write(other, "life", GRID_ARRAY(grid_null()), NULL, NULL));
    assert_ok(grid_space_renew(other, "life", id, GRID_WHILE_CONNECTED));
    grid_disconnect(other);
    other = NULL;
    for (size_t i = 0; i < 4; i++) {
        const struct grid_event *event = hear(listener, kinds[i]);
        assert_true(event->sequence == i + 1 && event->id == id);
        assert_string_equal(grid_value_str(grid_value_get(event->tuple, "service")), "pricer");
    }
    assert_fails(grid_space_renew(client, "life", id, 1000), GRID_ERR_EXPIRED, "no tuple");
    grid_disconnect(client);
    client = NULL;
    grid_listener_cancel(listener);
}

/* They share requests where they can. One that is freed goes all the same. */
static void pipelined_sends_keep_their_order_names_and_outcomes(void **state)
{
    enum { COUNT = 12000, TINY_COUNT = 9000 };
    static const char *const channels[] = {"mix.a", "mix.b", "mix..bad"}, *const replies[] = {"",
                                                                                              "r"};
    static const char zeros[GRID_BULLETIN_MAX];
    static struct {
        struct grid_future *future;
        size_t channel, reply, size;
    } sends[COUNT];
    struct grid_listener *listener;
    (void)state;
    assert_ok(grid_bulletin_listen(other, "mix.*", NULL, &listener));
    for (size_t i = 0, channel = 0, reply = 0; i < COUNT; i++) {
        bool is_tiny = i < TINY_COUNT;
        channel = is_tiny || random_below(8) ? channel : random_below(3);
        reply = is_tiny || random_below(8) ? reply : random_below(2);
        sends[i].channel = channel;
        sends[i].reply = reply;
        sends[i].size = is_tiny ? i % 3 : random_below(random_below(50) ? 300 : sizeof zeros + 1);
        assert_ok(grid_bulletin_send_start(
            client, channels[channel], &(struct grid_bytes){zeros, sends[i].size}, 1,
            &(struct grid_send_options){.reply_to = replies[reply]}, &sends[i].future));
        if (i % 7 == 0)
            grid_future_free(sends[i].future);
    }
    for (size_t i = 0; i < COUNT; i++) {
        bool is_bad = sends[i].channel == 2;
        if (i % 7 != 0)
            assert_int_equal(grid_future_collect(sends[i].future, NULL),
                             is_bad ? GRID_ERR_INVALID : GRID_OK);
        if (is_bad)
            continue;
        const struct grid_event *event = hear(listener, GRID_EVENT_BULLETIN);
        assert_string_equal(event->channel, channels[sends[i].channel]);
        assert_string_equal(event->reply_to, replies[sends[i].reply]);
        assert_int_equal(event->body.size, sends[i].size);
        assert_int_equal(event->older_than, 0);
    }
    grid_listener_cancel(listener);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED(a_callback_can_pause_and_cancel_and_the_sender_hears_itself),
        CONNECTED(a_listener_that_falls_behind_is_told_how_many_it_missed),
        CONNECTED(pipelined_sends_keep_their_order_names_and_outcomes),
        CONNECTED(one_question_gathers_many_answers_in_an_event_loop),
        CONNECTED(a_late_confirmation_is_refused_and_one_result_stands),
        CONNECTED(a_tuple_comes_back_however_its_take_is_given_up),
        CONNECTED(a_taker_that_gives_up_as_a_match_arrives_loses_nothing),
        CONNECTED(waiters_are_served_in_order_whatever_their_templates),
        CONNECTED(a_notification_follows_a_tuple_through_its_life),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
