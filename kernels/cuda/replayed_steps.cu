// Replays the steps of a small batch as one CUDA graph, once its shape has recurred often enough to pay for making one.
// That spares the host some two hundred launches, and shortens the gaps between the kernels.
//
// Only for a program that owns its process: during a capture, cudaDeviceSynchronize fails in every other thread.
#include "kernels/cuda/steps.cuh"

#include <map>
#include <tuple>

namespace {

constexpr int MOST_ROWS = 8192;        // above it, the gaps are under 2% of the time
constexpr int RUNS_BEFORE_GRAPH = 12;  // by then cuBLAS's kernels have been chosen
constexpr size_t MOST_REMEMBERED = 64; // shapes

enum class step_kind { embed, project_qkv, attend, project_and_add, gated_mlp, downsample, merge };
using step_list = std::vector<std::pair<step_kind, int>>; // each with its block

class replayed_steps final : public tower_steps {
  public:
    replayed_steps(const queue &on, std::unique_ptr<tower_steps> inner) : stream(on.stream), inner(std::move(inner)) {}

    void load(const model &source) override { inner->load(source); }
    attention_plan plan_attention(const packed_batch &next) const override { return inner->plan_attention(next); }

    void begin(const device_batch &next) override {
        held.clear();
        batch = next;
        inner->begin(next);
        x = inner->x;
        y = inner->y;
    }

    void embed() override { hold(step_kind::embed); }
    void project_qkv(int block) override { hold(step_kind::project_qkv, block); }
    void attend(int block) override { hold(step_kind::attend, block); }
    void project_and_add(int block) override { hold(step_kind::project_and_add, block); }
    void gated_mlp(int block) override { hold(step_kind::gated_mlp, block); }
    void downsample() override { hold(step_kind::downsample); }
    void merge() override { hold(step_kind::merge); }

    void flush() override {
        if (const cudaGraphExec_t graph = graph_of_held())
            check(cudaGraphLaunch(graph, stream));
        else
            launch_held();
        held.clear();
    }

  private:
    struct history {
        int runs = 0;
        std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)> graph = {nullptr, cudaGraphExecDestroy};
    };

    void hold(step_kind kind, int block = 0) { held.emplace_back(kind, block); }

    void launch_held() {
        for (const auto &[kind, block] : held) {
            switch (kind) {
            case step_kind::embed: inner->embed(); break;
            case step_kind::project_qkv: inner->project_qkv(block); break;
            case step_kind::attend: inner->attend(block); break;
            case step_kind::project_and_add: inner->project_and_add(block); break;
            case step_kind::gated_mlp: inner->gated_mlp(block); break;
            case step_kind::downsample: inner->downsample(); break;
            case step_kind::merge: inner->merge(); break;
            }
        }
        inner->flush();
    }

    // Null if it fails, as it may when another thread waits for the whole device. The steps then run as before, and
    // meet again any failure that was their own.
    cudaGraphExec_t capture_held() {
        bool whole = true;
        try {
            check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
            launch_held();
        } catch (const std::exception &) {
            whole = false;
        }
        cudaGraph_t graph = nullptr;
        cudaGraphExec_t ready = nullptr;
        whole &= cudaStreamEndCapture(stream, &graph) == cudaSuccess;
        if (whole) cudaGraphInstantiate(&ready, graph);
        if (graph) cudaGraphDestroy(graph);
        cudaGetLastError();
        return ready;
    }

    cudaGraphExec_t graph_of_held() {
        if (held.size() <= 1 || batch.rows > MOST_ROWS) return nullptr;
        // The kernels' arguments follow from these. The images' own sizes are in tables on the device.
        const shape key = {batch, x, held};
        if (seen.size() == MOST_REMEMBERED && !seen.contains(key)) seen.clear();
        history &of = seen[key];
        if (of.runs == RUNS_BEFORE_GRAPH) of.graph.reset(capture_held());
        if (of.runs <= RUNS_BEFORE_GRAPH) of.runs++;
        return of.graph.get();
    }

    using shape = std::tuple<device_batch, const float *, step_list>;

    const cudaStream_t stream;
    const std::unique_ptr<tower_steps> inner;
    device_batch batch;
    step_list held;
    std::map<shape, history> seen;
};

} // namespace

std::unique_ptr<tower_steps> replay_when_repeated(const queue &on, std::unique_ptr<tower_steps> steps) {
    return std::make_unique<replayed_steps>(on, std::move(steps));
}
