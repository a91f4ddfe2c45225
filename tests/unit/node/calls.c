/* Calls and maps of the probe module, in real workers. */
#include "calls_rig.h"

#include <sys/mman.h>

#include "node/calls/requests.h"
#include "node/modules/loaded.h"

static struct client client;

/* As `grid run` leaves it: in memory, and known by its hash. */
static void load_probe(void)
{
    struct grid_buffer file = {0};
    struct grid_manifest manifest;
    struct grid_pool *pool;
    assert_ok(grid_file_read(PROBE_PATH, GRID_MODULE_MAX, &file));
    assert_ok(grid_manifest_read(grid_buffer_bytes(&file), &manifest));
    assert_ok(grid_pool_new(&rig.runtime.exec, &(struct grid_hash){{1}}, &manifest, &pool));
    grid_pool_provide(pool, memfd_create("module", MFD_CLOEXEC));
    assert_ok(grid_fd_write(pool->fd, "the module", grid_buffer_bytes(&file)));
    assert_ok(grid_modules_keep(&modules, pool, &(uint64_t){1}));
    grid_pool_release(pool);
    grid_manifest_fini(&manifest);
    grid_buffer_fini(&file);
}

static struct grid_bytes name(const char *task)
{
    static char text[GRID_TASK_NAME_MAX];
    snprintf(text, sizeof text, "probe@%s.%s", grid_hash_text(&(struct grid_hash){{1}}).text, task);
    return TEXT(text);
}

#define CALL(task_name, text) \
    PACKET(GRID_CALL, .call = {.task = name(task_name), .input = TEXT(text)})

static int set_up(void **state)
{
    (void)state;
    init_calls();
    start_replica();
    load_probe();
    rig_connect(&client, GRID_ROLE_CLIENT);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rig_disconnect(&client);
    close_blobs();
    stop_calls();
    return 0;
}

TEST(a_call_gives_its_result_or_says_what_is_missing)
{
    struct grid_bytes body;
    assert_ok(rig_request(&client, CALL("echo", "hello"), &body));
    assert_bytes(body, "hello");
    assert_fails(rig_request(&client, CALL("ecko", ""), NULL), GRID_ERR_NOT_FOUND, "echo");
}

TEST(a_resent_call_is_not_run_again_unless_that_is_harmless)
{
    struct grid_packet resent = *CALL("nap", "0");
    resent.envelope.resent = 1;
    assert_fails(rig_request(&client, &resent, NULL), GRID_ERR_UNKNOWN, "GRID_IDEMPOTENT");
    assert_int_equal(rig.runtime.exec.started_count, 0);
}

TEST(a_paused_map_starts_only_the_items_that_are_awaited)
{
    uint64_t map = rig_send(&client, PACKET(GRID_MAP, .map.task = name("echo")));
    rig_send(&client, PACKET(GRID_PAUSE, .pause = {map, map + 1}));
    for (int i = 0; i < 2; i++)
        rig_send(&client, PACKET(GRID_CALL, .call.map = map));
    assert_int_equal(rig_receive(&client).reply.sequence, map + 1);
    assert_ok(rig_request(&client, CALL("echo", "later"), NULL));
    rig_send(&client, PACKET(GRID_PAUSE, .pause = {map}));
    assert_int_equal(rig_receive(&client).reply.sequence, map + 2);
}

TEST(a_node_that_is_leaving_hands_back_only_what_has_not_started)
{
    rig_send(&client, CALL("patient", ""));
    rig_run_until(rig.runtime.exec.slots_used == 1);
    uint64_t queued = rig_send(&client, CALL("echo", ""));
    rig_run_until(rig.runtime.exec.call_count == 2);
    grid_calls_hand_back(client.session);
    struct grid_packet packet = rig_receive(&client);
    assert_true(packet.reply.sequence == queued && packet.reply.status == GRID_ERR_RETRY);
    assert_int_equal(rig.runtime.exec.call_count, 1);
}

static uint64_t open_map(const char *task)
{
    return rig_send(&client, PACKET(GRID_MAP, .map.task = name(task)));
}

#define CHUNK(map, skipped, inputs) PACKET(GRID_CHUNK, .chunk = {map, TEXT(skipped), TEXT(inputs)})

