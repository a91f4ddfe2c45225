/* An operator's orders to one node. One for another node goes by the coordinator, since only that
 * is believed when it speaks for an admin. */
#include "admin.h"

#include "base/log.h"
#include "node/forward/pending.h"

static void set_drained(struct grid_admin *admin, struct grid_session *session, bool is_drained)
{
    if (admin->runtime->exec.offloads_all != is_drained)
        grid_log(GRID_LOG_INFO, "%s by %s", is_drained ? "drained" : "resumed",
                 session->identity.name);
    if (admin->runtime->state == GRID_NODE_SERVING)
        admin->runtime->exec.offloads_all = admin->runtime->is_drained = is_drained;
    grid_follower_report(admin->cluster);
}

static enum grid_status carry_out(struct grid_incoming *incoming)
{
    struct grid_admin *admin = incoming->layer;
    uint64_t order = incoming->packet.node_control.order;
    switch (order) {
    case GRID_ORDER_STOP:
        admin->runtime->hooks->stop(admin->runtime);
        return GRID_OK;
    case GRID_ORDER_DRAIN:
    case GRID_ORDER_RESUME:
        if (order == GRID_ORDER_RESUME && admin->runtime->state != GRID_NODE_SERVING)
            return grid_fail(GRID_ERR_CONFLICT, "the node is stopping");
        set_drained(admin, incoming->session, order == GRID_ORDER_DRAIN);
        grid_codec_append(incoming->report, "n", &(uint64_t){admin->runtime->exec.busy_count});
        return GRID_OK;
    case GRID_ORDER_LOG:
        grid_log_recall(incoming->packet.node_control.offset, incoming->report);
        return GRID_OK;
    default:
        return grid_fail(GRID_ERR_INVALID, "the order is of an unknown kind");
    }
}

bool grid_node_control_is_for_coordinator(const struct grid_incoming *incoming)
{
    return incoming->packet.node_control.address.size > 0;
}

enum grid_status grid_handle_node_control(struct grid_incoming *incoming)
{
    struct grid_admin *admin = incoming->layer;
    struct grid_packet onward = {GRID_NODE_CONTROL, .node_control = incoming->packet.node_control};
    struct grid_peer *peer = admin->cluster->self;
    if (onward.node_control.address.size > 0)
        GRID_TRY(grid_peer_need(admin->cluster, onward.node_control.address, &peer));
    if (peer == admin->cluster->self)
        return carry_out(incoming);
    onward.node_control.address = GRID_NO_BYTES;
    return grid_forward_to(incoming, peer, &onward);
}
