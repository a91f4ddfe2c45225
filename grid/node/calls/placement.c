#include "placement.h"

#include "outbound.h"

enum {
    WORTH_NS = 1000000, /* a backlog that this node clears sooner is not worth the trip */
    START_LIMIT_MS = 50,
    RESEND_MAX = 6,  /* how often a call goes straight back to a peer that is full */
    FAULT_MS = 10000 /* how long a call that can go nowhere else waits for workers to start */
};

static bool must_leave(const struct grid_call *call)
{
    return call->pool->unschedulable.status != GRID_OK || grid_call_is_for_others(call) ||
           grid_exec_fault(call->pool->exec);
}

/* What cannot run here waits ever longer, or a busy peer would always give it back. */
static uint64_t start_limit_of(const struct grid_call *call)
{
    return (uint64_t)START_LIMIT_MS << (must_leave(call) ? GRID_MIN(call->return_count, 20) : 0);
}

static void look_again(struct grid_calls *calls, uint64_t after_ms)
{
    grid_timer_set_by(&calls->runtime->timers, &calls->placement.timer,
                      grid_runtime_now_ms(calls->runtime) + after_ms);
}

size_t grid_placement_room(struct grid_calls *calls, struct grid_pool *pool,
                           const struct grid_manifest_task *task, size_t wanted)
{
    struct grid_remote_search search = {pool, wanted};
    size_t count = 0;
    grid_list_each (peer, &calls->cluster->peers, struct grid_peer, link) {
        struct grid_remote *remote = grid_remote_of(calls, peer);
        uint64_t slots = grid_remote_slots(remote, task);
        if (grid_remote_is_ready(remote, &search))
            count += grid_remote_count_room(remote, GRID_REMOTE_WINDOW_NS * slots, slots);
    }
    look_again(calls, GRID_REMOTE_RETRY_MS);
    /* If no peer can run it, one call is let through so that it fails with the reason. */
    return !search.has_candidate && search.reason && pool->unschedulable.status ? 1 : count;
}

/* Whether it says that it has the slots now, as opposed to seeming to. */
static bool has_free_slots(struct grid_remote *remote, const struct grid_call *call)
{
    return grid_remote_count_room(remote, UINT64_MAX, grid_remote_slots(remote, call->task)) > 0;
}

/* A wide call loses its reservation each time that it moves, so it is offloaded in vain only
 * once. */
static bool has_room(struct grid_remote *remote, const struct grid_call *call)
{
    uint64_t slots = grid_remote_slots(remote, call->task);
    if (slots > 1 && call->return_count > 0 && !must_leave(call))
        return has_free_slots(remote, call);
    return grid_remote_count_room(remote, grid_outbound_cost_ns(remote, call), slots) > 0;
}

/* The search goes on from the peer that took the last call. */
static struct grid_remote *find_room(struct grid_calls *calls, struct grid_call *call,
                                     struct grid_remote_search *search)
{
    struct grid_list *peers = &calls->cluster->peers, *first = calls->placement.next_peer,
                     *at = first;
    do {
        struct grid_remote *remote =
            at == peers ? NULL : grid_remote_of(calls, GRID_OWNER(at, struct grid_peer, link));
        if (remote && grid_remote_is_ready(remote, search) && has_room(remote, call)) {
            calls->placement.next_peer = at;
            return remote;
        }
    } while ((at = at->next) != first);
    return NULL;
}

/* A peer with a backlog never has room, so a call that cannot run here waits for its turn there. */
static struct grid_remote *find_turn(struct grid_calls *calls, const struct grid_call *call,
                                     struct grid_remote_search *search)
{
    if (!must_leave(call) || call->return_count > RESEND_MAX)
        return NULL;
    grid_list_each (peer, &calls->cluster->peers, struct grid_peer, link) {
        struct grid_remote *remote = grid_remote_of(calls, peer);
        if (remote->is_full && remote->load_ns == 0 && grid_remote_is_ready(remote, search))
            return remote;
    }
    return NULL;
}

static bool fail_unschedulable(struct grid_call *call, const struct grid_remote_search *search,
                               bool has_others)
{
    const struct grid_outcome *unschedulable = &call->pool->unschedulable;
    grid_fail(unschedulable->status, "%s%s%s%s", unschedulable->message,
              has_others ? "; nor can any other node run it" : "", search->reason ? ": " : "",
              search->reason ? search->reason : "");
    grid_call_end(call, unschedulable->status, grid_bytes_text(grid_last_error()));
    return true;
}

/* A fault may soon pass, and the workers that are left may get to the call. */
static bool fail_for_fault(struct grid_calls *calls, struct grid_call *call)
{
    const char *fault = grid_exec_fault(&calls->runtime->exec);
    if (!fault ||
        grid_runtime_now_ms(calls->runtime) < calls->runtime->exec.fault.since_ms + FAULT_MS ||
        grid_pool_is_running(call->pool))
        return false;
    grid_fail(GRID_ERR_UNREACHABLE,
              "%s.%s did not run, since the node at %s cannot start workers: %s",
              call->pool->manifest.name, call->task->name, calls->runtime->address.text, fault);
    grid_call_end(call, GRID_ERR_UNREACHABLE, grid_bytes_text(grid_last_error()));
    return true;
}

