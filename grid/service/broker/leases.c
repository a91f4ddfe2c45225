/* Leases: who holds a message or a tuple, under which token, and until when. */
#include "internal.h"

enum { DEFAULT_LEASE_MS = 30000 };

static void on_due(struct grid_broker *broker, struct grid_broker_timer *timer)
{
    struct grid_lease *lease = GRID_OWNER(timer, struct grid_lease, timer);
    lease->kind->lapse(broker, lease, 0);
}

void grid_lease_init(struct grid_lease *lease, const struct grid_lease_kind *kind)
{
    *lease = (struct grid_lease){.kind = kind, .timer.on_due = on_due};
    grid_list_init(&lease->link);
}

void grid_lease_hold(struct grid_broker *broker, struct grid_lease *lease,
                     struct grid_broker_client *holder, uint64_t token, uint64_t duration_ms)
{
    lease->holder = holder;
    lease->duration_ms = duration_ms;
    grid_list_append(&holder->leases, &lease->link);
    grid_table_add(&broker->leases, &lease->entry, token);
}

void grid_lease_restart(struct grid_broker *broker, struct grid_lease *lease)
{
    grid_broker_timer_set(broker, &lease->timer, grid_broker_after(broker, lease->duration_ms));
}

void grid_lease_grant(struct grid_broker *broker, struct grid_lease *lease,
                      const struct grid_request_context *context, uint64_t duration_ms)
{
    assert(!lease->holder);
    grid_lease_hold(broker, lease, context->client,
                    grid_broker_id(broker, grid_broker_serial(broker)),
                    duration_ms ? duration_ms : DEFAULT_LEASE_MS);
    grid_lease_restart(broker, lease);
    lease->take_sequence = context->sequence;
}

void grid_lease_forget(struct grid_broker *broker, struct grid_lease *lease)
{
    if (lease->holder)
        grid_table_remove(&broker->leases, &lease->entry);
    lease->holder = NULL;
    grid_list_remove(&lease->link);
    grid_broker_timer_set(broker, &lease->timer, GRID_NEVER);
}

struct grid_lease *grid_lease_find(const struct grid_broker *broker, uint64_t token)
{
    return grid_table_get(&broker->leases, token, struct grid_lease, entry);
}

enum grid_status grid_lease_need(const struct grid_broker *broker, uint64_t token,
                                 struct grid_lease **lease)
{
    if (!(*lease = grid_lease_find(broker, token)) || (*lease)->holder != broker->context->client)
        return grid_fail(GRID_ERR_EXPIRED,
                         "the lease has ended, so what it held may have gone to another taker");
    return GRID_OK;
}

void grid_lease_settle(struct grid_broker *broker, struct grid_lease *lease,
                       enum grid_ack_mode ack_mode)
{
    assert(lease->holder && ack_mode != GRID_ACK_MODE_EXTEND);
    lease->kind->settle(broker, lease, &(struct grid_packet){.settle = {ack_mode}});
}

static bool is_listed(struct grid_bytes numbers, uint64_t wanted)
{
    struct grid_cursor list = grid_cursor_over(numbers);
    for (uint64_t number; grid_codec_next(&list, "n", &number);)
        if (number == wanted)
            return true;
    return false;
}

/* The leases of one take lie together, so the list of takes is searched once for them all. */
void grid_broker_client_reclaim(struct grid_broker *broker, struct grid_broker_client *client,
                                struct grid_bytes tokens, struct grid_bytes open_takes)
{
    uint64_t take = 0;
    bool is_open = false;
    grid_list_each (lease, &client->leases, struct grid_lease, link) {
        if (lease->take_sequence != take)
            is_open = is_listed(open_takes, take = lease->take_sequence);
        if (!is_open || (lease->entry.key & GRID_SERIAL_MASK) < client->suspended_serial)
            grid_list_move_to_end(&client->unclaimed, &lease->link);
    }
    struct grid_list known;
    struct grid_lease *claimed;
    struct grid_cursor list = grid_cursor_over(tokens);
    grid_list_init(&known);
    for (uint64_t token; grid_codec_next(&list, "n", &token);)
        if ((claimed = grid_lease_find(broker, token)) && claimed->holder == client)
            grid_list_move_to_end(&known, &claimed->link);
    grid_list_splice(&known, &client->leases);
    grid_list_splice(&client->leases, &known);
    grid_broker_client_release_held(broker, client);
}

static void settle(struct grid_broker *broker, struct grid_lease *lease,
                   const struct grid_packet *packet)
{
    if (packet->settle.ack_mode == GRID_ACK_MODE_EXTEND) {
        lease->duration_ms = packet->settle.duration_ms;
        grid_lease_restart(broker, lease);
    }
    lease->kind->settle(broker, lease, packet);
}

enum grid_status grid_serve_settle(struct grid_broker *broker, const struct grid_packet *packet)
{
    GRID_TRY(grid_check_size("the reason", packet->settle.reason.size, GRID_MESSAGE_SIZE));
    size_t count = 0, ended_count = 0;
    struct grid_cursor tokens = grid_cursor_over(packet->settle.tokens);
    for (uint64_t token; grid_codec_next(&tokens, "n", &token); count++) {
        struct grid_lease *lease;
        if (grid_lease_need(broker, token, &lease) == GRID_OK)
            settle(broker, lease, packet);
        else
            ended_count++;
    }
    if (tokens.failed)
        return grid_fail(GRID_ERR_INVALID, "the list of tokens is malformed");
    broker->only_volatile = ended_count == 0; /* if it also wrote no record */
    if (ended_count == 0)
        return GRID_OK;
    if (count == 1)
        return GRID_ERR_EXPIRED;
    return grid_fail(GRID_ERR_EXPIRED,
                     "%zu of %zu leases had ended, so what they held may have gone to other takers",
                     ended_count, count);
}
