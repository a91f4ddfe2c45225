/* Serving requests for the keys that this node owns, and announcing what they change. */
#pragma once

#include "caching.h"

/* Serves a request for one key, whether it came alone or in a pack, and appends its reply to the
 * report. A miss has no message. A write that was held may have no session any more. */
enum grid_status grid_caching_serve(struct grid_incoming *incoming, unsigned slot);

/* This node's part of a channel. */
enum grid_status grid_caching_clear(struct grid_caching *caching, struct grid_bytes channel);
