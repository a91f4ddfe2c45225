/* Tuple spaces against a model that scans everything and matches in the plainest way. */
#include "space_rig.h"

#include "base/clock.h"
#include "plain_values.h"

enum { TUPLE_MAX = 4096, WAITER_MAX = 4096 };

static struct tuple {
    struct grid_value value;
    uint64_t id, expires_ms, token, lease_ms;
    size_t holder, owner; /* the second is one more than a client's number, or zero */
    bool is_gone, is_volatile;
} tuples[TUPLE_MAX];
static size_t tuple_count;

/* What the broker has answered, and what the model says it should. */
static struct waiter {
    struct grid_value pattern;
    uint64_t sequence, until_ms, got, expected;
    bool takes, is_waiting;
} waiters[WAITER_MAX];
static size_t waiter_count, served_count;

static struct grid_value watched;
static uint64_t expected_news, heard_news, heard_count; /* sums that a loss or a repeat upsets */

static bool is_free(const struct tuple *tuple)
{
    return !tuple->is_gone && !tuple->token;
}

static void happen(struct tuple *tuple, enum grid_event_kind kind)
{
    bool arrives = kind == GRID_EVENT_WRITE || kind == GRID_EVENT_RETURN;
    tuple->is_gone = !arrives && kind != GRID_EVENT_RENEWAL;
    tuple->token = kind == GRID_EVENT_RENEWAL ? tuple->token : 0;
    expected_news += matches(watched, tuple->value, false) ? tuple->id * kind : 0;
    for (struct waiter *waiter = waiters; arrives && waiter < waiters + waiter_count; waiter++) {
        if (!waiter->is_waiting || tuple->is_gone || !matches(waiter->pattern, tuple->value, false))
            continue;
        waiter->is_waiting = false;
        waiter->expected = tuple->id;
        served_count++;
        tuple->is_gone = waiter->takes;
        expected_news += waiter->takes && matches(watched, tuple->value, false)
                             ? tuple->id * GRID_EVENT_TAKE
                             : 0;
    }
}

static void come_back(struct tuple *tuple)
{
    happen(tuple, tuple->expires_ms <= f.now_ms ? GRID_EVENT_EXPIRY : GRID_EVENT_RETURN);
}

static void on_late_reply(uint64_t sequence, enum grid_status status, struct grid_bytes body)
{
    struct grid_cursor reply = grid_cursor_over(body);
    for (struct waiter *waiter = waiters; waiter < waiters + waiter_count; waiter++)
        if (waiter->sequence == sequence && status == GRID_OK)
            waiter->got = grid_cursor_varint(&reply);
}

static void watch(void)
{
    watched = random_below(2) ? grid_null() : loosen(random_value(0), 0);
    expected_news = heard_news = 0;
    ASK(0, GRID_SPACE_NOTIFY, .space_notify = {1, 0, SPACE, encode(watched)});
    assert_int_equal(f.status, GRID_OK);
}

static void hear(void)
{
    struct grid_page page;
    struct grid_cursor reply = ASK(0, GRID_SPACE_POLL, .space_poll = {1, GRID_NEVER});
    if (f.status == GRID_OK && grid_codec_next(&reply, GRID_LAYOUT(GRID_PAGE), &page))
        for (struct grid_feed_event event;
             grid_codec_next(&reply, GRID_LAYOUT(GRID_FEED_EVENT), &event); heard_count++)
            heard_news += event.detail * event.kind;
    grid_broker_client_cancel(f.broker, f.clients[0], f.sequence);
    commit();
    assert_int_equal(heard_news, expected_news);
}

static void note_restart(void)
{
    for (struct tuple *tuple = tuples; tuple < tuples + tuple_count; tuple++) {
        tuple->is_gone |= tuple->is_volatile;
        tuple->lease_ms = f.now_ms + 10 * TICK_MS + TICK_MS / 2;
    }
    for (size_t i = 0; i < waiter_count; i++)
        waiters[i].is_waiting = false;
    watch();
}

static void set_life(struct tuple *tuple, size_t client, uint64_t ttl_ms)
{
    tuple->owner = ttl_ms == GRID_WHILE_CONNECTED ? client + 1 : 0;
    tuple->expires_ms = ttl_ms && !tuple->owner ? f.now_ms + ttl_ms : UINT64_MAX;
}

