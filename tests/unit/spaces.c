/* Tuple spaces against a model that scans everything and matches in the plainest way. */
#include "broker_rig.h"

#include <grid/space.h>

#include "base/clock.h"
#include "wire/value.h"

#define SPACE grid_bytes_text("s")

enum { TUPLE_MAX = 4096, WAITER_MAX = 4096, NODE_MAX = 1 << 17 };

static struct grid_value nodes[NODE_MAX];
static size_t node_count;

/* Few enough that templates often match. 2 and 2.0 are one number. */
static struct grid_value random_scalar(void)
{
    static const char *const texts[] = {"", "a", "ab", "b"};
    switch (random_below(8)) {
    case 0:
        return grid_null();
    case 1:
        return grid_bool(random_below(2));
    case 2:
        return grid_f64((double)random_below(6) / 2);
    case 3:
        return grid_blob(grid_bytes_text(texts[random_below(2)]));
    case 4:
    case 5:
        return grid_i64((int64_t)random_below(4) - 1);
    default:
        return grid_str(texts[random_below(GRID_COUNT(texts))]);
    }
}

static struct grid_value *new_nodes(size_t count)
{
    assert_true((node_count += count) <= NODE_MAX);
    return &nodes[node_count - count];
}

/* NOLINTBEGIN(misc-no-recursion): bounded by the depth of the values */
static struct grid_value random_value(int depth)
{
    static const char *const names[] = {"x", "y", "z", "$w"};
    if (depth > 0 && (depth > 2 || random_below(4)))
        return random_scalar();
    size_t count = random_below(4), first = random_below(4);
    bool is_object = random_below(2);
    struct grid_value *items = new_nodes(count);
    for (size_t i = 0; i < count; i++)
        items[i] = grid_field(is_object ? names[(first + i) % 4] : NULL, random_value(depth + 1));
    return (is_object ? grid_object : grid_array)(items, count);
}

static struct grid_value test_of(const char *name, struct grid_value operand)
{
    struct grid_value *field = new_nodes(1);
    *field = grid_field(name, operand);
    return grid_object(field, 1);
}

static struct grid_value random_test(void)
{
    static const char *const types[] = {"string", "number", "integer", "array", "null"};
    struct grid_value *ends = new_nodes(2);
    ends[0] = random_below(3) ? grid_f64((double)random_below(3) / 2) : grid_null();
    ends[1] = grid_i64(1 + (int64_t)random_below(2));
    switch (random_below(4)) {
    case 0:
        return test_of("$type", grid_str(types[random_below(GRID_COUNT(types))]));
    case 1:
        return test_of("$range", grid_array(ends, 2));
    default:
        return random_below(2) ? test_of("$prefix", grid_str("a"))
                               : test_of("$regex", grid_str("b$"));
    }
}

/* Much like the value, with parts left out, loosened or changed. */
static struct grid_value loosen(struct grid_value value, int depth)
{
    size_t choice = random_below(12), count = 0;
    if (choice == 0)
        return test_of("$eq", value);
    if (depth > 0 && choice < 6)
        return choice < 3 ? grid_null() : choice < 5 ? random_test() : random_scalar();
    if (value.kind < GRID_VALUE_ARRAY)
        return value;
    struct grid_value *items = new_nodes(value.size);
    for (const struct grid_value *item = value.as.items; item < value.as.items + value.size; item++)
        if (!item->name || (item->name[0] != '$' && random_below(4)))
            items[count++] = grid_field(item->name, loosen(*item, depth + 1));
    return grid_value_of_(value.kind, items, count);
}

static bool is_number(struct grid_value value)
{
    return value.kind == GRID_VALUE_I64 || value.kind == GRID_VALUE_F64;
}

static bool passes(const char *test, struct grid_value operand, struct grid_value value)
{
    const char *text = grid_value_str(value), *type = grid_value_str(operand);
    double number = grid_value_f64(value);
    if (strcmp(test, "$range") == 0)
        return is_number(value) && number <= grid_value_f64(operand.as.items[1]) &&
               (!is_number(operand.as.items[0]) || number >= operand.as.items[0].as.f64);
    if (strcmp(test, "$type") != 0)
        return strcmp(test, "$prefix") == 0 ? *text == 'a' : strchr(text, 'b') != NULL;
    return strcmp(type, "string") == 0   ? value.kind == GRID_VALUE_STR
           : strcmp(type, "array") == 0  ? value.kind == GRID_VALUE_ARRAY
           : strcmp(type, "null") == 0   ? value.kind == GRID_VALUE_NULL
           : strcmp(type, "number") == 0 ? is_number(value)
                                         : is_number(value) && number == (double)(int)number;
}

