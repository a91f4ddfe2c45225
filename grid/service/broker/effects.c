/* Replies that wait for a commit, and are then put together from what its reads found. */
#include "job/job.h"

#define REPLY(NUMBER, BYTES) NUMBER(address) NUMBER(sequence) NUMBER(status) BYTES(more)
#define SOURCES(NUMBER, BYTES) NUMBER(reads) BYTES(record) BYTES(state) BYTES(channel)

struct reply {
    GRID_MEMBERS(REPLY)
};

/* Where a delivery's parts come from: the store, or for a volatile message these bytes. The
 * channel is for a grid_damage. */
struct sources {
    GRID_MEMBERS(SOURCES)
};

/* The effects of a broker that has gone are failed, and never applied. */
struct dropping {
    struct grid_broker *broker;
    struct grid_drop drop;
};

enum kind { ADD_BYTES, ADD_MESSAGE, ADD_LOG, DROP_RESULT, SEND_REPLY };
enum read { READ_RECORD = 1, READ_BODY = 2, READ_STATE = 4, OMIT_BODY = 8 };

GRID_UNROLLED void add(struct grid_broker *broker, uint64_t kind, const char *layout,
                       const void *fields)
{
    grid_codec_append(&broker->effects, "n", &kind);
    grid_codec_append(&broker->effects, layout, fields);
}

void grid_effects_add_struct(struct grid_broker *broker, const char *layout, const void *fields)
{
    grid_records_put(&broker->effects, ADD_BYTES, layout, fields); /* a number, and then bytes */
}

void grid_effects_add_log(struct grid_broker *broker, uint64_t serial)
{
    grid_records_read(&broker->records, grid_record_id(GRID_RECORD_LOG, serial));
    add(broker, ADD_LOG, "", NULL);
}

static uint64_t read_part(struct grid_broker *broker, const struct grid_queued *queued,
                          enum grid_record_kind kind, enum read read)
{
    grid_records_read(&broker->records, grid_record_id(kind, grid_queued_serial(queued)));
    return read;
}

void grid_effects_add_message(struct grid_broker *broker, const struct grid_queued *queued,
                              struct grid_delivery delivery, unsigned fetch)
{
    struct sources sources = {.reads = fetch & GRID_FETCH_BODY ? 0 : OMIT_BODY};
    if (queued->flags & GRID_QUEUED_VOLATILE) {
        sources.record = queued->detail->record;
        sources.state = fetch & GRID_FETCH_REASON ? queued->detail->state : GRID_NO_BYTES;
    } else {
        sources.reads |= read_part(broker, queued, GRID_RECORD_MESSAGE, READ_RECORD);
        broker->totals.read += fetch & GRID_FETCH_BODY ? queued->size : 0;
        if ((fetch & GRID_FETCH_BODY) && queued->size > GRID_INLINE_MAX)
            sources.reads |= read_part(broker, queued, GRID_RECORD_BODY, READ_BODY);
        if (fetch & GRID_FETCH_REASON)
            sources.reads |= read_part(broker, queued, GRID_RECORD_STATE, READ_STATE);
    }
    if (fetch & GRID_FETCH_CONFIRMED)
        sources.channel = grid_bytes_text(queued->queue->name);
    delivery.attempts = queued->attempts;
    delivery.rank = grid_queued_rank(queued);
    add(broker, ADD_MESSAGE, GRID_LAYOUT(GRID_DELIVERY), &delivery);
    grid_codec_append(&broker->effects, GRID_LAYOUT(SOURCES), &sources);
}

void grid_effects_add_drop(struct grid_broker *broker, const struct grid_queued *item,
                           const struct grid_drop *drop)
{
    struct dropping dropping = {broker, *drop};
    read_part(broker, item, GRID_RECORD_MESSAGE, READ_RECORD);
    add(broker, DROP_RESULT, "b", &(struct grid_bytes){&dropping, sizeof dropping});
}

void grid_effects_reply(struct grid_broker *broker, uint64_t address, uint64_t sequence,
                        enum grid_status status, struct grid_bytes more)
{
    add(broker, SEND_REPLY, GRID_LAYOUT(REPLY), &(struct reply){address, sequence, status, more});
}

static struct grid_bytes next_found(struct grid_cursor *found)
{
    struct grid_record record;
    return grid_records_next(found, &record) ? record.body : GRID_NO_BYTES;
}

/* Returns whether all its parts are there. */
static bool complete(struct grid_delivery *delivery, struct sources sources,
                     struct grid_cursor *found)
{
    struct grid_stored_message message;
    struct grid_stored_state state;
    bool whole = grid_codec_decode(sources.reads & READ_RECORD ? next_found(found) : sources.record,
                                   GRID_LAYOUT(GRID_STORED_MESSAGE), &message);
    if (sources.reads & READ_BODY)
        message.body = next_found(found);
    if (sources.reads & READ_STATE)
        sources.state = next_found(found);

