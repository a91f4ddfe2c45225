/* One connection, with or without TLS, for a client and a node alike. It never blocks.
 *
 * It carries two lanes. Control frames travel whole. The ordered lane is a stream of frames, cut
 * into slices with no regard for where they end, so a control frame waits behind one slice and not
 * behind a large body. Many frames share a TLS record, and many records a write. */
#pragma once

#include <openssl/types.h>

#include "packet.h"

struct grid_channel {
    int fd;
    SSL *tls;
    struct grid_buffer incoming; /* read and decrypted, not yet taken */
    struct grid_buffer outgoing; /* framed, not yet encrypted */
    struct grid_buffer unsent;   /* encrypted, not yet written */
    size_t read_size;
    bool may_receive; /* TLS gets one recv() a read, which spares a failing one */
    bool is_confined; /* its owner sets it in a task, whose sandbox refuses sendmsg() */
    bool ended;
    int error;
};

/* Takes the socket, even on failure. `context` is NULL for no TLS. The channel must not move. */
enum grid_status grid_channel_init(struct grid_channel *channel, int fd, SSL_CTX *context);
void grid_channel_fini(struct grid_channel *channel);

/* Whether the TLS handshake, if there is one, is over. Reads and writes move it along. */
bool grid_channel_ready(const struct grid_channel *channel);

/* Reads what has arrived. It fails with GRID_ERR_UNREACHABLE once the connection is gone, and with
 * GRID_ERR_DENIED if either side rejects the other's certificate. Frames that came before a
 * failure can still be taken. */
enum grid_status grid_channel_read(struct grid_channel *channel);

/* Takes the next control frame, and moves the slices before it to `ordered`. Returns
 * GRID_ERR_PENDING when there is none. */
enum grid_status grid_channel_take(struct grid_channel *channel, struct grid_buffer *ordered,
                                   struct grid_frame *control);

/* The same for one frame, which may be a slice. */
enum grid_status grid_channel_take_one(struct grid_channel *channel, struct grid_buffer *ordered,
                                       struct grid_frame *frame);

/* Queues a control packet for the next write. */
void grid_channel_send(struct grid_channel *channel, const struct grid_packet *packet);

/* Writes what is queued and then as much of `ordered` as the socket takes. Sets *taken to how
 * much of it the channel is now responsible for. */
enum grid_status grid_channel_write(struct grid_channel *channel, struct grid_bytes ordered,
                                    size_t *taken);

/* Whether the last write left bytes that wait for the socket to be writable. */
bool grid_channel_blocked(const struct grid_channel *channel);

/* Whether all that was written has reached the other machine, so that closing loses none of it. */
bool grid_channel_delivered(const struct grid_channel *channel);

/* Has TLS keep its buffers between records. Freeing one that large makes malloc tidy its small
 * blocks too, which slows a program that allocates much. */
void grid_channel_keep_buffers(struct grid_channel *channel);

/* Gives back the memory of empty buffers. */
void grid_channel_trim(struct grid_channel *channel);
