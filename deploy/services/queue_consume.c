/* grid queue consume: runs a command for each message. */
#include "commands.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct session {
    const struct cli *cli;
    uint64_t served_count;
    enum grid_status last_error;
    struct grid_outcome outcome;
    atomic_bool is_over; /* after which the consumer's thread leaves `outcome` alone */
};

/* The message reaches the command only through its stdin and its environment. */
static enum grid_status start_command(const struct cli *cli, const struct grid_message *message,
                                      int input, int output, pid_t *pid)
{
    if (input < 0 || output < 0)
        return grid_fail_errno("cannot make a memory file");
    GRID_TRY(grid_fd_write(input, "the command's input", message->body));
    lseek(input, 0, SEEK_SET);

    GRID_CLEANUP(grid_argv_fini) struct grid_argv arguments = {0}, environment = {0};
    for (size_t i = 1; i < cli->arg_count; i++)
        grid_argv_add(&arguments, "%s", cli->args[i]);
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "GRID_MESSAGE_", strlen("GRID_MESSAGE_")) != 0)
            grid_argv_add(&environment, "%s", *variable);
    grid_argv_add(&environment, "GRID_MESSAGE_ID=%" PRIu64, message->id);
    grid_argv_add(&environment, "GRID_MESSAGE_ATTEMPT=%u", message->attempts);
    grid_argv_add(&environment, "GRID_MESSAGE_CORRELATION=%s", message->correlation);
    grid_argv_add(&environment, "GRID_MESSAGE_ERROR=%s", message->reason);
    const int fds[] = {input, output, STDERR_FILENO};
    return grid_spawn(&(struct grid_spawn){&arguments, &environment, fds, GRID_COUNT(fds)}, pid);
}

static enum grid_status await_command(const char *name, pid_t pid)
{
    int how;
    while (waitpid(pid, &how, 0) < 0)
        if (errno != EINTR)
            return grid_fail_errno("cannot wait for %s", name);
    if (how == 0)
        return GRID_OK;
    /* Ctrl-C reaches the command too, and may end it before this process has been signalled. */
    if (cli_interruption() ||
        (WIFSIGNALED(how) && WTERMSIG(how) == SIGINT && usleep(100000) == 0 && cli_interruption()))
        return GRID_ERR_CANCELLED;
    if (WIFSIGNALED(how))
        return grid_fail(GRID_ERR_TASK, "%s died of SIG%s", name, sigabbrev_np(WTERMSIG(how)));
    return grid_fail(GRID_ERR_TASK, "%s exited with status %d", name, WEXITSTATUS(how));
}

static enum grid_status reply_with(struct grid_consumer *consumer, int output)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer reply = {0};
    lseek(output, 0, SEEK_SET);
    GRID_TRY(grid_fd_read(output, "the command's output", GRID_BODY_MAX, &reply));
    return grid_consumer_reply(consumer, grid_buffer_bytes(&reply));
}

static void stop(struct session *session, struct grid_consumer *consumer, enum grid_status status)
{
    grid_consumer_pause(consumer, true);
    if (!session->is_over)
        grid_outcome_keep(&session->outcome, status);
    session->is_over = true;
}

static enum grid_status check_stdout(void)
{
    if (poll(&(struct pollfd){STDOUT_FILENO, 0, 0}, 1, 0) > 0)
        return grid_fail(GRID_ERR_SYSTEM, "stdout has been closed");
    return GRID_OK;
}

/* A command that cannot start, or has nowhere to write, is no fault of the message's. */
static enum grid_status on_message(struct grid_consumer *consumer,
                                   const struct grid_message *message, void *context)
{
    struct session *session = context;
    const struct cli *cli = session->cli;
    bool replies = message->reply_to[0];
    GRID_CLEANUP(grid_fd_close) int input = memfd_create("message", MFD_CLOEXEC);
    GRID_CLEANUP(grid_fd_close)
    int output = replies ? memfd_create("reply", MFD_CLOEXEC) : dup(STDOUT_FILENO);
    pid_t pid;
    enum grid_status local_failure = start_command(cli, message, input, output, &pid);
    enum grid_status status =
        local_failure == GRID_OK ? await_command(cli->args[1], pid) : GRID_ERR_CANCELLED;
    if (status == GRID_ERR_TASK && !replies && (local_failure = check_stdout()) != GRID_OK)
        status = GRID_ERR_CANCELLED;
    if (status == GRID_OK && replies)
        status = reply_with(consumer, output);
    if (status != GRID_OK && status != GRID_ERR_CANCELLED)
        cli_note("message %" PRIu64 ", attempt %u: %s", message->id, message->attempts,
                 grid_last_error());
    session->last_error = GRID_OK;
    if (local_failure != GRID_OK || ++session->served_count == cli->count || cli_interruption())
        stop(session, consumer, local_failure);
    return status;
}

static void on_error(struct grid_consumer *consumer, enum grid_status status, void *context)
{
    struct session *session = context;
    if (status == GRID_ERR_DENIED)
        stop(session, consumer, status);
    else if (status != session->last_error)
        cli_note("%s; going on", grid_last_error());
    session->last_error = status;
}

enum grid_status cli_queue_consume(struct cli *cli)
{
    struct session session = {.cli = cli};
    struct grid_consume_options options = {
        on_message, on_error, &session,
        cli->prefetch ? (unsigned)GRID_MIN(cli->prefetch, UINT_MAX) : 1};
    struct grid_consumer *consumer;
    cli_catch_interruptions();
    GRID_TRY(grid_queue_consume(cli->client, cli->args[0], &options, &consumer));
    while (!session.is_over && !cli_interruption())
        usleep(50000);
    grid_consumer_cancel(consumer);
    return grid_outcome_raise(&session.outcome);
}
