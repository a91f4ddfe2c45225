/* Bulletins, and the sessions that listen to them or to invalidations. */
#pragma once

#include "router.h"

grid_handler grid_handle_send, grid_handle_listen, grid_handle_poll;

/* Each turn of the loop: answers the polls that now have news, so that a burst shares a reply. */
void grid_listeners_step(struct grid_node *node);

/* Its requests have ended already. */
void grid_listeners_drop(struct grid_session *session);
