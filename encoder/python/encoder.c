// Encoders, options and requests. The GIL guards each handle, and is let go around every call that may wait.
#include "encoder/python/binding.h"

#include <stdlib.h>

// How long Ctrl-C may go unanswered.
#define SECONDS_BETWEEN_SIGNALS 0.05

typedef struct {
    PyObject base;
    glmvis_encoder *handle; // NULL once it is closed
} encoder_object;

typedef struct {
    PyObject base;
    glmvis_options *handle;
} options_object;

typedef struct {
    PyObject base;
    glmvis_request *handle;
    PyObject *input; // keeps the bytes or pixels alive
} request_object;

static PyTypeObject *encoder_type, *options_type, *request_type;

// A tuple of bytes as the library takes options. The caller frees the array, and the tuple keeps the texts.
static const char **texts_of(PyObject *tuple) {
    const Py_ssize_t count = PyTuple_Size(tuple);
    const char **texts = calloc(count + 1, sizeof *texts);
    if (!texts) return (const char **)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &texts[i])) {
            free(texts);
            return NULL;
        }
    return texts;
}

// Requests

static void request_dealloc(request_object *self) {
    PyThreadState *thread = PyEval_SaveThread();
    glmvis_request_free(self->handle);
    PyEval_RestoreThread(thread);
    Py_XDECREF(self->input);
    free_object(self);
}

static PyObject *request_poll(request_object *self, PyObject *Py_UNUSED(arguments)) {
    glmvis_error error;
    glmvis_result *result = glmvis_collect(self->handle, 0, &error);
    if (result) return values_of(result);
    return error.kind == GLMVIS_NOT_READY ? Py_NewRef(Py_None) : raise_error(error.kind, error.message);
}

static PyObject *request_wait(request_object *self, PyObject *Py_UNUSED(arguments)) {
    do {
        glmvis_error error;
        PyThreadState *thread = PyEval_SaveThread();
        glmvis_result *result = glmvis_collect(self->handle, SECONDS_BETWEEN_SIGNALS, &error);
        PyEval_RestoreThread(thread);
        if (result) return values_of(result);
        if (error.kind != GLMVIS_NOT_READY) return raise_error(error.kind, error.message);
    } while (PyErr_CheckSignals() == 0);
    glmvis_cancel(self->handle); // now, since a traceback may keep the request for long
    return NULL;
}

static PyMethodDef request_methods[] = {
    {"poll", (PyCFunction)request_poll, METH_NOARGS, NULL},
    {"wait", (PyCFunction)request_wait, METH_NOARGS, NULL},
    {0},
};
static PyType_Slot request_slots[] = {{Py_tp_dealloc, request_dealloc}, {Py_tp_methods, request_methods}, {0}};
static PyType_Spec request_spec = {"glmvis._core.Request", sizeof(request_object), 0, TYPE_FLAGS, request_slots};

// Options

static void options_dealloc(options_object *self) {
    glmvis_options_free(self->handle);
    free_object(self);
}

static PyObject *parse_options(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char **texts = texts_of(arguments);
    if (!texts) return NULL;
    glmvis_error error;
    glmvis_options *handle = glmvis_options_parse(texts, &error);
    free(texts);
    if (!handle) return raise_error(error.kind, error.message);
    options_object *self = NEW_OBJECT(options_type);
    if (self)
        self->handle = handle;
    else
        glmvis_options_free(handle);
    return (PyObject *)self;
}

static PyType_Slot options_slots[] = {{Py_tp_dealloc, options_dealloc}, {0}};
static PyType_Spec options_spec = {"glmvis._core.Options", sizeof(options_object), 0, TYPE_FLAGS, options_slots};

// Encoders

static void close_encoder(encoder_object *self) {
    glmvis_encoder *handle = self->handle;
    self->handle = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    glmvis_close(handle);
    PyEval_RestoreThread(thread);
}

static void encoder_dealloc(encoder_object *self) {
    close_encoder(self);
    free_object(self);
}

static PyObject *encoder_close(encoder_object *self, PyObject *Py_UNUSED(arguments)) {
    close_encoder(self);
    Py_RETURN_NONE;
}

