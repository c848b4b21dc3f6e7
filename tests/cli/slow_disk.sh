#!/usr/bin/env bash
# A run that outpaces its disk does not wait for the backlog, unless earlier results depend on it.
# shellcheck source=tests/cli/encoding.bash
source "$(dirname "$0")/encoding.bash"

# large_pictures FOLDER [SEED]: their patches are 190 MB, which is well over what counts as a backlog.
large_pictures() {
    local i
    for i in {10..21}; do picture "$1/$i.png" 812 812 $((i + ${2:-0})); done
}

# on_disk FAULT CALLS ARGUMENT...
on_disk() { "$BUILD/tests/tools/faulty" "$1" "$2" --stage patches --min-tokens 1 "${@:3}"; }

unsealed() { grep -c '"seal":"0*"\|"unflushed"' "$1" || true; }

test_the_next_run_reads_a_backlog_once_and_seals_it() {
    large_pictures in
    local output manifest
    for output in out all.npy; do
        [[ $output == out ]] && manifest=out/manifest.jsonl || manifest=all.npy.manifest.jsonl
        expect 0 on_disk slow 0 in -o "$output"
        (($(unsealed "$manifest") > 0 && $(unsealed "$manifest") < 12))
        expect 0 patches in -o "$output"
        contains stderr '0 encoded, 12 already finished'
        equal "$(unsealed "$manifest")" 0
    done
}

test_the_same_command_repairs_a_folder_whose_backlog_was_lost() {
    large_pictures in
    patches in -o whole
    expect 0 on_disk late 1 in -o out
    expect 1 same_results whole out
    local damaged
    damaged=$(wc -l <stdout)
    expect 0 patches in -o out
    contains stderr "$damaged encoded, $((12 - damaged)) already finished"
    same_results whole out
}

test_the_same_command_repairs_a_matrix_whose_backlog_was_lost() {
    large_pictures in
    local format
    for format in npy safetensors; do
        patches in -o "whole.$format"
        expect 0 on_disk late 1 in -o "all.$format"
        expect 1 cmp "whole.$format" "all.$format"
        expect 0 patches in -o "all.$format"
        lacks stderr ' 0 already finished'
        cmp "whole.$format" "all.$format"
        rm "whole.$format" "all.$format"
    done
}

# The system may have given the file its size and its time, and yet not its values.
test_a_matrix_does_not_trust_its_backlog_though_its_seal_holds() {
    large_pictures in
    patches in -o whole.npy
    expect 0 on_disk lost 11 in -o all.npy
    expect 1 cmp whole.npy all.npy
    expect 0 patches in -o all.npy
    cmp whole.npy all.npy
}

test_a_backlog_that_replaces_or_prunes_results_is_flushed() {
    large_pictures in
    patches in -o out
    large_pictures in 50
    patches in -o whole
    expect 0 on_disk late 1 in -o out
    same_results whole out

    mv in moved
    expect 0 on_disk late 1 moved -o out --full-names --prune
    same_results whole out/moved
}

test_a_backlog_that_is_added_to_a_matrix_is_flushed() {
    pictures first 2
    large_pictures in
    patches first in -o whole.npy
    patches first -o all.npy
    expect 0 on_disk late 1 in -o all.npy
    cmp whole.npy all.npy
}

test_a_backlog_that_replaces_a_matrix_is_flushed() {
    large_pictures in
    patches in -o whole.npy
    patches in -o all.npy
    expect 0 on_disk late 1 in -o all.npy --overwrite
    cmp whole.npy all.npy
}

run_tests "$@"
