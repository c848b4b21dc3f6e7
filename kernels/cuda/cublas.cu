// Left to itself cuBLAS picks a kernel by the number of rows, and splits the sums of few rows, which changes their
// bits. So each shape of weight gets one kernel that never splits, whatever the rows.
#include "kernels/cuda/cublas.cuh"
extern "C" {
#include "base/library.h"
}

#include <cublasLt.h>
#include <map>
#include <string>
#include <tuple>

namespace {

#define CUBLAS_FUNCTIONS(X)                                                                                            \
    X(cublasLtCreate)                                                                                                  \
    X(cublasLtDestroy)                                                                                                 \
    X(cublasLtGetStatusString)                                                                                         \
    X(cublasLtMatmul)                                                                                                  \
    X(cublasLtMatmulAlgoGetHeuristic)                                                                                  \
    X(cublasLtMatmulDescInit_internal)                                                                                 \
    X(cublasLtMatmulDescSetAttribute)                                                                                  \
    X(cublasLtMatrixLayoutInit_internal)                                                                               \
    X(cublasLtMatmulPreferenceInit_internal)                                                                           \
    X(cublasLtMatmulPreferenceSetAttribute)
#define QUALIFIED_POINTER(name) decltype(&::name) name;
#define TEXT(number) #number
#define CUBLAS_FILE(major) "libcublasLt.so." TEXT(major)

struct {
    CUBLAS_FUNCTIONS(QUALIFIED_POINTER)
} api;

// The kernel is chosen for this many rows: its tiles are then near the best for many, and not too large for few.
constexpr int TYPICAL_ROWS = 4096;

void check(cublasStatus_t status) {
    if (status == CUBLAS_STATUS_ALLOC_FAILED) ::check(cudaErrorMemoryAllocation);
    if (status != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error(std::string("cuBLAS failed: ") + api.cublasLtGetStatusString(status));
}

template <class T> constexpr cudaDataType DATA_TYPE = std::is_same_v<T, half> ? CUDA_R_16F : CUDA_R_32F;

// cuBLAS is column-major, so a row-major [rows, columns] is its [columns, rows].
cublasLtMatrixLayoutOpaque_t row_major(cudaDataType type, int rows, int columns) {
    cublasLtMatrixLayoutOpaque_t layout;
    check(api.cublasLtMatrixLayoutInit_internal(&layout, sizeof layout, type, columns, rows, columns));
    return layout;
}

} // namespace

void load_cublas() {
    static failure why;
    static const bool loaded = library_load(CUBLAS_FILE(CUBLAS_VER_MAJOR), CUBLAS_FUNCTIONS(LIBRARY_NAME), &api, &why);
    if (!loaded)
        throw std::runtime_error(std::string("cuBLAS is needed, and comes with the CUDA Toolkit: ") + why.text);
}

template <class T> struct cublas_products<T>::state {
    cudaStream_t stream;
    cublasLtHandle_t handle = nullptr;
    std::map<std::tuple<int, int, bool>, cublasLtMatmulAlgo_t> kernels;

    cublasLtMatmulAlgo_t choose(cublasLtMatmulDesc_t product, const device_linear<T> &linear, cudaDataType sum_type) {
        cublasLtMatmulPreferenceOpaque_t preference;
        const uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_NONE;
        check(api.cublasLtMatmulPreferenceInit_internal(&preference, sizeof preference));
        check(api.cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                                       &schemes, sizeof schemes));
        auto weight = row_major(DATA_TYPE<T>, linear.outputs, linear.inputs);
        auto in = row_major(DATA_TYPE<T>, TYPICAL_ROWS, linear.inputs);
        auto sums = row_major(sum_type, TYPICAL_ROWS, linear.outputs);
        cublasLtMatmulHeuristicResult_t best;
        int found = 0;
        check(api.cublasLtMatmulAlgoGetHeuristic(handle, product, &weight, &in, &sums, &sums, &preference, 1, &best,
                                                 &found));
        if (!found) check(CUBLAS_STATUS_NOT_SUPPORTED);
        return best.algo;
    }

    template <class Sum>
    void run(Sum *sums, const T *in, const device_linear<T> &linear, int rows, const float *bias, float kept) {
        cublasLtMatmulDescOpaque_t product;
        const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
            check(api.cublasLtMatmulDescSetAttribute(&product, attribute, &value, sizeof value));
        };
        // Pedantic rules out TF32 and emulation, whatever the environment asks for.
        const auto arithmetic = std::is_same_v<T, float> ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F;
        check(api.cublasLtMatmulDescInit_internal(&product, sizeof product, arithmetic, CUDA_R_32F));
        set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
        if (bias)
            set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS), set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);

        const std::tuple shape = {linear.outputs, linear.inputs, bias != nullptr};
        if (!kernels.contains(shape)) kernels.emplace(shape, choose(&product, linear, DATA_TYPE<Sum>));

        auto weight_layout = row_major(DATA_TYPE<T>, linear.outputs, linear.inputs);
        auto in_layout = row_major(DATA_TYPE<T>, rows, linear.inputs);
        auto sums_layout = row_major(DATA_TYPE<Sum>, rows, linear.outputs);
        const float one = 1;
        check(api.cublasLtMatmul(handle, &product, &one, linear.weight, &weight_layout, in, &in_layout, &kept, sums,
                                 &sums_layout, sums, &sums_layout, &kernels.at(shape), nullptr, 0, stream));
    }
};

template <class T> cublas_products<T>::cublas_products(const queue &on) : self(std::make_unique<state>()) {
    load_cublas();
    self->stream = on.stream;
    check(api.cublasLtCreate(&self->handle));
}

template <class T> cublas_products<T>::~cublas_products() { api.cublasLtDestroy(self->handle); }

template <class T>
void cublas_products<T>::multiply(float *sums, const T *in, const device_linear<T> &linear, int rows) {
    self->run(sums, in, linear, rows, linear.bias, 0);
}

template <class T>
void cublas_products<T>::multiply_add(float *sums, const T *in, const device_linear<T> &linear, int rows) {
    self->run(sums, in, linear, rows, linear.bias, 1);
}

template <class T>
void cublas_products<T>::multiply_without_bias(T *sums, const T *in, const device_linear<T> &linear, int rows) {
    self->run(sums, in, linear, rows, nullptr, 0);
}

template class cublas_products<half>;
template class cublas_products<float>;
