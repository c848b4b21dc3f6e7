#include "kernels/cuda/runtime.cuh"

#include <algorithm>
#include <bit>
#include <cuda.h>
#include <string>
#include <sys/mman.h>

void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    cudaGetLastError(); // so that a failed allocation is not reported again by the next launch
    if (status == cudaErrorMemoryAllocation)
        throw out_of_device_memory("the GPU has too little free memory; close other programs that use it, lower the "
                                   "option max_tokens, or give the option device cpu");
    throw std::runtime_error(std::string("the GPU failed: ") + cudaGetErrorString(status));
}

// The runtime can only ask for the current card, which is 0 on a thread that has none. Setting that would start card 0.
device_scope::device_scope(int device) : previous(nullptr) {
    static const auto get_context = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
    if (get_context) get_context(&previous);
    status = cudaSetDevice(device);
    cudaThreadExchangeStreamCaptureMode(&other_mode);
}

device_scope::~device_scope() {
    static const auto set_context = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
    cudaThreadExchangeStreamCaptureMode(&other_mode);
    if (set_context) set_context(previous);
}

static __global__ void empty_kernel() {}

bool can_start_early() {
    cudaFuncAttributes built;
    check(cudaFuncGetAttributes(&built, empty_kernel));
    return built.ptxVersion >= 90;
}

bool is_capturing(cudaStream_t stream) {
    cudaStreamCaptureStatus status;
    check(cudaStreamIsCapturing(stream, &status));
    return status != cudaStreamCaptureStatusNone;
}

// Pinning costs by the page, so huge pages make it twice as fast as cudaMallocHost.
static void *allocate_pinned(size_t bytes) {
    void *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) throw std::bad_alloc();
    madvise(data, bytes, MADV_HUGEPAGE);
    madvise(data, bytes, MADV_DONTFORK);       // or a fork would copy the pages, or part them from the card's
    madvise(data, bytes, MADV_POPULATE_WRITE); // fault the pages in before the driver takes its lock
    const cudaError_t status = cudaHostRegister(data, bytes, cudaHostRegisterMapped);
    if (status != cudaSuccess) munmap(data, bytes);
    check(status);
    return data;
}

void *buffer::reserve_bytes(size_t bytes) {
    if (bytes <= capacity) return data;
    // Growing stalls the device, so leave room: up to the next power of two, but at most one step more.
    constexpr size_t LEAST = 2 << 20, STEP = 128 << 20;
    bytes = std::max(LEAST, std::min(std::bit_ceil(bytes), (bytes + STEP - 1) / STEP * STEP));
    release();
    if (place == memory::pinned)
        data = allocate_pinned(bytes);
    else
        check(cudaMalloc(&data, bytes));
    capacity = bytes;
    return data;
}

void buffer::release() {
    if (data && place == memory::pinned) {
        cudaHostUnregister(data);
        munmap(data, capacity);
    }
    if (data && place == memory::device) cudaFree(data);
    data = nullptr;
    capacity = 0;
}
