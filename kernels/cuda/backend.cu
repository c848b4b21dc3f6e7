// The CUDA back end behind kernels.h: the card, its lanes, and the copies to and from it.
// Exceptions stop here. Compute has one stream; copies have their own, and are ordered with it by the host's waits.
// An urgent batch has nothing to overlap with, so its copies join the compute stream and the host waits only once.
#include "kernels/cuda/cublas.cuh"
#include "kernels/cuda/launchers.cuh"
#include "kernels/cuda/result_memory.cuh"
#include "kernels/cuda/steps.cuh"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <future>
#include <span>
#include <utility>

namespace {

struct cuda_backend : backend {
    int device;
    queue compute = {};
    cudaStream_t upload = nullptr, download = nullptr;
    bool is_hopper = false;
    std::unique_ptr<tower_steps> steps;

    ~cuda_backend() {
        for (cudaStream_t stream : {compute.stream, upload, download})
            if (stream) cudaStreamDestroy(stream);
    }
};

struct cuda_lane {
    cuda_backend &card;
    buffer staged_input{memory::pinned}, input{}, pooled{}, output{};
    const packed_batch *sent = nullptr;
    device_batch batch = {};
    const void *unsent = nullptr; // the staged input of an urgent batch, until `begin`
    size_t input_bytes = 0;
    bool *finite = nullptr; // pinned: a kernel writes it only when it has bad news
    embedding *results = nullptr;
    char *values = nullptr;                                     // of the results, one after another on the device
    event done{cudaEventDisableTiming | cudaEventBlockingSync}; // sleeping leaves the core to the decoders
    event done_now{cudaEventDisableTiming};                     // spinning saves the time to wake
    std::deque<event> stamps = {};
    failure step_failure = {};
};

cuda_lane &own(lane *work) { return *reinterpret_cast<cuda_lane *>(work); }

// Steps have no way to fail, so the lane keeps the first failure for `receive`.
template <class Body> void attempt_step(lane *work, Body body) {
    cuda_lane &self = own(work);
    if (!self.step_failure.text[0]) attempt(self.card.device, &self.step_failure, [&] { body(self); });
}

template <auto STEP, class... Block> void run_step(lane *work, Block... block) {
    attempt_step(work, [&](cuda_lane &self) { (*self.card.steps.*STEP)(block...); });
}

size_t frame_bytes(const canvas &pixels) { return size_t(pixels.width) * pixels.height * 3; }
bool is_still(const canvas &pixels) { return pixels.frames[0] == pixels.frames[1]; }

void upload(cuda_lane &self, cudaStream_t stream) {
    void *tables = const_cast<device_image *>(self.batch.images);
    check(
        cudaMemcpyAsync(tables, std::exchange(self.unsent, nullptr), self.input_bytes, cudaMemcpyHostToDevice, stream));
}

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
    self.sent = &batch;
    self.unsent = first;
    self.input_bytes = bytes;
    if (batch.urgent) return;
    upload(self, self.card.upload);
    self.done.record(self.card.upload);
    self.done.await();
}

void begin(cuda_lane &self) {
    if (self.unsent) upload(self, self.card.compute.stream);
    self.card.steps->begin(self.batch);
}

bool operator==(const output_form &a, const output_form &b) {
    return a.pool == b.pool && a.normalize == b.normalize && a.type == b.type;
}

size_t bytes_of(const embedding &result) {
    return values_bytes(result.form.type, size_t(result.rows) * result.columns);
}

// Gives images `first` to `end` one form, at `out`.
void store_images(cuda_lane &self, char *out, bool tokens, int first, int end, const output_form &form) {
    const queue &on = self.card.compute;
    const int patches_per_row = tokens ? CELL_PATCHES : 1, columns = tokens ? OUT_WIDTH : WIDTH;
    const packed_image &first_image = self.sent->images[first], &last_image = self.sent->images[end - 1];
    device_batch images = self.batch;
    images.images += first;
    images.image_count = end - first;
    images.rows = last_image.first_row + last_image.rows - first_image.first_row;

    const float *source = tokens ? self.card.steps->y : self.card.steps->x;
    if (form.pool) {
        float *means = self.pooled.reserve<float>(size_t(self.batch.image_count) * columns);
        pool_rows(on, means + size_t(first) * columns, source, images, patches_per_row, columns);
        source = means + size_t(first) * columns;
    } else {
        source += size_t(first_image.first_row) / patches_per_row * columns;
    }
    store_rows(on, out, seen_from_device(self.finite) + first, source, images, form, patches_per_row, columns);
}

