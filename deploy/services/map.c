/* grid map: feeds items to a map as it has room, and passes on their results. */
#include "commands.h"

#include <grid/binding.h>

#include <inttypes.h>

#include "base/clock.h"
#include "call.h"
#include "deploy/common/progress.h"
#include "deploy/common/terminal.h"
#include "results.h"

/* What is remembered of an item until it is done, and so are all before it. */
struct pending_item {
    uint64_t number, position;
    uint64_t label_at; /* among all the labels since the start */
    uint32_t label_size;
    bool is_taken, is_done;
};

enum { PENDING_SIZE_MAX = 32 << 20, STRIDE = 1024, BATCH_SIZE = 64 << 10, HOLD_MS = 1000 };

struct map_state {
    struct cli *cli;
    struct cli_items items;
    struct cli_results results;
    struct grid_map *map;
    struct grid_buffer pending_items, labels;
    uint64_t first_pending, first_label_at; /* where those two begin */

    bool fed;                                 /* no more items will be put */
    bool starved;                             /* the input has nothing for now */
    struct grid_outcome feed_outcome;         /* why feeding ended early */
    struct grid_buffer last_label, last_name; /* of the item before the pending ones */
    uint64_t last_number;
    uint64_t held_ms; /* for which a table's rows have waited for nothing but the input */
    uint64_t put_count, taken_count, done_count, failed_count, position;
    enum grid_status first_failure;
};

static struct pending_item *pending_at(const struct map_state *state, uint64_t index)
{
    struct pending_item *first = (void *)grid_buffer_bytes(&state->pending_items).data;
    return first + (index - state->first_pending);
}

static struct cli_item item_of(const struct map_state *state, const struct pending_item *pending)
{
    const char *labels = grid_buffer_bytes(&state->labels).data;
    return (struct cli_item){
        .label = {labels + (pending->label_at - state->first_label_at), pending->label_size},
        .number = pending->number};
}

static bool has_more(const struct map_state *state)
{
    return !state->fed || state->taken_count < state->put_count;
}

static bool has_room(const struct map_state *state)
{
    return !state->fed && !grid_map_full(state->map) &&
           grid_buffer_size(&state->pending_items) + grid_buffer_size(&state->labels) <
               PENDING_SIZE_MAX;
}

static enum grid_status put_item(struct map_state *state)
{
    struct cli_item item;
    GRID_TRY(cli_items_next(&state->items, &item));
    struct pending_item pending = {item.number, item.position,
                                   state->first_label_at + grid_buffer_size(&state->labels),
                                   (uint32_t)item.label.size};
    grid_buffer_append(&state->labels, item.label);
    grid_buffer_append(&state->pending_items, grid_bytes_of(&pending, sizeof pending));
    GRID_TRY(grid_buffer_status(&state->labels));
    GRID_TRY(grid_buffer_status(&state->pending_items));
    GRID_TRY(item.status == GRID_OK
                 ? grid_map_put(state->map, item.input)
                 : grid_map_put_failure(state->map, item.status, grid_last_error()));
    state->put_count++;
    return GRID_OK;
}

/* The items before a bad spot in the input still get their results. */
static bool feed(struct map_state *state)
{
    size_t count = 0;
    enum grid_status status = GRID_OK;
    while (count < STRIDE && has_room(state) && (status = put_item(state)) == GRID_OK)
        count++;
    state->starved = status == GRID_ERR_PENDING;
    if (status != GRID_OK && !state->starved) {
        state->fed = true;
        grid_outcome_keep(&state->feed_outcome, status == GRID_ERR_EMPTY ? GRID_OK : status);
    }
    return count > 0;
}

static enum grid_status record_failure(struct map_state *state, const struct cli_item *item,
                                       enum grid_status status, struct grid_bytes message)
{
    if (state->failed_count++ == 0)
        state->first_failure = status;
    GRID_TRY(cli_results_add_failure(&state->results, item, message));
    if (state->cli->keep_going || state->cli->failures)
        return GRID_OK;
    state->cli->reported = true;
    if (state->items.kind != CLI_BLOCKS && has_more(state))
        cli_note("stopped there; --keep-going goes on past a failed item");
    return status;
}

