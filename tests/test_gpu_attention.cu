// The GPU's attention kernels against the formula, on batches of ragged images.
#include "kernels/cuda/hopper/attention.cuh"
#include "kernels/cuda/softmax.cuh"
#include "kernels/cuda/warp_attention.cuh"
#include "tests/gpu.cuh"

#include <algorithm>
#include <numeric>
#include <set>

namespace {

// On both sides of a step, a task, and each change of kernel. The image of 44 rows is all NaN, and must harm no other.
const std::vector<int> SIZES = {4, 60, 44, 64, 68, 132, 260, 1020, 1024, 4100, 1092, 8};
constexpr int POISONED = 44;

enum class scores {
    ordinary,
    at_the_bound, // every score of a query is near plus or minus SCORE_BOUND
    rising,       // later keys score hundreds above earlier ones
};

std::vector<packed_image> pack_images(const std::vector<int> &sizes) {
    std::vector<packed_image> images;
    int rows = 0;
    for (const int size : sizes) {
        images.push_back({{}, rows, size});
        rows += size;
    }
    return images;
}

packed_batch batch_of(const std::vector<packed_image> &images, bool step_by_step = false) {
    return {images.data(), int(images.size()), images.back().first_row + images.back().rows, step_by_step, false};
}

floats make_qkv(const std::vector<packed_image> &images, int rows, scores kind) {
    floats qkv = noise(size_t(rows) * QKV_WIDTH, 0.6f);
    for (const packed_image &image : images)
        for (int i = 0; i < image.rows; i++) {
            float *row = &qkv[size_t(image.first_row + i) * QKV_WIDTH];
            for (int head = 0; head < HEADS; head++) {
                // The last of a head, so that a large score is rounded only once.
                float &q = row[qkv_column(head, PART_Q) + HEAD_WIDTH - 1],
                      &k = row[qkv_column(head, PART_K) + HEAD_WIDTH - 1];
                if (kind == scores::at_the_bound) {
                    q = i % 2 ? 8 : -8;
                    k = 9;
                }
                if (kind == scores::rising) {
                    q *= 20;
                    k = 30.f * i / image.rows;
                }
            }
            if (image.rows == POISONED) std::fill_n(row, QKV_WIDTH, NAN);
        }
    return qkv;
}

floats plain_attention(const floats &qkv, const packed_image &image, int query) {
    const auto at = [&](int row, int head, int part) {
        return &qkv[size_t(image.first_row + row) * QKV_WIDTH + qkv_column(head, part)];
    };
    floats out(WIDTH);
    for (int head = 0; head < HEADS; head++) {
        std::vector<double> score(image.rows), mixed(HEAD_WIDTH);
        for (int key = 0; key < image.rows; key++)
            for (int d = 0; d < HEAD_WIDTH; d++)
                score[key] += double(at(query, head, PART_Q)[d]) * at(key, head, PART_K)[d];
        double peak = *std::max_element(score.begin(), score.end()), total = 0;
        for (int key = 0; key < image.rows; key++) {
            const double weight = std::exp2(score[key] - peak);
            total += weight;
            for (int d = 0; d < HEAD_WIDTH; d++) mixed[d] += weight * at(key, head, PART_V)[d];
        }
        for (int d = 0; d < HEAD_WIDTH; d++) out[head * HEAD_WIDTH + d] = float(mixed[d] / total);
    }
    return out;
}

constexpr float UNITS[] = {0.5f, 2, 0x1p-8f}; // of split q, k and v

// Also rounds `qkv` to what is stored.
std::vector<half> store_in_halves(floats &qkv, const std::vector<packed_image> &images, bool bounded) {
    std::vector<half> stored(qkv.begin(), qkv.end());
    qkv.assign(stored.begin(), stored.end());
    for (const packed_image &image : images)
        for (size_t i = size_t(image.first_row) * QKV_WIDTH; i < size_t(image.first_row + image.rows) * QKV_WIDTH; i++)
            if (i / HEAD_WIDTH % 3 == PART_V && takes_bounded_softmax(bounded, image.rows)) {
                const nv_bfloat16 value = qkv[i];
                qkv[i] = value;
                stored[i] = __ushort_as_half(__bfloat16_as_ushort(value));
            }
    return stored;
}

std::vector<half> store_in_parts(const floats &qkv) {
    std::vector<half> stored(2 * qkv.size());
    for (size_t i = 0; i < qkv.size(); i++) {
        const size_t high = i + i / QKV_WIDTH * QKV_WIDTH;
        const float scaled = qkv[i] / UNITS[i / HEAD_WIDTH % 3];
        stored[high] = scaled;
        stored[high + QKV_WIDTH] = scaled - float(stored[high]);
    }
    return stored;
}

template <class T, class Plan, class Attend>
void check_attention(scores kind, bool bounded, Plan plan_for, Attend attend, const std::vector<int> &sizes) {
    const std::vector<packed_image> images = pack_images(sizes);
    const int rows = batch_of(images).rows;

    floats qkv = make_qkv(images, rows, kind);
    const attention_plan plan = plan_for(batch_of(images), test_queue().multiprocessors);
    const device_array<attention_task> tasks(plan.tasks);
    const device_array<half> in(IS_SPLIT<T> ? store_in_parts(qkv) : store_in_halves(qkv, images, bounded));
    const device_rows<T> out(rows, WIDTH);
    attend(out.view(), in.data,
           device_batch{nullptr, nullptr, tasks.data, 0, int(tasks.count), plan.long_tasks, plan.late_rows,
                        plan.warp_tiles, rows});

    for (const packed_image &image : images) {
        if (image.rows == POISONED) continue;
        for (int query = 0; query < image.rows; query++) {
            const floats found = out.row(image.first_row + query, WIDTH);
            CHECK(error_of(found, found) == 0, "query %d of %d has values that are not finite", query, image.rows);
        }
        // The weights are rounded, and the result. In float32 it is the rounding of scores of up to 2^9 that counts.
        const double bound = takes_bounded_softmax(bounded, image.rows)
                                 ? ROUNDING<nv_bfloat16>
                                 : std::max(2 * ROUNDING<T>, 512 * ROUNDING<float>);
        for (int query = image.rows - 1; query >= 0; query -= 1 + image.rows / 13) {
            const double error = error_of(out.row(image.first_row + query, WIDTH), plain_attention(qkv, image, query));
            CHECK(error <= bound, "query %d of %d: error %g", query, image.rows, error);
        }
    }
}

// Images' sizes, each with a number of multiprocessors. A batch that fills the card gets the most tiles.
using batches_on_cards = std::vector<std::pair<std::vector<int>, int>>;
const batches_on_cards BATCHES = {{SIZES, 1}, {{100, POISONED, 8}, 1000}, {{1092, 60}, 165}};

template <class T> void check_portable(scores kind, bool bounded, const batches_on_cards &batches = BATCHES) {
    const auto attend = [&](input_rows<T> out, half *qkv, const device_batch &batch) {
        if constexpr (IS_SPLIT<T>)
            portable_attention(test_queue(), out, split_qkv{qkv, {UNITS[0], UNITS[1], UNITS[2]}}, batch);
        else
            portable_attention(test_queue(), out, half_qkv{qkv, bounded}, batch);
    };
    std::set<int> tiles;
    for (const auto &[sizes, card_size] : batches) {
        const auto plan_for = [&, multiprocessors = card_size](const packed_batch &batch, int) {
            attention_plan plan = plan_portable_attention<T>(batch, multiprocessors);
            tiles.insert(plan.warp_tiles);
            return plan;
        };
        check_attention<T>(kind, bounded, plan_for, attend, sizes);
    }
    CHECK(int(tiles.size()) == MOST_TILES<T>, "only %zu kernels ran", tiles.size());
}

void check_hopper(scores kind, bool bounded, const std::vector<int> &sizes = SIZES) {
    const queue on = test_queue();
    const auto attend = [&](half *out, const half *qkv, const device_batch &batch) {
        const device_array<int> count(std::vector<int>{0});
        hopper_attention(on, out, qkv, batch, bounded, count.data);
        CHECK((batch.late_rows > 0) == (sizes.size() == 1), "%d rows are late", batch.late_rows);
        CHECK(count.read(0, 1)[0] == (batch.late_rows ? on.multiprocessors : 0), "the wrong number of blocks reported");
    };
    check_attention<half>(kind, bounded, plan_hopper_attention, attend, sizes);
}

// How often each query of each head is taken, as the blocks walk their lists. A late one counts for 100.
std::vector<int> visits_of(const attention_plan &plan, int rows, int blocks) {
    std::vector<int> visits(size_t(rows) * HEADS);
    const auto walk_launch = [&](size_t start) {
        for (size_t first = start; first < start + blocks; first++)
            for (size_t i = first, list = 0; list < (plan.late_rows ? 2 : 1); i += blocks) {
                const attention_task &task = plan.tasks.at(i);
                for (int query = task.first_query; query < task.first_query + task.queries; query++)
                    visits.at(size_t(task.first_row + query) * HEADS + task.head) += list ? 100 : 1;
                list += !task.queries;
            }
    };
    if (plan.long_tasks > 0) walk_launch(0);
    if (int(plan.tasks.size()) > plan.long_tasks) walk_launch(plan.long_tasks);
    return visits;
}

attention_plan plan_of(const std::vector<int> &sizes, int blocks, bool step_by_step = false) {
    return plan_hopper_attention(batch_of(pack_images(sizes), step_by_step), blocks);
}

void check_plan(const std::vector<int> &sizes, int blocks) {
    const attention_plan plan = plan_of(sizes, blocks);
    const int rows = std::accumulate(sizes.begin(), sizes.end(), 0);
    std::vector<int> expected(size_t(rows) * HEADS, 1);
    std::fill(expected.end() - plan.late_rows * HEADS, expected.end(), 100);
    CHECK(visits_of(plan, rows, blocks) == expected, "%d rows on %d blocks", rows, blocks);
}

__global__ void powers_of_two(uint32_t *pairs, const float *exponents) {
    const float x = exponents[blockIdx.x];
    pairs[blockIdx.x] = cubic_exp2(x, -x, cubic_exp2(-x, x, 0));
}

} // namespace

