// The numbers that were found by timing on an H100. Only those of attention's shapes and cubic change any bits.
#pragma once
#include <cstddef>
#include <type_traits>

// Products: shapes, which tiles.cuh defines

// A stage holds K_BLOCKS times 64 inputs. With only one, the smallest tiles would wait for the loops around them.
template <int ROWS, int COLUMNS, int K_BLOCKS = 1> struct tile_shape;
template <class Tall> struct either_height;
template <class Heads, class Hidden, class Floats, int CLUSTER = 2> struct tiling;

// Calls use(type_identity<tiling>), for a product of `rows` in a batch of `patches`.
// Larger tiles move less data for each sum, and so draw less power; smaller ones fill the card sooner. The limits are
// where a product's tiles would begin another round of the multiprocessors.
// Each tiling is a kernel of its own: one kernel for all would fall out of the instruction cache between launches.
template <class Use> void with_best_tiling(int rows, int patches, Use use) {
    using least = tile_shape<64, 64>;
    using deep = tile_shape<64, 64, 2>;
    using low = tile_shape<64, 128>;
    using wide = tile_shape<64, 192>;
    using square = tile_shape<128, 128>;
    using large = tile_shape<128, 192>;
    if (rows <= 64) return use(std::type_identity<tiling<least, least, least, 1>>{});
    if (patches <= 320) return use(std::type_identity<tiling<low, low, deep>>{});
    if (patches <= 384) return use(std::type_identity<tiling<wide, wide, deep>>{});
    if (patches <= 512) return use(std::type_identity<tiling<wide, square, deep>>{});
    if (patches <= 576) return use(std::type_identity<tiling<low, square, deep>>{});
    if (patches <= 1024) return use(std::type_identity<tiling<wide, square, low>>{});
    // The code for a second height costs about 1%, which is more than it saves on many rows.
    if (patches <= 3072) return use(std::type_identity<tiling<either_height<large>, large, either_height<square>>>{});
    return use(std::type_identity<tiling<large, large, square>>{});
}

// Of a block's 227 KB of shared memory, this much holds two subtiles of results and as many stages as fit. Biases,
// gains and barriers have the rest.
constexpr int PRODUCT_BUFFER_BYTES = 224 * 1024;

// The most that a block can give its two consumers, which hold up to 192 sums a thread.
constexpr int PRODUCT_PRODUCER_REGISTERS = 24, PRODUCT_CONSUMER_REGISTERS = 240;

// How far the gates' weights may go ahead of their rows, in tiles of 64 x 64. Any more would hold up the stores for
// which those rows are waiting.
constexpr unsigned MOST_GATE_UNITS_AHEAD = 14;

// Products: the order of tiles

// Smaller weights stay in L2 from one band of rows to the next. It is about half of the H100's 50 MB.
constexpr size_t L2_WEIGHT_BYTES = 24 << 20;

// In tiles. Weights that stay in L2 are best met by few rows at a time. Larger ones are read once for each band.
constexpr int BAND_FOR_CACHED_WEIGHTS = 2, BAND_FOR_LARGE_WEIGHTS = 8;
static_assert(BAND_FOR_CACHED_WEIGHTS % 2 == 0 && BAND_FOR_LARGE_WEIGHTS % 2 == 0, "a cluster takes a pair of tiles");

// So few rows can all meet a weight at once. It is then read once, and they are better kept in L2 than it is.
constexpr int FEW_ROWS = 2560;

// Fewer rows spend their time waiting for one product after another, and have no second round to avoid.
constexpr int LEAST_SPLIT_ROWS = 513;

// In subtiles. The tail is long enough to cover the lead's slow tiles, unless that would start another round.
constexpr int SHORTEST_TAIL = 5, LONGEST_TAIL = 9;

// For each block, the columns of the tail's hidden values that go before the lead's down product. They take some 4 us,
// in which the lead's last hidden values are stored.
constexpr int COLUMNS_WHILE_LEAD_IS_STORED = 96;

// Attention: shapes

// GROUPS warpgroups take 64 queries each through their image, STEP_KEYS keys at a time. Their registers and the
// producer's are all that the block has.
template <int GROUPS_, int STEP_KEYS_, int REGISTERS_> struct attention_shape {
    static constexpr int GROUPS = GROUPS_, STEP_KEYS = STEP_KEYS_, REGISTERS = REGISTERS_;
};
constexpr int ATTENTION_PRODUCER_REGISTERS = 32;

// Long steps cost less for each key. Short ones waste less past an image's end, and leave registers for a fourth
// warpgroup. The choice goes by the image, so that its bits do not depend on the batch.
using long_image_shape = attention_shape<3, 128, 160>;
using short_image_shape = attention_shape<4, 64, 112>;
constexpr int LEAST_LONG_ROWS = 4096;

// This much shared memory holds two stages of queries, and as many of keys and values as fit.
constexpr int ATTENTION_BUFFER_BYTES = 216 * 1024;

// One pair of exponentials in so many is a cubic. While the tensor cores run, a warp's exponential takes about 10.5
// cycles, not 8, and so outlasts a score's products. Two or three other instructions fit beside each. They must be
// spread out, as a dense run stalls the tensor cores. Any more often, and there are too many instructions.
constexpr int HOPPER_CUBIC_EVERY = 3;

// Attention: the plan, in rough cycles

// A task has a cost to start and end, and one for each key. Fewer warpgroups hide less of each other's latency.
constexpr long task_cycles(long keys, int groups) { return keys * (3 + 3 * groups) + 1000; }

// What late rows must save, since a count is slower to pass on than the end of a launch.
constexpr long HAND_OVER_CYCLES = 2000;
