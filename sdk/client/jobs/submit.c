/* Submitting jobs, singly or as a batch that crosses in pieces. */
#include <grid/job.h>

#include <stdlib.h>

#include "queues/message.h"
#include "requests/transfer_window.h"
#include "wire/fingerprint.h"
#include "wire/scalar.h"

enum { PIECE_COUNT = 4096 };

struct grid_batch {
    struct grid_client *client;
    struct grid_task_info task;
    struct grid_accepted accepted;
    struct grid_buffer piece, arguments;
    uint64_t count, sent_count;
    struct grid_fingerprint fingerprint; /* of a repeat, whose items are not sent */
    struct grid_window window;
    bool is_sealed; /* its last piece has left */
    struct grid_outcome failure;
};

/* With no `item`, it opens a batch. */
static enum grid_status start(struct grid_client *client, const char *task, const char *signature,
                              const struct grid_job_item *item,
                              const struct grid_job_options *options, struct grid_future **future)
{
    struct grid_job_options chosen = options ? *options : (struct grid_job_options){0};
    struct grid_packet request = {.type = GRID_JOB_SUBMIT,
                                  .job_submit = {.flags = (item ? 0 : GRID_SUBMIT_BATCH) |
                                                          (chosen.fresh ? GRID_SUBMIT_FRESH : 0),
                                                 .delay_ms = chosen.delay_ms,
                                                 .attempts = chosen.attempts,
                                                 .timeout_ms = chosen.timeout_ms,
                                                 .task = grid_bytes_text(task),
                                                 .signature = grid_bytes_text(signature),
                                                 .key = grid_bytes_text(chosen.key),
                                                 .reply_to = grid_bytes_text(chosen.reply_to),
                                                 .correlation = grid_bytes_text(chosen.correlation),
                                                 .note = grid_bytes_text(chosen.note),
                                                 .data = grid_bytes_text(chosen.data)}};
    struct grid_buffer items = {0};
    *future = NULL;
    GRID_TRY(grid_priority_rank(chosen.priority, &request.job_submit.rank));
    GRID_TRY(grid_check_size("the argument", item ? item->input.size : 0, GRID_BODY_MAX));
    if (item)
        grid_codec_append(&items, GRID_LAYOUT(GRID_JOB_ITEM), item);
    request.job_submit.items = grid_buffer_bytes(&items);
    request.tail = GRID_NUMBER_TAIL(GRID_TAG_KEEP, chosen.keep_ms);
    enum grid_status status =
        items.failed ? grid_fail_memory() : grid_request_start(client, &request, NULL, future);
    grid_buffer_fini(&items);
    return status;
}

static enum grid_status submit(struct grid_client *client, const char *task, const char *signature,
                               const struct grid_job_item *item,
                               const struct grid_job_options *options,
                               struct grid_accepted *accepted)
{
    struct grid_future *future;
    struct grid_reply *reply;
    GRID_TRY(start(client, task, signature, item, options, &future));
    GRID_TRY(grid_future_collect(future, &reply));
    GRID_TRY(grid_reply_read(reply, GRID_LAYOUT(GRID_ACCEPTED), accepted));
    if (options && options->is_repeat)
        *options->is_repeat = accepted->duplicate;
    return GRID_OK;
}

enum grid_status grid_submit_start(struct grid_client *client, const char *task,
                                   struct grid_bytes input, const struct grid_job_options *options,
                                   struct grid_future **future)
{
    return start(client, task, NULL, &(struct grid_job_item){.input = input}, options, future);
}

static struct grid_accepted read_accepted(const struct grid_reply *reply)
{
    struct grid_accepted accepted;
    grid_codec_decode(grid_reply_bytes(reply), GRID_LAYOUT(GRID_ACCEPTED), &accepted);
    return accepted;
}

uint64_t grid_reply_job_id(const struct grid_reply *reply)
{
    return read_accepted(reply).id;
}

bool grid_reply_job_is_repeat(const struct grid_reply *reply)
{
    return read_accepted(reply).duplicate;
}

enum grid_status grid_submit(struct grid_client *client, const char *task, struct grid_bytes input,
                             const struct grid_job_options *options, uint64_t *id)
{
    struct grid_accepted accepted = {0};
    enum grid_status status =
        submit(client, task, NULL, &(struct grid_job_item){.input = input}, options, &accepted);
    *id = accepted.id;
    return status;
}

enum grid_status grid_submit_function(struct grid_client *client, const char *task,
                                      const char *signature, const union grid_scalar *arguments,
                                      const struct grid_job_options *options, uint64_t *id)
{
    struct grid_accepted accepted = {0};
    struct grid_buffer encoded = {0};
    enum grid_status status = grid_call_encode_arguments(&encoded, signature, arguments);
    if (status == GRID_OK)
        status = submit(client, task, signature,
                        &(struct grid_job_item){.input = grid_buffer_bytes(&encoded)}, options,
                        &accepted);
    grid_buffer_fini(&encoded);
    *id = accepted.id;
    return status;
}

/* The node discards an open batch whose client stays away. */
static void count_open(struct grid_client *client, int change)
{
    if (grid_client_lock(client) != GRID_OK)
        return;
    client->batch_count += (size_t)change;
    client->future_count += (size_t)change;
    grid_client_unlock(client);
}

