/* The broker against a plain model, with seeded operations, a fake clock and restarts. The clock
 * moves in ticks, and every delay ends between two of them, so jitter never decides an outcome. */
#include "check.h"

#include "service/broker.h"

enum {
    TICK_MS = 100,
    ATTEMPTS = 3,
    KEY_WINDOW_MS = 2050,
    RECORDS_MAX = 1 << 14,
    COUNT_MAX = 4096,
    PATRON_COUNT = 2
};

struct row {
    uint64_t id;
    struct grid_buffer body;
};

static struct fixture {
    struct grid_broker *broker;
    struct grid_patron *patrons[PATRON_COUNT];
    struct row rows[RECORDS_MAX];
    size_t row_count;
    uint64_t now_ms, sequence;
    struct grid_effect_sink sink;
    enum grid_status status; /* of the last reply */
    struct grid_buffer reply;
} f;

static struct row *find_row(uint64_t id)
{
    for (size_t i = 0; i < f.row_count; i++)
        if (f.rows[i].id == id)
            return &f.rows[i];
    assert_true(f.row_count < RECORDS_MAX);
    f.rows[f.row_count] = (struct row){id};
    return &f.rows[f.row_count++];
}

static void store(struct grid_record record, struct grid_buffer *found)
{
    struct row *row = find_row(record.id & ~GRID_RECORD_READ);
    if (record.id & GRID_RECORD_READ) {
        grid_records_add(found, (struct grid_record){row->id, grid_buffer_bytes(&row->body)});
    } else {
        grid_buffer_fini(&row->body);
        grid_buffer_append(&row->body, record.body);
    }
    if (row->body.end == 0) {
        grid_buffer_fini(&row->body);
        *row = f.rows[--f.row_count];
    }
}

static void on_reply(struct grid_effect_sink *sink, uint64_t address, uint64_t sequence,
                     enum grid_status status, struct grid_bytes body)
{
    (void)sink, (void)address, (void)sequence;
    f.status = status;
    grid_buffer_clear(&f.reply);
    grid_buffer_append(&f.reply, body);
}

static void commit(void)
{
    struct grid_buffer found = {0};
    grid_broker_seal(f.broker);
    struct grid_cursor records = grid_cursor_over(grid_buffer_bytes(&f.broker->records));
    for (struct grid_record record; grid_records_next(&records, &record);)
        store(record, &found);
    struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(&found));
    grid_effects_apply(grid_buffer_bytes(&f.broker->prompt_effects), &cursor, &f.sink);
    grid_effects_apply(grid_buffer_bytes(&f.broker->effects), &cursor, &f.sink);
    grid_buffer_clear(&f.broker->records);
    grid_buffer_clear(&f.broker->effects);
    grid_buffer_clear(&f.broker->prompt_effects);
    grid_buffer_fini(&found);
}

static void set_clocks(void)
{
    f.broker->now_ms = f.now_ms;
    f.broker->wall_ms = f.now_ms + 1700000000000;
    f.broker->room = 1 << 30;
}

static int by_id(const void *a, const void *b)
{
    return ((const struct row *)a)->id < ((const struct row *)b)->id ? -1 : 1;
}

static void attach(size_t patron)
{
    const uint8_t id[GRID_PATRON_ID_SIZE] = {(uint8_t)patron};
    assert_ok(grid_patron_attach(f.broker, id, &f.patrons[patron]));
}

static void restart(void)
{
    static const struct grid_broker_settings settings = {.results_ttl_ms = 1 << 30,
                                                         .results_size = 1 << 30};
    grid_broker_free(f.broker);
    assert_ok(grid_broker_new(&settings, random_u64(), &f.broker));
    set_clocks();
    qsort(f.rows, f.row_count, sizeof *f.rows, by_id);
    for (size_t i = 0; i < f.row_count; i++)
        if (f.rows[i].id >= GRID_FIRST_SCANNED_ID)
            assert_ok(grid_broker_load(
                f.broker, (struct grid_record){f.rows[i].id, grid_buffer_bytes(&f.rows[i].body)}));
    grid_broker_finish_loading(f.broker);
    for (size_t patron = 0; patron < PATRON_COUNT; patron++)
        attach(patron);
    commit();
}

