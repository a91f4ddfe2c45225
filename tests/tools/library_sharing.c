/* libgrid's cache, bulletins and spaces, against a real node that has the sharer module. */
#include <grid/bulletin.h>
#include <grid/cache.h>
#include <grid/space.h>

#include <poll.h>
#include <pthread.h>

#include "suite.h"

#define TEXT grid_bytes_text

enum { PATIENCE_MS = 30000 };

static const struct grid_find_options patiently = {.wait_ms = PATIENCE_MS};

static const struct grid_event *hear(struct grid_listener *listener, enum grid_event_kind kind)
{
    const struct grid_event *event;
    assert_ok(grid_listener_next(listener, PATIENCE_MS, &event));
    assert_int_equal(event->kind, kind);
    return event;
}

/* A miss reads as "-". */
static bool holds(const char *channel, const char *key, const char *value)
{
    const struct grid_entry *entry;
    enum grid_status status = grid_cache_get(client, channel, TEXT(key), NULL, &entry);
    bool same = strcmp(status == GRID_OK ? entry->value.data : "-", value) == 0;
    assert_true(status == GRID_OK || status == GRID_ERR_EMPTY);
    grid_entry_free(entry);
    return same;
}

static void await_value(const char *channel, const char *key, const char *value)
{
    for (int i = 0; !holds(channel, key, value); i++, usleep(1000))
        assert_true(i < PATIENCE_MS);
}

/* A near cache gives the very same entry again. */
static bool is_near(const char *channel, const char *key)
{
    const struct grid_entry *first, *second;
    assert_ok(grid_cache_get(client, channel, TEXT(key), NULL, &first));
    assert_ok(grid_cache_get(client, channel, TEXT(key), NULL, &second));
    bool same = first == second;
    grid_entry_free(first);
    grid_entry_free(second);
    return same;
}

static void await_near(const char *channel, const char *key)
{
    for (int i = 0; !is_near(channel, key); i++, usleep(1000))
        assert_true(i < PATIENCE_MS);
}

TEST(a_near_cache_follows_every_kind_of_change)
{
    const struct grid_entry *taken;
    assert_ok(grid_cache_keep_near(client, "near", 1 << 20));
    for (int change = 0; change < 5; change++) {
        assert_ok(grid_cache_put(other, "near", TEXT("k"), TEXT("old"),
                                 &(struct grid_put_options){.stamp = 5}));
        await_value("near", "k", "old");
        await_near("near", "k");
        assert_ok(change == 0   ? grid_cache_put(other, "near", TEXT("k"), TEXT("new"), NULL)
                  : change == 1 ? grid_cache_extract(other, "near", TEXT("k"), &taken)
                  : change == 2 ? grid_cache_invalidate(other, "near", TEXT("k"), 0)
                  : change == 3 ? grid_cache_invalidate(other, "near", TEXT("k"), 6)
                                : grid_cache_clear(other, "near"));
        await_value("near", "k", change == 0 ? "new" : "-");
    }
    grid_entry_free(taken);
    assert_ok(
        grid_cache_put(client, "near", TEXT("k"), TEXT("brief"), &(struct grid_put_options){100}));
    await_value("near", "k", "-");
}

TEST(a_client_reads_its_own_writes_through_its_near_cache)
{
    char value[16];
    assert_ok(grid_cache_keep_near(client, "own", 1 << 20));
    for (int i = 0; i < 2000; i++) {
        snprintf(value, sizeof value, "%d", i);
        assert_ok(grid_cache_put(client, "own", TEXT("k"), TEXT(value), NULL));
        assert_true(holds("own", "k", value) && holds("own", "k", value));
    }
    await_near("own", "k");
}

TEST(a_near_cache_keeps_to_its_size_and_its_entries_outlive_it)
{
    enum { COUNT = 3000 };
    static uint64_t numbers[COUNT + 1];
    static struct grid_bytes keys[COUNT + 1];
    static const struct grid_entry *first[COUNT + 1], *second[COUNT + 1];
    size_t near_count = 0;
    for (size_t i = 0; i <= COUNT; i++)
        keys[i] = grid_bytes_of(&numbers[numbers[i] = i], sizeof *numbers);
    assert_ok(grid_cache_put_batch(other, "small", keys, keys, COUNT, NULL, NULL));
    assert_ok(grid_cache_keep_near(client, "small", 10000));
    assert_ok(grid_cache_put(other, "small", TEXT("k"), TEXT("v"), NULL));
    assert_ok(grid_cache_get_batch(client, "small", keys, COUNT + 1, NULL, first));
    for (size_t i = COUNT; i-- > 0;)
        assert_ok(grid_cache_get(client, "small", keys[i], NULL, &second[i]));
    await_near("small", "k");
    assert_ok(grid_cache_keep_near(client, "small", 0));
    assert_null(first[COUNT]);
    for (size_t i = 0; i < COUNT; i++) {
        assert_memory_equal(first[i]->value.data, &numbers[i], sizeof *numbers);
        near_count += first[i] == second[i];
        grid_entry_free(first[i]);
        grid_entry_free(second[i]);
    }
    assert_true(near_count <= 10000 / 64);
}

