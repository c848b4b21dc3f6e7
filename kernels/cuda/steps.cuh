// One way to run the tower's steps on a GPU: the portable one, or Hopper's.
#pragma once
#include "kernels/cuda/batch.cuh"

#include <memory>

struct tower_steps {
    virtual ~tower_steps() = default;
    virtual void load(const model &weights) = 0;
    // May be called at any time, from any thread.
    virtual attention_plan plan_attention(const packed_batch &batch) const = 0;

    // As in kernels.h.
    virtual void begin(const device_batch &batch) = 0;
    virtual void embed() = 0;
    virtual void project_qkv(int block) = 0;
    virtual void attend(int block) = 0;
    virtual void project_and_add(int block) = 0;
    virtual void gated_mlp(int block) = 0;
    virtual void downsample() = 0;
    virtual void merge() = 0;
    // Launches what earlier steps have held back, to be fused with later ones.
    virtual void flush() {}

    float *x = nullptr; // [rows, WIDTH]
    float *y = nullptr; // [rows / CELL_PATCHES, OUT_WIDTH]
};

std::unique_ptr<tower_steps> make_portable_steps(const queue &on, precision arithmetic, bool may_bound_scores);
std::unique_ptr<tower_steps> make_hopper_steps(const queue &on, bool may_bound_scores);
std::unique_ptr<tower_steps> replay_when_repeated(const queue &on, std::unique_ptr<tower_steps> steps);
