/* Running one task in the foreground, unconfined and with no node, for a debugger. */
#pragma once

#include <stddef.h>

/* The words are MODULE.so TASK [ARG...]. Prints and exits as grid call does. */
int grid_run_local(char **words, size_t count);
