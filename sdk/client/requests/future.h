/* What requests.c needs of future.c, beyond internal.h. Each is called with the lock held. */
#pragma once

#include "internal.h"

/* What it counts for against the node's limit on unfinished requests. */
size_t grid_future_cost(const struct grid_future *future);

/* Takes it out of the queued or the sent. */
void grid_future_unlist(struct grid_future *future);

/* Answers it, and any parts that have joined it. */
void grid_future_conclude(struct grid_future *future, enum grid_status status,
                          struct grid_bytes body);
void grid_future_answer_unknown(struct grid_future *future, const char *cause);

/* For one that will not be sent now. Its outcome is unknown if an earlier sending may have run. */
void grid_future_answer_unsent(struct grid_future *future, enum grid_status status,
                               const char *text);
void grid_future_answer_cancelled(struct grid_future *future);
