/* Routing, sessions and their observers, with handlers of the test's own. */
#include "rig.h"

#include "node/server/connection.h"

enum { MIB = 1 << 20 };

static struct client client;
static struct grid_request waiting;
static struct grid_session_observer observers[2];
static char events[16];
static struct grid_charge others;
static int waiting_turns;
static uint8_t noise[4 * MIB];

static enum grid_status say_layer(struct grid_incoming *incoming)
{
    grid_buffer_append(incoming->report, TEXT(incoming->layer));
    return GRID_OK;
}

static enum grid_status echo(struct grid_incoming *incoming)
{
    grid_buffer_append(incoming->report, incoming->packet.call.input);
    return GRID_OK;
}

static void on_cancel(struct grid_request *request)
{
    grid_request_reply(request, GRID_ERR_CANCELLED, TEXT("cancelled"));
}

static enum grid_status wait_for_ever(struct grid_incoming *incoming)
{
    waiting = (struct grid_request){.cancel = on_cancel, .cost = grid_incoming_cost(incoming)};
    grid_incoming_defer(incoming, &waiting);
    return GRID_ERR_PENDING;
}

static void note(const struct grid_session_observer *observer, char first)
{
    events[strlen(events)] = (char)(first + (observer - observers));
}

static void on_opened(struct grid_session_observer *observer, struct grid_session *session)
{
    memset(grid_session_part(session, observer), (int)observer->part_size, observer->part_size);
}

static void on_changed(struct grid_session_observer *observer, struct grid_session *session)
{
    note(observer, grid_session_is_away(session) ? 'a' : 'A');
}

static void on_ended(struct grid_session_observer *observer, struct grid_session *session)
{
    const uint8_t *part = grid_session_part(session, observer);
    note(observer,
         part[0] == observer->part_size && part[observer->part_size - 1] == part[0] ? 'x' : '0');
}

static int set_up(void **state)
{
    (void)state;
    static const struct grid_route routes[] = {{GRID_NOTHING, say_layer},
                                               {GRID_ACCESS_LIST, say_layer},
                                               {GRID_QUEUE_LIST, say_layer},
                                               {GRID_STATUS, wait_for_ever},
                                               {GRID_CALL, echo},
                                               {0}};
    rig_start();
    grid_server_add_routes(&rig.server, routes, "here");
    rig.server.forward = (struct grid_route){.handle = say_layer, .layer = "forwarded"};
    for (size_t i = 0; i < 2; i++) {
        observers[i] = (struct grid_session_observer){3 + 30 * i, on_opened, on_changed, on_ended};
        grid_sessions_observe(&rig.server, &observers[i]);
    }
    memset(events, 0, sizeof events);
    random_fill(noise, sizeof noise);
    rig.server.budget.cap = 48ULL * MIB;
    rig_connect(&client, GRID_ROLE_CLIENT);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rig_disconnect(&client);
    grid_charge_end(&rig.server.budget, &others);
    rig_close();
    rig_stop();
    return 0;
}

TEST(a_request_reaches_its_layer_only_if_the_role_allows)
{
    struct grid_bytes body;
    assert_ok(rig_request(&client, PACKET(GRID_NOTHING), &body));
    assert_bytes(body, "here");
    assert_fails(rig_request(&client, PACKET(GRID_ACCESS_LIST), NULL), GRID_ERR_DENIED, "role");
}

TEST(a_request_for_the_coordinator_is_forwarded_unless_the_store_is_here)
{
    struct grid_bytes body;
    assert_ok(rig_request(&client, PACKET(GRID_QUEUE_LIST), &body));
    assert_bytes(body, "here");
    rig.config.owns_store = false;
    assert_ok(rig_request(&client, PACKET(GRID_QUEUE_LIST), &body));
    assert_bytes(body, "forwarded");
}

