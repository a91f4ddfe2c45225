/* What the broker adds to long polls: a limit, and clients that are away or give up. */
#include "internal.h"

enum { WAITS_MAX = 4096 };

enum grid_status grid_fail_too_many_waiting(void)
{
    return grid_fail(GRID_ERR_LIMIT,
                     "too many tasks are waiting on this node: raise its --max-waiting");
}

enum grid_status grid_broker_client_check_waits(const struct grid_broker_client *client)
{
    if (client->waiter.wait_count < WAITS_MAX)
        return GRID_OK;
    return grid_fail(GRID_ERR_LIMIT, "this client has %d requests waiting, which is the limit",
                     WAITS_MAX);
}

void grid_broker_client_end_waits(struct grid_broker_client *client)
{
    grid_broker_client_fail_deferred(client);
    for (struct grid_wait *wait;
         (wait = grid_list_pop(&client->waiter.waits, struct grid_wait, waiter_link));)
        grid_wait_cancel(wait);
}

void grid_broker_end_waits(struct grid_broker *broker)
{
    grid_list_each (client, &broker->clients, struct grid_broker_client, link)
        grid_broker_client_end_waits(client);
}

void grid_broker_client_set_away(struct grid_broker *broker, struct grid_broker_client *client,
                                 bool away)
{
    if (client->away && !away)
        grid_list_each (wait, &client->waiter.waits, struct grid_broker_wait, base.waiter_link)
            if (wait->on_back)
                wait->on_back(broker, wait);
    client->away = away;
}

void grid_broker_client_cancel(struct grid_broker *broker, struct grid_broker_client *client,
                               uint64_t sequence)
{
    grid_list_each (wait, &client->waiter.waits, struct grid_broker_wait, base.waiter_link) {
        if (wait->context.sequence != sequence)
            continue;
        if (wait->on_given_up)
            wait->on_given_up(broker, wait, false);
        grid_wait_end(&wait->base, grid_fail(GRID_ERR_CANCELLED, "the wait was cancelled"));
    }
}
