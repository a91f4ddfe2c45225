/* Values reach the channel "inbox" directly, or by way of "relay" and an ack that puts. */
#include "actor.h"

#include <grid/queue.h>

static const struct grid_take_options taking = {.wait_ms = PATIENCE_MS, .lease_ms = LEASE_MS};

static enum grid_status start_put(struct actor *actor, struct grid_bytes payload,
                                  struct grid_future **future)
{
    struct grid_message message = {.body = payload, .delay_ms = roll(actor, 50) == 1 ? 300 : 0};
    return grid_queue_put_start(actor->client, actor->part->channel, &message, 1, future);
}

void put_messages(struct actor *actor)
{
    play_burst(actor, &(struct burst){"put", start_put, NULL});
}

void move_message(struct actor *actor)
{
    struct grid_message *message;
    if (!succeeds(actor, grid_queue_take(actor->client, "relay", &taking, &message)))
        return;
    struct fact fact = fact_of(message->body, message->id);
    struct grid_message next = {.body = payload_of(fact.value)};
    record(actor, "move", grid_message_ack_and_put(message, "inbox", &next), fact);
}

void take_messages(struct actor *actor)
{
    struct grid_message *messages[2 * WINDOW_MAX];
    struct fact facts[2 * WINDOW_MAX];
    size_t count;
    if (!succeeds(actor, grid_queue_take_batch(actor->client, actor->part->channel, &taking,
                                               messages, roll(actor, 2 * WINDOW_MAX), &count)))
        return;
    for (size_t i = 0; i < count; i++) {
        facts[i] = fact_of(messages[i]->body, messages[i]->id);
        record(actor, "take", messages[i]->status, facts[i]);
    }
    begin(actor);
    enum grid_status status = grid_message_ack_batch(messages, count);
    for (size_t i = 0; i < count; i++)
        record(actor, count > 1 ? "confirm-some" : "confirm", status, facts[i]);
}
