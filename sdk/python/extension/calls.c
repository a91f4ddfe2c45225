/* The class Call, on which the package builds its blocking calls and its futures, and Finished,
 * which gathers a connection's futures as they end. */
#include "calls.h"

#include <grid/binding.h>

#include <poll.h>
#include <pthread.h>
#include <sodium.h>
#include <stdatomic.h>

#include "base/list.h"
#include "base/spin.h"

enum {
    QUICK_SIZE = 64 << 10
}; /* a call with more may take long to send, so it lets go of the GIL */

PyTypeObject *grid_python_call_type;
static PyTypeObject *finished_type;

/* libgrid's callback has no GIL, since taking that for each call would cost more than the call. */
struct finished {
    PyObject_HEAD pthread_mutex_t lock;
    struct grid_list calls;
    bool has_last_link; /* one of them is no other call's argument */
    struct grid_spin spin;
};

/* It keeps itself alive while it has a future. */
struct call {
    PyObject_HEAD struct grid_future *future;
    int type; /* of its result */
    struct finished *finished;
    struct grid_list link;
    atomic_bool is_argument;
    PyObject *interruption; /* what _hear raised, for the thread that waits */
};

static void on_done(void *context, struct grid_future *future)
{
    (void)future;
    struct call *call = context;
    pthread_mutex_lock(&call->finished->lock);
    grid_list_append(&call->finished->calls, &call->link);
    call->finished->has_last_link |= !call->is_argument;
    pthread_mutex_unlock(&call->finished->lock);
}

static void on_output(void *context, struct grid_bytes text)
{
    struct call *call = context;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *heard = PyObject_CallMethod(context, "_hear", "N", grid_python_bytes(text));
    if (!heard) {
        PyObject *type, *traceback;
        Py_CLEAR(call->interruption);
        PyErr_Fetch(&type, &call->interruption, &traceback);
        PyErr_NormalizeException(&type, &call->interruption, &traceback);
        Py_XDECREF(type);
        Py_XDECREF(traceback);
    }
    Py_XDECREF(heard);
    PyGILState_Release(state);
}

/* What a _send is given. */
struct request {
    struct grid_python_input input;
    const char *signature;
    PyObject *arguments;
    struct grid_call_options options;
    struct finished *finished;
};

static bool parse(PyObject *given, struct request *request)
{
    struct grid_call_options *options = &request->options;
    unsigned long long on_progress;
    int is_fresh, listens;
    PyObject *finished;
    if (!PyArg_ParseTuple(given, "O&y(KpO&O&Kp)KOyO!", grid_python_pointer, &request->input.client,
                          &request->input.task, &request->input.timeout_ms, &is_fresh,
                          grid_python_name, &options->data, grid_python_name, &options->node,
                          &options->run_limit_ms, &listens, &on_progress, &finished,
                          &request->signature, &PyTuple_Type, &request->arguments))
        return false;
    request->finished = Py_IS_TYPE(finished, finished_type) ? (struct finished *)finished : NULL;
    options->fresh = is_fresh;
    options->on_output = listens ? on_output : NULL;
    options->on_done = request->finished ? on_done : NULL;
    options->lazy = request->finished != NULL;
    memcpy(&options->on_progress, &on_progress, sizeof options->on_progress);
    return true;
}

static bool start(struct call *call, struct request *request)
{
    const struct grid_python_input *input = &request->input;
    request->options.refs = input->has_refs ? input->refs : NULL;
    request->options.timeout_ms = input->timeout_ms;
    call->type = (unsigned char)request->signature[0];
    call->finished = request->finished;
    Py_INCREF((PyObject *)call);
    PyThreadState *state = input->bytes.size > QUICK_SIZE ? PyEval_SaveThread() : NULL;
    enum grid_status status = grid_encoded_start(input->client, input->task, request->signature,
                                                 input->bytes, &request->options, &call->future);
    if (state)
        PyEval_RestoreThread(state);
    if (status == GRID_OK)
        return true;
    Py_DECREF((PyObject *)call);
    return grid_python_raise(status);
}

