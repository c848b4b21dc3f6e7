// Shares attention's work out among the multiprocessors, so that all end together.
#include "kernels/cuda/hopper/attention.cuh"

#include <algorithm>
#include <queue>
#include <span>
#include <tuple>

namespace {

using image_range = std::span<const packed_image>;

template <class Shape> std::vector<attention_task> share_out(image_range images, int blocks) {
    constexpr int STEP_KEYS = Shape::STEP_KEYS;
    // In rough cycles. Fewer warpgroups hide less of each other's latency.
    const auto cost = [](long steps, int groups) { return steps * STEP_KEYS * (3 + 3 * groups) + 1000; };

    long work_left = 0;
    for (const packed_image &image : images)
        work_left += long(HEADS) * ceil_div(image.rows, GROUP_QUERIES) * ceil_div(image.rows, STEP_KEYS);

    using block_load = std::tuple<long, int, int>; // time so far, block, tasks so far
    std::priority_queue<block_load, std::vector<block_load>, std::greater<>> loads;
    for (int block = 0; block < blocks; block++) loads.push({0, block, 0});

    std::vector<attention_task> tasks;
    int widest = Shape::GROUPS, given = 0;
    for (const packed_image &image : images)
        for (short head = 0; head < HEADS; head++)
            for (int query = 0; query < image.rows;) {
                // When less than a full round is left, narrower tasks spread it over all the blocks.
                const long steps = ceil_div(image.rows, STEP_KEYS), round = steps * blocks;
                if (given++ % blocks == 0) widest = int(std::min<long>(Shape::GROUPS, (work_left + round - 1) / round));
                const int left = ceil_div(image.rows - query, GROUP_QUERIES);
                const int groups = left > 2 * widest ? widest : ceil_div(left, ceil_div(left, widest));
                const int queries = std::min(groups * GROUP_QUERIES, image.rows - query);

                const auto [time, block, count] = loads.top();
                loads.pop(), loads.push({time + cost(steps, groups), block, count + 1});
                tasks.resize(std::max(tasks.size(), size_t(count + 2) * blocks));
                tasks[count * blocks + block] = {image.first_row, image.rows, query, short(queries), head};
                query += queries, work_left -= groups * steps;
            }
    return tasks;
}

} // namespace

attention_plan plan_hopper_attention(const packed_batch &batch, int blocks) {
    // Long images first. The tasks of a head stay together, so that its keys are read from L2.
    std::vector<packed_image> images(batch.images, batch.images + batch.count);
    std::reverse(images.begin(), images.end()); // among equals the last go first: their rows are still in L2
    std::stable_sort(images.begin(), images.end(), [](const auto &a, const auto &b) { return a.rows > b.rows; });
    const auto first_short =
        std::find_if(images.begin(), images.end(), [](const auto &image) { return image.rows < LEAST_LONG_ROWS; });

    attention_plan plan = {share_out<long_image_shape>({images.begin(), first_short}, blocks)};
    plan.long_tasks = int(plan.tasks.size());
    const auto short_tasks = share_out<short_image_shape>({first_short, images.end()}, blocks);
    plan.tasks.insert(plan.tasks.end(), short_tasks.begin(), short_tasks.end());
    return plan;
}
