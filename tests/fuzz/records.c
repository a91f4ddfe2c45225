/* A store's records, loaded as a coordinator loads them. What loads must then serve, and the
 * records that it leaves must load again. */
#include "fuzz.h"

#include "service/broker.h"
#include "service/registry.h"
#include "shelf.h"
#include "wire/cbor.h"

#define WALL_MS 1700000000000
#define SERIALS_ENOUGH (1ULL << 47) /* a store that has used more may run out */
#define TEXT grid_bytes_text

struct coordinator {
    struct shelf shelf;
    struct grid_broker *broker;
    struct grid_registry *registry;
    struct grid_patron *patron;
    struct grid_effect_sink sink;
    uint64_t sequence;
};

static void on_reply(struct grid_effect_sink *sink, uint64_t address, uint64_t sequence,
                     enum grid_status status, struct grid_bytes body)
{
    (void)sink, (void)address, (void)sequence, (void)body;
    assert((unsigned)status < GRID_STATUS_COUNT);
}

static void on_damaged(struct grid_effect_sink *sink, const struct grid_damage *damage)
{
    (void)sink, (void)damage;
}

static void commit(struct coordinator *c)
{
    struct grid_broker *broker = c->broker;
    struct grid_buffer found = {0};
    grid_broker_seal(broker);
    fuzz_must(grid_buffer_status(&broker->records));
    shelf_commit(&c->shelf, grid_buffer_bytes(&broker->records), &found);
    struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(&found));
    grid_effects_apply(grid_buffer_bytes(&broker->prompt_effects), &cursor, &c->sink);
    grid_effects_apply(grid_buffer_bytes(&broker->effects), &cursor, &c->sink);
    grid_buffer_clear(&broker->records);
    grid_buffer_clear(&broker->effects);
    grid_buffer_clear(&broker->prompt_effects);
    grid_buffer_fini(&found);
}

static enum grid_status load(struct coordinator *c)
{
    static const struct grid_broker_settings settings = {1 << 20, 1 << 20, 1 << 20, 1 << 20,
                                                         1 << 20};
    grid_broker_free(c->broker);
    grid_registry_free(c->registry);
    fuzz_must(grid_broker_new(&settings, 1, &c->broker));
    fuzz_must(grid_registry_new(NULL, 0, &c->registry));
    c->broker->now_ms = 1000;
    c->broker->wall_ms = WALL_MS;
    c->broker->room = 1 << 30;
    struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(&c->shelf.records));
    for (struct grid_record record; grid_records_next(&cursor, &record);)
        if (record.id >= GRID_FIRST_SCANNED_ID)
            GRID_TRY(grid_record_is_registry(record.id) ? grid_registry_load(c->registry, record)
                                                        : grid_broker_load(c->broker, record));
    grid_broker_finish_loading(c->broker);
    fuzz_must(grid_patron_attach(c->broker, (uint8_t[GRID_PATRON_ID_SIZE]){1}, &c->patron));
    commit(c);
    return GRID_OK;
}

static void finish(struct coordinator *c)
{
    grid_broker_free(c->broker);
    grid_registry_free(c->registry);
    grid_buffer_fini(&c->shelf.records);
    grid_buffer_fini(&c->sink.body);
}

static void ask(struct coordinator *c, struct grid_packet packet)
{
    static const struct grid_recipe recipe = {.module = "m", .version = "1.0.0", .task = "t"};
    packet.envelope.sequence = ++c->sequence;
    grid_broker_serve(c->broker, &(struct grid_asker){c->patron, 1, c->sequence, .recipe = &recipe},
                      &packet);
    commit(c);
}

#define ASK(c, ...) ask(c, (struct grid_packet){.type = __VA_ARGS__})

