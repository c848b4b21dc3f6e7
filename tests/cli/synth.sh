#!/usr/bin/env bash
# glmvis synth.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

test_the_bytes_are_the_same_on_every_machine_and_thread_count() {
    equal "$(sha256sum <"$(stand_in 1)/model.safetensors")" "ad7bc8aee87437982bf49f475c77ccf62b1e359aa66bf8444fee06dbb1df1f4c  -"
    OMP_NUM_THREADS=5 expect 0 "$GLMVIS" synth a/b --depth 1
    diff -r a/b "$(stand_in 1)"
}

test_another_seed_replaces_earlier_stand_ins() {
    cp -r "$(stand_in 1)" weights
    expect 0 "$GLMVIS" synth weights --depth 1 --seed 1
    contains weights/config.json "--seed 1"
    expect 1 cmp -i 100000 weights/model.safetensors "$(stand_in 1)/model.safetensors"
}

test_other_weights_are_left_alone() {
    local name
    for name in model.safetensors model-00062-of-00062.safetensors mmproj-BF16.gguf config.json; do
        mkdir weights
        echo '{}' >"weights/$name"
        expect 2 "$GLMVIS" synth weights --depth 1
        contains stderr "weights/$name: glmvis synth did not write this"
        equal "$(ls -A weights) $(cat weights/*)" "$name {}"
        rm -r weights
    done
}

test_a_failed_write_leaves_no_file() {
    (
        trap '' XFSZ
        ulimit -f 20000
        expect 2 "$GLMVIS" synth weights --depth 1
    )
    contains stderr "weights/model.safetensors: cannot write"
    equal "$(ls -A weights)" ""
}

test_a_stopped_run_leaves_no_file() {
    mkdir weights
    "$GLMVIS" synth weights --depth 64 &
    until [[ $(ls -A weights) ]]; do kill -0 $!; done
    kill -TERM $!
    expect 143 wait $!
    equal "$(ls -A weights)" ""
}

test_another_budget_in_the_settings_needs_the_options() {
    mkdir weights
    ln -s "$(stand_in)"/* weights
    echo '{"image_processor": {"max_image_tokens": 2048}}' >weights/processor_config.json
    picture a.ppm 28 28
    expect 2 "$GLMVIS" encode -m weights a.ppm -o a.npy --min-tokens 1
    contains stderr "max_image_tokens to 2048"
    expect 2 "$GLMVIS" view -m weights a.ppm -o map.png
    expect 0 "$GLMVIS" encode -m weights a.ppm -o a.npy --min-tokens 1 --max-tokens 2048
}

test_a_depth_out_of_range_is_refused() {
    expect 2 "$GLMVIS" synth weights --depth 0
    expect 2 "$GLMVIS" synth weights --depth 65
    [[ ! -e weights ]]
}

run_tests "$@"
