#!/usr/bin/env bash
# Runs one shard of `glmvis encode` on each GPU, through GNU parallel: scripts/encode-on-all-gpus.sh photos/ -o out/
# CUDA_VISIBLE_DEVICES chooses among the cards. The exit status is the number of shards that reported a failure.
set -euo pipefail

listed=${CUDA_VISIBLE_DEVICES:-$(nvidia-smi --query-gpu=uuid --format=csv,noheader | paste -sd ,)}
IFS=, read -ra gpus <<<"$listed"
count=${#gpus[@]}
((count > 0)) || { echo "no GPU was found" >&2 && exit 2; }
threads=$((($(nproc) + count - 1) / count))

# Whole, quoted commands: in a template, parallel would expand the braces in a file's name.
for i in "${!gpus[@]}"; do
    printf '%q ' env CUDA_VISIBLE_DEVICES="${gpus[i]}" OMP_NUM_THREADS="$threads" \
        "${GLMVIS:-glmvis}" encode --device cuda --shard "$i/$count" "$@"
    echo
done | PARALLEL_SHELL=bash parallel --jobs "$count" --line-buffer
