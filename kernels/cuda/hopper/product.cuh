// The kernel behind a chain of products. A block stays on its multiprocessor and takes tiles until none is left.
// Four threads move data, each in a loop over the block's tiles, and two warpgroups multiply alternate tiles, so that
// one's epilogue hides behind the other's products. In the order in which they meet a tile:
//
//   schedule        draws its ticket, and waits for the product before to finish its inputs
//   produce         streams its operands through a ring of stages
//   load_epilogue   fills a buffer for each subtile with what the epilogue needs: x, biases and gains
//   consume         multiplies, and writes the results to those buffers
//   store           stores the buffers, and counts the tile as finished
#pragma once
#include "kernels/cuda/hopper/producer.cuh"

template <class Tiling> struct product_block {
    static constexpr int CONSUMERS = 2, THREADS = (CONSUMERS + 1) * WARPGROUP;
    static constexpr int TURN = 1; // named barriers, one for each consumer
    static constexpr int JOBS = 4; // one each being scheduled, multiplied, written and stored
    static constexpr int GAINS = 2 * HEAD_WIDTH;
    static_assert(Tiling::template shape<add_to_residual>::COLUMNS <= GAINS);
    static_assert(registers_suffice(PRODUCT_PRODUCER_REGISTERS, CONSUMERS, PRODUCT_CONSUMER_REGISTERS));

    static constexpr int RING_BYTES = PRODUCT_BUFFER_BYTES - 2 * Tiling::SUBTILE_BYTES;
    using operands = operand_ring<Tiling, RING_BYTES>;

    operands::unit stages[operands::UNITS];
    char boxes[2][Tiling::SUBTILE_BYTES];
    float bias[2][Tiling::COLUMNS], gain[2][GAINS];
    job jobs[JOBS];
    int tickets[2];
    barrier job_wanted[2], ticket_sent[2], job_known[JOBS], job_ready[JOBS], job_ended[JOBS], inputs_complete[2];
    operands::stage_barriers stage_barriers;
    // A consumer sees only its own subtiles loaded, so it could mistake a phase if there were fewer barriers.
    barrier subtile_loaded[4], subtile_written[2], subtile_stored[2];

    // By one thread of each of three warps.
    DEVICE void init(int part) {
        if (part == 0) {
            init_all(job_wanted, 1);
            init_all(inputs_complete, 1);
            init_all(ticket_sent, 1);
            init_all(job_known, 1);
            init_all(job_ready, 1);
        } else if (part == 1) {
            stage_barriers.init(Tiling::CLUSTER * WARPGROUP / WARP);
        } else {
            init_all(job_ended, CONSUMERS * WARPGROUP + 3 /* the threads that load and store */);
            init_all(subtile_loaded, 1);
            init_all(subtile_written, WARPGROUP);
            init_all(subtile_stored, 1);
        }
        publish_shared();
    }

    // Returns the number of jobs.
    template <class Body> DEVICE unsigned for_each_job(const tiled_chain &chain, Body body) {
        for (unsigned n = 0;; n++) {
            nth(job_known, n).await();
            const job own = jobs[n % JOBS];
            if (own.product < 0) return n;
            body(n, own, chain.products[own.product]);
            job_ended[n % JOBS].arrive();
        }
    }

    // The first block of a cluster draws for all.
    static DEVICE int draw_ticket(const tiled_chain &chain) {
        return blockIdx.x % Tiling::CLUSTER == 0 ? atomicAdd(&chain.counters->tickets, 1) : 0;
    }

    DEVICE int share_ticket(int ticket, unsigned n) {
        if (blockIdx.x % Tiling::CLUSTER == 0) {
            if (Tiling::CLUSTER > 1) send_to_block(1, tickets[n % 2], ticket, ticket_sent[n % 2]);
            return ticket;
        }
        ticket_sent[n % 2].arrive_expecting(sizeof(int));
        nth(ticket_sent, n).await();
        return tickets[n % 2];
    }

    DEVICE void schedule(const tiled_chain &chain, int drawn) {
        bool last_launch_ended = false;
        unsigned n = 0;
        for (;;) {
            const int ticket = share_ticket(drawn, n);
            const job next = job_of_ticket<Tiling::CLUSTER>(chain, ticket, blockIdx.x % Tiling::CLUSTER);
            if (n >= JOBS) nth(job_ended, n - JOBS).await();
            jobs[n % JOBS] = next;
            job_known[n % JOBS].arrive();
            if (ticket < chain.early_tickets) {
                const int *early_blocks = &chain.counters->early_blocks;
                if (n == 0) await_counts(early_blocks, early_blocks, chain.attention_blocks);
            } else if (!last_launch_ended) {
                // In this order, the next launch cannot start until the last has ended, which chain_counters relies on.
                await_previous_kernel();
                let_next_kernel_start();
                last_launch_ended = true;
            }
            if (next.product < 0) return;

            const tiled_product &of = chain.products[next.product];
            auto await_inputs = [&, seen = 0](int wanted) mutable {
                if (seen >= wanted || next.row >= chain.rows) return;
                const int *finished = chain.counters->finished[next.product - 1];
                const int last_row = min(next.row + next.subtiles * MMA_ROWS, chain.rows) - 1;
                seen = await_counts(finished + next.row / MMA_ROWS, finished + last_row / MMA_ROWS, wanted);
            };
            await_inputs(of.count_to_start);
            job_ready[n % JOBS].arrive();
            await_inputs(of.count_to_finish);
            inputs_complete[n % 2].arrive();
            // A launch's first tile is short. Asked for any later, the next one's weights would hold up its stores.
            if (n > 0 || next.product != 0) {
                if (n == 1) nth(job_wanted, 0).await(); // no phase of a barrier may pass unseen
                nth(job_wanted, n).await();
            }
            n++;
            drawn = draw_ticket(chain);
        }
    }

    DEVICE void produce(const tiled_chain &chain) {
        producer<Tiling, operands> loads = {{stages, stage_barriers}, chain.rows};
        for_each_job(chain, [&](unsigned n, const job &own, const tiled_product &of) {
            loads.load_tile(of, own, nth(job_ready, n), nth(inputs_complete, n), job_wanted[n % 2]);
        });
        if (Tiling::CLUSTER > 1) loads.drain(); // the block must outlast the other block's arrivals on its barriers
    }

    static DEVICE int columns_within(const job &own, const tiled_product &of) {
        return min(of.columns, of.outputs - own.column);
    }

    // Calls body(box, column) for each box of a subtile.
    template <class Body>
    DEVICE void for_each_box(unsigned subtile, const job &own, const tiled_product &of, Body body) {
        const int first = own.column / STRIP * of.strip_bytes, bytes = columns_within(own, of) / STRIP * of.strip_bytes;
#pragma unroll 1
        for (int at = 0; at < bytes; at += min(of.strip_bytes, 128))
            body(boxes[subtile % 2] + at * MMA_ROWS, (first + at) / 2);
    }

    DEVICE void load_epilogue(const tiled_chain &chain) {
        unsigned subtile = 0;
        for_each_job(chain, [&](unsigned n, const job &own, const tiled_product &of) {
            const bool is_residual = of.epilogue.kind == epilogue_kind::residual;
            const bool reads_x = is_residual && !of.epilogue.residual.first;
            const int bias_bytes = columns_within(own, of) * sizeof(float);
            const int gain_bytes = is_residual ? bias_bytes : of.gain ? sizeof gain[0] : 0;
            if (reads_x) nth(job_ready, n).await();
#pragma unroll 1
            for (int row = own.row; row < own.row + own.subtiles * MMA_ROWS; row += MMA_ROWS) {
                barrier &loaded = subtile_loaded[subtile % 4];
                if (subtile >= 2) nth(subtile_stored, subtile - 2).await();
                loaded.arrive_expecting(bias_bytes + gain_bytes + (reads_x ? MMA_ROWS * bias_bytes : 0));
                load_bytes(bias[subtile % 2], of.bias + own.column, bias_bytes, loaded);
                if (gain_bytes)
                    load_bytes(gain[subtile % 2], of.gain + (is_residual ? own.column : 0), gain_bytes, loaded);
                if (reads_x)
                    for_each_box(subtile, own, of, [&](char *box, int column) {
                        load_box(box, of.out, row, column, loaded, reuse::none);
                    });
                subtile++;
            }
        });
    }

    DEVICE void store(const tiled_chain &chain) {
        unsigned subtile = 0;
        for_each_job(chain, [&](unsigned n, const job &own, const tiled_product &of) {
#pragma unroll 1
            for (int row = own.row; row < own.row + own.subtiles * MMA_ROWS; row += MMA_ROWS) {
                nth(subtile_written, subtile).await();
                for_each_box(subtile, own, of, [&](char *box, int column) { store_box(of.out, row, column, box); });
                await_stores_read();
                subtile_stored[subtile % 2].arrive();
                subtile++;
            }
            if (own.product + 1 == chain.count) return;
            await_stores_written();
            raise_counts(&chain.counters->finished[own.product][own.row / MMA_ROWS], own.subtiles,
                         own.column < of.outputs / 2 ? FIRST_HALF_TILE : 1);
        });
    }

    template <class Epilogue>
    DEVICE void compute_tile(const tiled_chain &chain, operands &ring, const Epilogue &epilogue, unsigned n,
                             const job &own, unsigned first_subtile) {
        using Shape = Tiling::template shape<Epilogue>;
        const int group = n % CONSUMERS, lane = threadIdx.x % WARP;
        nth(job_ready, n).await();
        const int subtiles = subtiles_of<Shape>(own.subtiles);
        const int prefetched_row =
            own.row + lane / 16 * (subtiles - 1) * MMA_ROWS + threadIdx.x % WARPGROUP / WARP * 16 + lane % 16;
        const auto prefetched =
            epilogue.prefetch(min(prefetched_row, chain.rows - 1), own.column == 0 && prefetched_row < chain.rows);

        float sums[Shape::SUBTILES][Shape::COLUMNS / 2];
        if (n > 0) named_barrier_sync(TURN + group, 2 * WARPGROUP);
        with_height<Shape>(own.subtiles, [&]<class Actual>(Actual) {
            ring.template multiply<Actual>(sums, chain.products[own.product].steps,
                                           [&] { named_barrier_arrive(TURN + (group ^ 1), 2 * WARPGROUP); });
        });

        // A loop, with the second subtile moved into the place of the first: unrolled, the code outgrows its cache.
#pragma unroll 1
        for (int i = 0; i < subtiles; i++) {
            const int buffer = (first_subtile + i) % 2;
            subtile<Shape::COLUMNS / STRIP> results;
            results.first_row = own.row + i * MMA_ROWS;
            results.column = own.column;
            results.product_rows = chain.rows;
            results.first_lane = 16 * i;
            results.boxes = boxes[buffer];
            results.bias = bias[buffer];
            results.gain = gain[buffer];
            results.take(sums[0]);
            nth(subtile_loaded, first_subtile + i).await();
            epilogue.write(results, prefetched);
            publish_shared();
            subtile_written[buffer].arrive();
#pragma unroll
            for (int j = 0; j < Shape::COLUMNS / 2; j++) sums[0][j] = sums[Shape::SUBTILES - 1][j];
        }
    }

    DEVICE void consume(const tiled_chain &chain, int group) {
        operands ring{stages, stage_barriers};
        unsigned subtile = 0;
        const unsigned count = for_each_job(chain, [&](unsigned n, job own, const tiled_product &) {
            own = {uniform(own.product), uniform(own.row), uniform(own.column), short(uniform(own.subtiles))};
            const tiled_product &of = chain.products[own.product];
            if (n % CONSUMERS != group)
                Tiling::with_shape(of.epilogue.kind, own.subtiles,
                                   [&]<class Shape>(Shape) { ring.template skip<Shape>(of.steps); });
            else
                of.epilogue.visit([&](const auto &epilogue) { compute_tile(chain, ring, epilogue, n, own, subtile); });
            subtile += own.subtiles;
        });
        // Takes the last turn that was passed.
        if (count > 0 && count % CONSUMERS == group) named_barrier_sync(TURN + group, 2 * WARPGROUP);
        if (count % CONSUMERS == group) clear_later_counters(chain);
    }

    static DEVICE void clear_later_counters(const tiled_chain &chain) {
        await_previous_kernel();
        int4 *later = reinterpret_cast<int4 *>(chain.later_counters);
#pragma unroll 1
        for (int i = blockIdx.x * WARPGROUP + threadIdx.x % WARPGROUP; i < sizeof(chain_counters) / sizeof *later;
             i += gridDim.x * WARPGROUP)
            later[i] = {};
    }
};

