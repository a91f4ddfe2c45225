/* Results, to Python's built-in types and to arrays, in one pass over the bytes. */
#include "extension.h"

#include <stdlib.h>

#include "wire/ndarray.h"

enum { NAME_CACHE_COUNT = 256, NAME_CACHE_STRIDE = 67, CACHED_NAME_MAX = 64 };
enum { MODELS_PER_DEPTH = 4, NAME_SHOWN = 64 };

/* Where in a value the decoder is. The outermost has no step. */
struct step {
    const struct step *outer;
    size_t depth, place;
    struct grid_bytes name; /* NULL in an array */
};

static PyObject *refuse(const struct step *step, const char *why)
{
    struct grid_buffer subject = {0};
    struct grid_value_path path = {.depth = step ? step->depth : 0};
    char names[GRID_VALUE_DEPTH_MAX][NAME_SHOWN + 1];
    for (; step; step = step->outer) {
        char *room = names[step->depth - 1];
        struct grid_bytes name = {step->name.data, GRID_MIN(step->name.size, NAME_SHOWN)};
        path.steps[step->depth - 1].name = name.data ? grid_bytes_place(&room, name) : NULL;
        path.steps[step->depth - 1].place = step->place;
    }
    if (path.depth > 0)
        grid_value_path_print(&subject, &path);
    grid_fail(GRID_ERR_INVALID, "%s has no form in Python: %s",
              subject.end > 0 ? grid_buffer_text(&subject) : "the value", why);
    grid_buffer_fini(&subject);
    return grid_python_raise(GRID_ERR_INVALID);
}

static PyObject *refuse_malformed(void)
{
    return grid_python_raise(grid_value_fail_malformed());
}

static PyObject *make_text(struct grid_bytes text, const struct step *step, const char *why)
{
    PyObject *string = PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.size, NULL);
    if (string || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError))
        return string;
    PyErr_Clear();
    return refuse(step, why);
}

/* Results mostly have the same names in the same places, so they share the strings, which saves
 * making and hashing each. The GIL guards it. */
static struct {
    PyObject *string;
    struct grid_bytes text; /* the string's own */
} name_cache[NAME_CACHE_COUNT];

static PyObject *make_name(const struct step *step)
{
    size_t slot = (step->depth * NAME_CACHE_STRIDE + step->place) % NAME_CACHE_COUNT;
    if (name_cache[slot].string && grid_bytes_equal(name_cache[slot].text, step->name))
        return Py_NewRef(name_cache[slot].string);
    if (grid_short_has_zero(step->name))
        return refuse_malformed();
    PyObject *string = make_text(step->name, step, "its name is not UTF-8");
    if (!string || step->name.size > CACHED_NAME_MAX)
        return string;
    const char *text = PyUnicode_AsUTF8AndSize(string, NULL);
    PyObject *unwanted = text ? name_cache[slot].string : string;
    if (text) {
        name_cache[slot].string = Py_NewRef(string);
        name_cache[slot].text = grid_bytes_of(text, step->name.size);
    }
    Py_XDECREF(unwanted);
    return text ? string : NULL;
}

/* Arrays */

