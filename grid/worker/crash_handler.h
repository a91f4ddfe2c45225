/* Recording a crash in the moment before the process dies of it. */
#pragma once

#include "ring/crash.h"

/* From now on a fatal signal or a call to exit() fills in `crash`, with the frames that lie in the
 * module loaded from `path` or in a library that it carries. Then `on_crash` runs, unless it is
 * NULL, and the process ends as it would have. Call this before confinement, which would keep the
 * unwinder from loading. */
void grid_trap_set(struct grid_crash *crash, const char *path,
                   void (*on_crash)(const siginfo_t *end));

/* An access that is not permitted is tried again, and is no crash, if this returns true. */
void grid_trap_set_repair(bool (*repair)(const void *address));

/* The process is about to exit on purpose. */
void grid_trap_clear(void);
