/* Leases, and what becomes of a message when one ends. */
#include "broker_internal.h"

#include <inttypes.h>

enum { BACKOFF_MAX_MS = 300000, DEFAULT_LEASE_MS = 30000 };

static void hold(struct grid_broker *broker, struct grid_queued *queued, struct grid_patron *holder,
                 uint64_t token, uint64_t lease_ms)
{
    struct grid_detail *detail = grid_queued_detail(broker, queued);
    if (!detail)
        return;
    detail->holder = holder;
    detail->lease_ms = lease_ms;
    grid_list_append(holder ? &holder->leases : &queued->queue->running, &detail->lease_link);
    if (holder)
        grid_table_add(&broker->leases, &detail->lease, token);
}

static void write_lease(struct grid_broker *broker, struct grid_queued *queued,
                        struct grid_patron *holder, uint64_t token, uint64_t lease_ms)
{
    if (!(queued->flags & GRID_QUEUED_VOLATILE))
        grid_queued_write_state(broker, queued,
                                (struct grid_stored_state){
                                    .token = token,
                                    .lease_ms = lease_ms,
                                    .holder = holder ? grid_patron_reference(broker, holder) : 0});
}

uint64_t grid_lease_grant(struct grid_broker *broker, struct grid_queued *queued,
                          struct grid_patron *holder, uint64_t lease_ms)
{
    uint64_t token = holder ? grid_broker_id(broker, grid_broker_serial(broker)) : 0;
    lease_ms = lease_ms ? lease_ms : DEFAULT_LEASE_MS;
    if (queued->attempts < UINT16_MAX)
        queued->attempts++;
    grid_queued_move(broker, queued, GRID_LEASED, grid_broker_after(broker, lease_ms));
    if (!(queued->flags & GRID_QUEUED_JOB))
        hold(broker, queued, holder, token, lease_ms);
    write_lease(broker, queued, holder, token, lease_ms);
    return token;
}

/* The grid's own leases, and its tasks', went with the node. The others start again in full once
 * the loading is over. */
void grid_lease_restore(struct grid_broker *broker, struct grid_queued *queued,
                        const struct grid_stored_state *state,
                        const struct grid_stored_message *message)
{
    struct grid_patron *holder = grid_patron_by_serial(broker, state->holder);
    struct grid_bytes reason = grid_bytes_text(GRID_NODE_LOST_REASON);
    if (holder)
        hold(broker, queued, holder, state->token, state->lease_ms);
    else if (!(queued->flags & GRID_QUEUED_JOB) &&
             grid_lease_fail(broker, queued, GRID_RETRY_AT_ONCE, GRID_ERR_UNKNOWN, reason) &&
             state->token == 0)
        grid_put_reply(broker, message->reply_to, message->correlation, GRID_ERR_UNKNOWN, reason);
}

void grid_lease_forget(struct grid_broker *broker, struct grid_detail *detail)
{
    if (detail->holder)
        grid_table_remove(&broker->leases, &detail->lease);
    detail->holder = NULL;
    grid_list_remove(&detail->lease_link);
}

static struct grid_detail *find(const struct grid_broker *broker, uint64_t token)
{
    struct grid_table_entry *entry = grid_table_find(&broker->leases, token);
    return entry ? GRID_OWNER(entry, struct grid_detail, lease) : NULL;
}

enum grid_status grid_lease_find(const struct grid_broker *broker, const struct grid_patron *patron,
                                 uint64_t token, struct grid_queued **queued)
{
    const struct grid_detail *detail = find(broker, token);
    if (!detail || detail->holder != patron)
        return grid_fail(GRID_ERR_EXPIRED,
                         "the lease has ended, so the message may have gone to another taker");
    *queued = detail->queued;
    return GRID_OK;
}

