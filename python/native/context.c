#include "context.h"

#include <structmember.h>

PyTypeObject *context_type;

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    struct context *context = (struct context *)PyType_GenericNew(type, arguments, keywords);
    if (context && !(context->state = (struct state *)PyType_GenericAlloc(state_type, 0)))
        Py_CLEAR(context);
    return (PyObject *)context;
}

static void destroy(struct context *context)
{
    Py_XDECREF((PyObject *)context->state);
    free_instance(&context->base);
}

static PyObject *get_key(struct context *context, void *Py_UNUSED(closure))
{
    pawl_context *turn = state_turn(context->state);
    pawl_row *key = turn ? pawl_key(turn) : NULL;
    if (!key || !columns_learn(&context->key, key))
        return NULL;
    if (context->key.count == 1)
        return columns_get(&context->key, key, 0);
    PyObject *parts = PyTuple_New((Py_ssize_t)context->key.count);
    for (size_t number = 0; parts && number < context->key.count; number++) {
        PyObject *part = columns_get(&context->key, key, number);
        if (!part || PyTuple_SetItem(parts, (Py_ssize_t)number, part) < 0)
            Py_CLEAR(parts);
    }
    return parts;
}

static PyObject *get_is_retraction(struct context *context, void *Py_UNUSED(closure))
{
    pawl_context *turn = state_turn(context->state);
    return turn ? PyBool_FromLong(pawl_is_retraction(turn)) : NULL;
}

static PyObject *done(pawl_context *turn)
{
    return unless_suspended(turn, Py_NewRef(Py_None));
}

static PyObject *emit(struct context *context, PyObject *in_order, PyObject *by_name)
{
    pawl_context *turn = state_turn(context->state);
    pawl_row *output = turn ? pawl_output(turn) : NULL;
    if (!output || !columns_learn(&context->output, output) ||
        !columns_fill(&context->output, output, in_order, by_name))
        return NULL;
    pawl_emit(turn);
    return done(turn);
}

static PyObject *delete_key(struct context *context, PyObject *Py_UNUSED(nothing))
{
    pawl_context *turn = state_turn(context->state);
    if (!turn)
        return NULL;
    Py_CLEAR(context->state->lent);
    pawl_delete_key(turn);
    return done(turn);
}

static PyMemberDef members[] = {
    {"state", T_OBJECT_EX, offsetof(struct context, state), READONLY, "The key's named values."},
    {0},
};

static PyGetSetDef properties[] = {
    {"key", (getter)get_key, .doc = "The key's one column, or a tuple of several."},
    {"is_retraction", (getter)get_is_retraction, .doc = "Whether the row takes another back."},
    {0},
};

static PyMethodDef methods[] = {
    {"emit", AS_METHOD(emit), METH_VARARGS | METH_KEYWORDS, "Adds a row to the handler's table."},
    {"delete_key", AS_METHOD(delete_key), METH_NOARGS, "Removes the key's state and timers."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, create},        {Py_tp_dealloc, destroy}, {Py_tp_members, members},
    {Py_tp_getset, properties}, {Py_tp_methods, methods}, {0},
};

PyType_Spec context_spec = {"pawl._native.Context", sizeof(struct context),
                            .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, .slots = slots};

/* The rest are functions of the module, on bytes and microseconds, which pawl.Context wraps. */

/* A converter for "O&", from a context to its pawl_context. */
static int turn_of(PyObject *context, void *turn)
{
    if (!PyObject_TypeCheck(context, context_type)) {
        PyErr_SetString(PyExc_TypeError, "expected a context");
        return 0;
    }
    *(pawl_context **)turn = state_turn(((struct context *)context)->state);
    return *(pawl_context **)turn != NULL;
}

static PyObject *bytes_or_none(pawl_context *turn, const char *bytes, size_t size)
{
    return unless_suspended(turn, Py_BuildValue("y#", bytes, (Py_ssize_t)size));
}

static PyObject *clocks(PyObject *Py_UNUSED(module), PyObject *context)
{
    pawl_context *turn;
    if (!turn_of(context, &turn))
        return NULL;
    return Py_BuildValue("LL", (long long)pawl_now(turn), (long long)pawl_watermark(turn));
}

static PyObject *new_uuid(PyObject *Py_UNUSED(module), PyObject *context)
{
    pawl_context *turn;
    if (!turn_of(context, &turn))
        return NULL;
    return unless_suspended(turn, PyUnicode_FromString(pawl_uuid(turn)));
}

static PyObject *timer_set(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    pawl_context *turn;
    const char *name;
    int is_event_time;
    long long time_us;
    if (!PyArg_ParseTuple(arguments, "O&spL", turn_of, &turn, &name, &is_event_time, &time_us))
        return NULL;
    pawl_timer_set(turn, name, is_event_time ? PAWL_EVENT_TIME : PAWL_CLOCK_TIME, time_us);
    return done(turn);
}

