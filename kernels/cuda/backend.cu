// The CUDA back end behind kernels.h: the card, its lanes, and the copies to and from it.
// Exceptions stop here. Compute has one stream; copies have their own, and are ordered with it by the host's waits.
#include "kernels/cuda/cublas.cuh"
#include "kernels/cuda/launchers.cuh"
#include "kernels/cuda/steps.cuh"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <future>

namespace {

struct cuda_backend : backend {
    int device;
    queue compute = {};
    cudaStream_t upload = nullptr, download = nullptr;
    std::unique_ptr<tower_steps> steps;

    ~cuda_backend() {
        for (cudaStream_t stream : {compute.stream, upload, download})
            if (stream) cudaStreamDestroy(stream);
    }
};

struct cuda_lane {
    cuda_backend &card;
    buffer staged_input{memory::pinned}, input{}, pooled{}, output{}, staged_output{memory::pinned};
    device_batch batch = {};
    bool *finite = nullptr; // pinned: a kernel writes it only when it has bad news
    void *values = nullptr;
    size_t value_bytes = 0;
    event done{cudaEventDisableTiming | cudaEventBlockingSync}; // sleeping leaves the core to the decoders
    std::deque<event> stamps = {};
    failure step_failure = {};
};

cuda_lane &own(lane *work) { return *reinterpret_cast<cuda_lane *>(work); }

template <class Body> bool attempt(int device, failure *why, Body body) {
    try {
        check(cudaSetDevice(device));
        body();
        return true;
    } catch (const std::bad_alloc &) {
        return fail(why, "out of memory");
    } catch (const std::exception &error) {
        return fail(why, "%s", error.what());
    }
}

// Steps have no way to fail, so the lane keeps the first failure for `wait` or `receive`.
template <class Body> void attempt_step(lane *work, Body body) {
    cuda_lane &self = own(work);
    if (!self.step_failure.text[0]) attempt(self.card.device, &self.step_failure, [&] { body(self); });
}

template <class Body> bool attempt_after_steps(lane *work, failure *why, Body body) {
    cuda_lane &self = own(work);
    if (self.step_failure.text[0]) return fail(why, "%s", self.step_failure.text);
    return attempt(self.card.device, why, [&] { body(self); });
}

template <auto STEP, class... Block> void run_step(lane *work, Block... block) {
    attempt_step(work, [&](cuda_lane &self) { (*self.card.steps.*STEP)(block...); });
}

size_t frame_bytes(const canvas &pixels) { return size_t(pixels.width) * pixels.height * 3; }
bool is_still(const canvas &pixels) { return pixels.frames[0] == pixels.frames[1]; }

// The tables and the pixels travel in one copy.
void send(cuda_lane &self, const packed_batch &batch) {
    const attention_plan plan = self.card.steps->plan_attention(batch);
    size_t pixel_bytes = 0;
    for (int i = 0; i < batch.count; i++)
        pixel_bytes += frame_bytes(batch.images[i].pixels) * (is_still(batch.images[i].pixels) ? 1 : 2);

    device_image *images;
    attention_task *tasks;
    uint8_t *pixels;
    carve(self.staged_input, [&](auto take) {
        take(self.finite, batch.count);
        take(images, batch.count);
        take(tasks, plan.tasks.size());
        take(pixels, pixel_bytes);
    });
    std::fill_n(self.finite, batch.count, true);
    std::copy(plan.tasks.begin(), plan.tasks.end(), tasks);
    size_t used = 0;
    for (int i = 0; i < batch.count; i++) {
        const auto &[source, first_row, rows] = batch.images[i];
        images[i] = {{used, used}, source.width, first_row, rows};
        for (int frame = 0; frame < (is_still(source) ? 1 : 2); frame++) {
            images[i].frames[frame] = used;
            std::memcpy(pixels + used, source.frames[frame], frame_bytes(source));
            used += frame_bytes(source);
        }
    }

    const uint8_t *first = reinterpret_cast<uint8_t *>(images);
    const size_t bytes = pixels + used - first;
    uint8_t *copy = self.input.reserve<uint8_t>(bytes);
    const auto on_device = [&]<class T>(T *staged) {
        return reinterpret_cast<T *>(copy + (reinterpret_cast<uint8_t *>(staged) - first));
    };
    self.batch = {on_device(pixels), on_device(images), on_device(tasks), batch.count, int(plan.tasks.size()),
                  plan.long_tasks,   plan.late_rows,    plan.warp_tiles,  batch.rows};
    check(cudaMemcpyAsync(copy, first, bytes, cudaMemcpyHostToDevice, self.card.upload));
    self.done.record(self.card.upload);
    self.done.await();
}

void finish(cuda_lane &self, bool tokens, const output_form &form) {
    const queue &on = self.card.compute;
    const int patches_per_row = tokens ? CELL_PATCHES : 1, columns = tokens ? OUT_WIDTH : WIDTH;
    const size_t count = size_t(form.pool ? self.batch.image_count : self.batch.rows / patches_per_row) * columns;
    const float *source = tokens ? self.card.steps->y : self.card.steps->x;
    self.card.steps->flush();
    self.value_bytes = values_bytes(form.type, count);
    self.values = self.output.reserve<char>(self.value_bytes);
    if (form.pool) {
        float *means = self.pooled.reserve<float>(count);
        pool_rows(on, means, source, self.batch, patches_per_row, columns);
        source = means;
    }
    store_rows(on, self.values, seen_from_device(self.finite), source, self.batch, form, patches_per_row, columns);
    self.done.record(on.stream);
}

packed_output receive(cuda_lane &self) {
    char *staged = self.staged_output.reserve<char>(self.value_bytes);
    self.done.await();
    check(cudaMemcpyAsync(staged, self.values, self.value_bytes, cudaMemcpyDeviceToHost, self.card.download));
    self.done.record(self.card.download);
    self.done.await();
    return {staged, self.finite};
}

const backend_operations OPERATIONS = {
    .load =
        [](backend *base, const model *weights, failure *why) {
            cuda_backend &card = *static_cast<cuda_backend *>(base);
            return attempt(card.device, why, [&] { card.steps->load(*weights); });
        },
    .close = [](backend *base) { delete static_cast<cuda_backend *>(base); },
    .open_lane =
        [](backend *base, failure *why) {
            cuda_backend &card = *static_cast<cuda_backend *>(base);
            cuda_lane *opened = nullptr;
            attempt(card.device, why, [&] { opened = new cuda_lane{card}; });
            return reinterpret_cast<lane *>(opened);
        },
    .close_lane = [](lane *work) { delete &own(work); },
    .send =
        [](lane *work, const packed_batch *batch, failure *why) {
            own(work).step_failure = {};
            return attempt(own(work).card.device, why, [&] { send(own(work), *batch); });
        },
    .begin =
        [](lane *work, failure *why) {
            cuda_lane &self = own(work);
            return attempt(self.card.device, why, [&] { self.card.steps->begin(self.batch); });
        },
    .embed = run_step<&tower_steps::embed>,
    .project_qkv = run_step<&tower_steps::project_qkv, int>,
    .attend = run_step<&tower_steps::attend, int>,
    .project_and_add = run_step<&tower_steps::project_and_add, int>,
    .gated_mlp = run_step<&tower_steps::gated_mlp, int>,
    .downsample = run_step<&tower_steps::downsample>,
    .merge = run_step<&tower_steps::merge>,
    .finish =
        [](lane *work, bool tokens, const output_form *form) {
            attempt_step(work, [&](cuda_lane &self) { finish(self, tokens, *form); });
        },
    .wait =
        [](lane *work, failure *why) {
            return attempt_after_steps(work, why,
                                       [](cuda_lane &self) { check(cudaStreamSynchronize(self.card.compute.stream)); });
        },
    .receive =
        [](lane *work, packed_output *out, failure *why) {
            return attempt_after_steps(work, why, [&](cuda_lane &self) { *out = receive(self); });
        },
    .stamp =
        [](lane *work, int index) {
            attempt_step(work, [&](cuda_lane &self) {
                while (int(self.stamps.size()) <= index) self.stamps.emplace_back(cudaEventDefault);
                self.card.steps->flush();
                self.stamps[index].record(self.card.compute.stream);
            });
        },
    .stamp_ms =
        [](lane *work, int index) {
            float ms = NAN;
            cudaEventElapsedTime(&ms, own(work).stamps[index - 1].handle, own(work).stamps[index].handle);
            return double(ms);
        },
};

// One stream computes, so the driver's eight channels for kernels would only add 60 ms to the start and the exit.
// Set before main, since changing the environment is not safe once there are threads.
__attribute__((constructor)) void ask_for_one_channel() { setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", false); }

bool find_card(cudaDeviceProp *properties, int device, failure *why) {
    int count = 0, driver = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess && (cudaDriverGetVersion(&driver), driver == 0))
        return fail(why, "no NVIDIA driver is installed");
    if (status != cudaSuccess) return fail(why, "CUDA cannot start: %s", cudaGetErrorString(status));
    if (device >= count) return fail(why, "there is no GPU %d: this machine has %d, counted from 0", device, count);
    if (cudaGetDeviceProperties(properties, device) != cudaSuccess || properties->major < 8)
        return fail(why, "GPU %d is older than compute capability 8.0 (A100, RTX 30)", device);
    return true;
}

} // namespace

