// Hopper's asynchronous matrix instruction. A warpgroup multiplies 64 rows by N columns, 16 deep, into N / 2 floats a
// thread: sums[i] is row 16 warp + lane / 4 + 8 (i / 2 % 2), column 8 (i / 4) + 2 (lane % 4) + i % 2.
#pragma once
#include "kernels/cuda/hopper/ptx.cuh"

constexpr int MMA_ROWS = 64, MMA_DEPTH = 16;

// Where an operand lies in a tile.
struct operand {
    uint32_t start; // the address over 16, and above it the distance to the columns past the 64th

    DEVICE explicit operand(const void *first_row) : start(shared_address(first_row) / 16) {}
    DEVICE operand operator+(int bytes) const {
        operand moved = *this;
        moved.start += bytes / 16;
        return moved;
    }
    // For a transposed operand wider than its tile.
    DEVICE operand continued_at(operand rest) const {
        operand wide = *this;
        wide.start += (rest.start - start) << 16;
        return wide;
    }
    // Leaves the continuation where it is.
    DEVICE operand first_columns_moved(int bytes) const {
        operand moved = *this;
        moved.start += bytes / 16 - (bytes / 16 << 16);
        return moved;
    }
    // Groups of 8 rows are 1024 bytes apart, and swizzled by 128 bytes.
    DEVICE uint64_t descriptor() const { return start | uint64_t(1024 / 16) << 32 | uint64_t(1) << 62; }
};

DEVICE void mma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void mma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int STILL_RUNNING> DEVICE void mma_await() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(STILL_RUNNING) : "memory");
}

// Keeps the compiler from moving accesses to these registers across a neighbouring mma_fence or mma_await.
template <int N> DEVICE void fence_registers(float (&sums)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define NAMES_32                                                                                                       \
    "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"                                                           \
    "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES_64                                                                                                       \
    NAMES_32 ","                                                                                                       \
             "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"                                        \
             "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define NAMES_96                                                                                                       \
    NAMES_64 ","                                                                                                       \
             "%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,"                                        \
             "%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"

#define MMA(COLUMNS, NAMES, OPERANDS, KEEP, ...)                                                                       \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, " KEEP ", 0; wgmma.mma_async.sync.aligned.m64n" #COLUMNS        \
                 "k16.f32.f16.f16 {" NAMES "}, " OPERANDS ", keep, 1, 1, 0, 0; }"                                      \
                 : __VA_ARGS__                                                                                         \
                 : "l"(a.descriptor()), "l"(b.descriptor()), "r"(int(keep)))

// sums = a b^T, plus the old sums if `keep`
template <int N> DEVICE void mma(float (&sums)[N], operand a, operand b, bool keep) {
    static_assert(N % 32 == 0 && N <= 96);
    if constexpr (N == 32) MMA(64, NAMES_32, "%32, %33", "%34", SUMS_32(0));
    if constexpr (N == 64) MMA(128, NAMES_64, "%64, %65", "%66", SUMS_32(0), SUMS_32(32));
    if constexpr (N == 96) MMA(192, NAMES_96, "%96, %97", "%98", SUMS_32(0), SUMS_32(32), SUMS_32(64));
}

#define MMA_72(TYPE)                                                                                                   \
    asm volatile("wgmma.mma_async.sync.aligned.m64n72k16.f32." TYPE "." TYPE " {" NAMES_32 ",%32,%33,%34,%35}, "       \
                 "{%36,%37,%38,%39}, %40, 1, 1, 1, 1;"                                                                 \
                 : SUMS_32(0), SUMS_4(32)                                                                              \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.descriptor()))

// sums += a b for 72 columns, with `a` as four pairs of T in registers
template <class T> DEVICE void mma_from_registers(float (&sums)[36], const uint32_t *a, operand b) {
    if constexpr (std::is_same_v<T, half>)
        MMA_72("f16");
    else
        MMA_72("bf16");
}
