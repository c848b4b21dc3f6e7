// The GPU's towers beside other users of the card: another tower, and a host program's kernels and captures.
#include "kernels/cuda/streams.cuh"
#include "tests/gpu.cuh"

#include <cstring>
#include <future>

namespace {

constexpr int REPEATS = 30; // past the choice of cuBLAS's kernels, and the making of a graph
constexpr stage OUTPUT = {STAGE_OUTPUT, 0};

// One image of 2,240 patches, which on Hopper has late rows and a tail.
struct repeated_image {
    tower_job *job;
    const canvas pixels = test_canvas(28, 20, false);
    const embedding *first = test_encode(job, &pixels, 1, OUTPUT, {});

    explicit repeated_image(const tower_options *options) : job(test_job(test_tower(options, test_weights(2, 1.3)))) {}

    // On any thread.
    bool keeps_its_bits() const {
        std::vector<char> values(embedding_bytes(first));
        for (int i = 0; i < REPEATS; i++) {
            embedding result = embedding_of(&pixels, OUTPUT, {});
            result.values = values.data();
            tower_batch batch = {};
            batch.canvases = &pixels;
            batch.results = &result;
            batch.count = 1;
            batch.stop = OUTPUT;
            batch.urgent = i % 2;
            failure why;
            if (!tower_encode(job, &batch, &why) || std::memcmp(values.data(), first->values, values.size()))
                return false;
        }
        return true;
    }
};

// With its shared memory, none of Hopper's blocks fits beside it.
constexpr int HOLDER_BYTES = 48 << 10;
__global__ void hold_multiprocessor(long cycles) {
    const long start = clock64();
    while (clock64() - start < cycles) __nanosleep(1000);
}

// Returns what `body` does, while another thread calls `disturb` again and again.
template <class Disturb, class Body> bool while_disturbed(Disturb disturb, Body body) {
    std::atomic<bool> done = false;
    const auto disturber = std::async(std::launch::async, [&] {
        while (!done) disturb();
    });
    const bool result = body();
    done = true;
    return result;
}

void two_towers_share_a_busy_card(const tower_options *options) {
    const repeated_image one(options), other(options);
    const private_stream stream;
    const int multiprocessors = test_queue().multiprocessors;
    int holds = 0;
    const auto hold_some = [&] {
        hold_multiprocessor<<<1 + holds * 37 % multiprocessors, 32, HOLDER_BYTES, stream.handle>>>(1000000);
        holds += cudaStreamSynchronize(stream.handle) == cudaSuccess;
    };
    const bool same = while_disturbed(hold_some, [&] {
        auto beside = std::async(std::launch::async, [&] { return other.keeps_its_bits(); });
        return one.keeps_its_bits() && beside.get();
    });
    CHECK(same, "a tower failed, or its bits changed");
    CHECK(holds > 0, "no other kernel ran");
}

// In the mode that PyTorch takes by default.
void a_tower_leaves_the_hosts_capture_whole(const tower_options *options) {
    const private_stream stream;
    const device_array<int> target(1);
    check(cudaStreamBeginCapture(stream.handle, cudaStreamCaptureModeGlobal));
    check(cudaMemsetAsync(target.data, 0, sizeof(int), stream.handle));
    const bool same = std::async(std::launch::async, [&] { return repeated_image(options).keeps_its_bits(); }).get();
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream.handle, &graph);
    if (graph) cudaGraphDestroy(graph);
    CHECK(same, "the tower failed, or its bits changed");
    CHECK(status == cudaSuccess, "the capture ended with: %s", cudaGetErrorString(status));
}

// As torch.cuda.synchronize() does.
void the_host_may_wait_for_the_whole_card(const tower_options *options) {
    const repeated_image image(options);
    int failures = 0;
    const bool same = while_disturbed([&] { failures += cudaDeviceSynchronize() != cudaSuccess; },
                                      [&] { return image.keeps_its_bits(); });
    CHECK(same, "the tower failed, or its bits changed");
    CHECK(failures == 0, "%d of the host's waits failed", failures);
}

// Each wait that meets the capture ruins it.
void an_interrupted_capture_fails_no_batch(const tower_options *options) {
    const repeated_image image(options);
    CHECK(while_disturbed(cudaDeviceSynchronize, [&] { return image.keeps_its_bits(); }),
          "the tower failed, or its bits changed");
}

void test_with(void (*test)(const tower_options *), precision arithmetic, kernel_choice kernels, bool is_guest) {
    tower_options options = {};
    options.device = DEVICE_CUDA;
    options.arithmetic = arithmetic;
    options.kernels = kernels;
    options.is_guest = is_guest;
    test_on(test, options);
}

} // namespace

#define TEST_AS_GUEST(name)                                                                                            \
    TEST(name##_fastest) { test_with(name, PRECISION_HALF, KERNELS_FASTEST, true); }                                   \
    TEST(name##_portable) { test_with(name, PRECISION_HALF, KERNELS_PORTABLE, true); }                                 \
    TEST(name##_exact) { test_with(name, PRECISION_EXACT, KERNELS_FASTEST, true); }

TEST_AS_GUEST(two_towers_share_a_busy_card)
TEST_AS_GUEST(a_tower_leaves_the_hosts_capture_whole)
TEST_AS_GUEST(the_host_may_wait_for_the_whole_card)

TEST(graphs_fall_back_to_plain_launches) {
    test_with(an_interrupted_capture_fails_no_batch, PRECISION_HALF, KERNELS_PORTABLE, false);
}
