/* Objects as they cross the wire: references to them, and how their bytes are laid out.
 *
 * An object holds one encoded value. Before it come the bytes 0xff that align its elements, and
 * after it a zero. A call's input has *places* at which an object can stand: place 0 is the whole
 * input, and place N is the Nth argument of a function, for which the input then has a null. */
#pragma once

#include "base/buffer.h"

enum {
    GRID_OBJECT_MIN = 256 << 10, /* a smaller value is quicker to copy than to share */
    GRID_OBJECT_ALIGNMENT = 64,
    GRID_OBJECT_PIECE_SIZE = 1 << 20, /* the most that one request reads or writes */
    GRID_PLACE_COUNT = 1 + GRID_ARGUMENT_MAX
};

/* These structs are sent as raw bytes. */

/* The key is random, so knowing it is what allows reading the object. */
struct grid_reference {
    uint64_t key[2];
    uint64_t size;
    uint64_t node; /* the instance of the node to ask for it */
};

struct grid_input_reference {
    struct grid_reference reference;
    uint64_t place;
    uint64_t segment; /* between a node and its worker: the shared memory that it lies in */
};

/* A hold on a result is numbered as its request is. This is the number for an item of a chunk. */
static inline uint64_t grid_item_hold(uint64_t sequence, uint64_t place)
{
    return 1ULL << 63 | sequence << 16 | place;
}

static inline bool grid_references_match(const struct grid_reference *a,
                                         const struct grid_reference *b)
{
    return a->key[0] == b->key[0] && a->key[1] == b->key[1] && a->size == b->size;
}

enum grid_status grid_reference_read(struct grid_bytes bytes, struct grid_reference *reference);

/* A value to be made an object, without being joined first. The first piece has its head. */
struct grid_pieces {
    const struct grid_bytes *items;
    size_t count;
};

/* The size of that value, and of that object. */
uint64_t grid_pieces_size(struct grid_pieces pieces);
uint64_t grid_pieces_object_size(struct grid_pieces pieces);

/* Copies `size` bytes of that object, from `offset` on. */
void grid_pieces_copy(struct grid_pieces pieces, uint64_t offset, size_t size, uint8_t *to);

/* The value in an object's bytes. */
enum grid_status grid_object_value(struct grid_bytes object, struct grid_bytes *value);

/* Appends an input with the value of each place put in. A place with NULL for data has none. */
enum grid_status grid_input_splice(struct grid_buffer *out, struct grid_bytes input,
                                   const struct grid_bytes values[GRID_PLACE_COUNT]);

/* In a worker's ring an input ends in its references, and a byte that counts them. This takes those
 * off, and returns their number. */
size_t grid_input_split(struct grid_bytes *input,
                        struct grid_input_reference references[GRID_PLACE_COUNT]);
