// Hopper's barriers, clusters and tensor memory accelerator (TMA).
#pragma once
#include "kernels/cuda/device.cuh"

#include <cuda.h>

constexpr int WARPGROUP = 4 * WARP;
constexpr int MOST_SHARED_BYTES = 227 * 1024; // for one block

// For a value on which the warp agrees. Told so, the compiler keeps what follows from it in uniform registers.
DEVICE int uniform(int value) { return __shfl_sync(ALL_LANES, value, 0); }
DEVICE int warp_index() { return uniform(threadIdx.x / WARP); }

DEVICE bool elect_one() {
    int elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.s32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

// Whether a block can hand its registers round so. Its threads start with equal shares of 65,536, in units of 8.
__host__ __device__ constexpr bool registers_suffice(int for_producer, int consumers, int for_consumer) {
    const int at_launch = 65536 / ((consumers + 1) * WARPGROUP) / 8 * 8;
    return for_producer + consumers * for_consumer <= (consumers + 1) * at_launch;
}
template <int COUNT> DEVICE void give_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT)); }
template <int COUNT> DEVICE void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT)); }

// Named barriers. Number 0 belongs to __syncthreads.
DEVICE void named_barrier_sync(int name, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}
DEVICE void named_barrier_arrive(int name, int threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

// Makes this thread's writes to shared memory visible to wgmma and TMA.
DEVICE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE void publish_barriers_to_cluster() {
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed.aligned; "
                 "barrier.cluster.wait.aligned;" ::
                     : "memory");
}

// A phase ends when its count of threads has arrived, and the bytes that they announced.
struct barrier {
    uint64_t state;

    DEVICE void init(int count) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(count));
    }
    DEVICE void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }
    DEVICE void arrive_in_block(int rank) {
        asm volatile(
            "{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }" ::"r"(
                shared_address(this)),
            "r"(rank)
            : "memory");
    }
    DEVICE void arrive_expecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                     : "memory");
    }
    DEVICE void await(int parity) {
        asm volatile(
            "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }" ::"r"(
                shared_address(this)),
            "r"(parity)
            : "memory");
    }
};

// One phase of a barrier.
struct phase {
    barrier &of;
    int parity;

    DEVICE void await() const { of.await(parity); }
    DEVICE bool has_ended() const {
        int ended;
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.s32 %0, 1, 0, p; }"
                     : "=r"(ended)
                     : "r"(shared_address(&of)), "r"(parity)
                     : "memory");
        return ended;
    }
};

// The nth use of barriers that are used in turn.
template <int COUNT> DEVICE phase nth(barrier (&among)[COUNT], unsigned n) {
    return {among[n % COUNT], int(n / COUNT & 1)};
}

// By one thread. Lanes would not help: the instruction takes them in turn, and far more slowly.
template <int COUNT> DEVICE void init_all(barrier (&barriers)[COUNT], int count) {
#pragma unroll
    for (barrier &each : barriers) each.init(count);
}

// A place in a ring of buffers.
template <int STAGES> struct cursor {
    int stage = 0, parity = 0;

    DEVICE void advance() {
        stage++;
        if (stage == STAGES) {
            stage = 0;
            parity ^= 1;
        }
    }
};

// The barriers of a ring of buffers, which producers fill and consumers empty. It starts empty.
template <int STAGES> struct ring {
    barrier full[STAGES], empty[STAGES];

    DEVICE void init(int consumers) {
        init_all(full, 1);
        init_all(empty, consumers);
    }
    DEVICE void await_full(cursor<STAGES> at) { full[at.stage].await(at.parity); }
    DEVICE void await_empty(cursor<STAGES> at) { empty[at.stage].await(at.parity ^ 1); }
    // By a whole warp, to every block of the cluster.
    template <int CLUSTER = 1> DEVICE void release(int stage) {
        const int lane = threadIdx.x % WARP;
        if (lane >= CLUSTER) return;
        if constexpr (CLUSTER == 1)
            empty[stage].arrive();
        else
            empty[stage].arrive_in_block(lane);
    }
};

