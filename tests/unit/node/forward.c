/* Passing requests on. The node is its own peer, so every step takes the real path. */
#include "cluster_rig.h"

#include "node/forward/gather.h"

static struct grid_forwarder forwarder;
static struct client client;
static const struct grid_store store;

static enum grid_status say_who(struct grid_incoming *incoming)
{
    grid_buffer_printf(incoming->report, "%s%s", incoming->session->identity.name,
                       incoming->session->proxy ? ", by proxy" : "");
    return GRID_OK;
}

static enum grid_status pass_on(struct grid_incoming *incoming)
{
    return grid_forward_to(incoming, cluster.self, PACKET(GRID_NOTHING));
}

static enum grid_status echo(void *layer, struct grid_bytes subject, struct grid_buffer *out)
{
    (void)layer;
    grid_buffer_append(out, subject);
    return GRID_OK;
}

static enum grid_status join(void *layer, const struct grid_gather *gather, struct grid_buffer *out)
{
    (void)layer;
    GRID_TRY(gather->parts->status);
    grid_gather_each (part, gather)
        grid_buffer_append(out, part->is_up ? grid_buffer_bytes(&part->body) : TEXT(", down"));
    return GRID_OK;
}

static enum grid_status start_gather(struct grid_incoming *incoming)
{
    return grid_gather_start(&forwarder, incoming, TEXT("up"), NULL);
}

static int set_up(void **state)
{
    (void)state;
    static const struct grid_route routes[] = {{GRID_NOTHING, say_who},
                                               {GRID_QUEUE_LIST, say_who},
                                               {GRID_TRUST_LIST, pass_on},
                                               {GRID_STATUS, start_gather},
                                               {0}};
    static const struct grid_gather_kind kind = {GRID_STATUS, GRID_GATHER_QUICK_MS, echo, join};
    init_cluster(&store);
    forwarder = (struct grid_forwarder){0};
    assert_ok(grid_forwarder_init(&forwarder, &cluster));
    grid_server_add_routes(&rig.server, routes, NULL);
    grid_gather_add_kind(&forwarder, &kind, NULL);
    lead_cluster();
    rig_connect(&client, GRID_ROLE_CLIENT);
    strcpy(client.session->identity.name, "desk");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rig_disconnect(&client);
    leave_cluster();
    grid_forwarder_fini(&forwarder);
    grid_cluster_fini(&cluster);
    rig_stop();
    return 0;
}

TEST(a_peers_reply_is_passed_back)
{
    struct grid_bytes body;
    assert_ok(rig_request(&client, PACKET(GRID_TRUST_LIST), &body));
    assert_bytes(body, "local");
}

TEST(the_coordinator_serves_a_relayed_request_as_its_clients)
{
    rig.config.owns_store = false;
    rig_send(&client, PACKET(GRID_QUEUE_LIST));
    assert_int_equal(rig_receive(&client).type, GRID_RECLAIM);
    assert_bytes(rig_receive(&client).reply.body, "desk, by proxy");
    rig_send(&client, PACKET(GRID_GOODBYE));
    rig_run_until(forwarder.proxied_sessions.count == 0);
}

TEST(a_relayed_request_waits_for_a_coordinator)
{
    rig.config.owns_store = false;
    cluster.coordinator = NULL;
    uint64_t sequence = rig_send(&client, PACKET(GRID_QUEUE_LIST));
    assert_true(rig_is_quiet(&client));
    cluster.coordinator = cluster.self;
    grid_relay_review(&forwarder);
    assert_int_equal(rig_receive(&client).type, GRID_RECLAIM);
    struct grid_packet packet = rig_receive(&client);
    assert_true(packet.reply.sequence == sequence && packet.reply.status == GRID_OK);
}

TEST(a_gather_has_a_part_for_a_node_that_is_down)
{
    struct grid_member member = describe_member(1, "127.0.0.1:1");
    struct grid_peer *peer;
    struct grid_bytes body;
    member.state = GRID_MEMBER_DOWN;
    assert_ok(grid_peer_update(&cluster, &member, &peer));
    assert_ok(rig_request(&client, PACKET(GRID_STATUS), &body));
    assert_bytes(body, "up, down");
}

TEST(a_gather_that_has_no_memory_is_answered_once)
{
    struct grid_incoming incoming = {client.session, .packet = {GRID_STATUS, {1}}};
    grid_buffer_reserve(&client.session->outbox, 4096);
    each_failing_allocation {
        enum grid_status status = start_gather(&incoming);
        bool has_failed = stop_failing_allocations();
        if (status == GRID_ERR_PENDING)
            status = (enum grid_status)rig_receive(&client).reply.status;
        assert_int_equal(status, has_failed ? GRID_ERR_NO_MEMORY : GRID_OK);
        assert_true(grid_list_empty(&client.session->requests));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_peers_reply_is_passed_back, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_coordinator_serves_a_relayed_request_as_its_clients,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_relayed_request_waits_for_a_coordinator, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_gather_has_a_part_for_a_node_that_is_down, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_gather_that_has_no_memory_is_answered_once, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
