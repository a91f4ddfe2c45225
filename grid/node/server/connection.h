/* One accepted socket: its handshake, its greeting, and moving bytes to and from its session. */
#pragma once

#include "session.h"
#include "wire/channel.h"

/* A request that is being discarded. */
struct grid_refusal {
    size_t size; /* that is still to come */
    enum grid_packet_type type;
    struct grid_envelope envelope;
};

struct grid_connection {
    struct grid_list link;
    struct grid_server *server;
    struct grid_channel channel;
    struct grid_poller *poller;
    struct grid_buffer inbox;
    struct grid_buffer unpacked;   /* frames that come before those of the inbox */
    struct grid_session *session;  /* NULL before the greeting */
    struct grid_session *reserved; /* for a worker's socket, the session that it will greet */
    uint64_t opened_ms;
    uint64_t addresses_version; /* that it has been told */
    bool heard, spoke;          /* since the last sweep */
    bool is_own;                /* the other end is this node too */
    unsigned silent_sweeps;
    struct grid_charge read_charge, inbox_charge;

    /* admission.c */
    size_t admitted_size; /* of the inbox, while its first request is large */
    struct grid_list waiting_link;
    struct grid_refusal refusal;
};

/* Takes the socket. With no `tls` it is from the node's owner. */
void grid_connection_accept(struct grid_server *server, int fd, SSL_CTX *tls);

/* The same for one from this node itself. */
void grid_connection_accept_own(struct grid_server *server, int fd);

/* The same for a worker's socket, which can only be this session's. */
enum grid_status grid_connection_adopt(struct grid_session *session, int fd);

/* Writes what the session has not sent yet. It may close the connection, but not the session. */
void grid_connection_flush(struct grid_connection *connection);

/* Tells a client over TCP where else it could connect, unless it knows. */
void grid_connection_tell_addresses(struct grid_connection *connection);

/* Takes up the requests that came while the node held all work. */
void grid_connections_resume(struct grid_server *server);

/* Takes up the first that waits for room. Returns whether it has stopped waiting. */
bool grid_connections_admit(struct grid_server *server);

/* Closes and frees it, first sending the last error as a GOODBYE unless `status` is GRID_OK. */
void grid_connection_close(struct grid_connection *connection, enum grid_status status);

/* Once a second: closes those that never greet, and frees the buffers of the quiet. */
void grid_connections_sweep(struct grid_server *server, uint64_t now_ms);
