/* A value that is encoded by itself, as in an object. Unlike a plain argument or result it says
 * what it is: f64s and the like are ndarrays there, and a bytes task's result is a byte string. */
#pragma once

#include "ndarray.h"
#include "reference.h"
#include "scalar.h"

/* Besides a grid_type, as the type of a result. Zero is for a type that is not known. */
enum { GRID_OF_BYTES_TASK = 1 };

static inline int grid_result_type_of(const char *signature)
{
    return signature[0] ? signature[0] : GRID_OF_BYTES_TASK;
}

/* Encoding */

/* A value that has yet to be encoded, and what becomes of it if it is large. */
struct grid_source {
    enum grid_type type;
    const void *value;

    /* Begins an argument or result, and puts the value. With NULL, that is a grid_scalar. */
    enum grid_status (*put)(struct grid_encoder *encoder, const struct grid_source *source);

    /* Makes an object of the pieces, or declines to with GRID_ERR_EMPTY. */
    enum grid_status (*share)(struct grid_pieces pieces, const struct grid_source *source);
    void *context;
};

/* Has it shared, whatever its size. The encoder's output is left as it was. */
enum grid_status grid_source_share(struct grid_encoder *encoder, const struct grid_source *source);

/* Has it shared if it is large. Otherwise it is added to the encoder's output, as a plain argument
 * or result. The encoder must refer to nothing yet, and is left so. */
enum grid_status grid_source_encode(struct grid_encoder *encoder, const struct grid_source *source,
                                    bool *is_shared);

/* Bytes, as two pieces. It must not move while they are used. */
struct grid_encoded_bytes {
    uint8_t head[GRID_NDARRAY_HEAD_MAX];
    struct grid_bytes items[2];
};
struct grid_pieces grid_encode_bytes(struct grid_encoded_bytes *room, struct grid_bytes bytes);

/* The same for a plain result of this type. */
enum grid_status grid_encode_result(struct grid_encoded_bytes *room, int type,
                                    struct grid_bytes result, struct grid_pieces *pieces);

/* Decoding. All that these give lies in the value, or else in the holder. */

/* The bytes of a byte string, a text or an ndarray, with which the value ends. */
enum grid_status grid_encoded_contents(struct grid_bytes value, struct grid_bytes *contents);

/* The plain result that it stands for. */
enum grid_status grid_encoded_as_result(struct grid_bytes value, int type,
                                        struct grid_bytes *result);

/* As an argument of this type. The value must be followed by a zero. */
enum grid_status grid_encoded_as_argument(struct grid_bytes value, enum grid_type type,
                                          struct grid_holding *held, union grid_scalar *argument);
