/* The broker's replies rest on its commits, across a loss of the store. */
#include "broker_rig.h"

static void send_put(const char *text)
{
    struct grid_buffer put_entries = {0};
    grid_codec_append(&put_entries, GRID_LAYOUT(GRID_PUT_ENTRY),
                      &(struct grid_put_entry){GRID_RANK_ZERO, .body = TEXT(text)});
    rig_send(&client,
             PACKET(GRID_QUEUE_PUT, .queue_put = {0, TEXT("q"), grid_buffer_bytes(&put_entries)}));
    grid_buffer_fini(&put_entries);
}

static void expect_taken(const char *text)
{
    struct grid_bytes body;
    struct grid_delivery delivery = {0};
    assert_ok(rig_request(&client,
                          PACKET(GRID_QUEUE_TAKE, .queue_take = {1, .flags = GRID_TAKE_CONFIRM,
                                                                 .channel = TEXT("q")}),
                          &body));
    struct grid_cursor cursor = grid_cursor_over(body);
    assert_true(grid_codec_next(&cursor, GRID_LAYOUT(GRID_DELIVERY), &delivery));
    assert_bytes(delivery.body, text);
}

static void lose_store(void)
{
    grid_fail(GRID_ERR_SYSTEM, "the test has taken the store away");
    grid_replica_recover(&replica, 0);
}

static int set_up(void **state)
{
    (void)state;
    init_broker();
    start_replica();
    rig_connect(&client, GRID_ROLE_CLIENT);
    return 0;
}

TEST(what_was_acknowledged_is_there_once_the_store_has_recovered)
{
    send_put("kept");
    assert_int_equal(rig_receive(&client).reply.status, GRID_OK);
    lose_store();
    assert_int_equal(rig_receive(&client).type, GRID_RECLAIM);
    expect_taken("kept");
}

TEST(a_put_that_was_not_committed_has_an_unknown_outcome)
{
    rig.step = step_calls;
    send_put("doubtful");
    assert_true(rig_is_quiet(&client));
    lose_store();
    rig.step = step_broker;
    assert_int_equal(rig_receive(&client).reply.status, GRID_ERR_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(what_was_acknowledged_is_there_once_the_store_has_recovered,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_put_that_was_not_committed_has_an_unknown_outcome, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
