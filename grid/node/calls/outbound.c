#include "outbound.h"

#include <stdlib.h>

#include "node/objects/copies.h"

enum {
    CALL_NS = 1000, /* the least that a call counts for */
    BYTE_NS = 4     /* and for each byte of its input */
};

struct outbound {
    struct grid_rpc rpc;
    struct grid_call *call;
    struct grid_remote *remote;
    uint64_t cost_ns;
    struct grid_stream_receiver stream;
    struct grid_list muted_link; /* while it is owed credit */
};

static struct grid_call *close_outbound(struct outbound *outbound)
{
    struct grid_call *call = outbound->call;
    assert(outbound->remote->load_ns >= outbound->cost_ns);
    outbound->remote->load_ns -= outbound->cost_ns;
    grid_list_remove(&outbound->muted_link);
    free(outbound);
    return call;
}

/* The cancel may cross a reply that gives this node a hold. */
static void on_recall(void *recalled)
{
    struct outbound *outbound = recalled;
    grid_rpc_cancel(&outbound->rpc);
    if (outbound->call->flags & GRID_CALL_BY_REFERENCE)
        grid_peer_release(outbound->remote->peer, outbound->rpc.entry.key);
    close_outbound(outbound);
}

void grid_outbound_let_go(struct grid_call *call)
{
    grid_rpc_forget(&((struct outbound *)call->outbound)->rpc);
    grid_call_cancel(call);
}

static void on_lost(struct grid_call *call, struct grid_bytes cause)
{
    if ((call->task->flags & GRID_IDEMPOTENT) && !call->work && !(call->flags & GRID_CALL_PLACED)) {
        grid_call_take_back(call);
        return;
    }
    grid_fail(GRID_ERR_UNKNOWN, "outcome unknown, so %s.%s may or may not have run: %.*s",
              call->pool->manifest.name, call->task->name, GRID_SHOW(cause));
    grid_call_end(call, GRID_ERR_UNKNOWN, grid_bytes_text(grid_last_error()));
}

/* A RAN has the task's outcome. Any other reply means that it did not start. */
static void on_reply(struct grid_rpc *rpc, enum grid_status status, struct grid_bytes body)
{
    const struct grid_packet *reply = rpc->reply;
    struct grid_remote *remote = GRID_OWNER(rpc, struct outbound, rpc)->remote;
    struct grid_call *call = close_outbound(GRID_OWNER(rpc, struct outbound, rpc));
    if (reply && reply->type == GRID_RAN) {
        /* A result counts for a nanosecond a byte at least, which bounds what is on its way. */
        grid_pool_note_task_ns(call->pool, call->task,
                               reply->ran.task_ns ? GRID_MAX(reply->ran.task_ns, body.size) : 0);
        if (reply->tail.size > 0 && grid_tail_number(reply->tail, GRID_TAG_REFERENCE) &&
            (status = grid_call_adopt_result(remote->calls->objects, call, remote->peer,
                                             reply->ran.sequence, &body)) != GRID_OK)
            body = grid_bytes_text(grid_last_error());
        grid_call_end(call, status, body);
    } else if (!reply && status == GRID_ERR_UNKNOWN) {
        on_lost(call, body);
    } else if (call->destination && !(call->flags & GRID_CALL_PREFERS) &&
               status == GRID_ERR_PENDING) {
        remote->free_slots = 0;
        call->return_count++;
        grid_call_take_back(call);
    } else if ((call->flags & GRID_CALL_PLACED) || (call->objects && status == GRID_ERR_EXPIRED)) {
        grid_call_end(call, call->work ? GRID_ERR_UNKNOWN : status, body);
    } else {
        remote->is_full |= status == GRID_ERR_PENDING;
        remote->free_slots = 0;
        if (reply && status != GRID_ERR_PENDING)
            grid_remote_note_refusal(remote, call->pool, status, body);
        remote->calls->has_returned_jobs |= call->work != 0;
        call->return_count++;
        grid_call_take_back(call);
    }
}

static void grant_credit(struct outbound *outbound)
{
    if (!outbound->call->hooks->has_room_for_output(outbound->call))
        return;
    grid_list_remove(&outbound->muted_link);
    grid_peer_connection_send(
        &outbound->remote->peer->connection,
        GRID_REQUEST(GRID_CREDIT, .credit = {outbound->rpc.entry.key, outbound->stream.limit}));
}

static void on_item(struct grid_rpc *rpc, const struct grid_packet *packet)
{
    struct outbound *outbound = GRID_OWNER(rpc, struct outbound, rpc);
    struct grid_call *call = outbound->call;
    struct grid_cursor cursor = grid_cursor_over(packet->item.body);
    struct grid_progress progress;
    if (packet->item.kind == GRID_ITEM_OUTPUT && (call->flags & GRID_CALL_OUTPUT))
        call->hooks->on_output(call, packet->item.body);
    if (packet->item.kind == GRID_ITEM_PROGRESS && (call->flags & GRID_CALL_PROGRESS) &&
        grid_codec_next(&cursor, GRID_LAYOUT(GRID_PROGRESS), &progress))
        call->hooks->on_progress(call, progress.done, progress.total);
    if (grid_stream_consume(&outbound->stream))
        grid_list_move_to_end(&outbound->remote->calls->placement.muted, &outbound->muted_link);
}

