/* Where the pipeline's threads enter Python: handlers, durable functions and the log. */
#include "context.h"
#include "pipeline.h"
#include "row.h"
#include "signals.h"

#define HANDLER "pawl.handler"

/* Handlers */

struct handler {
    PyObject *references; /* keeps the next five alive */
    struct context *context;
    PyObject *row_class, *on_row, *on_timer, *on_failure;

    struct row *row; /* the one for the next input, or NULL */
    struct columns input;
    PyGILState_STATE gil;
    sigset_t blocked;
};

static _Thread_local bool is_in_batch;

static PyObject *is_in_handler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(is_in_batch);
}

static void enter_batch(void *data)
{
    struct handler *handler = data;
    is_in_batch = true;
    handler->gil = PyGILState_Ensure();
    handler->blocked = signals_admit();
    handler->context->state->thread = pthread_self();
}

/* The next batch may be for another table with the same handler. */
static void leave_batch(void *data)
{
    struct handler *handler = data;
    columns_forget(&handler->input);
    columns_forget(&handler->context->key);
    columns_forget(&handler->context->output);
    signals_restore(&handler->blocked);
    PyGILState_Release(handler->gil);
    is_in_batch = false;
}

static PyObject *take_exception(void)
{
    PyObject *type;
    PyObject *exception;
    PyObject *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback && PyException_SetTraceback(exception, traceback) < 0)
        PyErr_Clear();
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

static void fail_with_exception(const struct handler *handler, pawl_context *turn)
{
    if (pawl_has_failed(turn)) {
        PyErr_Clear(); /* it only unwound the handler */
        return;
    }
    PyObject *exception = take_exception();
    PyObject *verdict = PyObject_CallFunctionObjArgs(handler->on_failure, exception, NULL);
    const char *message = "an exception that cannot be described";
    Py_ssize_t failed_call = -1;
    if (!verdict || !PyArg_ParseTuple(verdict, "sn", &message, &failed_call))
        PyErr_WriteUnraisable(exception);
    if (failed_call >= 0)
        pawl_call_rethrow(turn, (pawl_call_number)failed_call);
    pawl_fail(turn, message);
    Py_XDECREF(verdict);
    Py_XDECREF(exception);
}

/* Takes what the handler has returned. */
static void end_turn(const struct handler *handler, pawl_context *turn, PyObject *result)
{
    struct state *state = handler->context->state;
    if (result && result != Py_None)
        PyErr_Format(PyExc_TypeError,
                     "a handler returns None, and gives its rows to context.emit; this one "
                     "returned %.60R",
                     result);
    if (result != Py_None || !state_take_back(state))
        fail_with_exception(handler, turn);
    state->turn = NULL;
    Py_CLEAR(state->lent);
    Py_XDECREF(result);
}

static void on_row(pawl_context *turn, pawl_row *source)
{
    struct handler *handler = pawl_handler_data(turn);
    if (!columns_learn(&handler->input, source) ||
        !(handler->row || (handler->row = (struct row *)PyObject_CallNoArgs(handler->row_class)))) {
        fail_with_exception(handler, turn);
        return;
    }
    handler->row->source = source;
    handler->row->columns = &handler->input;
    handler->context->state->turn = turn;
    end_turn(handler, turn,
             PyObject_CallFunctionObjArgs(handler->on_row, handler->context, handler->row, NULL));
    if (!row_release(&handler->row))
        fail_with_exception(handler, turn);
}

static void on_timer(pawl_context *turn, const char *name, int64_t time_us)
{
    struct handler *handler = pawl_handler_data(turn);
    handler->context->state->turn = turn;
    end_turn(handler, turn,
             PyObject_CallFunction(handler->on_timer, "OsL", handler->context, name,
                                   (long long)time_us));
}

static void free_handler(PyObject *capsule)
{
    struct handler *handler = PyCapsule_GetPointer(capsule, HANDLER);
    Py_XDECREF((PyObject *)handler->row);
    Py_XDECREF(handler->references);
    PyMem_Free(handler);
}

/* It lives as long as the pipeline. */
static struct handler *create_handler(const struct pipeline *pipeline)
{
    struct handler *handler = PyMem_Calloc(1, sizeof *handler);
    PyObject *capsule = handler ? PyCapsule_New(handler, HANDLER, free_handler) : PyErr_NoMemory();
    if (!capsule) {
        PyMem_Free(handler);
        return NULL;
    }
    bool is_kept = PyList_Append(pipeline->kept, capsule) == 0;
    Py_DECREF(capsule);
    return is_kept ? handler : NULL;
}

