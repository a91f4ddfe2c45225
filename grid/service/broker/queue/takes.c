/* Taking messages, at once or after a wait. Takers are served in the order that they came. */
#include "queue.h"

#include <stdlib.h>

struct take {
    struct grid_queue *queue;
    struct grid_correlation_group *group; /* if it wants only one correlation id's replies */
    uint64_t count, lease_ms, flags;
    uint64_t request; /* the id of the one whose reply it wants, or zero */
};

struct taker {
    struct grid_broker_wait wait;
    struct take take;
};

static struct grid_queued *first_ready(const struct take *take)
{
    if (take->queue->settings[GRID_QUEUE_PAUSED])
        return NULL;
    if (!take->group)
        return grid_ready_queue_first(&take->queue->by_phase[GRID_READY]);
    struct grid_heap_entry *least = take->group->ready.least;
    return least ? GRID_OWNER(least, struct grid_queued_detail, group_entry)->queued : NULL;
}

/* NULL too if more have expired than this turn can drop. */
static struct grid_queued *next_ready(struct grid_broker *broker, const struct take *take)
{
    struct grid_queued *queued;
    while ((queued = first_ready(take)) && grid_queued_has_expired(broker, queued))
        if (!grid_queued_try_expire(broker, queued))
            return NULL;
    return queued;
}

static void hand_over(struct grid_broker *broker, const struct grid_request_context *context,
                      const struct take *take, struct grid_queued *queued)
{
    assert(queued->phase == GRID_READY && queued->queue == take->queue);
    struct grid_delivery delivery = {.id = grid_broker_id(broker, grid_queued_serial(queued))};
    if (take->flags & GRID_TAKE_CONFIRM) {
        queued->attempts++;
        grid_effects_add_message(broker, queued, delivery, GRID_FETCH_BODY | GRID_FETCH_CONFIRMED);
        grid_queued_ack(broker, queued);
        return;
    }
    queued->flags |= take->flags & GRID_TAKE_IN_ORDER ? GRID_QUEUED_IN_ORDER : 0;
    delivery.token = grid_queued_lease(broker, queued, context, take->lease_ms);
    grid_effects_add_message(broker, queued, delivery, GRID_FETCH_BODY);
}

/* Replies with up to `most` messages, unless there is none. */
static bool deliver(struct grid_broker *broker, const struct grid_request_context *context,
                    const struct take *take, uint64_t most)
{
    uint64_t count = 0, size = 0;
    for (struct grid_queued *queued; count < most && (queued = next_ready(broker, take)); count++) {
        size += grid_queued_reply_size(queued);
        if (count > 0 && size > GRID_REPLY_TARGET)
            break;
        hand_over(broker, context, take, queued);
    }
    if (count > 0)
        grid_effects_conclude(broker, context, GRID_OK, GRID_NO_BYTES);
    return count > 0;
}

/* Nobody waits for its reply any more, so a request that nobody has taken is not to be served. One
 * who may yet come back for that reply is told. */
static bool withdraw(struct grid_broker *broker, const struct take *take, bool sends_reply)
{
    struct grid_queued *request =
        take->request ? grid_queued_find(broker, NULL, take->request) : NULL;
    if (!request || !(request->flags & GRID_QUEUED_REQUEST) || request->phase > GRID_DELAYED ||
        request->attempts > 0)
        return false;
    if (sends_reply)
        grid_queued_reply(broker, request, GRID_ERR_CANCELLED,
                          grid_bytes_text("the request was withdrawn, as its client was away"));
    grid_key_withdraw(broker, request);
    grid_queued_delete(broker, request);
    return true;
}

static enum grid_status fail_empty(struct grid_broker *broker, const struct take *take)
{
    const struct grid_queue *queue = take->queue;
    if (withdraw(broker, take, false))
        return grid_fail(GRID_ERR_TIMEOUT,
                         "no reply came in time: nobody took the request, and it is withdrawn");
    return grid_fail(GRID_ERR_EMPTY, "the channel '%s' %s", queue->name,
                     queue->settings[GRID_QUEUE_PAUSED] ? "is paused" : "has no message to take");
}

static void free_taker(struct grid_broker *broker, struct taker *taker)
{
    assert(taker->take.queue->wait_count > 0);
    grid_wait_unlink(&taker->wait.base);
    taker->take.queue->wait_count--;
    if (taker->take.group)
        grid_correlation_group_release(broker, taker->take.group);
    else
        taker->take.queue->taker_count--;
    free(taker);
}

static void end_taker(void *broker, struct grid_wait *wait, enum grid_status status)
{
    struct taker *taker = GRID_OWNER(wait, struct taker, wait.base);
    status = status == GRID_OK ? fail_empty(broker, &taker->take) : status;
    grid_effects_conclude(broker, &taker->wait.context, status, GRID_NO_BYTES);
    free_taker(broker, taker);
}

static void on_back(struct grid_broker *broker, struct grid_broker_wait *wait)
{
    const struct take *take = &GRID_OWNER(wait, struct taker, wait)->take;
    grid_queue_mark_dirty(broker, take->queue, take->group);
}