static void pass_time(uint64_t ms)
{
    f.now_ms += ms;
    set_clocks();
    grid_broker_tick(f.broker);
    commit();
}

/* A ONCE request is sometimes sent again after a restart, as if its reply had been lost. */
static struct grid_cursor ask(size_t patron, struct grid_packet packet, bool resend)
{
    static const struct grid_recipe recipe = {.module = "m", .version = "1.0.0", .task = "t"};
    packet.envelope.settled = packet.envelope.sequence = ++f.sequence;
    for (int i = 0; i <= resend; i++) {
        if (i > 0)
            restart();
        packet.envelope.resent = (uint64_t)i;
        f.status = GRID_ERR_PENDING;
        grid_broker_serve(f.broker,
                          &(struct grid_asker){f.patrons[patron], 1, f.sequence, .recipe = &recipe},
                          &packet);
        commit();
    }
    return grid_cursor_over(grid_buffer_bytes(&f.reply));
}

#define ASK(patron, ...) ask(patron, (struct grid_packet){.type = __VA_ARGS__}, false)
#define CHANNEL grid_bytes_text("q")

static int set_up(void **state)
{
    (void)state;
    memset(&f, 0, sizeof f);
    f.now_ms = 1000000;
    f.sink.reply = on_reply;
    restart();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    grid_broker_free(f.broker);
    while (f.row_count > 0)
        grid_buffer_fini(&f.rows[--f.row_count].body);
    grid_buffer_fini(&f.reply);
    grid_buffer_fini(&f.sink.body);
    return 0;
}

static uint64_t random_duration(void)
{
    return TICK_MS * random_below(20) + TICK_MS / 2;
}

/* Some are empty, and some too large to lie in their message's record. */
static struct grid_bytes body_of(size_t number)
{
    static uint8_t body[20000];
    size_t size = number % 17 == 0 ? sizeof body : number % 5;
    return grid_bytes_of(memset(body, (uint8_t)number, size), size);
}

/* Queues */

enum phase { GONE, WAITING, LEASED, DEAD, DONE };

static struct message {
    enum phase phase;
    uint64_t id, rank, due_ms, expires_ms, token, lease_ms;
    size_t holder, attempts;
} messages[COUNT_MAX];
static size_t message_count;

static void end_attempt(struct message *message, uint64_t due_ms)
{
    message->phase = message->attempts < ATTEMPTS ? WAITING : DEAD;
    message->due_ms = due_ms;
}

static void age_messages(void)
{
    for (struct message *message = messages; message < messages + message_count; message++) {
        if (message->phase == LEASED && message->due_ms <= f.now_ms)
            end_attempt(message, 0);
        if (message->phase == WAITING && message->expires_ms <= f.now_ms)
            message->phase = GONE;
    }
}

static void renew_leases(void)
{
    for (struct message *message = messages; message < messages + message_count; message++)
        if (message->phase == LEASED)
            message->due_ms = f.now_ms + message->lease_ms;
}

static void put(void)
{
    static struct {
        uint64_t id, until_ms;
    } keys[4];
    char name = (char)random_below(20);
    bool has_key = name < 4, resend = random_below(20) == 0;
    struct grid_posting posting = {.rank = GRID_RANK_ZERO + random_below(3),
                                   .delay_ms = random_below(4) ? 0 : random_duration(),
                                   .ttl_ms = random_below(4) ? 0 : random_duration() - 25,
                                   .key = {&name, has_key},
                                   .body = body_of(message_count)};
    struct grid_buffer postings = {0};
    struct grid_accepted accepted;
    grid_codec_append(&postings, GRID_LAYOUT(GRID_POSTING), &posting);
    struct grid_cursor reply =
        ask(0,
            (struct grid_packet){GRID_QUEUE_PUT,
                                 .queue_put = {0, CHANNEL, grid_buffer_bytes(&postings)}},
            resend);
    grid_buffer_fini(&postings);
    if (resend)
        renew_leases();
    assert_int_equal(f.status, GRID_OK);
    grid_codec_get(&reply, GRID_LAYOUT(GRID_ACCEPTED), &accepted);
    assert_int_equal(accepted.duplicate, has_key && f.now_ms < keys[(int)name].until_ms);
    if (accepted.duplicate) {
        assert_int_equal(accepted.id, keys[(int)name].id);
        return;
    }
    if (has_key) {
        keys[(int)name].id = accepted.id;
        keys[(int)name].until_ms = f.now_ms + KEY_WINDOW_MS;
    }
    assert_true(message_count == 0 || accepted.id > messages[message_count - 1].id);
    uint64_t due_ms = f.now_ms + posting.delay_ms;
    messages[message_count++] =
        (struct message){WAITING, accepted.id, posting.rank, due_ms,
                         posting.ttl_ms ? due_ms + posting.ttl_ms : UINT64_MAX};
}