TEST(cubic_exp2_keeps_its_bounds) {
    NEED_GPU();
    floats exponents = {-127};
    for (float x = -126; x <= 126; x += 0x1p-11f) exponents.push_back(x);
    const device_array<float> in(exponents);
    const device_array<nv_bfloat16> out(2 * in.count);
    powers_of_two<<<in.count, 1>>>(reinterpret_cast<uint32_t *>(out.data), in.data);

    const floats powers = out.read(0, out.count);
    CHECK(powers[0] == 0 && powers[1] == 0x1p127f, "the ends give %g and %g", powers[0], powers[1]);
    double worst = 0, squares = 0;
    for (size_t i = 2; i < powers.size(); i++) {
        const double error = powers[i] / std::exp2(double(i % 2 ? -exponents[i / 2] : exponents[i / 2])) - 1;
        worst = std::max(worst, std::abs(error));
        squares += error * error;
    }
    const double typical = std::sqrt(squares / (powers.size() - 2));
    CHECK(worst < 0.0051 && typical < 0.0019, "errors of up to %g, and %g typically", worst, typical);
}

TEST(portable_attention_with_any_scores) {
    NEED_GPU();
    check_portable<half>(scores::ordinary, false);
    check_portable<half>(scores::rising, false);
}

TEST(portable_attention_with_bounded_scores) {
    NEED_GPU();
    check_portable<half>(scores::ordinary, true);
    check_portable<half>(scores::at_the_bound, true);
}