void store_results(cuda_lane &self, bool tokens) {
    const std::span results(self.results, self.batch.image_count);
    size_t bytes = 0;
    for (const embedding &result : results) bytes += bytes_of(result);
    self.values = self.output.reserve<char>(bytes);
    char *out = self.values;
    for (size_t first = 0, end = 0; first < results.size(); first = end) {
        char *start = out;
        for (; end < results.size() && results[end].form == results[first].form; end++) out += bytes_of(results[end]);
        store_images(self, start, tokens, int(first), int(end), results[first].form);
    }
}

void download(cuda_lane &self, cudaStream_t stream) {
    const char *next = self.values;
    for (const embedding &result : std::span(self.results, self.batch.image_count)) {
        check(cudaMemcpyAsync(result.values, next, bytes_of(result), cudaMemcpyDefault, stream));
        next += bytes_of(result);
    }
}

// Past 20 ms of work, the time to wake no longer shows.
event &end_of_steps(cuda_lane &self) {
    constexpr int MOST_ROWS_TO_SPIN = 8192;
    return !self.results || (self.sent->urgent && self.batch.rows <= MOST_ROWS_TO_SPIN) ? self.done_now : self.done;
}

void finish(cuda_lane &self, bool tokens, embedding *results) {
    const cudaStream_t stream = self.card.compute.stream;
    self.card.steps->flush();
    self.results = results;
    if (results) {
        store_results(self, tokens);
        if (self.sent->urgent) download(self, stream);
    } else {
        const size_t bytes = sizeof(float) * self.batch.rows * WIDTH;
        store_images(self, self.output.reserve<char>(bytes), tokens, 0, self.batch.image_count, output_form{});
    }
    end_of_steps(self).record(stream);
}

void receive(cuda_lane &self) {
    end_of_steps(self).await();
    if (!self.results) return;
    if (!self.sent->urgent) {
        download(self, self.card.download);
        self.done.record(self.card.download);
        self.done.await();
    }
    for (int i = 0; i < self.batch.image_count; i++) self.results[i].finite = self.finite[i];
}

const backend_operations OPERATIONS = {
    .load =
        [](backend *base, const model *weights, failure *why) {
            cuda_backend &card = *static_cast<cuda_backend *>(base);
            return attempt(card.device, why, [&] {
                // While a graph is captured, the host program's own cudaDeviceSynchronize would fail.
                if (!card.is_hopper && !card.is_guest)
                    card.steps = replay_when_repeated(card.compute, std::move(card.steps));
                card.steps->load(*weights);
            });
        },
    .close =
        [](backend *base) {
            cuda_backend *card = static_cast<cuda_backend *>(base);
            const device_scope scope(card->device);
            delete card;
        },
    .open_lane =
        [](backend *base, failure *why) {
            cuda_backend &card = *static_cast<cuda_backend *>(base);
            cuda_lane *opened = nullptr;
            attempt(card.device, why, [&] { opened = new cuda_lane{card}; });
            return reinterpret_cast<lane *>(opened);
        },
    .close_lane =
        [](lane *work) {
            const device_scope scope(own(work).card.device);
            delete &own(work);
        },
    .send =
        [](lane *work, const packed_batch *batch, failure *why) {
            own(work).step_failure = {};
            return attempt(own(work).card.device, why, [&] { send(own(work), *batch); });
        },
    .begin =
        [](lane *work, failure *why) {
            cuda_lane &self = own(work);
            return attempt(self.card.device, why, [&] { begin(self); });
        },
    .embed = run_step<&tower_steps::embed>,
    .project_qkv = run_step<&tower_steps::project_qkv, int>,
    .attend = run_step<&tower_steps::attend, int>,
    .project_and_add = run_step<&tower_steps::project_and_add, int>,
    .gated_mlp = run_step<&tower_steps::gated_mlp, int>,
    .downsample = run_step<&tower_steps::downsample>,
    .merge = run_step<&tower_steps::merge>,
    .finish = [](lane *work, bool tokens,
                 embedding *results) { attempt_step(work, [&](cuda_lane &self) { finish(self, tokens, results); }); },
    .receive =
        [](lane *work, failure *why) {
            cuda_lane &self = own(work);
            if (!self.step_failure.text[0] && attempt(self.card.device, &self.step_failure, [&] { receive(self); }))
                return true;
            // The caller is about to free the results, so no copy to them may still be under way.
            attempt(self.card.device, why, [&] {
                cudaStreamSynchronize(self.card.download);
                self.done.await();
                self.done_now.await();
            });
            *why = self.step_failure;
            return false;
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
            const device_scope scope(own(work).card.device);
            float ms = NAN;
            cudaEventElapsedTime(&ms, own(work).stamps[index - 1].handle, own(work).stamps[index].handle);
            return double(ms);
        },
};

