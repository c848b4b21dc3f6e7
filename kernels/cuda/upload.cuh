// Moving weight matrices from a mapped file to the device, converted and reordered on the way.
#pragma once
#include "kernels/cuda/launchers.cuh"
#include "kernels/cuda/weights.cuh"

// What a matrix's rows are within their product. Gate and up share one.
enum class row_role { plain, qkv, gate, up };

struct row_order {
    row_role role;
    row_layout layout;

    // The column of the product's sums that a row makes.
    __host__ __device__ int column_of(int row) const {
        if (role == row_role::qkv) return qkv_column(row % WIDTH / HEAD_WIDTH, row / WIDTH) + row % HEAD_WIDTH;
        return role == row_role::plain ? row : gate_column(row) + (role == row_role::up ? GATE_GROUP : 0);
    }

    __device__ int place_of(int row) const { return row_for_column(layout, column_of(row)); }
};

template <class T> struct matrix_upload {
    tensor from;
    weight_matrix<T> to;
    row_order order;
    bool by_cell; // columns [channel, patch] become [patch, channel]
};

// Returns when all have arrived.
template <class T> void upload_matrices(const std::vector<matrix_upload<T>> &matrices);
