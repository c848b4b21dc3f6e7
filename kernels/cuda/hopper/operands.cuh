// A ring of stages through which the operands of one shape of tile flow, from the copy engine to wgmma.
#pragma once
#include "kernels/cuda/hopper/tiles.cuh"

template <class Shape, int BYTES> struct operand_ring {
    struct stage {
        tile<Shape::ROWS> in;
        tile<Shape::COLUMNS> weight;
    };
    static constexpr int STAGES = BYTES / sizeof(stage);
    // The next tile is asked for this many steps before the last load: about 2500 cycles, which hides the asking.
    // Any earlier, and a busy block would take tiles that an idle one could start.
    static constexpr int NOTICE = std::min(8, ceil_div(2500, Shape::ROWS *Shape::COLUMNS / 32));

    stage *stages;
    ring<STAGES> &barriers;
    cursor<STAGES> at = {};

    DEVICE operand_ring(char *memory, ring<STAGES> &barriers)
        : stages(reinterpret_cast<stage *>(memory)), barriers(barriers) {}

    // By one thread. The rows exist once `ready` ends its phase.
    DEVICE void feed(const tiled_product &of, const job &own, barrier &ready, int parity, barrier &next_wanted) {
        const auto load_weights = [&](cursor<STAGES> to, int step) {
            barriers.await_empty(to);
            barrier &full = barriers.full[to.stage];
            full.arrive_expecting(sizeof(stage));
            const int share = blockIdx.x % Shape::CLUSTER * (Shape::COLUMNS / Shape::CLUSTER);
            (Shape::CLUSTER == 1 ? load_box : load_box_for_pair)(stages[to.stage].weight.rows[share], of.weight,
                                                                 own.column + share, step * TILE_DEPTH, full,
                                                                 of.weight_reuse);
        };
        // No kernel writes the weights, so they can fill the ring while the rows are still awaited.
        int loaded = 0;
#pragma unroll 1
        for (auto ahead = at; loaded < STAGES && !ready.is_done(parity); ahead.advance()) load_weights(ahead, loaded++);
        ready.await(parity);
#pragma unroll 1
        for (int step = 0, steps = of.steps; step < steps; step++, at.advance()) {
            if (step >= loaded) load_weights(at, step);
            load_box(&stages[at.stage].in, of.in, own.row, step * TILE_DEPTH, barriers.full[at.stage], reuse::likely);
            if (step == steps - NOTICE) next_wanted.arrive();
        }
    }

    DEVICE void drain() { barriers.drain(at); }

    DEVICE void release(int index) {
        const int lane = threadIdx.x % WARP;
        if (Shape::CLUSTER == 1 && lane == 0) barriers.empty[index].arrive();
        if (Shape::CLUSTER > 1 && lane < Shape::CLUSTER) barriers.empty[index].arrive_in_block(lane);
    }

    using tile_sums = float[Shape::SLABS][Shape::COLUMNS / 2];

    // By a warpgroup. Calls `all_issued` when the tensor cores are about to fall idle.
    template <class Callback> DEVICE void multiply(tile_sums &sums, int steps, Callback all_issued) {
        const auto issue = [&](bool keep) {
            barriers.await_full(at);
            const operand in(&stages[at.stage].in), weight(&stages[at.stage].weight);
            mma_begin();
#pragma unroll
            for (int k = 0; k < TILE_DEPTH * sizeof(half); k += MMA_DEPTH * sizeof(half))
#pragma unroll
                for (int slab = 0; slab < Shape::SLABS; slab++)
                    mma(sums[slab], in + slab * sizeof(tile<MMA_ROWS>) + k, weight + k, keep || k > 0);
            mma_commit();
        };
        issue(false);
#pragma unroll 1
        for (int step = 1; step < steps; step++) {
            const int previous = at.stage;
            at.advance();
            issue(true);
            mma_await<1>();
            release(previous);
        }
        all_issued();
        mma_await<0>();
#pragma unroll
        for (auto &slab : sums) pin(slab);
        release(at.stage);
        at.advance();
    }
};
