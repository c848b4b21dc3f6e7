#!/usr/bin/env bash
# Writes the stores of a release into the present folder, which should be empty: GLMVIS=PROGRAM tests/stores/make.sh
# shellcheck source=tests/cli/encoding.bash
source "$(dirname "$0")/../cli/encoding.bash"
# shellcheck source=tests/stores/inputs.bash
source "$(dirname "$0")/inputs.bash"

old() { "$GLMVIS" encode -m "$WEIGHTS" "${OLD_OPTIONS[@]}" "$@"; }

old_inputs
old in one.tar -o folder
for i in 0 1; do old in -o shards --shard "$i/2"; done
for format in npy safetensors raw; do old in other in/101.png repeats.tar -o "all.$format"; done
# A second run gave members of one name each other's rows.
for i in 1 2; do old repeats.tar -o swapped.npy; done
# A run that adds a row, and is stopped.
old in/100.png in/101.png -o stopped.npy
{ echo in/102.png && sleep 4; } | timeout 2 "$GLMVIS" encode -m "$WEIGHTS" "${OLD_OPTIONS[@]}" --files-from - -o stopped.npy
rm -r in other members ./*.tar
