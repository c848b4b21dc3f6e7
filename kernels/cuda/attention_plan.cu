// Cuts the portable attention into tasks, one for each block.
#include "kernels/cuda/warp_attention.cuh"

#include <algorithm>
#include <span>

namespace {

using image_range = std::span<const packed_image>;

// Warps with more tiles read the keys less often, and warps with fewer spread a small batch over more multiprocessors.
long estimate_time(image_range images, int tiles, int multiprocessors) {
    long keys = 0, longest = 1;
    for (const packed_image &image : images) {
        keys += long(HEADS) * ceil_div(image.rows, task_queries(tiles)) * image.rows;
        longest = std::max<long>(longest, image.rows);
    }
    const long round = longest * multiprocessors, rounds = (keys + round - 1) / round;
    return rounds * (4 * tiles + 1); // reading a key costs about a quarter of a tile's work on it
}

} // namespace

template <class T> attention_plan plan_portable_attention(const packed_batch &batch, int multiprocessors) {
    const image_range images(batch.images, batch.count);
    int tiles = 1;
    for (int more = 2; more <= MOST_TILES<T>; more++)
        if (estimate_time(images, more, multiprocessors) < estimate_time(images, tiles, multiprocessors)) tiles = more;

    attention_plan plan = {.tasks = {}, .warp_tiles = tiles};
    for (const packed_image &image : images)
        for (short head = 0; head < HEADS; head++)
            for (int query = 0; query < image.rows; query += task_queries(tiles)) {
                const short queries = short(std::min(task_queries(tiles), image.rows - query));
                plan.tasks.push_back({image.first_row, image.rows, query, queries, head});
            }
    // Long images first, so that the short ones fill the end.
    std::ranges::stable_sort(plan.tasks, std::greater{}, &attention_task::rows);
    return plan;
}
template attention_plan plan_portable_attention<half>(const packed_batch &, int);
template attention_plan plan_portable_attention<split>(const packed_batch &, int);
