#include "module.h"

#include "context.h"
#include "row.h"

struct package package;

PyObject *message_of(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

bool succeeded(pawl_error *error)
{
    if (!error)
        return true;
    PyObject *exception =
        PyObject_CallFunction(package.error_of, "iyy", (int)pawl_error_get_kind(error),
                              pawl_error_message(error), pawl_error_hint(error));
    pawl_error_free(error);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return false;
}

PyObject *none_unless(pawl_error *error)
{
    return succeeded(error) ? Py_NewRef(Py_None) : NULL;
}

PyObject *report_of(pawl_error *error, char *report)
{
    if (!succeeded(error))
        return NULL;
    PyObject *text = message_of(report);
    pawl_free(report);
    return text;
}

const char *name_of(PyObject *name)
{
    if (!PyUnicode_CheckExact(name) && !PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "a name must be a str, not %R", name);
        return NULL;
    }
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);
    if (!text || strlen(text) == (size_t)size)
        return text;
    PyErr_Format(PyExc_ValueError, "the name %R has a zero character", name);
    return NULL;
}

void free_instance(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static bool import(const char *module_name, const char *name, PyObject **found)
{
    PyObject *module = PyImport_ImportModule(module_name);
    *found = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return *found;
}

static bool import_package(void)
{
    return import("pawl._errors", "error_of", &package.error_of) &&
           import("pawl._errors", "Suspended", &package.suspended) &&
           import("pawl._values", "parser_for", &package.parser_for) &&
           import("pawl._values", "to_text", &package.to_text) &&
           import("pawl._values", "to_json", &package.to_json) &&
           import("pawl._stored", "encode", &package.encode) &&
           import("pawl._stored", "decode", &package.decode);
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

static bool furnish(PyObject *module)
{
    PyMethodDef *tables[] = {pipeline_functions, callback_functions,  context_functions,
                             feed_functions,     directory_functions, NULL};
    for (PyMethodDef **table = tables; *table; table++) {
        if (PyModule_AddFunctions(module, *table) < 0)
            return false;
    }
    return add_type(module, &row_spec, &row_type) && add_type(module, &state_spec, &state_type) &&
           add_type(module, &context_spec, &context_type) &&
           PyModule_AddStringConstant(module, "VERSION", pawl_version()) == 0;
}

/* NOLINTNEXTLINE(readability-identifier-naming): Python looks for this name. */
PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pawl._native", .m_size = -1};
    PyObject *module = import_package() ? PyModule_Create(&definition) : NULL;
    if (module && !furnish(module))
        Py_CLEAR(module);
    return module;
}