static PyObject *add_handler(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct pipeline *pipeline;
    const char *name;
    PyObject *parts;
    if (!PyArg_ParseTuple(arguments, "O&sO!", pipeline_of, &pipeline, &name, &PyTuple_Type, &parts))
        return NULL;
    struct handler *handler = create_handler(pipeline);
    if (!handler ||
        !PyArg_ParseTuple(parts, "O!OOOO", context_type, &handler->context, &handler->row_class,
                          &handler->on_row, &handler->on_timer, &handler->on_failure))
        return NULL;
    handler->references = Py_NewRef(parts);
    pawl_error *error = pawl_pipeline_add_handler(
        pipeline->handle, name, on_row, handler->on_timer == Py_None ? NULL : on_timer, handler);
    return none_unless(
        error ? error
              : pawl_pipeline_wrap_handler(pipeline->handle, name, enter_batch, leave_batch));
}

/* Durable functions */

static pawl_outcome serve(pawl_attempt *attempt, bool is_inquiry)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    sigset_t blocked = signals_admit();
    size_t request_size;
    const char *request = pawl_attempt_request(attempt, &request_size);
    PyObject *answer =
        PyObject_CallFunction(pawl_attempt_data(attempt), "y#sO", request, (Py_ssize_t)request_size,
                              pawl_attempt_key(attempt), is_inquiry ? Py_True : Py_False);
    int outcome;
    const char *reply;
    Py_ssize_t size;
    if (answer && PyArg_ParseTuple(answer, "iy#", &outcome, &reply, &size)) {
        pawl_attempt_reply(attempt, reply, (size_t)size);
    } else {
        PyErr_WriteUnraisable(pawl_attempt_data(attempt));
        outcome = PAWL_UNKNOWN;
    }
    Py_XDECREF(answer);
    signals_restore(&blocked);
    PyGILState_Release(gil);
    return (pawl_outcome)outcome;
}

static pawl_outcome on_attempt(pawl_attempt *attempt)
{
    return serve(attempt, false);
}

static pawl_outcome on_inquiry(pawl_attempt *attempt)
{
    return serve(attempt, true);
}

static PyObject *add_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct pipeline *pipeline;
    const char *name;
    PyObject *server;
    int has_reconciler;
    if (!PyArg_ParseTuple(arguments, "O&sOp", pipeline_of, &pipeline, &name, &server,
                          &has_reconciler) ||
        PyList_Append(pipeline->kept, server) < 0)
        return NULL;
    return none_unless(pawl_pipeline_add_function(pipeline->handle, name, on_attempt,
                                                  has_reconciler ? on_inquiry : NULL, server));
}

static PyObject *set_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct pipeline *pipeline;
    const char *name;
    const char *setting;
    const char *value;
    if (!PyArg_ParseTuple(arguments, "O&sss", pipeline_of, &pipeline, &name, &setting, &value))
        return NULL;
    return none_unless(pawl_pipeline_set_function(pipeline->handle, name, setting, value));
}

/* The log */

static void on_log(void *logger, pawl_log_level level, const char *message, const char *hint)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    sigset_t blocked = signals_admit();
    PyObject *result = PyObject_CallFunction(
        logger, "Oyy", level == PAWL_LOG_WARNING ? Py_True : Py_False, message, hint);
    if (!result)
        PyErr_WriteUnraisable(logger);
    Py_XDECREF(result);
    signals_restore(&blocked);
    PyGILState_Release(gil);
}

static PyObject *set_logger(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct pipeline *pipeline;
    PyObject *logger;
    if (!PyArg_ParseTuple(arguments, "O&O", pipeline_of, &pipeline, &logger) ||
        PyList_Append(pipeline->kept, logger) < 0)
        return NULL;
    pawl_pipeline_on_log(pipeline->handle, on_log, logger);
    return Py_NewRef(Py_None);
}

PyMethodDef callback_functions[] = {
    {"add_handler", add_handler, METH_VARARGS, NULL},
    {"is_in_handler", is_in_handler, METH_NOARGS, NULL},
    {"add_function", add_function, METH_VARARGS, NULL},
    {"set_function", set_function, METH_VARARGS, NULL},
    {"set_logger", set_logger, METH_VARARGS, NULL},
    {0},
};
