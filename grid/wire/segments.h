/* A worker's or local client's side of shared memory: asking the node for segments, and mapping
 * them. Any thread may call these.
 *
 * A fresh page costs a fault, which takes longer than copying into it. So a mapping is kept for a
 * while after its use, and the node hands a writer the same segment for its next object. */
#pragma once

#include <pthread.h>

#include "descriptors.h"

struct grid_mapping {
    uint8_t *memory; /* NULL if there is none */
    size_t capacity;
    uint64_t segment;
    bool is_writable;
    uint64_t readers;   /* what is written there is for these alone: any number that names them */
    size_t dirty_size;  /* past this it holds only zeros */
    uint64_t unused_ms; /* since when it has been kept */
};

struct grid_segments {
    pthread_mutex_t lock;
    int fd;                                      /* the descriptor socket, or -1 */
    int timeout_ms;                              /* after which it closes that socket; or -1 */
    struct grid_mapping kept[GRID_MAPPINGS_MAX]; /* the least recently used first */
    size_t kept_count;
};

/* Makes an object of the pieces. The request has its flags, number and session set, and gets the
 * reference. It fails with GRID_ERR_UNREACHABLE if the socket does. */
enum grid_status grid_segments_write(struct grid_segments *segments,
                                     struct grid_descriptor_request *request, uint64_t readers,
                                     struct grid_pieces pieces, struct grid_mapping *mapping);

/* Maps a call's input for reading, once the node has it. */
enum grid_status grid_segments_map_input(struct grid_segments *segments,
                                         const struct grid_input_reference *input,
                                         struct grid_mapping *mapping);

/* Maps an object so that a page which is written to becomes a private copy. */
enum grid_status grid_segments_map_private(struct grid_segments *segments,
                                           const struct grid_reference *reference,
                                           struct grid_mapping *mapping);

enum grid_status grid_segments_return(struct grid_segments *segments,
                                      const struct grid_reference *reference, uint64_t entry);

/* -1 on failure. */
int grid_segments_open_data_set(struct grid_segments *segments, const struct grid_hash *hash);

/* Both leave *mapping empty, and do nothing if it is. */
void grid_segments_keep(struct grid_segments *segments, struct grid_mapping *mapping);
void grid_mapping_close(struct grid_mapping *mapping);

/* A kept mapping holds on to memory that the node may have freed. This unmaps those that have long
 * been unused, and any past `size_max` bytes. Returns when to call it again, or GRID_NEVER. */
uint64_t grid_segments_trim(struct grid_segments *segments, uint64_t size_max);
