#!/usr/bin/env bash
# Prints the path of an nvcc that can build glmvis, or nothing. It tries PATH, its arguments, and the usual folders.
for nvcc in "$(command -v nvcc)" "$@" "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc"; do
    [[ -x $nvcc && $("$nvcc" --version) =~ release\ ([0-9]+)\.([0-9]+) ]] || continue
    ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 1208)) && exec echo "$nvcc"
done
exit 0
