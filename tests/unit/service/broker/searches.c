/* Searches and writes that are large, slow or resent. */
#include "space_rig.h"

TEST(a_literal_anywhere_is_found_at_once_and_a_scan_takes_turns)
{
    struct grid_value common = grid_field("kind", grid_str("trade"));
    fill(GRID_OBJECT(common, grid_field("legs", GRID_ARRAY(grid_i64(1), grid_i64(2)))), 100000);
    fill(GRID_OBJECT(common, grid_field("legs", GRID_ARRAY(grid_i64(1), grid_i64(3)))), 1);
    find(0, GRID_FIND_READ,
         GRID_OBJECT(common, grid_field("legs", GRID_ARRAY(grid_null(), grid_f64(3)))), 0);
    assert_int_equal(f.status, GRID_OK);
    find(0, GRID_FIND_READ,
         GRID_OBJECT(grid_field(
             "legs", GRID_ARRAY(grid_null(), GRID_MATCH_RANGE(grid_i64(3), grid_null())))),
         0);
    assert_true(count_ticks_to_reply() > 10);
    assert_int_equal(f.status, GRID_OK);
}

static uint64_t late_id;

static void keep_late_id(uint64_t sequence, enum grid_status status, struct grid_bytes body)
{
    struct grid_cursor reply = grid_cursor_over(body);
    (void)sequence;
    late_id = status == GRID_OK ? grid_cursor_varint(&reply) : 0;
}

TEST(a_scan_outlives_the_tuples_under_it_and_gets_what_returns_behind_it)
{
    struct grid_value wanted = GRID_ARRAY(GRID_MATCH_PREFIX("w"));
    struct grid_delivery taken;
    fill(GRID_ARRAY(grid_str("wanted")), 1);
    fill(GRID_ARRAY(grid_str("filler")), 50000);
    struct grid_cursor reply = find(0, GRID_FIND_TAKE, wanted, 0);
    grid_codec_get(&reply, GRID_LAYOUT(GRID_DELIVERY), &taken);
    f.on_late_reply = keep_late_id;
    find(1, GRID_FIND_READ, wanted, 0);
    assert_int_equal(f.status, GRID_ERR_PENDING);
    ASK(0, GRID_SPACE_FIND,
        .space_find = {GRID_FIND_CONFIRM, 5000, .space = SPACE, .pattern = encode(grid_null())});
    settle_token(0, taken.token, GRID_ACK_MODE_RELEASE);
    pass_time(0);
    assert_int_equal(late_id, taken.id);
}

TEST(a_costly_watch_holds_up_no_search)
{
    ASK(0, GRID_SPACE_NOTIFY,
        .space_notify = {1, 0, SPACE, encode(GRID_ARRAY(GRID_MATCH_REGEX("^(a+)+$")))});
    fill(GRID_ARRAY(grid_str("job"), grid_i64(1)), 1);
    fill(GRID_ARRAY(grid_str("aaaaaaaaaaaaa!")), 1000);
    find(1, GRID_FIND_TAKE, GRID_ARRAY(grid_str("job"), grid_null()), 0);
    assert_int_equal(f.status, GRID_OK);
    assert_true(has_work_left());
}

static size_t late_count;

static void count_late(uint64_t sequence, enum grid_status status, struct grid_bytes body)
{
    (void)sequence, (void)body;
    late_count += status == GRID_OK;
}

static void pass_ticks(size_t count)
{
    while (count-- > 0)
        pass_time(0);
}

TEST(a_crowd_of_takers_holds_up_no_other_search_and_misses_nothing)
{
    enum { CROWD = 2000, WRITES = 2000 };
    f.on_late_reply = count_late;
    for (int i = 0; i < CROWD; i++)
        find(0, GRID_FIND_TAKE, GRID_ARRAY(GRID_MATCH_RANGE(grid_i64(100), grid_null())), 60000);
    pass_ticks(5);
    find(1, GRID_FIND_TAKE, GRID_ARRAY(grid_str("later"), grid_null()), 60000);
    fill(GRID_ARRAY(grid_i64(1)), WRITES);
    fill(GRID_ARRAY(grid_i64(100)), 10);
    fill(GRID_ARRAY(grid_str("later"), grid_i64(1)), 1);
    pass_ticks(6);
    assert_int_equal(late_count, 1);
    find(1, GRID_FIND_READ, GRID_ARRAY(grid_i64(1)), 0);
    assert_int_equal(f.status, GRID_OK);
    find(1, GRID_FIND_TAKE, GRID_ARRAY(grid_i64(1)), 0);
    assert_int_equal(f.status, GRID_OK);
    while (has_work_left())
        pass_time(0);
    assert_int_equal(late_count, 11);
}

TEST(a_batch_of_too_many_fields_is_refused)
{
    static struct grid_value cells[250], rows[250];
    for (size_t i = 0; i < 250; i++) {
        cells[i] = grid_i64(1);
        rows[i] = grid_array(cells, 250);
    }
    write_many(0, grid_array(rows, 250), 10, (struct grid_packet){0}, false);
    assert_int_equal(f.status, GRID_ERR_LIMIT);
}

TEST(a_wait_that_is_resent_does_not_start_again)
{
    struct grid_packet wait = {
        GRID_SPACE_FIND,
        {.resent = 900},
        .space_find = {GRID_FIND_READ, 1, 1000, .space = SPACE, .pattern = encode(grid_null())}};
    f.status = GRID_ERR_PENDING;
    grid_broker_serve(f.broker,
                      &(struct grid_request_context){f.clients[0], 1, f.sequence, .may_wait = true},
                      &wait);
    pass_time(50);
    assert_int_equal(f.status, GRID_ERR_PENDING);
    pass_time(100);
    assert_int_equal(f.status, GRID_ERR_EMPTY);
}

TEST(a_write_that_is_resent_after_a_restart_is_stored_once)
{
    write_many(0, GRID_ARRAY(grid_i64(1)), 3, (struct grid_packet){0}, true);
    struct grid_cursor reply = find(0, GRID_FIND_COUNT, grid_null(), 0);
    assert_int_equal(grid_cursor_varint(&reply), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_literal_anywhere_is_found_at_once_and_a_scan_takes_turns),
        RIGGED(a_scan_outlives_the_tuples_under_it_and_gets_what_returns_behind_it),
        RIGGED(a_costly_watch_holds_up_no_search),
        RIGGED(a_crowd_of_takers_holds_up_no_other_search_and_misses_nothing),
        RIGGED(a_batch_of_too_many_fields_is_refused),
        RIGGED(a_wait_that_is_resent_does_not_start_again),
        RIGGED(a_write_that_is_resent_after_a_restart_is_stored_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