TEST(a_batch_of_large_values_waits_for_its_reader)
{
    enum { COUNT = 40, SIZE = 8 << 20 };
    static char value[SIZE];
    struct grid_bytes keys[COUNT];
    const struct grid_entry *entries[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        keys[i] = TEXT("k");
    assert_ok(grid_cache_put(client, "large", keys[0], grid_bytes_of(value, SIZE), NULL));
    assert_ok(grid_cache_get_batch(client, "large", keys, COUNT, NULL, entries));
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(entries[i]->value.size, SIZE);
        grid_entry_free(entries[i]);
    }
}

enum { BATCH_MAX = 6000 };

static void put_a_batch(const struct grid_bytes *names, struct grid_bytes *model, uint64_t *stamps)
{
    static const char noise[400000] = "noise";
    static struct grid_bytes keys[BATCH_MAX], values[BATCH_MAX];
    static enum grid_status statuses[BATCH_MAX];
    size_t count = 1 + random_below(BATCH_MAX), bad = random_below(2 * count);
    struct grid_put_options options = {.stamp = random_u64()};
    for (size_t i = 0; i < count; i++) {
        size_t place = random_below(BATCH_MAX);
        keys[i] = i == bad ? TEXT("") : names[place];
        values[i] = grid_bytes_of(noise + random_below(5),
                                  random_below(random_below(5000) ? 160 : sizeof noise - 5));
        if (i != bad) {
            model[place] = values[i];
            stamps[place] = options.stamp;
        }
    }
    assert_int_equal(grid_cache_put_batch(client, "runs", keys, values, count, &options, statuses),
                     bad < count ? GRID_ERR_INVALID : GRID_OK);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(statuses[i], i == bad ? GRID_ERR_INVALID : GRID_OK);
}

/* They are cut where a run is full, and at a key or value that no run takes. */
TEST(batches_do_as_their_keys_would_one_by_one)
{
    static uint64_t numbers[BATCH_MAX], stamps[BATCH_MAX];
    static struct grid_bytes names[BATCH_MAX], model[BATCH_MAX];
    static const struct grid_entry *entries[BATCH_MAX];
    for (size_t i = 0; i < BATCH_MAX; i++)
        names[i] = grid_bytes_of(&numbers[numbers[i] = i], sizeof *numbers);
    for (int round = 0; round < 6; round++) {
        grid_disconnect(client); /* as one that has met a bad key asks singly for a while */
        assert_ok(grid_connect(NULL, &client));
        put_a_batch(names, model, stamps);
        assert_ok(grid_cache_get_batch(other, "runs", names, BATCH_MAX, NULL, entries));
        for (size_t i = 0; i < BATCH_MAX; i++) {
            assert_int_equal(entries[i] != NULL, model[i].data != NULL);
            assert_true(!entries[i] ||
                        (entries[i]->value.size == model[i].size &&
                         memcmp(entries[i]->value.data, model[i].data, model[i].size) == 0 &&
                         entries[i]->stamp == stamps[i]));
            grid_entry_free(entries[i]);
        }
    }
    names[BATCH_MAX / 2] = TEXT("");
    assert_fails(grid_cache_get_batch(other, "runs", names, BATCH_MAX, NULL, entries),
                 GRID_ERR_INVALID, "the key is empty");
    for (size_t i = 0; i < BATCH_MAX; i++)
        assert_null(entries[i]);
}

TEST(a_batch_of_puts_has_its_time_to_live_and_reaches_near_caches)
{
    const struct grid_bytes key = TEXT("k"), values[] = {TEXT("old"), TEXT("new")};
    assert_ok(grid_cache_keep_near(client, "run", 1 << 20));
    for (size_t i = 0; i < 2; i++) {
        assert_ok(grid_cache_put_batch(other, "run", &key, &values[i], 1, NULL, NULL));
        await_value("run", "k", values[i].data);
        await_near("run", "k");
    }
    assert_ok(
        grid_cache_put_batch(other, "run", &key, values, 1, &(struct grid_put_options){20}, NULL));
    await_value("run", "k", "-");
}

static void *count_up(void *swapper)
{
    for (int done = 0; done < 300;) {
        const struct grid_entry *entry;
        char next[24];
        if (grid_cache_get(swapper, "swap", TEXT("n"), NULL, &entry) != GRID_OK)
            break;
        snprintf(next, sizeof next, "%ld", strtol(entry->value.data, NULL, 10) + 1);
        done += grid_cache_put(swapper, "swap", TEXT("n"), TEXT(next),
                               &(struct grid_put_options){.condition = GRID_PUT_IF_EQUAL,
                                                          .expected = entry->value}) == GRID_OK;
        grid_entry_free(entry);
    }
    return NULL;
}