TEST(portable_attention_in_parts) {
    NEED_GPU();
    check_portable<split>(scores::ordinary, false);
    check_portable<split>(scores::rising, false);
}

// Every portable kernel, in a time that racecheck can bear.
TEST(portable_attention_on_few_rows) {
    NEED_GPU();
    const batches_on_cards few = {{{380}, 1}, {{252, POISONED}, 1}, {{260, 8}, 1000}};
    check_portable<half>(scores::rising, false, few);
    check_portable<half>(scores::ordinary, true, few);
    check_portable<split>(scores::rising, false, few);
}

TEST(hopper_attention_with_any_scores) {
    NEED_HOPPER();
    check_hopper(scores::ordinary, false);
    check_hopper(scores::rising, false);
}

TEST(hopper_attention_with_bounded_scores) {
    NEED_HOPPER();
    check_hopper(scores::ordinary, true);
    check_hopper(scores::at_the_bound, true);
}

TEST(hopper_attention_with_late_rows) {
    NEED_HOPPER();
    const int round = test_queue().multiprocessors / HEADS * GROUP_QUERIES; // for each warpgroup of a block
    check_hopper(scores::rising, false, {short_image_shape::GROUPS * round + 132});
    check_hopper(scores::ordinary, true, {3 * long_image_shape::GROUPS * round + 260});
}

// These need no GPU.
TEST(hopper_plans_every_query_once) {
    for (int trial = 0; trial < 50; trial++) {
        std::vector<int> sizes(1 + trial % 7);
        for (int &size : sizes) size = 4 + int(random_bits() % (40 << trial % 7)) * 4;
        check_plan(sizes, trial % 2 ? 132 : 1 + trial);
    }
    for (int rows = 4; rows < 12000; rows += 124)
        for (const int blocks : {7, 114, 132}) check_plan({rows}, blocks);
}

TEST(hopper_leaves_late_only_what_overflows_a_round) {
    CHECK(plan_of({2048}, 132).late_rows == 0, "a whole round has late rows");
    CHECK(plan_of({2052}, 132).late_rows == 4, "the rows past a round are not late");
    CHECK(plan_of({2052}, 132, true).late_rows == 0, "a step that is timed alone has late rows");
}
