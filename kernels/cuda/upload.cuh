// Moving weight matrices from a mapped file to the device, converted and reordered on the way.
#pragma once
#include "kernels/cuda/launchers.cuh"

// Of every 32 columns of sums, wgmma leaves a lane four separate pairs. With each column's row of weights moved to this
// place, they are 8 neighbours.
__device__ constexpr int shuffled_row(int column) {
    const int lane = column % 32 / 8, value = column % 8;
    return column / 32 * 32 + value / 2 * 8 + lane * 2 + value % 2;
}

// What a matrix's rows are within their product. Gate and up share one.
enum class row_role { plain, qkv, gate, up };

struct row_order {
    row_role role;
    bool shuffled;

    // The column of the product's sums that a row makes.
    __host__ __device__ int column_of(int row) const {
        if (role == row_role::qkv) return qkv_column(row % WIDTH / HEAD_WIDTH, row / WIDTH) + row % HEAD_WIDTH;
        return role == row_role::plain ? row : gate_column(row) + (role == row_role::up ? GATE_GROUP : 0);
    }

    __device__ int place_of(int row) const { return shuffled ? shuffled_row(column_of(row)) : column_of(row); }
};

struct matrix_upload {
    tensor from;
    void *to;
    row_order order;
    bool by_cell; // columns [channel, patch] become [patch, channel]
};

// Returns when all have arrived, as values of type T.
template <class T> void upload_matrices(const std::vector<matrix_upload> &matrices);
