/* Starting programs. No shell is ever involved, so a word stays one word. */
#pragma once

#include <sys/types.h>

#include "buffer.h"

/* A growing list of words, for arguments or an environment. A zeroed one is empty. */
struct grid_argv {
    struct grid_buffer words; /* each with its terminator */
    struct grid_buffer pointers;
};

void grid_argv_add(struct grid_argv *argv, const char *format, ...) GRID_PRINTF(2, 3);

/* Adds each word of a command such as "ccache gcc", split at spaces. */
void grid_argv_add_words(struct grid_argv *argv, const char *command);

/* The list as exec takes it, valid until it changes; NULL if memory ran out. */
char **grid_argv_array(struct grid_argv *argv);
void grid_argv_fini(struct grid_argv *argv);

enum { GRID_SPAWN_FD_MAX = 8 };

struct grid_spawn {
    struct grid_argv *arguments;   /* the first is the program, looked up in PATH */
    struct grid_argv *environment; /* NULL for this process's own */
    const int *fds;                /* fds[i] becomes descriptor i; -1 gives /dev/null */
    size_t fd_count;               /* every other descriptor is closed */
    bool detached;                 /* in a session of its own, beyond the terminal's signals */
};

/* Uses posix_spawn, whose cost does not grow with this process's memory as fork's does. The child
 * starts with default signal handling. */
enum grid_status grid_spawn(const struct grid_spawn *spawn, pid_t *pid);
