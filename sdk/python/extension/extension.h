/* The Python package's codec: Python's built-in types to and from the wire, by libgrid's own CBOR.
 * The package turns all other types into those, and words what does not fit.
 *
 * A function here that fails has set an exception, as CPython's do. */
#pragma once

/* Of 3.11 it needs only the buffer protocol, which 3.10 has in the same form. */
#define Py_LIMITED_API 0x030b0000
#include <Python.h>

#include <grid/value.h>

#include "base/buffer.h"

/* Raises libgrid's last error as the package's exception for that status. Returns NULL. */
PyObject *grid_python_raise(enum grid_status status);

/* Gives the module what feeds a map and takes its results (map.c). */
bool grid_python_add_map(PyObject *module);

/* Encoding (encode.c). A value's conversion runs no Python code, so it cannot change meanwhile. */

bool grid_python_put_argument(struct grid_buffer *out, enum grid_type type, PyObject *argument);

/* Decoding (decode.c) */

PyObject *grid_python_from_value(const struct grid_value *value);

struct grid_python_decoder {
    enum grid_type type;       /* or zero, for a bytes task */
    PyObject *make_array;      /* copies the numbers from a view that does not outlast the call */
    struct grid_buffer memory; /* for a value's tree */
};

PyObject *grid_python_decode(struct grid_python_decoder *decoder, struct grid_bytes result);