static bool take(size_t patron)
{
    struct message *next = NULL;
    for (struct message *message = messages; message < messages + message_count; message++)
        if (message->phase == WAITING && message->due_ms <= f.now_ms &&
            (!next || message->rank > next->rank))
            next = message;
    uint64_t lease_ms = random_duration();
    struct grid_delivery delivery;
    struct grid_cursor reply =
        ASK(patron, GRID_QUEUE_TAKE,
            .queue_take = {.count = 1, .lease_ms = lease_ms, .channel = CHANNEL});
    assert_int_equal(f.status, next ? GRID_OK : GRID_ERR_EMPTY);
    if (!next)
        return false;
    grid_codec_get(&reply, GRID_LAYOUT(GRID_DELIVERY), &delivery);
    assert_int_equal(delivery.id, next->id);
    assert_int_equal(delivery.attempts, next->attempts + 1);
    assert_true(grid_bytes_equal(delivery.body, body_of((size_t)(next - messages))));
    *next = (struct message){
        LEASED,         next->id, next->rank, f.now_ms + lease_ms, next->expires_ms,
        delivery.token, lease_ms, patron,     next->attempts + 1};
    return true;
}

/* The token may be stale, or another patron's. */
static void settle(struct message *message, size_t patron, enum grid_verdict verdict)
{
    uint8_t token[16];
    uint64_t duration_ms =
        verdict == GRID_VERDICT_EXTEND || random_below(2) ? random_duration() : 0;
    struct grid_bytes tokens = {token,
                                (size_t)(grid_codec_put(token, "n", &message->token) - token)};
    ASK(patron, GRID_QUEUE_SETTLE, .queue_settle = {verdict, duration_ms, .tokens = tokens});
    assert_int_equal(f.status, message->phase == LEASED && message->holder == patron
                                   ? GRID_OK
                                   : GRID_ERR_EXPIRED);
    if (f.status != GRID_OK)
        return;
    message->due_ms = f.now_ms + duration_ms;
    message->lease_ms = duration_ms;
    message->attempts -= verdict == GRID_VERDICT_RELEASE;
    if (verdict == GRID_VERDICT_FAIL)
        end_attempt(message, f.now_ms + 1);
    else if (verdict != GRID_VERDICT_EXTEND)
        message->phase = verdict == GRID_VERDICT_ACK      ? GONE
                         : verdict == GRID_VERDICT_REJECT ? DEAD
                                                          : WAITING;
}

static void lose_patron(size_t patron)
{
    grid_patron_detach(f.broker, f.patrons[patron], random_below(2));
    attach(patron);
    for (struct message *message = messages; message < messages + message_count; message++)
        if (message->phase == LEASED && message->holder == patron)
            end_attempt(message, 0);
}

static void requeue_dead(void)
{
    uint64_t counts[2] = {0}, expected = 0;
    struct grid_cursor reply =
        ASK(0, GRID_QUEUE_SWEEP, .queue_sweep = {GRID_SWEEP_REQUEUE, 0, UINT64_MAX, CHANNEL});
    grid_codec_get(&reply, "nn", counts);
    for (struct message *message = messages; message < messages + message_count; message++) {
        if (message->phase == DEAD) {
            *message = (struct message){WAITING, message->id, message->rank,
                                        0,       UINT64_MAX,  message->token};
            expected++;
        }
    }
    assert_int_equal(counts[0], expected);
}

