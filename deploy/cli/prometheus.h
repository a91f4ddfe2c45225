/* The cluster's figures as Prometheus reads them. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

void cli_prometheus_write(const json_t *nodes, struct grid_buffer *out);

/* Fails, saying why, unless there is a coordinator that can write and a node that serves. */
enum grid_status cli_check_health(const json_t *nodes);
