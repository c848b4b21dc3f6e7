// Rings of stages through which the operands flow, from the copy engine to wgmma.
#pragma once
#include "kernels/cuda/hopper/tiles.cuh"

template <int BYTES, int STAGE_BYTES, int CLUSTER> struct operand_ring {
    static constexpr int STAGES = BYTES / STAGE_BYTES;

    char *memory;
    ring<STAGES> &barriers;
    cursor<STAGES> at = {};

    template <class Shape> DEVICE Shape::step &step_at(cursor<STAGES> place) const {
        static_assert(sizeof(typename Shape::step) <= STAGE_BYTES);
        return *reinterpret_cast<Shape::step *>(memory + place.stage * STAGE_BYTES);
    }

    template <class Shape>
    DEVICE void load_weights(const tiled_product &of, const job &own, cursor<STAGES> to, int step) {
        barriers.await_empty(to);
        barrier &full = barriers.full[to.stage];
        full.arrive_expecting(sizeof(typename Shape::step));
        constexpr int SHARE = Shape::COLUMNS / CLUSTER;
#pragma unroll
        for (int i = 0; i < Shape::LAYERS; i++) {
            auto &rows = step_at<Shape>(to)[i].weight.rows;
            const int input = (step * Shape::LAYERS + i) * TILE_DEPTH, share = blockIdx.x % CLUSTER * SHARE;
            if (CLUSTER > 1 && own.shares_weights)
                load_box_for_pair(rows[share], of.weight, own.column + share, input, full, of.weight_reuse);
            else
#pragma unroll
                for (int first = 0; first < Shape::COLUMNS; first += SHARE)
                    load_box(rows[first], of.weight, own.column + first, input, full, of.weight_reuse);
        }
    }

    template <class Shape> DEVICE void load_rows(const tiled_product &of, const job &own, int step) {
#pragma unroll
        for (int i = 0; i < Shape::LAYERS; i++)
            load_box(&step_at<Shape>(at)[i].in, of.in, own.row, (step * Shape::LAYERS + i) * TILE_DEPTH,
                     barriers.full[at.stage], reuse::likely);
    }

    // By one thread. The first half of the inputs exists once `ready` has ended, and the rest once `complete` has.
    template <class Shape>
    DEVICE void feed(const tiled_product &of, const job &own, phase ready, phase complete, barrier &next_wanted) {
        // No kernel writes the weights, so they can fill the ring while the rows are still awaited.
        int loaded = 0;
#pragma unroll 1
        for (auto ahead = at; loaded < STAGES && !ready.has_ended(); ahead.advance())
            load_weights<Shape>(of, own, ahead, loaded++);

        int step = 0;
        const auto load_until = [&](int end) {
#pragma unroll 1
            for (; step < end; step++, at.advance()) {
                if (step >= loaded) load_weights<Shape>(of, own, at, step);
                load_rows<Shape>(of, own, step);
            }
        };
        ready.await(), load_until(of.steps / 2);
        complete.await(), load_until(of.steps_to_notice);
        next_wanted.arrive(), load_until(of.steps);
    }

    DEVICE void drain() { barriers.drain(at); }

    // By a warpgroup. Calls `all_issued` when the tensor cores are about to fall idle.
    template <class Shape, class Callback>
    DEVICE void multiply(float (&sums)[Shape::SLABS][Shape::COLUMNS / 2], int steps, Callback all_issued) {
        const auto issue = [&](bool keep) {
            barriers.await_full(at);
            const operand first(step_at<Shape>(at));
            mma_begin();
#pragma unroll
            for (int i = 0; i < Shape::LAYERS; i++) {
                const operand in = first + i * sizeof(typename Shape::layer), weight = in + sizeof(tile<Shape::ROWS>);
#pragma unroll
                for (int k = 0; k < TILE_DEPTH * sizeof(half); k += MMA_DEPTH * sizeof(half))
#pragma unroll
                    for (int slab = 0; slab < Shape::SLABS; slab++)
                        mma(sums[slab], in + slab * sizeof(tile<MMA_ROWS>) + k, weight + k, keep || i > 0 || k > 0);
            }
            mma_commit();
        };
        issue(false);
#pragma unroll 1
        for (int step = 1; step < steps; step++) {
            const int previous = at.stage;
            at.advance();
            issue(true);
            mma_await<1>();
            barriers.template release<CLUSTER>(previous);
        }
        all_issued();
        mma_await<0>();
#pragma unroll
        for (auto &slab : sums) pin(slab);
        barriers.template release<CLUSTER>(at.stage);
        at.advance();
    }
};

// One ring serves all of a tiling's shapes. Only tall tiles of floats would get too few stages from it to hide the wait
// for memory, and have a second ring in the same place. To change between the two, a ring must run empty.
template <class Tiling, int BYTES> struct operand_rings {
    using floats = Tiling::template shape<add_to_residual>;
    using first_ring = operand_ring<BYTES, Tiling::LARGEST_STEP, Tiling::CLUSTER>;
    using second_ring = operand_ring<BYTES, sizeof(typename floats::step), Tiling::CLUSTER>;
    template <class Shape> static constexpr bool TAKES_SECOND = std::is_same_v<Shape, floats> &&floats::SLABS > 1;

    struct barriers {
        ring<first_ring::STAGES> first;
        ring<second_ring::STAGES> second;

        DEVICE void init() {
            first.init(Tiling::CLUSTER * GROUP / WARP);
            if (TAKES_SECOND<floats>) second.init(Tiling::CLUSTER * GROUP / WARP);
        }
    };

    first_ring first;
    second_ring second;
    bool on_second = false;

    DEVICE operand_rings(char *memory, barriers &both) : first{memory, both.first}, second{memory, both.second} {}

    template <class Shape> DEVICE auto &of() {
        if constexpr (TAKES_SECOND<Shape>)
            return second;
        else
            return first;
    }

    // These two are for the thread that feeds.
    DEVICE void drain() { on_second ? second.drain() : first.drain(); }
    template <class Shape> DEVICE auto &change_to() {
        if (on_second != TAKES_SECOND<Shape>) drain(), on_second = TAKES_SECOND<Shape>;
        return of<Shape>();
    }
};
