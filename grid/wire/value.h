/* Values as trees, to and from CBOR in which every array and object has its count. */
#pragma once

#include <grid/value.h>

#include "encoder.h"

/* The most items and fields in one value, at all depths. An ndarray counts as one. */
#define GRID_VALUE_ITEMS_MAX ((size_t)64 << 20)

/* Encoding (value.c) */

enum grid_status grid_encoder_put_value(struct grid_encoder *encoder, struct grid_value value);

/* Fails if it has added more than `limit` bytes. `what` names it in a message. */
enum grid_status grid_value_encode(struct grid_buffer *out, struct grid_value value,
                                   const char *what, size_t limit);

/* The same with each ndarray as nested lists, so that a template can match its elements and every
 * release can store it. */
enum grid_status grid_tuple_encode(struct grid_buffer *out, struct grid_value value,
                                   const char *what, size_t limit);

/* Decoding (value_decode.c). The bytes must not change meanwhile. */

enum grid_ndarray_use {
    GRID_NDARRAYS_COPIED,
    GRID_NDARRAYS_IN_PLACE, /* those that are aligned, so the bytes must outlast the value */
    GRID_NDARRAYS_AS_LISTS,
    GRID_NDARRAYS_REFUSED
};

/* The tree and its texts, each followed by a zero, replace what `memory` held. The value points to
 * the start of that, if it points to anything. */
enum grid_status grid_value_read(struct grid_cursor *cursor, enum grid_ndarray_use use,
                                 struct grid_buffer *memory, struct grid_value *value);

/* For bytes that are one value. The first copies ndarrays, and the second refuses them. */
enum grid_status grid_value_decode(struct grid_bytes bytes, struct grid_buffer *memory,
                                   struct grid_value *value);
enum grid_status grid_tuple_decode(struct grid_bytes bytes, struct grid_buffer *memory,
                                   struct grid_value *value);

/* Replaces a value with one in `memory` that has nested lists for its ndarrays. */
enum grid_status grid_value_relist(struct grid_value *value, struct grid_buffer *memory);

/* Copies an ndarray to among a tree's texts, where it takes so many bytes at most. */
size_t grid_value_ndarray_room(const struct grid_ndarray *array, bool with_elements);
const struct grid_ndarray *grid_value_place_ndarray(char **room, const struct grid_ndarray *array,
                                                    bool with_elements);

/* Failures (value.c) */

enum grid_status grid_value_fail_deep(void);
enum grid_status grid_value_fail_many(void);
enum grid_status grid_value_fail_malformed(void);
enum grid_status grid_value_fail_nameless(void);

/* Whether a user's value may be sent, or with NULL any arguments: not if it is missing or freed,
 * nor after a bad read. libgrid sets the function once the program has built or read a value. */
typedef enum grid_status grid_value_vetting(const struct grid_value *value);
extern grid_value_vetting *_Atomic grid_value_vetter;

static inline enum grid_status grid_value_vet(const struct grid_value *value)
{
    grid_value_vetting *vet = grid_value_vetter;
    return vet ? vet(value) : GRID_OK;
}

/* The way from a value down to a part of it, or to one that it lacks. */
struct grid_value_path {
    struct {
        const char *name; /* or NULL, in an array */
        size_t place;
    } steps[GRID_VALUE_DEPTH_MAX + 1];
    size_t depth;
};

static inline void grid_value_path_enter(struct grid_value_path *path, struct grid_value list,
                                         size_t place)
{
    path->steps[path->depth].name =
        list.kind == GRID_VALUE_OBJECT ? list.as.items[place].name : NULL;
    path->steps[path->depth++].place = place;
}

/* As in: the field "legs[2].rate". The path must have a step. */
void grid_value_path_print(struct grid_buffer *out, const struct grid_value_path *path);
