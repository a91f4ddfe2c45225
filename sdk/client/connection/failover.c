/* Failing over from a node that is stopping, with nothing lost or repeated.
 *
 * A request that the node hands back, or would, is parked among the sent, which keeps its place in
 * the order. Other requests flow for as long as a call still runs there, since it may be waiting
 * for them. Then they are held, and the client hangs up once no answer that matters is owed. */
#include "internal.h"

#include "wire/retry.h"

/* Its reply would be the only copy of what it took. */
static bool is_final_take(const struct grid_future *future)
{
    return (future->type == GRID_QUEUE_TAKE || future->type == GRID_SPACE_FIND) &&
           !future->is_safe_to_repeat;
}

void grid_failover_begin(struct grid_client *client)
{
    client->link.is_leaving = true;
    grid_list_each (future, &client->sent, struct grid_future, link)
        if (is_final_take(future))
            grid_link_send(client, GRID_PACKET(GRID_CANCEL, .cancel = {future->sequence}));
}

bool grid_failover_parks(const struct grid_future *future)
{
    return future->client->link.is_leaving &&
           (grid_future_is_call(future) || is_final_take(future));
}

/* What can be asked again is not cancelled just because the node has gone. */
bool grid_failover_is_handed_back(const struct grid_future *future, enum grid_status status)
{
    if (!future->client->link.is_leaving)
        return false;
    if (grid_future_is_call(future))
        return status == GRID_ERR_NODE_LEAVING;
    return status == GRID_ERR_CANCELLED &&
           (future->is_safe_to_repeat || future->type == GRID_MAP || is_final_take(future));
}

bool grid_failover_holds_requests(const struct grid_client *client)
{
    if (!client->link.is_leaving)
        return false;
    grid_list_each (future, &client->sent, struct grid_future, link)
        if (grid_future_is_call(future) && !future->is_parked)
            return false;
    return true;
}

bool grid_failover_is_due(const struct grid_client *client)
{
    if (!client->link.is_leaving)
        return false;
    grid_list_each (future, &client->sent, struct grid_future, link)
        if (!future->is_safe_to_repeat && !future->is_parked && future->type != GRID_MAP)
            return false;
    return true;
}
