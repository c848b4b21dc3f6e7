// The module itself, and what its types share.
#include "encoder/python/binding.h"

static PyObject *make_error;

PyObject *raise_error(glmvis_error_kind kind, const char *message) {
    PyObject *error = PyObject_CallFunction(make_error, "iN", kind, text_or_none(message));
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

void free_object(void *object) {
    PyTypeObject *type = Py_TYPE(object);
    PyObject_Free(object);
    Py_DECREF(type);
}

void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) != 0) Py_CLEAR(*list);
    Py_XDECREF(item);
}

// A name or a message need not be UTF-8.
PyObject *text_or_none(const char *text) { return text ? PyUnicode_DecodeFSDefault(text) : Py_NewRef(Py_None); }

static bool import_errors(void) {
    PyObject *errors = PyImport_ImportModule("glmvis._errors");
    make_error = errors ? PyObject_GetAttrString(errors, "of_kind") : NULL;
    Py_XDECREF(errors);
    return make_error != NULL;
}

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "glmvis._core", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && import_errors() && add_encoder(module) && add_values(module) && add_stored(module) &&
        PyModule_AddStringConstant(module, "version", glmvis_version()) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
