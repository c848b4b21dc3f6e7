// Products that follow one another, each taking the last one's rows, run as one launch. A tile starts as soon as its
// own rows are ready, so the card neither drains nor refills between products.
#pragma once
#include "kernels/cuda/hopper/epilogues.cuh"
#include "kernels/cuda/weights.cuh"

constexpr int MAX_PRODUCTS = 4;

// A product's input must have memory for so many rows; what the spare ones hold does not matter. TMA could
// make them up, but so slowly that a small image would take up to a tenth longer.
constexpr int padded_rows(int rows) { return ceil_div(rows, 2 * MMA_ROWS) * 2 * MMA_ROWS; }

enum class epilogue_kind { residual, heads, hidden, tokens };

struct any_epilogue {
    epilogue_kind kind;
    union {
        add_to_residual residual;
        rotate_heads heads;
        gate_hidden hidden;
        write_tokens tokens;
    };

    any_epilogue() = default;
    any_epilogue(add_to_residual given) : kind(epilogue_kind::residual), residual(given) {}
    any_epilogue(rotate_heads given) : kind(epilogue_kind::heads), heads(given) {}
    any_epilogue(gate_hidden given) : kind(epilogue_kind::hidden), hidden(given) {}
    any_epilogue(write_tokens given) : kind(epilogue_kind::tokens), tokens(given) {}

#pragma nv_exec_check_disable
    template <class Body> __host__ DEVICE void visit(Body body) const {
        if (kind == epilogue_kind::residual)
            body(residual);
        else if (kind == epilogue_kind::heads)
            body(heads);
        else if (kind == epilogue_kind::hidden)
            body(hidden);
        else
            body(tokens);
    }
};

struct product {
    void *out;
    const half *in;
    device_linear<half> linear;
    any_epilogue epilogue;
    const float *gain;
};

// A launch clears the counters of the launch after the next.
struct chain_counters {
    static constexpr int SUBTILES = 8192;
    alignas(128) int tickets;                              // drawn; each member has its own cache lines
    alignas(128) int early_blocks;                         // of attention, that have only late rows left
    alignas(128) int finished[MAX_PRODUCTS - 1][SUBTILES]; // tiles of each product, for each subtile of rows
};

// A tile that only keeps its cluster in step lies past the last row, and counts its two subtiles there.
static_assert(ceil_div(MAX_BATCH_ROWS, MMA_ROWS) + 2 <= chain_counters::SUBTILES);

class product_chain {
  public:
    explicit product_chain(const queue &on);

    // A batch begins.
    void begin(int batch_patches);
    // out = epilogue(in [rows, inputs] weight^T), where `in` has padded_rows
    void add(void *out, const half *in, const device_linear<half> &linear, int rows, any_epilogue epilogue,
             const float *gain = nullptr);
    void launch();

    // Launches what is held, and then attention as attend(early_blocks), which returns what the next chain may overlap.
    template <class Attend> void launch_then(Attend attend) {
        launch();
        overlap = attend(&counters[counter_set].early_blocks);
    }

  private:
    static constexpr int COUNTER_SETS = 3; // one each in use, about to be, and being cleared

    queue on;
    std::vector<product> products;
    int patches = 0, rows = 0;
    attention_overlap overlap;
    buffer memory;
    chain_counters *counters;
    int counter_set = 0; // of the next launch
};
