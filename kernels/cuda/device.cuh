// The vocabulary that all kernels share: ordering, wide accesses, reductions, and formulas used in several places.
#pragma once
#include "kernels/cuda/runtime.cuh"

#include <cuda_bf16.h>

#define DEVICE __device__ __forceinline__

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = ~0u;

DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// For a kernel with nothing to prepare.
DEVICE void follow_previous_kernel() {
    let_next_kernel_start();
    await_previous_kernel();
}

// For a kernel between two products. The last rows that the first wrote are still in L2, and the second starts on the
// first rows.
DEVICE int block_from_end() { return gridDim.x - 1 - blockIdx.x; }

DEVICE uint32_t shared_address(const void *pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

// 16 bytes from global to shared memory, or 16 zeros if not `valid`.
DEVICE void copy_async(void *to, const void *from, bool valid = true) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(valid ? 16 : 0)
                 : "memory");
}
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int STILL_RUNNING> DEVICE void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(STILL_RUNNING) : "memory");
}

// Without a branch. One would hold later loads back, and make the compiler doubt that the warp stays together.
DEVICE void store_if(bool wanted, half *to, uint4 pairs) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4}; }" ::"l"(to),
                 "r"(pairs.x), "r"(pairs.y), "r"(pairs.z), "r"(pairs.w), "r"(int(wanted)));
}

// Two floats rounded to a pair of 16-bit values.
template <class T> DEVICE uint32_t pack(float low, float high) {
    uint32_t pair;
    if constexpr (std::is_same_v<T, half>)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// N neighbouring values, as floats in registers, moved in as few accesses as their stored type allows.
template <int N> struct run {
    float at[N];

    template <class T> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) stored { T at[N]; };

    DEVICE float &operator[](int i) { return at[i]; }
    DEVICE float operator[](int i) const { return at[i]; }

    template <class T> static DEVICE run load(const T *from) {
        const stored<T> narrow = *reinterpret_cast<const stored<T> *>(from);
        run wide;
#pragma unroll
        for (int i = 0; i < N; i++) wide[i] = float(narrow.at[i]);
        return wide;
    }

    template <class T> DEVICE void store(T *to) const {
        if constexpr (sizeof(T) == sizeof(float)) {
            stored<float> values;
#pragma unroll
            for (int i = 0; i < N; i++) values.at[i] = at[i];
            *reinterpret_cast<stored<float> *>(to) = values;
        } else {
            typename run<N / 2>::template stored<uint32_t> pairs;
#pragma unroll
            for (int i = 0; i < N / 2; i++) pairs.at[i] = pack<T>(at[2 * i], at[2 * i + 1]);
            *reinterpret_cast<decltype(pairs) *>(to) = pairs;
        }
    }

    DEVICE uint4 to_halves() const {
        uint4 packed;
        store(reinterpret_cast<half *>(&packed));
        return packed;
    }

    DEVICE void operator+=(const run &terms) {
#pragma unroll
        for (int i = 0; i < N; i++) at[i] += terms[i];
    }
    DEVICE void operator*=(const run &factors) {
#pragma unroll
        for (int i = 0; i < N; i++) at[i] *= factors[i];
    }

    DEVICE float sum_of_squares(float sum = 0) const {
#pragma unroll
        for (int i = 0; i < N; i++) sum = fmaf(at[i], at[i], sum);
        return sum;
    }
    DEVICE float peak(float largest = 0) const {
#pragma unroll
        for (int i = 0; i < N; i++) largest = fmaxf(largest, fabsf(at[i]));
        return largest;
    }
};

// Over aligned groups of LANES lanes; every lane gets the same bits.
template <int LANES> DEVICE float lanes_sum(float value) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

template <int LANES> DEVICE float lanes_max(float value) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// `over_warp` is one of the two above, for which a zero changes nothing.
template <class Reduce> DEVICE float over_block(float value, Reduce over_warp) {
    __shared__ float by_warp[WARP];
    const int lane = threadIdx.x % WARP;
    value = over_warp(value);
    __syncthreads(); // an earlier result may still be read
    if (lane == 0) by_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    return over_warp(lane < blockDim.x / WARP ? by_warp[lane] : 0);
}
DEVICE float block_sum(float value) { return over_block(value, lanes_sum<WARP>); }
DEVICE float block_peak(float magnitude) { return over_block(magnitude, lanes_max<WARP>); }

// One instruction each, within 2 ulp.
DEVICE float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
DEVICE float fast_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Unlike fminf and fmaxf these pass a NaN on, so that a clamp cannot hide an overflow.
DEVICE float at_most(float x, float limit) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
    return x;
}
DEVICE float at_least(float x, float limit) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
    return x;
}

// `count` is a power of two, so this rounds as fmaf(sum_of_squares, 1 / count, epsilon) would. That form takes more
// registers than Hopper's largest tile has.
DEVICE float inverse_rms(float sum_of_squares, int count, float epsilon) {
    return rsqrtf(fmaf(epsilon, count, sum_of_squares) * (1.f / count));
}

DEVICE float clamped_swiglu(float gate, float up) {
    gate = at_most(gate, SWIGLU_LIMIT);
    up = at_least(at_most(up, SWIGLU_LIMIT), -SWIGLU_LIMIT);
    return gate * up * fast_reciprocal(1 + fast_exp2(gate * -float(M_LOG2E)));
}
