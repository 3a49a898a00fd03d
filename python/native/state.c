/* pawl/_stored.py owns the format of a value. Integers are so common that they are also read and
 * written here. */
#include "state.h"

#define HEADER "v1 "
#define HEADER_BYTES (sizeof HEADER - 1)
/* Any number with this many digits fits in 64 bits. */
#define SAFE_DIGITS 18

PyTypeObject *state_type;

pawl_context *state_turn(const struct state *state)
{
    if (state->turn && pthread_equal(state->thread, pthread_self()))
        return state->turn;
    PyErr_SetString(PyExc_RuntimeError,
                    "a context works only while its handler runs, and on the handler's thread");
    return NULL;
}

PyObject *unless_suspended(pawl_context *turn, PyObject *result)
{
    if (!result || !pawl_has_failed(turn))
        return result;
    Py_DECREF(result);
    PyErr_SetNone(package.suspended);
    return NULL;
}

static bool read_count(const char *bytes, size_t size, long long *count)
{
    if (size <= HEADER_BYTES || size > HEADER_BYTES + SAFE_DIGITS ||
        memcmp(bytes, HEADER, HEADER_BYTES) != 0)
        return false;
    *count = 0;
    for (size_t at = HEADER_BYTES; at < size; at++) {
        if (bytes[at] < '0' || bytes[at] > '9')
            return false;
        *count = *count * 10 + (bytes[at] - '0');
    }
    return true;
}

static bool store_count(pawl_context *turn, const char *name, PyObject *value)
{
    int overflow;
    long long count =
        PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : -1;
    if (count < 0)
        return false;
    char bytes[HEADER_BYTES + SAFE_DIGITS + 1];
    size_t start = sizeof bytes;
    do
        bytes[--start] = (char)('0' + count % 10);
    while (count /= 10);
    start -= HEADER_BYTES;
    memcpy(bytes + start, HEADER, HEADER_BYTES);
    pawl_value_set(turn, name, bytes + start, sizeof bytes - start);
    return true;
}

static bool store(pawl_context *turn, const char *name, PyObject *value)
{
    if (store_count(turn, name, value))
        return true;
    PyObject *bytes = PyObject_CallFunctionObjArgs(package.encode, value, NULL);
    if (!bytes)
        return false;
    pawl_value_set(turn, name, PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes));
    Py_DECREF(bytes);
    return true;
}

/* Notes what the handler now holds under this name. NULL is nothing. */
static bool lend(struct state *state, PyObject *name, PyObject *value)
{
    if (value && (PyDict_CheckExact(value) || PyList_CheckExact(value) ||
                  PyTuple_CheckExact(value) || Py_IS_TYPE(value, &PySet_Type)))
        return (state->lent || (state->lent = PyDict_New())) &&
               PyDict_SetItem(state->lent, name, value) == 0;
    return !state->lent || !PyDict_GetItem(state->lent, name) ||
           PyDict_DelItem(state->lent, name) == 0;
}

bool state_take_back(struct state *state)
{
    PyObject *name;
    PyObject *value;
    for (Py_ssize_t place = 0; state->lent && PyDict_Next(state->lent, &place, &name, &value);) {
        const char *spelled = name_of(name);
        if (!spelled || !store(state->turn, spelled, value))
            return false;
    }
    return true;
}

/* NULL without an exception if there is no such value. */
static PyObject *find(struct state *state, PyObject *name)
{
    pawl_context *turn = state_turn(state);
    const char *spelled = turn ? name_of(name) : NULL;
    if (!spelled)
        return NULL;
    PyObject *value = state->lent ? PyDict_GetItem(state->lent, name) : NULL;
    if (value)
        return Py_NewRef(value);
    size_t size;
    long long count;
    const char *bytes = pawl_value_get(turn, spelled, &size);
    if (!bytes) {
        Py_XDECREF(unless_suspended(turn, Py_NewRef(Py_None)));
        return NULL;
    }
    if (read_count(bytes, size, &count))
        return PyLong_FromLongLong(count);
    value = PyObject_CallFunction(package.decode, "y#", bytes, (Py_ssize_t)size);
    if (value && !lend(state, name, value))
        Py_CLEAR(value);
    return value;
}

/* A NULL value removes it, whether it is there or not. */
static int set_item(struct state *state, PyObject *name, PyObject *value)
{
    pawl_context *turn = state_turn(state);
    const char *spelled = turn ? name_of(name) : NULL;
    if (!spelled || (value && !store(turn, spelled, value)) || !lend(state, name, value))
        return -1;
    if (!value)
        pawl_value_remove(turn, spelled);
    if (!pawl_has_failed(turn))
        return 0;
    PyErr_SetNone(package.suspended);
    return -1;
}

static PyObject *get_item(struct state *state, PyObject *name)
{
    PyObject *value = find(state, name);
    if (!value && !PyErr_Occurred())
        PyErr_SetObject(PyExc_KeyError, name);
    return value;
}

static int contains(struct state *state, PyObject *name)
{
    PyObject *value = find(state, name);
    if (!value)
        return PyErr_Occurred() ? -1 : 0;
    Py_DECREF(value);
    return 1;
}

static PyObject *get(struct state *state, PyObject *const *arguments, Py_ssize_t count)
{
    if (count < 1 || count > 2)
        return PyErr_Format(PyExc_TypeError, "expected a name, and perhaps a default");
    PyObject *value = find(state, arguments[0]);
    return value || PyErr_Occurred() ? value : Py_NewRef(count == 2 ? arguments[1] : Py_None);
}

static PyObject *setdefault(struct state *state, PyObject *const *arguments, Py_ssize_t count)
{
    PyObject *value = get(state, arguments, count);
    bool is_default = value == (count == 2 ? arguments[1] : Py_None);
    if (is_default && set_item(state, arguments[0], value) < 0)
        Py_CLEAR(value);
    return value;
}

static PyObject *pop(struct state *state, PyObject *const *arguments, Py_ssize_t count)
{
    PyObject *value = count == 1 ? get_item(state, arguments[0]) : get(state, arguments, count);
    if (value && set_item(state, arguments[0], NULL) < 0)
        Py_CLEAR(value);
    return value;
}

static void destroy(struct state *state)
{
    Py_XDECREF(state->lent);
    free_instance(&state->base);
}

static PyMethodDef methods[] = {
    {"get", AS_METHOD(get), METH_FASTCALL, "The value, or else the default."},
    {"setdefault", AS_METHOD(setdefault), METH_FASTCALL, "The value, or else stores the default."},
    {"pop", AS_METHOD(pop), METH_FASTCALL, "Removes the value, and gives it or the default."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "The named values of one key."},
    {Py_tp_dealloc, destroy},
    {Py_tp_methods, methods},
    {Py_mp_subscript, get_item},
    {Py_mp_ass_subscript, set_item},
    {Py_sq_contains, contains},
    {0},
};

PyType_Spec state_spec = {"pawl.State", sizeof(struct state),
                          .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, .slots = slots};
