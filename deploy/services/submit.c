/* grid submit. */
#include "commands.h"

#include <inttypes.h>

#include "call.h"
#include "deploy/common/progress.h"
#include "results.h"
#include "table_job.h"

static enum grid_status submit_one(struct cli *cli, const struct grid_task_info *info,
                                   const struct grid_job_options *options, uint64_t *id)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer input = {0};
    GRID_TRY(cli_read_input(cli, info->signature, 1, GRID_BODY_MAX, &input));
    return grid_submit(cli->client, info->pinned_name, grid_buffer_bytes(&input), options, id);
}

struct submission {
    struct cli_items items;
    struct cli_table_copy table;
    struct grid_batch *batch;
};

typedef enum grid_status item_use(struct submission *submission, const struct cli_item *item);

static enum grid_status copy_row(struct submission *submission, const struct cli_item *item)
{
    (void)item;
    return cli_table_copy_add(&submission->table, &submission->items);
}

static enum grid_status add_row(struct submission *submission, const struct cli_item *item)
{
    const char *label;
    GRID_TRY(cli_table_copy_label(&submission->table, &submission->items, &label));
    return grid_batch_add(submission->batch, item->input, label);
}

/* A line's label starts with its number, for grid job wait to name it by. */
static enum grid_status add_item(struct submission *submission, const struct cli_item *item)
{
    char label[GRID_LABEL_MAX + 1];
    int start = submission->items.kind == CLI_LINES
                    ? snprintf(label, sizeof label, "%" PRIu64 "\t", item->number)
                    : 0;
    size_t size = GRID_MIN(item->label.size, GRID_LABEL_MAX - (size_t)start);
    grid_bytes_to_array(grid_bytes_of(item->label.data, size), label + start, size);
    label[(size_t)start + size] = '\0';
    return grid_batch_add(submission->batch, item->input, label);
}

static enum grid_status fail_item(const struct cli_items *items, const struct cli_item *item)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer name = {0};
    cli_item_name(items, item, &name);
    return grid_within(item->status, "%s", grid_buffer_text(&name));
}

static enum grid_status use_items(struct submission *submission, item_use *use)
{
    struct cli_items *items = &submission->items;
    for (uint64_t count = 0;;) {
        struct cli_item item;
        enum grid_status status = cli_items_next(items, &item);
        if (status == GRID_ERR_PENDING) {
            cli_items_await(items);
            continue;
        }
        if (status == GRID_OK)
            status = item.status == GRID_OK ? use(submission, &item) : fail_item(items, &item);
        else if (status == GRID_ERR_EMPTY)
            return GRID_OK;
        GRID_TRY(grid_within(status, "nothing was submitted"));
        if (++count % 256 == 0)
            cli_progress_show(count, 0,
                              items->total ? (double)item.position / (double)items->total : -1);
    }
}

static enum grid_status fill_batch(struct submission *submission, struct cli *cli,
                                   const struct grid_task_info *info,
                                   struct grid_job_options *options)
{
    GRID_TRY(cli_items_open(&submission->items, cli, info->signature, GRID_BODY_MAX));
    GRID_TRY(cli_misuse(cli, cli_items_leave_out(&submission->items, cli)));
    options->note = cli->lines ? CLI_NOTE_LINES : cli->files ? CLI_NOTE_FILES : NULL;
    cli_progress_begin();
    if (cli->table) {
        GRID_TRY(use_items(submission, copy_row));
        GRID_TRY(cli_table_copy_finish(&submission->table, cli, &submission->items, options));
    }
    enum grid_status status =
        grid_batch_open(cli->client, info->pinned_name, options, &submission->batch);
    cli_table_copy_unlist(&submission->table, cli->client);
    GRID_TRY(status);
    return use_items(submission, cli->table ? add_row : add_item);
}

static enum grid_status submit_batch(struct cli *cli, const struct grid_task_info *info,
                                     struct grid_job_options *options, uint64_t *id)
{
    struct submission submission = {0};
    if (cli->arg_count > 1 || !!cli->lines + !!cli->table + !!cli->range + !!cli->files != 1)
        return cli_fail_usage(cli, "give ARGs, or one of --lines, --table, --range and --files");
    enum grid_status status = fill_batch(&submission, cli, info, options);
    cli_progress_clear();
    cli_items_close(&submission.items);
    if (status != GRID_OK)
        grid_batch_discard(submission.batch);
    else if ((status = grid_batch_submit(submission.batch, id)) == GRID_ERR_UNKNOWN)
        grid_note_context("job %" PRIu64, *id);
    cli_table_copy_fini(&submission.table);
    return status;
}

static enum grid_status note_duplicate(struct cli *cli, uint64_t id)
{
    json_auto_t *job = NULL;
    GRID_TRY(cli_fetch(&job, grid_job_show, cli->client, id));
    cli_note("nothing was submitted, as job %" PRIu64 " has this key already: it was submitted at "
             "%s, for version %s, and is %s",
             id, cli_text(job, "submitted"), cli_text(job, "version"), cli_text(job, "state"));
    return GRID_OK;
}

enum grid_status cli_submit(struct cli *cli)
{
    struct grid_task_info info;
    bool is_repeat = false;
    struct grid_job_options options = {.delay_ms = cli->delay_ms,
                                       .attempts = (unsigned)GRID_MIN(cli->attempts, UINT_MAX),
                                       .timeout_ms = cli->timeout_ms,
                                       .fresh = cli->fresh,
                                       .key = cli->key,
                                       .reply_to = cli->reply_to,
                                       .correlation = cli->correlation,
                                       .data = cli->data,
                                       .keep_ms = cli->keep_ms,
                                       .is_repeat = &is_repeat};
    uint64_t id;
    GRID_TRY(cli_read_priority(cli, &options.priority));
    GRID_TRY(cli_describe(cli, cli->args[0], &info));
    bool is_batch =
        cli->lines || cli->table || cli->columns || cli->decimal || cli->range || cli->files;
    GRID_TRY(is_batch ? submit_batch(cli, &info, &options, &id)
                      : submit_one(cli, &info, &options, &id));
    printf("%" PRIu64 "\n", id);
    return is_repeat ? note_duplicate(cli, id) : GRID_OK;
}
