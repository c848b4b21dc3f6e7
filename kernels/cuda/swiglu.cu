// The clamped SwiGLU. One block a row.
#include "kernels/cuda/launchers.cuh"

namespace {

constexpr int THREADS = 256;

template <int OUTPUTS, class Rows, class Sums> __global__ void swiglu_kernel(Rows out, Sums sums) {
    static_assert(OUTPUTS % (8 * THREADS) == 0);
    constexpr int RUNS = OUTPUTS / (8 * THREADS);
    const int row = block_from_end();
    const auto column = [](int r) { return 8 * (r * THREADS + threadIdx.x); };
    follow_previous_kernel();

    run<8> hidden[RUNS];
    float peak = 0;
#pragma unroll
    for (int r = 0; r < RUNS; r++) {
        const run<8> gate = sums.load(row, gate_column(column(r)));
        const run<8> up = sums.load(row, gate_column(column(r)) + GATE_GROUP);
#pragma unroll
        for (int i = 0; i < 8; i++) hidden[r][i] = clamped_swiglu(gate[i], up[i]);
        peak = hidden[r].peak(peak);
    }
    const auto gated = open_row(out, row, OUTPUTS, [&] { return block_peak(peak); });
#pragma unroll
    for (int r = 0; r < RUNS; r++) gated.store(column(r), hidden[r]);
}

} // namespace

template <class Rows, class Sums> void swiglu(const queue &on, Rows out, Sums sums, int rows) {
    if (sums.width == 2 * HIDDEN)
        launch<swiglu_kernel<HIDDEN, Rows, Sums>>(on, {rows, THREADS}, out, sums);
    else
        launch<swiglu_kernel<MERGER_HIDDEN, Rows, Sums>>(on, {rows, THREADS}, out, sums);
}
template void swiglu(const queue &, half *, half_sums, int);
template void swiglu(const queue &, split_rows, split_sums, int);
