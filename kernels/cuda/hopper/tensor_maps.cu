#include "kernels/cuda/hopper/tensor_maps.cuh"

#include "kernels/cuda/hopper/ptx.cuh"

#include <initializer_list>

namespace {

// Every dimension after the first steps by one row.
CUtensorMap encode(const half *base, std::initializer_list<cuuint64_t> sizes, int box_rows, int box_columns) {
    static const auto encoder = driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
    if (!encoder) check(cudaErrorCallRequiresNewerDriver);
    const cuuint64_t row_bytes = *sizes.begin() * sizeof(half), strides[] = {row_bytes, row_bytes};
    const cuuint32_t box[] = {cuuint32_t(box_columns), cuuint32_t(box_rows), 1}, steps[] = {1, 1, 1};
    CUtensorMap map;
    if (encoder(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, sizes.size(), const_cast<half *>(base), sizes.begin(), strides,
                box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                box_columns == TILE_DEPTH ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE,
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS)
        check(cudaErrorInvalidValue);
    return map;
}

} // namespace

CUtensorMap matrix_map(const half *matrix, int rows, int columns, int box_rows, int box_columns) {
    return encode(matrix, {cuuint64_t(columns), cuuint64_t(rows)}, box_rows, box_columns);
}

// The matrix is seen as overlapping windows of one box each; window e ends just before row e. A box that starts part
// of the way into its window runs off the window's end, and TMA fills what is outside with zeros.
CUtensorMap ragged_map(const half *matrix, int rows, int columns, int box_rows) {
    return encode(matrix - box_rows * columns, {cuuint64_t(columns), cuuint64_t(box_rows), cuuint64_t(rows) + 1},
                  box_rows, TILE_DEPTH);
}
