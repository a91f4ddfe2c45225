/* The Python package's codec: Python's built-in types and arrays to and from the wire, by libgrid's
 * own CBOR. The package turns all other types into those, and words what does not fit.
 *
 * A function here that fails has set an exception, as CPython's do. */
#pragma once

/* Of 3.11 it needs only the buffer protocol, which 3.10 has in the same form. */
#define Py_LIMITED_API 0x030b0000
#include <Python.h>

#include "wire/scalar.h"

/* Raises libgrid's last error as the package's exception for that status. Returns NULL. */
PyObject *grid_python_raise(enum grid_status status);

/* For a tuple, or a part of a report. */
PyObject *grid_python_from_value(const struct grid_value *value);

/* Makes a class, which lasts for ever, and gives it to the module. NULL on failure. */
PyTypeObject *grid_python_add_type(PyObject *module, PyType_Spec *spec);

/* The last step of freeing an instance of such a class, or of a subclass. */
void grid_python_free(PyObject *instance);

/* Gives the module what feeds a map and takes its results (map.c). */
bool grid_python_add_map(PyObject *module);

/* Encoding (encode.c). It may run Python code, to convert a part of a value. */

struct grid_python_encoder {
    struct grid_encoder wire;
    PyObject *views; /* a list with a memoryview of each buffer that it refers to, or NULL */
};

bool grid_python_encode(struct grid_python_encoder *encoder, enum grid_type type,
                        PyObject *argument);
void grid_python_encoder_fini(struct grid_python_encoder *encoder);

/* For a packet's body. libgrid refuses any that is too large, but a value may take long to encode.
 */
static inline size_t grid_python_body_limit(enum grid_type type)
{
    return type == GRID_VALUE ? GRID_BODY_MAX : GRID_ENCODED_MAX;
}

PyObject *grid_python_bytes(struct grid_bytes bytes);

/* An empty buffer to encode into, and the way to free one. */
struct grid_buffer grid_python_take_buffer(void);
void grid_python_return_buffer(struct grid_buffer *buffer);

/* Appends all of one argument, for a packet's body. */
bool grid_python_put_argument(struct grid_buffer *out, enum grid_type type, PyObject *argument);

/* Decoding (decode.c) */

struct grid_python_decoder {
    enum grid_type type;  /* or zero, for a bytes task */
    PyObject *make_array; /* the package's */

    /* What exports the result's bytes, which start at `start`. Arrays are views that keep it alive.
     * If it is NULL, they are copies. */
    PyObject *owner;
    const void *start;

    struct grid_python_model *models; /* decode.c's */
    size_t model_count;
};

/* Each result's bytes must last, and what is made of them stay as it is, until the decoder ends. */
PyObject *grid_python_decode(struct grid_python_decoder *decoder, struct grid_bytes result);
void grid_python_decoder_fini(struct grid_python_decoder *decoder);