static PyObject *make_shape(const struct grid_ndarray *array)
{
    PyObject *shape = PyTuple_New(array->ndim);
    for (unsigned i = 0; shape && i < array->ndim; i++) {
        PyObject *length = PyLong_FromSize_t(array->shape[i]);
        if (!length || PyTuple_SetItem(shape, i, length) != 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *make_array(const struct grid_python_decoder *decoder,
                            const struct grid_ndarray *array)
{
    struct grid_bytes elements = grid_ndarray_bytes(array);
    const char *name = grid_dtype_name(array->dtype), *data = elements.data;
    if (decoder->owner && ((uintptr_t)data & (grid_dtype_size(array->dtype) - 1)) == 0)
        return PyObject_CallFunction(decoder->make_array, "OsNn", decoder->owner, name,
                                     make_shape(array), data - (const char *)decoder->start);
    return PyObject_CallFunction(
        decoder->make_array, "NsN",
        PyMemoryView_FromMemory((char *)data, (Py_ssize_t)elements.size, PyBUF_READ), name,
        make_shape(array));
}

/* Objects. A table's records have the same names, and often some of the same values. So each starts
 * as a copy of the last at its depth, its model, which is far quicker than growing a dict, and then
 * only the fields that differ are set. */

struct field {
    PyObject *name; /* the model's dict holds it */
    struct grid_bytes name_text;
    size_t name_size;          /* with its head */
    struct grid_bytes encoded; /* its name and its value, whose size is zero if that is mutable */
};

struct grid_python_model {
    PyObject *dict;
    struct field *fields;
    size_t count;
};

static inline bool is_at(const struct grid_cursor *cursor, struct grid_bytes known)
{
    return known.size > 0 && known.size <= cursor->left &&
           grid_short_equal(cursor->at, known.data, known.size);
}

/* Takes the model for an object out of the decoder, since their table may move meanwhile. */
static bool take_model(struct grid_python_decoder *decoder, size_t slot, size_t count,
                       struct grid_python_model *model)
{
    if (slot >= decoder->model_count) {
        struct grid_python_model *models = reallocarray(decoder->models, slot + 1, sizeof *models);
        if (!models)
            return PyErr_NoMemory();
        decoder->models = models;
        while (decoder->model_count <= slot)
            models[decoder->model_count++] = (struct grid_python_model){0};
    }
    *model = decoder->models[slot];
    decoder->models[slot] = (struct grid_python_model){0};
    if (model->count == count)
        return true;
    Py_XDECREF(model->dict);
    free(model->fields);
    *model = (struct grid_python_model){NULL, calloc(count, sizeof *model->fields), count};
    return model->fields || PyErr_NoMemory();
}

void grid_python_decoder_fini(struct grid_python_decoder *decoder)
{
    for (size_t i = 0; i < decoder->model_count; i++) {
        Py_XDECREF(decoder->models[i].dict);
        free(decoder->models[i].fields);
    }
    free(decoder->models);
}

/* NOLINTBEGIN(misc-no-recursion): bounded by GRID_VALUE_DEPTH_MAX */
static PyObject *decode_next(struct grid_python_decoder *decoder, struct grid_cursor *cursor,
                             const struct step *step);

/* The field's name has been read, from `start`. */
static inline bool set_field(struct grid_python_decoder *decoder, struct grid_cursor *cursor,
                             const struct step *step, const uint8_t *start, struct field *field,
                             PyObject *dict)
{
    const uint8_t *first = cursor->at;
    PyObject *made = decode_next(decoder, cursor, step);
    if (!made)
        return false;
    bool is_mutable = *first >= GRID_MAJOR_ARRAY && *first < GRID_MAJOR_SIMPLE;
    field->encoded = grid_bytes_of(start, is_mutable ? 0 : (size_t)(cursor->at - start));
    bool is_set = PyDict_SetItem(dict, field->name, made) == 0;
    Py_DECREF(made);
    return is_set;
}

/* Sets fields in a copy of the model for as long as they have its names. */
static bool follow_model(struct grid_python_decoder *decoder, struct grid_cursor *cursor,
                         struct step *step, const struct grid_python_model *model, PyObject *dict)
{
    for (; step->place < model->count; step->place++) {
        struct field *field = &model->fields[step->place];
        if (is_at(cursor, field->encoded)) {
            grid_cursor_take(cursor, field->encoded.size);
            continue;
        }
        if (!is_at(cursor, grid_bytes_of(field->encoded.data, field->name_size)))
            break;
        const uint8_t *start = grid_cursor_take(cursor, field->name_size).data;
        step->name = field->name_text;
        if (!set_field(decoder, cursor, step, start, field, dict))
            return false;
    }
    return true;
}

/* Replaces the dict with one of only its first fields. */
static PyObject *cut_short(PyObject *dict, const struct field *fields, size_t count)
{
    PyObject *shorter = PyDict_New();
    for (size_t i = 0; shorter && i < count; i++)
        if (PyDict_SetItem(shorter, fields[i].name, PyDict_GetItem(dict, fields[i].name)) != 0)
            Py_CLEAR(shorter);
    Py_DECREF(dict);
    return shorter;
}

static bool add_field(struct grid_python_decoder *decoder, struct grid_cursor *cursor,
                      struct step *step, struct field *field, PyObject *dict)
{
    const uint8_t *start = cursor->at;
    struct grid_token name = grid_cbor_read(cursor);
    if (name.kind != GRID_TOKEN_TEXT)
        return refuse_malformed();
    step->name = name.text;
    *field = (struct field){make_name(step), name.text, (size_t)(cursor->at - start)};
    bool is_set = field->name && set_field(decoder, cursor, step, start, field, dict);
    Py_XDECREF(field->name);
    return is_set && ((size_t)PyDict_Size(dict) > step->place ||
                      refuse(step, "its object has two of that name"));
}

static PyObject *decode_object(struct grid_python_decoder *decoder, struct grid_cursor *cursor,
                               struct step *step, size_t count)
{
    size_t slot = (step->depth - 1) * MODELS_PER_DEPTH + count % MODELS_PER_DEPTH;
    struct grid_python_model model;
    if (!take_model(decoder, slot, count, &model))
        return NULL;
    PyObject *dict = model.dict ? PyDict_Copy(model.dict) : PyDict_New();
    if (dict && model.dict && !follow_model(decoder, cursor, step, &model, dict))
        Py_CLEAR(dict);
    if (dict && model.dict && step->place < count)
        dict = cut_short(dict, model.fields, step->place);
    for (; dict && step->place < count; step->place++)
        if (!add_field(decoder, cursor, step, &model.fields[step->place], dict))
            Py_CLEAR(dict);
    Py_XDECREF(model.dict);
    model.dict = Py_XNewRef(dict);
    decoder->models[slot] = model;
    return dict;
}

static PyObject *decode_list(struct grid_python_decoder *decoder, struct grid_cursor *cursor,
                             struct step *step, size_t count)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (; list && step->place < count; step->place++) {
        PyObject *made = decode_next(decoder, cursor, step);
        if (!made || PyList_SetItem(list, (Py_ssize_t)step->place, made) != 0)
            Py_CLEAR(list);
    }
    return list;
}

__attribute__((noinline)) static PyObject *decode_compound(struct grid_python_decoder *decoder,
                                                           struct grid_cursor *cursor,
                                                           const struct step *outer,
                                                           enum grid_token_kind kind, size_t count)
{
    struct step step = {outer, outer ? outer->depth + 1 : 1};
    struct grid_ndarray array;
    if (kind == GRID_TOKEN_NDARRAY && grid_ndarray_read(cursor, &array))
        return make_array(decoder, &array);
    if ((kind != GRID_TOKEN_ARRAY && kind != GRID_TOKEN_OBJECT) || count > cursor->left)
        return refuse_malformed();
    if (step.depth > GRID_VALUE_DEPTH_MAX)
        return grid_python_raise(grid_value_fail_deep());
    if (kind == GRID_TOKEN_ARRAY)
        return decode_list(decoder, cursor, &step, count);
    return count > 0 ? decode_object(decoder, cursor, &step, count) : PyDict_New();
}

static PyObject *decode_next(struct grid_python_decoder *decoder, struct grid_cursor *cursor,
                             const struct step *step)
{
    struct grid_token token = grid_cbor_read(cursor);
    struct grid_value value;
    if (!grid_token_scalar(token, &value))
        return decode_compound(decoder, cursor, step, token.kind, token.number);
    switch (value.kind) {
    case GRID_VALUE_BOOL:
        return Py_NewRef(value.as.i64 ? Py_True : Py_False);
    case GRID_VALUE_I64:
        return PyLong_FromLongLong(value.as.i64);
    case GRID_VALUE_F64:
        return PyFloat_FromDouble(value.as.f64);
    case GRID_VALUE_STR:
        return make_text(token.text, step,
                         "its text is not UTF-8, so make it bytes, as with grid_blob");
    case GRID_VALUE_BYTES:
        return grid_python_bytes(grid_bytes_of(value.as.data, value.size));
    default:
        return Py_NewRef(Py_None);
    }
}
/* NOLINTEND(misc-no-recursion) */

static PyObject *decode_value(struct grid_python_decoder *decoder, struct grid_bytes result)
{
    struct grid_cursor cursor = grid_cursor_over(result);
    PyObject *made = decode_next(decoder, &cursor, NULL);
    if (!made || grid_cursor_done(&cursor))
        return made;
    Py_DECREF(made);
    return refuse_malformed();
}

static PyObject *decode_numbers(const struct grid_python_decoder *decoder, struct grid_bytes result)
{
    struct grid_ndarray array;
    enum grid_status status = grid_result_view_numbers(result, decoder->type, &array);
    return status == GRID_OK ? make_array(decoder, &array) : grid_python_raise(status);
}

static PyObject *decode_text(enum grid_type type, struct grid_bytes result)
{
    struct grid_bytes text;
    enum grid_status status = grid_result_view(result, type, &text);
    return status != GRID_OK ? grid_python_raise(status)
           : type == GRID_BYTES
               ? grid_python_bytes(text)
               : PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.size, "surrogateescape");
}

static PyObject *decode_number(enum grid_type type, struct grid_bytes result)
{
    union grid_scalar number;
    enum grid_status status = grid_result_decode(result, type, &number);
    return status != GRID_OK  ? grid_python_raise(status)
           : type == GRID_F64 ? PyFloat_FromDouble(number.f64)
           : type == GRID_I64 ? PyLong_FromLongLong(number.i64)
           : type == GRID_U64 ? PyLong_FromUnsignedLongLong(number.u64)
                              : PyBool_FromLong(number.boolean);
}

PyObject *grid_python_decode(struct grid_python_decoder *decoder, struct grid_bytes result)
{
    if (!decoder->type)
        return grid_python_bytes(result);
    if (decoder->type == GRID_VALUE)
        return decode_value(decoder, result);
    if (decoder->type == GRID_STR || decoder->type == GRID_BYTES)
        return decode_text(decoder->type, result);
    return grid_type_is_numbers(decoder->type) ? decode_numbers(decoder, result)
                                               : decode_number(decoder->type, result);
}