static void act_on_queue(void)
{
    size_t choice = random_below(100), patron = random_below(PATRON_COUNT);
    struct message *some = &messages[random_below(message_count + 1)];
    for (size_t i = random_below(8) ? 0 : message_count; i < message_count; i++)
        some = messages[i].phase == LEASED && messages[i].holder == patron ? &messages[i] : some;
    if (choice < 18) {
        put();
    } else if (choice < 55) {
        take(patron);
    } else if (choice < 85) {
        settle(some, patron, (enum grid_verdict)random_below(GRID_VERDICT_EXTEND + 1));
    } else if (choice < 96) {
        f.now_ms += TICK_MS;
    } else if (choice < 97) {
        lose_patron(patron);
    } else if (choice < 98) {
        requeue_dead();
    } else {
        restart();
        renew_leases();
    }
    pass_time(0);
    age_messages();
}

static size_t count_rows(enum grid_record_kind first, enum grid_record_kind last)
{
    size_t count = 0;
    for (size_t i = 0; i < f.row_count; i++)
        count += grid_record_kind(f.rows[i].id) >= first && grid_record_kind(f.rows[i].id) <= last;
    return count;
}

TEST(a_queue_does_what_its_model_does_and_leaves_no_record_behind)
{
    ASK(0, GRID_QUEUE_CONFIGURE, .queue_configure = {GRID_QUEUE_ATTEMPTS, ATTEMPTS, CHANNEL});
    ASK(0, GRID_QUEUE_CONFIGURE, .queue_configure = {GRID_QUEUE_BACKOFF_MS, 10, CHANNEL});
    ASK(0, GRID_QUEUE_CONFIGURE,
        .queue_configure = {GRID_QUEUE_KEY_WINDOW_MS, KEY_WINDOW_MS, CHANNEL});
    for (int i = 0; i < 15000; i++)
        act_on_queue();
    pass_time(10000);
    age_messages();
    requeue_dead();
    while (take(0))
        for (size_t i = 0; i < message_count; i++)
            if (messages[i].phase == LEASED)
                settle(&messages[i], 0, GRID_VERDICT_ACK);
    assert_true(message_count > 2000);
    assert_int_equal(count_rows(GRID_RECORD_BODY, GRID_RECORD_BODY), 0);
    assert_int_equal(count_rows(GRID_RECORD_KEY, GRID_RECORD_KEY), 0);
    assert_int_equal(count_rows(GRID_RECORD_JOB, GRID_RECORD_MESSAGE), 0);
}

/* Fails the one message that there is, and returns how long it then takes to come back. */
static uint64_t time_a_retry(struct grid_delivery *delivery)
{
    uint8_t token[16];
    struct grid_bytes tokens = {token,
                                (size_t)(grid_codec_put(token, "n", &delivery->token) - token)};
    ASK(0, GRID_QUEUE_SETTLE, .queue_settle = {GRID_VERDICT_FAIL, .tokens = tokens});
    for (uint64_t waited_ms = 0; waited_ms < 10000; waited_ms++, pass_time(1)) {
        struct grid_cursor reply =
            ASK(0, GRID_QUEUE_TAKE, .queue_take = {.count = 1, .channel = CHANNEL});
        if (f.status == GRID_OK && grid_codec_next(&reply, GRID_LAYOUT(GRID_DELIVERY), delivery))
            return waited_ms;
    }
    return UINT64_MAX;
}

TEST(a_backoff_doubles_and_has_jitter)
{
    struct grid_buffer postings = {0};
    struct grid_delivery delivery;
    size_t jittered_count = 0;
    grid_codec_append(&postings, GRID_LAYOUT(GRID_POSTING), &(struct grid_posting){0});
    ASK(0, GRID_QUEUE_PUT, .queue_put = {0, CHANNEL, grid_buffer_bytes(&postings)});
    grid_buffer_fini(&postings);
    struct grid_cursor reply =
        ASK(0, GRID_QUEUE_TAKE, .queue_take = {.count = 1, .channel = CHANNEL});
    grid_codec_get(&reply, GRID_LAYOUT(GRID_DELIVERY), &delivery);
    for (uint64_t full_ms = 500; full_ms <= 4000; full_ms *= 2) {
        uint64_t waited_ms = time_a_retry(&delivery);
        assert_in_range(waited_ms, full_ms / 2, full_ms);
        jittered_count += waited_ms < full_ms;
    }
    assert_true(jittered_count > 0);
    assert_int_equal(time_a_retry(&delivery), UINT64_MAX); /* the fifth attempt was its last */
}

