#!/usr/bin/env bash
# An image that overflows in 16 bits is redone in exact precision, and recorded as such.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"
# shellcheck source=tests/cli/tensors.bash
source "$(dirname "$0")/tensors.bash"

test_an_overflow_is_redone_and_recorded() {
    need jq
    [[ $("$GLMVIS" info -m "$(stand_in)" --json | jq -r .backend) == cuda ]] || skip 'there is no GPU'
    cp -r "$(stand_in)" weights
    overwrite weights/model.safetensors merger.post_projection_norm.bias '\x00\x48' # 131072
    picture in/a.ppm 112 112
    "$GLMVIS" encode -m weights in/a.ppm --precision exact -o exact.npy
    equal "$("$GLMVIS" encode -m weights in/a.ppm | jq -r .precision)" exact
    expect 0 "$GLMVIS" encode -m weights in -o out
    cmp out/a.ppm.npy exact.npy
    equal "$(jq -r .precision out/manifest.jsonl | xargs)" 'half exact'
    expect 0 "$GLMVIS" encode -m weights in -o out
    contains stderr '1 already finished'

    expect 0 "$GLMVIS" check -m weights --max-tokens 16 --json
    contains stdout 'overflowed in 16 bits'
    expect 1 "$GLMVIS" encode -m weights in/a.ppm --stage all -o stages.safetensors
    contains stderr 'the values at output are not finite; try --precision exact'
}

run_tests "$@"