/* Begins the next piece of work, and with GRID_ERR_PENDING leaves it running. */
static void work(struct coordinator *c, enum grid_status status)
{
    struct grid_work next;
    if (!grid_work_peek(c->broker, &next))
        return;
    grid_work_begin(c->broker, next.queued);
    grid_work_log(c->broker, next.queued, TEXT("a line"));
    if (status != GRID_ERR_PENDING)
        grid_work_finish(c->broker, next.queued,
                         &(struct grid_work_outcome){status, TEXT("an outcome"), ""});
    commit(c);
}

static void report(const struct coordinator *c)
{
    struct grid_buffer out = {0};
    grid_report_modules(c->registry, &out);
    grid_report_signers(c->registry, &out);
    grid_report_holders(c->registry, WALL_MS / 1000, &out);
    grid_report_data(c->registry, &out);
    grid_report_audit(c->registry, 10, &out);
    grid_list_each (module, &c->registry->modules, struct grid_module, link)
        grid_report_module(c->registry, module, &out);
    grid_broker_report_backlog(c->broker, &out);
    for (struct grid_cursor cursor = grid_cursor_over(grid_buffer_bytes(&out)); cursor.left > 0;)
        assert(grid_cbor_next(&cursor).kind != GRID_TOKEN_INVALID);
    grid_buffer_fini(&out);
}

static void serve(struct coordinator *c)
{
    c->sequence = 100;
    report(c);
    ASK(c, GRID_QUEUE_LIST);
    ASK(c, GRID_SPACE_LIST);
    ASK(c, GRID_JOB_LIST, .job_list = {10});
    ASK(c, GRID_QUEUE_PEEK, .queue_peek = {9, true, TEXT("q")});
    ASK(c, GRID_QUEUE_TAKE, .queue_take = {2, .channel = TEXT("q")});
    ASK(c, GRID_SPACE_FIND,
        .space_find = {GRID_FIND_TAKE, 2, .space = TEXT("s"), .pattern = TEXT("\xf6")});
    for (uint64_t job = 1; job <= 2; job++) {
        work(c, job == 1 ? GRID_OK : GRID_ERR_TASK);
        ASK(c, GRID_JOB_SHOW, .job_show = {job});
        ASK(c, GRID_JOB_WATCH, .job_watch = {job, GRID_WATCH_RESULTS | GRID_WATCH_LOG});
        ASK(c, GRID_JOB_RETRY, .job_retry = {job});
    }
    for (int hour = 0; hour < 2; hour++) {
        c->broker->now_ms += 3600000;
        c->broker->wall_ms += 3600000;
        grid_broker_tick(c->broker);
        commit(c);
    }
}

static bool check_records(struct grid_bytes input)
{
    struct coordinator c = {.sink = {on_reply, on_damaged}};
    shelf_commit(&c.shelf, input, NULL);
    bool accepted = load(&c) == GRID_OK;
    if (accepted) {
        serve(&c);
        if (c.broker->serial_limit < SERIALS_ENOUGH)
            fuzz_must(load(&c));
    }
    finish(&c);
    return accepted;
}

static void fill_queues(struct coordinator *c)
{
    struct grid_buffer list = {0};
    const struct grid_posting postings[] = {
        {GRID_RANK_ZERO, .key = TEXT("key"), .body = TEXT("a")},
        {GRID_RANK_ZERO, .ttl_ms = 9000, .reply_to = TEXT("r"), .correlation = TEXT("c")},
        {GRID_RANK_ZERO + 1, .delay_ms = 5000}};
    for (size_t i = 0; i < GRID_COUNT(postings); i++)
        grid_codec_append(&list, GRID_LAYOUT(GRID_POSTING), &postings[i]);
    ASK(c, GRID_QUEUE_CONFIGURE, .queue_configure = {GRID_QUEUE_ATTEMPTS, 1, TEXT("q")});
    ASK(c, GRID_QUEUE_PUT, .queue_put = {0, TEXT("q"), grid_buffer_bytes(&list)});
    ASK(c, GRID_QUEUE_TAKE, .queue_take = {1, .channel = TEXT("q")});
    grid_buffer_fini(&list);
}