/* What a future needs to be sent again: its signature, a checksum, and its large arguments. */
static PyObject *describe(struct grid_python_input *input, const char *signature)
{
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    unsigned long long checksum;
    crypto_shorthash((uint8_t *)&checksum, input->bytes.data, input->bytes.size, key);
    PyObject *shared = input->has_refs ? PyList_New(GRID_ARGUMENT_MAX) : Py_NewRef(Py_None);
    for (size_t i = 0; input->has_refs && i < GRID_ARGUMENT_MAX; input->own[i++] = NULL)
        grid_python_set_item(
            &shared, i, input->own[i] ? grid_python_ref_new(input->own[i]) : Py_NewRef(Py_None));
    return Py_BuildValue("yKN", signature, checksum, shared);
}

/* The future may end on another thread at once, so this comes first. */
static bool note_sent(PyObject *self, struct request *request)
{
    static PyObject *name;
    PyObject *sent = name || (name = PyUnicode_InternFromString("_sent"))
                         ? describe(&request->input, request->signature)
                         : NULL;
    bool is_noted = sent && PyObject_SetAttr(self, name, sent) == 0;
    Py_XDECREF(sent);
    return is_noted;
}

static PyObject *send_request(PyObject *self, PyObject *given)
{
    struct call *call = (struct call *)self;
    struct request request = {.options.context = call};
    if (call->future)
        return PyErr_Format(PyExc_RuntimeError, "the call has been sent already");
    bool is_sent = parse(given, &request) &&
                   grid_python_input_fill(&request.input, request.signature, request.arguments) &&
                   (!request.finished || note_sent(self, &request)) && start(call, &request);
    grid_python_input_fini(&request.input);
    return is_sent ? Py_NewRef(Py_None) : NULL;
}

static PyObject *describe_arguments(PyObject *module, PyObject *given)
{
    (void)module;
    struct grid_python_input input = {.task = ""};
    const char *signature;
    PyObject *arguments;
    PyObject *made = PyArg_ParseTuple(given, "O&yO!", grid_python_pointer, &input.client,
                                      &signature, &PyTuple_Type, &arguments) &&
                             grid_python_input_fill(&input, signature, arguments)
                         ? describe(&input, signature)
                         : NULL;
    grid_python_input_fini(&input);
    return made;
}

static PyObject *wait_for(PyObject *self, PyObject *ms)
{
    struct call *call = (struct call *)self;
    int wait_ms = (int)PyLong_AsLong(ms);
    bool is_finished;
    GRID_PYTHON_WAIT(is_finished, grid_future_wait(call->future, wait_ms));
    if (!call->interruption)
        return PyBool_FromLong(is_finished);
    PyErr_SetObject((PyObject *)Py_TYPE(call->interruption), call->interruption);
    Py_CLEAR(call->interruption);
    return NULL;
}

/* The caller gets the call's reference to itself too. */
static struct grid_future *detach(PyObject *self)
{
    struct grid_future *future = ((struct call *)self)->future;
    ((struct call *)self)->future = NULL;
    return future;
}

/* Only a result that is an object takes any waiting. */
static PyObject *take(PyObject *self, PyObject *make_array)
{
    struct grid_future *future = detach(self);
    struct grid_reply *reply;
    PyThreadState *state = grid_future_object_size(future) > 0 ? PyEval_SaveThread() : NULL;
    enum grid_status status = grid_future_collect(future, &reply);
    if (state)
        PyEval_RestoreThread(state);
    PyObject *made =
        reply ? grid_python_take_reply(reply, ((struct call *)self)->type, make_array) : NULL;
    made = grid_python_checked(status, made);
    if (future)
        Py_DECREF(self);
    return made;
}

/* Freeing waits for a callback that is running, which may need the GIL. */
static PyObject *drop(PyObject *self, PyObject *unused)
{
    (void)unused;
    struct grid_future *future = detach(self);
    if (!future)
        Py_RETURN_NONE;
    PyThreadState *state = PyEval_SaveThread();
    grid_future_free(future);
    PyEval_RestoreThread(state);
    Py_DECREF(self);
    Py_RETURN_NONE;
}

static PyObject *stop(PyObject *self, PyObject *unused)
{
    (void)unused;
    grid_future_cancel(((struct call *)self)->future);
    Py_RETURN_NONE;
}

static PyObject *object_size(PyObject *self, PyObject *unused)
{
    (void)unused;
    return PyLong_FromUnsignedLongLong(grid_future_object_size(((struct call *)self)->future));
}

