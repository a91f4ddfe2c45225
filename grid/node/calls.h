/* Calls and maps: from a request to the executor, and its results and output back. */
#pragma once

#include "router.h"

grid_handler grid_handle_call, grid_handle_map, grid_handle_describe;

/* What a task's name means to this session. Both are borrowed, as from grid_images_resolve. */
enum grid_status grid_calls_resolve(struct grid_session *session, struct grid_bytes name,
                                    struct grid_pool **pool,
                                    const struct grid_manifest_task **task);

/* An empty claim passes. */
enum grid_status grid_calls_check_signature(struct grid_bytes claimed, const struct grid_pool *pool,
                                            const struct grid_manifest_task *task);

/* Frees what was kept for reuse. */
void grid_calls_trim(struct grid_node *node);
