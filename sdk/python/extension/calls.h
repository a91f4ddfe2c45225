/* Calls, and the references that they take and give. */
#pragma once

#include "services.h"

#include <grid/ref.h>

#include "wire/encoded.h"

/* Arguments (input.c) */

/* A call's arguments, with the large ones in shared memory. Zero it, and set the first two. */
struct grid_python_input {
    struct grid_client *client;
    const char *task;
    uint64_t timeout_ms; /* what is left of a call's */

    struct grid_bytes bytes;
    struct grid_ref *refs[GRID_ARGUMENT_MAX];
    struct grid_ref *own[GRID_ARGUMENT_MAX]; /* those that were made for large arguments */
    bool has_refs;

    struct grid_buffer encoded;
    Py_buffer view; /* of a bytes task's */
    size_t place, size;
};

/* What it raises for an argument that does not fit has that argument's `place`. */
bool grid_python_input_fill(struct grid_python_input *input, const char *signature,
                            PyObject *arguments);
void grid_python_input_fini(struct grid_python_input *input);

/* Gives the exception that is being raised the attribute `place`. */
void grid_python_note_place(size_t place);

/* Encodes a Python object for wire/encoded.h. The encoder must be a grid_python_encoder's. */
enum grid_status grid_python_put_source(struct grid_encoder *encoder,
                                        const struct grid_source *source);

/* References and replies (refs.c) */

struct grid_python_ref {
    PyObject_HEAD struct grid_ref *ref;
};

extern PyTypeObject *grid_python_ref_type;

/* A Reference that takes over `ref`, even on failure. */
PyObject *grid_python_ref_new(struct grid_ref *ref);

/* Decodes a reply. It frees that, or leaves it to the arrays that are views of it. */
PyObject *grid_python_take_reply(struct grid_reply *reply, int type, PyObject *make_array);

bool grid_python_add_refs(PyObject *module);

/* Calls (calls.c) */

extern PyTypeObject *grid_python_call_type;

bool grid_python_add_calls(PyObject *module);
