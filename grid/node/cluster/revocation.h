/* Whether this node may go on running work. It may not if it is revoked, or if it could have missed
 * a revocation by being cut off or suspended. */
#pragma once

#include "cluster.h"

void grid_revocation_init(struct grid_cluster *cluster);

/* Fails once it has been cut off for so long that it might have missed a revocation. */
enum grid_status grid_cluster_check_trust(const struct grid_cluster *cluster);

/* Call before it acts on anything. If the node has been suspended, it holds all work from here on,
 * until it has asked the coordinator what it missed. */
void grid_revocation_note_awake(struct grid_cluster *cluster);

/* The node that it follows has refused its credential. */
void grid_revocation_note_denial(struct grid_cluster *cluster, const struct grid_identity *source);

/* After a change of the registry. */
void grid_revocation_review(struct grid_cluster *cluster);

/* Each turn of the loop, before the slots are filled. Fails if it is revoked and must stop. */
enum grid_status grid_revocation_step(struct grid_cluster *cluster);
