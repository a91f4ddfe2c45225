/* From a packet to the handler that a higher layer has registered for it. */
#pragma once

#include "session.h"

/* A packet as its handler sees it. */
struct grid_incoming {
    struct grid_session *session;
    void *layer; /* as in the handler's route */
    struct grid_packet packet;
    struct grid_frame frame;    /* which the packet points into */
    struct grid_buffer *report; /* empty at first */
    uint64_t salt;              /* of a cache key */
};

/* What holding on to it counts for against the session's limit. Never more than libgrid counts. */
static inline size_t grid_incoming_cost(const struct grid_incoming *incoming)
{
    return incoming->frame.body.size + GRID_REQUEST_OVERHEAD - 64;
}

/* Opens a request for a handler that replies later. */
static inline void grid_incoming_defer(const struct grid_incoming *incoming,
                                       struct grid_request *request)
{
    grid_request_open(request, incoming->session, incoming->packet.envelope.sequence);
}

/* Takes a frame of the ordered lane. A failure here is the connection's, and a request's own
 * failure is only its reply. */
enum grid_status grid_route(struct grid_session *session, struct grid_frame frame);

/* In its place, for a request that has not been kept: replies with the last error. */
enum grid_status grid_route_refuse(struct grid_session *session, enum grid_packet_type type,
                                   const struct grid_envelope *envelope, enum grid_status status);

/* As grid_route, for a packet of the control lane that a layer handles. */
enum grid_status grid_route_control(struct grid_session *session, const struct grid_packet *packet);

/* For the handler of server->bind: checks the request, and passes it to its own handler. */
enum grid_status grid_route_request(struct grid_incoming *incoming);

/* Serves a request that has been held back, or with a failure replies with that. */
void grid_route_again(struct grid_session *session, struct grid_frame frame,
                      enum grid_status status);