static PyObject *change_named(PyObject *arguments, void (*change)(pawl_context *, const char *))
{
    pawl_context *turn;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&s", turn_of, &turn, &name))
        return NULL;
    change(turn, name);
    return done(turn);
}

static PyObject *measure_named(PyObject *arguments, uint64_t (*size)(pawl_context *, const char *))
{
    pawl_context *turn;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&s", turn_of, &turn, &name))
        return NULL;
    return unless_suspended(turn, PyLong_FromUnsignedLongLong(size(turn, name)));
}

static PyObject *timer_cancel(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return change_named(arguments, pawl_timer_cancel);
}

static PyObject *map_size(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return measure_named(arguments, pawl_map_size);
}

static PyObject *map_clear(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return change_named(arguments, pawl_map_clear);
}

typedef const void *map_reader(pawl_context *, const char *, const void *, size_t, size_t *);

static PyObject *read_map(PyObject *arguments, map_reader *reader)
{
    pawl_context *turn;
    const char *map;
    const char *key;
    Py_ssize_t key_size;
    if (!PyArg_ParseTuple(arguments, "O&sz#", turn_of, &turn, &map, &key, &key_size))
        return NULL;
    size_t size;
    const char *found = reader(turn, map, key, (size_t)key_size, &size);
    return bytes_or_none(turn, found, size);
}

static PyObject *map_get(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return read_map(arguments, pawl_map_get);
}

static PyObject *map_next(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return read_map(arguments, pawl_map_next);
}

static PyObject *map_put(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    pawl_context *turn;
    const char *map;
    const char *key;
    const char *value;
    Py_ssize_t key_size;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&sy#z#", turn_of, &turn, &map, &key, &key_size, &value,
                          &size))
        return NULL;
    if (value)
        pawl_map_put(turn, map, key, (size_t)key_size, value, (size_t)size);
    else
        pawl_map_remove(turn, map, key, (size_t)key_size);
    return done(turn);
}

static PyObject *list_size(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return measure_named(arguments, pawl_list_size);
}

static PyObject *list_clear(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return change_named(arguments, pawl_list_clear);
}

static PyObject *list_remove_first(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return change_named(arguments, pawl_list_remove_first);
}

static PyObject *list_get(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    pawl_context *turn;
    const char *list;
    long long index;
    if (!PyArg_ParseTuple(arguments, "O&sL", turn_of, &turn, &list, &index))
        return NULL;
    size_t size = 0;
    const char *found = index < 0 ? NULL : pawl_list_get(turn, list, (uint64_t)index, &size);
    return bytes_or_none(turn, found, size);
}

static PyObject *list_append(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    pawl_context *turn;
    const char *list;
    const char *value;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&sy#", turn_of, &turn, &list, &value, &size))
        return NULL;
    pawl_list_append(turn, list, value, (size_t)size);
    return done(turn);
}

static PyObject *call_start(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    pawl_context *turn;
    const char *function;
    const char *request;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&sy#", turn_of, &turn, &function, &request, &size))
        return NULL;
    pawl_call_number call = pawl_call_start(turn, function, request, (size_t)size);
    return unless_suspended(turn, PyLong_FromSize_t(call));
}

static PyObject *call_outcome(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    pawl_context *turn;
    Py_ssize_t call;
    if (!PyArg_ParseTuple(arguments, "O&n", turn_of, &turn, &call))
        return NULL;
    int status;
    size_t size = 0;
    const char *reason = pawl_call_failure(turn, (pawl_call_number)call, &status);
    const char *reply = reason ? NULL : pawl_call_reply(turn, (pawl_call_number)call, &size);
    return unless_suspended(turn, Py_BuildValue("y#yi", reply, (Py_ssize_t)size, reason, status));
}

PyMethodDef context_functions[] = {
    {"clocks", clocks, METH_O, NULL},
    {"new_uuid", new_uuid, METH_O, NULL},
    {"timer_set", timer_set, METH_VARARGS, NULL},
    {"timer_cancel", timer_cancel, METH_VARARGS, NULL},
    {"map_size", map_size, METH_VARARGS, NULL},
    {"map_clear", map_clear, METH_VARARGS, NULL},
    {"map_get", map_get, METH_VARARGS, NULL},
    {"map_next", map_next, METH_VARARGS, NULL},
    {"map_put", map_put, METH_VARARGS, NULL},
    {"list_size", list_size, METH_VARARGS, NULL},
    {"list_clear", list_clear, METH_VARARGS, NULL},
    {"list_remove_first", list_remove_first, METH_VARARGS, NULL},
    {"list_get", list_get, METH_VARARGS, NULL},
    {"list_append", list_append, METH_VARARGS, NULL},
    {"call_start", call_start, METH_VARARGS, NULL},
    {"call_outcome", call_outcome, METH_VARARGS, NULL},
    {0},
};