TEST(an_open_request_counts_until_it_is_cancelled)
{
    uint64_t sequence = rig_send(&client, PACKET(GRID_STATUS));
    assert_true(rig_is_quiet(&client) && client.session->request_cost > 0);
    rig_send(&client, PACKET(GRID_CANCEL, .cancel = {sequence}));
    assert_int_equal(rig_receive(&client).reply.status, GRID_ERR_CANCELLED);
    assert_int_equal(client.session->request_cost, 0);
}

TEST(a_sequence_number_that_does_not_rise_ends_the_session)
{
    assert_ok(rig_request(&client, PACKET(GRID_NOTHING), NULL));
    client.sequence--;
    rig_send(&client, PACKET(GRID_NOTHING));
    assert_int_equal(rig_receive(&client).goodbye.status, GRID_ERR_PROTOCOL);
    assert_true(grid_list_empty(&rig.server.sessions));
}

TEST(observers_are_told_from_the_top_down_and_keep_their_parts_apart)
{
    rig_send(&client, PACKET(GRID_GOODBYE));
    rig_run_until(grid_list_empty(&rig.server.sessions));
    assert_string_equal(events, "BAbayx");
}

TEST(a_session_that_has_no_memory_is_not_made)
{
    each_failing_allocation {
        struct grid_session *session;
        struct grid_packet hello = {GRID_HELLO, .hello.client_id = TEXT("sixteen bytes id")};
        enum grid_status status =
            grid_session_find_or_make(&rig.server, &client.session->identity, &hello, &session);
        assert_int_equal(status, stop_failing_allocations() ? GRID_ERR_NO_MEMORY : GRID_OK);
        assert_int_equal(rig.server.sessions_by_client.count, 1 + (status == GRID_OK));
    }
}

TEST(the_budget_knows_all_that_its_buffers_have_touched)
{
    struct grid_budget budget;
    struct grid_buffer buffers[4] = {0};
    struct grid_charge charges[4] = {0};
    size_t touched[4] = {0};
    grid_budget_init(&budget, 8ULL * MIB);
    for (int step = 0; step < 2000; step++) {
        size_t i = random_below(4), size = random_below(MIB >> random_below(12));
        if (random_below(2))
            grid_buffer_append(&buffers[i], grid_bytes_of(noise, size));
        else
            grid_buffer_consume(&buffers[i], GRID_MIN(3 * size, grid_buffer_size(&buffers[i])));
        touched[i] = GRID_MAX(touched[i], buffers[i].end);
        grid_charge_buffer(&budget, &charges[i], &buffers[i], 0);
        grid_budget_trim(&budget);

        size_t used = 0, held = 0;
        for (i = 0; i < 4; i++) {
            used += buffers[i].end;
            held += touched[i] = GRID_MIN(touched[i], GRID_MAX(buffers[i].capacity, 1) - 1);
        }
        assert_int_equal(budget.used, used);
        assert_true(held <= budget.used + budget.spare);
        assert_true(held <= GRID_MAX(budget.cap / 2, used + budget.cap / 32));
    }
    for (size_t i = 0; i < 4; i++) {
        grid_charge_end(&budget, &charges[i]);
        grid_buffer_fini(&buffers[i]);
    }
    assert_true(budget.used == 0 && grid_list_empty(&budget.shrunk));
}

static struct grid_packet *large_call(size_t size)
{
    static struct grid_packet packet;
    packet = (struct grid_packet){GRID_CALL, .call.input = {noise, size}};
    return &packet;
}

static bool free_room_for_a_waiter(void)
{
    if (!grid_list_empty(&rig.server.waiting) && ++waiting_turns == 20) {
        assert_true(client.session->connection->inbox.capacity < MIB);
        grid_charge_set(&rig.server.budget, &others, 0);
    }
    return true;
}

TEST(a_large_request_is_not_read_until_it_has_room)
{
    struct grid_bytes body;
    grid_charge_set(&rig.server.budget, &others, 30ULL * MIB);
    rig.step = free_room_for_a_waiter;
    assert_ok(rig_request(&client, large_call(sizeof noise), &body));
    assert_true(others.size == 0 && grid_bytes_equal(body, grid_bytes_of(noise, sizeof noise)));
}

