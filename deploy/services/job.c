/* The job commands that collect results and logs. */
#include "commands.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/list.h"
#include "call.h"
#include "deploy/common/progress.h"
#include "module/hash.h"
#include "results.h"
#include "table_job.h"

struct waiting {
    struct cli *cli;
    uint64_t id, deadline_ms;
    struct grid_job_status job;
    struct cli_items items; /* to print results as a map does */
    struct cli_results results;
    struct grid_outcome failure; /* of a single job */
    enum grid_status first_failure;
    uint64_t failed_count, cancelled_count;
    uint64_t lost_count; /* of results that were read before, and have been evicted */
};

static enum grid_status collect(const struct waiting *waiting,
                                const struct grid_collector *collector)
{
    uint64_t left_ms = waiting->deadline_ms - GRID_MIN(grid_now_ms(), waiting->deadline_ms);
    return grid_job_collect(waiting->cli->client, waiting->id,
                            waiting->cli->timeout_ms ? (int64_t)left_ms : GRID_FOREVER, collector);
}

static enum grid_status note_label(void *items, const struct grid_job_result *result)
{
    cli_items_note_listed(items, grid_bytes_text(result->label));
    return GRID_OK;
}

/* A batch's paths come only with its results. */
static enum grid_status note_labels(struct cli_items *items)
{
    return collect(GRID_OWNER(items, struct waiting, items),
                   &(struct grid_collector){
                       .on_result = note_label, .context = items, .flags = GRID_COLLECT_PEEK});
}

static enum cli_items_kind kind_of(const char *note)
{
    if (strncmp(note, CLI_NOTE_TABLE, strlen(CLI_NOTE_TABLE)) == 0)
        return CLI_TABLE;
    return strcmp(note, CLI_NOTE_LINES) == 0   ? CLI_LINES
           : strcmp(note, CLI_NOTE_FILES) == 0 ? CLI_FILE_LIST
                                               : CLI_RANGE;
}

/* Another grid gives out the same ids. */
static enum grid_status hash_job(const struct waiting *waiting, int64_t *hash)
{
    json_auto_t *report = NULL;
    char text[GRID_MESSAGE_SIZE];
    GRID_TRY(cli_fetch(&report, grid_job_show, waiting->cli->client, waiting->id));
    snprintf(text, sizeof text, "%" PRIu64 " %" PRIu64 " %s %s", waiting->id,
             waiting->job.item_count, cli_text(report, "task"), cli_text(report, "submitted"));
    struct grid_digest digest = grid_digest_of(grid_bytes_text(text));
    memcpy(hash, digest.bytes, sizeof *hash);
    return GRID_OK;
}

static enum grid_status open_results(struct waiting *waiting)
{
    int64_t hash = 0;
    if (waiting->cli->out)
        GRID_TRY(hash_job(waiting, &hash));
    struct cli_items *items = &waiting->items;
    items->signature = waiting->job.signature;
    items->name = waiting->cli->args[0];
    items->kind = kind_of(waiting->job.note);
    items->has_callers_labels = items->kind == CLI_RANGE;
    items->note_rest = items->kind == CLI_FILE_LIST ? note_labels : NULL;
    if (items->kind == CLI_TABLE)
        GRID_TRY(cli_table_job_open(items, waiting->cli->client, &waiting->job));
    return cli_results_open_job(&waiting->results, waiting->cli, items, hash);
}

static enum grid_status on_status(void *context, const struct grid_job_status *job)
{
    struct waiting *waiting = context;
    waiting->job = *job;
    if (!waiting->items.signature)
        GRID_TRY(open_results(waiting));
    GRID_TRY(cli_results_flush(&waiting->results));
    if (job->total > 0 && job->state < GRID_JOB_DONE)
        cli_progress_show(job->done, job->failed_count, (double)job->done / (double)job->total);
    return GRID_OK;
}

static enum grid_status add_result(struct waiting *waiting, const struct grid_job_result *result)
{
    waiting->results.folder.origin.item = (int64_t)result->index;
    if (!waiting->job.is_batch && result->status != GRID_OK) {
        grid_outcome_keep(&waiting->failure, grid_fail(result->status, "%s", result->reason));
        return GRID_OK;
    }
    if (!waiting->job.is_batch && !waiting->cli->out)
        return cli_print_result(waiting->job.signature, result->output);

