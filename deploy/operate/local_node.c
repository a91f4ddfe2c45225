/* grid up, down and status. */
#include "commands.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "deploy/access/commands.h"
#include "health.h"
#include "wire/address.h"
#include "wire/credential.h"

static enum grid_status spawn_node(const char *data, struct grid_settings *settings,
                                   const int fds[4], pid_t *pid)
{
    struct grid_path program;
    GRID_TRY(grid_path_installed(&program, "bin/gridd"));
    GRID_CLEANUP(grid_argv_fini) struct grid_argv arguments = {0};
    grid_argv_add(&arguments, "%s", program.text);
    grid_argv_add(&arguments, "--data=%s", data);
    grid_argv_add(&arguments, "--ready-fd=3");
    grid_options_write((struct grid_option_set){grid_settings_options, settings}, &arguments);
    return grid_spawn(&(struct grid_spawn){&arguments, NULL, fds, 4, .detached = true}, pid);
}

/* A node that dies before it can report why, as when it lacks a library, may have left that in its
 * log, which goes on from `log_size`. */
static enum grid_status await_ready(int fd, pid_t pid, const char *log, off_t log_size)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer printed = {0};
    GRID_TRY(grid_fd_read(fd, "the node's answer", GRID_SMALL_FILE_MAX, &printed));
    if (strcmp(grid_buffer_text(&printed), "ready") == 0)
        return GRID_OK;
    waitpid(pid, NULL, 0);
    if (grid_buffer_size(&printed) > 0)
        return grid_fail(GRID_ERR_SYSTEM, "the node did not start: %s", grid_buffer_text(&printed));

    char text[512];
    GRID_CLEANUP(grid_fd_close) int log_fd = open(log, O_RDONLY | O_CLOEXEC);
    ssize_t size = pread(log_fd, text, sizeof text, log_size);
    if (size > 1)
        return grid_fail(GRID_ERR_SYSTEM, "the node did not start: %.*s", (int)size - 1, text);
    return grid_fail(GRID_ERR_SYSTEM, "the node did not start: see %s", log);
}

/* The kernel signals the owner of an O_ASYNC pipe when its other end closes. */
static void kill_on_close(int parent_pipe, pid_t pid)
{
    fcntl(parent_pipe, F_SETOWN, pid);
    fcntl(parent_pipe, F_SETSIG, SIGKILL);
    fcntl(parent_pipe, F_SETFL, O_ASYNC);
}