void grid_lease_ack(struct grid_broker *broker, struct grid_queued *queued)
{
    queued->queue->ack_count++;
    grid_queued_delete(broker, queued);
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

void grid_lease_release(struct grid_broker *broker, struct grid_queued *queued, uint64_t delay_ms)
{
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

bool grid_lease_fail(struct grid_broker *broker, struct grid_queued *queued, enum grid_retry retry,
                     enum grid_status status, struct grid_bytes reason)
{
    if (retry != GRID_RETRY_NEVER && queued->attempts < grid_queued_max_attempts(queued)) {
        wait_again(broker, queued, retry == GRID_RETRY_LATER ? backoff_ms(broker, queued) : 0);
        return false;
    }
    reason.size = GRID_MIN(reason.size, GRID_MESSAGE_SIZE);
    queued->status = (uint8_t)status;
    grid_queued_move(broker, queued, GRID_DEAD, GRID_NEVER);
    grid_queued_write_state(
        broker, queued,
        (struct grid_stored_state){.at = broker->wall_ms, .status = status, .reason = reason});
    return true;
}

void grid_broker_bury_damaged(struct grid_broker *broker, uint64_t token)
{
    const struct grid_detail *detail = find(broker, token);
    if (detail)
        grid_lease_fail(broker, detail->queued, GRID_RETRY_NEVER, GRID_ERR_DAMAGED,
                        grid_bytes_text(GRID_DAMAGED_REASON));
}

/* What a consumer had only fetched ahead is not to blame for its end. */
void grid_leases_abandon(struct grid_broker *broker, struct grid_patron *patron)
{
    uint64_t occasion = ++broker->next_turn;
    for (struct grid_detail *detail;
         (detail = grid_list_pop(&patron->leases, struct grid_detail, lease_link));) {
        struct grid_queued *queued = detail->queued;
        bool in_order = queued->flags & GRID_QUEUED_IN_ORDER;
        if (in_order && queued->queue->blamed == occasion) {
            grid_lease_release(broker, queued, 0);
            continue;
        }
        if (in_order)
            queued->queue->blamed = occasion;
        grid_lease_fail(broker, queued, GRID_RETRY_AT_ONCE, GRID_ERR_UNKNOWN,
                        grid_bytes_text("its taker went away while holding it"));
    }
}

static bool is_listed(struct grid_bytes numbers, uint64_t wanted)
{
    struct grid_cursor list = grid_cursor_over(numbers);
    for (uint64_t number; grid_codec_next(&list, "n", &number);)
        if (number == wanted)
            return true;
    return false;
}

void grid_patron_reclaim(struct grid_broker *broker, struct grid_patron *patron,
                         struct grid_bytes tokens, struct grid_bytes open_takes)
{
    struct grid_list kept;
    grid_list_init(&kept);
    struct grid_cursor list = grid_cursor_over(tokens);
    for (uint64_t token; grid_codec_next(&list, "n", &token);) {
        struct grid_detail *detail = find(broker, token);
        if (detail && detail->holder == patron)
            grid_list_move_to_end(&kept, &detail->lease_link);
    }
    for (struct grid_detail *lost;
         (lost = grid_list_pop(&patron->leases, struct grid_detail, lease_link));)
        if (is_listed(open_takes, lost->take_sequence))
            grid_list_append(&kept, &lost->lease_link);
        else
            grid_lease_release(broker, lost->queued, 0);
    for (struct grid_detail *detail;
         (detail = grid_list_pop(&kept, struct grid_detail, lease_link));)
        grid_list_append(&patron->leases, &detail->lease_link);
}

void grid_lease_restart(struct grid_broker *broker, struct grid_detail *detail)
{
    detail->due_ms = grid_broker_after(broker, detail->lease_ms);
    grid_timer_set(broker, &detail->timer, detail->due_ms);
}

static void settle(struct grid_broker *broker, struct grid_queued *queued,
                   const struct grid_packet *packet)
{
    uint64_t duration_ms = packet->queue_settle.duration_ms;
    struct grid_detail *detail = queued->detail;
    switch (packet->queue_settle.verdict) {
    case GRID_VERDICT_ACK:
        grid_lease_ack(broker, queued);
        break;
    case GRID_VERDICT_RELEASE:
        grid_lease_release(broker, queued, duration_ms);
        break;
    case GRID_VERDICT_EXTEND:
        detail->lease_ms = duration_ms;
        grid_lease_restart(broker, detail);
        write_lease(broker, queued, detail->holder, detail->lease.key, duration_ms);
        break;
    default:
        if (grid_lease_fail(broker, queued,
                            packet->queue_settle.verdict == GRID_VERDICT_FAIL ? GRID_RETRY_LATER
                                                                              : GRID_RETRY_NEVER,
                            GRID_ERR_TASK, packet->queue_settle.reason))
            grid_put_reply(broker, packet->queue_settle.reply_to, packet->queue_settle.correlation,
                           GRID_ERR_TASK, packet->queue_settle.reason);
    }
}

enum grid_status grid_serve_settle(struct grid_broker *broker, const struct grid_asker *asker,
                                   const struct grid_packet *packet)
{
    if (packet->queue_settle.verdict > GRID_VERDICT_EXTEND)
        return grid_fail(GRID_ERR_INVALID, "unknown verdict %" PRIu64,
                         packet->queue_settle.verdict);
    GRID_TRY(grid_check_size("the reason", packet->queue_settle.reason.size, GRID_MESSAGE_SIZE));
    GRID_TRY(grid_channel_check(packet->queue_settle.correlation, "the correlation id",
                                GRID_CHANNEL_MAX));
    size_t count = 0, ended_count = 0;
    struct grid_cursor tokens = grid_cursor_over(packet->queue_settle.tokens);
    for (uint64_t token; grid_codec_next(&tokens, "n", &token); count++) {
        struct grid_queued *queued;
        if (grid_lease_find(broker, asker->patron, token, &queued) == GRID_OK)
            settle(broker, queued, packet);
        else
            ended_count++;
    }
    broker->only_volatile = ended_count == 0; /* if it also wrote no record */
    if (ended_count == 0)
        return GRID_OK;
    return count == 1
               ? GRID_ERR_EXPIRED
               : grid_fail(
                     GRID_ERR_EXPIRED,
                     "%zu of %zu leases had ended, so those messages may have gone to other takers",
                     ended_count, count);
}
