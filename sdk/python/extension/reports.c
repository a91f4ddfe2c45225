/* Reports, which unlike values have containers with no count, and text that may not be UTF-8. */
#include "services.h"

#include <grid/client.h>

#include "wire/cbor.h"

static PyObject *fail_malformed(void)
{
    return grid_python_raise(grid_fail(GRID_ERR_PROTOCOL, "the node's report is malformed"));
}

/* NOLINTBEGIN(misc-no-recursion): bounded by GRID_VALUE_DEPTH_MAX */
static PyObject *from_token(struct grid_cursor *cursor, struct grid_token token, int depth);

static bool add_member(struct grid_cursor *cursor, struct grid_token token, PyObject *container,
                       int depth)
{
    PyObject *first = from_token(cursor, token, depth), *value = NULL;
    bool is_added = first && (PyList_Check(container)
                                  ? PyList_Append(container, first) == 0
                                  : (value = from_token(cursor, grid_cbor_next(cursor), depth)) &&
                                        PyDict_SetItem(container, first, value) == 0);
    Py_XDECREF(first);
    Py_XDECREF(value);
    return is_added;
}

static PyObject *fill(struct grid_cursor *cursor, PyObject *container, uint64_t count, int depth)
{
    for (uint64_t i = 0; container && i < count; i++) {
        struct grid_token token = grid_cbor_next(cursor);
        if (token.kind == GRID_TOKEN_END && count == GRID_UNCOUNTED)
            break;
        if (!add_member(cursor, token, container, depth + 1))
            Py_CLEAR(container);
    }
    return container;
}

static PyObject *from_token(struct grid_cursor *cursor, struct grid_token token, int depth)
{
    struct grid_value scalar;
    switch (depth > GRID_VALUE_DEPTH_MAX ? GRID_TOKEN_INVALID : token.kind) {
    case GRID_TOKEN_INVALID:
        return fail_malformed();
    case GRID_TOKEN_UNSIGNED:
        return PyLong_FromUnsignedLongLong(token.number);
    case GRID_TOKEN_TEXT:
        return PyUnicode_DecodeUTF8(token.text.data, (Py_ssize_t)token.text.size,
                                    "backslashreplace");
    case GRID_TOKEN_ARRAY:
        return fill(cursor, PyList_New(0), token.number, depth);
    case GRID_TOKEN_OBJECT:
        return fill(cursor, PyDict_New(), token.number, depth);
    default:
        return grid_token_scalar(token, &scalar) ? grid_python_from_value(&scalar)
                                                 : fail_malformed();
    }
}
/* NOLINTEND(misc-no-recursion) */

static PyObject *read_report(PyObject *module, PyObject *handle)
{
    (void)module;
    struct grid_reply *reply;
    if (!grid_python_pointer(handle, &reply))
        return NULL;
    struct grid_cursor cursor = grid_cursor_over(grid_reply_bytes(reply));
    return from_token(&cursor, grid_cbor_next(&cursor), 0);
}

PyMethodDef grid_python_report_functions[] = {{"read_report", read_report, METH_O}, {0}};
