#include "terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <strings.h>
#include <termios.h>
#include <unistd.h>

#include "base/text.h"
#include "progress.h"

enum { TICK_MS = 100 };

static bool mid_line; /* a task's output has left stderr there */

void cli_note(const char *format, ...)
{
    char text[GRID_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cli_progress_clear();
    if (mid_line)
        fputc('\n', stderr);
    mid_line = false;
    grid_complain("grid", text);
}

enum grid_status cli_ask_to_go_ahead(const struct cli *cli)
{
    if (cli->yes || !isatty(STDIN_FILENO))
        return GRID_OK;

    char answer[16];
    fputs("Go ahead? [y/N] ", stderr);
    if (fgets(answer, sizeof answer, stdin) &&
        (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0))
        return GRID_OK;
    return grid_fail(GRID_ERR_CANCELLED, "nothing was changed");
}

enum grid_status cli_ask_secret(const char *prompt, struct grid_buffer *secret)
{
    struct termios shown, hidden;
    GRID_CLEANUP(grid_fd_close) int fd = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (fd < 0 || tcgetattr(fd, &shown) != 0)
        return grid_fail(GRID_ERR_DENIED,
                         "the key has a passphrase, and there is no terminal to ask "
                         "at: give it with --passphrase-file");
    hidden = shown;
    hidden.c_lflag = (hidden.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    cli_catch_interruptions(); /* so that Ctrl-C does not leave the echo off */
    tcsetattr(fd, TCSAFLUSH, &hidden);
    dprintf(fd, "%s: ", prompt);

    char byte = 0;
    while (read(fd, &byte, 1) == 1 && byte != '\n')
        grid_buffer_append(secret, grid_bytes_of(&byte, 1));
    tcsetattr(fd, TCSANOW, &shown);
    return byte == '\n' ? grid_buffer_status(secret)
                        : grid_fail(GRID_ERR_CANCELLED, "no passphrase was given");
}

static volatile sig_atomic_t caught;

static void on_interruption(int number)
{
    caught = number;
}

void cli_catch_interruptions(void)
{
    struct sigaction action = {.sa_handler = on_interruption}, hangup;
    sigaction(SIGPIPE, &action, NULL);
    action.sa_flags = (int)SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaction(SIGHUP, &action, NULL);
}

int cli_interruption(void)
{
    return caught;
}

void cli_die_if_interrupted(void)
{
    if (!caught)
        return;
    signal(caught, SIG_DFL);
    raise(caught);
}

void cli_wait(struct grid_client *client, int input_fd)
{
    struct pollfd fds[] = {{grid_client_fd(client), POLLIN, 0}, {input_fd, POLLIN, 0}};
    int timeout_ms = grid_client_timeout(client);
    poll(fds, GRID_COUNT(fds), timeout_ms < 0 ? TICK_MS : GRID_MIN(timeout_ms, TICK_MS));
    grid_client_step(client);
}

static enum grid_status write_text(int fd, const char *name, struct grid_bytes text)
{
    GRID_CLEANUP(grid_buffer_fini) struct grid_buffer escaped = {0};
    if (!isatty(fd))
        return grid_fd_write(fd, name, text);
    grid_text_escape(&escaped, text, "\n\t");
    GRID_TRY(grid_buffer_status(&escaped));
    return grid_fd_write(fd, name, grid_buffer_bytes(&escaped));
}

void cli_pass_output(void *unused, struct grid_bytes text)
{
    (void)unused;
    cli_progress_clear();
    write_text(STDERR_FILENO, "stderr", text);
    if (text.size > 0)
        mid_line = ((const char *)text.data)[text.size - 1] != '\n';
}

enum grid_status cli_print_text(struct grid_bytes text)
{
    return write_text(STDOUT_FILENO, "stdout", text);
}

enum grid_status cli_print_buffer(struct grid_buffer *text)
{
    GRID_TRY(grid_buffer_status(text));
    GRID_TRY(cli_print_text(grid_buffer_bytes(text)));
    grid_buffer_clear(text);
    return GRID_OK;
}

void cli_end_result(struct grid_bytes result)
{
    if (result.size > 0 && ((const char *)result.data)[result.size - 1] != '\n' &&
        isatty(STDOUT_FILENO) && isatty(STDERR_FILENO))
        fputc('\n', stderr);
}
