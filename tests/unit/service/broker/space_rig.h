/* Requests to one space of the rig's broker. */
#pragma once

#include "broker_rig.h"

#include <grid/space.h>

#include "wire/value.h"

#define SPACE grid_bytes_text("s")

/* Valid until the next call. */
struct grid_bytes encode(struct grid_value value);

struct grid_cursor write_many(size_t client, struct grid_value value, size_t count,
                              struct grid_packet packet, bool resend);

/* Writes so many volatile copies. */
void fill(struct grid_value value, size_t count);

struct grid_cursor find(size_t client, enum grid_find_mode mode, struct grid_value pattern,
                        uint64_t wait_ms);
size_t count_ticks_to_reply(void);

/* Whether a tick would find a taker or a search to serve. */
static inline bool has_work_left(void)
{
    return !grid_list_empty(&f.broker->dirty_queues) || !grid_list_empty(&f.broker->spaces.dirty);
}