static void on_given_up(struct grid_broker *broker, struct grid_broker_wait *wait, bool may_return)
{
    withdraw(broker, &GRID_OWNER(wait, struct taker, wait)->take, may_return);
}

void grid_takers_mark_all_dirty(struct grid_broker *broker)
{
    grid_list_each (client, &broker->clients, struct grid_broker_client, link)
        grid_list_each (wait, &client->waiter.waits, struct grid_broker_wait, base.waiter_link)
            if (wait->on_back == on_back)
                on_back(broker, wait);
}

static bool are_takers_behind(const struct grid_broker *broker)
{
    return broker->totals.read_for_takers - broker->committed.read_for_takers > broker->read_max;
}

/* Each gets an even share of what is ready, so that a burst does not all go to the first. */
static void serve_list(struct grid_broker *broker, struct grid_queue *queue,
                       struct grid_list *takers)
{
    grid_list_each (taker, takers, struct taker, wait.base.link) {
        size_t taker_count = taker->take.group ? 1 : queue->taker_count;
        uint64_t share = (queue->counts[GRID_READY] + taker_count - 1) / taker_count;
        if (taker->wait.context.client->away)
            continue;
        if (are_takers_behind(broker)) {
            grid_queue_mark_dirty(broker, queue, taker->take.group);
            return;
        }
        uint64_t read_before = broker->totals.read;
        if (!deliver(broker, &taker->wait.context, &taker->take,
                     GRID_MIN(share, taker->take.count)))
            return;
        broker->totals.read_for_takers += broker->totals.read - read_before;
        free_taker(broker, taker);
    }
}

void grid_takers_serve(struct grid_broker *broker)
{
    for (struct grid_queue *queue;
         !are_takers_behind(broker) &&
         (queue = grid_list_pop(&broker->dirty_queues, struct grid_queue, dirty_link));) {
        for (struct grid_correlation_group *group;
             !are_takers_behind(broker) &&
             (group = grid_list_pop(&queue->dirty_groups, struct grid_correlation_group, link));) {
            group->use_count++;
            serve_list(broker, queue, &group->takers);
            grid_correlation_group_release(broker, group);
        }
        serve_list(broker, queue, &queue->takers);
        if (!grid_list_empty(&queue->dirty_groups))
            grid_queue_mark_dirty(broker, queue, NULL);
    }
}

static enum grid_status wait_for_message(struct grid_broker *broker,
                                         const struct grid_request_context *context,
                                         const struct take *take, uint64_t wait_ms)
{
    if (!context->may_wait)
        return grid_fail_too_many_waiting();
    GRID_TRY(grid_broker_client_check_waits(context->client));
    struct taker *taker = grid_broker_allocate(broker, sizeof *taker);
    if (!taker)
        return grid_fail_memory();
    *taker = (struct taker){{{.on_end = end_taker}, *context, on_back, on_given_up}, *take};
    grid_wait_begin(&taker->wait.base, &context->client->waiter,
                    take->group ? &take->group->takers : &take->queue->takers,
                    grid_broker_after(broker, wait_ms));
    take->queue->wait_count++;
    ++*(take->group ? &take->group->use_count : &take->queue->taker_count);
    return GRID_ERR_PENDING;
}

enum grid_status grid_serve_take(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct take take = {.count = GRID_MIN(packet->queue_take.count, GRID_STEP_MAX),
                        .lease_ms = packet->queue_take.lease_ms,
                        .flags = packet->queue_take.flags,
                        .request = grid_tail_number(packet->tail, GRID_TAG_REQUEST)};
    struct grid_bytes channel = packet->queue_take.channel,
                      correlation = packet->queue_take.correlation;
    uint64_t wait_ms = grid_wait_left(packet, packet->queue_take.wait_ms);
    if (take.count == 0)
        return grid_fail(GRID_ERR_INVALID, "a take must be for one message at least");
    if (packet->envelope.resent && (take.flags & GRID_TAKE_CONFIRM))
        return grid_fail(GRID_ERR_UNKNOWN, "outcome unknown: the node was lost, and may have "
                                           "confirmed a message that never arrived");
    GRID_TRY(grid_label_check(correlation, "the correlation id", GRID_CHANNEL_MAX));
    GRID_TRY(grid_label_check(channel, "the channel's name", GRID_CHANNEL_MAX));
    GRID_TRY(wait_ms || take.request ? grid_queue_open(broker, channel, &take.queue)
                                     : grid_queue_need(broker, channel, &take.queue));
    if (correlation.size > 0 &&
        !(take.group = grid_correlation_group_hold(broker, take.queue, correlation)))
        return grid_fail_memory();

    broker->only_volatile = take.queue->settings[GRID_QUEUE_VOLATILE];
    enum grid_status status = deliver(broker, broker->context, &take, take.count) ? GRID_ERR_PENDING
                              : first_ready(&take) ? grid_broker_defer(broker, 0)
                              : wait_ms ? wait_for_message(broker, broker->context, &take, wait_ms)
                                        : fail_empty(broker, &take);
    if (take.group)
        grid_correlation_group_release(broker, take.group);
    return status;
}
