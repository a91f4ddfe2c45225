/* Bulletins, and the sessions that listen to them or to invalidations. */
#pragma once

#include "router.h"

grid_handler grid_handle_send, grid_handle_listen, grid_handle_poll, grid_handle_tap;

/* Each turn of the loop: answers the polls that now have news, so that a burst shares a reply. */
void grid_listeners_step(struct grid_node *node);

/* Its requests have ended already. */
void grid_listeners_drop(struct grid_session *session);

/* Tells those who have been waiting for the taps that they are listening. */
void grid_listeners_open_ready(struct grid_node *node);

/* taps.c */

void grid_taps_init(struct grid_node *node);
void grid_taps_greet(struct grid_node *node);
void grid_taps_stop(struct grid_node *node);

void grid_taps_review(struct grid_node *node);
void grid_taps_note_peer(struct grid_peer *peer);
void grid_taps_note_gone(struct grid_peer *peer);

/* This node has been out of touch for so long that others may have come and gone unheard. */
void grid_taps_note_absence(struct grid_node *node);

/* One has come or gone. */
void grid_taps_note_listener(struct grid_node *node, uint64_t kind);

/* Whether every peer is being heard, or has been tried. */
bool grid_taps_are_ready(const struct grid_node *node, uint64_t kind);

/* Whether no invalidation that is over a second old can be missing. */
bool grid_taps_are_fresh(const struct grid_node *node);