static uint64_t random_ttl(void)
{
    return random_below(2) ? 0 : random_below(3) ? random_duration() : GRID_WHILE_CONNECTED;
}

static void write_one(size_t client, struct tuple *confirmed)
{
    struct tuple *tuple = &tuples[tuple_count];
    uint64_t ttl_ms = random_ttl();
    *tuple = (struct tuple){random_value(0), .is_volatile = random_below(8) == 0};
    struct grid_cursor reply =
        write_many(client, tuple->value, 1,
                   (struct grid_packet){.space_write = {confirmed ? confirmed->token : 0, ttl_ms,
                                                        tuple->is_volatile}},
                   false);
    assert_int_equal(f.status,
                     !confirmed || confirmed->holder == client ? GRID_OK : GRID_ERR_EXPIRED);
    if (f.status != GRID_OK)
        return;
    if (confirmed)
        happen(confirmed, GRID_EVENT_TAKE);
    tuple->id = grid_cursor_varint(&reply);
    set_life(tuple, client, ttl_ms);
    tuple_count++;
    happen(tuple, GRID_EVENT_WRITE);
}

/* Only the second client waits, and it holds no lease that way. */
static void look(size_t client, struct grid_value pattern, enum grid_find_mode mode)
{
    struct tuple *oldest = NULL;
    uint64_t count = 0;
    uint64_t wait_ms = client == 1 && (mode == GRID_FIND_READ || mode == GRID_FIND_CONFIRM)
                           ? 20 * random_duration() + 25
                           : 0;
    for (size_t i = tuple_count; i-- > 0;)
        if (is_free(&tuples[i]) && matches(pattern, tuples[i].value, false))
            oldest = &tuples[i], count++;
    struct grid_delivery delivery;
    struct grid_cursor reply = find(client, mode, pattern, wait_ms);
    while (f.status == GRID_ERR_PENDING && has_work_left())
        pass_time(0);
    assert_int_equal(f.status, oldest || mode == GRID_FIND_COUNT ? GRID_OK
                               : wait_ms                         ? GRID_ERR_PENDING
                                                                 : GRID_ERR_EMPTY);
    if (mode == GRID_FIND_COUNT)
        assert_int_equal(grid_cursor_varint(&reply), count);
    if (f.status == GRID_ERR_PENDING)
        waiters[waiter_count++] =
            (struct waiter){pattern, f.sequence, f.now_ms + wait_ms,
                            .takes = mode == GRID_FIND_CONFIRM, .is_waiting = true};
    if (!oldest || mode == GRID_FIND_COUNT)
        return;
    grid_codec_get(&reply, GRID_LAYOUT(GRID_DELIVERY), &delivery);
    assert_int_equal(delivery.id, oldest->id);
    assert_true(grid_bytes_equal(delivery.body, encode(oldest->value)));
    oldest->token = delivery.token;
    oldest->holder = client;
    oldest->lease_ms = f.now_ms + 10 * TICK_MS + TICK_MS / 2;
    if (mode == GRID_FIND_CONFIRM)
        happen(oldest, GRID_EVENT_TAKE);
}

static void end_take(size_t client, struct tuple *tuple)
{
    size_t choice = random_below(3);
    if (choice == 0) {
        write_one(client, tuple);
        return;
    }
    settle_token(client, tuple->token, choice == 1 ? GRID_ACK_MODE_ACK : GRID_ACK_MODE_RELEASE);
    assert_int_equal(f.status, tuple->holder == client ? GRID_OK : GRID_ERR_EXPIRED);
    if (f.status == GRID_OK)
        choice == 1 ? happen(tuple, GRID_EVENT_TAKE) : come_back(tuple);
}

static void renew_or_cancel(size_t client, struct tuple *tuple)
{
    uint64_t ttl_ms = random_ttl();
    bool cancels = random_below(2);
    ASK(client, GRID_SPACE_RENEW, .space_renew = {tuple->id, ttl_ms, cancels, SPACE});
    assert_int_equal(f.status, tuple->is_gone ? GRID_ERR_EXPIRED : GRID_OK);
    if (tuple->is_gone)
        return;
    set_life(tuple, client, ttl_ms);
    happen(tuple, cancels ? GRID_EVENT_CANCEL : GRID_EVENT_RENEWAL);
}

