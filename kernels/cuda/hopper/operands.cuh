// The ring of stages through which the operands flow, from TMA to wgmma.
// Each shape of tile cuts the same memory into stages of its own size, and takes over where the last tile ended.
#pragma once
#include "kernels/cuda/hopper/tiles.cuh"

#include <bit>

template <class Tiling, int BYTES> struct operand_ring {
    using unit = tile<MMA_ROWS>;
    static constexpr int UNITS = BYTES / sizeof(unit);
    template <class Shape> static constexpr int SIZE = sizeof(typename Shape::step) / sizeof(unit);

    // The barriers go round apart from the memory, and are enough for the smallest stages.
    static constexpr int BARRIERS = std::bit_ceil(unsigned(BYTES / Tiling::SMALLEST_STEP));
    using stage_barriers = ring<BARRIERS>;

    // The nth stage of the launch, and its first unit. Within a tile that is a multiple of the stage's size.
    struct place {
        unsigned n = 0, start = 0;
        DEVICE void advance(unsigned size) {
            n++;
            start = start + 2 * size > UNITS ? 0 : start + size;
        }
    };

    unit *memory;
    stage_barriers &barriers;
    place at = {};

    // Moves to a tile's first stage, and past so many.
    template <class Shape> DEVICE void skip(int steps) {
        constexpr unsigned STAGES = UNITS / SIZE<Shape>;
        static_assert(STAGES * Shape::K_BLOCKS * TILE_DEPTH <= WIDTH, "every tile must last a lap");
        const unsigned first = min((at.start + SIZE<Shape> - 1) / SIZE<Shape>, STAGES);
        at = {at.n + steps, (first + steps) % STAGES * SIZE<Shape>};
    }

    // By a warpgroup, into the first subtiles of `sums`. Calls `all_issued` just before the tensor cores fall idle.
    template <class Shape, int SUBTILES, class Callback>
    DEVICE void multiply(float (&sums)[SUBTILES][Shape::COLUMNS / 2], int steps, Callback all_issued) {
        const auto issue = [&](bool keep) {
            nth(barriers.full, at.n).await();
            const operand first(memory + at.start);
            mma_fence();
#pragma unroll
            for (int i = 0; i < Shape::K_BLOCKS; i++) {
                const operand in = first + i * sizeof(typename Shape::k_block), weight = in + sizeof(tile<Shape::ROWS>);
#pragma unroll
                for (int k = 0; k < TILE_DEPTH * sizeof(half); k += MMA_DEPTH * sizeof(half))
#pragma unroll
                    for (int subtile = 0; subtile < Shape::SUBTILES; subtile++)
                        mma(sums[subtile], in + subtile * sizeof(tile<MMA_ROWS>) + k, weight + k,
                            keep || i > 0 || k > 0);
            }
            mma_commit();
            at.advance(SIZE<Shape>);
        };
        skip<Shape>(0);
        issue(false);
#pragma unroll 1
        for (int step = 1; step < steps; step++) {
            issue(true);
            mma_await<1>();
            barriers.template release<Tiling::CLUSTER>((at.n - 2) % BARRIERS);
        }
        all_issued();
        mma_await<0>();
#pragma unroll
        for (int subtile = 0; subtile < Shape::SUBTILES; subtile++) fence_registers(sums[subtile]);
        barriers.template release<Tiling::CLUSTER>((at.n - 1) % BARRIERS);
        // Left unset, a subtile would hold its registers all through the kernel.
        if (Shape::SUBTILES < SUBTILES)
            for (float &sum : sums[SUBTILES - 1]) sum = 0;
    }
};
