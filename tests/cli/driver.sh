#!/usr/bin/env bash
# A GPU driver that is older than the CUDA runtime, played by a library that only tells its version.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

test_an_old_driver_is_named_with_its_remedy() {
    need cc
    grep -q nvcc "$BUILD/found" || skip 'this build has no CUDA'
    cc -shared -fPIC -x c -o libcuda.so.1 - <<<'int cuDriverGetVersion(int *version) { *version = 11040; return 0; }'
    export LD_LIBRARY_PATH=$PWD${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    picture a.ppm 28 28
    expect 2 "$GLMVIS" encode -m "$(stand_in)" --device cuda a.ppm -o a.npy
    contains stderr 'runs CUDA up to 11.4'
    grep -E 'built with (12\.[0-9]+; install driver 525|13\.[0-9]+; install driver 580)' stderr
    expect 0 "$GLMVIS" encode -m "$(stand_in)" a.ppm -o a.npy
    contains stderr 'running on the CPU: the NVIDIA driver runs CUDA up to 11.4'
}

run_tests "$@"
