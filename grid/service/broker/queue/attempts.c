/* A message's attempts: its leases, and what becomes of it when one ends. */
#include "service/broker/job/job.h"

enum {
    BACKOFF_MAX_MS = 300000,
    DELETING_MAX = 64 << 20 /* beyond this, acks leave large bodies to be cleaned up */
};

static void write_lease(struct grid_broker *broker, struct grid_queued *queued)
{
    const struct grid_lease *lease = queued->detail ? &queued->detail->lease : NULL;
    struct grid_stored_state state = {0};
    if (queued->flags & GRID_QUEUED_VOLATILE)
        return;
    if (lease && lease->holder)
        state = (struct grid_stored_state){.token = lease->entry.key,
                                           .lease_ms = lease->duration_ms,
                                           .holder =
                                               grid_broker_client_reference(broker, lease->holder)};
    grid_queued_write_state(broker, queued, state);
}

uint64_t grid_queued_lease(struct grid_broker *broker, struct grid_queued *queued,
                           const struct grid_request_context *context, uint64_t lease_ms)
{
    assert(queued->phase == GRID_READY);
    bool is_job = queued->flags & GRID_QUEUED_JOB;
    struct grid_queued_detail *detail = is_job ? NULL : grid_queued_need_detail(broker, queued);
    if (!is_job && !detail)
        return 0; /* once leased it would be on no list, and so never freed */
    if (queued->attempts < UINT16_MAX)
        queued->attempts++;
    grid_queued_move(broker, queued, GRID_LEASED, GRID_NEVER);
    if (detail && context)
        grid_lease_grant(broker, &detail->lease, context, lease_ms);
    else if (detail)
        grid_list_append(&queued->queue->running, &detail->lease.link);
    write_lease(broker, queued);
    return detail && context ? detail->lease.entry.key : 0;
}

/* The grid's own leases, and its tasks', went with the node. The others start again in full once
 * the replay is over. */
void grid_queued_restore_lease(struct grid_broker *broker, struct grid_queued *queued,
                               const struct grid_stored_state *state)
{
    struct grid_broker_client *holder = grid_broker_client_by_serial(broker, state->holder);
    if (holder && grid_queued_need_detail(broker, queued))
        grid_lease_hold(broker, &queued->detail->lease, holder, state->token, state->lease_ms);
    else if (!(queued->flags & GRID_QUEUED_JOB))
        grid_queued_fail(broker, queued, GRID_RETRY_AT_ONCE, GRID_ERR_UNKNOWN,
                         grid_bytes_text(GRID_NODE_LOST_REASON));
}

void grid_queued_ack(struct grid_broker *broker, struct grid_queued *queued)
{
    assert(!(queued->flags & GRID_QUEUED_JOB));
    queued->queue->ack_count++;
    grid_queued_delete(broker, queued);
}

/* One request may acknowledge any number. */
static void ack_of_many(struct grid_broker *broker, struct grid_queued *queued)
{
    assert(!(queued->flags & GRID_QUEUED_JOB));
    queued->queue->ack_count++;
    if (queued->size <= GRID_INLINE_MAX || (queued->flags & GRID_QUEUED_VOLATILE) ||
        broker->totals.deleted - broker->committed.deleted < DELETING_MAX)
        grid_queued_delete(broker, queued);
    else
        grid_queued_delete_later(broker, queued);
}

static void wait_again(struct grid_broker *broker, struct grid_queued *queued, uint64_t delay_ms)
{
    uint64_t due_ms =
        delay_ms ? grid_broker_after(broker, GRID_MIN(delay_ms, GRID_DURATION_MAX_MS)) : GRID_NEVER;
    queued->flags &= ~GRID_QUEUED_IN_ORDER;
    grid_queued_move(broker, queued, delay_ms ? GRID_DELAYED : GRID_READY, due_ms);
    grid_queued_write_state(broker, queued,
                            (struct grid_stored_state){.at = grid_broker_to_wall(broker, due_ms)});
}

void grid_queued_release(struct grid_broker *broker, struct grid_queued *queued, uint64_t delay_ms)
{
    assert(queued->phase == GRID_LEASED || broker->records.failed);
    queued->attempts--;
    wait_again(broker, queued, delay_ms);
}