enum grid_status grid_batch_open(struct grid_client *client, const char *task,
                                 const struct grid_job_options *options, struct grid_batch **batch)
{
    struct grid_batch *made = calloc(1, sizeof *made); /* first, or its key could be left taken */
    *batch = NULL;
    enum grid_status status = made ? grid_describe(client, task, &made->task) : grid_fail_memory();
    if (status == GRID_OK)
        status = submit(client, made->task.pinned_name, NULL, NULL, options, &made->accepted);
    if (status != GRID_OK) {
        free(made);
        return status;
    }
    made->client = client;
    *batch = made;
    count_open(client, 1);
    return GRID_OK;
}

static enum grid_status send_piece(struct grid_batch *batch, bool is_last)
{
    struct grid_packet request = {.type = GRID_JOB_APPEND,
                                  .job_append = {batch->accepted.id, is_last ? batch->count + 1 : 0,
                                                 grid_buffer_bytes(&batch->piece)}};
    GRID_TRY(grid_buffer_status(&batch->piece));
    GRID_TRY(grid_window_send(&batch->window, batch->client, &request, NULL));
    grid_buffer_clear(&batch->piece);
    batch->sent_count = batch->count;
    return GRID_OK;
}

/* A piece that fails spoils the batch, so that failure sticks. */
enum grid_status grid_batch_add(struct grid_batch *batch, struct grid_bytes input,
                                const char *label)
{
    struct grid_job_item item = {grid_bytes_text(label), input};
    GRID_TRY(grid_check_size("the argument", input.size, GRID_BODY_MAX));
    GRID_TRY(grid_check_size("the label", item.label.size, GRID_LABEL_MAX));
    size_t waiting = batch->count - batch->sent_count;
    if (batch->failure.status == GRID_OK && waiting > 0 &&
        (waiting == PIECE_COUNT || batch->piece.end + input.size > GRID_PIECE_SIZE))
        grid_outcome_keep(&batch->failure, send_piece(batch, false));
    if (batch->accepted.duplicate)
        grid_fingerprint_add(&batch->fingerprint, input);
    if (batch->failure.status != GRID_OK || batch->accepted.duplicate)
        return grid_outcome_raise(&batch->failure);
    grid_codec_append(&batch->piece, GRID_LAYOUT(GRID_JOB_ITEM), &item);
    batch->count++;
    return grid_buffer_status(&batch->piece);
}

enum grid_status grid_batch_add_arguments(struct grid_batch *batch, const char *signature,
                                          const union grid_scalar *arguments, const char *label)
{
    grid_buffer_clear(&batch->arguments);
    GRID_TRY(grid_call_encode_arguments(&batch->arguments, signature, arguments));
    if (strcmp(signature, batch->task.signature) != 0)
        return grid_fail(GRID_ERR_INVALID, "the task has the signature %s, and the caller's is %s",
                         grid_signature_text(batch->task.signature).text,
                         grid_signature_text(signature).text);
    return grid_batch_add(batch, grid_buffer_bytes(&batch->arguments), label);
}

static void destroy(struct grid_batch *batch)
{
    grid_window_fini(&batch->window);
    count_open(batch->client, -1);
    grid_buffer_fini(&batch->piece);
    grid_buffer_fini(&batch->arguments);
    free(batch);
}

static enum grid_status seal(struct grid_batch *batch)
{
    GRID_TRY(grid_outcome_raise(&batch->failure));
    GRID_TRY(send_piece(batch, true));
    batch->is_sealed = true;
    return grid_window_drain(&batch->window);
}

/* A job that the first release stored has no fingerprint, and passes. */
static enum grid_status check_repeat(const struct grid_batch *batch)
{
    struct grid_reply *report;
    GRID_TRY(grid_job_show(batch->client, batch->accepted.id, &report));
    struct grid_token stored = grid_report_field(grid_reply_bytes(report), "fingerprint");
    bool differs = stored.kind == GRID_TOKEN_TEXT &&
                   !grid_bytes_are(stored.text, grid_fingerprint_text(&batch->fingerprint).text);
    grid_reply_free(report);
    return differs ? grid_fail(GRID_ERR_CONFLICT, GRID_KEY_CONFLICT_FORMAT,
                               (unsigned long long)batch->accepted.id, "other items")
                   : GRID_OK;
}

enum grid_status grid_batch_submit(struct grid_batch *batch, uint64_t *id)
{
    enum grid_status status = batch->accepted.duplicate ? check_repeat(batch) : seal(batch);
    *id = batch->accepted.id;
    if (status == GRID_OK || (status == GRID_ERR_UNKNOWN && batch->is_sealed))
        destroy(batch);
    else
        grid_batch_discard(batch);
    return status;
}

void grid_batch_discard(struct grid_batch *batch)
{
    struct grid_outcome earlier;
    if (!batch)
        return;
    grid_outcome_keep(&earlier, GRID_ERR_TASK);
    if (!batch->accepted.duplicate)
        grid_job_cancel(batch->client, batch->accepted.id);
    destroy(batch);
    grid_outcome_raise(&earlier);
}