template <class Tiling>
__global__ void __launch_bounds__(product_block<Tiling>::THREADS, 1)
    product_kernel(const __grid_constant__ tiled_chain chain) {
    extern __shared__ __align__(1024) char shared_bytes[];
    auto &block = *reinterpret_cast<product_block<Tiling> *>(shared_bytes);
    const int warp = warp_index();
    const bool elected = elect_one();
    // The multiprocessor is idle until the first tile, so all that leads to it is done side by side.
    const int first_ticket = warp == 0 && elected ? block.draw_ticket(chain) : 0;
    if (warp > 0 && warp < 4 && elected) block.init(warp - 1);
    if (warp >= 4 && warp < 4 + chain.count && elected) {
        const tiled_product &of = chain.products[warp - 4];
        prefetch_map(of.weight);
        prefetch_map(of.in[0]);
        prefetch_map(of.in[1]);
        prefetch_map(of.out);
    }
    if constexpr (Tiling::CLUSTER > 1)
        publish_barriers_to_cluster();
    else
        __syncthreads();

    if (warp < WARPGROUP / WARP) {
        give_registers<PRODUCT_PRODUCER_REGISTERS>();
        if (!elect_one()) return;
        if (warp == 0) block.schedule(chain, first_ticket);
        if (warp == 1) block.produce(chain);
        if (warp == 2) block.load_epilogue(chain);
        if (warp == 3) block.store(chain);
    } else {
        take_registers<PRODUCT_CONSUMER_REGISTERS>();
        block.consume(chain, warp / 4 - 1);
    }
}
