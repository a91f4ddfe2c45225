/* Uploads: a module, a data set or a backup that a client sends in pieces, one request each.
 * This finds the upload that a piece belongs to, writes the pieces in order off the loop, and drops
 * an upload whose session ends before it is whole. A sink does what is particular to each use. */
#pragma once

#include "blobs.h"

/* It lies inside the sink's own state, and starts zeroed. */
struct grid_upload {
    struct grid_list link; /* among its session's, while more pieces may come */
    const struct grid_upload_sink *sink;
    struct grid_blobs *blobs;
    struct grid_background *thread; /* the blobs' own, unless `open` sets another */
    struct grid_hasher *hasher;     /* if `open` sets one, it gets each piece before `write` does */
    const struct grid_buffer *answer; /* to each piece but the last, if `open` sets one */
    uint64_t id, received;
    size_t request_count;        /* that are open */
    struct grid_outcome failure; /* the thread's; after one, nothing more is written */
    struct grid_request request; /* the last */
    struct grid_fetch_waiter replicating;
    struct grid_change change; /* the sink sets it before grid_upload_record */
};

struct grid_upload_sink {
    /* Makes the state for a first piece, in a session that has `open_count` such uploads. */
    enum grid_status (*open)(struct grid_incoming *incoming, size_t open_count,
                             struct grid_upload **made);
    /* On the thread. An empty piece is the last. */
    enum grid_status (*write)(struct grid_upload *upload, struct grid_bytes piece);
    /* Back on the loop after the last piece. It must lead to grid_upload_conclude. */
    void (*on_written)(struct grid_upload *upload, enum grid_status status);
    void (*destroy)(struct grid_upload *upload);

    enum grid_status interrupted_status; /* for a piece that continues no upload */
    const char *interrupted_message;
    bool is_writer; /* its last request counts in blobs->writer_count */
};

void grid_uploads_init(struct grid_blobs *blobs);

/* The session's upload with this id. */
enum grid_status grid_upload_find(struct grid_blobs *blobs, const struct grid_session *session,
                                  const struct grid_upload_sink *sink, uint64_t id,
                                  struct grid_upload **found);

/* The same if it has got as far as `offset`, or at offset zero a new one. */
enum grid_status grid_upload_reach(struct grid_blobs *blobs, struct grid_incoming *incoming,
                                   const struct grid_upload_sink *sink, uint64_t id,
                                   uint64_t offset, struct grid_upload **found);

/* Has the piece written, and the request answered then. Returns what its handler should. */
enum grid_status grid_upload_add(struct grid_upload *upload, struct grid_incoming *incoming,
                                 struct grid_bytes bytes);

/* Copies these blobs to the standbys, and then makes the change, whose on_done gets any failure. */
void grid_upload_record(struct grid_upload *upload, struct grid_bytes hashes);

/* Answers the last request, and destroys the upload. */
void grid_upload_conclude(struct grid_upload *upload, enum grid_status status,
                          const struct grid_buffer *report);

/* Takes no more pieces, and destroys it once no request is open. */
void grid_upload_close(struct grid_upload *upload);
