/* Where an argument or result is encoded to. It keeps to a limit, aligns the elements of arrays,
 * and can refer to large buffers, so that they are copied only once, to where they are going. */
#pragma once

#include <sys/uio.h>

#include "cbor.h"

/* The most that is ever encoded, and of that, the most that is not referred to. They bound the work
 * on a small value that holds the same part many times over. */
#define GRID_ENCODED_MAX ((size_t)1 << 40)
#define GRID_COPIED_MAX ((size_t)4 << 30)

enum { GRID_REFERRED_MIN = 64 << 10 };

struct grid_encoder {
    struct grid_buffer *out;
    const char *what; /* names it in a message */
    size_t limit;     /* on one argument or result */

    bool refers;         /* to buffers of GRID_REFERRED_MIN or more, which must outlast it */
    bool aligns_numbers; /* f64s and the like go as an `array`, which only level 2 can read */
    bool lists_ndarrays; /* those in a value go as nested lists, which any level can read */

    /* The stack that a task has returned from, in which nothing of its result may lie. */
    struct {
        uintptr_t end, size;
    } vacated;

    size_t origin, item_count; /* of this argument or result */
    struct grid_buffer references;
    size_t referred_size;
};

/* Needed only by one that refers. It leaves `out` alone. */
static inline void grid_encoder_fini(struct grid_encoder *encoder)
{
    grid_buffer_fini(&encoder->references);
}

/* Of all that is in `out`, and all that it refers to. */
static inline size_t grid_encoder_size(const struct grid_encoder *encoder)
{
    return grid_buffer_size(encoder->out) + encoder->referred_size;
}

/* What is put from here on is the next argument or result. */
static inline void grid_encoder_begin(struct grid_encoder *encoder)
{
    encoder->origin = grid_encoder_size(encoder);
    encoder->item_count = 0;
}

/* Whether it would still be within its limits with `size` more bytes. */
enum grid_status grid_encoder_check(const struct grid_encoder *encoder, size_t size);

/* The slow half of grid_encoder_reserve. */
enum grid_status grid_encoder_grow(struct grid_encoder *encoder, size_t size);

/* Gives room for `size` bytes and two heads, to be written with grid_cbor_write_*. The limit is
 * checked only when `out` must grow, so end with grid_encoder_check. */
static inline enum grid_status grid_encoder_reserve(struct grid_encoder *encoder, size_t size,
                                                    uint8_t **at)
{
    const struct grid_buffer *out = encoder->out;
    size_t left = out->capacity - out->end;
    if (__builtin_expect(size >= left || left - size <= GRID_CBOR_SLACK, false))
        GRID_TRY(grid_encoder_grow(encoder, size));
    *at = out->memory + out->end;
    return GRID_OK;
}

/* Keeps what was written before `at`. */
static inline enum grid_status grid_encoder_commit(struct grid_encoder *encoder, const uint8_t *at)
{
    encoder->out->end = (size_t)(at - encoder->out->memory);
    return GRID_OK;
}

__attribute__((always_inline)) static inline enum grid_status
grid_encoder_put_text(struct grid_encoder *encoder, struct grid_bytes text)
{
    uint8_t *at;
    GRID_TRY(grid_encoder_reserve(encoder, text.size, &at));
    at = grid_cbor_write_head(at, GRID_MAJOR_TEXT, text.size);
    return grid_encoder_commit(encoder, grid_short_copy(at, text));
}

/* Begins an array or object that has `depth` others round it. */
enum grid_status grid_encoder_put_list(struct grid_encoder *encoder, enum grid_major major,
                                       size_t count, int depth);

enum grid_status grid_encoder_put_bytes(struct grid_encoder *encoder, struct grid_bytes bytes);
enum grid_status grid_encoder_put_ndarray(struct grid_encoder *encoder,
                                          const struct grid_ndarray *array);

static inline bool grid_encoder_is_gone(const struct grid_encoder *encoder, const void *pointer)
{
    return encoder->vacated.end - (uintptr_t)pointer < encoder->vacated.size;
}

enum grid_status grid_encoder_fail_gone(void);

/* What it has made, in order: its own bytes at the even places, and between them the buffers that
 * it refers to. A piece may be empty, and lasts until more is put. */
size_t grid_encoder_piece_count(const struct grid_encoder *encoder);
struct iovec grid_encoder_piece(const struct grid_encoder *encoder, size_t place);

/* Copies all the pieces, which take grid_encoder_size bytes. */
void grid_encoder_gather(const struct grid_encoder *encoder, void *to);