backend *cuda_open(int device, precision arithmetic, kernel_choice kernels, bool *absent, failure *why) {
    cudaDeviceProp properties;
    *absent = !find_card(&properties, device, why);
    if (*absent) return nullptr;

    const bool hopper = properties.major == 9 && arithmetic == PRECISION_HALF && kernels != KERNELS_PORTABLE;
    std::future<void> while_the_context_starts;
    if (!hopper) while_the_context_starts = std::async(std::launch::async | std::launch::deferred, load_cublas);

    backend *opened = nullptr;
    attempt(device, why, [&] {
        auto card = std::make_unique<cuda_backend>();
        // Enough that the last wave of tiles costs little, and with 32-bit activations still within an 8 GB card.
        constexpr int BATCH_TOKENS = 8192;
        static_cast<backend &>(*card) = {&OPERATIONS, "cuda", "", arithmetic, BATCH_TOKENS};
        std::snprintf(card->name, sizeof card->name, "%.255s", properties.name);
        card->device = device;
        card->compute = {nullptr, properties.multiProcessorCount, can_start_early()};
        for (cudaStream_t *stream : {&card->compute.stream, &card->upload, &card->download})
            check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
        const bool may_bound_scores = kernels != KERNELS_GENERAL_SOFTMAX;
        card->steps = hopper ? make_hopper_steps(card->compute, may_bound_scores)
                             : replay_when_repeated(card->compute,
                                                    make_portable_steps(card->compute, arithmetic, may_bound_scores));
        opened = card.release();
    });
    return opened;
}