static bool matches(struct grid_value pattern, struct grid_value value, bool exactly)
{
    struct grid_value first = grid_value_at(pattern, 0);
    if (!exactly && pattern.kind == GRID_VALUE_NULL)
        return true;
    if (!exactly && first.name && first.name[0] == '$')
        return strcmp(first.name, "$eq") == 0 ? matches(first, value, true)
                                              : passes(first.name, first, value);
    if (pattern.kind != value.kind && !(is_number(pattern) && is_number(value)))
        return false;
    if (pattern.kind < GRID_VALUE_ARRAY)
        return grid_value_f64(pattern) == grid_value_f64(value) &&
               grid_value_bool(pattern) == grid_value_bool(value) &&
               grid_bytes_equal(grid_value_bytes(pattern), grid_value_bytes(value));
    size_t matched = 0;
    for (size_t i = 0; i < pattern.size; i++)
        for (size_t j = 0; j < value.size; j++)
            if (first.name ? strcmp(pattern.as.items[i].name, value.as.items[j].name) == 0 : i == j)
                matched += matches(pattern.as.items[i], value.as.items[j], exactly);
    return matched == pattern.size &&
           (pattern.size == value.size || (!exactly && pattern.kind == GRID_VALUE_OBJECT));
}
/* NOLINTEND(misc-no-recursion) */

/* Valid until the next call. */
static struct grid_bytes encode(struct grid_value value)
{
    static struct grid_buffer encoded;
    grid_buffer_clear(&encoded);
    assert_ok(grid_value_encode(&encoded, value, "it", GRID_TUPLE_MAX));
    return grid_buffer_bytes(&encoded);
}

static struct grid_cursor write_many(size_t patron, struct grid_value value, size_t count,
                                     struct grid_packet packet, bool resend)
{
    struct grid_buffer list = {0};
    struct grid_bytes encoded = encode(value);
    while (count-- > 0)
        grid_codec_append(&list, "b", &encoded);
    packet.type = GRID_SPACE_WRITE;
    packet.space_write.space = SPACE;
    packet.space_write.tuples = grid_buffer_bytes(&list);
    struct grid_cursor reply = ask(patron, packet, resend);
    grid_buffer_fini(&list);
    return reply;
}

static struct grid_cursor find(size_t patron, enum grid_find_mode mode, struct grid_value pattern,
                               uint64_t wait_ms)
{
    return ASK(
        patron, GRID_SPACE_FIND,
        .space_find = {mode, 1, wait_ms, 10 * TICK_MS + TICK_MS / 2, 0, SPACE, encode(pattern)});
}

static void settle(size_t patron, uint64_t token, enum grid_verdict verdict)
{
    uint8_t list[16];
    ASK(patron, GRID_SETTLE,
        .settle = {verdict, .tokens = {list, (size_t)(grid_codec_put(list, "n", &token) - list)}});
}

/* The model */