static PyObject *submit(encoder_object *self, const glmvis_input *input, const options_object *options,
                        PyObject *owner) {
    request_object *request = NEW_OBJECT(request_type);
    if (!request) return NULL;
    glmvis_error error = {GLMVIS_BAD_REQUEST, "the encoder is closed"};
    request->input = Py_NewRef(owner);
    request->handle = self->handle ? glmvis_submit(self->handle, input, options->handle, &error) : NULL;
    if (request->handle) return (PyObject *)request;
    Py_DECREF(request);
    return raise_error(error.kind, error.message);
}

static PyObject *encoder_submit_path(encoder_object *self, PyObject *arguments) {
    const options_object *options;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "O!y", options_type, &options, &path)) return NULL;
    const glmvis_input input = glmvis_path(path);
    return submit(self, &input, options, Py_None);
}

static PyObject *encoder_submit_bytes(encoder_object *self, PyObject *arguments) {
    const options_object *options;
    PyObject *bytes;
    if (!PyArg_ParseTuple(arguments, "O!S", options_type, &options, &bytes)) return NULL;
    const glmvis_input input = glmvis_bytes(PyBytes_AsString(bytes), PyBytes_Size(bytes));
    return submit(self, &input, options, bytes);
}

// The buffer protocol is not in this ABI, so the pixels come as an address.
static PyObject *encoder_submit_pixels(encoder_object *self, PyObject *arguments) {
    const options_object *options;
    PyObject *owner, *address;
    glmvis_input input = glmvis_rgb(NULL, 0, 0);
    if (!PyArg_ParseTuple(arguments, "O!OO!(iiii)", options_type, &options, &owner, &PyLong_Type, &address,
                          &input.frames, &input.height, &input.width, &input.channels))
        return NULL;
    input.pixels = PyLong_AsVoidPtr(address);
    return submit(self, &input, options, owner);
}

static PyObject *describe(const glmvis_info *info) {
    PyObject *notices = PyList_New(0);
    for (const char *const *next = info->notices; notices && *next; next++) append(&notices, text_or_none(*next));
    return Py_BuildValue("{sN ss sO ss ss ss sN}", "model", text_or_none(info->model), "fingerprint", info->fingerprint,
                         "stand_in", info->stand_in ? Py_True : Py_False, "backend", info->backend, "device",
                         info->device, "precision", info->precision, "notices", notices);
}

static PyObject *open_encoder(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char **texts = texts_of(arguments);
    if (!texts) return NULL;
    glmvis_error error;
    PyThreadState *thread = PyEval_SaveThread();
    glmvis_encoder *handle = glmvis_open(texts, &error);
    PyEval_RestoreThread(thread);
    free(texts);
    if (!handle) return raise_error(error.kind, error.message);
    encoder_object *self = NEW_OBJECT(encoder_type);
    if (!self) {
        glmvis_close(handle);
        return NULL;
    }
    self->handle = handle;
    return Py_BuildValue("NN", self, describe(glmvis_describe(handle)));
}

static PyMethodDef encoder_methods[] = {
    {"close", (PyCFunction)encoder_close, METH_NOARGS, NULL},
    {"submit_path", (PyCFunction)encoder_submit_path, METH_VARARGS, NULL},
    {"submit_bytes", (PyCFunction)encoder_submit_bytes, METH_VARARGS, NULL},
    {"submit_pixels", (PyCFunction)encoder_submit_pixels, METH_VARARGS, NULL},
    {0},
};
static PyType_Slot encoder_slots[] = {{Py_tp_dealloc, encoder_dealloc}, {Py_tp_methods, encoder_methods}, {0}};
static PyType_Spec encoder_spec = {"glmvis._core.Encoder", sizeof(encoder_object), 0, TYPE_FLAGS, encoder_slots};

bool add_encoder(PyObject *module) {
    static PyMethodDef functions[] = {
        {"open_encoder", open_encoder, METH_VARARGS, NULL},
        {"parse_options", parse_options, METH_VARARGS, NULL},
        {0},
    };
    encoder_type = add_type(module, &encoder_spec);
    options_type = encoder_type ? add_type(module, &options_spec) : NULL;
    request_type = options_type ? add_type(module, &request_spec) : NULL;
    return request_type && PyModule_AddFunctions(module, functions) == 0;
}
