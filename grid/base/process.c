#include "process.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void grid_argv_add(struct grid_argv *argv, const char *format, ...)
{
    char *word;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&word, format, arguments);
    va_end(arguments);
    if (size < 0) {
        argv->words.failed = true;
        return;
    }
    grid_buffer_append(&argv->words, grid_bytes_of(word, (size_t)size + 1));
    free(word);
}

void grid_argv_add_words(struct grid_argv *argv, const char *command)
{
    while (*(command += strspn(command, " \t"))) {
        size_t size = strcspn(command, " \t");
        grid_argv_add(argv, "%.*s", (int)size, command);
        command += size;
    }
}

char **grid_argv_array(struct grid_argv *argv)
{
    grid_buffer_clear(&argv->pointers);
    for (size_t at = 0; at < argv->words.end;) {
        const char *word = (const char *)argv->words.memory + at;
        grid_buffer_append(&argv->pointers, grid_bytes_of(&word, sizeof word));
        at += strlen(word) + 1;
    }
    const char *end = NULL;
    grid_buffer_append(&argv->pointers, grid_bytes_of(&end, sizeof end));
    return argv->words.failed || argv->pointers.failed ? NULL : (void *)argv->pointers.memory;
}

void grid_argv_fini(struct grid_argv *argv)
{
    grid_buffer_fini(&argv->words);
    grid_buffer_fini(&argv->pointers);
}

/* Moves the descriptors by way of numbers above them all, so that none overwrites another. */
static int arrange_fds(posix_spawn_file_actions_t *actions, const int *fds, int count)
{
    int spare = count;
    for (int i = 0; i < count; i++)
        spare = GRID_MAX(spare, fds[i] + 1);
    int error = 0;
    for (int i = 0; i < count && !error; i++)
        error = fds[i] < 0
                    ? posix_spawn_file_actions_addopen(actions, spare + i, "/dev/null", O_RDWR, 0)
                    : posix_spawn_file_actions_adddup2(actions, fds[i], spare + i);
    for (int i = 0; i < count && !error; i++)
        error = posix_spawn_file_actions_adddup2(actions, spare + i, i);
    return error ? error : posix_spawn_file_actions_addclosefrom_np(actions, count);
}

static void reset_signals(posix_spawnattr_t *attributes, bool detached)
{
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                             (detached ? POSIX_SPAWN_SETSID : 0));
}

enum grid_status grid_spawn(const struct grid_spawn *spawn, pid_t *pid)
{
    assert(spawn->fd_count <= GRID_SPAWN_FD_MAX);
    char **arguments = grid_argv_array(spawn->arguments);
    char **environment = spawn->environment ? grid_argv_array(spawn->environment) : environ;
    if (!arguments || !environment)
        return grid_fail_memory();

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    reset_signals(&attributes, spawn->detached);
    int error = arrange_fds(&actions, spawn->fds, (int)spawn->fd_count);
    if (!error)
        error = posix_spawnp(pid, arguments[0], &actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = error;
    return error ? grid_fail_errno("cannot start %s", arguments[0]) : GRID_OK;
}