    char position[24], *rest;
    snprintf(position, sizeof position, "%" PRIu64, result->index + 1);
    struct cli_item item = {.label = grid_bytes_text(*result->label ? result->label : position),
                            .number = result->index + 1};
    if (waiting->items.kind == CLI_LINES) {
        item.number = strtoull(result->label, &rest, 10);
        item.label = grid_bytes_text(rest + (*rest == '\t'));
    }
    if (waiting->items.kind == CLI_TABLE)
        GRID_TRY(cli_table_job_next(&waiting->items, result->label, &item));
    if (result->status == GRID_OK)
        return cli_results_add(&waiting->results, &item, result->output);
    if (result->status == GRID_ERR_EXPIRED &&
        cli_out_folder_holds(&waiting->results.folder, result->index))
        return cli_out_folder_write(&waiting->results.folder, &item, GRID_NO_BYTES);
    if (result->status == GRID_ERR_EXPIRED)
        waiting->lost_count++;
    else if (waiting->failed_count++ == 0)
        waiting->first_failure = result->status;
    if (result->status == GRID_ERR_CANCELLED && waiting->cancelled_count++ > 0)
        return GRID_OK; /* the first says it all */
    return cli_results_add_failure(&waiting->results, &item, grid_bytes_text(result->reason));
}

/* The last is written out before it succeeds, since the job then counts as read. */
static enum grid_status on_result(void *context, const struct grid_job_result *result)
{
    struct waiting *waiting = context;
    GRID_TRY(add_result(waiting, result));
    return result->index + 1 < waiting->job.item_count ? GRID_OK
                                                       : cli_results_flush(&waiting->results);
}

static enum grid_status sum_up(const struct waiting *waiting)
{
    enum grid_status status = GRID_OK;
    if (waiting->lost_count > 0)
        status = grid_fail(GRID_ERR_EXPIRED,
                           "%" PRIu64 " of %" PRIu64 " results were read by an earlier wait, and "
                           "have made way in a full store: use that wait's output, or submit "
                           "their items again",
                           waiting->lost_count, waiting->job.item_count);
    if (waiting->failed_count == 0)
        return status;
    if (status != GRID_OK)
        cli_note("%s", grid_last_error());
    return grid_fail(waiting->first_failure,
                     "%" PRIu64 " of %" PRIu64
                     " items %s; run them again with grid job retry %" PRIu64,
                     waiting->failed_count, waiting->job.item_count,
                     waiting->cancelled_count ? "failed or were cancelled" : "failed", waiting->id);
}

enum grid_status cli_job_wait(struct cli *cli)
{
    struct waiting waiting = {.cli = cli, .items.reader.fd = -1, .results.failures_fd = -1};
    struct grid_collector collector = {on_result, cli_pass_output, on_status, &waiting};
    struct grid_outcome outcome;
    uint64_t id;
    GRID_TRY(cli_read_id(cli, cli->args[0], &id));
    cli_progress_begin();
    waiting.id = id;
    waiting.deadline_ms = grid_deadline(grid_now_ms(), cli->timeout_ms);
    grid_outcome_keep(&outcome, collect(&waiting, &collector));
    if (outcome.status == GRID_OK)
        outcome = waiting.failure;
    cli_progress_clear();
    enum grid_status status = cli_results_finish(&waiting.results, outcome.status == GRID_OK);
    cli_results_close(&waiting.results);
    cli_items_close(&waiting.items);
    GRID_TRY(status);
    if (outcome.status == GRID_ERR_PENDING)
        return grid_fail(GRID_ERR_TIMEOUT, "job %" PRIu64 " has not ended after %s, and goes on",
                         id, grid_duration_text(cli->timeout_ms).text);
    return outcome.status == GRID_OK ? sum_up(&waiting) : grid_outcome_raise(&outcome);
}

static void print_log(void *context, struct grid_bytes text)
{
    struct grid_outcome *printing = context;
    if (printing->status == GRID_OK)
        grid_outcome_keep(printing, cli_print_text(text));
}

enum grid_status cli_job_logs(struct cli *cli)
{
    struct grid_outcome printing = {GRID_OK};
    uint64_t id;
    GRID_TRY(cli_read_id(cli, cli->args[0], &id));
    enum grid_status status =
        grid_job_collect(cli->client, id, cli->follow ? GRID_FOREVER : 0,
                         &(struct grid_collector){.on_output = print_log, .context = &printing});
    return status == GRID_OK || status == GRID_ERR_PENDING ? grid_outcome_raise(&printing) : status;
}

static enum grid_status keep_first_failure(void *context, const struct grid_job_result *result)
{
    if (result->status == GRID_OK)
        return GRID_OK;
    json_object_set_new(context, "error", grid_json_string(grid_bytes_text(result->reason)));
    return GRID_ERR_CANCELLED;
}

/* Reasons are not in the node's memory. A batch's are for grid job wait, which names each item. */
enum grid_status cli_job_show(struct cli *cli)
{
    json_auto_t *report = NULL;
    uint64_t id;
    GRID_TRY(cli_read_id(cli, cli->args[0], &id));
    GRID_TRY(cli_fetch(&report, grid_job_show, cli->client, id));
    if (cli_text_is(report, "state", "failed") && json_is_false(json_object_get(report, "batch")))
        grid_job_collect(
            cli->client, id, 0,
            &(struct grid_collector){.on_result = keep_first_failure, .context = report});
    return cli_print_fields(cli, report);
}