static PyObject *refer(PyObject *self, PyObject *empty)
{
    struct grid_future *future = ((struct call *)self)->future;
    if (!PyObject_TypeCheck(empty, grid_python_ref_type) || ((struct grid_python_ref *)empty)->ref)
        return PyErr_Format(PyExc_TypeError, "expected a new reference");
    ((struct call *)self)->is_argument = true;
    enum grid_status status =
        future ? grid_future_ref(future, &((struct grid_python_ref *)empty)->ref) : GRID_OK;
    return status == GRID_OK ? PyBool_FromLong(future != NULL) : grid_python_raise(status);
}

static void destroy_call(PyObject *self)
{
    Py_XDECREF(((struct call *)self)->interruption);
    grid_python_free(self);
}

static PyObject *make_finished(PyTypeObject *type, PyObject *given, PyObject *keywords)
{
    (void)given, (void)keywords;
    struct finished *finished = (struct finished *)PyType_GenericAlloc(type, 0);
    if (finished) {
        finished->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        grid_list_init(&finished->calls);
    }
    return (PyObject *)finished;
}

static bool is_in_chain(struct finished *finished)
{
    pthread_mutex_lock(&finished->lock);
    bool is_in = !grid_list_empty(&finished->calls) && !finished->has_last_link;
    finished->has_last_link = false;
    pthread_mutex_unlock(&finished->lock);
    return is_in;
}

static bool has_news_soon(struct grid_client *client, struct grid_spin *spin)
{
    struct pollfd watched = {grid_client_fd(client), POLLIN, 0};
    for (uint64_t until_ns = grid_now_ns() + GRID_SPIN_NS; grid_spin_on(spin, until_ns);)
        if (poll(&watched, 1, 0) > 0)
            return true;
    return false;
}

/* Settling a future takes as long as a quick call, so the links of a chain are left to gather. */
static PyObject *step(PyObject *self, PyObject *handle)
{
    enum { GATHER_NS = 1000000 };
    struct finished *finished = (struct finished *)self;
    struct grid_client *client;
    if (!grid_python_pointer(handle, &client))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    uint64_t until_ns = grid_now_ns() + GATHER_NS;
    do
        grid_client_step(client);
    while (is_in_chain(finished) && grid_now_ns() < until_ns &&
           has_news_soon(client, &finished->spin));
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

static PyObject *next_finished(PyObject *self)
{
    struct finished *finished = (struct finished *)self;
    pthread_mutex_lock(&finished->lock);
    struct call *call = grid_list_pop(&finished->calls, struct call, link);
    pthread_mutex_unlock(&finished->lock);
    return Py_XNewRef((PyObject *)call);
}

bool grid_python_add_calls(PyObject *module)
{
    static PyMethodDef functions[] = {{"describe", describe_arguments, METH_VARARGS}, {0}};
    static PyMethodDef methods[] = {{"_send", send_request, METH_VARARGS},
                                    {"_wait", wait_for, METH_O},
                                    {"_take", take, METH_O},
                                    {"_drop", drop, METH_NOARGS},
                                    {"_stop", stop, METH_NOARGS},
                                    {"_object_size", object_size, METH_NOARGS},
                                    {"_refer", refer, METH_O},
                                    {0}};
    static PyType_Slot call_slots[] = {
        {Py_tp_dealloc, __extension__(void *) destroy_call}, {Py_tp_methods, methods}, {0}};
    static PyMethodDef finished_methods[] = {{"step", step, METH_O}, {0}};
    static PyType_Slot finished_slots[] = {{Py_tp_methods, finished_methods},
                                           {Py_tp_new, __extension__(void *) make_finished},
                                           {Py_tp_iter, __extension__(void *) PyObject_SelfIter},
                                           {Py_tp_iternext, __extension__(void *) next_finished},
                                           {0}};
    static PyType_Spec call_spec = {"grid._extension.Call", sizeof(struct call),
                                    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, call_slots};
    static PyType_Spec finished_spec = {"grid._extension.Finished", sizeof(struct finished),
                                        .flags = Py_TPFLAGS_DEFAULT, finished_slots};
    return (grid_python_call_type = grid_python_add_type(module, &call_spec)) &&
           (finished_type = grid_python_add_type(module, &finished_spec)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
