// Shares attention's work out among the multiprocessors, so that all end together.
#include "kernels/cuda/hopper/attention.cuh"

#include <algorithm>
#include <span>
#include <tuple>

namespace {

using image_range = std::span<const packed_image>;

// Gives each task to the block that would be free first.
template <class Shape> struct task_table {
    static constexpr int STEP_KEYS = Shape::STEP_KEYS;
    using block_load = std::tuple<long, int, int>; // time so far, block, tasks so far

    int blocks;
    std::vector<block_load> loads = {}; // a heap
    std::vector<attention_task> tasks = {};
    long total_time = 0, end_time = 0;

    explicit task_table(int block_count) : blocks(block_count) {
        for (int block = 0; block < blocks; block++) loads.push_back({0, block, 0});
    }

    // Takes the queries from `first` on, or as many of them as suit one task. Returns how many.
    int add(const packed_image &image, short head, int first, int end, int widest) {
        const int left = ceil_div(end - first, GROUP_QUERIES);
        const int groups = left > 2 * widest ? widest : ceil_div(left, ceil_div(left, widest));
        const int queries = std::min(groups * GROUP_QUERIES, end - first);
        const long cost = task_cycles(ceil_div(image.rows, STEP_KEYS) * STEP_KEYS, groups);

        std::pop_heap(loads.begin(), loads.end(), std::greater{});
        auto &[time, block, count] = loads.back();
        tasks.resize(std::max(tasks.size(), size_t(count + 3) * blocks)); // with the ends of both lists
        tasks[count * blocks + block] = {image.first_row, image.rows, first, short(queries), head};
        count++;
        time += cost;
        total_time += cost;
        end_time = std::max(end_time, time);
        std::push_heap(loads.begin(), loads.end(), std::greater{});
        return queries;
    }

    void add_early(image_range images, int late_rows) {
        long work_left = 0;
        for (const packed_image &image : images)
            work_left +=
                long(HEADS) * ceil_div(image.rows - late_rows, GROUP_QUERIES) * ceil_div(image.rows, STEP_KEYS);

        int widest = Shape::GROUPS, given = 0;
        for (const packed_image &image : images)
            for (short head = 0; head < HEADS; head++)
                for (int query = 0, end = image.rows - late_rows; query < end;) {
                    // When less than a full round is left, narrower tasks spread it over all the blocks.
                    const long steps = ceil_div(image.rows, STEP_KEYS), round = steps * blocks;
                    if (given % blocks == 0)
                        widest = int(std::min<long>(Shape::GROUPS, (work_left + round - 1) / round));
                    const int queries = add(image, head, query, end, widest);
                    given++;
                    query += queries;
                    work_left -= ceil_div(queries, GROUP_QUERIES) * steps;
                }
    }

    // Returns the time that these tasks take from the products, which have the other blocks.
    long add_late(const packed_image &image, int late_rows) {
        const long before = total_time;
        for (auto &[time, block, count] : loads) count++;
        for (short head = 0; head < HEADS; head++)
            for (int query = image.rows - late_rows; query < image.rows;)
                query += add(image, head, query, image.rows, Shape::GROUPS);
        return (total_time - before) / blocks;
    }
};

// The rows that are left after the last whole round of the widest tasks, if there is one.
template <class Shape> int leftover_rows(int rows, int blocks) {
    constexpr int TASK_ROWS = Shape::GROUPS * GROUP_QUERIES;
    const int rounds = (ceil_div(rows, TASK_ROWS) * HEADS - 1) / blocks, early = rounds * blocks / HEADS * TASK_ROWS;
    return early ? rows - early : 0;
}

template <class Shape> attention_plan share_out(image_range images, int blocks, bool may_be_late) {
    task_table<Shape> whole(blocks);
    whole.add_early(images, 0);
    const int late_rows = may_be_late && !images.empty() ? leftover_rows<Shape>(images[0].rows, blocks) : 0;
    if (late_rows) {
        task_table<Shape> split(blocks);
        split.add_early(images, late_rows);
        const long early_time = split.end_time;
        if (early_time + split.add_late(images[0], late_rows) + HAND_OVER_CYCLES < whole.end_time)
            return {std::move(split.tasks), 0, late_rows};
    }
    return {std::move(whole.tasks)};
}

} // namespace

attention_plan plan_hopper_attention(const packed_batch &batch, int blocks) {
    // Long images first. The tasks of a head stay together, so that its keys are read from L2.
    std::vector<packed_image> images(batch.images, batch.images + batch.count);
    std::reverse(images.begin(), images.end()); // among equals the last go first: their rows are still in L2
    std::stable_sort(images.begin(), images.end(), [](const auto &a, const auto &b) { return a.rows > b.rows; });
    const auto first_short =
        std::find_if(images.begin(), images.end(), [](const auto &image) { return image.rows < LEAST_LONG_ROWS; });

    const bool may_be_late = batch.count == 1 && !batch.step_by_step;
    attention_plan plan = share_out<long_image_shape>({images.begin(), first_short}, blocks, may_be_late);
    const attention_plan rest = share_out<short_image_shape>({first_short, images.end()}, blocks, may_be_late);
    plan.long_tasks = int(plan.tasks.size());
    plan.late_rows += rest.late_rows;
    plan.tasks.insert(plan.tasks.end(), rest.tasks.begin(), rest.tasks.end());
    return plan;
}