TEST(a_client_that_waits_while_it_is_behind_is_read_again_once_it_confirms)
{
    struct grid_buffer frame = {0};
    size_t taken;
    grid_charge_set(&rig.server.budget, &others, 33ULL * MIB);
    grid_session_reply(client.session, 0, GRID_OK, grid_bytes_of(noise, sizeof noise));
    rig_receive(&client);
    uint64_t received = client.session->sent;
    grid_session_reply(client.session, 0, GRID_OK, grid_bytes_of(noise, MIB / 2));
    client.session->request_cost += MIB; /* so that it is past its allowance */

    struct grid_packet *call = large_call(MIB / 15);
    call->envelope.sequence = ++client.sequence;
    grid_packet_encode(&frame, call);
    assert_ok(grid_channel_write(&client.channel, grid_buffer_bytes(&frame), &taken));
    rig_send(&client, PACKET(GRID_CONFIRM, .confirm = {received}));
    rig_receive(&client);
    assert_int_equal(rig_receive(&client).reply.sequence, client.sequence);
    client.session->request_cost -= MIB;
    assert_true(grid_list_empty(&rig.server.waiting) && rig_is_quiet(&client));
    grid_buffer_fini(&frame);
}

TEST(a_request_that_gets_no_room_is_refused_and_never_held)
{
    grid_charge_set(&rig.server.budget, &others, 30ULL * MIB);
    rig.server.stuck_ms = 1;
    assert_fails(rig_request(&client, large_call(sizeof noise), NULL), GRID_ERR_FULL,
                 "--max-buffered of 48MiB");
    assert_true(client.session->connection->inbox.capacity < MIB);
    assert_ok(rig_request(&client, large_call(MIB / 2), NULL));
    grid_charge_set(&rig.server.budget, &others, 40ULL * MIB);
    assert_fails(rig_request(&client, large_call(MIB / 2), NULL), GRID_ERR_FULL, "no room");
    assert_ok(rig_request(&client, large_call(1000), NULL));
}

TEST(replies_that_an_overfull_node_moves_to_disk_arrive_whole_and_in_order)
{
    size_t sizes[60];
    uint64_t spilled_size = 0;
    for (size_t sent = 0, received = 0, confirmed = client.session->sent; received < 60;) {
        grid_charge_set(&rig.server.budget, &others, random_below(3) ? 40ULL * MIB : 0);
        if (sent < 60 && (sent == received || random_below(2))) {
            sizes[sent] = random_below(MIB >> random_below(6));
            grid_session_reply(client.session, sent, GRID_OK,
                               grid_bytes_of(noise + sent, sizes[sent]));
            sent++;
            rig_turn();
            assert_true(!others.size ||
                        grid_buffer_size(&client.session->outbox) <= GRID_LEAST_ALLOWANCE);
            spilled_size += client.session->spill.size;
            continue;
        }
        struct grid_packet packet = rig_receive(&client);
        assert_true(
            packet.reply.sequence == received &&
            grid_bytes_equal(packet.reply.body, grid_bytes_of(noise + received, sizes[received])));
        confirmed += sizes[received++];
        rig_send(&client, PACKET(GRID_CONFIRM, .confirm = {confirmed}));
    }
    assert_true(spilled_size > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_budget_knows_all_that_its_buffers_have_touched, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_large_request_is_not_read_until_it_has_room, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_client_that_waits_while_it_is_behind_is_read_again_once_it_confirms, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(a_request_that_gets_no_room_is_refused_and_never_held,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            replies_that_an_overfull_node_moves_to_disk_arrive_whole_and_in_order, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(a_request_reaches_its_layer_only_if_the_role_allows, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_request_for_the_coordinator_is_forwarded_unless_the_store_is_here, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_open_request_counts_until_it_is_cancelled, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_sequence_number_that_does_not_rise_ends_the_session,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            observers_are_told_from_the_top_down_and_keep_their_parts_apart, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_session_that_has_no_memory_is_not_made, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
