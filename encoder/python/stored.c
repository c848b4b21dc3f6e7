// What `glmvis encode` has stored, through the code that the command itself reads it with.
#include "encoder/python/binding.h"

#include "base/containers.h"
#include "base/option.h"
#include "encoder/formats/array.h"
#include "encoder/store/manifest.h"

typedef struct {
    PyObject base;
    mapping file;
    stored_array array;
} file_object;

static PyTypeObject *file_type;

static PyObject *shape_of(const manifest_entry *entry) {
    const cJSON *sides = cJSON_GetObjectItemCaseSensitive(entry->json, "shape");
    PyObject *shape = PyList_New(0);
    for (const cJSON *side = sides ? sides->child : NULL; side && shape; side = side->next)
        append(&shape, PyLong_FromLong(side->valueint));
    return shape;
}

// In the order of _stored.Entry.
static PyObject *tuple_of(const manifest_entry *entry) {
    const char *error = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry->json, "error"));
    return Py_BuildValue("LNNNOKN(iii)", (long long)entry->written_ns, text_or_none(entry->name),
                         text_or_none(entry->path), text_or_none(entry->failed ? error : NULL),
                         entry->has_result ? Py_True : Py_False, (unsigned long long)entry->checksum, shape_of(entry),
                         entry->grid[0], entry->grid[1], entry->grid[2]);
}

static PyObject *read_entries(manifest_reader *reader, const char *path) {
    char *header = cJSON_PrintUnformatted(reader->header);
    if (!header) return PyErr_NoMemory();
    PyObject *entries = PyList_New(0);
    for (manifest_entry entry; entries && manifest_reader_next(reader, &entry); manifest_entry_free(&entry))
        append(&entries, PyErr_CheckSignals() == 0 ? tuple_of(&entry) : NULL);
    PyObject *read = Py_BuildValue("ysN", header, manifest_extension(reader->header), entries);
    free(header);
    if (!read || (!reader->damaged_lines && !ferror(reader->stream))) return read;
    Py_DECREF(read);
    failure why;
    fail(&why, "%s has lines that cannot be read; run `glmvis encode` again to mend it", path);
    return raise_error(GLMVIS_BAD_INPUT, why.text);
}

static PyObject *read_manifest(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *path;
    if (!PyArg_Parse(argument, "y", &path)) return NULL;
    failure why;
    manifest_reader reader;
    const bool opened = manifest_reader_open(&reader, path, &why) &&
                        (reader.header || fail(&why, "%s has lost its settings; run `glmvis encode` again", path));
    PyObject *read = opened ? read_entries(&reader, path) : raise_error(GLMVIS_BAD_INPUT, why.text);
    manifest_reader_close(&reader);
    return read;
}

static PyObject *list_manifests(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *folder;
    char **paths;
    if (!PyArg_Parse(argument, "y", &folder)) return NULL;
    PyObject *list =
        manifests_in_folder(&paths, folder) ? PyList_New(0) : PyErr_SetFromErrnoWithFilename(PyExc_OSError, folder);
    for (long i = 0; list && i < arrlen(paths); i++) append(&list, PyBytes_FromString(paths[i]));
    manifests_free(paths);
    return list;
}

static PyObject *path_of_line(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *line;
    Py_ssize_t length;
    if (!PyArg_Parse(argument, "y#", &line, &length)) return NULL;
    char *path = path_of_list_line(line, length);
    PyObject *text = text_or_none(path);
    free(path);
    return text;
}

static void file_dealloc(file_object *self) {
    array_free(&self->array);
    mapping_close(&self->file);
    free_object(self);
}

static PyObject *open_file(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path, *dtype;
    if (!PyArg_ParseTuple(arguments, "ys", &path, &dtype)) return NULL;
    file_object *self = NEW_OBJECT(file_type);
    if (!self) return NULL;
    failure why;
    value_type raw_type;
    PyThreadState *thread = PyEval_SaveThread();
    const bool opened = parse_choice(&(option){.value = "f32|f16|bf16", .target = &raw_type}, dtype, &why) &&
                        mapping_open(&self->file, path, &why) &&
                        array_read(&self->array, &(span){self->file.bytes, self->file.size}, path, raw_type, &why);
    PyEval_RestoreThread(thread);
    if (opened) return (PyObject *)self;
    Py_DECREF(self);
    fail(&why, "%s: %s", path, why.text);
    return raise_error(GLMVIS_BAD_INPUT, why.text);
}

static PyObject *file_checksum(file_object *self, PyObject *Py_UNUSED(arguments)) {
    PyThreadState *thread = PyEval_SaveThread();
    const uint64_t checksum = XXH3_64bits(self->file.bytes, self->file.size);
    PyEval_RestoreThread(thread);
    return PyLong_FromUnsignedLongLong(checksum);
}

static PyObject *file_count(file_object *self, PyObject *Py_UNUSED(arguments)) {
    return PyLong_FromSize_t(self->array.count);
}

static PyObject *file_read(file_object *self, PyObject *arguments) {
    const stored_array *array = &self->array;
    Py_ssize_t first, count;
    if (!PyArg_ParseTuple(arguments, "nn", &first, &count)) return NULL;
    if (first < 0 || count < 0 || (size_t)first + count > array->count) Py_RETURN_NONE;
    const bool widens = array->type == TYPE_BF16; // NumPy has no such type
    const value_type given = widens ? TYPE_F32 : array->type;
    PyObject *values = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)values_bytes(given, count));
    if (!values) return NULL;
    void *out = PyByteArray_AsString(values);
    const uint8_t *in = array->values + values_bytes(array->type, first);
    const size_t size = values_bytes(array->type, count);

    PyThreadState *thread = PyEval_SaveThread();
    if (widens)
        values_widen(out, in, array->type, count);
    else
        memcpy(out, in, size);
    const uint64_t checksum = XXH3_64bits(in, size);
    PyEval_RestoreThread(thread);
    return Py_BuildValue("NsK", values, given == TYPE_F32 ? "float32" : "float16", (unsigned long long)checksum);
}

bool add_stored(PyObject *module) {
    static PyMethodDef methods[] = {
        {"checksum", (PyCFunction)file_checksum, METH_NOARGS, NULL},
        {"count", (PyCFunction)file_count, METH_NOARGS, NULL},
        {"read", (PyCFunction)file_read, METH_VARARGS, NULL},
        {0},
    };
    static PyMethodDef functions[] = {
        {"list_manifests", list_manifests, METH_O, NULL},
        {"read_manifest", read_manifest, METH_O, NULL},
        {"path_of_line", path_of_line, METH_O, NULL},
        {"open_file", open_file, METH_VARARGS, NULL},
        {0},
    };
    static PyType_Slot slots[] = {{Py_tp_dealloc, file_dealloc}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"glmvis._core.File", sizeof(file_object), 0, TYPE_FLAGS, slots};
    file_type = add_type(module, &spec);
    return file_type && PyModule_AddFunctions(module, functions) == 0;
}