TEST(compare_and_swap_loses_no_increment)
{
    pthread_t threads[4];
    assert_ok(grid_cache_put(client, "swap", TEXT("n"), TEXT("0"), NULL));
    assert_ok(grid_cache_keep_near(other, "swap", 1 << 20));
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_up, i % 2 ? client : other), 0);
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    assert_true(holds("swap", "n", "1200"));
}

/* The loader says that it has started, and then waits to be told what to give. */
static void await_loader(const char *key)
{
    struct grid_tuple *tuple;
    assert_ok(grid_space_take(other, "gate", GRID_ARRAY(grid_str("started"), grid_str(key)),
                              &patiently, &tuple));
    assert_ok(grid_tuple_confirm(tuple));
}

static void open_gate(const char *key, const char *result)
{
    assert_ok(grid_space_write(
        other, "gate", GRID_ARRAY(grid_str("give"), grid_str(key), grid_str(result)), NULL, NULL));
}

static void expect_loaded(struct grid_future *future, const char *value)
{
    const struct grid_entry *entry;
    enum grid_status status = grid_cache_collect(future, &entry);
    assert_int_equal(status, strcmp(value, "fail") == 0 ? GRID_ERR_TASK : GRID_OK);
    assert_holds(entry ? (const char *)entry->value.data : grid_last_error(), value);
    grid_entry_free(entry);
}

static const struct grid_get_options gated = {.loader = "sharer.gated"};

TEST(a_load_runs_once_for_all_who_ask_and_its_failure_is_not_kept)
{
    static const char *const results[] = {"fail", "loaded"};
    struct grid_future *futures[50];
    uint64_t count;
    for (size_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < 50; i++)
            assert_ok(grid_cache_get_start(i % 2 ? client : other, "load", TEXT("k"), &gated,
                                           &futures[i]));
        assert_true(holds("load", "k", "-"));
        await_loader("k");
        grid_future_free(futures[0]); /* the one that started it may leave */
        open_gate("k", results[round]);
        for (size_t i = 1; i < 50; i++)
            expect_loaded(futures[i], results[round]);
    }
    assert_true(holds("load", "k", "loaded"));
    assert_ok(grid_space_count(client, "gate", grid_null(), &count));
    assert_int_equal(count, 0);
}

TEST(a_write_during_a_load_stands)
{
    struct grid_future *future;
    for (int puts = 0; puts < 2; puts++) {
        assert_ok(grid_cache_get_start(client, "race", TEXT("r"), &gated, &future));
        await_loader("r");
        assert_ok(puts ? grid_cache_put(other, "race", TEXT("r"), TEXT("put"), NULL)
                       : grid_cache_invalidate(other, "race", TEXT("r"), 0));
        open_gate("r", "stale");
        expect_loaded(future, "stale");
        assert_true(holds("race", "r", puts ? "put" : "-"));
    }
}

TEST(an_application_hears_the_invalidations)
{
    struct grid_listener *listener;
    assert_ok(grid_cache_listen(client, "heard", NULL, &listener));
    assert_ok(grid_cache_put(other, "unheard", TEXT("x"), TEXT(""), NULL));
    assert_ok(grid_cache_put(other, "heard", TEXT("a"), TEXT(""), NULL));
    assert_ok(grid_cache_invalidate(other, "heard", TEXT("b"), 7));
    assert_ok(grid_cache_clear(other, "heard"));
    assert_bytes(hear(listener, GRID_EVENT_INVALIDATION)->key, "a");
    assert_int_equal(hear(listener, GRID_EVENT_INVALIDATION)->older_than, 7);
    assert_bytes(hear(listener, GRID_EVENT_INVALIDATION)->key, "");
    grid_listener_cancel(listener);
}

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

TEST(a_near_cache_of_a_bad_name_is_refused)
{
    assert_fails(grid_cache_keep_near(client, "", 1000), GRID_ERR_INVALID, "empty");
    assert_fails(grid_cache_keep_near(client, NULL, 1000), GRID_ERR_INVALID, "empty");
    assert_fails(grid_cache_keep_near(client, "a\nb", 1000), GRID_ERR_INVALID, "control");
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
        CONNECTED(a_near_cache_follows_every_kind_of_change),
        CONNECTED(a_client_reads_its_own_writes_through_its_near_cache),
        CONNECTED(a_near_cache_keeps_to_its_size_and_its_entries_outlive_it),
        CONNECTED(a_near_cache_of_a_bad_name_is_refused),
        CONNECTED(a_batch_of_large_values_waits_for_its_reader),
        CONNECTED(batches_do_as_their_keys_would_one_by_one),
        CONNECTED(a_batch_of_puts_has_its_time_to_live_and_reaches_near_caches),
        CONNECTED(compare_and_swap_loses_no_increment),
        CONNECTED(a_load_runs_once_for_all_who_ask_and_its_failure_is_not_kept),
        CONNECTED(a_write_during_a_load_stands),
        CONNECTED(an_application_hears_the_invalidations),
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
