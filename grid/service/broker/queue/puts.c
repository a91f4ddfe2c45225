/* Putting messages, within the caps of their channel and of the node. */
#include "queue.h"

#include <inttypes.h>

#include "base/units.h"

enum { POSTINGS_MAX = 65536 };

static struct grid_accepted put(struct grid_broker *broker, struct grid_queue *queue,
                                struct grid_job *job, const struct grid_put_entry *put_entry,
                                enum grid_status status)
{
    uint64_t first_id = grid_key_find(broker, queue, put_entry->key);
    if (first_id)
        return (struct grid_accepted){first_id, true};

    uint64_t due_at = broker->wall_ms + GRID_MIN(put_entry->delay_ms, GRID_DURATION_MAX_MS);
    uint64_t ttl_ms =
        put_entry->ttl_ms ? put_entry->ttl_ms : grid_queue_setting(queue, GRID_QUEUE_TTL_MS);
    struct grid_queued *queued = grid_queued_add(
        broker, queue, job,
        (struct grid_stored_message){
            .rank = put_entry->rank,
            .due_at = put_entry->delay_ms ? due_at + 1 : 0,
            .expires_at = ttl_ms ? due_at + GRID_MIN(ttl_ms, GRID_DURATION_MAX_MS) + 1 : 0,
            .status = status,
            .reply_to = put_entry->reply_to,
            .correlation = put_entry->correlation,
            .body = put_entry->body});
    struct grid_accepted accepted = {queued ? grid_broker_id(broker, grid_queued_serial(queued))
                                            : 0};
    if (queued && put_entry->key.size > 0)
        grid_key_add(broker, queued, put_entry->key, accepted.id);
    queue->put_count++;
    return accepted;
}

void grid_put_reply(struct grid_broker *broker, struct grid_job *job, struct grid_bytes channel,
                    struct grid_bytes correlation, enum grid_status status, struct grid_bytes body)
{
    struct grid_queue *queue;
    if (grid_queue_find_or_make(broker, channel, &queue) == GRID_OK)
        put(broker, queue, job,
            &(struct grid_put_entry){
                .rank = GRID_RANK_ZERO, .correlation = correlation, .body = body},
            status);
}

enum grid_status grid_reply_address_check(struct grid_bytes channel, struct grid_bytes correlation)
{
    GRID_TRY(grid_label_check(channel, "the reply channel's name", GRID_CHANNEL_MAX));
    return grid_label_check(correlation, "the correlation id", GRID_CHANNEL_MAX);
}

static enum grid_status check_posting(const struct grid_put_entry *put_entry)
{
    if (put_entry->rank > GRID_RANK_MAX)
        return grid_fail(GRID_ERR_INVALID, "the priority is out of range");
    GRID_TRY(grid_check_size("the message", put_entry->body.size, GRID_BODY_MAX));
    GRID_TRY(grid_check_size("the key", put_entry->key.size, GRID_KEY_MAX));
    return grid_reply_address_check(put_entry->reply_to, put_entry->correlation);
}

/* What a put would add. */
struct batch {
    uint64_t count, size;
    uint64_t record_count; /* with keys */
    uint64_t reply_room;   /* which requests are promised */
};

static enum grid_status check_postings(const struct grid_broker *broker,
                                       const struct grid_queue *queue,
                                       struct grid_bytes put_entries, struct batch *batch)
{
    struct grid_cursor list = grid_cursor_over(put_entries);
    size_t count = 0;
    for (struct grid_put_entry put_entry;
         grid_codec_next(&list, GRID_LAYOUT(GRID_PUT_ENTRY), &put_entry);) {
        if (++count > POSTINGS_MAX)
            return grid_fail(GRID_ERR_LIMIT, "a batch may hold %d messages at most", POSTINGS_MAX);
        GRID_TRY(check_posting(&put_entry));
        if (!grid_key_find(broker, queue, put_entry.key)) {
            batch->count++;
            batch->size += put_entry.body.size;
            batch->record_count += 1U + (put_entry.key.size > 0);
            if (put_entry.reply_to.size > 0)
                batch->reply_room +=
                    grid_reply_room(put_entry.reply_to.size + put_entry.correlation.size);
        }
    }
    return list.failed ? grid_fail(GRID_ERR_INVALID, "the list of messages is malformed") : GRID_OK;
}

