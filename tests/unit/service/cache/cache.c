/* The cache against a plain model, and how it spends its budget. */
#include "check.h"

#include <malloc.h>

#include "allocations.h"
#include "base/clock.h"
#include "service/cache/cache.h"
#include "service/cache/slots.h"

enum { KEY_COUNT = 24 };

static struct grid_cache cache;

static int tear_down(void **state)
{
    (void)state;
    grid_cache_fini(&cache);
    return 0;
}

/* Valid until the next call. Even and odd numbers lie in two channels, under the same keys. */
static struct grid_cache_key name_of(size_t number)
{
    static size_t half;
    half = number / 2;
    return (struct grid_cache_key){grid_bytes_text(number % 2 ? "odd" : "even"),
                                   {&half, sizeof half}};
}

static struct model {
    bool exists, is_tombstone;
    uint64_t stamp, expires_ms;
    uint8_t bytes[300];
    size_t size;
} models[KEY_COUNT];

static struct grid_bytes value_of(const struct model *model)
{
    return grid_bytes_of(model->bytes, model->size);
}

/* Under a tight budget, the model first learns what the cache has forgotten. */
static void check_get(size_t number, bool may_forget)
{
    struct model *model = &models[number];
    struct grid_cached found;
    if (model->expires_ms <= cache.now_ms)
        model->exists = model->is_tombstone = false;
    enum grid_status status = grid_cache_find(&cache, name_of(number), &found);
    model->exists &= !may_forget || status == GRID_OK;
    assert_int_equal(status, model->exists ? GRID_OK : GRID_ERR_EMPTY);
    assert_true(!model->exists ||
                (found.stamp == model->stamp && grid_bytes_equal(found.value, value_of(model))));
}

static void put(size_t number)
{
    struct model *model = &models[number],
                 next = {true, .stamp = random_below(6), .size = random_below(3) * 150};
    struct grid_put_options options = {
        random_below(2) * (1 + random_below(500)), next.stamp,
        (enum grid_put_condition)random_below(4),
        value_of(&models[random_below(2) ? number : random_below(KEY_COUNT)])};
    bool holds[] = {
        [GRID_PUT_ALWAYS] = true,
        [GRID_PUT_IF_ABSENT] = !model->exists,
        [GRID_PUT_IF_NEWER] = !(model->exists || model->is_tombstone) || model->stamp < next.stamp,
        [GRID_PUT_IF_EQUAL] = model->exists && grid_bytes_equal(options.expected, value_of(model))};
    random_fill(next.bytes, next.size);
    next.expires_ms = options.ttl_ms ? cache.now_ms + options.ttl_ms + 1 : GRID_NEVER;
    assert_int_equal(grid_cache_store(&cache, name_of(number), value_of(&next), &options),
                     holds[options.condition] ? GRID_OK : GRID_ERR_CONFLICT);
    if (holds[options.condition])
        *model = next;
}

static void invalidate(size_t number, uint64_t older_than)
{
    struct model *model = &models[number];
    assert_ok(grid_cache_drop(&cache, name_of(number), older_than));
    if (older_than == 0)
        model->exists = false;
    else if (!(model->exists || model->is_tombstone) || model->stamp < older_than)
        *model = (struct model){
            .is_tombstone = true, .stamp = older_than - 1, .expires_ms = cache.now_ms + 3600001};
}

static void run_model(uint64_t budget, bool may_forget)
{
    assert_ok(grid_cache_init(&cache, budget));
    memset(models, 0, sizeof models);
    for (int i = 0; i < 100000; i++) {
        size_t choice = random_below(100), number = random_below(KEY_COUNT);
        check_get(number, may_forget);
        if (choice < 60) {
            put(number);
        } else if (choice < 80) {
            invalidate(number, may_forget ? 0 : random_below(6));
        } else if (choice < 99) {
            cache.now_ms += random_below(100);
            grid_cache_sweep(&cache);
        } else {
            assert_ok(grid_cache_drop_channel(&cache, name_of(number).channel));
            for (size_t other = number % 2; other < KEY_COUNT; other += 2)
                models[other] = (struct model){0};
        }
        assert_true(cache.counts.size <= budget);
    }
    assert_int_equal(cache.counts.hits + cache.counts.misses, 100000);
    assert_int_equal(cache.counts.evictions > 0, may_forget);
}

TEST(it_does_what_its_model_does)
{
    run_model(1 << 20, false);
}

TEST(under_a_tight_budget_it_may_forget_but_is_never_wrong)
{
    run_model(2000, true);
}

static void store(size_t number, uint64_t ttl_ms)
{
    static const char value[64];
    assert_ok(grid_cache_store(&cache, name_of(number), grid_bytes_of(value, sizeof value),
                               &(struct grid_put_options){ttl_ms}));
}

TEST(keys_in_use_outlast_a_flood_of_others)
{
    enum { HOT_COUNT = 1000 };
    struct grid_cached found;
    size_t hit_count = 0;
    assert_ok(grid_cache_init(&cache, 1 << 20));
    for (size_t i = 0; i < 200000; i++) {
        store(HOT_COUNT + i, 0);
        if (i % 4 == 0 && grid_cache_find(&cache, name_of(i / 4 % HOT_COUNT), &found) == GRID_OK)
            hit_count++;
        else if (i % 4 == 0)
            store(i / 4 % HOT_COUNT, 0);
    }
    assert_in_range(hit_count, 47500, 50000);
}