/* Jobs */

enum { ITEM_COUNT = 3, JOB_MAX = 1000 };

static struct job {
    uint64_t id, rank;
    bool cancelled;
    struct item {
        enum phase phase;
        size_t attempts;
        uint64_t due_ms;
        struct grid_queued *queued;
    } items[ITEM_COUNT];
} jobs[JOB_MAX];
static size_t job_count;

static struct item *item_at(size_t number)
{
    return &jobs[number / ITEM_COUNT].items[number % ITEM_COUNT];
}

static void submit(void)
{
    struct job *job = &jobs[job_count];
    struct grid_buffer items = {0};
    struct grid_accepted accepted;
    job->rank = GRID_RANK_ZERO + random_below(3);
    for (size_t number = job_count++ * ITEM_COUNT; number < job_count * ITEM_COUNT; number++) {
        grid_codec_append(&items, GRID_LAYOUT(GRID_JOB_ITEM),
                          &(struct grid_job_item){.input = {&number, sizeof number}});
        item_at(number)->phase = WAITING;
    }
    struct grid_cursor reply =
        ASK(0, GRID_JOB_SUBMIT, .job_submit = {GRID_SUBMIT_BATCH, job->rank, .attempts = ATTEMPTS});
    grid_codec_get(&reply, GRID_LAYOUT(GRID_ACCEPTED), &accepted);
    job->id = accepted.id;
    ASK(0, GRID_JOB_APPEND, .job_append = {job->id, ITEM_COUNT + 1, grid_buffer_bytes(&items)});
    assert_int_equal(f.status, GRID_OK);
    grid_buffer_fini(&items);
}

static bool can_start(size_t number)
{
    return item_at(number)->phase == WAITING && item_at(number)->due_ms <= f.now_ms &&
           !jobs[number / ITEM_COUNT].cancelled;
}

static void begin_work(void)
{
    struct grid_work work;
    struct grid_delivery delivery;
    uint64_t best_rank = 0;
    size_t number;
    for (number = 0; number < job_count * ITEM_COUNT; number++)
        best_rank =
            can_start(number) ? GRID_MAX(best_rank, jobs[number / ITEM_COUNT].rank) : best_rank;
    assert_int_equal(grid_work_peek(f.broker, &work), best_rank > 0);
    if (best_rank == 0)
        return;
    grid_work_begin(f.broker, work.queued);
    commit();
    struct grid_cursor reply = grid_cursor_over(grid_buffer_bytes(&f.reply));
    grid_codec_get(&reply, GRID_LAYOUT(GRID_DELIVERY), &delivery);
    assert_true(grid_bytes_to_array(delivery.body, &number, sizeof number));
    assert_true(can_start(number));
    assert_int_equal(jobs[number / ITEM_COUNT].rank, best_rank);
    *item_at(number) = (struct item){LEASED, item_at(number)->attempts + 1, 0, work.queued};
    assert_int_equal(delivery.attempts, item_at(number)->attempts);
}

static void model_finish(size_t number, enum grid_status status)
{
    struct item *item = item_at(number);
    bool cancelled = jobs[number / ITEM_COUNT].cancelled;
    item->attempts -= cancelled && status != GRID_OK;
    item->due_ms = status == GRID_ERR_CRASHED && !cancelled ? f.now_ms + 1 : 0;
    item->phase = status == GRID_OK                                                     ? DONE
                  : cancelled || (status != GRID_ERR_TASK && item->attempts < ATTEMPTS) ? WAITING
                                                                                        : DEAD;
}

/* With GRID_ERR_UNKNOWN it is a restart that ends them, and then it ends them all. */
static void finish_work(enum grid_status status)
{
    for (size_t number = 0; number < job_count * ITEM_COUNT; number++) {
        if (item_at(number)->phase != LEASED || (status != GRID_ERR_UNKNOWN && random_below(2)))
            continue;
        if (status != GRID_ERR_UNKNOWN)
            grid_work_finish(f.broker, item_at(number)->queued,
                             &(struct grid_work_outcome){status, body_of(number), ""});
        model_finish(number, status);
    }
}