static enum grid_status check_caps(const struct grid_queue *queue, struct batch batch,
                                   const struct grid_queued *leaving)
{
    bool is_replaced = leaving && leaving->queue == queue;
    uint64_t count = queue->counts[GRID_READY] + queue->counts[GRID_DELAYED] +
                     queue->counts[GRID_LEASED] - is_replaced;
    uint64_t size = queue->size - (is_replaced ? leaving->size : 0);
    uint64_t max_count = queue->settings[GRID_QUEUE_MAX_COUNT],
             max_size = queue->settings[GRID_QUEUE_MAX_SIZE];
    if (max_count && count + batch.count > max_count)
        return grid_fail(GRID_ERR_FULL,
                         "the channel '%s' is full: it holds %" PRIu64 " messages, and %" PRIu64
                         " more would pass its cap of %" PRIu64,
                         queue->name, count, batch.count, max_count);
    if (max_size && size + batch.size > max_size)
        return grid_fail(GRID_ERR_FULL,
                         "the channel '%s' is full: it holds %" PRIu64 " bytes, and %" PRIu64
                         " more would pass its cap of %" PRIu64,
                         queue->name, size, batch.size, max_size);
    return GRID_OK;
}

static enum grid_status check_room(struct grid_broker *broker, const struct grid_queue *queue,
                                   struct batch batch, size_t encoded_size)
{
    if (!queue->settings[GRID_QUEUE_VOLATILE])
        return grid_room_take(broker, encoded_size + batch.reply_room +
                                          batch.record_count *
                                              (GRID_RECORD_OVERHEAD + strlen(queue->name)));
    if (encoded_size + GRID_VOLATILE_OVERHEAD * batch.count <= grid_broker_volatile_room(broker))
        return GRID_OK;
    return grid_fail(
        GRID_ERR_FULL,
        "the volatile channels are full: they would pass the node's --volatile-size of %s",
        grid_size_text(broker->settings.volatile_size).text);
}

/* `backlog` is how that stood before the queue was made. */
static enum grid_status check_put(struct grid_broker *broker, const struct grid_queue *queue,
                                  struct grid_bytes put_entries, struct grid_lease *acked,
                                  enum grid_status backlog)
{
    struct batch batch = {0};
    GRID_TRY(check_postings(broker, queue, put_entries, &batch));
    if (batch.count == 0)
        return GRID_OK;
    GRID_TRY(check_caps(queue, batch, grid_lease_message(acked)));
    /* What takes another's place is let in, or those who work through it would be stuck. */
    if (backlog != GRID_OK && !queue->settings[GRID_QUEUE_VOLATILE] && (!acked || batch.count > 1))
        return grid_broker_check_backlog(broker);
    return check_room(broker, queue, batch, put_entries.size);
}

enum grid_status grid_serve_put(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct grid_queue *queue;
    struct grid_lease *acked = NULL;
    enum grid_status status = grid_broker_check_backlog(broker);
    if (packet->queue_put.ack)
        GRID_TRY(grid_lease_need(broker, packet->queue_put.ack, &acked));
    GRID_TRY(grid_queue_open(broker, packet->queue_put.channel, &queue));
    status = check_put(broker, queue, packet->queue_put.put_entries, acked, status);
    if (status != GRID_OK) {
        grid_queue_forget_if_unused(broker, queue);
        return status;
    }

    if (acked)
        grid_lease_settle(broker, acked, GRID_ACK_MODE_ACK);
    broker->only_volatile = queue->settings[GRID_QUEUE_VOLATILE];
    struct grid_cursor list = grid_cursor_over(packet->queue_put.put_entries);
    for (struct grid_put_entry put_entry;
         grid_codec_next(&list, GRID_LAYOUT(GRID_PUT_ENTRY), &put_entry);) {
        struct grid_accepted accepted = put(broker, queue, NULL, &put_entry, GRID_OK);
        broker->only_volatile &=
            !accepted.duplicate; /* the first may be durable, and not yet synced */
        grid_codec_append(&broker->scratch, GRID_LAYOUT(GRID_ACCEPTED), &accepted);
    }
    return GRID_OK;
}
