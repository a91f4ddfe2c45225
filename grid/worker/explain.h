/* Turning a crash's frames into functions, files and lines. */
#pragma once

#include <stddef.h>

/* Prints a line to `out_fd` for each frame. The offsets are hex text. */
void grid_explain(int module_fd, char *const *offsets, size_t count, int out_fd);
