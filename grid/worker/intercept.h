/* Seeing the system calls that matter to a worker, from whatever library or thread they come.
 *
 * A second seccomp filter turns each into a SIGSYS, whose handler makes the call itself and notes
 * what it changed or was refused. Every other call goes straight to the kernel. This only serves
 * the task: the sandbox binds the handler's calls like any other.
 *
 * The kernel ends a process whose thread is trapped while it blocks SIGSYS. So every call that
 * takes a signal mask is trapped too, and is made with SIGSYS left out. */
#pragma once

#include <stdatomic.h>

#include "ring/launch.h"
#include "ring/sandbox_denials.h"

enum grid_change {
    GRID_CHANGED_FOLDER = 1,  /* the working directory or the umask */
    GRID_CHANGED_SIGNALS = 2, /* which starting a thread does too */
    GRID_CHANGED_TIMERS = 4,
    GRID_CHANGED_STREAMS = 8, /* descriptors 0 to 2 */
    GRID_CHANGED_FILES = 16,  /* it may have written to its scratch folder */
    GRID_CHANGED_LIMITS = 32, /* or its priority or affinity, which only an unconfined task can */
    GRID_CHANGED_ALL = 63
};

struct grid_syscall {
    long number;
    long arguments[6];
};

/* Makes the call untrapped. A failure is a negative errno. */
long grid_syscall_make(const struct grid_syscall *call);

/* Comes before the allow-list, which forbids more filters, and whose refusals it notes. */
enum grid_status grid_intercept(const struct grid_launch *launch, struct grid_denials *refused);

/* False if nothing can have been written to the standard output or error since it was last asked.
 */
bool grid_may_have_printed(void);

/* The grid_change bits since they were last cleared. */
extern _Atomic unsigned grid_changes;

/* syscall_stubs.c. These run in a signal handler, and give a negative errno on failure. */

/* The launch is borrowed for good. */
void grid_stand_in_init(const struct grid_launch *launch);

/* For a call that the allow-list has refused. */
long grid_stand_in_refused(const struct grid_syscall *call);

/* These take the result of the real call. */
long grid_stand_in_open(const char *path, long flags, long result);
long grid_stand_in_affinity(uint8_t *mask, long size);
