// The memory that results are copied to: pinned on the host, or on the card.
#pragma once
#include "kernels/cuda/runtime.cuh"

extern const device_memory CUDA_MEMORY;
