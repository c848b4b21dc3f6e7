// The table of formats, and what they share.
#include "encoder/formats/format.h"

#include "base/preallocation.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

static const format *const formats[] = {&json_format, &raw_format, &npy_format, &safetensors_format, NULL};

const format *format_named(const char *name) {
    for (const format *const *kind = formats; *kind; kind++)
        if (!strcmp(name, (*kind)->name)) return *kind;
    return NULL;
}

const format *format_of_path(const char *path) {
    const char *ending = strrchr(path, '.');
    for (const format *const *kind = formats; ending && *kind; kind++)
        for (const char *const *extension = (*kind)->extensions; *extension; extension++)
            if (!strcasecmp(ending, *extension)) return *kind;
    return NULL;
}

bool is_other_format(const char *path) {
    static const char *const extensions[] = {
        "7z",    "ann",      "arrow",     "avro",   "bf16",   "bmp",   "bson",    "bz2",        "cbor",    "ckpt",
        "csv",   "dat",      "db",        "duckdb", "f16",    "f64",   "faiss",   "fbin",       "feather", "fp16",
        "fp32",  "fvecs",    "gguf",      "gif",    "gz",     "h5",    "hdf",     "hdf5",       "html",    "idx",
        "index", "ipc",      "jld2",      "joblib", "jpeg",   "jpg",   "json5",   "jsonlines",  "lance",   "lmdb",
        "lz4",   "mat",      "md",        "mds",    "memmap", "mmap",  "mp4",     "msgpack",    "nc",      "ndjson",
        "np",    "npz",      "numpy",     "onnx",   "orc",    "parq",  "parquet", "pb",         "pdf",     "pickle",
        "pkl",   "png",      "pq",        "pt",     "pth",    "rdata", "rds",     "safetensor", "sqlite",  "sqlite3",
        "tar",   "tfrecord", "tfrecords", "tgz",    "tif",    "tiff",  "toml",    "torch",      "tsv",     "txt",
        "vec",   "webp",     "xls",       "xlsx",   "xml",    "xz",    "yaml",    "yml",        "zarr",    "zip",
        "zst",   NULL};
    return has_extension(path, extensions);
}

const char *format_extension(const format *kind, value_type type) {
    return kind == &raw_format && type != TYPE_F32 ? ".raw" : kind->extensions[0];
}

bool output_begin(output *out, failure *why) {
    if (!out->kind->header) return true;
    size_t size;
    char *header = out->kind->header(&size, out->what, out->settings);
    const bool written = output_bytes(out, header, size, why);
    free(header);
    return written;
}

bool output_rows(output *out, const void *values, size_t count, failure *why) {
    const bool written = out->kind->rows(out, values, count, why);
    out->rows += count;
    return written;
}

bool output_end(output *out, const char *error, failure *why) {
    return !out->kind->end || out->kind->end(out, error, why);
}

double output_size(const format *kind, const description *what, const encode_settings *settings) {
    const double json_number_bytes = 12.5; // nine digits, a point, a comma, and often a sign or a leading zero
    const double bytes = (double)what->rows * (double)stored_row_bytes(settings, what->columns);
    return kind->is_text ? bytes / (double)values_bytes(settings->request.form.type, 1) * json_number_bytes : bytes;
}

bool output_bytes(output *out, const void *bytes, size_t size, failure *why) {
    const long offset = out->start == AT_POSITION ? AT_POSITION : out->start + (long)out->bytes;
    out->bytes += size;
    if (out->checksum) XXH3_64bits_update(out->checksum, bytes, size);
    if (out->write) return out->write(out->context, bytes, size, why);
    if (out->is_preallocated) prefault(out->descriptor, offset, size);
    return write_all(out->descriptor, bytes, size, offset, out->name, why);
}

bool output_binary_rows(output *out, const void *values, size_t count, failure *why) {
    const size_t row_bytes = values_bytes(out->settings->request.form.type, out->what->columns),
                 copies = out->settings->streams;
    if (copies <= 1) return output_bytes(out, values, count * row_bytes, why);
    char buffer[1 << 18];
    for (size_t next = 0; next < count * copies;) {
        const size_t gathered = MIN(sizeof buffer / row_bytes, count * copies - next);
        for (size_t i = 0; i < gathered; i++, next++)
            memcpy(buffer + i * row_bytes, (const char *)values + next / copies * row_bytes, row_bytes);
        if (!output_bytes(out, buffer, gathered * row_bytes, why)) return false;
    }
    return true;
}