static void fill_jobs(struct coordinator *c)
{
    struct grid_buffer list = {0};
    grid_codec_append(&list, GRID_LAYOUT(GRID_JOB_ITEM),
                      &(struct grid_job_item){.input = TEXT("a")});
    ASK(c, GRID_JOB_SUBMIT,
        .job_submit = {.attempts = 1,
                       .key = TEXT("key"),
                       .reply_to = TEXT("q"),
                       .items = grid_buffer_bytes(&list)});
    work(c, GRID_ERR_TASK);
    ASK(c, GRID_JOB_SUBMIT, .job_submit = {GRID_SUBMIT_BATCH, .items = grid_buffer_bytes(&list)});
    ASK(c, GRID_JOB_APPEND, .job_append = {2, 0, grid_buffer_bytes(&list)});
    ASK(c, GRID_JOB_APPEND, .job_append = {2, 4, grid_buffer_bytes(&list)});
    work(c, GRID_OK);
    work(c, GRID_ERR_PENDING);
    grid_buffer_fini(&list);
}

static void fill_spaces(struct coordinator *c)
{
    ASK(c, GRID_SPACE_WRITE,
        .space_write = {.ttl_ms = 9000, .space = TEXT("s"), .tuples = TEXT("\2\x81\1\2\x81\2")});
    ASK(c, GRID_SPACE_FIND,
        .space_find = {GRID_FIND_TAKE, 1, .space = TEXT("s"), .pattern = TEXT("\xf6")});
}

static void add_note(struct grid_buffer *notes, uint64_t type, const char *text)
{
    struct {
        uint64_t number;
        char signature[GRID_NOTE_SIGNATURE_SIZE], text[8];
    } body = {GRID_ABI_VERSION};
    grid_bytes_to_text(TEXT(text), body.text, sizeof body.text);
    grid_manifest_add_note(notes, type, grid_bytes_of(&body, sizeof body));
}

/* Stores and loads what has been planned. */
static void apply(struct coordinator *c, enum grid_status planned, struct grid_buffer *records)
{
    fuzz_must(planned);
    shelf_commit(&c->shelf, grid_buffer_bytes(records), NULL);
    grid_buffer_fini(records);
    fuzz_must(load(c));
}

static void fill_registry(struct coordinator *c)
{
    struct grid_buffer records = {0}, notes = {0};
    struct grid_manifest manifest;
    const struct grid_push push = {.manifest = &manifest, .signature = {7}, .activate = true};
    add_note(&notes, GRID_NOTE_MODULE, "m@1.0.0");
    add_note(&notes, GRID_NOTE_TASK, "t");
    fuzz_must(grid_manifest_parse(grid_buffer_bytes(&notes), &manifest));
    apply(c,
          grid_signer_plan_add(c->registry, &(struct grid_public_key){7}, TEXT("m"), 1, &records),
          &records);
    apply(c, grid_rollout_plan_push(c->registry, &push, 1, &records), &records);
    apply(c, grid_holder_plan_add(c->registry, &(struct grid_identity){"holder"}, &records),
          &records);
    apply(c,
          grid_listing_plan_put(c->registry, GRID_RECORD_DATA, TEXT("d"), &(struct grid_listing){0},
                                &records),
          &records);
    apply(c, grid_audit_plan(c->registry, &(struct grid_deed){"who", "did", "what"}, 1, &records),
          &records);
    grid_manifest_fini(&manifest);
    grid_buffer_fini(&notes);
}

static void sow_records(void)
{
    static void (*const fills[])(struct coordinator *) = {fill_queues, fill_jobs, fill_spaces,
                                                          fill_registry};
    for (size_t i = 0; i < GRID_COUNT(fills); i++) {
        struct coordinator c = {.sink = {on_reply, on_damaged}};
        fuzz_must(load(&c));
        fills[i](&c);
        fuzz_seed_buffer(&c.shelf.records);
        finish(&c);
    }
}

FUZZ_PART('r', check_records, sow_records)
