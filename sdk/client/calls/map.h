/* The inside of a map, which map.c and chunks.c share. Items are numbered from 0 as they are put.
 * Every function here is called with the client's lock held. */
#pragma once

#include "internal.h"

#include <grid/binding.h>

/* Consecutive items that have been answered together, and are not all taken. */
struct grid_run {
    struct grid_heap_entry entry; /* its key is the index of the next to be taken */
    size_t count, input_size;     /* of those that are left */
    struct grid_future *future;   /* which holds their outcome, and finishes after their output */
    struct grid_cursor results;   /* within that, if it is a list of results */
    struct grid_chunk *chunk;     /* that it is part of, if that request's reply is the outcome */
};

/* Consecutive items that share a request: a CHUNK, or for one that travels alone a CALL. */
struct grid_chunk {
    struct grid_list link;
    struct grid_map *map;
    struct grid_future *future;
    struct grid_buffer inputs; /* a list, until it is written into the request */
    uint64_t first;            /* the index of its first item */
    size_t count;
    size_t oldest;                       /* the place of the first that is unanswered, or `count` */
    size_t unanswered_count, input_size; /* the second is of those */
    uint8_t answered[GRID_CHUNK_MAX / 8];
    struct grid_run rest; /* for those that only its reply answers */
};

struct grid_map {
    struct grid_client *client;
    struct grid_future *stream;
    struct grid_future *news; /* is no request: it finishes whenever items have been answered */
    struct grid_call_options options;
    struct grid_ref *refs[GRID_ARGUMENT_MAX]; /* the options', each with a use */
    struct grid_task_info task;
    struct grid_buffer arguments; /* in which an item is encoded */
    uint64_t floor; /* so many items may run whatever their size, to keep every slot busy */

    struct grid_list running, held; /* chunks, in order; the second has those yet to be started */
    struct grid_chunk *open;        /* the last of them, while more items can join it */
    struct grid_heap runs;

    /* Counts since the start: taken <= answered <= started <= put. */
    uint64_t taken, answered, started, put;
    uint64_t start_limit;   /* how many may have started, as it was last worked out */
    size_t input_size;      /* of the items not yet taken */
    size_t result_size;     /* of the runs */
    size_t expected_result; /* the largest of the recent ones */
    bool is_paused;
    _Atomic bool is_full; /* read without the lock */
};

/* What a run's future counts for until it is taken. An object waits on its node. */
static inline size_t grid_map_result_size(const struct grid_future *future)
{
    return grid_buffer_size(&future->bytes) + grid_future_object_size(future);
}

/* map.c */

/* After items have been answered: starts what now fits, and tells whoever waits. */
void grid_map_note_answers(struct grid_map *map);

/* chunks.c */

/* These three give the map its next item. The first is for a small input with nothing more to say,
 * and the second for any other. The third is for an item that has failed without a request. */
enum grid_status grid_chunks_add_input(struct grid_map *map, struct grid_bytes input);
enum grid_status grid_chunks_add_call(struct grid_map *map, struct grid_packet *call,
                                      struct grid_ref *const *refs);
enum grid_status grid_chunks_add_failure(struct grid_map *map, enum grid_status status,
                                         struct grid_bytes message);

/* Starts the held items up to the map's start_limit. Returns whether there were any. */
bool grid_chunks_start(struct grid_map *map);

/* Has a run go on past `count` items. Returns whether that was the end of it, and it is gone. */
bool grid_run_advance(struct grid_map *map, struct grid_run *run, size_t count);

/* Frees the map's chunks and runs, and cancels its stream. This may release the lock. */
void grid_chunks_close(struct grid_map *map);