static struct tuple {
    struct grid_value value;
    uint64_t id, expires_ms, token, lease_ms;
    size_t holder, owner; /* the second is one more than a patron's number, or zero */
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
        for (struct grid_news news; grid_codec_next(&reply, GRID_LAYOUT(GRID_NEWS), &news);
             heard_count++)
            heard_news += news.detail * news.kind;
    grid_patron_cancel(f.broker, f.patrons[0], f.sequence);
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

static void set_life(struct tuple *tuple, size_t patron, uint64_t ttl_ms)
{
    tuple->owner = ttl_ms == GRID_WHILE_CONNECTED ? patron + 1 : 0;
    tuple->expires_ms = ttl_ms && !tuple->owner ? f.now_ms + ttl_ms : UINT64_MAX;
}

static uint64_t random_ttl(void)
{
    return random_below(2) ? 0 : random_below(3) ? random_duration() : GRID_WHILE_CONNECTED;
}

static void write_one(size_t patron, struct tuple *confirmed)
{
    struct tuple *tuple = &tuples[tuple_count];
    uint64_t ttl_ms = random_ttl();
    *tuple = (struct tuple){random_value(0), .is_volatile = random_below(8) == 0};
    struct grid_cursor reply =
        write_many(patron, tuple->value, 1,
                   (struct grid_packet){.space_write = {confirmed ? confirmed->token : 0, ttl_ms,
                                                        tuple->is_volatile}},
                   false);
    assert_int_equal(f.status,
                     !confirmed || confirmed->holder == patron ? GRID_OK : GRID_ERR_EXPIRED);
    if (f.status != GRID_OK)
        return;
    if (confirmed)
        happen(confirmed, GRID_EVENT_TAKE);
    tuple->id = grid_cursor_varint(&reply);
    set_life(tuple, patron, ttl_ms);
    tuple_count++;
    happen(tuple, GRID_EVENT_WRITE);
}

/* Only the second patron waits, and it holds no lease that way. */
static void look(size_t patron, struct grid_value pattern, enum grid_find_mode mode)
{
    struct tuple *oldest = NULL;
    uint64_t count = 0;
    uint64_t wait_ms = patron == 1 && (mode == GRID_FIND_READ || mode == GRID_FIND_CONFIRM)
                           ? 20 * random_duration() + 25
                           : 0;
    for (size_t i = tuple_count; i-- > 0;)
        if (is_free(&tuples[i]) && matches(pattern, tuples[i].value, false))
            oldest = &tuples[i], count++;
    struct grid_delivery delivery;
    struct grid_cursor reply = find(patron, mode, pattern, wait_ms);
    while (f.status == GRID_ERR_PENDING && grid_broker_is_stirred(f.broker))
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
    oldest->holder = patron;
    oldest->lease_ms = f.now_ms + 10 * TICK_MS + TICK_MS / 2;
    if (mode == GRID_FIND_CONFIRM)
        happen(oldest, GRID_EVENT_TAKE);
}

static void end_take(size_t patron, struct tuple *tuple)
{
    size_t choice = random_below(3);
    if (choice == 0) {
        write_one(patron, tuple);
        return;
    }
    settle(patron, tuple->token, choice == 1 ? GRID_VERDICT_ACK : GRID_VERDICT_RELEASE);
    assert_int_equal(f.status, tuple->holder == patron ? GRID_OK : GRID_ERR_EXPIRED);
    if (f.status == GRID_OK)
        choice == 1 ? happen(tuple, GRID_EVENT_TAKE) : come_back(tuple);
}

static void renew_or_cancel(size_t patron, struct tuple *tuple)
{
    uint64_t ttl_ms = random_ttl();
    bool cancels = random_below(2);
    ASK(patron, GRID_SPACE_RENEW, .space_renew = {tuple->id, ttl_ms, cancels, SPACE});
    assert_int_equal(f.status, tuple->is_gone ? GRID_ERR_EXPIRED : GRID_OK);
    if (tuple->is_gone)
        return;
    set_life(tuple, patron, ttl_ms);
    happen(tuple, cancels ? GRID_EVENT_CANCEL : GRID_EVENT_RENEWAL);
}

/* The order in which leases end together is not the model's to say, so nobody waits meanwhile. */
static void end_waits_if_any_lease_is(uint64_t by_ms)
{
    size_t due_count = 0;
    for (size_t i = 0; i < tuple_count; i++)
        due_count += !tuples[i].is_gone && tuples[i].token && tuples[i].lease_ms <= by_ms;
    for (size_t i = 0; i < waiter_count && due_count > 0; i++) {
        grid_patron_cancel(f.broker, f.patrons[1], waiters[i].sequence);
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

static void lose_patron(size_t patron)
{
    end_waits_if_any_lease_is(UINT64_MAX);
    hear();
    grid_patron_detach(f.broker, f.patrons[patron], random_below(2));
    attach(patron);
    for (size_t i = 0; i < waiter_count; i++)
        waiters[i].is_waiting &= patron != 1;
    for (struct tuple *tuple = tuples; tuple < tuples + tuple_count; tuple++) {
        tuple->expires_ms = tuple->owner == patron + 1 ? f.now_ms : tuple->expires_ms;
        if (!tuple->is_gone && tuple->token && tuple->holder == patron)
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
            settle(tuple->holder, tuple->token, GRID_VERDICT_ACK), happen(tuple, GRID_EVENT_TAKE);
    }
    f.now_ms += TICK_MS;
}

static void act(void)
{
    size_t choice = random_below(200), patron = random_below(PATRON_COUNT);
    struct tuple *some = &tuples[tuple_count - 1 - random_below(GRID_MIN(tuple_count, 60))],
                 *taken = NULL;
    for (size_t i = 0; i < tuple_count; i++)
        taken = !tuples[i].is_gone && tuples[i].token ? &tuples[i] : taken;
    if (choice < 45) {
        write_one(patron, NULL);
    } else if (choice < 150) {
        look(patron, loosen(random_below(3) ? some->value : random_value(0), 0),
             (enum grid_find_mode)random_below(4));
    } else if (choice < 165 && taken) {
        end_take(patron, taken);
    } else if (choice < 180) {
        renew_or_cancel(patron, some);
    } else if (choice < 198) {
        tick();
    } else if (choice < 199) {
        lose_patron(patron);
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
    for (int i = 0; i < 8000; i++) {
        act();
        hear();
    }
    for (size_t i = 0; i < waiter_count; i++)
        assert_int_equal(waiters[i].got, waiters[i].expected);
    assert_true(served_count > 20 && heard_count > 500);
    lose_patron(1);
    for (size_t i = 0; i < tuple_count; i++)
        ASK(0, GRID_SPACE_RENEW, .space_renew = {tuples[i].id, 0, true, SPACE});
    grid_patron_detach(f.broker, f.patrons[0], true);
    assert_int_equal(count_rows(GRID_RECORD_TUPLE, GRID_RECORD_TUPLE_STATE), 0);
    assert_int_equal(f.broker->spaces.size, 0);
}

static void fill(struct grid_value value, size_t count)
{
    for (; count > 0; count -= GRID_MIN(count, 5000)) {
        write_many(0, value, GRID_MIN(count, 5000),
                   (struct grid_packet){.space_write.is_volatile = true}, false);
        assert_int_equal(f.status, GRID_OK);
    }
}

static size_t count_ticks_to_reply(void)
{
    size_t count = 0;
    for (; f.status == GRID_ERR_PENDING; count++) {
        assert_true(grid_broker_is_stirred(f.broker));
        pass_time(0);
    }
    return count;
}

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
    settle(0, taken.token, GRID_VERDICT_RELEASE);
    pass_time(0);
    assert_int_equal(late_id, taken.id);
}

TEST(a_pattern_that_would_run_away_is_stopped)
{
    static char text[200001];
    static const char *const patterns[] = {"^(a+)+$", "[a-z]*[0-9]", "(a|aa)*[b-c]",
                                           "a{60000}[b-c]", "(?=a*[b-c])"};
    memset(text, 'a', sizeof text - 2);
    text[sizeof text - 2] = '!';
    fill(GRID_ARRAY(grid_str(text)), 1);
    for (size_t i = 0; i < GRID_COUNT(patterns); i++) {
        find(0, GRID_FIND_READ, GRID_ARRAY(GRID_MATCH_REGEX(patterns[i])), 0);
        count_ticks_to_reply();
        assert_int_equal(f.status, GRID_ERR_LIMIT);
    }
    find(0, GRID_FIND_READ, GRID_ARRAY(GRID_MATCH_REGEX("^a.*!$")), 0);
    count_ticks_to_reply();
    assert_int_equal(f.status, GRID_OK);
}

TEST(a_wide_class_pays_before_it_runs)
{
    static char text[200001], pattern[1000] = "[^";
    memset(text, 'a', sizeof text - 1);
    char *end = pattern + strlen(pattern);
    for (int i = 0; i < 300; i++)
        end = stpcpy(end, "\\pN");
    stpcpy(end, "]*$");
    fill(GRID_ARRAY(grid_str(text)), 1);
    find(0, GRID_FIND_READ, GRID_ARRAY(GRID_MATCH_REGEX(pattern)), 0);
    count_ticks_to_reply();
    assert_int_equal(f.status, GRID_ERR_LIMIT);
}

TEST(a_costly_watch_holds_up_no_search)
{
    ASK(0, GRID_SPACE_NOTIFY,
        .space_notify = {1, 0, SPACE, encode(GRID_ARRAY(GRID_MATCH_REGEX("^(a+)+$")))});
    fill(GRID_ARRAY(grid_str("job"), grid_i64(1)), 1);
    fill(GRID_ARRAY(grid_str("aaaaaaaaaaaaa!")), 1000);
    find(1, GRID_FIND_TAKE, GRID_ARRAY(grid_str("job"), grid_null()), 0);
    assert_int_equal(f.status, GRID_OK);
    assert_true(grid_broker_is_stirred(f.broker));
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

TEST(numbers_match_exactly_beyond_what_a_double_holds)
{
    const int64_t odd = (1LL << 53) + 1;
    fill(GRID_ARRAY(grid_i64(odd), grid_f64(-0.0)), 1);
    find(0, GRID_FIND_READ, GRID_ARRAY(grid_f64((double)odd), grid_null()), 0);
    assert_int_equal(f.status, GRID_ERR_EMPTY);
    find(0, GRID_FIND_READ,
         GRID_ARRAY(GRID_MATCH_RANGE(grid_null(), grid_f64((double)odd)), grid_null()), 0);
    assert_int_equal(f.status, GRID_ERR_EMPTY);
    find(0, GRID_FIND_READ, GRID_ARRAY(grid_i64(odd), grid_i64(0)), 0);
    assert_int_equal(f.status, GRID_OK);
}

TEST(a_wait_that_is_resent_does_not_start_again)
{
    struct grid_packet wait = {
        GRID_SPACE_FIND,
        {.resent = 900},
        .space_find = {GRID_FIND_READ, 1, 1000, .space = SPACE, .pattern = encode(grid_null())}};
    f.status = GRID_ERR_PENDING;
    grid_broker_serve(f.broker, &(struct grid_asker){f.patrons[0], 1, f.sequence, .may_wait = true},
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

TEST(a_value_that_is_cut_or_changed_is_refused_or_read_safely)
{
    struct grid_buffer memory = {0}, copy = {0};
    struct grid_value decoded;
    for (int i = 0; i < 2000; i++) {
        node_count = 0;
        struct grid_value value = loosen(random_value(0), 0);
        grid_buffer_clear(&copy);
        grid_buffer_append(&copy, encode(value));
        assert_ok(grid_value_decode(grid_buffer_bytes(&copy), &memory, &decoded));
        assert_true(matches(value, decoded, true));
        for (size_t size = 0; size < copy.end; size++)
            assert_int_equal(grid_value_decode(grid_bytes_of(copy.memory, size), &memory, &decoded),
                             GRID_ERR_INVALID);
        copy.memory[random_below(GRID_MAX(copy.end, 1))] = (uint8_t)random_u64();
        ASK(0, GRID_SPACE_FIND,
            .space_find = {.count = 1, .space = SPACE, .pattern = grid_buffer_bytes(&copy)});
        assert_true(f.status == GRID_ERR_EMPTY || f.status == GRID_ERR_INVALID);
    }
    grid_buffer_fini(&memory);
    grid_buffer_fini(&copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_space_does_what_a_plain_scan_does_and_leaves_no_record_behind),
        RIGGED(a_literal_anywhere_is_found_at_once_and_a_scan_takes_turns),
        RIGGED(a_scan_outlives_the_tuples_under_it_and_gets_what_returns_behind_it),
        RIGGED(a_pattern_that_would_run_away_is_stopped),
        RIGGED(a_wide_class_pays_before_it_runs),
        RIGGED(a_costly_watch_holds_up_no_search),
        RIGGED(a_batch_of_too_many_fields_is_refused),
        RIGGED(numbers_match_exactly_beyond_what_a_double_holds),
        RIGGED(a_wait_that_is_resent_does_not_start_again),
        RIGGED(a_write_that_is_resent_after_a_restart_is_stored_once),
        RIGGED(a_value_that_is_cut_or_changed_is_refused_or_read_safely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
