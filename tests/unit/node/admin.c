/* Operators' requests. */
#include "broker_rig.h"

#include "module/secret_key.h"
#include "node/admin/admin.h"

static struct grid_admin admin;

static void expect_in_reply(struct grid_packet *request, const char *text)
{
    struct grid_bytes body;
    assert_ok(rig_request(&client, request, &body));
    assert_non_null(memmem(body.data, body.size, text, strlen(text)));
}

static int set_up(void **state)
{
    (void)state;
    init_broker();
    admin = (struct grid_admin){0};
    grid_admin_init(&admin, &driver, NULL);
    start_replica();
    rig_connect(&client, GRID_ROLE_ADMIN);
    return 0;
}

TEST(a_change_is_audited_but_a_refused_one_is_not)
{
    struct grid_secret_key *key;
    struct grid_buffer text = {0};
    assert_ok(grid_secret_key_generate(&key));
    struct grid_public_key public = grid_secret_key_public(key);
    grid_public_key_write(&public, &text);
    assert_int_not_equal(
        rig_request(&client, PACKET(GRID_TRUST_ADD, .trust_add = {TEXT("no key")}), NULL), GRID_OK);
    assert_ok(rig_request(&client, PACKET(GRID_TRUST_ADD, .trust_add = {grid_buffer_bytes(&text)}),
                          NULL));
    expect_in_reply(PACKET(GRID_AUDIT_LIST, .audit_list = {10}), grid_key_id_text(public.id).text);
    assert_int_equal(rig.runtime.registry->audit.count, 1);
    grid_secret_key_free(key);
    grid_buffer_fini(&text);
}

TEST(a_drained_node_says_so_until_it_is_resumed)
{
    assert_ok(
        rig_request(&client, PACKET(GRID_NODE_CONTROL, .node_control = {GRID_ORDER_DRAIN}), NULL));
    expect_in_reply(PACKET(GRID_STATUS), "drained");
    assert_int_equal(cluster.slot_count, 0);
    assert_ok(
        rig_request(&client, PACKET(GRID_NODE_CONTROL, .node_control = {GRID_ORDER_RESUME}), NULL));
    expect_in_reply(PACKET(GRID_STATUS), "serving");
}

TEST(one_backup_runs_at_a_time_and_ends_with_its_session)
{
    struct client other;
    rig_connect(&other, GRID_ROLE_ADMIN);
    assert_ok(rig_request(&other, PACKET(GRID_STORE_EXPORT), NULL));
    assert_fails(rig_request(&client, PACKET(GRID_STORE_EXPORT), NULL), GRID_ERR_CONFLICT,
                 "under way");
    rig_send(&other, PACKET(GRID_GOODBYE));
    rig_run_until(!blobs.is_transferring);
    assert_ok(rig_request(&client, PACKET(GRID_STORE_EXPORT), NULL));
    rig_disconnect(&other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_change_is_audited_but_a_refused_one_is_not, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_drained_node_says_so_until_it_is_resumed, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(one_backup_runs_at_a_time_and_ends_with_its_session, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
