/* What a module needs that a process can get only as it starts: the size of its stacks, and another
 * malloc, such as tcmalloc or jemalloc, which must serve libc too as it does in a plain program. */
#pragma once

#include "loaded_module.h"

extern char **grid_program_arguments;

/* Starts the program again with the same arguments. It returns only if there is no need, or on
 * failure. */
enum grid_status grid_restart_for(const struct grid_loaded_module *loaded);