/* Doubles with each attempt. Its second half is random, so that failures do not return in step. */
static uint64_t backoff_ms(struct grid_broker *broker, const struct grid_queued *queued)
{
    uint64_t first_ms = queued->flags & GRID_QUEUED_JOB
                            ? GRID_DEFAULT_BACKOFF_MS
                            : grid_queue_setting(queued->queue, GRID_QUEUE_BACKOFF_MS);
    uint64_t full_ms =
        first_ms >= BACKOFF_MAX_MS
            ? first_ms
            : GRID_MIN(first_ms << GRID_MIN(queued->attempts - 1, 20), BACKOFF_MAX_MS);
    broker->random = broker->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return full_ms - (broker->random >> 33) % (full_ms / 2 + 1);
}

unsigned grid_queued_max_attempts(const struct grid_queued *queued)
{
    return queued->flags & GRID_QUEUED_JOB
               ? queued->job->attempts
               : (unsigned)grid_queue_setting(queued->queue, GRID_QUEUE_ATTEMPTS);
}

bool grid_queued_fail(struct grid_broker *broker, struct grid_queued *queued, enum grid_retry retry,
                      enum grid_status status, struct grid_bytes reason)
{
    assert(queued->phase == GRID_LEASED || status == GRID_ERR_DAMAGED || broker->records.failed);
    if (retry != GRID_RETRY_NEVER && queued->attempts < grid_queued_max_attempts(queued)) {
        wait_again(broker, queued, retry == GRID_RETRY_LATER ? backoff_ms(broker, queued) : 0);
        return false;
    }
    reason.size = GRID_MIN(reason.size, GRID_MESSAGE_SIZE);
    if (!(queued->flags & GRID_QUEUED_VOLATILE))
        reason = grid_room_fit_reason(broker, reason);
    queued->status = (uint8_t)status;
    queued->reason_size = (uint16_t)reason.size;
    queued->flags &= ~GRID_QUEUED_IN_ORDER;
    grid_queued_move(broker, queued, GRID_DEAD, GRID_NEVER);
    grid_queued_write_state(
        broker, queued,
        (struct grid_stored_state){.at = broker->wall_ms, .status = status, .reason = reason});
    grid_queued_reply(broker, queued, status, reason);
    return true;
}

struct grid_queued *grid_lease_message(struct grid_lease *lease)
{
    return lease && lease->kind == &grid_message_lease
               ? GRID_OWNER(lease, struct grid_queued_detail, lease)->queued
               : NULL;
}

void grid_broker_dead_letter_damaged(struct grid_broker *broker, const struct grid_damage *damage)
{
    struct grid_queued *queued =
        damage->channel.size > 0
            ? grid_queued_recall(broker, damage)
            : grid_lease_message(grid_lease_find(broker, damage->delivery.token));
    if (queued)
        grid_queued_fail(broker, queued, GRID_RETRY_NEVER, GRID_ERR_DAMAGED,
                         grid_bytes_text(GRID_DAMAGED_REASON));
}

/* When a consumer dies, only its first message is charged an attempt: the rest were prefetched.
 * Consumers that are detached in steps may take turns here, so a later detach stands for the
 * earlier ones too. */
static void on_lapse(struct grid_broker *broker, struct grid_lease *lease, uint64_t detach_id)
{
    struct grid_queued *queued = GRID_OWNER(lease, struct grid_queued_detail, lease)->queued;
    bool in_order = detach_id && (queued->flags & GRID_QUEUED_IN_ORDER);
    if (in_order && queued->queue->charged_detach_id >= detach_id) {
        grid_queued_release(broker, queued, 0);
        return;
    }
    if (in_order)
        queued->queue->charged_detach_id = detach_id;
    grid_queued_fail(
        broker, queued, GRID_RETRY_AT_ONCE, detach_id ? GRID_ERR_UNKNOWN : GRID_ERR_EXPIRED,
        grid_bytes_text(detach_id ? "its taker went away while holding it" : "its lease ran out"));
}

static void on_settle(struct grid_broker *broker, struct grid_lease *lease,
                      const struct grid_packet *packet)
{
    struct grid_queued *queued = GRID_OWNER(lease, struct grid_queued_detail, lease)->queued;
    uint64_t ack_mode = packet->settle.ack_mode;
    if (ack_mode == GRID_ACK_MODE_ACK)
        ack_of_many(broker, queued);
    else if (ack_mode == GRID_ACK_MODE_RELEASE)
        grid_queued_release(broker, queued, packet->settle.duration_ms);
    else if (ack_mode == GRID_ACK_MODE_EXTEND)
        write_lease(broker, queued);
    else
        grid_queued_fail(broker, queued,
                         ack_mode == GRID_ACK_MODE_FAIL ? GRID_RETRY_LATER : GRID_RETRY_NEVER,
                         GRID_ERR_TASK, packet->settle.reason);
}

const struct grid_lease_kind grid_message_lease = {on_settle, on_lapse};
