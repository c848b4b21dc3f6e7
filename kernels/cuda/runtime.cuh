// The host's side of the CUDA runtime: errors, memory and launches.
#pragma once
extern "C" {
#include "kernels/kernels.h"
}

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <stdexcept>

// Throws a std::runtime_error with a message for the user. `attempt` catches it before it reaches C.
void check(cudaError_t status);

struct out_of_device_memory : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Null if the driver lacks it. Going through the runtime spares the program a link to libcuda.
template <class Function> Function *driver_function(const char *name) {
    void *found = nullptr;
    cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault);
    return reinterpret_cast<Function *>(found);
}

// Makes a card the calling thread's, and then gives the thread back the context that a host program had there.
class device_scope {
  public:
    explicit device_scope(int device);
    device_scope(const device_scope &) = delete;
    ~device_scope();

    cudaError_t status;

  private:
    struct CUctx_st *previous;
    // A capture in the host program would otherwise make allocations and waits on any thread fail.
    cudaStreamCaptureMode other_mode = cudaStreamCaptureModeRelaxed;
};

// Runs `body` on a card, and turns what it throws into a failure.
template <class Body> bool attempt(int device, failure *why, Body body) {
    try {
        const device_scope scope(device);
        check(scope.status);
        body();
        return true;
    } catch (const std::bad_alloc &) {
        return fail_out_of_memory(why);
    } catch (const out_of_device_memory &error) {
        return fail_as(why, FAILURE_MEMORY, "%s", error.what());
    } catch (const std::exception &error) {
        return fail_as(why, FAILURE_DEVICE, "%s", error.what());
    }
}

__host__ __device__ constexpr int ceil_div(int count, int unit) { return (count + unit - 1) / unit; }

enum class memory { device, pinned };

// Memory that only grows. Growing drops the contents, and waits for the device to finish with them.
class buffer {
  public:
    buffer() = default;
    explicit buffer(memory place) : place(place) {}
    buffer(const buffer &) = delete;
    ~buffer() { release(); }

    template <class T> T *reserve(size_t count) { return static_cast<T *>(reserve_bytes(count * sizeof(T))); }

  private:
    void *reserve_bytes(size_t bytes);
    void release();

    memory place = memory::device;
    void *data = nullptr;
    size_t capacity = 0;
};

// The address at which kernels see pinned memory. It is the host's own on Linux, but not under WSL.
template <class T> T *seen_from_device(T *pinned) {
    void *mapped;
    check(cudaHostGetDevicePointer(&mapped, pinned, 0));
    return static_cast<T *>(mapped);
}

// Lays several arrays out in one buffer.
// `lay_out` is called twice, to measure and to place, with a function take(pointer, count).
template <class LayOut> void carve(buffer &whole, LayOut lay_out) {
    size_t used = 0;
    char *base = nullptr;
    const auto take = [&]<class T>(T *&pointer, size_t count) {
        pointer = base ? reinterpret_cast<T *>(base + used) : nullptr;
        used += (count * sizeof(T) + 1023) / 1024 * 1024;
    };
    lay_out(take);
    base = whole.reserve<char>(used);
    used = 0;
    lay_out(take);
}

class event {
  public:
    explicit event(unsigned flags = cudaEventDisableTiming) { check(cudaEventCreateWithFlags(&handle, flags)); }
    event(const event &) = delete;
    ~event() { cudaEventDestroy(handle); }

    void record(cudaStream_t stream) { check(cudaEventRecord(handle, stream)); }
    void await() const { check(cudaEventSynchronize(handle)); }

    cudaEvent_t handle;
};

// Where kernels go.
struct queue {
    cudaStream_t stream;
    int multiprocessors;
    bool early_start; // Hopper and later: a kernel may start while the one before it ends
};

// Whether the code that the present card runs was built for that. Code for sm_80 was not, even on a later card.
bool can_start_early();

bool is_capturing(cudaStream_t stream);

struct launch_shape {
    int blocks, threads;
    int shared_bytes = 0;
    int cluster = 1;
    int layers = 1; // the grid's second dimension
};

// Every kernel must call await_previous_kernel() before it touches what another may use.
template <auto KERNEL, class... Arguments> void launch(const queue &on, launch_shape shape, Arguments... arguments) {
    if (shape.shared_bytes)
        check(cudaFuncSetAttribute(KERNEL, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.shared_bytes));
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {
        dim3(shape.blocks, shape.layers), dim3(shape.threads), size_t(shape.shared_bytes), on.stream, attributes, 0};
    if (on.early_start && !is_capturing(on.stream)) { // in a graph it costs more than it saves
        attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster > 1) {
        attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
        attributes[config.numAttrs++].val.clusterDim = {unsigned(shape.cluster), 1, 1};
    }
    check(cudaLaunchKernelEx(&config, KERNEL, arguments...));
}