static size_t allocated_size(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

TEST(the_budget_covers_what_malloc_really_gives_out)
{
    enum { BUDGET = 16 << 20 };
    size_t before = allocated_size();
    assert_ok(grid_cache_init(&cache, BUDGET));
    for (size_t i = 0; i < 400000; i++)
        store(i, 0);
    assert_true(allocated_size() - before <= BUDGET + BUDGET / 20);
    assert_in_range(cache.counts.entries, BUDGET / 150, BUDGET / 100);
    assert_int_equal(cache.counts.entries + cache.counts.evictions, 400000);
}

TEST(what_expires_or_is_cleared_goes_though_nobody_asks)
{
    assert_ok(grid_cache_init(&cache, 1 << 30));
    for (size_t i = 0; i < 300000; i++)
        store(i, i % 2 ? 1 + i % 5000 : 0);
    assert_ok(grid_cache_drop_channel(&cache, name_of(0).channel));
    for (uint64_t due_ms; (due_ms = grid_cache_sweep(&cache)) != GRID_NEVER;)
        cache.now_ms = due_ms;
    assert_int_equal(cache.counts.expirations, 150000);
    assert_int_equal(cache.counts.size + cache.counts.entries, 0);
}

static uint64_t odd_salt;

static uint64_t salt_of(struct grid_cache *salted, struct grid_cache_key name)
{
    (void)salted;
    return grid_bytes_are(name.channel, "odd") ? odd_salt : 0;
}

TEST(a_new_salt_hides_its_keys_at_once_and_a_sweep_frees_them)
{
    struct grid_cached found;
    assert_ok(grid_cache_init(&cache, 1 << 20));
    cache.salt_of = salt_of;
    for (size_t i = 0; i < 100; i++)
        store(i, 0);
    odd_salt = 7;
    grid_cache_note_new_salts(&cache);
    for (size_t i = 0; i < 100; i++) {
        struct grid_cache_key name = name_of(i);
        name.salt = salt_of(&cache, name);
        assert_int_equal(grid_cache_find(&cache, name, &found), i % 2 ? GRID_ERR_EMPTY : GRID_OK);
    }
    for (uint64_t due_ms; (due_ms = grid_cache_sweep(&cache)) != GRID_NEVER;)
        cache.now_ms = due_ms;
    assert_int_equal(cache.counts.entries, 50);
}

/* Enough keys for the table to grow. */
TEST(a_put_that_finds_no_memory_leaves_the_old_value)
{
    enum { COUNT = 80 };
    each_failing_allocation {
        enum grid_status statuses[COUNT];
        enum grid_status status = grid_cache_init(&cache, 1 << 20);
        for (size_t i = 0; status == GRID_OK && i < COUNT; i++)
            statuses[i] = grid_cache_store(&cache, name_of(i / 2), grid_bytes_text("v"),
                                           &(struct grid_put_options){.stamp = i});
        bool has_failed = stop_failing_allocations();
        for (size_t i = 0; status == GRID_OK && i < COUNT; i += 2) {
            struct grid_cached found;
            for (size_t put = i; put < i + 2; put++)
                assert_true(statuses[put] == GRID_OK ||
                            (has_failed && statuses[put] == GRID_ERR_NO_MEMORY));
            assert_ok(grid_cache_find(&cache, name_of(i / 2), &found));
            assert_int_equal(found.stamp, statuses[i + 1] == GRID_OK ? i + 1 : i);
        }
        grid_cache_fini(&cache);
    }
}

static size_t owner_among(unsigned slot, const uint64_t *instances, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (grid_slot_score(slot, instances[i]) > grid_slot_score(slot, instances[best]))
            best = i;
    return best;
}

TEST(each_node_gets_a_fair_share_of_the_slots)
{
    const uint64_t instances[] = {0x51ed270b1a2c9f03, 0x9ae16a3b2f90404f, 0x0123456789abcdef, 77};
    size_t counts[GRID_COUNT(instances)] = {0};
    for (unsigned slot = 0; slot < GRID_SLOT_COUNT; slot++)
        counts[owner_among(slot, instances, GRID_COUNT(instances))]++;
    for (size_t i = 0; i < GRID_COUNT(instances); i++)
        assert_in_range(counts[i], GRID_SLOT_COUNT / 5, GRID_SLOT_COUNT * 3 / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(it_does_what_its_model_does, tear_down),
        cmocka_unit_test_teardown(under_a_tight_budget_it_may_forget_but_is_never_wrong, tear_down),
        cmocka_unit_test_teardown(keys_in_use_outlast_a_flood_of_others, tear_down),
        cmocka_unit_test_teardown(the_budget_covers_what_malloc_really_gives_out, tear_down),
        cmocka_unit_test_teardown(what_expires_or_is_cleared_goes_though_nobody_asks, tear_down),
        cmocka_unit_test_teardown(a_new_salt_hides_its_keys_at_once_and_a_sweep_frees_them,
                                  tear_down),
        cmocka_unit_test(a_put_that_finds_no_memory_leaves_the_old_value),
        cmocka_unit_test(each_node_gets_a_fair_share_of_the_slots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