/* The body is its result, or the message of its failure. */
static enum grid_status deal_with(struct map_state *state, uint64_t index, enum grid_status status,
                                  struct grid_bytes body)
{
    struct pending_item *pending = pending_at(state, index);
    struct cli_item item = item_of(state, pending);
    pending->is_taken = true;
    state->taken_count++;
    GRID_TRY(status == GRID_OK ? cli_results_add(&state->results, &item, body)
                               : record_failure(state, &item, status, body));
    pending->is_done = true;
    state->done_count++;
    return GRID_OK;
}

/* For a failure or a large result. If there is neither, this reads what the node has sent. */
static enum grid_status take_one(struct map_state *state)
{
    uint64_t index = state->taken_count;
    struct grid_reply *reply;
    enum grid_status status = state->cli->unordered
                                  ? grid_map_next_unordered(state->map, 0, &index, &reply)
                                  : grid_map_next(state->map, 0, &reply);
    if (status == GRID_ERR_PENDING || status == GRID_ERR_EMPTY)
        return GRID_OK;
    if (status == GRID_ERR_UNREACHABLE)
        return status;
    status = deal_with(state, index, status,
                       reply ? grid_reply_bytes(reply) : grid_bytes_text(grid_last_error()));
    grid_reply_free(reply);
    return status;
}

static enum grid_status take_many(struct map_state *state)
{
    char room[BATCH_SIZE], *at = room;
    size_t sizes[STRIDE];
    uint64_t found[STRIDE], *indices = state->cli->unordered ? found : NULL;
    size_t count = grid_map_take_unordered(state->map, room, sizeof room, sizes, indices, STRIDE);
    for (size_t i = 0; i < count; at += sizes[i++])
        GRID_TRY(deal_with(state, indices ? indices[i] : state->taken_count, GRID_OK,
                           grid_bytes_of(at, sizes[i])));
    return count > 0 ? GRID_OK : take_one(state);
}

/* Forgets the items before the oldest that is not done, but for the name of the last. */
static void retire(struct map_state *state)
{
    uint64_t end = state->first_pending;
    while (end < state->put_count && pending_at(state, end)->is_done)
        end++;
    if (end == state->first_pending)
        return;
    const struct pending_item *last = pending_at(state, end - 1);
    state->position = last->position;
    state->last_number = last->number;
    grid_buffer_clear(&state->last_label);
    grid_buffer_append(&state->last_label, item_of(state, last).label);
    size_t labels_size = last->label_at + last->label_size - state->first_label_at;
    grid_buffer_consume(&state->labels, labels_size);
    state->first_label_at += labels_size;
    grid_buffer_consume(&state->pending_items, (end - state->first_pending) * sizeof *last);
    state->first_pending = end;
}

static enum grid_status drain(struct map_state *state)
{
    enum grid_status status = take_many(state);
    retire(state);
    return status;
}

/* A table's rows are held until all their fields are known, but not for a pipe that keeps the map
 * waiting: its writer may be waiting for them. */
static enum grid_status await_progress(struct map_state *state)
{
    bool is_kept_waiting = state->results.table.held_count > 0 && state->starved &&
                           state->taken_count == state->put_count;
    uint64_t start_ms = is_kept_waiting ? grid_now_ms() : 0;
    cli_wait(state->cli->client, state->starved ? state->items.reader.fd : -1);
    if (is_kept_waiting && (state->held_ms += grid_now_ms() - start_ms) >= HOLD_MS)
        return cli_results_release(&state->results);
    return GRID_OK;
}

static enum grid_status pump(struct map_state *state)
{
    while (has_more(state)) {
        uint64_t done_before = state->done_count;
        bool put_any = feed(state);
        GRID_TRY(drain(state));
        if (cli_interruption())
            return grid_fail(GRID_ERR_CANCELLED, "interrupted");
        bool idle = !put_any && state->done_count == done_before && has_more(state);
        if (idle)
            GRID_TRY(cli_results_flush(&state->results));
        uint64_t total = state->items.total;
        cli_progress_show(state->done_count, state->failed_count,
                          total ? (double)state->position / (double)total : -1);
        if (idle)
            GRID_TRY(await_progress(state));
    }
    return grid_outcome_raise(&state->feed_outcome);
}

