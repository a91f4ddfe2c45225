#include "crashes.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/units.h"
#include "node/forward/gather.h"
#include "wire/cbor.h"

enum { CRASHES_MAX = 100, SUMMARY_MAX = 200, HINT_MAX = 64 };

struct crash {
    struct grid_list link;
    char id[16];
    uint64_t at;
    bool has_input;
    struct grid_failure_record facts;
    struct grid_delivery delivery; /* the cause and the input */
    char bytes[];
};

static void forget_oldest(struct grid_crashes *crashes)
{
    struct crash *oldest = grid_list_pop(&crashes->list, struct crash, link);
    assert(oldest && crashes->size >= oldest->delivery.body.size);
    crashes->count--;
    crashes->size -= oldest->delivery.body.size;
    free(oldest);
}

static struct crash *note(const struct grid_call *call, struct grid_bytes cause,
                          struct grid_bytes input)
{
    const struct grid_pool *pool = call->pool;
    struct crash model = {.at = (uint64_t)time(NULL),
                          .facts = {{&pool->hash, sizeof pool->hash},
                                    grid_bytes_text(pool->manifest.name),
                                    grid_bytes_text(pool->manifest.version),
                                    grid_bytes_text(call->task->name),
                                    grid_bytes_text(pool->data.text),
                                    call->run_limit_ms},
                          .delivery = {.status = GRID_ERR_CRASHED, .reason = cause, .body = input}};
    size_t size = grid_codec_bound(GRID_LAYOUT(GRID_FAILURE_RECORD), &model.facts) +
                  grid_codec_bound(GRID_LAYOUT(GRID_DELIVERY), &model.delivery);
    struct crash *crash = malloc(sizeof *crash + size);
    if (!crash)
        return NULL;
    *crash = model;
    snprintf(crash->id, sizeof crash->id, "c%04x%08x", randombytes_uniform(1 << 16),
             randombytes_random());
    uint8_t *middle =
        grid_codec_put((uint8_t *)crash->bytes, GRID_LAYOUT(GRID_FAILURE_RECORD), &model.facts);
    grid_codec_put(middle, GRID_LAYOUT(GRID_DELIVERY), &model.delivery);
    struct grid_cursor copy = grid_cursor_over(grid_bytes_of(crash->bytes, size));
    grid_codec_get(&copy, GRID_LAYOUT(GRID_FAILURE_RECORD), &crash->facts);
    grid_codec_get(&copy, GRID_LAYOUT(GRID_DELIVERY), &crash->delivery);
    return crash;
}

static struct crash *add(struct grid_crashes *crashes, const struct grid_call *call,
                         struct grid_bytes cause, struct grid_bytes input)
{
    /* A message that has been turned into arguments may be over the limit all by itself. */
    while (crashes->count == CRASHES_MAX ||
           (crashes->count > 0 && crashes->size + input.size > GRID_BODY_MAX))
        forget_oldest(crashes);
    struct crash *crash = note(call, cause, input);
    if (!crash)
        return NULL;
    grid_list_append(&crashes->list, &crash->link);
    crashes->count++;
    crashes->size += input.size;
    return crash;
}

/* A module that was never pushed is not kept, so its crash gets no advice. */
void grid_crashes_add(struct grid_calls *calls, const struct grid_call *call,
                      struct grid_buffer *cause)
{
    struct grid_buffer whole = {0};
    bool has_references = call->flags & GRID_CALL_HAS_REFERENCES;
    bool has_input = !has_references || grid_call_inline_inputs(call, &whole) == GRID_OK;
    cause->end = GRID_MIN(cause->end, GRID_MESSAGE_SIZE - GRID_TASK_NAME_MAX - HINT_MAX);
    struct crash *crash = add(&calls->crashes, call, grid_buffer_bytes(cause),
                              !has_input       ? GRID_NO_BYTES
                              : has_references ? grid_buffer_bytes(&whole)
                                               : call->input);
    grid_buffer_fini(&whole);
    if (crash && (crash->has_input = has_input) &&
        grid_build_find(calls->runtime->registry, &call->pool->hash))
        grid_buffer_printf(cause, "\nto run it again here: grid replay %s", crash->id);
}

static void field_line(struct grid_buffer *out, const char *name, struct grid_bytes text)
{
    const char *end = memchr(text.data, '\n', text.size);
    text.size = GRID_MIN(end ? (size_t)(end - (const char *)text.data) : text.size, SUMMARY_MAX);
    grid_cbor_field(out, name);
    grid_cbor_put_text(out, text);
}

void grid_crashes_report(const struct grid_calls *calls, struct grid_buffer *out)
{
    grid_cbor_begin_array(out);
    grid_list_each (crash, &calls->crashes.list, struct crash, link) {
        struct grid_bytes cause = crash->delivery.reason;
        grid_bytes_skip(&cause, "crashed: ");
        grid_cbor_begin_object(out);
        grid_cbor_field_text(out, "id", crash->id);
        grid_cbor_field_text(out, "time", grid_time_text(crash->at).text);
        grid_cbor_field_text(out, "node", calls->runtime->address.text);
        field_line(out, "module", crash->facts.module);
        field_line(out, "version", crash->facts.version);
        field_line(out, "task", crash->facts.task);
        field_line(out, "cause", cause);
        grid_cbor_end(out);
    }
    grid_cbor_end(out);
}

static enum grid_status recall(void *layer, struct grid_bytes id, struct grid_buffer *out)
{
    const struct grid_calls *calls = layer;
    grid_list_each (crash, &calls->crashes.list, struct crash, link) {
        if (grid_bytes_are(id, crash->id)) {
            if (!crash->has_input)
                return grid_fail(
                    GRID_ERR_LIMIT,
                    "the crash %s cannot be replayed, as its arguments were over 64MiB "
                    "or on disk, and so were not kept",
                    crash->id);
            grid_codec_append(out, GRID_LAYOUT(GRID_FAILURE_RECORD), &crash->facts);
            grid_codec_append(out, GRID_LAYOUT(GRID_DELIVERY), &crash->delivery);
            return GRID_OK;
        }
    }
    return grid_fail(GRID_ERR_NOT_FOUND,
                     "no node that is up has the crash '%.*s': each keeps only its latest, which "
                     "grid crash list shows",
                     GRID_SHOW(id));
}

static enum grid_status choose(void *layer, const struct grid_gather *gather,
                               struct grid_buffer *out)
{
    const struct grid_gather_part *found = gather->parts;
    (void)layer;
    grid_gather_each (part, gather)
        found = part->status == GRID_OK || part->status == GRID_ERR_LIMIT ? part : found;
    grid_buffer_append(out, grid_buffer_bytes(&found->body));
    return grid_fail_with(found->status, grid_buffer_bytes(&found->body));
}

enum grid_status grid_handle_crash_case(struct grid_incoming *incoming)
{
    const struct grid_calls *calls = incoming->layer;
    GRID_TRY(grid_check_size("the id", incoming->packet.crash_case.id.size, GRID_NAME_MAX));
    return grid_gather_start(calls->forwarder, incoming, incoming->packet.crash_case.id, NULL);
}

void grid_crashes_init(struct grid_calls *calls)
{
    static const struct grid_gather_kind kind = {GRID_CRASH_CASE, GRID_GATHER_PATIENT_MS, recall,
                                                 choose};
    grid_list_init(&calls->crashes.list);
    grid_gather_add_kind(calls->forwarder, &kind, calls);
}

void grid_crashes_fini(struct grid_calls *calls)
{
    while (calls->crashes.count > 0)
        forget_oldest(&calls->crashes);
}
