/* Where calls wait: callers, their flows, and the shares in which those take turns. */
#include "internal.h"

#include <sodium.h>
#include <stdlib.h>

void grid_caller_init(struct grid_caller *caller)
{
    static uint32_t count;
    caller->serial = ++count;
    caller->tree = 1 + (uint64_t)randombytes_random();
    caller->paused = caller->offloads_all = false;
    grid_list_init(&caller->flows);
}

size_t grid_caller_queued_count(const struct grid_caller *caller, unsigned depth)
{
    size_t count = 0;
    grid_list_each (flow, &caller->flows, struct grid_flow, caller_link)
        count += flow->key.depth >= depth && !flow->key.aside ? flow->queued_count : 0;
    return count;
}

size_t grid_caller_aside_count(const struct grid_caller *caller,
                               const struct grid_manifest_task *task, unsigned depth)
{
    size_t count = 0;
    grid_list_each (flow, &caller->flows, struct grid_flow, caller_link)
        if (task ? flow->key.aside == task && flow->key.depth == depth : flow->key.aside != NULL)
            count += flow->queued_count;
    return count;
}

void grid_caller_pause(struct grid_exec *exec, struct grid_caller *caller, bool paused)
{
    if (caller->paused == paused)
        return;
    caller->paused = paused;
    grid_list_each (flow, &caller->flows, struct grid_flow, caller_link)
        grid_flow_update(flow);
    if (paused)
        grid_list_each (worker, &exec->busy, struct grid_worker, state_link)
            grid_worker_take_back(worker, 1);
}

static struct grid_share *find_share(const struct grid_exec *exec, uint64_t tree)
{
    struct grid_table_entry *entry = grid_table_find(&exec->shares, tree);
    return entry ? GRID_OWNER(entry, struct grid_share, entry) : NULL;
}

bool grid_exec_has_backlog(const struct grid_exec *exec, const struct grid_caller *caller)
{
    grid_list_each (share, &exec->ready, struct grid_share, link)
        if (share->entry.key != caller->tree)
            return true;
    return false;
}

bool grid_tree_has_backlog(const struct grid_exec *exec, uint64_t tree)
{
    const struct grid_share *share = grid_list_empty(&exec->ready) ? NULL : find_share(exec, tree);
    return share && !grid_list_empty(&share->ready);
}

/* Behind all that are as deep. */
static void insert_ready(struct grid_flow *flow)
{
    struct grid_list *ready = &flow->share->ready, *after = ready->previous;
    while (after != ready &&
           GRID_OWNER(after, struct grid_flow, ready_link)->key.depth < flow->key.depth)
        after = after->previous;
    grid_list_prepend(after, &flow->ready_link);
}

void grid_flow_update(struct grid_flow *flow)
{
    const struct grid_pool *pool = flow->key.pool;
    struct grid_exec *exec = pool->exec;
    struct grid_share *share = flow->share;
    bool is_waiting = flow->queued_count > 0 && !flow->key.caller->paused;
    bool is_unschedulable = flow->key.destination || pool->unschedulable.status != GRID_OK ||
                            (pool->fd < 0 && grid_exec_fault(exec));
    grid_list_remove(&flow->ready_link);
    if (is_waiting && !is_unschedulable && pool->fd >= 0 && !pool->is_held_back) {
        insert_ready(flow);
        if (!grid_list_linked(&share->link))
            grid_list_append(&exec->ready, &share->link);
        return;
    }
    if (is_waiting && is_unschedulable)
        grid_list_append(&exec->unschedulable, &flow->ready_link);
    if (grid_list_empty(&share->ready))
        grid_list_remove(&share->link);
    if (exec->reservation.flow == flow)
        exec->reservation.flow = NULL;
}

void grid_flow_end_turn(struct grid_flow *flow)
{
    grid_flow_update(flow);
    if (!grid_list_empty(&flow->share->ready))
        grid_list_move_to_end(&flow->key.pool->exec->ready, &flow->share->link);
}

static struct grid_share *add_share(struct grid_exec *exec, uint64_t tree)
{
    struct grid_share *share = grid_list_pop(&exec->spare_shares, struct grid_share, link);
    if (!share && !(share = malloc(sizeof *share)))
        return NULL;
    share->deadlock_ms = GRID_NEVER;
    grid_list_init(&share->link);
    grid_list_init(&share->flows);
    grid_list_init(&share->ready);
    grid_table_add(&exec->shares, &share->entry, tree);
    return share;
}

static struct grid_flow *add_flow(const struct grid_flow_key *key, struct grid_share *share)
{
    struct grid_exec *exec = key->pool->exec;
    struct grid_flow *flow = grid_list_pop(&exec->spare_flows, struct grid_flow, ready_link);
    if (!flow && !(flow = malloc(sizeof *flow)))
        return NULL;
    if (!share && !(share = add_share(exec, key->tree))) {
        free(flow);
        return NULL;
    }
    flow->key = *key;
    flow->share = share;
    flow->queued_count = flow->offloaded_count = flow->call_count = 0;
    grid_list_init(&flow->ready_link);
    grid_list_init(&flow->calls);
    grid_list_prepend(&key->caller->flows, &flow->caller_link);
    grid_list_prepend(&share->flows, &flow->share_link);
    grid_list_append(&key->pool->flows, &flow->pool_link);
    key->pool->hold_count++;
    return flow;
}