uint64_t grid_outbound_estimate_ns(const struct grid_call *call)
{
    uint64_t known_ns = grid_pool_task_ns(call->pool, call->task);
    return known_ns && !(call->flags & GRID_CALL_FRESH) ? known_ns : GRID_REMOTE_WINDOW_NS;
}

uint64_t grid_outbound_cost_ns(const struct grid_remote *remote, const struct grid_call *call)
{
    uint64_t size = call->input.size + (call->objects ? call->objects->input_size : 0);
    uint64_t cost_ns = CALL_NS + grid_outbound_estimate_ns(call) + BYTE_NS * size;
    return GRID_MIN(cost_ns, GRID_REMOTE_WINDOW_NS) * grid_remote_slots(remote, call->task);
}

static void make_tail(struct grid_remote *remote, const struct grid_call *call)
{
    struct grid_buffer *tail = &remote->peer->connection.tail;
    uint8_t attempt[3 * GRID_VARINT_MAX];
    grid_buffer_clear(tail);
    if (grid_member_level(&remote->peer->member) < 2)
        return;
    if (call->attempt.number)
        grid_tail_add(tail, GRID_TAG_ATTEMPT,
                      grid_bytes_of(attempt, (size_t)(grid_codec_put(attempt, GRID_ATTEMPT_LAYOUT,
                                                                     &call->attempt) -
                                                      attempt)));
    grid_tail_add_number(tail, GRID_TAG_CALLER, call->tree);
}

static bool send_run(struct grid_remote *remote, struct grid_call *call, uint64_t max_wait_ms,
                     struct grid_bytes input)
{
    const struct grid_pool *pool = call->pool;
    struct grid_bytes tail = grid_buffer_bytes(&remote->peer->connection.tail);
    struct outbound *outbound =
        remote->peer->connection.tail.failed ? NULL : malloc(sizeof *outbound);
    if (!outbound)
        return false;
    *outbound =
        (struct outbound){{on_reply, on_item}, call, remote, grid_outbound_cost_ns(remote, call)};
    grid_list_init(&outbound->muted_link);
    remote->load_ns += outbound->cost_ns;
    grid_call_offload(call, outbound);
    grid_rpc_start(&remote->peer->connection, &outbound->rpc,
                   GRID_REQUEST(GRID_RUN, .envelope.depth = call->depth, .tail = tail,
                                .run = {{&pool->hash, sizeof pool->hash},
                                        grid_bytes_text(pool->data.text),
                                        (uint64_t)(call->task - pool->manifest.tasks),
                                        call->flags,
                                        call->run_limit_ms,
                                        max_wait_ms,
                                        call->work,
                                        call->work ? remote->calls->cluster->epoch : 0,
                                        input}));
    return true;
}

/* What is used only once goes with the call, which spares the peer a round trip. So does all that
 * goes to a peer that knows no objects. */
static bool send_with_objects(struct grid_remote *remote, struct grid_call *call,
                              uint64_t max_wait_ms)
{
    struct grid_buffer whole = {0};
    enum grid_status status =
        grid_level_check(grid_tag_level(GRID_TAG_INPUTS), grid_member_level(&remote->peer->member),
                         remote->peer->connection.address.text);
    bool is_whole = (status != GRID_OK || grid_call_has_only_arguments(call)) &&
                    grid_call_inline_inputs(call, &whole) == GRID_OK;
    bool is_gone = true;
    if (is_whole || status == GRID_OK)
        is_gone =
            send_run(remote, call, max_wait_ms,
                     is_whole ? grid_buffer_bytes(&whole)
                              : grid_call_add_references(call, &remote->peer->connection.tail));
    else if (call->destination || call->pool->unschedulable.status != GRID_OK)
        grid_call_end(call, status,
                      grid_bytes_text("its objects cannot go to the node that would "
                                      "run it: upgrade that node"));
    else
        is_gone = false;
    grid_buffer_fini(&whole);
    return is_gone;
}

bool grid_outbound_send(struct grid_remote *remote, struct grid_call *call, uint64_t max_wait_ms)
{
    make_tail(remote, call);
    return call->flags & GRID_CALL_HAS_REFERENCES
               ? send_with_objects(remote, call, max_wait_ms)
               : send_run(remote, call, max_wait_ms, call->input);
}

void grid_outbound_adopt(struct grid_calls *calls, struct grid_peer *peer, struct grid_call *call)
{
    call->flags |= GRID_CALL_PLACED;
    if (!grid_outbound_send(grid_remote_of(calls, peer), call, 0))
        grid_call_end(call, grid_fail_memory(), grid_bytes_text(grid_last_error()));
}

void grid_outbound_step(struct grid_calls *calls)
{
    grid_list_each (outbound, &calls->placement.muted, struct outbound, muted_link)
        grant_credit(outbound);
}

void grid_outbound_init(struct grid_calls *calls)
{
    calls->runtime->exec.on_recall = on_recall;
    grid_list_init(&calls->placement.muted);
}
