/* The node's log: one line an event on stderr, whatever text it quotes. */
#pragma once

#include "status.h"

enum grid_log_level { GRID_LOG_ERROR, GRID_LOG_WARN, GRID_LOG_INFO, GRID_LOG_DEBUG };

/* Takes "error", "warn", "info" or "debug". */
enum grid_status grid_log_set_level(const char *name);

void grid_log(enum grid_log_level level, const char *format, ...) GRID_PRINTF(2, 3);
