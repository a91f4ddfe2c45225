/* grid: sets up the process, runs the command, and turns its outcome into an exit status. */
#include <fcntl.h>
#include <openssl/crypto.h>
#include <sodium.h>
#include <unistd.h>

#include "commands.h"

/* The number of a closed stream would go to the next descriptor, which would swallow the results.
 * Each is opened the wrong way round, so that using it still fails. */
static void reserve_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int main(int argc, char **argv)
{
    static struct cli cli;
    reserve_streams();
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL); /* freeing its tables only delays the exit */
    enum grid_status status = sodium_init() >= 0
                                  ? cli_dispatch(&cli, argv + 1, (size_t)argc - 1)
                                  : grid_fail(GRID_ERR_SYSTEM, "cannot start libsodium");
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == GRID_OK)
        status = grid_fail_errno("cannot write to stdout");
    if (status != GRID_OK && !cli.reported && cli_interruption() != SIGPIPE)
        cli_note("%s", grid_last_error());
    grid_disconnect(cli.client);
    cli_die_if_interrupted();
    return cli.misused ? GRID_EXIT_USAGE : grid_exit_code(status);
}
