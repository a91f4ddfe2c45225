/* What the services' functions share. */
#include "services.h"

#include <grid/data.h>

int grid_python_pointer(PyObject *handle, void *pointer)
{
    static PyObject *attribute;
    Py_buffer view;
    if (!attribute && !(attribute = PyUnicode_InternFromString("_as_parameter_")))
        return false;
    PyObject *holder = PyObject_GetAttr(handle, attribute);
    bool is_viewed = holder && PyObject_GetBuffer(holder, &view, PyBUF_SIMPLE) == 0;
    if (is_viewed) {
        memcpy(pointer, view.buf, sizeof(void *));
        PyBuffer_Release(&view);
    }
    Py_XDECREF(holder);
    return is_viewed;
}

int grid_python_name(PyObject *given, void *name)
{
    *(char **)name = NULL;
    return given == Py_None || PyBytes_AsStringAndSize(given, name, NULL) == 0;
}

void *grid_python_allocate(size_t count, size_t size)
{
    void *memory = PyMem_Calloc(count, size);
    if (!memory)
        PyErr_NoMemory();
    return memory;
}

bool grid_python_bodies_init(struct grid_python_bodies *bodies, PyObject *list)
{
    Py_ssize_t count = PyList_Size(list);
    if (count < 0 || !(bodies->views = grid_python_allocate(count, sizeof *bodies->views)) ||
        !(bodies->items = grid_python_allocate(count, sizeof *bodies->items)))
        return false;
    for (Py_ssize_t i = 0; i < count; i++, bodies->count++) {
        if (PyObject_GetBuffer(PyList_GetItem(list, i), &bodies->views[i], PyBUF_SIMPLE) != 0)
            return false;
        bodies->items[i] = grid_python_viewed(&bodies->views[i]);
    }
    return true;
}

void grid_python_bodies_fini(struct grid_python_bodies *bodies)
{
    for (size_t i = 0; i < bodies->count; i++)
        PyBuffer_Release(&bodies->views[i]);
    PyMem_Free(bodies->views);
    PyMem_Free(bodies->items);
}

void grid_python_set_item(PyObject **list, size_t place, PyObject *item)
{
    if (!*list)
        Py_XDECREF(item);
    else if (!item || PyList_SetItem(*list, (Py_ssize_t)place, item) != 0)
        Py_CLEAR(*list);
}

PyObject *grid_python_checked(enum grid_status status, PyObject *made)
{
    static PyObject *native, *interruptions;
    if (PyErr_Occurred())
        return made;
    if (!native)
        native = PyImport_ImportModule("grid._native");
    if (native && !interruptions)
        interruptions = PyObject_GetAttrString(native, "_interruptions");
    if (interruptions && status == GRID_OK && PyList_Size(interruptions) == 0)
        return made;
    PyObject *passed = interruptions ? PyObject_CallMethod(native, "check", "i", status) : NULL;
    if (!passed)
        Py_CLEAR(made);
    Py_XDECREF(passed);
    return made;
}

static PyObject *put_data(PyObject *module, PyObject *given)
{
    (void)module;
    struct grid_client *client;
    const char *name;
    Py_buffer contents;
    char pinned[GRID_PINNED_DATA_SIZE] = "";
    enum grid_status status;
    if (!PyArg_ParseTuple(given, "O&O&y*", grid_python_pointer, &client, grid_python_name, &name,
                          &contents))
        return NULL;
    GRID_PYTHON_WAIT(status,
                     grid_data_put_bytes(client, name, grid_python_viewed(&contents), pinned));
    PyBuffer_Release(&contents);
    return grid_python_checked(status, PyUnicode_FromString(pinned));
}

bool grid_python_add_services(PyObject *module)
{
    static PyMethodDef functions[] = {{"data_put", put_data, METH_VARARGS}, {0}};
    return PyModule_AddFunctions(module, functions) == 0 &&
           grid_python_add_type(module, &grid_python_message_type) &&
           PyModule_AddFunctions(module, grid_python_bulletin_functions) == 0 &&
           PyModule_AddFunctions(module, grid_python_cache_functions) == 0 &&
           PyModule_AddFunctions(module, grid_python_queue_functions) == 0 &&
           PyModule_AddFunctions(module, grid_python_report_functions) == 0;
}