static size_t count_items(const struct job *job, enum phase phase)
{
    size_t count = 0;
    for (size_t i = 0; i < ITEM_COUNT; i++)
        count += job->items[i].phase == phase;
    return count;
}

static void cancel_or_retry(struct job *job)
{
    size_t unfinished = count_items(job, WAITING) + count_items(job, LEASED);
    if (random_below(3) == 0) {
        ASK(1, GRID_JOB_CANCEL, .job_cancel = {job->id});
        job->cancelled |= unfinished > 0;
        return;
    }
    ASK(1, GRID_JOB_RETRY, .job_retry = {job->id});
    bool allowed = job->cancelled ? count_items(job, LEASED) == 0 : count_items(job, DEAD) > 0;
    assert_int_equal(f.status, allowed ? GRID_OK : GRID_ERR_CONFLICT);
    job->cancelled &= !allowed;
    for (size_t i = 0; allowed && i < ITEM_COUNT; i++)
        if (job->items[i].phase == DEAD || job->items[i].phase == WAITING)
            job->items[i] = (struct item){WAITING};
}

static void check_job(const struct job *job)
{
    struct grid_standing standing;
    struct grid_delivery result;
    struct grid_cursor reply = ASK(1, GRID_JOB_WATCH, .job_watch = {job->id, GRID_WATCH_RESULTS});
    grid_codec_get(&reply, GRID_LAYOUT(GRID_STANDING), &standing);
    size_t failed = count_items(job, DEAD) + (job->cancelled ? count_items(job, WAITING) : 0);
    assert_int_equal(standing.failed, failed);
    assert_int_equal(standing.finished, failed + count_items(job, DONE));
    assert_int_equal(standing.state >= GRID_JOB_DONE, standing.finished == ITEM_COUNT);
    for (size_t i = 0; grid_codec_next(&reply, GRID_LAYOUT(GRID_DELIVERY), &result); i++) {
        assert_int_equal(result.status == GRID_OK, job->items[i].phase == DONE);
        assert_int_equal(result.attempts, job->items[i].attempts);
        assert_true(result.status ||
                    grid_bytes_equal(result.body, body_of((size_t)(job - jobs) * ITEM_COUNT + i)));
    }
}

TEST(jobs_do_what_their_model_does_and_leave_no_record_when_they_expire)
{
    static const enum grid_status ends[] = {GRID_OK, GRID_OK, GRID_ERR_CRASHED, GRID_ERR_TASK};
    submit();
    for (int i = 0; i < 8000; i++) {
        size_t choice = random_below(100);
        struct job *recent = &jobs[job_count - 1 - random_below(GRID_MIN(job_count, 5))];
        if (choice < 7) {
            submit();
        } else if (choice < 50) {
            begin_work();
        } else if (choice < 75) {
            finish_work(ends[random_below(GRID_COUNT(ends))]);
        } else if (choice < 90) {
            cancel_or_retry(recent);
        } else if (choice < 98) {
            pass_time(10000);
        } else {
            restart();
            finish_work(GRID_ERR_UNKNOWN);
        }
        check_job(recent);
        check_job(&jobs[random_below(job_count)]);
    }
    restart();
    for (size_t i = 0; i < job_count; i++)
        ASK(1, GRID_JOB_CANCEL, .job_cancel = {jobs[i].id});
    for (int i = 0; i < 20; i++)
        pass_time(1 << 30);
    ASK(1, GRID_JOB_SHOW, .job_show = {jobs[0].id});
    assert_int_equal(f.status, GRID_ERR_EXPIRED);
    assert_int_equal(count_rows(GRID_RECORD_BODY, GRID_RECORD_BODY), 0);
    assert_int_equal(count_rows(GRID_RECORD_JOB, GRID_RECORD_MESSAGE), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            a_queue_does_what_its_model_does_and_leaves_no_record_behind, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            jobs_do_what_their_model_does_and_leave_no_record_when_they_expire, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_backoff_doubles_and_has_jitter, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
