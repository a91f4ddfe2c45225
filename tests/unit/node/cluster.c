/* The coordinator's side of membership, with the test sending the members' heartbeats. */
#include "cluster_rig.h"

static struct client first, second;
static const struct grid_store store = {.epoch = 7};

/* Says that it has the view of the last reply. */
static enum grid_status beat(struct client *client, struct grid_member member,
                             struct grid_heartbeat_reply *reply)
{
    struct grid_buffer description = {0};
    struct grid_bytes body;
    grid_codec_append(&description, GRID_LAYOUT(GRID_MEMBER), &member);
    enum grid_status status = rig_request(
        client,
        PACKET(GRID_SYNC, .sync = {reply->epoch, reply->view,
                                   .member = grid_buffer_bytes(&description), .is_urgent = true}),
        &body);
    grid_buffer_fini(&description);
    struct grid_cursor cursor = grid_cursor_over(body);
    if (status == GRID_OK)
        grid_codec_get(&cursor, GRID_LAYOUT(GRID_HEARTBEAT_REPLY), reply);
    return status;
}

static int set_up(void **state)
{
    (void)state;
    init_cluster(&store);
    lead_cluster();
    rig_connect(&first, GRID_ROLE_NODE);
    rig_connect(&second, GRID_ROLE_NODE);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rig_disconnect(&first);
    rig_disconnect(&second);
    leave_cluster();
    grid_cluster_fini(&cluster);
    rig_stop();
    return 0;
}

TEST(a_view_is_settled_only_once_every_member_has_it)
{
    struct grid_heartbeat_reply one = {0}, two = {0};
    assert_ok(beat(&first, describe_member(1, "127.0.0.1:1"), &one));
    assert_true(one.epoch == 7 && one.members.size > 0 && !one.is_settled);
    assert_ok(beat(&second, describe_member(2, "127.0.0.1:2"), &two));
    assert_ok(beat(&second, describe_member(2, "127.0.0.1:2"), &two));
    assert_true(two.members.size == 0 && !two.is_settled);
    assert_ok(beat(&first, describe_member(1, "127.0.0.1:1"), &one));
    assert_ok(beat(&first, describe_member(1, "127.0.0.1:1"), &one));
    assert_true(one.is_settled && cluster.other_count == 2 && cluster.slot_count == 5);
}

TEST(an_address_is_free_again_once_its_node_has_said_goodbye)
{
    struct grid_heartbeat_reply reply = {0};
    assert_ok(beat(&first, describe_member(1, "127.0.0.1:1"), &reply));
    assert_fails(beat(&second, describe_member(2, "127.0.0.1:1"), &reply), GRID_ERR_CONFLICT,
                 "--advertise");
    rig_send(&first, PACKET(GRID_GOODBYE));
    rig_run_until(cluster.other_count == 0);
    assert_ok(beat(&second, describe_member(2, "127.0.0.1:1"), &reply));
}

TEST(an_older_node_and_a_newer_level_shut_each_other_out)
{
    struct grid_heartbeat_reply reply = {0};
    struct grid_member older = describe_member(1, "127.0.0.1:1");
    older.flags = 0;
    cluster.rising_level = GRID_LEVEL;
    assert_fails(beat(&first, older, &reply), GRID_ERR_DENIED, "upgrade it");
    cluster.rising_level = 0;
    assert_ok(grid_cluster_check_level(&cluster, GRID_LEVEL));
    assert_ok(beat(&first, older, &reply));
    assert_fails(grid_cluster_check_level(&cluster, GRID_LEVEL), GRID_ERR_CONFLICT, "127.0.0.1:1");
}

TEST(a_peer_that_has_no_memory_is_not_added)
{
    struct grid_member member = describe_member(1, "127.0.0.1:1");
    each_failing_allocation {
        struct grid_peer *peer;
        enum grid_status status = grid_peer_update(&cluster, &member, &peer);
        assert_int_equal(status, stop_failing_allocations() ? GRID_ERR_NO_MEMORY : GRID_OK);
        assert_int_equal(grid_peer_find(&cluster, 1) != NULL, status == GRID_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_view_is_settled_only_once_every_member_has_it, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_address_is_free_again_once_its_node_has_said_goodbye,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_older_node_and_a_newer_level_shut_each_other_out, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_peer_that_has_no_memory_is_not_added, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
