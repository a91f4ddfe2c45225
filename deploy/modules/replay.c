/* grid replay. The module may be somebody else's, so by default it runs as it did: confined, under
 * a node. That one is made for the purpose, so nothing that the task does reaches the real grid. */
#include "commands.h"

#include <grid/data.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "deploy/access/commands.h"
#include "deploy/operate/commands.h"
#include "deploy/services/call.h"
#include "module/attached_data_sets.h"

static struct {
    struct grid_failure *failure;
    struct grid_path folder, module;
    struct grid_attachment attachment; /* that is being moved */
} replay;

static enum grid_status fetch_module(struct cli *cli, int fd)
{
    return grid_module_get(cli->client, replay.failure->hash, fd);
}

static enum grid_status fetch_data(struct cli *cli, int fd)
{
    char name[sizeof replay.attachment.name + sizeof(struct grid_hash_text)];
    snprintf(name, sizeof name, "%s@%s", replay.attachment.name,
             grid_hash_text(&replay.attachment.hash).text);
    return grid_within(grid_data_get(cli->client, name, fd), "the data set '%s', as it was then",
                       replay.attachment.name);
}

static enum grid_status fetch(struct cli *cli)
{
    struct grid_path path;
    GRID_TRY(grid_folder_make(replay.folder.text, 0700));
    GRID_TRY(grid_path_format(&replay.module, "%s/module.so", replay.folder.text));
    GRID_TRY(cli_write_to(cli, replay.module.text, fetch_module));
    for (const char *rest = replay.failure->data;
         grid_attachment_next(&rest, &replay.attachment);) {
        GRID_TRY(grid_path_format(&path, "%s/%s", replay.folder.text,
                                  grid_hash_text(&replay.attachment.hash).text));
        GRID_TRY(cli_write_to(cli, path.text, fetch_data));
    }
    return GRID_OK;
}

static enum grid_status run_unconfined(struct cli *cli)
{
    struct grid_path input;
    GRID_TRY(grid_path_format(&input, "%s/input", replay.folder.text));
    GRID_TRY(grid_file_save(input.text, replay.failure->input, 0600, GRID_SAVE_REPLACE));
    const char *const words[] = {replay.failure->task, input.text, replay.folder.text,
                                 replay.failure->data};
    return cli_become_worker(cli, "replay", replay.module.text, (char *const *)words,
                             GRID_COUNT(words));
}

static enum grid_status put_data(struct cli *cli, int fd)
{
    return grid_data_put(cli->client, replay.attachment.name, fd);
}

static enum grid_status call(struct cli *cli)
{
    struct grid_path path;
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer name = {0};
    struct grid_task_info info;
    grid_disconnect(cli->client);
    GRID_TRY(grid_connect_local(replay.folder.text, &cli->client));
    for (const char *rest = cli->data = replay.failure->data;
         grid_attachment_next(&rest, &replay.attachment);) {
        GRID_TRY(grid_path_format(&path, "%s/%s", replay.folder.text,
                                  grid_hash_text(&replay.attachment.hash).text));
        GRID_TRY(cli_read_from(cli, path.text, put_data));
        unlink(path.text);
    }
    enum grid_status status =
        cli_upload_unlabelled(cli, replay.module.text, replay.failure->task, &name);
    if (status == GRID_OK)
        status = cli_describe(cli, grid_buffer_text(&name), &info);
    GRID_TRY(grid_within(status, "it cannot run confined here, though --local may do"));
    cli->timeout_ms = cli->timeout_ms ? cli->timeout_ms : replay.failure->timeout_ms;
    return cli_call_with(cli, &info, replay.failure->input);
}

/* The node has the tags and slots that the module asks for, and no grant. */
static enum grid_status start_node(struct cli *cli, pid_t *pid)
{
    static struct grid_path key;
    GRID_CLEANUP(grid_manifest_fini) struct grid_manifest manifest = {0};
    uint64_t key_id;
    GRID_TRY(cli_read_manifest(replay.module.text, &manifest));
    struct grid_settings settings = {.tags = manifest.tags};
    for (size_t i = 0; i < manifest.task_count; i++)
        if (manifest.tasks[i].slots != GRID_ALL_SLOTS && manifest.tasks[i].slots > 1)
            settings.slots = GRID_MAX(settings.slots, manifest.tasks[i].slots);
    GRID_TRY(grid_path_format(&key, "%s/first-signer", replay.folder.text));
    GRID_TRY(cli_make_key(cli->key = key.text, GRID_NO_BYTES, &key_id));
    return cli_start_node(replay.folder.text, &settings, pid);
}

static enum grid_status run_confined(struct cli *cli)
{
    pid_t pid;
    cli_catch_interruptions(); /* so that the folder is cleared away */
    GRID_TRY(start_node(cli, &pid));
    enum grid_status status = call(cli);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return status;
}

enum grid_status cli_replay(struct cli *cli)
{
    GRID_TRY(
        cli_misuse_if_invalid(cli, grid_failure_fetch(cli->client, cli->args[0], &replay.failure)));
    const struct grid_failure *failure = replay.failure;
    cli_note("replaying %s.%s of version %s, on %s of input. It had ended so: %.*s",
             failure->module, failure->task, failure->version,
             grid_size_text(failure->input.size).text, (int)strcspn(failure->reason, "\n"),
             failure->reason);
    GRID_TRY(cli_choose_scratch(&replay.folder, ""));
    enum grid_status status = fetch(cli);
    if (status == GRID_OK)
        status = cli->local || cli->under ? run_unconfined(cli) : run_confined(cli);
    grid_folder_remove(replay.folder.text);
    return status;
}
