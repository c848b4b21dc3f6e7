// What becomes of a product's sums. An epilogue gets them a subtile at a time, and writes to boxes in shared memory,
// which TMA takes from there. Shared memory answers slowly while the other warpgroup multiplies, and no load can move
// ahead of a store, so each epilogue keeps its stores for the end.
//
// RMSNorm has no kernel of its own. The product that adds to the residual also writes the next product's input, x
// times the norm's gain, and the squares of x. The next product then divides its sums by the RMS.
#pragma once
#include "kernels/cuda/hopper/attention.cuh"
#include "kernels/cuda/hopper/subtile.cuh"
#include "kernels/cuda/launchers.cuh"
#include "kernels/cuda/rotary.cuh"
#include "kernels/cuda/softmax.cuh"

static_assert(STRIP == HEAD_WIDTH && STRIP == 2 * GATE_GROUP);

// The norm between two products. Its input is not yet divided by its RMS, and could leave FP16's range, so it is
// multiplied by the inverse RMS that the row had at the norm before.
// Other blocks of the same launch write these arrays, so reads go past L1.
struct split_norm {
    static constexpr int STRIPS = WIDTH / STRIP;
    half *input;             // [rows, WIDTH]: x * gain * applied
    float *squares;          // [STRIPS, pitch]
    float *applied, *latest; // [rows]: two values of 1 / rms(x)
    int pitch;
    float epsilon;
    const row_place *places;

    // What turns sums over `input` into sums over the normed row.
    DEVICE float factor(int row, bool first_tile) const {
        const float before = __ldcg(applied + row);
        float sum = 0;
#pragma unroll
        for (int s = 0; s < STRIPS; s++) sum += __ldcg(squares + s * pitch + row);
        const float inverse = inverse_rms(sum, WIDTH, epsilon);
        if (first_tile) latest[row] = inverse;
        return inverse * fast_reciprocal(before);
    }
};

// An epilogue has:
//   STRIP_BYTES                what it stores of a row's strip
//   prefetch(row, first_tile)  run by one lane for each row before the products, to spare `write` the wait for memory
//   write(subtile, prefetched) where subtile.of_row(value, r) fetches a value from the lane that prefetched row r

// x += sums + bias, and the first half of the next norm, whose gain this takes. The boxes arrive with x in them.
struct add_to_residual {
    static constexpr int STRIP_BYTES = STRIP * sizeof(float);
    split_norm norm;
    bool first; // x begins here

    // The spread is divided out again with the rest of the scale, so it changes nothing but the rounding.
    DEVICE float prefetch(int row, bool) const {
        return (first ? 1 : __ldcg(norm.latest + row)) * (1 + spread(norm.places[row]) * 0x1p-16f);
    }

    template <int STRIPS> DEVICE void write(subtile<STRIPS> &own, float prefetched) const {
        const float scale[] = {own.of_row(prefetched, 0), own.of_row(prefetched, 1)};
        own.add_bias(1, 1);
        if (!first) own.each_run([&](run<8> &x, int r, int c) { x += own.read_floats(r, c); });
        own.each_run([&](run<8> &x, int r, int c) {
            auto input = run<8>::load(own.gain + own.offset(c));
#pragma unroll
            for (int i = 0; i < 8; i++) input[i] *= x[i] * scale[r];
            own.write_to_global(norm.input, WIDTH, r, c, input);
        });
        own.each_strip([&](run<8> &low, run<8> &high, int r, int s) {
            const float squares = lanes_sum<4>(low.sum_of_squares() + high.sum_of_squares());
            if (own.has_row(r) && own.lane() == 0)
                norm.squares[(own.column / STRIP + s) * norm.pitch + own.row(r)] = squares;
            // Not in `prefetch`: until now, late tiles of the product before may still have read it.
            if (own.has_row(r) && own.lane() == 0 && s == 0 && own.column == 0) norm.applied[own.row(r)] = scale[r];
        });
        own.each_run([&](run<8> &x, int r, int c) { own.write_floats(r, c, x); });
    }
};

// qkv = norm(x) W + b, with q and k normed by head and rotated. A strip is a head.
struct rotate_heads {
    static constexpr int STRIP_BYTES = STRIP * sizeof(half);
    split_norm norm;
    bool bounded; // this block's scores are; see softmax.cuh
    float head_epsilon;

    struct row_values {
        float factor;
        int y, x, dither;
    };

    DEVICE row_values prefetch(int row, bool first_tile) const {
        const row_place place = norm.places[row];
        const int dither = v_dither(bounded, place);
        return {norm.factor(row, first_tile), place.y, place.x, dither};
    }

    template <int STRIPS> DEVICE void write(subtile<STRIPS> &own, const row_values &prefetched) const {
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const float factor = own.of_row(prefetched.factor, r);
            const int dither = own.of_row(prefetched.dither, r);
            const auto turn = rotation::of<false>(own.of_row(prefetched.y, r), own.of_row(prefetched.x, r));
            uint4 narrowed[STRIPS][2];
#pragma unroll
            for (int s = STRIPS - 1; s >= 0; s--) { // v first: it frees registers without needing any
                const int part = STRIPS == 3 ? s : (own.column / STRIP + s) % 3;
                run<8> &low = own.sums[r][2 * s], &high = own.sums[r][2 * s + 1];
                own.add_bias(low, 2 * s, factor);
                own.add_bias(high, 2 * s + 1, factor);
                if (part != PART_V)
                    turn.norm_and_rotate(low, high, own.gain + part * HEAD_WIDTH + own.offset(0), head_epsilon);
                narrowed[s][0] = part == PART_V ? narrow_v(low, dither) : low.to_halves();
                narrowed[s][1] = part == PART_V ? narrow_v(high, dither) : high.to_halves();
            }
#pragma unroll
            for (int c = 0; c < 2 * STRIPS; c++)
                *own.template chunk<uint4>(r, c / 2, c % 2 * 4 + own.lane()) = narrowed[c / 2][c % 2];
        }
    }
};

// hidden = clamped_swiglu(norm(x) W + b). A strip is 32 gates and their 32 ups.
struct gate_hidden {
    static constexpr int STRIP_BYTES = GATE_GROUP * sizeof(half);
    split_norm norm; // all null if the input is already normed

    DEVICE float prefetch(int row, bool first_tile) const { return norm.input ? norm.factor(row, first_tile) : 1; }

    template <int STRIPS> DEVICE void write(subtile<STRIPS> &own, float factor) const {
        own.add_bias(own.of_row(factor, 0), own.of_row(factor, 1));
        own.each_strip([&](run<8> &gate, run<8> &up, int r, int s) {
#pragma unroll
            for (int i = 0; i < 8; i++) gate[i] = clamped_swiglu(gate[i], up[i]);
            gate.store(reinterpret_cast<half *>(own.boxes) + (s * MMA_ROWS + own.subtile_row(r)) * GATE_GROUP +
                       own.offset(0));
        });
    }
};

// y = sums + bias
struct write_tokens {
    static constexpr int STRIP_BYTES = STRIP * sizeof(float);

    DEVICE int prefetch(int, bool) const { return 0; }

    template <int STRIPS> DEVICE void write(subtile<STRIPS> &own, int) const {
        own.add_bias(1, 1);
        own.each_run([&](run<8> &y, int r, int c) { own.write_floats(r, c, y); });
    }
};
