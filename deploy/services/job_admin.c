/* The job commands that look after jobs, by id or in bulk. */
#include "commands.h"

#include <inttypes.h>

enum grid_status cli_job_list(struct cli *cli)
{
    enum { DEFAULT_COUNT = 50 };
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_job_list_since, cli->client, cli->state, cli->task,
                       cli->since_ms, cli->count ? cli->count : DEFAULT_COUNT));
    if (!cli->count && json_array_size(report) == DEFAULT_COUNT)
        cli_note("these are the newest %d; --count shows more", DEFAULT_COUNT);
    return cli_print_report(cli, report, report,
                            "id task version state items done failed read submitted",
                            "there is no job to list");
}

enum action { CANCEL, RETRY, REMOVE };

static enum grid_status act_on_one(const struct cli *cli, enum action action, uint64_t id)
{
    uint64_t count;
    if (action == CANCEL)
        return grid_job_cancel(cli->client, id);
    if (action == REMOVE)
        return grid_job_remove(cli->client, id);
    GRID_TRY(grid_job_retry(cli->client, id, cli->latest, &count));
    cli_note("%" PRIu64 " %s will run again", count, count == 1 ? "item" : "items");
    return GRID_OK;
}

static enum grid_status act_on_all(const struct cli *cli, enum action action, uint64_t *count)
{
    if (action == CANCEL)
        return grid_jobs_cancel(cli->client, cli->state, cli->task, cli->since_ms, count);
    if (action == REMOVE)
        return grid_jobs_remove(cli->client, cli->state, cli->task, cli->since_ms, count);
    return grid_jobs_retry(cli->client, cli->state, cli->task, cli->since_ms, cli->latest, count);
}

/* Every id is read before any job is touched. One that fails does not stop the rest. */
static enum grid_status act_by_id(struct cli *cli, enum action action)
{
    enum grid_status first_failure = GRID_OK;
    uint64_t id;
    for (size_t i = 0; i < cli->arg_count; i++)
        GRID_TRY(cli_read_id(cli, cli->args[i], &id));
    for (size_t i = 0; i < cli->arg_count; i++) {
        cli_read_id(cli, cli->args[i], &id);
        enum grid_status status = act_on_one(cli, action, id);
        if (status != GRID_OK && cli->arg_count > 1)
            cli_note("%s", grid_last_error());
        first_failure = first_failure ? first_failure : status;
    }
    cli->reported = first_failure != GRID_OK && cli->arg_count > 1;
    return first_failure;
}

static enum grid_status act_in_bulk(struct cli *cli, enum action action)
{
    static const char *const doing[] = {"cancelling", "retrying", "removing"};
    static const char *const done[] = {"cancelled", "will run again", "removed"};
    uint64_t count;
    struct grid_outcome outcome;
    struct grid_reply *sample; /* the node refuses a bad filter before anyone is asked */
    GRID_TRY(grid_job_list(cli->client, cli->state, NULL, 1, &sample));
    grid_reply_free(sample);
    GRID_TRY(cli_confirm(cli, "%s all %s%sjobs%s%s%s%s", doing[action],
                         cli->state ? cli->state : "", cli->state ? " " : "",
                         cli->task ? " of " : "", cli->task ? cli->task : "",
                         cli->since_ms ? " from the last " : "",
                         cli->since_ms ? grid_duration_text(cli->since_ms).text : ""));
    grid_outcome_keep(&outcome, act_on_all(cli, action, &count));
    if (outcome.status == GRID_OK || count > 0)
        cli_note("%" PRIu64 " %s %s", count, count == 1 ? "job" : "jobs", done[action]);
    return grid_outcome_raise(&outcome);
}

static enum grid_status act(struct cli *cli, enum action action)
{
    bool has_filter = cli->state || cli->task || cli->since_ms;
    if (has_filter == (cli->arg_count > 0))
        return cli_fail_usage(cli, "give the jobs' ids, or else choose them "
                                   "with --state, --task or --since");
    return has_filter ? act_in_bulk(cli, action) : act_by_id(cli, action);
}

enum grid_status cli_job_cancel(struct cli *cli)
{
    return act(cli, CANCEL);
}

enum grid_status cli_job_retry(struct cli *cli)
{
    return act(cli, RETRY);
}

enum grid_status cli_job_remove(struct cli *cli)
{
    return act(cli, REMOVE);
}
