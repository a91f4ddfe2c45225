/* Messages in the application's hands: making them, and ending their leases. */
#include "message.h"

#include <stdlib.h>

enum grid_status grid_message_make(void *messages, size_t place,
                                   const struct grid_delivery *delivery, struct grid_lease **lease)
{
    struct grid_held_message *held =
        malloc(sizeof *held + delivery->body.size + delivery->reason.size +
               delivery->reply_to.size + delivery->correlation.size + 4);
    if (!held)
        return grid_fail_memory();
    grid_advise_huge_pages(held, delivery->body.size);
    char *room = held->bytes;
    held->message = (struct grid_message){.priority = (int)delivery->rank - GRID_RANK_ZERO,
                                          .key = "",
                                          .id = delivery->id,
                                          .attempts = (unsigned)delivery->attempts,
                                          .status = (enum grid_status)delivery->status};
    held->message.body =
        grid_bytes_of(grid_bytes_place(&room, delivery->body), delivery->body.size);
    held->message.reason = grid_bytes_place(&room, delivery->reason);
    held->message.reply_to = grid_bytes_place(&room, delivery->reply_to);
    held->message.correlation = grid_bytes_place(&room, delivery->correlation);
    ((struct grid_message **)messages)[place] = &held->message;
    *lease = &held->lease;
    return GRID_OK;
}

void grid_message_drop(struct grid_message *message, enum grid_status status)
{
    if (grid_lease_drop(&grid_held_of(message)->lease, status))
        free(grid_held_of(message));
}

static void prepare(struct grid_settlement *settlement, struct grid_message **messages,
                    size_t count, enum grid_ack_mode mode, uint64_t duration_ms, const char *reason)
{
    struct grid_bytes why = grid_bytes_text(reason);
    why.size = GRID_MIN(why.size, GRID_MESSAGE_SIZE);
    *settlement = (struct grid_settlement){.request.settle = {mode, duration_ms, why}};
    for (size_t i = 0; i < count; i++)
        grid_settlement_add(settlement, &grid_held_of(messages[i])->lease);
}

enum grid_status grid_settle_start(struct grid_message *message, enum grid_ack_mode mode,
                                   const char *reason, struct grid_future **future)
{
    struct grid_settlement settlement;
    prepare(&settlement, &message, 1, mode, 0, reason);
    return grid_settlement_start(&settlement, future);
}

enum grid_status grid_ack_queue(struct grid_message **messages, size_t count,
                                struct grid_future **future)
{
    struct grid_settlement settlement;
    prepare(&settlement, messages, count, GRID_ACK_MODE_ACK, 0, NULL);
    return grid_settlement_queue(&settlement, future);
}

static enum grid_status settle(struct grid_message **messages, size_t count,
                               enum grid_ack_mode mode, uint64_t duration_ms, const char *reason)
{
    struct grid_settlement settlement;
    prepare(&settlement, messages, count, mode, duration_ms, reason);
    enum grid_status status = grid_settlement_run(&settlement);
    for (size_t i = 0; i < count && mode != GRID_ACK_MODE_EXTEND; i++)
        grid_message_drop(messages[i], status);
    return status;
}

enum grid_status grid_message_ack(struct grid_message *message)
{
    return settle(&message, 1, GRID_ACK_MODE_ACK, 0, NULL);
}

/* The node serves a request in one turn, so many go in parts, with other clients between them. A
 * lease that has ended stops nothing. After any other failure the rest are left to a reclaim. */
enum grid_status grid_message_ack_batch(struct grid_message **messages, size_t count)
{
    struct grid_settlement check = {0};
    struct grid_outcome outcome = {GRID_OK};
    for (size_t i = 0; i < count; i++)
        grid_settlement_admit(&check, &grid_held_of(messages[i])->lease);
    size_t at = 0, most = check.is_invalid ? count : GRID_ACK_PART_MAX; /* it is refused whole */
    while (at < count && (outcome.status == GRID_OK || outcome.status == GRID_ERR_EXPIRED)) {
        size_t part = GRID_MIN(count - at, most);
        enum grid_status status = settle(messages + at, part, GRID_ACK_MODE_ACK, 0, NULL);
        if (status != GRID_OK)
            grid_outcome_keep(&outcome, status);
        at += part;
    }
    for (; at < count; at++)
        grid_message_drop(messages[at], outcome.status);
    return grid_outcome_raise(&outcome);
}

enum grid_status grid_message_release(struct grid_message *message, uint64_t delay_ms)
{
    return settle(&message, 1, GRID_ACK_MODE_RELEASE, delay_ms, NULL);
}

enum grid_status grid_message_fail(struct grid_message *message, const char *reason)
{
    return settle(&message, 1, GRID_ACK_MODE_FAIL, 0, reason);
}

enum grid_status grid_message_reject(struct grid_message *message, const char *reason)
{
    return settle(&message, 1, GRID_ACK_MODE_REJECT, 0, reason);
}

enum grid_status grid_message_extend(struct grid_message *message, uint64_t lease_ms)
{
    return settle(&message, 1, GRID_ACK_MODE_EXTEND, lease_ms, NULL);
}

void grid_message_free(struct grid_message *message)
{
    if (message && grid_lease_release(&grid_held_of(message)->lease))
        free(grid_held_of(message));
}
