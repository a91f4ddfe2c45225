/* grid push. */
#include "commands.h"

#include <stdlib.h>
#include <unistd.h>

#include "deploy/access/commands.h"

enum { DEFAULT_TRIAL_MS = 30000 };

static enum grid_status build_or_read(const struct cli *cli, char *const *paths, size_t count,
                                      struct grid_buffer *module)
{
    if (!cli_is_source(paths[0]) && cli->carried.count > 0)
        return grid_fail(GRID_ERR_INVALID,
                         "--carry is for a source: use grid carry, and sign it again");
    if (!cli_is_source(paths[0]))
        return grid_file_read(paths[0], GRID_MODULE_MAX, module);
    struct grid_path built;
    GRID_TRY(cli_choose_scratch(&built, ".so"));
    enum grid_status status = cli_compile(cli, paths, count, built.text, false);
    if (status == GRID_OK)
        status = grid_file_read(built.text, GRID_MODULE_MAX, module);
    unlink(built.text);
    return status;
}

static enum grid_status read_signature(const char *module_path, struct grid_buffer *signature)
{
    struct grid_path path;
    GRID_TRY(grid_path_format(&path, "%s.minisig", module_path));
    enum grid_status status = grid_file_read(path.text, GRID_SMALL_FILE_MAX, signature);
    if (status == GRID_ERR_NOT_FOUND)
        return grid_fail(GRID_ERR_UNTRUSTED,
                         "%s is not signed, as there is no signature %s: run grid sign %s",
                         module_path, path.text, module_path);
    return status;
}

/* Zero unless it is a whole number from 1 to 100, with or without its sign. */
static unsigned percent_of(const char *text)
{
    char *rest;
    unsigned long percent = text ? strtoul(text, &rest, 10) : 0;
    return percent && percent <= 100 && (!*rest || strcmp(rest, "%") == 0) ? (unsigned)percent : 0;
}

/* A built module is signed here only on request, since nobody may have looked at it. */
static enum grid_status send_module(struct cli *cli, char *const *paths, size_t count,
                                    enum grid_push_mode mode, json_t **report)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer file = {0}, signature = {0};
    struct grid_reply *reply;
    bool signs = cli_is_source(paths[0]) || cli->key || mode == GRID_PUSH_UNLABELLED;
    GRID_TRY(build_or_read(cli, paths, count, &file));
    struct grid_bytes module = grid_buffer_bytes(&file);
    GRID_TRY(signs ? cli_sign_bytes(cli, module, paths[0], &signature)
                   : read_signature(paths[0], &signature));
    enum grid_status status =
        cli->canary
            ? grid_module_push_canary(cli->client, module, grid_buffer_bytes(&signature),
                                      percent_of(cli->canary),
                                      cli->trial_ms ? cli->trial_ms : DEFAULT_TRIAL_MS, &reply)
            : grid_module_push(cli->client, module, grid_buffer_bytes(&signature), mode, &reply);
    return cli_decode(grid_within(status, "%s", paths[0]), &reply, report);
}

static void print_outcome(const struct cli *cli, const json_t *report)
{
    const char *name = cli_text(report, "name"), *version = cli_text(report, "version");
    const char *active = cli_text(report, "active_version");
    if (cli_is_true(report, "active")) {
        printf("%s %s is active\n", name, version);
        if (cli->canary)
            cli_note("it is no canary, as there is no other active version to compare it with");
        return;
    }
    if (cli_number(report, "percent")) {
        printf("%s %s is a canary, with %u%% of new work\n", name, version,
               (unsigned)cli_number(report, "percent"));
        cli_note("the grid will promote it or roll it back; grid module show %s has the figures",
                 name);
        return;
    }
    printf("%s %s is stored\n", name, version);
    cli_note("%s%s is active%s. An admin can change that: grid module activate %s %s",
             *active ? "version " : "no version", active,
             cli->no_activate ? "" : ", as this one is not the highest or was withdrawn", name,
             version);
}

enum grid_status cli_push(struct cli *cli)
{
    if (!cli_is_source(cli->args[0]) && cli->arg_count + cli->flag_count > 1)
        return cli_fail_usage(cli, "%s is not a C or C++ source, so push it by itself",
                              cli->args[0]);
    if (cli->canary && !percent_of(cli->canary))
        return cli_fail_usage(
            cli, "invalid --canary '%s': expected a whole share from 1%% to 100%%", cli->canary);
    if (cli->canary ? cli->no_activate : cli->trial_ms)
        return cli_fail_usage(cli, cli->canary ? "give --canary or --no-activate, not both"
                                               : "--trial needs --canary");
    json_auto_t *report = NULL;
    GRID_TRY(send_module(cli, cli->args, cli->arg_count,
                         cli->no_activate ? GRID_PUSH_STORE : GRID_PUSH_ACTIVATE, &report));
    if (!cli->json)
        print_outcome(cli, report);
    return cli_print_report(cli, report, NULL, "", NULL);
}

enum grid_status cli_upload_unlabelled(struct cli *cli, const char *path, const char *task,
                                       struct grid_buffer *name)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_connect(cli));
    GRID_TRY(send_module(cli, (char *[]){(char *)path}, 1, GRID_PUSH_UNLABELLED, &report));
    struct grid_bytes whole = grid_bytes_text(task), bare = whole;
    if (!grid_bytes_skip(&bare, cli_text(report, "name")) || !grid_bytes_skip(&bare, "."))
        bare = whole;
    grid_buffer_printf(name, "%s@%s.%.*s", cli_text(report, "name"), cli_text(report, "hash"),
                       GRID_SHOW(bare));
    return grid_buffer_status(name);
}