static bool are_equal(const struct grid_flow_key *a, const struct grid_flow_key *b)
{
    return a->caller == b->caller && a->pool == b->pool && a->tree == b->tree &&
           a->depth == b->depth && a->destination == b->destination && a->aside == b->aside;
}

struct grid_flow *grid_flow_provide(const struct grid_flow_key *key)
{
    bool has_flows = !grid_list_empty(&key->caller->flows);
    struct grid_flow *newest = GRID_OWNER(key->caller->flows.next, struct grid_flow, caller_link);
    if (has_flows && are_equal(&newest->key, key))
        return newest;
    struct grid_share *share = find_share(key->pool->exec, key->tree);
    if (share && has_flows)
        grid_list_each (flow, &share->flows, struct grid_flow, share_link)
            if (are_equal(&flow->key, key))
                return flow;
    return add_flow(key, share);
}

void grid_flow_enter(struct grid_flow *flow, struct grid_call *call)
{
    assert(!grid_list_linked(&call->link) && call->pool == flow->key.pool);
    call->flow = flow;
    flow->call_count++;
    grid_list_append(&flow->calls, &call->link);
    if (flow->queued_count++ == 0)
        grid_flow_update(flow);
}

void grid_flow_leave(struct grid_call *call)
{
    struct grid_flow *flow = call->flow;
    struct grid_exec *exec = flow->key.pool->exec;
    assert(flow->call_count > 0);
    if (grid_list_linked(&call->link))
        grid_call_dequeue(call);
    if (--flow->call_count > 0)
        return;
    assert(flow->queued_count == 0 && flow->offloaded_count == 0);
    assert(!grid_list_linked(&flow->ready_link) && exec->reservation.flow != flow);
    grid_list_remove(&flow->caller_link);
    grid_list_remove(&flow->share_link);
    grid_list_remove(&flow->pool_link);
    grid_list_prepend(&exec->spare_flows, &flow->ready_link);
    if (grid_list_empty(&flow->share->flows)) {
        grid_table_remove(&exec->shares, &flow->share->entry);
        grid_list_prepend(&exec->spare_shares, &flow->share->link);
    }
    grid_pool_release(flow->key.pool);
}

void grid_call_dequeue(struct grid_call *call)
{
    assert(grid_list_linked(&call->link) && call->flow->queued_count > 0);
    grid_list_remove(&call->link);
    if (--call->flow->queued_count == 0)
        grid_flow_update(call->flow);
}

/* Its share keeps its place. */
bool grid_call_set_aside(struct grid_call *call)
{
    struct grid_flow *old = call->flow;
    struct grid_flow_key key = old->key;
    key.aside = call->task;
    struct grid_flow *flow = old->key.aside ? NULL : grid_flow_provide(&key);
    if (!flow)
        return false;
    struct grid_list *place = old->share->link.previous;
    grid_flow_leave(call);
    grid_flow_enter(flow, call);
    grid_list_remove(&flow->share->link);
    grid_list_prepend(place, &flow->share->link);
    return true;
}

bool grid_call_drop_destination(struct grid_call *call)
{
    assert(grid_list_linked(&call->link) && call->destination);
    struct grid_flow_key key = call->flow->key;
    key.destination = 0;
    struct grid_flow *flow = grid_flow_provide(&key);
    if (!flow)
        return false;
    grid_flow_leave(call);
    call->destination = 0;
    grid_flow_enter(flow, call);
    return true;
}

void grid_call_transfer(struct grid_call *call, struct grid_caller *caller)
{
    struct grid_flow *old = call->flow;
    struct grid_flow_key key = old->key;
    key.caller = caller;
    struct grid_flow *flow = old->key.caller == caller ? NULL : grid_flow_provide(&key);
    if (!flow)
        return;
    old->offloaded_count -= call->outbound != NULL;
    flow->offloaded_count += call->outbound != NULL;
    grid_flow_leave(call);
    if (grid_call_has_started(call)) {
        call->flow = flow;
        flow->call_count++;
    } else {
        grid_flow_enter(flow, call);
    }
}

enum grid_status grid_flows_init(struct grid_exec *exec)
{
    grid_list_init(&exec->ready);
    grid_list_init(&exec->unschedulable);
    grid_list_init(&exec->spare_flows);
    grid_list_init(&exec->spare_shares);
    return grid_table_init(&exec->shares);
}

void grid_flows_fini(struct grid_exec *exec)
{
    grid_list_each (flow, &exec->spare_flows, struct grid_flow, ready_link)
        free(flow);
    grid_list_each (share, &exec->spare_shares, struct grid_share, link)
        free(share);
    grid_table_fini(&exec->shares);
}
