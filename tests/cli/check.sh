#!/usr/bin/env bash
# glmvis check, on stand-in weights that are sound, odd or damaged.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"
# shellcheck source=tests/cli/tensors.bash
source "$(dirname "$0")/tensors.bash"

check() { expect "$1" "$GLMVIS" check --max-tokens 16 "${@:2}"; }
outcome() { jq -r --arg name "$1" '.points[] | select(.name == $name) | .outcome' stdout; }
holds() { jq -e "$@" stdout >/dev/null || fail "not so: ${*: -1}"$'\n'"$(cat stdout)"; }

test_stand_ins_pass_what_they_can_and_never_the_known_answer() {
    expect 0 "$GLMVIS" check -m "$(stand_in)"
    contains stdout 'note  weights             stand-in weights'
    contains stdout 'pass  patches'
    contains stdout 'skip  known answer'
    contains stdout 'pass  softmax'
    contains stdout 'pass  range'
    contains stdout 'pass  epsilon'
    contains stdout ', 0 failed'
}

test_the_figures_are_those_of_encode_and_compare() {
    need jq
    local image=$ROOT/encoder/commands/check/det112.png
    picture own.ppm 112 84
    check 0 -m "$(stand_in)" --json own.ppm
    holds '.passed and [.pictures[].name] == ["det112.png", "own.ppm"]'
    equal "$(jq -r '.weights.files[0].sha256' stdout)  -" "$(sha256sum <"$(stand_in)/model.safetensors")"
    "$GLMVIS" encode -m "$(stand_in)" "$image" --precision exact -o exact.json
    # shellcheck disable=SC2016 # the variable is jq's
    holds --slurpfile exact exact.json \
        '.pictures[0].largest.output - ($exact[0].embedding | flatten | map(fabs) | max) | fabs < 1e-6'

    mv stdout report.json
    local run options
    for run in 'half --precision half' 'cpu --device cpu'; do
        read -ra options <<<"$run"
        [[ $(jq ".tolerances.${options[0]}" report.json) != null ]] || continue # this machine cannot make that run
        "$GLMVIS" encode -m "$(stand_in)" "$image" "${options[@]:1}" -o other.json
        expect 0 "$GLMVIS" compare exact.json other.json --json --tolerance "$(jq ".tolerances.${options[0]}" report.json)"
        holds --slurpfile report report.json \
            ".relative_l2 > 0 and (.relative_l2 / \$report[0].pictures[0].${options[0]}.relative_l2 - 1 | fabs < 1e-6)"
    done
}

test_large_gains_and_small_activations_are_noted() {
    need jq
    "$GLMVIS" synth weights --depth 1 --qk-gain 3 --small-activations
    check 0 -m weights --json
    equal "$(outcome softmax) $(outcome epsilon)" 'noted noted'
    holds '.pictures[0].vllm_epsilon.relative_l2 | . > 0.002 and . < 0.2'
}

test_a_damaged_download_fails() {
    need jq
    local blob
    blob=$(sha256sum <"$(stand_in)/model.safetensors" | head -c 64)
    cp "$(stand_in)/model.safetensors" "$blob"
    ln -s "$blob" model.safetensors
    check 0 -m model.safetensors
    overwrite "$blob" blocks.0.mlp.down_proj.bias '\xc0\x7f' # NaN
    check 1 -m model.safetensors --json
    equal "$(outcome weights) $(outcome range)" 'failed failed'
    holds '.passed == false and (.points[].text | select(contains("not finite from block:0 on")))'
}

test_a_value_past_fp16_is_noted() {
    need jq
    cp -r "$(stand_in)" weights
    overwrite weights/model.safetensors blocks.0.mlp.down_proj.bias '\x00\x48' # 131072
    check 0 -m weights --json
    equal "$(outcome range)" noted
}

test_what_cannot_be_checked_is_named() {
    check 2
    contains stderr 'glmvis pull'
    check 1 -m "$(stand_in)" absent.png
    contains stderr 'absent.png: No such file'
    check 1 -m "$(stand_in)" .
    contains stderr 'it is a folder'
    equal "$(cat stdout)" ''
}

run_tests "$@"