// ROWS rows of 64 halves, swizzled by 128 bytes: what TMA writes and wgmma reads.
constexpr int TILE_DEPTH = 64;
template <int ROWS> struct alignas(1024) tile { half rows[ROWS][TILE_DEPTH]; };

DEVICE void prefetch_map(const CUtensorMap &map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

// Writes `value` into another block of the cluster, as 4 bytes that its barrier expects.
DEVICE void send_to_block(int rank, int &to, int value, barrier &done) {
    asm volatile("{ .reg .b32 a, b; mapa.shared::cluster.u32 a, %0, %3; mapa.shared::cluster.u32 b, %2, %3; "
                 "st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [a], %1, [b]; }" ::"r"(shared_address(&to)),
                 "r"(value), "r"(shared_address(&done)), "r"(rank)
                 : "memory");
}

// Counts in global memory, through which blocks hand each other data. They order TMA's accesses too.
DEVICE void raise_counts(int *first, int count, int by) {
    asm volatile("fence.proxy.async.global; fence.release.gpu;" ::: "memory");
#pragma unroll 1
    for (int i = 0; i < count; i++)
        asm volatile("red.relaxed.gpu.global.add.s32 [%0], %1;" ::"l"(first + i), "r"(by) : "memory");
}
// Returns the lower count.
DEVICE int await_counts(const int *first, const int *second, int wanted) {
    int seen[2] = {-1, -1};
    while (min(seen[0], seen[1]) < wanted)
        asm volatile("ld.relaxed.gpu.global.s32 %0, [%2]; ld.relaxed.gpu.global.s32 %1, [%3];"
                     : "=&r"(seen[0]), "=r"(seen[1])
                     : "l"(first), "l"(second)
                     : "memory");
    asm volatile("fence.acquire.gpu; fence.proxy.async.global;" ::: "memory");
    return min(seen[0], seen[1]);
}

DEVICE void load_bytes(void *to, const void *from, int bytes, barrier &done) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     shared_address(to)),
                 "l"(from), "r"(bytes), "r"(shared_address(&done))
                 : "memory");
}

// Whether L2 should keep what is read. The values are the encodings of createpolicy's evict_normal and evict_first.
enum class reuse : uint64_t { likely = 0x1000000000000000, none = 0x12f0000000000000 };

// The maps are those of tensor_maps.cuh.
DEVICE void load_box(void *to, const CUtensorMap &map, int row, int column, barrier &done, reuse later) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
                 "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
                 "l"(&map), "r"(column), "r"(row), "r"(shared_address(&done)), "l"(uint64_t(later))
                 : "memory");
}

// Into the same place, and onto the same barrier, in both blocks of a cluster.
DEVICE void load_box_for_pair(void *to, const CUtensorMap &map, int row, int column, barrier &done, reuse later) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 ".L2::cache_hint [%0], [%1, {%2, %3}], [%4], %5, %6;" ::"r"(shared_address(to)),
                 "l"(&map), "r"(column), "r"(row), "r"(shared_address(&done)), "h"(uint16_t(0b11)), "l"(uint64_t(later))
                 : "memory");
}

// Reads `valid` rows from a ragged map, and fills the rest of the tile with zeros.
template <int ROWS>
DEVICE void load_ragged(tile<ROWS> &to, const CUtensorMap &map, int row, int valid, int column, barrier &done) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];" ::
            "r"(shared_address(&to)),
        "l"(&map), "r"(column), "r"(ROWS - valid), "r"(row + valid), "r"(shared_address(&done))
        : "memory");
}

DEVICE void store_box(const CUtensorMap &map, int row, int column, const void *from) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map), "r"(column),
                 "r"(row), "r"(shared_address(from))
                 : "memory");
}
DEVICE void await_stores_read() {
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}
DEVICE void await_stores_written() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }
