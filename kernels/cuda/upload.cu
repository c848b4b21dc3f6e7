// Several threads copy pieces of the file into small pinned buffers, from which a kernel reads them over the bus.
// A pageable copy would be held to the speed of one core, and pinning the whole file would cost more than it saves.
#include "kernels/cuda/upload.cuh"

#include "kernels/cuda/streams.cuh"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>

namespace {

constexpr int COPIERS = 8, SLOTS = 2, THREADS = 256;
constexpr size_t SLOT_BYTES = 2 << 20;
constexpr int MOST_RUNS = ceil_div(MERGER_HIDDEN, 8 * THREADS); // that a thread has of one row

template <class T> struct piece {
    const matrix_upload<T> *matrix;
    int first_row, rows;
};

// One block a row, which crosses the bus once and waits in registers for its unit.
template <class T, class Source>
__global__ void __launch_bounds__(THREADS)
    place_rows_kernel(const Source *from, matrix_upload<T> matrix, int first_row) {
    const int columns = matrix.from.columns;
    const auto column = [](int r) { return int(8 * (r * THREADS + threadIdx.x)); };
    run<8> values[MOST_RUNS] = {};
    float peak = 0;
#pragma unroll
    for (int r = 0; r < MOST_RUNS; r++) {
        if (column(r) < columns) values[r] = run<8>::load(from + blockIdx.x * columns + column(r));
        peak = values[r].peak(peak);
    }
    const int place = matrix.order.place_of(first_row + blockIdx.x);
    const auto row = open_row(matrix.to, place, columns, [&] { return block_peak(peak); });
#pragma unroll
    for (int r = 0; r < MOST_RUNS; r++) {
        if (column(r) >= columns) return;
        if (!matrix.by_cell) {
            row.store(column(r), values[r]);
            continue;
        }
#pragma unroll
        for (int patch = 0; patch < CELL_PATCHES; patch++)
            row.store(patch * WIDTH + column(r) / CELL_PATCHES,
                      run<2>{values[r][patch], values[r][CELL_PATCHES + patch]});
    }
}

value_type staged_type(const tensor &from) { return from.type == TYPE_Q8_0 ? TYPE_F32 : from.type; }

template <class T> void send_piece(const queue &on, char *slot, const piece<T> &next) {
    const tensor &from = next.matrix->from;
    const int count = next.rows * from.columns;
    const char *bytes =
        static_cast<const char *>(from.data) + values_bytes(from.type, size_t(next.first_row) * from.columns);
    if (from.type == TYPE_Q8_0)
        values_widen(reinterpret_cast<float *>(slot), bytes, from.type, count);
    else
        std::memcpy(slot, bytes, values_bytes(from.type, count));

    const auto place = [&]<class Source>(Source *staged) {
        launch<place_rows_kernel<T, Source>>(on, {next.rows, THREADS}, seen_from_device(staged), *next.matrix,
                                             next.first_row);
    };
    if (staged_type(from) == TYPE_F32) place(reinterpret_cast<float *>(slot));
    if (staged_type(from) == TYPE_F16) place(reinterpret_cast<half *>(slot));
    if (staged_type(from) == TYPE_BF16) place(reinterpret_cast<nv_bfloat16 *>(slot));
}

} // namespace

template <class T> void upload_matrices(const std::vector<matrix_upload<T>> &matrices) {
    std::vector<piece<T>> pieces;
    for (const matrix_upload<T> &matrix : matrices) {
        const int rows = int(SLOT_BYTES / values_bytes(staged_type(matrix.from), matrix.from.columns));
        for (int row = 0; row < matrix.from.rows; row += rows)
            pieces.push_back({&matrix, row, std::min(rows, matrix.from.rows - row)});
    }

    int device;
    check(cudaGetDevice(&device));
    buffer staging(memory::pinned);
    char *slots = staging.reserve<char>(COPIERS * SLOTS * SLOT_BYTES);
    std::atomic<size_t> taken = 0;
    const auto copy = [&](int copier) {
        const device_scope scope(device);
        check(scope.status);
        const private_stream stream;
        const queue on = {stream.handle, 0, false};
        event read[SLOTS];
        for (size_t turn = 0;; turn++) {
            const size_t next = taken.fetch_add(1);
            if (next >= pieces.size()) break;
            const int slot = turn % SLOTS;
            read[slot].await();
            send_piece<T>(on, slots + (copier * SLOTS + slot) * SLOT_BYTES, pieces[next]);
            read[slot].record(on.stream);
        }
        check(cudaStreamSynchronize(on.stream));
    };
    std::future<void> copiers[COPIERS];
    for (int i = 0; i < COPIERS; i++) copiers[i] = std::async(std::launch::async, copy, i);
    for (auto &copier : copiers) copier.get();
}
template void upload_matrices(const std::vector<matrix_upload<half>> &);
template void upload_matrices(const std::vector<matrix_upload<split>> &);
