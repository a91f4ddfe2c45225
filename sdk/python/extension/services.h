/* The hot paths of queues, the cache and bulletins, and reports. Each takes a handle of the
 * package's, which the caller keeps alive, and waits without the GIL. */
#pragma once

#include "extension.h"

/* For the format O&: what a handle points to. */
int grid_python_pointer(PyObject *handle, void *pointer);

/* For O& too: a name, which is bytes with no zero, or None for NULL. */
int grid_python_name(PyObject *given, void *name);

static inline struct grid_bytes grid_python_viewed(const Py_buffer *view)
{
    return grid_bytes_of(view->buf, (size_t)view->len);
}

/* The contents of a list's buffers, with no copy. Zero it first, and end it in any case. */
struct grid_python_bodies {
    Py_buffer *views;
    struct grid_bytes *items;
    size_t count;
};

bool grid_python_bodies_init(struct grid_python_bodies *bodies, PyObject *list);
void grid_python_bodies_fini(struct grid_python_bodies *bodies);

/* Zeroed, for PyMem_Free. */
void *grid_python_allocate(size_t count, size_t size);

/* Takes over both. It clears *list if that or the item is NULL. */
void grid_python_set_item(PyObject **list, size_t place, PyObject *item);

/* Gives `made`, which it takes over, unless the package's `check` raises the failure or a Ctrl-C
 * that came meanwhile. */
PyObject *grid_python_checked(enum grid_status status, PyObject *made);

/* Sets `status` to a call's, which it makes without the GIL. */
#define GRID_PYTHON_WAIT(status, call)               \
    do {                                             \
        PyThreadState *state_ = PyEval_SaveThread(); \
        (status) = (call);                           \
        PyEval_RestoreThread(state_);                \
    } while (0)

bool grid_python_add_services(PyObject *module);

extern PyMethodDef grid_python_bulletin_functions[], grid_python_cache_functions[],
    grid_python_queue_functions[], grid_python_report_functions[];
extern PyType_Spec grid_python_message_type;
