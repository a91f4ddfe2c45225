/* Lending calls to the executor's owner, who has them run elsewhere. A call that is lent stays in
 * its flow, and keeps its deadline and its parent. */
#include "internal.h"

/* Lending a call may take its flow off the list, but leaves every other flow as it is. */
static void offer(struct grid_list *flows, grid_borrower *borrow, void *context)
{
    struct grid_list seen;
    grid_list_init(&seen);
    for (struct grid_flow *flow; (flow = grid_list_pop(flows, struct grid_flow, ready_link));) {
        grid_list_append(&seen, &flow->ready_link);
        bool has_more = flow->queued_count > 1;
        if (borrow(context, grid_list_first(&flow->calls, struct grid_call, link),
                   flow->queued_count) &&
            has_more)
            grid_list_move_to_end(flows, &flow->ready_link);
    }
    while (!grid_list_empty(&seen))
        grid_list_append(flows, grid_list_shift(&seen));
}

void grid_exec_lend(struct grid_exec *exec, grid_borrower *borrow, void *context)
{
    offer(&exec->hindered, borrow, context);
    for (int depth = exec->deepest; depth >= 0; depth--)
        offer(&exec->ready[depth], borrow, context);
}

void grid_call_lend(struct grid_call *call, void *loan)
{
    call->loan = loan;
    call->pool->exec->lent_count++;
    grid_call_dequeue(call);
}

void grid_call_unlend(struct grid_call *call)
{
    call->pool->exec->lent_count -= call->loan != NULL;
    call->loan = NULL;
}

void grid_call_take_back(struct grid_call *call)
{
    grid_call_unlend(call);
    grid_call_requeue(call);
}

void grid_call_end(struct grid_call *call, enum grid_status status, struct grid_bytes body)
{
    call->pool->exec->finished_count -= call->loan != NULL; /* it counts where it ran */
    grid_call_unlend(call);
    grid_call_finish(call, status, body);
}

bool grid_call_withdraw(struct grid_call *call)
{
    if (call->worker && !call->worker->dead)
        grid_worker_take_back(call->worker, 1);
    return !call->worker;
}

bool grid_call_is_for_others(const struct grid_call *call)
{
    return (call->pool->exec->is_resting || call->flow->caller->is_resting) && call->depth == 0 &&
           !(call->flags & GRID_CALL_PLACED);
}

bool grid_exec_is_stalled(const struct grid_exec *exec)
{
    enum { SOON_NS = 1000000 };
    grid_list_each (worker, &exec->busy, struct grid_worker, state_link)
        if (worker->task_ns < SOON_NS && exec->now_ns < worker->head_since_ns + SOON_NS)
            return false;
    return true;
}

uint64_t grid_exec_free_slots(const struct grid_exec *exec)
{
    for (int depth = 0; depth <= exec->deepest; depth++)
        if (!grid_list_empty(&exec->ready[depth]))
            return 0;
    return exec->settings->slots - GRID_MIN(exec->slots_used, exec->settings->slots);
}