/* With a list, an earlier result stays in --out until its item is reached, and these never were. */
static enum grid_status skip_rest(struct map_state *state)
{
    GRID_TRY(cli_items_stop(&state->items));
    for (uint64_t index = state->first_pending; index < state->put_count; index++) {
        struct cli_item item = item_of(state, pending_at(state, index));
        if (!pending_at(state, index)->is_taken)
            GRID_TRY(cli_out_folder_skip(&state->results.folder, &item));
    }
    for (struct cli_item item; cli_items_skip(&state->items, &item);)
        GRID_TRY(cli_out_folder_skip(&state->results.folder, &item));
    return GRID_OK;
}

static enum grid_status fail_unfinished(struct map_state *state, const struct grid_outcome *cause)
{
    struct cli_item last = {.label = grid_buffer_bytes(&state->last_label),
                            .number = state->last_number};
    if (state->first_pending > 0) {
        grid_buffer_printf(&state->last_name, " after ");
        cli_item_name(&state->items, &last, &state->last_name);
    }
    return grid_fail(state->failed_count > 0 ? state->first_failure : cause->status,
                     "%s\nThe map is unfinished: %s items%s have no result%s", cause->message,
                     state->done_count > state->first_pending ? "some" : "the",
                     grid_buffer_text(&state->last_name),
                     state->cli->failures ? ", and are not among the saved failures" : "");
}

static enum grid_status finish(struct map_state *state, enum grid_status status)
{
    struct grid_outcome outcome;
    grid_outcome_keep(&outcome, status);
    cli_progress_clear();
    if (status != GRID_OK && state->results.folder.adds && state->results.folder.has_earlier &&
        skip_rest(state) != GRID_OK)
        cli_note("%s", grid_last_error());
    if (cli_interruption() != SIGPIPE)
        GRID_TRY(cli_results_finish(&state->results, status == GRID_OK));
    if (status != GRID_OK && state->done_count > 0 && !state->cli->reported)
        return fail_unfinished(state, &outcome);
    if (status != GRID_OK || state->failed_count == 0)
        return grid_outcome_raise(&outcome);
    const char *failures = state->cli->failures;
    return grid_fail(state->first_failure, "%" PRIu64 " of %" PRIu64 " items failed%s%s",
                     state->failed_count, state->done_count,
                     !failures                            ? ""
                     : cli_items_are_files(&state->items) ? "; rerun them with --files "
                     : state->cli->table                  ? "; rerun them with --table "
                                                          : "; rerun them with --lines ",
                     failures ? failures : "");
}

static enum grid_status start(struct map_state *state, const struct grid_task_info *info)
{
    struct cli *cli = state->cli;
    const struct grid_call_options options = {.timeout_ms = cli->timeout_ms,
                                              .fresh = cli->fresh,
                                              .on_output = cli_pass_output,
                                              .data = cli->data,
                                              .node = cli->on_node};
    GRID_TRY(cli_items_open(&state->items, cli, info->signature, cli_call_input_limit()));
    GRID_TRY(cli_results_open(&state->results, cli, &state->items));
    grid_client_fd(cli->client); /* which keeps the callbacks on this thread */
    cli_catch_interruptions();
    cli_progress_begin();
    return grid_map_open(cli->client, info->pinned_name, &options, &state->map);
}

enum grid_status cli_map(struct cli *cli)
{
    struct grid_task_info info;
    GRID_TRY(cli_describe(cli, cli->args[0], &info));
    struct map_state state = {.cli = cli, .results.failures_fd = -1};
    enum grid_status status = start(&state, &info);
    if (status == GRID_OK)
        status = finish(&state, pump(&state));
    grid_map_close(state.map);
    cli_results_close(&state.results);
    cli_items_close(&state.items);
    grid_buffer_fini(&state.pending_items);
    grid_buffer_fini(&state.labels);
    grid_buffer_fini(&state.last_label);
    grid_buffer_fini(&state.last_name);
    return status;
}