/* `parent_pipe` becomes its stdin. With -1 it outlives this process. */
static enum grid_status start(const char *data, struct grid_settings *settings, int parent_pipe,
                              pid_t *pid)
{
    struct grid_path log;
    int ends[2];
    GRID_TRY(grid_path_format(&log, "%s/" GRID_LOG_NAME, data));
    GRID_CLEANUP(grid_fd_close)
    int log_fd = open(log.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log_fd < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return grid_fail_errno("cannot open %s", log.text);
    GRID_CLEANUP(grid_fd_close) int our_end = ends[0], its_end = ends[1];
    off_t log_size = lseek(log_fd, 0, SEEK_END);
    GRID_TRY(spawn_node(data, settings, (int[]){parent_pipe, log_fd, log_fd, its_end}, pid));
    grid_fd_close(&its_end);
    if (parent_pipe >= 0)
        kill_on_close(parent_pipe, *pid);
    return await_ready(our_end, *pid, log.text, log_size);
}

/* The pipe's writing end stays open until this process ends. */
enum grid_status cli_start_node(const char *data, struct grid_settings *settings, pid_t *pid)
{
    int parent_pipe[2];
    if (pipe2(parent_pipe, O_CLOEXEC) != 0)
        return grid_fail_errno("cannot make a pipe");
    enum grid_status status = start(data, settings, parent_pipe[0], pid);
    close(parent_pipe[0]);
    return status;
}

/* These two never follow GRID_CREDENTIAL, which may name a cluster that others depend on. */
static enum grid_status find_local(struct cli *cli, struct grid_path *data)
{
    if (cli->credential)
        return cli_fail_usage(cli, "this command is for the local node: leave --credential out");
    return grid_path_in_home(data, "node");
}

/* *node is the caller's to free. */
static enum grid_status describe_local(struct cli *cli, const char *data, json_t **node)
{
    GRID_TRY(grid_connect_local(data, &cli->client));
    return cli_fetch(node, grid_node_status, cli->client);
}

static bool is_joined_by(const char *path)
{
    struct grid_path own_path;
    GRID_CLEANUP(grid_credential_fini) struct grid_credential own = {0}, given = {0};
    return grid_path_in_home(&own_path, "node/" GRID_JOIN_NAME) == GRID_OK &&
           grid_credential_load(own_path.text, &own) == GRID_OK &&
           grid_credential_load_renewed(path, own.identity.serial, &given) == GRID_OK;
}

/* Running it twice is fine, but a setting must not seem to have been applied when it was not. */
static enum grid_status check_running(struct cli *cli, const json_t *node)
{
    struct grid_settings rest = cli->node;
    rest.force = false;
    if (rest.slots == cli_number(node, "slots"))
        rest.slots = 0;
    if (rest.listen && strcmp(rest.listen, cli_text(node, "listen")) == 0)
        rest.listen = NULL;
    rest.no_sandbox &= cli_is_true(node, "sandbox");
    if (rest.join && is_joined_by(rest.join))
        rest.join = NULL;
    if (rest.store && strcmp(rest.store, cli_text(node, "store")) == 0)
        rest.store = NULL;
    if (cli_text_is(node, "state", "draining"))
        return grid_fail(GRID_ERR_CONFLICT,
                         "the node is still stopping: wait for it with grid down");
    for (const struct grid_option *option = grid_settings_options; option->name; option++)
        if (grid_option_given(option, &rest))
            return grid_fail(
                GRID_ERR_CONFLICT,
                "the node is already running, so --%s cannot be applied: run grid down first",
                option->name);
    return GRID_OK;
}

enum grid_status cli_up(struct cli *cli)
{
    struct grid_path data;
    json_auto_t *node = NULL;
    pid_t pid;
    GRID_TRY(find_local(cli, &data));
    GRID_TRY(cli->node.join ? grid_folder_make(data.text, 0700) : cli_init(cli));
    enum grid_status status = describe_local(cli, data.text, &node);
    bool was_running = status == GRID_OK;
    if (status == GRID_ERR_UNREACHABLE) {
        GRID_TRY(start(data.text, &cli->node, -1, &pid));
        status = describe_local(cli, data.text, &node);
    }
    GRID_TRY(was_running ? check_running(cli, node) : status);
    bool listens = !cli_text_is(node, "address", "local");
    cli_note("the node is %s with %" PRIu64 " slots%s%s", was_running ? "already up," : "up,",
             cli_number(node, "slots"), listens ? ", on " : "",
             listens ? cli_text(node, "address") : "");
    return GRID_OK;
}

static enum grid_status stop_and_wait(struct cli *cli, const json_t *node)
{
    GRID_CLEANUP(grid_fd_close) int pid_fd = pidfd_open((pid_t)cli_number(node, "pid"), 0);
    if (pid_fd < 0)
        return grid_fail_errno("cannot watch the node's process");
    if (cli_number(node, "calls") > 0)
        cli_note("waiting for %" PRIu64 " call%s to finish", cli_number(node, "calls"),
                 cli_number(node, "calls") == 1 ? "" : "s");
    GRID_TRY(grid_node_stop(cli->client));
    poll(&(struct pollfd){.fd = pid_fd, .events = POLLIN}, 1, -1);
    cli_note("the node is down");
    return GRID_OK;
}

/* Whether nothing listens in this folder, rather than a node that hangs or is out of reach. */
static bool is_absent(const char *data)
{
    GRID_CLEANUP(grid_fd_close) int folder_fd = open(data, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return errno == ENOENT;
    struct sockaddr_un address = grid_address_local(folder_fd);
    GRID_CLEANUP(grid_fd_close)
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return connect(fd, (const struct sockaddr *)&address, sizeof address) != 0 &&
           (errno == ENOENT || errno == ECONNREFUSED);
}

enum grid_status cli_down(struct cli *cli)
{
    struct grid_path data;
    json_auto_t *node = NULL;
    GRID_TRY(find_local(cli, &data));
    enum grid_status status = describe_local(cli, data.text, &node);
    if (status == GRID_ERR_UNREACHABLE && is_absent(data.text)) {
        cli_note("the node is not running");
        return GRID_OK;
    }
    return status == GRID_OK ? stop_and_wait(cli, node) : status;
}

static void on_finding(struct cli_health *health, enum cli_severity severity, const char *text)
{
    (void)health;
    if (severity != CLI_WARNING)
        cli_note("%s", text);
}

enum grid_status cli_status(struct cli *cli)
{
    json_auto_t *report = NULL;
    GRID_TRY(cli_fetch(&report, grid_cluster_status, cli->client));
    json_t *nodes = json_object_get(report, "nodes");
    cli_health_review(&(struct cli_health){on_finding}, nodes);
    cli_warn_of_expiry(cli, nodes, cli_note);
    return cli_print_report(
        cli, report, nodes,
        "address state coordinator slots busy calls workers finished crashed sandbox tags", NULL);
}
