// The thread that streams each tile's operands into the ring. It takes the shapes at run time, which keeps its code
// small.
#pragma once
#include "kernels/cuda/hopper/operands.cuh"

template <class Tiling, class Ring> struct producer {
    using place = Ring::place;
    using unit = Ring::unit;
    static constexpr int UNITS = Ring::UNITS, CLUSTER = Tiling::CLUSTER;
    static_assert(UNITS < 32);

    // The loads of one tile.
    struct source {
        const Ring &ring;
        const tiled_product &of;
        const job &own;
        const int row;
        const int k_blocks = Tiling::K_BLOCKS > 1 ? of.k_blocks : 1;
        const unsigned k_block_size = own.subtiles + of.columns / MMA_ROWS, size = k_blocks * k_block_size; // in units

        DEVICE barrier &full(place to) const { return nth(ring.barriers.full, to.n).of; }

        // Calls load(memory, first input).
        template <class Load> DEVICE void each_k_block(place to, int step, Load load) const {
#pragma unroll
            for (int i = 0; i < Tiling::K_BLOCKS; i++)
                if (i == 0 || i < k_blocks)
                    load(ring.memory + to.start + i * k_block_size, (step * k_blocks + i) * TILE_DEPTH);
        }

        // Comes first in a stage, and announces the rows too.
        DEVICE void load_weights(place to, int step) const {
            const int share = of.columns / CLUSTER, own_share = blockIdx.x % CLUSTER * share;
            const reuse later = own.keeps_weights ? reuse::likely : reuse::none;
            full(to).arrive_expecting(size * sizeof(unit));
            each_k_block(to, step, [&](unit *k_block, int input) {
                auto *rows = k_block[own.subtiles].rows;
                if (CLUSTER > 1 && own.shares_weights)
                    load_box_for_pair(rows + own_share, of.weight, own.column + own_share, input, full(to), later);
                else
#pragma unroll
                    for (int i = 0; i < CLUSTER; i++)
                        load_box(rows + i * share, of.weight, own.column + i * share, input, full(to), later);
            });
        }

        DEVICE void load_rows(place to, int step) const {
            each_k_block(to, step, [&](unit *k_block, int input) {
                load_box(k_block, of.in[own.subtiles - 1], row, input, full(to), reuse::likely);
            });
        }
    };

    Ring ring;
    const int rows;
    unsigned emptied = 0; // how many stages it has seen emptied
    unsigned starts = 0;  // a bit for each unit at which a stage of the last tile starts

    DEVICE void await_emptied(unsigned count) {
#pragma unroll 1
        for (; emptied != count; emptied++) nth(ring.barriers.empty, emptied).await();
    }
    DEVICE void drain() { await_emptied(ring.at.n); }

    // Replaces the last tile's stages, which may be of another size. Returns the number of new ones.
    // No kernel writes the weights, so they can go ahead while the rows are still awaited.
    DEVICE int first_lap(const source &from, phase rows_ready) {
        place &at = ring.at;
        // Bit i of `in_way` is a stage that starts i units past `end`.
        unsigned end = at.start, in_way = starts >> end | (starts & ((1 << end) - 1)) << (UNITS - end);
        for (at.start = 0; at.start < end;) at.start += from.size;
        if (at.start + from.size > UNITS) at.start = 0;
        const unsigned most_ahead = from.of.epilogue.kind == epilogue_kind::hidden ? MOST_GATE_UNITS_AHEAD : UNITS;

        const place first = at;
        place rows_at = at;
        starts = 0;
#pragma unroll 1
        do {
            const unsigned next_end = at.start + from.size, passed = next_end - end + (next_end > end ? 0 : UNITS);
            await_emptied(emptied + __popc(in_way << (32 - passed)));
            end = next_end;
            in_way >>= passed;
            starts |= 1 << at.start;
            from.load_weights(at, at.n - first.n);
            at.advance(from.size);

            if (at.start == first.start || (at.n - first.n) * from.size >= most_ahead)
                rows_ready.await();
            else if (!rows_ready.has_ended())
                continue;
#pragma unroll 1
            for (; rows_at.n != at.n; rows_at.advance(from.size)) from.load_rows(rows_at, rows_at.n - first.n);
        } while (at.start != first.start);
        await_emptied(first.n);
        return at.n - first.n;
    }

    // The first half of the inputs exists once `ready` has ended, and the rest once `complete` has.
    DEVICE void load_tile(const tiled_product &of, const job &own, phase ready, phase complete, barrier &next_wanted) {
        const source from = {ring, of, own, own.row < rows ? own.row : 0}; // a tile that only keeps in step reads any
        const int stages = first_lap(from, ready);
        auto load_until = [&, step = stages](int end) mutable {
#pragma unroll 1
            for (; step < end; step++) {
                const phase stage_empty = nth(ring.barriers.empty, emptied);
                emptied++;
                stage_empty.await();
                from.load_weights(ring.at, step);
                from.load_rows(ring.at, step);
                ring.at.advance(from.size);
            }
        };
        load_until(of.steps / 2);
        // The next tile is asked for a lap before the last load, which hides the asking.
        // Any earlier, and a busy block would take tiles that an idle one could start.
        complete.await();
        load_until(of.steps - stages);
        next_wanted.arrive();
        load_until(of.steps);
    }
};
