/* Packs: a client's consecutive gets, or puts, in one frame. Each is served by the code that would
 * serve it alone. A pack only lets them share frames: with the client, and with each key's owner.
 *
 * A pack takes requests from its front for as long as that is simple. The rest are routed singly.
 */
#pragma once

#include "caching.h"

/* For a PACK and a PUT_PACK. A failure is the connection's. */
grid_handler grid_handle_pack;

/* Serves this node's part of a pack that another node has split. `outer` is the packet that it
 * came in. */
enum grid_status grid_pack_serve_part(struct grid_incoming *incoming,
                                      const struct grid_packet *outer);
