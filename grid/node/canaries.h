/* Canaries. Each node counts how the builds fare in its workers, and tells the coordinator with its
 * heartbeat, or at once after a mishap. The coordinator then promotes or withdraws. */
#pragma once

#include "node.h"
#include "service/verdict.h"

void grid_canaries_init(struct grid_node *node);

/* Each turn of the loop. */
void grid_canaries_step(struct grid_node *node);

/* After a change of the registry, or of a member's scores. */
void grid_canaries_review(struct grid_node *node);

/* The build that a new piece of work for this task goes to: the active one, or at times the canary.
 */
const struct grid_build *grid_canaries_choose(struct grid_node *node,
                                              const struct grid_build *active,
                                              struct grid_bytes task);

/* Appends this node's scores of the builds that are being compared. */
void grid_canaries_list_scores(const struct grid_node *node, struct grid_buffer *scores);