// The runtime's own message for an old driver gives neither version.
bool fail_to_start(cudaError_t status, failure *why) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (driver == 0) return fail(why, "no NVIDIA driver is installed");
    if (status != cudaErrorInsufficientDriver) return fail(why, "CUDA cannot start: %s", cudaGetErrorString(status));
    constexpr int MAJOR = CUDART_VERSION / 1000;
    return fail(why,
                "the NVIDIA driver runs CUDA up to %d.%d, and this glmvis was built with %d.%d; install driver %d or "
                "later%s",
                driver / 1000, driver % 1000 / 10, MAJOR, CUDART_VERSION % 1000 / 10, MAJOR >= 13 ? 580 : 525,
                driver >= 12000 ? ", or build glmvis with CUDA 12.8 or 12.9" : "");
}

bool find_card(cudaDeviceProp *properties, int device, bool *absent, failure *why) {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    *absent = status != cudaErrorInitializationError;
    if (!*absent)
        return fail(why, "CUDA cannot start: %s. It cannot in a process forked from one that has used it",
                    cudaGetErrorString(status));
    if (status != cudaSuccess) return fail_to_start(status, why);
    if (device >= count) return fail(why, "there is no GPU %d: this machine has %d, counted from 0", device, count);
    if (cudaGetDeviceProperties(properties, device) != cudaSuccess || properties->major < 8)
        return fail(why, "GPU %d is older than compute capability 8.0 (A100, RTX 30)", device);
    *absent = false;
    return true;
}

} // namespace

backend *cuda_open(int device, precision arithmetic, kernel_choice kernels, bool *absent, failure *why) {
    cudaDeviceProp properties;
    if (!find_card(&properties, device, absent, why)) return nullptr;

    const bool hopper = properties.major == 9 && arithmetic == PRECISION_HALF && kernels != KERNELS_PORTABLE;
    std::future<void> while_the_context_starts;
    if (!hopper) while_the_context_starts = std::async(std::launch::async | std::launch::deferred, load_cublas);

    backend *opened = nullptr;
    attempt(device, why, [&] {
        auto card = std::make_unique<cuda_backend>();
        // Enough that the last wave of tiles costs little, and with 32-bit activations still within an 8 GB card.
        constexpr int BATCH_TOKENS = 8192;
        static_cast<backend &>(*card) = {&OPERATIONS, "cuda", "", arithmetic, BATCH_TOKENS, &CUDA_MEMORY, false};
        std::snprintf(card->name, sizeof card->name, "%.255s", properties.name);
        card->device = device;
        card->compute = {nullptr, properties.multiProcessorCount, can_start_early()};
        for (cudaStream_t *stream : {&card->compute.stream, &card->upload, &card->download})
            check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
        const bool may_bound_scores = kernels != KERNELS_GENERAL_SOFTMAX;
        card->is_hopper = hopper;
        card->steps = hopper ? make_hopper_steps(card->compute, may_bound_scores)
                             : make_portable_steps(card->compute, arithmetic, may_bound_scores);
        opened = card.release();
    });
    return opened;
}
