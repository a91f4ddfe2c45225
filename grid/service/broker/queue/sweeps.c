/* Going through a queue's messages without taking them: peeking, purging and requeuing. */
#include "queue.h"

#include <inttypes.h>

/* A heap shows only its least, so looking further means moving that to another for a while. */
static void set_aside(struct grid_ready_queue *ready_queue, struct grid_heap *seen)
{
    struct grid_heap_entry *least = grid_heap_pop_due(&ready_queue->heap, UINT64_MAX);
    grid_heap_set(seen, least, least->key);
}

/* NULL too if more have expired than this turn can drop. */
static struct grid_queued *next_to_peek(struct grid_broker *broker,
                                        const struct grid_ready_queue *ready_queue)
{
    struct grid_queued *queued;
    while ((queued = grid_ready_queue_first(ready_queue)) && queued->phase == GRID_READY &&
           grid_queued_has_expired(broker, queued))
        if (!grid_queued_try_expire(broker, queued))
            return NULL;
    return queued;
}

enum grid_status grid_serve_peek(struct grid_broker *broker, const struct grid_packet *packet)
{
    struct grid_queue *queue;
    GRID_TRY(grid_queue_need(broker, packet->queue_peek.channel, &queue));
    struct grid_ready_queue *ready_queue =
        &queue->by_phase[packet->queue_peek.dead ? GRID_DEAD : GRID_READY];
    struct grid_heap seen = {0};
    uint64_t size = 0;
    struct grid_queued *queued = NULL;
    for (uint64_t i = 0; i < GRID_MIN(packet->queue_peek.count, GRID_STEP_MAX) &&
                         (queued = next_to_peek(broker, ready_queue));
         i++) {
        size += grid_queued_reply_size(queued);
        if (i > 0 && size > GRID_BODY_MAX)
            break;
        grid_effects_add_message(
            broker, queued,
            (struct grid_delivery){.id = grid_broker_id(broker, grid_queued_serial(queued))},
            GRID_FETCH_BODY | (packet->queue_peek.dead ? GRID_FETCH_REASON : 0));
        set_aside(ready_queue, &seen);
    }
    if (!seen.least && ready_queue->heap.least && packet->queue_peek.count > 0)
        return grid_broker_defer(broker, 0);
    if (!seen.least)
        return grid_fail(GRID_ERR_EMPTY, "the channel '%s' has no %s", queue->name,
                         packet->queue_peek.dead ? "dead letter" : "ready message");
    grid_heap_merge(&ready_queue->heap, &seen);
    grid_effects_conclude(broker, broker->context, GRID_OK, GRID_NO_BYTES);
    return GRID_ERR_PENDING;
}

static void requeue(struct grid_broker *broker, struct grid_queued *queued)
{
    assert(queued->phase == GRID_DEAD);
    queued->attempts = queued->status = 0;
    queued->flags |= GRID_QUEUED_REQUEUED;
    if (queued->detail)
        queued->detail->expires_ms = GRID_NEVER;
    grid_queued_move(broker, queued, GRID_READY, GRID_NEVER);
    grid_queued_write_state(broker, queued, (struct grid_stored_state){0});
}

static enum grid_status requeue_one(struct grid_broker *broker, struct grid_queue *queue,
                                    uint64_t id)
{
    struct grid_queued *queued = grid_queued_find(broker, queue, id);
    if (!queued || queued->phase != GRID_DEAD)
        return grid_fail(GRID_ERR_NOT_FOUND, "the channel '%s' has no dead letter %" PRIu64,
                         queue->name, id);
    GRID_TRY(grid_room_take_to_repeat(broker, queued->flags & GRID_QUEUED_REQUEST));
    requeue(broker, queued);
    return GRID_OK;
}

static struct grid_queued *next_to_sweep(const struct grid_queue *queue, uint64_t sweep)
{
    if (sweep != GRID_SWEEP_WAITING)
        return grid_ready_queue_first(&queue->by_phase[GRID_DEAD]);
    return grid_ready_queue_first(
        &queue->by_phase[queue->counts[GRID_READY] ? GRID_READY : GRID_DELAYED]);
}

/* Returns how many it dealt with, which is a step's worth at most. */
static uint64_t sweep_some(struct grid_broker *broker, const struct grid_queue *queue,
                           uint64_t sweep, uint64_t most)
{
    uint64_t count = 0, size = 0;
    for (struct grid_queued *queued;
         count < GRID_MIN(most, GRID_STEP_MAX) && size < GRID_STEP_SIZE &&
         (queued = next_to_sweep(queue, sweep));
         count++) {
        if (sweep == GRID_SWEEP_REQUEUE) {
            if (count > 0 && (queued->flags & GRID_QUEUED_REQUEST) && grid_broker_room(broker) == 0)
                break;
            requeue(broker, queued);
        } else {
            size += queued->size;
            grid_queued_delete(broker, queued);
        }
    }
    return count;
}

/* Replies with how many it dealt with, and how many are left. */
enum grid_status grid_serve_sweep(struct grid_broker *broker, const struct grid_packet *packet)
{
    uint64_t sweep = packet->queue_sweep.sweep, counts[2] = {0};
    struct grid_queue *queue;
    GRID_TRY(grid_queue_need(broker, packet->queue_sweep.channel, &queue));
    if (packet->queue_sweep.id) {
        if (sweep != GRID_SWEEP_REQUEUE)
            return grid_fail(GRID_ERR_INVALID, "a purge takes no id");
        GRID_TRY(requeue_one(broker, queue, packet->queue_sweep.id));
        counts[0] = 1;
    } else {
        const struct grid_queued *first = next_to_sweep(queue, sweep);
        if (first && sweep == GRID_SWEEP_REQUEUE)
            GRID_TRY(grid_room_take_to_repeat(broker, first->flags & GRID_QUEUED_REQUEST));
        counts[0] = sweep_some(broker, queue, sweep, packet->queue_sweep.most);
        counts[1] = sweep == GRID_SWEEP_WAITING
                        ? queue->counts[GRID_READY] + queue->counts[GRID_DELAYED]
                        : queue->counts[GRID_DEAD];
    }
    grid_codec_append(&broker->scratch, "nn", counts);
    return GRID_OK;
}
