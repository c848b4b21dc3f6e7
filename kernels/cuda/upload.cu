// Several threads copy pieces of the file into small pinned buffers, from which a kernel reads them over the bus.
// A pageable copy would be held to the speed of one core, and pinning the whole file would cost more than it saves.
#include "kernels/cuda/upload.cuh"

#include "kernels/cuda/device.cuh"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>

namespace {

constexpr int COPIERS = 8, SLOTS = 2, THREADS = 256;
constexpr size_t SLOT_BYTES = 2 << 20;

struct piece {
    const matrix_upload *matrix;
    int first_row, rows;
};

template <class T, class Source>
__global__ void place_rows_kernel(const Source *from, matrix_upload matrix, int first_row, int count) {
    const int index = 8 * (blockIdx.x * THREADS + threadIdx.x), columns = matrix.from.columns;
    if (index >= count) return;
    const auto values = run<8>::load(from + index);
    T *row = static_cast<T *>(matrix.to) + size_t(matrix.order.place_of(first_row + index / columns)) * columns;
    const int column = index % columns;
    if (!matrix.by_cell) return values.store(row + column);
#pragma unroll
    for (int patch = 0; patch < CELL_PATCHES; patch++)
        run<2>{values[patch], values[CELL_PATCHES + patch]}.store(row + patch * WIDTH + column / CELL_PATCHES);
}

value_type staged_type(const tensor &from) { return from.type == TYPE_Q8_0 ? TYPE_F32 : from.type; }

template <class T> void send_piece(const queue &on, char *slot, const piece &next) {
    const tensor &from = next.matrix->from;
    const int count = next.rows * from.columns;
    const char *bytes =
        static_cast<const char *>(from.data) + values_bytes(from.type, size_t(next.first_row) * from.columns);
    if (from.type == TYPE_Q8_0)
        values_widen(reinterpret_cast<float *>(slot), bytes, from.type, count);
    else
        std::memcpy(slot, bytes, values_bytes(from.type, count));

    const auto place = [&]<class Source>(Source *staged) {
        launch<place_rows_kernel<T, Source>>(on, {ceil_div(count, 8 * THREADS), THREADS}, seen_from_device(staged),
                                             *next.matrix, next.first_row, count);
    };
    if (staged_type(from) == TYPE_F32) place(reinterpret_cast<float *>(slot));
    if (staged_type(from) == TYPE_F16) place(reinterpret_cast<half *>(slot));
    if (staged_type(from) == TYPE_BF16) place(reinterpret_cast<nv_bfloat16 *>(slot));
}

} // namespace

template <class T> void upload_matrices(const std::vector<matrix_upload> &matrices) {
    std::vector<piece> pieces;
    for (const matrix_upload &matrix : matrices) {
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
        check(cudaSetDevice(device));
        const queue on = {cudaStreamPerThread, 0, false};
        event read[SLOTS];
        for (size_t turn = 0, next; (next = taken++) < pieces.size(); turn++) {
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
template void upload_matrices<half>(const std::vector<matrix_upload> &);
template void upload_matrices<float>(const std::vector<matrix_upload> &);
