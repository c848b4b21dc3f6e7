#!/usr/bin/env bash
# encode --stage all, and compare stage by stage.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

STAGES=(patches embed block:0 block:1 downsample output)

encode() { "$GLMVIS" encode -q -m "$(stand_in 2)" "$@"; }
compare() { expect "$1" "$GLMVIS" compare "${@:2}"; }
spoil() { "$BUILD/tests/tools/spoil" "$@"; }

# One image of 4 rows of 5 tokens: golden.safetensors, and dumps/ from a run for each stage.
results() {
    if [[ ! -d $COMMON/results ]]; then
        picture a.ppm 140 112
        encode a.ppm --precision exact --stage all -o golden.safetensors
        mkdir dumps
        for stage in "${STAGES[@]}"; do encode a.ppm --precision exact --stage "$stage" -o "dumps/$stage.npy"; done
        mkdir "$COMMON/results" && cp -r a.ppm golden.safetensors dumps "$COMMON/results"
    fi
    cp -r "$COMMON"/results/* .
}

test_one_pass_gives_the_bits_of_a_run_for_each_stage() {
    results
    compare 0 --bitwise golden.safetensors dumps
    equal "$(awk '$NF == "ok" { print $1 }' stdout | xargs)" "${STAGES[*]}"
    compare 0 --bitwise dumps/ golden.safetensors
    encode - --precision exact --stage all <a.ppm | "$GLMVIS" compare --bitwise golden.safetensors -

    # In 16 bits too, and at a size whose attention is split.
    picture b.ppm 700 644
    local options=(--precision half --dtype bf16)
    "$GLMVIS" info -m "$(stand_in 2)" --device cuda &>/dev/null || options+=(--max-tokens 20)
    mkdir half
    encode b.ppm "${options[@]}" --stage all -o half.safetensors
    for stage in "${STAGES[@]}"; do encode b.ppm "${options[@]}" --stage "$stage" -o "half/$stage.safetensors"; done
    compare 0 --bitwise half.safetensors half
}

test_the_first_wrong_stage_is_named() {
    results
    spoil dumps/block:1.npy $((-53 * 1024)) 1024 1.5
    spoil dumps/output.npy -81920 81920 2
    compare 1 golden.safetensors dumps --heatmap map.png
    contains stdout 'FAIL: block:1 is the first stage to fail'
    contains stdout 'patch 27: row 3, column 3;'
    equal "$(awk '$NF == "FAIL" { print $1 }' stdout | xargs)" 'block:1 output'
    [[ -s map.png ]]
    need jq
    compare 1 golden.safetensors dumps --json
    equal "$(jq -c '[.stage, .stages[].passed]' stdout)" '["block:1",true,true,true,false,true,false]'
}

test_16_bits_are_suggested_only_if_they_explain_every_stage() {
    results
    spoil dumps/output.npy -81920 81920 1.01
    compare 1 golden.safetensors dumps
    lacks stdout --precision
    spoil dumps/block:0.npy -81920 81920 1.01
    compare 1 golden.safetensors dumps
    contains stdout 'add --precision half'
    spoil dumps/output.npy -81920 81920 2
    compare 1 golden.safetensors dumps
    lacks stdout --precision
}

test_a_wrong_epsilon_shows_on_small_activations() {
    picture a.ppm 112 112
    "$GLMVIS" synth small --depth 1 --small-activations
    mkdir own && ln -s ../small/model.safetensors own && sed s/1e-05/1e-06/ small/config.json >own/config.json
    run() { "$GLMVIS" encode a.ppm --precision exact --stage all -o "$1.safetensors" "${@:2}"; }
    run golden -m small
    run vllm -m small --block-eps 1e-6
    compare 1 golden.safetensors vllm.safetensors
    contains stdout 'block:0 is the first stage to fail'
    contains stdout 'block_eps 1e-05 against 1e-06'
    run own -m own
    compare 1 vllm.safetensors own.safetensors # a checkpoint's epsilon is that of the other RMSNorms too
    lacks stdout block_eps
}

test_dumps_may_be_few_and_named_as_ports_name_them() {
    results
    mv dumps/block:0.npy dumps/block_00.npy
    tail -c +129 dumps/block:1.npy >dumps/block1.f32
    rm dumps/{block:1,patches}.npy
    compare 0 golden.safetensors dumps
    contains stdout 'patches             not in the candidate'
    compare 0 golden.safetensors dumps/block1.f32
    mv dumps/output.npy port.npy
    compare 0 golden.safetensors port.npy
    contains stdout 'stage               output'
    compare 1 golden.safetensors dumps
    contains stdout 'they agree as far as downsample, but the candidate has no output stage'
}

test_no_dump_is_passed_over() {
    results
    cp dumps/embed.npy dumps/blk3.npy
    compare 1 golden.safetensors dumps
    contains stdout 'dumps/blk3.npy is named for no stage'
    mv dumps/blk3.npy dumps/block0.npy
    compare 1 golden.safetensors dumps
    contains stdout 'a second array for block:0'
    mv dumps/block0.npy dumps/block2.npy
    compare 1 golden.safetensors dumps
    contains stdout 'block:2 is the first stage to fail: the golden has no such stage'
    rm dumps/block2.npy
    cp dumps/patches.npy dumps/embed.npy
    compare 1 golden.safetensors dumps
    contains stdout 'embed is the first stage to fail: the shapes differ'
    head -c 100000 golden.safetensors >cut.safetensors
    compare 1 cut.safetensors dumps
    contains stdout 'cut short'
}

test_what_does_not_fit_one_file_is_refused() {
    results
    cp golden.safetensors before
    refused() { expect 2 encode --stage all "${@:2}" && contains stderr "$1"; }
    refused 'takes one image' a.ppm a.ppm -o golden.safetensors
    refused 'leave out --pool' a.ppm --pool mean -o golden.safetensors
    refused '--prune applies' a.ppm --prune -o golden.safetensors
    refused 'one safetensors file' a.ppm -o a.npy
    refused 'one safetensors file' a.ppm -o out/
    refused 'is an input' golden.safetensors -o golden.safetensors
    refused 'is an input' a.ppm -o "$(stand_in 2)/model.safetensors"
    expect 1 encode --stage all absent.png -o golden.safetensors
    cmp golden.safetensors before
}

run_tests "$@"
