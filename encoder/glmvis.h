// libglmvis: the vision tower of GLM-5.3-Flash, from an image, a clip or a document to its embedding.
//
// Any thread may call any function at any time, except on a handle that another thread is freeing. The library
// installs no signal handler, sets no variable, prints nothing and never ends the process. A handle is of no use in a
// forked child: calls on it fail there.
//
// A function that returns NULL has failed, and says why in `error` unless that is NULL. Freeing NULL does nothing.
#ifndef GLMVIS_H
#define GLMVIS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

const char *glmvis_version(void);

// Errors

typedef enum {
    GLMVIS_BAD_INPUT = 1, // the image or clip cannot be read, or is past a limit
    GLMVIS_BAD_REQUEST,   // an option or argument is wrong
    GLMVIS_BAD_WEIGHTS,   // from a request, this kind and the next mean that the encoder can do no more
    GLMVIS_DEVICE_FAILED,
    GLMVIS_OUT_OF_MEMORY, // on the host or on the card
    GLMVIS_CANCELLED,
    GLMVIS_NOT_READY, // glmvis_collect ran out of time, and may be called again
} glmvis_error_kind;

typedef struct {
    glmvis_error_kind kind;
    char message[1024]; // the cause, without the input's name
} glmvis_error;

// Encoders

typedef struct glmvis_encoder glmvis_encoder;

// Loads the weights onto a device. `options` is NULL, or names and values in turn and then NULL:
//     {"model", "weights/", "device", "cuda:1", NULL}
// The names are model, device, precision, block_eps and threads. Each means what it does for `glmvis encode`.
glmvis_encoder *glmvis_open(const char *const *options, glmvis_error *error);

// Cancels what is unfinished, and joins the encoder's threads. Its requests and results stay valid until freed.
void glmvis_close(glmvis_encoder *encoder);

typedef struct {
    const char *model;       // the path of the weights
    const char *fingerprint; // of their values, as `glmvis encode` records it
    int stand_in;            // 1 if they are for tests and timing only
    const char *backend;     // "cuda" or "cpu"
    const char *device;      // its name
    const char *precision;   // "half" or "exact"
    // Sentences for the user, such as why it runs on the CPU. They end with NULL.
    const char *const *notices;
} glmvis_info;

// Valid until the encoder is closed.
const glmvis_info *glmvis_describe(const glmvis_encoder *encoder);

// Inputs

// Start with one of the three functions below, so that later releases can add fields.
typedef struct glmvis_input {
    size_t struct_size;

    const char *path; // a file, a folder of a clip's frames, or one page, as "doc.pdf/2"

    const void *bytes; // of a file
    size_t byte_count;

    const unsigned char *pixels; // upright, 8 bits a sample, with no gap between lines or frames
    int width, height;
    int channels; // 3 for RGB; 1, 2 and 4 are gray, gray with alpha, and RGBA
    int frames;   // of a clip, which are all taken; 0 for an image

    // The path is copied. Bytes and pixels are not, and must stay as they are until `release` or the request's end.
    // Both callbacks are optional. They get `context`, run on any thread, and may not wait for the encoder.
    // `fetch` runs when the input's turn comes, and sets `bytes` and `byte_count`. It returns 0, or else sets `error`.
    int (*fetch)(void *context, const void **bytes, size_t *byte_count, glmvis_error *error);
    // `release` runs once for each submitted input, as soon as that has been decoded, or has failed or been cancelled.
    void (*release)(void *context, int was_decoded);
    void *context;
} glmvis_input;

static inline glmvis_input glmvis_path(const char *path) {
    const glmvis_input input = {sizeof input, path, NULL, 0, NULL, 0, 0, 0, 0, NULL, NULL, NULL};
    return input;
}

static inline glmvis_input glmvis_bytes(const void *bytes, size_t byte_count) {
    const glmvis_input input = {sizeof input, NULL, bytes, byte_count, NULL, 0, 0, 0, 0, NULL, NULL, NULL};
    return input;
}

static inline glmvis_input glmvis_rgb(const unsigned char *pixels, int width, int height) {
    const glmvis_input input = {sizeof input, NULL, NULL, 0, pixels, width, height, 3, 0, NULL, NULL, NULL};
    return input;
}

// A request's options. Wherever they are taken, NULL means the defaults.

typedef struct glmvis_options glmvis_options;

// Takes names and values as glmvis_open does: {"pool", "mean", "normalize", "true", "max_tokens", "256", NULL}.
// The names are those of the options of `glmvis encode` that shape one result, with _ for -, and two more:
//     on_device   "true" leaves the values on the card
//     in_parts    "true" gives one result for each pair of frames or page, so that the whole is never held
glmvis_options *glmvis_options_parse(const char *const *options, glmvis_error *error);
void glmvis_options_free(glmvis_options *options);

// Results

typedef enum { GLMVIS_F32, GLMVIS_F16, GLMVIS_BF16 } glmvis_dtype;
typedef enum { GLMVIS_IMAGE, GLMVIS_VIDEO, GLMVIS_DOCUMENT } glmvis_media;

// A PDF, or a TIFF of several pages, gives each page's rows in turn; with pool, one row each.
typedef struct {
    int number; // from 1
    int width, height;
    int grid_thw[3];
    size_t first_row, rows;
} glmvis_page;

typedef struct {
    void *values; // [rows, columns]; complete, and the caller's to change
    size_t rows, columns;
    glmvis_dtype dtype;
    int device; // the number of the card that holds the values, or -1 for the host
    // Set it to the cudaStream_t that reads values on a card, unless that is the default stream. They are reused only
    // after the work that it holds when the result is freed.
    void *stream;

    glmvis_media media;
    int width, height;   // upright, before any resizing
    int grid_thw[3];     // pairs of frames, and patches down and across
    const double *times; // of a clip's pairs, in seconds
    int redone;          // how many images or pairs overflowed in 16 bits, and were encoded again in exact precision

    size_t total_rows; // with in_parts, those of the whole
    int is_last;       // 0 if another part follows

    // A document's width, height and grid above are those of the first page in this result.
    const glmvis_page *pages; // of the whole document; with in_parts, only the first part has them
    int page_count;
    // What was wrong with the input and did not stand in the way, or NULL. With in_parts, the last part tells.
    const char *damage;
} glmvis_result;

void glmvis_result_free(glmvis_result *result);

// Requests

// Encodes one input, and waits for it. Calls from several threads share batches.
glmvis_result *glmvis_encode(glmvis_encoder *encoder, const glmvis_input *input, const glmvis_options *options,
                             glmvis_error *error);

typedef struct glmvis_request glmvis_request;

// Queues an input, and returns at once. Submit any number, and collect them in any order: work runs ahead only until
// 1.5 GiB of results await collection. A few hundred in hand keep a GPU busy with the smallest images.
glmvis_request *glmvis_submit(glmvis_encoder *encoder, const glmvis_input *input, const glmvis_options *options,
                              glmvis_error *error);

// Takes the request's result, or its next part. It waits up to `seconds`, or without limit if that is negative.
// Waiting for a request moves it ahead of those that nobody waits for.
glmvis_result *glmvis_collect(glmvis_request *request, double seconds, glmvis_error *error);

// Makes the request fail as GLMVIS_CANCELLED, and so ends another thread's wait for it.
void glmvis_cancel(glmvis_request *request);

// Every request needs this. It cancels what is unfinished, and returns once the input is no longer read.
void glmvis_request_free(glmvis_request *request);

#ifdef __cplusplus
}
#endif
#endif
