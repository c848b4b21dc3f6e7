// Streams and copies that leave the default stream to the rest of the process, such as PyTorch.
#pragma once
#include "kernels/cuda/runtime.cuh"

// Neither waits for the process's default stream nor holds it up. Its work ends before it does.
class private_stream {
  public:
    private_stream() { check(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking)); }
    private_stream(const private_stream &) = delete;
    ~private_stream() {
        cudaStreamSynchronize(handle);
        cudaStreamDestroy(handle);
    }

    cudaStream_t handle;
};

// In place of cudaMemcpy, which uses the default stream.
template <class T> void copy_and_wait(cudaStream_t stream, T *to, const T *from, size_t count) {
    check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
}
