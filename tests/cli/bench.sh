#!/usr/bin/env bash
# glmvis bench: what it counts and prints. Its times are not judged.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

bench() { "$GLMVIS" bench -m "$(stand_in)" --seconds 0 "$@"; }

test_json_counts_the_patches_and_the_work() {
    need jq
    expect 0 bench --json --profile 112x140x1 112x112x2+140x140x1
    equal "$(jq -c '[.workload, .patches]' stdout | xargs)" '[112x140x1,80] [112x112x2+140x140x1,228]'
    equal "$(jq -r '.steps | keys_unsorted | join(" ")' stdout | uniq)" 'embed qkv attention projection mlp merger'
    # One block's MLP is three products of 1024 by 4096 for each patch.
    equal "$(jq '.steps.mlp.tflops * .steps.mlp.ms * 1e9 / .patches | round' stdout | uniq)" $((3 * 2 * 1024 * 4096))
    equal "$(jq '.ms > 0 and .first_ms > 0' stdout | uniq)" true
}

test_the_table_has_a_line_for_each_workload() {
    expect 0 bench 112x140x1 112x112x2
    equal "$(awk 'NR > 1 {print $1, $2, $3}' stdout | xargs)" '112x140x1 80 patches 112x112x2 128 patches'
}

test_a_wrong_workload_is_refused_before_any_runs() {
    expect 2 bench 56x28x1 huge
    contains stderr huge
    equal "$(cat stdout)" ''
}

run_tests "$@"