static bool offload_into_room(struct grid_remote *remote, struct grid_call *call,
                              uint64_t max_wait_ms)
{
    remote->free_slots -= GRID_MIN(remote->free_slots, grid_remote_slots(remote, call->task));
    return grid_outbound_send(remote, call, max_wait_ms);
}

/* The backlog stays here, so that a client which stops reading stops its calls. The peer keeps a
 * call for each slot, and gives back any others that it cannot soon start. */
static bool send_to_destination(struct grid_calls *calls, struct grid_call *call)
{
    struct grid_peer *peer = grid_peer_find(calls->cluster, call->destination);
    if (!peer || !grid_peer_is_up(peer)) {
        grid_call_end(
            call, GRID_ERR_UNREACHABLE,
            grid_bytes_text("the call did not run, since the node that it names is down"));
        return true;
    }
    struct grid_remote *remote = grid_remote_of(calls, peer);
    uint64_t offloaded_count = grid_call_offloaded_count(call), slots = remote->peer->member.slots;
    uint64_t kept_count = GRID_MAX(slots / grid_remote_slots(remote, call->task), 1);
    if (offloaded_count < kept_count)
        return grid_outbound_send(remote, call, 0);
    if (call->return_count == 0 && grid_outbound_estimate_ns(call) < START_LIMIT_MS * 1000000 / 2 &&
        (offloaded_count - kept_count) * grid_outbound_cost_ns(remote, call) <
            slots * GRID_REMOTE_WINDOW_NS)
        return grid_outbound_send(remote, call, START_LIMIT_MS);
    return has_free_slots(remote, call) && offload_into_room(remote, call, START_LIMIT_MS);
}

/* Whether moving its inputs would take longer than it has waited so far. */
static bool stays_with_inputs(const struct grid_calls *calls, const struct grid_call *call)
{
    return call->objects && grid_runtime_now_ms(calls->runtime) < call->objects->stays_until_ms;
}

/* It goes to the node that has its inputs, unless that stays busy or cannot run it. */
static bool send_to_holder(struct grid_calls *calls, struct grid_call *call)
{
    struct grid_peer *peer = grid_peer_find(calls->cluster, call->destination);
    struct grid_remote *remote = peer ? grid_remote_of(calls, peer) : NULL;
    struct grid_remote_search search = {call->pool, 1};
    bool is_ready = remote && grid_remote_is_ready(remote, &search);
    bool may_wait = stays_with_inputs(calls, call);
    if (is_ready && has_room(remote, call) && (may_wait || call->return_count == 0))
        return offload_into_room(remote, call, START_LIMIT_MS);
    look_again(calls, 1);
    return !(search.has_candidate && may_wait) && grid_call_drop_destination(call);
}

static bool is_worth_offloading(struct grid_calls *calls, const struct grid_call *call,
                                size_t queued_count)
{
    if (stays_with_inputs(calls, call))
        return false;
    return queued_count * grid_outbound_estimate_ns(call) >=
               WORTH_NS * calls->runtime->exec.settings->slots ||
           grid_exec_is_stalled(&calls->runtime->exec);
}

static bool offload_somewhere(void *context, struct grid_call *call, size_t queued_count)
{
    struct grid_calls *calls = context;
    struct grid_remote_search search = {call->pool, queued_count};
    bool is_unschedulable = call->pool->unschedulable.status != GRID_OK;
    if (call->destination)
        return (call->flags & GRID_CALL_PREFERS ? send_to_holder : send_to_destination)(calls,
                                                                                        call);
    if ((call->flags & GRID_CALL_PLACED) || calls->cluster->other_count == 0)
        return is_unschedulable ? fail_unschedulable(call, &search, false)
                                : fail_for_fault(calls, call);
    if (!must_leave(call) && !is_worth_offloading(calls, call, queued_count)) {
        look_again(calls, 2);
        return false;
    }
    struct grid_remote *remote = find_room(calls, call, &search);
    if (remote || (remote = find_turn(calls, call, &search)))
        return offload_into_room(remote, call, start_limit_of(call));
    look_again(calls, GRID_REMOTE_RETRY_MS);
    return !search.has_candidate && (is_unschedulable ? fail_unschedulable(call, &search, true)
                                                      : fail_for_fault(calls, call));
}

void grid_placement_step(struct grid_calls *calls)
{
    grid_outbound_step(calls);
    calls->placement.next_peer = &calls->cluster->peers;
    calls->runtime->exec.has_peers = calls->cluster->other_count > 0;
    if (calls->runtime->exec.has_peers || !grid_list_empty(&calls->runtime->exec.unschedulable) ||
        grid_exec_fault(&calls->runtime->exec))
        grid_exec_offload(&calls->runtime->exec, offload_somewhere, calls);
}

enum grid_status grid_placement_init(struct grid_calls *calls)
{
    grid_outbound_init(calls);
    calls->placement.timer.on_due = grid_timer_ignore;
    return grid_remotes_init(calls);
}
