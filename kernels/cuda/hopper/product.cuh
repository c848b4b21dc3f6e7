// The kernel behind a chain of products. A block stays on its multiprocessor and takes tiles until none is left.
// Four threads move data, each in a loop over the block's tiles, and two warpgroups multiply alternate tiles, so that
// one's epilogue hides behind the other's products. In the order in which they meet a tile:
//
//   schedule   draws its ticket, and waits for the product before to finish its rows
//   feed       streams its operands through a ring of stages
//   open       fills a buffer for each slab with what the epilogue needs: x, biases and gains
//   consume    multiplies, and writes the results to those buffers
//   close      stores the buffers, and counts the tile as finished
#pragma once
#include "kernels/cuda/hopper/operands.cuh"

template <class Tiling> struct product_block {
    static constexpr int CONSUMERS = 2, THREADS = (CONSUMERS + 1) * GROUP;
    static constexpr int TURN = 1; // named barriers, one for each consumer
    static constexpr int JOBS = 8; // more than `schedule` can get ahead of `close`
    static constexpr int GAINS = 2 * HEAD_WIDTH;
    static_assert(Tiling::narrow::COLUMNS <= GAINS);

    // 224 of the 227 KB hold two slabs of results, and as many stages of operands as fit. The two rings overlap.
    static constexpr int SLAB_BYTES =
        MMA_ROWS * std::max(Tiling::narrow::COLUMNS * sizeof(float), Tiling::wide::COLUMNS * sizeof(half));
    static constexpr int RING_BYTES = 224 * 1024 - 2 * SLAB_BYTES;
    using wide_ring = operand_ring<typename Tiling::wide, RING_BYTES>;
    using narrow_ring = operand_ring<typename Tiling::narrow, RING_BYTES>;

    alignas(1024) char operands[RING_BYTES];
    char boxes[2][SLAB_BYTES];
    float bias[2][Tiling::wide::COLUMNS], gain[2][GAINS];
    job jobs[JOBS];
    int tickets[2];
    barrier job_wanted, ticket_sent[2], job_known[JOBS], job_ready[JOBS];
    ring<wide_ring::STAGES> wide_stages;
    ring<narrow_ring::STAGES> narrow_stages;
    // A consumer sees only its own slabs open, so it could mistake a phase if there were fewer barriers.
    barrier slab_opened[4], slab_written[2], slab_stored[2];

    DEVICE void init() {
        const int lane = threadIdx.x % WARP;
        if (lane == 0) job_wanted.init(1);
        if (lane < JOBS) job_known[lane].init(1), job_ready[lane].init(1);
        wide_stages.init(Tiling::CLUSTER * GROUP / WARP), narrow_stages.init(Tiling::CLUSTER * GROUP / WARP);
        if (lane < 4) slab_opened[lane].init(1);
        if (lane < 2) ticket_sent[lane].init(1), slab_written[lane].init(GROUP), slab_stored[lane].init(1);
        publish_shared();
    }

    template <int COUNT> static DEVICE void await_nth(barrier (&among)[COUNT], unsigned n) {
        among[n % COUNT].await(n / COUNT & 1);
    }

    // Returns the number of jobs.
    template <class Body> DEVICE unsigned for_each_job(const tiled_chain &chain, Body body) {
        for (unsigned n = 0;; n++) {
            await_nth(job_known, n);
            const job own = jobs[n % JOBS];
            if (own.product < 0) return n;
            body(n, own, chain.products[own.product]);
        }
    }

    DEVICE int draw_ticket(const tiled_chain &chain, unsigned n) {
        if (blockIdx.x % Tiling::CLUSTER == 0) {
            const int ticket = atomicAdd(&chain.counters->tickets, 1);
            if (Tiling::CLUSTER > 1) send_to_block(1, tickets[n % 2], ticket, ticket_sent[n % 2]);
            return ticket;
        }
        ticket_sent[n % 2].arrive_expecting(sizeof(int));
        await_nth(ticket_sent, n);
        return tickets[n % 2];
    }

    DEVICE void schedule(const tiled_chain &chain) {
        for (unsigned n = 0;; n++) {
            const job next = jobs[n % JOBS] = job_of_ticket<Tiling::CLUSTER>(chain, draw_ticket(chain, n));
            job_known[n % JOBS].arrive();
            // In this order, the next launch cannot start until the last has ended, which chain_counters relies on.
            if (n == 0) await_previous_kernel(), let_next_kernel_start();
            if (next.product < 0) return;
            if (next.product > 0 && next.row < chain.rows) {
                const tiled_product &before = chain.products[next.product - 1];
                const int *finished = chain.counters->finished[next.product - 1];
                const int last_row = min(next.row + chain.products[next.product].slabs * MMA_ROWS, chain.rows) - 1;
                await_counts(finished + next.row / MMA_ROWS, finished + last_row / MMA_ROWS, before.column_tiles);
            }
            job_ready[n % JOBS].arrive();
            job_wanted.await(n & 1);
        }
    }

    DEVICE void feed(const tiled_chain &chain) {
        wide_ring wide(operands, wide_stages);
        narrow_ring narrow(operands, narrow_stages);
        bool was_narrow = chain.products[0].narrow;
        const auto drain = [&] { was_narrow ? narrow.drain() : wide.drain(); };
        for_each_job(chain, [&](unsigned n, const job &own, const tiled_product &of) {
            if (of.narrow != was_narrow) drain(), was_narrow = of.narrow;
            if (of.narrow)
                narrow.feed(of, own, job_ready[n % JOBS], n / JOBS & 1, job_wanted);
            else
                wide.feed(of, own, job_ready[n % JOBS], n / JOBS & 1, job_wanted);
        });
        if (Tiling::CLUSTER > 1) drain(); // the block must outlast the other block's arrivals on its barriers
    }

    static DEVICE int columns_within(const job &own, const tiled_product &of) {
        return min(of.columns, of.outputs - own.column);
    }

    // Calls body(box, column) for each box of a slab.
    template <class Body> DEVICE void for_each_box(unsigned slab, const job &own, const tiled_product &of, Body body) {
        const int first = own.column / STRIP * of.strip_bytes, bytes = columns_within(own, of) / STRIP * of.strip_bytes;
#pragma unroll 1
        for (int at = 0; at < bytes; at += min(of.strip_bytes, 128))
            body(boxes[slab % 2] + at * MMA_ROWS, (first + at) / 2);
    }

    DEVICE void open(const tiled_chain &chain) {
        unsigned slab = 0;
        for_each_job(chain, [&](unsigned n, const job &own, const tiled_product &of) {
            const bool is_residual = of.epilogue.kind == epilogue_kind::residual;
            const bool reads_x = is_residual && !of.epilogue.residual.first;
            const int bias_bytes = columns_within(own, of) * sizeof(float);
            const int gain_bytes = is_residual ? bias_bytes : of.gain ? sizeof gain[0] : 0;
            if (reads_x) await_nth(job_ready, n);
#pragma unroll 1
            for (int row = own.row; row < own.row + of.slabs * MMA_ROWS; row += MMA_ROWS, slab++) {
                barrier &opened = slab_opened[slab % 4];
                if (slab >= 2) await_nth(slab_stored, slab - 2);
                opened.arrive_expecting(bias_bytes + gain_bytes + (reads_x ? MMA_ROWS * bias_bytes : 0));
                load_bytes(bias[slab % 2], of.bias + own.column, bias_bytes, opened);
                if (gain_bytes)
                    load_bytes(gain[slab % 2], of.gain + (is_residual ? own.column : 0), gain_bytes, opened);
                if (reads_x)
                    for_each_box(slab, own, of, [&](char *box, int column) {
                        load_box(box, of.out, row, column, opened, reuse::none);
                    });
            }
        });
    }

    DEVICE void close(const tiled_chain &chain) {
        unsigned slab = 0;
        for_each_job(chain, [&](unsigned n, const job &own, const tiled_product &of) {
#pragma unroll 1
            for (int row = own.row; row < own.row + of.slabs * MMA_ROWS; row += MMA_ROWS, slab++) {
                await_nth(slab_written, slab);
                for_each_box(slab, own, of, [&](char *box, int column) { store_box(of.out, row, column, box); });
                await_stores_read();
                slab_stored[slab % 2].arrive();
            }
            if (own.product + 1 == chain.count) return;
            await_stores_written();
            raise_counts(&chain.counters->finished[own.product][own.row / MMA_ROWS], of.slabs);
        });
    }

    template <class Shape, int BYTES, class Epilogue>
    DEVICE void work(const tiled_chain &chain, operand_ring<Shape, BYTES> &stages, const Epilogue &epilogue, unsigned n,
                     const job &own, unsigned first_slab) {
        const int group = n % CONSUMERS, lane = threadIdx.x % WARP;
        await_nth(job_ready, n);
        const int noted_row =
            own.row + lane / 16 % Shape::SLABS * MMA_ROWS + threadIdx.x % GROUP / WARP * 16 + lane % 16;
        const auto note = epilogue.make_note(min(noted_row, chain.rows - 1), own.column == 0 && noted_row < chain.rows);

        float sums[Shape::SLABS][Shape::COLUMNS / 2];
        if (n > 0) meet(TURN + group, 2 * GROUP);
        stages.multiply(sums, chain.products[own.product].steps, [&] { signal(TURN + (group ^ 1), 2 * GROUP); });

        // A loop, with the second slab moved into the place of the first: unrolled, the code outgrows its cache.
#pragma unroll 1
        for (int i = 0; i < Shape::SLABS; i++) {
            const int buffer = (first_slab + i) % 2;
            slab<Shape::COLUMNS / STRIP> results;
            results.first_row = own.row + i * MMA_ROWS, results.column = own.column, results.product_rows = chain.rows;
            results.first_note = 16 * i;
            results.boxes = boxes[buffer], results.bias = bias[buffer], results.gain = gain[buffer];
            results.take(sums[0]);
            await_nth(slab_opened, first_slab + i);
            epilogue.write(results, note);
            publish_shared();
            slab_written[buffer].arrive();
#pragma unroll
            for (int j = 0; j < Shape::COLUMNS / 2; j++) sums[0][j] = sums[Shape::SLABS - 1][j];
        }
    }

    DEVICE void consume(const tiled_chain &chain, int group) {
        wide_ring wide(operands, wide_stages);
        narrow_ring narrow(operands, narrow_stages);
        unsigned slab = 0;
        const unsigned count = for_each_job(chain, [&](unsigned n, job own, const tiled_product &) {
            own = {uniform(own.product), uniform(own.row), uniform(own.column)};
            const tiled_product &of = chain.products[own.product];
            if (n % CONSUMERS != group)
                of.narrow ? narrow.at.skip(of.steps) : wide.at.skip(of.steps);
            else
                of.epilogue.visit([&]<class Epilogue>(const Epilogue &epilogue) {
                    if constexpr (is_narrow(Epilogue::STRIP_BYTES))
                        work(chain, narrow, epilogue, n, own, slab);
                    else
                        work(chain, wide, epilogue, n, own, slab);
                });
            slab += of.slabs;
        });
        if (count > 0 && count % CONSUMERS == group) meet(TURN + group, 2 * GROUP); // the last turn that was passed
        if (count % CONSUMERS == group) clear_later_counters(chain);
    }

    static DEVICE void clear_later_counters(const tiled_chain &chain) {
        await_previous_kernel();
        int4 *later = reinterpret_cast<int4 *>(chain.later_counters);
#pragma unroll 1
        for (int i = blockIdx.x * GROUP + threadIdx.x % GROUP; i < sizeof(chain_counters) / sizeof *later;
             i += gridDim.x * GROUP)
            later[i] = {};
    }
};

template <class Tiling>
__global__ void __launch_bounds__(product_block<Tiling>::THREADS, 1)
    product_kernel(const __grid_constant__ tiled_chain chain) {
    extern __shared__ __align__(1024) char shared_bytes[];
    auto &block = *reinterpret_cast<product_block<Tiling> *>(shared_bytes);
    const int warp = warp_index();
    if (warp == 0) block.init();
    if (warp > 0 && warp <= chain.count && elect_one()) {
        const tiled_product &of = chain.products[warp - 1];
        prefetch_map(of.in), prefetch_map(of.weight), prefetch_map(of.out);
    }
    if constexpr (Tiling::CLUSTER > 1)
        publish_barriers_to_cluster();
    else
        __syncthreads();

    if (warp < GROUP / WARP) {
        give_registers<24>();
        if (!elect_one()) return;
        if (warp == 0) block.schedule(chain);
        if (warp == 1) block.feed(chain);
        if (warp == 2) block.open(chain);
        if (warp == 3) block.close(chain);
    } else {
        take_registers<240>();
        block.consume(chain, warp / 4 - 1);
    }
}