/* The order in which leases end together is not the model's to say, so nobody waits meanwhile. */
static void end_waits_if_any_lease_is(uint64_t by_ms)
{
    size_t due_count = 0;
    for (size_t i = 0; i < tuple_count; i++)
        due_count += !tuples[i].is_gone && tuples[i].token && tuples[i].lease_ms <= by_ms;
    for (size_t i = 0; i < waiter_count && due_count > 0; i++) {
        grid_broker_client_cancel(f.broker, f.clients[1], waiters[i].sequence);
        waiters[i].is_waiting = false;
    }
}

static void age(void)
{
    pass_time(0);
    for (size_t i = 0; i < waiter_count; i++)
        waiters[i].is_waiting &= waiters[i].until_ms > f.now_ms;
    for (struct tuple *tuple = tuples; tuple < tuples + tuple_count; tuple++)
        if (!tuple->is_gone && (tuple->token ? tuple->lease_ms : tuple->expires_ms) <= f.now_ms)
            come_back(tuple);
}

static void lose_client(size_t client)
{
    end_waits_if_any_lease_is(UINT64_MAX);
    hear();
    grid_broker_client_detach(f.broker, f.clients[client], random_below(2));
    attach(client);
    for (size_t i = 0; i < waiter_count; i++)
        waiters[i].is_waiting &= client != 1;
    for (struct tuple *tuple = tuples; tuple < tuples + tuple_count; tuple++) {
        tuple->expires_ms = tuple->owner == client + 1 ? f.now_ms : tuple->expires_ms;
        if (!tuple->is_gone && tuple->token && tuple->holder == client)
            come_back(tuple);
    }
    age();
    watch();
}

/* A time to live and a lease that end in one tick could end in either order. */
static void tick(void)
{
    end_waits_if_any_lease_is(f.now_ms + TICK_MS);
    for (struct tuple *tuple = tuples; tuple < tuples + tuple_count; tuple++) {
        if (!tuple->is_gone && tuple->token && tuple->lease_ms <= f.now_ms + TICK_MS &&
            tuple->expires_ms > f.now_ms && tuple->expires_ms <= f.now_ms + TICK_MS)
            settle_token(tuple->holder, tuple->token, GRID_ACK_MODE_ACK),
                happen(tuple, GRID_EVENT_TAKE);
    }
    f.now_ms += TICK_MS;
}

static void act(void)
{
    size_t choice = random_below(200), client = random_below(CLIENT_COUNT);
    struct tuple *some = &tuples[tuple_count - 1 - random_below(GRID_MIN(tuple_count, 60))],
                 *taken = NULL;
    for (size_t i = 0; i < tuple_count; i++)
        taken = !tuples[i].is_gone && tuples[i].token ? &tuples[i] : taken;
    if (choice < 45) {
        write_one(client, NULL);
    } else if (choice < 150) {
        look(client, loosen(random_below(3) ? some->value : random_value(0), 0),
             (enum grid_find_mode)random_below(4));
    } else if (choice < 165 && taken) {
        end_take(client, taken);
    } else if (choice < 180) {
        renew_or_cancel(client, some);
    } else if (choice < 198) {
        tick();
    } else if (choice < 199) {
        lose_client(client);
    } else {
        restart();
        note_restart();
    }
    age();
}

TEST(a_space_does_what_a_plain_scan_does_and_leaves_no_record_behind)
{
    f.on_late_reply = on_late_reply;
    watch();
    write_one(0, NULL);
    /* Few waits are served, so some seeds need longer to see enough of them. */
    for (int i = 0; i < 8000 || (served_count <= 20 && tuple_count < TUPLE_MAX); i++) {
        act();
        hear();
    }
    for (size_t i = 0; i < waiter_count; i++)
        assert_int_equal(waiters[i].got, waiters[i].expected);
    assert_true(served_count > 20 && heard_count > 500);
    lose_client(1);
    for (size_t i = 0; i < tuple_count; i++)
        ASK(0, GRID_SPACE_RENEW, .space_renew = {tuples[i].id, 0, true, SPACE});
    grid_broker_client_detach(f.broker, f.clients[0], true);
    assert_int_equal(count_rows(GRID_RECORD_TUPLE, GRID_RECORD_TUPLE_STATE), 0);
    assert_int_equal(f.broker->spaces.size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_space_does_what_a_plain_scan_does_and_leaves_no_record_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
