// The operations that a back end provides. Each is a whole step of the tower, which a back end may fuse or split.
// Whatever it does, an image's bits may not depend on the rest of its batch or on the number of threads.
#pragma once
#include "base/failure.h"
#include "kernels/model.h"

// The default is half on a GPU and exact on the CPU. A back end is always opened with one of those.
typedef enum { PRECISION_HALF, PRECISION_EXACT, PRECISION_DEFAULT } precision;

// Which of the GPU's kernels may run. Tests and benchmarks ask for less than the fastest.
typedef enum {
    KERNELS_FASTEST,
    KERNELS_GENERAL_SOFTMAX, // never the softmax for bounded scores
    KERNELS_PORTABLE,        // cuBLAS and the kernels for sm_80, on any card
} kernel_choice;

// The most tokens in one batch, and so in one image: rows and their offsets stay within 32 bits.
enum { MAX_BATCH_TOKENS = 120000 };

// An image's rows are its patches: by cell in raster order, then in raster order within the cell.
typedef struct packed_image {
    canvas pixels;
    int first_row, rows;
} packed_image;

typedef struct {
    const packed_image *images;
    int count, rows;
    bool step_by_step; // each step will be timed, and so cannot overlap the next
    bool urgent;       // the device has nothing else, so latency counts for more than overlap or a free core
} packed_batch;

// What becomes of the last step's values, in this order.
typedef struct {
    bool pool;       // the mean of each image's rows
    bool normalize;  // each remaining row divided by its length; a row of zeros stays
    value_type type; // F32, F16 or BF16
} output_form;

// One image's result. Whoever asks for it sets all but the last two.
typedef struct {
    output_form form;
    int rows, columns;
    void *values; // on the host, or from the back end's `memory->allocate_on_device`
    bool finite;  // all of the values are, as stored
    bool redone;  // in PRECISION_EXACT, as they were not finite in 16 bits
} embedding;

// A GPU's memory for results. These take the card's number, since a result may outlive its back end.
typedef struct {
    // A copy from the card to pinned memory runs at the bus's full speed.
    bool (*pin)(int device, void *start, size_t bytes);
    void (*unpin)(int device, void *start);
    void *(*allocate_on_device)(int device, size_t bytes, failure *why);
    bool (*copy_to_device)(int device, void *to, const void *from, size_t bytes, failure *why);
    // The memory is reused only after the work that `stream`, a cudaStream_t, holds now.
    void (*free_on_device)(int device, void *start, void *stream);
} device_memory;

enum { MAX_STAMPS = 4 * MAX_DEPTH + 8 };

typedef struct backend backend;
typedef struct lane lane; // one batch's way in and out; each back end has its own kind

typedef struct {
    // The model need not outlive this call on the GPU; the CPU may go on reading it.
    bool (*load)(backend *self, const model *weights, failure *why);
    void (*close)(backend *self);
    lane *(*open_lane)(backend *self, failure *why);
    void (*close_lane)(lane *work);

    // Takes the pixels. Lanes may send and receive at any time. `batch` stays valid until `receive`.
    bool (*send)(lane *work, const packed_batch *batch, failure *why);

    // From `begin` to `finish` one lane at a time has the back end's activations. The steps may only queue their
    // work; `receive` reports what went wrong in them.
    bool (*begin)(lane *work, failure *why);
    void (*embed)(lane *work);                      // x = patches W + b
    void (*project_qkv)(lane *work, int block);     // q, k, v = rms(x) W + b; q and k normed by head and rotated
    void (*attend)(lane *work, int block);          // a = softmax(q k / 8) v, within each image
    void (*project_and_add)(lane *work, int block); // x += a W + b
    void (*gated_mlp)(lane *work, int block);       // x += swiglu(rms(x)) W + b
    void (*downsample)(lane *work);                 // y = [rms(x) of a cell's 4 rows] W + b
    void (*merge)(lane *work);                      // the same, and then y = swiglu(gelu(layer_norm(y W))) W
    // Starts to give each image's result its part of y [rows / 4, OUT_WIDTH] if `tokens`, and otherwise of
    // x [rows, WIDTH]. `results` stays valid until `receive`; if it is NULL, the values stay on the device as float32.
    // In a step_by_step batch, more steps may follow it and its `receive`: neither they nor `downsample` change x.
    void (*finish)(lane *work, bool tokens, embedding *results);

    // Waits until the results of `finish`, if any, are complete.
    bool (*receive)(lane *work, failure *why);

    // Notes the time at which the steps so far end. After `receive`, gives the milliseconds from stamp index - 1 to
    // index.
    void (*stamp)(lane *work, int index);
    double (*stamp_ms)(lane *work, int index);
} backend_operations;

struct backend {
    const backend_operations *operations;
    const char *kind; // "cpu" or "cuda"
    char name[256];   // the processor or the card
    precision arithmetic;
    int batch_tokens;            // a batch of this many tokens keeps it busy
    const device_memory *memory; // NULL for the CPU
    bool is_guest;               // set before `load` if other code in the process may use the card
};

backend *cpu_open(precision arithmetic, int threads, failure *why);

// Sets *absent when there is no usable card at all, as opposed to one that failed.
backend *cuda_open(int device, precision arithmetic, kernel_choice kernels, bool *absent, failure *why);