/* Up to a chunk's reply, marks each place with its result's size, L if that is large, or !. */
static enum grid_status receive_answers(char *letters)
{
    for (;;) {
        struct grid_packet packet = rig_receive(&client);
        if (packet.type == GRID_REPLY)
            return (enum grid_status)packet.reply.status;
        if (packet.type == GRID_OUTCOME)
            letters[packet.outcome.place] = packet.outcome.status ? '!' : 'L';
        struct grid_cursor list =
            grid_cursor_over(packet.type == GRID_RESULTS ? packet.results.list : GRID_NO_BYTES);
        for (struct grid_bytes result; grid_codec_next(&list, "b", &result);)
            letters[packet.results.place++] = (char)('0' + result.size);
    }
}

TEST(a_chunk_runs_all_but_its_skipped_items_and_answers_a_large_result_by_itself)
{
    char letters[] = "-----";
    rig_send(&client, CHUNK(open_map("zeros"), "\2", "\0011\0012\00520000\0014\0015"));
    assert_ok(receive_answers(letters));
    assert_string_equal(letters, "1-L45");
}

TEST(a_chunk_that_is_malformed_resent_or_of_no_map_runs_nothing)
{
    char many[2 * GRID_CHUNK_MAX + 3] = "";
    uint64_t map = open_map("nap");
    struct grid_packet resent = *CHUNK(map, "", "\1a");
    resent.envelope.resent = 1;
    memset(many, 1, sizeof many - 1);
    assert_fails(rig_request(&client, CHUNK(map, "", "\1a\2b"), NULL), GRID_ERR_INVALID, "a list");
    assert_fails(rig_request(&client, CHUNK(map, "", many), NULL), GRID_ERR_INVALID, "up to 1024");
    assert_fails(rig_request(&client, CHUNK(0, "", "\1a"), NULL), GRID_ERR_NOT_FOUND, "not open");
    assert_fails(rig_request(&client, &resent, NULL), GRID_ERR_UNKNOWN, "GRID_IDEMPOTENT");
    assert_int_equal(rig.runtime.exec.started_count, 0);
}

TEST(a_pause_within_a_chunk_holds_the_rest_of_it_which_can_be_handed_back)
{
    char letters[] = "----";
    uint64_t map = open_map("zeros");
    rig_send(&client, PACKET(GRID_PAUSE, .pause = {map, map + 1, 1}));
    rig_send(&client, CHUNK(map, "", "\0011\0012\0013\0014"));
    rig_run_until(rig.runtime.exec.finished_count == 2 && rig.runtime.exec.busy_count == 0);
    grid_calls_hand_back(client.session);
    assert_int_equal(receive_answers(letters), GRID_ERR_RETRY);
    assert_string_equal(letters, "12--");
}

TEST(cancelling_a_chunk_ends_each_of_its_items)
{
    char letters[] = "----";
    uint64_t chunk = rig_send(&client, CHUNK(open_map("patient"), "", "\1a\1b\1c\1d"));
    rig_run_until(rig.runtime.exec.slots_used > 0);
    rig_send(&client, PACKET(GRID_CANCEL, .cancel = {chunk}));
    assert_ok(receive_answers(letters));
    assert_string_equal(letters, "!!!!");
    assert_int_equal(rig.runtime.exec.call_count, 0);
}

TEST(a_call_that_has_no_memory_is_refused_and_leaves_nothing)
{
    struct grid_incoming incoming = {client.session, &calls, *CALL("echo", "hello")};
    each_failing_allocation {
        enum grid_status status = grid_handle_call(&incoming);
        bool has_failed = stop_failing_allocations();
        assert_int_equal(status, has_failed ? GRID_ERR_NO_MEMORY : GRID_ERR_PENDING);
        assert_int_equal(rig.runtime.exec.call_count, !has_failed);
        grid_calls_trim(&calls);
    }
    assert_bytes(rig_receive(&client).reply.body, "hello");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_call_gives_its_result_or_says_what_is_missing, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_resent_call_is_not_run_again_unless_that_is_harmless,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_paused_map_starts_only_the_items_that_are_awaited, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_node_that_is_leaving_hands_back_only_what_has_not_started,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_call_that_has_no_memory_is_refused_and_leaves_nothing,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_chunk_runs_all_but_its_skipped_items_and_answers_a_large_result_by_itself, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(a_chunk_that_is_malformed_resent_or_of_no_map_runs_nothing,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_pause_within_a_chunk_holds_the_rest_of_it_which_can_be_handed_back, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(cancelling_a_chunk_ends_each_of_its_items, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
