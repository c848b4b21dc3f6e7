// Left to itself cuBLAS picks a kernel by the number of rows, and some of its kernels add a row's terms in another
// order, which changes the bits. Nothing documents which. So each kind of product has one standard kernel, and another
// may take its place for some number of rows only after giving the same bits in a trial on this very card.
#include "kernels/cuda/cublas.cuh"

#include "kernels/cuda/autotuner.cuh"
#include "kernels/cuda/probe.cuh"
extern "C" {
#include "base/library.h"
}

#include <bit>
#include <cstring>
#include <cublasLt.h>
#include <map>
#include <string>
#include <vector>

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

// The standard kernel is chosen for this many rows: its tiles are then near the best for many, and not too large for
// few.
constexpr int TYPICAL_ROWS = 4096;
constexpr int CANDIDATES = 8;

// Loading a kernel takes about 3 ms, and a better one saves microseconds. So the first batch makes do with the standard
// kernels, later ones take cuBLAS's first suggestion for their size, and a size that goes on coming is autotuned.
constexpr int BATCHES_BEFORE_TUNING = 8;
constexpr int LEAST_TUNED_ROWS = 1024; // with fewer the card waits for the host, which would then be timed

void check(cublasStatus_t status) {
    if (status == CUBLAS_STATUS_ALLOC_FAILED) ::check(cudaErrorMemoryAllocation);
    if (status != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error(std::string("cuBLAS failed: ") + api.cublasLtGetStatusString(status));
}

// A product in cuBLAS's terms. It is column-major, so a row-major [rows, columns] is its [columns, rows].
struct description {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t weight, in, sums;

    explicit description(const cublas_product &product) {
        const product_kind &kind = product.kind;
        const auto lay_out = [](auto &layout, cudaDataType type, int rows, int columns, int pitch) {
            check(api.cublasLtMatrixLayoutInit_internal(&layout, sizeof layout, type, columns, rows, pitch));
        };
        lay_out(weight, CUDA_R_16F, kind.outputs, kind.inputs, product.weight.pitch);
        lay_out(in, CUDA_R_16F, product.rows, kind.inputs, product.in.pitch);
        lay_out(sums, kind.rounded ? CUDA_R_16F : CUDA_R_32F, product.rows, kind.outputs, kind.outputs);

        const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
            check(api.cublasLtMatmulDescSetAttribute(&operation, attribute, &value, sizeof value));
        };
        check(api.cublasLtMatmulDescInit_internal(&operation, sizeof operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
        set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
        if (!kind.biased) return;
        set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
    }
};

// Row counts that share a kernel: those within the same 32 rows, or the same sixteenth.
int size_class(int rows) {
    const int step = std::max(32, int(std::bit_floor(unsigned(rows))) / 16);
    return ceil_div(rows, step) * step;
}

struct kernel {
    cublasLtMatmulAlgo_t algorithm;

    bool operator<(const kernel &other) const { return std::memcmp(this, &other, sizeof other) < 0; }
};

struct kernels_of_size {
    std::vector<kernel> candidates; // the first is the best known
    int batches = 0, last_batch = 0;
    std::unique_ptr<autotuner> tuner;
};

struct kernels_of_kind {
    kernel standard;
    std::map<kernel, bool> agrees; // with the standard
    std::map<int, kernels_of_size> by_size;
};

} // namespace

void load_cublas() {
    static failure why;
    static const bool loaded = library_load(CUBLAS_FILE(CUBLAS_VER_MAJOR), CUBLAS_FUNCTIONS(LIBRARY_NAME), &api, &why);
    if (!loaded)
        throw std::runtime_error(std::string("cuBLAS is needed, and comes with the CUDA Toolkit: ") + why.text);
}

struct cublas::state {
    queue on;
    cublasLtHandle_t handle = nullptr;
    buffer probe_memory;
    int batch = 0;

    std::map<product_kind, kernels_of_kind> known;

    cublasStatus_t attempt(const cublas_product &product, const kernel &with) {
        description of(product);
        const float kept = product.kind.adds;
        return api.cublasLtMatmul(handle, &of.operation, &product.scale, product.weight.first, &of.weight,
                                  product.in.first, &of.in, &kept, product.sums, &of.sums, product.sums, &of.sums,
                                  &with.algorithm, nullptr, 0, on.stream);
    }

    void run(const cublas_product &product, const kernel &with) { check(attempt(product, with)); }

    // The likeliest to be fastest come first. None splits its sums among blocks.
    std::vector<kernel> suggest(cublas_product product, int rows) {
        product.rows = rows;
        description of(product);
        cublasLtMatmulPreferenceOpaque_t preference;
        const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, uint32_t value) {
            check(api.cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value));
        };
        check(api.cublasLtMatmulPreferenceInit_internal(&preference, sizeof preference));
        prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_NONE);
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 16); // all that the high parts of patches have
        cublasLtMatmulHeuristicResult_t results[CANDIDATES];
        int found = 0;
        const cublasStatus_t status = api.cublasLtMatmulAlgoGetHeuristic(
            handle, &of.operation, &of.weight, &of.in, &of.sums, &of.sums, &preference, CANDIDATES, results, &found);
        if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status);
        std::vector<kernel> kernels;
        for (int i = 0; i < found; i++) kernels.push_back({results[i].algo});
        return kernels;
    }

    bool agrees(kernels_of_kind &kernels, const product_kind &kind, const kernel &candidate) {
        const auto standard = [&](const cublas_product &probe) { run(probe, kernels.standard); };
        // One that refuses the probe's shape leaves the sums as they were, and so differs.
        const auto other = [&](const cublas_product &probe) { attempt(probe, candidate); };
        if (!kernels.agrees.contains(candidate))
            kernels.agrees[candidate] = give_same_bits(on, probe_memory, kind, standard, other);
        return kernels.agrees[candidate];
    }

    // At least one.
    std::vector<kernel> agreeing(kernels_of_kind &kernels, const cublas_product &product, size_t most) {
        std::vector<kernel> found;
        for (const kernel &candidate : suggest(product, size_class(product.rows)))
            if (found.size() < most && agrees(kernels, product.kind, candidate)) found.push_back(candidate);
        if (found.empty()) found.push_back(kernels.standard);
        return found;
    }

    void run_while_tuning(const cublas_product &product, kernels_of_size &size) {
        size.tuner->take_turn(on.stream, [&](int index) { run(product, size.candidates[index]); });
        if (!size.tuner->is_over()) return;
        size.candidates = {size.candidates[size.tuner->fastest()]};
        size.tuner.reset();
    }

    void multiply(const cublas_product &product) {
        if (!known.contains(product.kind)) {
            const std::vector<kernel> suggested = suggest(product, TYPICAL_ROWS);
            if (suggested.empty()) check(CUBLAS_STATUS_NOT_SUPPORTED);
            const kernel standard = suggested.front();
            known.emplace(product.kind, kernels_of_kind{standard, {{standard, true}}, {}});
        }
        kernels_of_kind &kernels = known.at(product.kind);
        kernels_of_size &size = kernels.by_size[size_class(product.rows)];
        if (batch <= 1 || is_capturing(on.stream))
            return run(product, size.candidates.empty() ? kernels.standard : size.candidates.front());

        if (size.last_batch != batch) {
            size.last_batch = batch;
            size.batches++;
            if (size.batches == 1) size.candidates = agreeing(kernels, product, 1);
            if (size.batches == BATCHES_BEFORE_TUNING && product.rows >= LEAST_TUNED_ROWS) {
                size.candidates = agreeing(kernels, product, CANDIDATES);
                size.tuner = std::make_unique<autotuner>(int(size.candidates.size()));
            }
        }
        if (size.tuner)
            run_while_tuning(product, size);
        else
            run(product, size.candidates.front());
    }
};

cublas::cublas(const queue &on) : self(std::make_unique<state>()) {
    self->on = on;
    load_cublas();
    check(api.cublasLtCreate(&self->handle));
}

cublas::~cublas() { api.cublasLtDestroy(self->handle); }

void cublas::next_batch() { self->batch++; }

void cublas::multiply(const cublas_product &product) { self->multiply(product); }
