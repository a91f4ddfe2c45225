/* A map whose chunks are answered in any order and any pieces, and whose node may be lost. */
#include "check.h"

#include <grid/binding.h>

#include "base/bytes.h"
#include "fake_node.h"

enum { ROUND_COUNT = 12, BATCH_MAX = 50, REFUSED_EVERY = 701, LARGE_EVERY = 503 };

struct trial {
    struct grid_map *map;
    bool is_ordered;
    uint32_t count, put, taken;
    bool is_taken[FAKE_ITEM_MAX];
};

/* It starts with the item's number. */
static struct grid_bytes input_of(uint32_t number)
{
    static char input[GRID_CHUNK_ITEM_SIZE];
    memcpy(input, &number, sizeof number);
    return grid_bytes_of(input, number % LARGE_EVERY == 1 ? sizeof input : 4 + number % 200);
}

static bool is_refused(uint64_t number)
{
    return number % REFUSED_EVERY == 2;
}

static void put_some(struct trial *trial)
{
    for (size_t n = random_below(3000);
         n > 0 && trial->put < trial->count && !grid_map_full(trial->map); n--, trial->put++)
        assert_ok(is_refused(trial->put) ? grid_map_put_failure(trial->map, GRID_ERR_LIMIT, "big")
                                         : grid_map_put(trial->map, input_of(trial->put)));
}

static void check(struct trial *trial, uint64_t index, enum grid_status status,
                  struct grid_bytes result)
{
    assert_true(index < trial->put && !trial->is_taken[index]);
    trial->is_taken[index] = true;
    trial->taken++;
    if (is_refused(index))
        assert_fails(status, GRID_ERR_LIMIT, "big");
    else if (fake_item_fails(index))
        assert_fails(status, GRID_ERR_TASK, "it fails");
    else
        assert_true(status == GRID_OK && grid_bytes_equal(result, input_of((uint32_t)index)));
}

static void take_one(struct trial *trial)
{
    struct grid_reply *reply;
    uint64_t index = trial->taken;
    enum grid_status status =
        trial->is_ordered ? grid_map_next(trial->map, GRID_FOREVER, &reply)
                          : grid_map_next_unordered(trial->map, GRID_FOREVER, &index, &reply);
    check(trial, index, status, reply ? grid_reply_bytes(reply) : GRID_NO_BYTES);
    grid_reply_free(reply);
}

static void take_many(struct trial *trial)
{
    static char room[2 * GRID_CHUNK_ITEM_SIZE];
    size_t sizes[BATCH_MAX];
    uint64_t indices[BATCH_MAX] = {0};
    size_t count = grid_map_take_unordered(trial->map, room, random_below(sizeof room), sizes,
                                           trial->is_ordered ? NULL : indices, BATCH_MAX);
    const char *at = room;
    for (size_t i = 0; i < count; at += sizes[i++])
        check(trial, trial->is_ordered ? trial->taken : indices[i], GRID_OK,
              grid_bytes_of(at, sizes[i]));
}

/* Returns how many items it had. */
static uint32_t map_through(enum fake_fault fault, unsigned next_level, bool is_ordered)
{
    static struct trial trial;
    struct grid_client *client;
    trial = (struct trial){.is_ordered = is_ordered,
                           .count = 1 + (uint32_t)random_below(FAKE_ITEM_MAX)};
    fake_node_plan((struct fake_plan){fault, random_below(trial.count), next_level,
                                      (unsigned)random_below(1000)});
    assert_ok(fake_node_connect(&client));
    assert_ok(grid_map_open(client, "items", NULL, &trial.map));
    while (trial.taken < trial.count) {
        put_some(&trial);
        for (size_t n = random_below(100); n > 0 && trial.taken < trial.put; n--)
            random_below(2) ? take_one(&trial) : take_many(&trial);
    }
    assert_int_equal(grid_map_next(trial.map, 0, NULL), GRID_ERR_EMPTY);
    grid_map_close(trial.map);
    grid_disconnect(client);
    return trial.count;
}

/* An item that the node knows to have been sent before is not counted: it runs only if its task is
 * idempotent. */
static void check_rounds(enum fake_fault fault)
{
    for (unsigned round = 0; round < ROUND_COUNT; round++) {
        uint32_t count = map_through(fault, round % 3 ? GRID_LEVEL : GRID_FIRST_LEVEL, round % 2);
        for (uint32_t i = 0; i < count; i++)
            assert_in_range(seen.item_runs[i], !is_refused(i) && fault != FAKE_RESTART,
                            !is_refused(i));
    }
    assert_true(seen.packets[GRID_CHUNK] > 0);
}

TEST(each_item_has_its_own_outcome_however_a_chunk_is_answered)
{
    check_rounds(FAKE_NO_FAULT);
    assert_int_equal(seen.sessions, ROUND_COUNT);
}

TEST(a_resumed_session_runs_each_item_once)
{
    check_rounds(FAKE_DROP);
    assert_int_equal(seen.resent_calls, 0);
}

TEST(items_that_a_lost_node_may_have_run_are_marked_as_resent)
{
    check_rounds(FAKE_RESTART);
    assert_true(seen.resent_calls > 0);
}

TEST(items_that_are_handed_back_run_once_on_the_next_node_whatever_its_level)
{
    check_rounds(FAKE_LEAVE);
    assert_true(seen.sessions > ROUND_COUNT);
    assert_int_equal(seen.resent_calls, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NODE_TEST(each_item_has_its_own_outcome_however_a_chunk_is_answered),
        NODE_TEST(a_resumed_session_runs_each_item_once),
        NODE_TEST(items_that_a_lost_node_may_have_run_are_marked_as_resent),
        NODE_TEST(items_that_are_handed_back_run_once_on_the_next_node_whatever_its_level)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
