/* Shutting the process in, before any of a module's code runs. It must still have one thread,
 * since Landlock binds only the caller and the threads that it starts later.
 *
 * Both layers are needed. Landlock decides which files can be opened; seccomp closes the other
 * ways out, such as sockets, signals, chmod and new processes. */
#pragma once

#include "ring/launch.h"

/* Data sets, limits, scratch folder, and unless launch->no_sandbox the two layers. */
enum grid_status grid_confine(const struct grid_launch *launch);

/* Gives every thread's stack this size, which takes starting the program again with the same
 * arguments. It returns only if the size is zero or already so, or on failure. */
enum grid_status grid_confine_stack(uint64_t size);
extern char **grid_program_arguments;

/* Handles the calls that the filter traps. */
void grid_stand_in(const char *scratch);

/* The layers alone. */
enum grid_status grid_confine_files(const struct grid_launch *launch);
enum grid_status grid_confine_calls(bool network);
