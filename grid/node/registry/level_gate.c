#include "level_gate.h"

#include <stdio.h>
#include <stdlib.h>

#include "replica.h"

static struct grid_level_gate_waiter *first_waiter(const struct grid_replica *replica)
{
    return grid_list_first(&replica->gate.waiters, struct grid_level_gate_waiter, link);
}

/* With a failure it empties the queue, and otherwise stops at the first that must go on waiting. */
static void let_through(struct grid_replica *replica, const struct grid_outcome *failure)
{
    for (struct grid_level_gate_waiter *waiter; (waiter = first_waiter(replica));) {
        bool is_open = waiter->level <= replica->runtime->registry->level;
        if (!is_open && failure->status == GRID_OK)
            break;
        grid_list_remove(&waiter->link);
        waiter->on_done(waiter, is_open ? GRID_OK : grid_outcome_raise(failure));
    }
}

static enum grid_status plan(struct grid_change *change, struct grid_buffer *records)
{
    const struct grid_replica *replica = change->replica;
    struct grid_audit_entry audit_entry = {"the grid", "store upgrade"};
    snprintf(audit_entry.detail, sizeof audit_entry.detail, "to level %u, at its first use",
             replica->cluster->rising_level);
    GRID_TRY(grid_cluster_check_level(replica->cluster, replica->cluster->rising_level));
    GRID_TRY(grid_registry_plan_level(replica->cluster->rising_level, records));
    return grid_audit_plan(replica->runtime->registry, &audit_entry, (uint64_t)time(NULL), records);
}

static void on_committed(struct grid_change *change, enum grid_status status)
{
    struct grid_replica *replica = change->replica;
    struct grid_outcome failure;
    grid_outcome_keep(&failure, status);
    replica->cluster->rising_level = 0;
    let_through(replica, &failure);
    if (first_waiter(replica))
        grid_timer_set(&replica->runtime->timers, &replica->gate.timer, 0);
}

static void on_due(struct grid_timer *timer)
{
    struct grid_replica *replica = GRID_OWNER(timer, struct grid_replica, gate.timer);
    let_through(replica, &(struct grid_outcome){GRID_OK});
    if (!first_waiter(replica) || replica->cluster->rising_level)
        return;
    replica->gate.raise = (struct grid_change){plan, on_committed};
    replica->cluster->rising_level = first_waiter(replica)->level;
    grid_replica_change(replica, &replica->gate.raise);
}

/* A new coordinator does not know who its members are until they have had time to find it. */
void grid_level_gate_wait(struct grid_replica *replica, struct grid_level_gate_waiter *waiter)
{
    grid_list_append(&replica->gate.waiters, &waiter->link);
    grid_timer_set(&replica->runtime->timers, &replica->gate.timer,
                   replica->cluster->member_list.unsettled_until_ms);
}

struct held {
    struct grid_request request;
    struct grid_level_gate_waiter waiter;
    struct grid_buffer frame; /* encoded anew, as its names may have been bound */
};

static void on_held_done(struct grid_level_gate_waiter *waiter, enum grid_status status)
{
    struct held *held = GRID_OWNER(waiter, struct held, waiter);
    struct grid_session *session = held->request.session;
    struct grid_frame frame;
    assert(session->awaiting_level_count > 0);
    session->awaiting_level_count--;
    grid_request_close(&held->request);
    grid_frame_take(&held->frame, GRID_PEER_FRAME_MAX, &frame);
    grid_route_again(session, frame, status);
    grid_buffer_fini(&held->frame);
    free(held);
}

static void cancel_held(struct grid_request *request)
{
    struct held *held = GRID_OWNER(request, struct held, request);
    grid_list_remove(&held->waiter.link);
    on_held_done(&held->waiter, grid_fail(GRID_ERR_CANCELLED, "cancelled before it started"));
}

static enum grid_status hold(struct grid_incoming *incoming)
{
    struct grid_replica *replica = incoming->layer;
    struct grid_buffer frame = {0};
    grid_packet_encode(&frame, &incoming->packet);
    struct held *held = frame.failed ? NULL : malloc(sizeof *held);
    if (!held) {
        grid_buffer_fini(&frame);
        return grid_fail_memory();
    }
    *held = (struct held){{.cancel = cancel_held, .cost = grid_incoming_cost(incoming)},
                          {.level = grid_packet_level(&incoming->packet), .on_done = on_held_done},
                          frame};
    incoming->session->awaiting_level_count++;
    grid_incoming_defer(incoming, &held->request);
    grid_level_gate_wait(replica, &held->waiter);
    return GRID_ERR_PENDING;
}

void grid_level_gate_init(struct grid_replica *replica)
{
    grid_list_init(&replica->gate.waiters);
    replica->gate.timer.on_due = on_due;
    replica->server->raise_level = (struct grid_route){.handle = hold, .layer = replica};
}