    delivery->reply_to = message.reply_to;
    delivery->correlation = message.correlation;
    if (grid_codec_decode(sources.state, GRID_LAYOUT(GRID_STORED_STATE), &state)) {
        delivery->status = state.status;
        delivery->reason = state.reason;
    }
    if (sources.reads & OMIT_BODY)
        return whole;
    if (message.status != GRID_OK && delivery->status == GRID_OK) {
        delivery->status = message.status;
        delivery->reason = message.body;
    } else {
        delivery->body = message.body;
    }
    return whole && message.body.size == message.size;
}

static void add_delivery(struct grid_cursor *effects, struct grid_cursor *found,
                         struct grid_effect_sink *sink)
{
    struct grid_delivery delivery;
    struct sources sources;
    grid_codec_get(effects, GRID_LAYOUT(GRID_DELIVERY), &delivery);
    grid_codec_get(effects, GRID_LAYOUT(SOURCES), &sources);
    if (!found)
        return;
    if (!complete(&delivery, sources, found)) {
        sink->damaged(sink, &(struct grid_damage){delivery, sources.channel});
        delivery = (struct grid_delivery){.id = delivery.id,
                                          .rank = delivery.rank,
                                          .status = GRID_ERR_DAMAGED,
                                          .reason = grid_bytes_text(GRID_DAMAGED_REASON)};
    }
    grid_codec_append(&sink->body, GRID_LAYOUT(GRID_DELIVERY), &delivery);
}

static void add_log(struct grid_cursor *found, struct grid_effect_sink *sink)
{
    struct grid_stored_log log;
    if (!found)
        return;
    if (!grid_codec_decode(next_found(found), GRID_LAYOUT(GRID_STORED_LOG), &log))
        log.text = grid_bytes_text("[a part of this log is damaged]\n");
    grid_codec_append(&sink->body, GRID_LAYOUT(GRID_DELIVERY),
                      &(struct grid_delivery){.body = log.text});
}

static void drop_result(struct grid_bytes bytes, struct grid_cursor *found)
{
    struct dropping dropping;
    struct grid_stored_message message;
    if (!found || !grid_bytes_to_array(bytes, &dropping, sizeof dropping))
        return;
    bool is_whole =
        grid_codec_decode(next_found(found), GRID_LAYOUT(GRID_STORED_MESSAGE), &message);
    grid_result_drop(dropping.broker, &dropping.drop,
                     is_whole ? message.correlation : GRID_NO_BYTES);
}

static void send_reply(struct grid_cursor *effects, const struct grid_outcome *failure,
                       struct grid_effect_sink *sink)
{
    struct reply reply;
    grid_codec_get(effects, GRID_LAYOUT(REPLY), &reply);
    grid_buffer_append(&sink->body, reply.more);
    if (failure)
        sink->reply(sink, reply.address, reply.sequence, failure->status,
                    grid_bytes_text(failure->message));
    else if (sink->body.failed)
        sink->reply(sink, reply.address, reply.sequence, GRID_ERR_UNKNOWN,
                    grid_bytes_text("the node has no memory for the reply"));
    else
        sink->reply(sink, reply.address, reply.sequence, (enum grid_status)reply.status,
                    grid_buffer_bytes(&sink->body));
    grid_buffer_clear(&sink->body);
}

/* There is either `found` or a `failure`. */
static void walk(struct grid_bytes bytes, struct grid_cursor *found,
                 const struct grid_outcome *failure, struct grid_effect_sink *sink)
{
    struct grid_cursor effects = grid_cursor_over(bytes);
    struct grid_bytes more;
    for (uint64_t kind; grid_codec_next(&effects, "n", &kind);) {
        if (kind == ADD_BYTES && grid_codec_next(&effects, "b", &more))
            grid_buffer_append(&sink->body, more);
        else if (kind == ADD_MESSAGE)
            add_delivery(&effects, found, sink);
        else if (kind == ADD_LOG)
            add_log(found, sink);
        else if (kind == DROP_RESULT && grid_codec_next(&effects, "b", &more))
            drop_result(more, found);
        else
            send_reply(&effects, failure, sink);
    }
    grid_buffer_trim(&sink->body, GRID_REPLY_TARGET / 8);
}

void grid_effects_apply(struct grid_bytes effects, struct grid_cursor *found,
                        struct grid_effect_sink *sink)
{
    walk(effects, found, NULL, sink);
}

void grid_effects_fail(struct grid_bytes effects, enum grid_status status,
                       struct grid_effect_sink *sink)
{
    struct grid_outcome failure;
    grid_outcome_keep(&failure, status);
    walk(effects, NULL, &failure, sink);
}
