// Results on the card come from a stream-ordered pool, so that neither taking nor freeing one stalls the device.
#include "kernels/cuda/result_memory.cuh"

#include "kernels/cuda/streams.cuh"

#include <map>
#include <mutex>

namespace {

// The card's default pool may be the host program's, so this has its own. It lasts as long as the process.
cudaMemPool_t pool_of(int device) {
    static std::mutex lock;
    static std::map<int, cudaMemPool_t> pools;
    const std::lock_guard guard(lock);
    cudaMemPool_t &pool = pools[device];
    if (pool) return pool;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    check(cudaMemPoolCreate(&pool, &properties));
    uint64_t kept_bytes = 256 << 20; // two full batches of float32
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
    int may_wait = false; // for a reader's stream, which may be long
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &may_wait));
    return pool;
}

bool pin(int device, void *start, size_t bytes) {
    failure ignored;
    return attempt(device, &ignored, [&] { check(cudaHostRegister(start, bytes, cudaHostRegisterDefault)); });
}

void unpin(int device, void *start) {
    const device_scope scope(device);
    cudaHostUnregister(start);
}

void *allocate_on_device(int device, size_t bytes, failure *why) {
    void *start = nullptr;
    const bool allocated = attempt(device, why, [&] {
        const private_stream stream;
        check(cudaMallocFromPoolAsync(&start, bytes, pool_of(device), stream.handle));
        check(cudaStreamSynchronize(stream.handle));
    });
    return allocated ? start : nullptr;
}

bool copy_to_device(int device, void *to, const void *from, size_t bytes, failure *why) {
    return attempt(device, why, [&] {
        const private_stream stream;
        copy_and_wait(stream.handle, static_cast<char *>(to), static_cast<const char *>(from), bytes);
    });
}

void free_on_device(int device, void *start, void *stream) {
    const device_scope scope(device);
    cudaFreeAsync(start, static_cast<cudaStream_t>(stream));
}

} // namespace

const device_memory CUDA_MEMORY = {pin, unpin, allocate_on_device, copy_to_device, free_on_device};
