#!/usr/bin/env bash
# What release 0.1.0 stored resumes with nothing redone, and takes additions.
# shellcheck source=tests/cli/encoding.bash
source "$(dirname "$0")/encoding.bash"
# shellcheck source=tests/stores/inputs.bash
source "$ROOT/tests/stores/inputs.bash"

again() { "$GLMVIS" encode -m "$WEIGHTS" "${OLD_OPTIONS[@]}" "$@"; }

# The sources have moved since, unless the manifests are told otherwise.
unpack() {
    need_tar
    old_inputs
    tar -xzf "$ROOT/tests/stores/0.1.0.tar.gz"
    picture new/new.png 28 28 10
}

tell_of_no_move() { sed -i "s,/srv/example,$PWD," ./*.jsonl ./*/*.jsonl; }

check_folders() {
    cp -r folder before
    expect 1 again in one.tar -o folder
    contains stderr '0 encoded, 5 already finished, 1 failed'
    same_results before folder
    expect 1 again in new -o shards
    contains stderr '1 encoded, 4 already finished, 1 failed'
    equal "$(echo shards/manifest*) $(wc -l <shards/manifest.jsonl)" 'shards/manifest.jsonl 7'
}

check_matrices() {
    local format
    for format in npy safetensors raw; do
        cp "all.$format" "before.$format"
        cp "all.$format.paths.txt" list
        for _ in 1 2; do
            expect 1 again in other in/101.png repeats.tar -o "all.$format"
            contains stderr '0 encoded, 9 already finished, 1 failed'
            cmp "before.$format" "all.$format"
        done
        expect 0 again new -o "all.$format"
        contains stderr 'kept the rows of 9 earlier inputs'
        cmp "all.$format.paths.txt" <(cat list && echo new/new.png)
    done
    cmp all.raw <(cat before.raw && again new -f raw)
    cmp all.raw <(tail -c +129 all.npy)
    cmp -n "$(size all.raw)" all.raw <(tail -c +1025 all.safetensors)
    expect 0 again in/10{0,1,2}.png -o stopped.npy
    contains stderr '0 encoded, 3 already finished'
    cmp <(tail -c +129 stopped.npy) <(head -c $((3 * 2048)) before.raw)
}

test_folders_resume() {
    unpack
    tell_of_no_move
    check_folders
}

test_folders_resume_after_a_move() {
    unpack
    check_folders
}

test_matrices_resume() {
    unpack
    tell_of_no_move
    check_matrices
}

test_matrices_resume_after_a_move() {
    unpack
    check_matrices
}

test_a_matrix_takes_additions_first_thing() {
    unpack
    cp all.npy before.npy
    again new -o all.npy
    cmp <(tail -c +129 all.npy) <(tail -c +129 before.npy && again new -f raw)
    expect 1 again in other in/101.png repeats.tar new -o all.npy
    contains stderr '0 encoded, 10 already finished'
}

test_what_it_left_wrong_is_redone() {
    unpack
    zero folder/100.png.npy 1024 512
    expect 1 again in -o folder
    contains stderr '1 encoded, 3 already finished'
    expect 0 again repeats.tar -o swapped.npy
    contains stderr '2 encoded, 1 already finished'
    cmp <(tail -c 4096 swapped.npy) <(again repeats.tar -f raw | tail -c 4096)
}

# Makes a store look as release 0.1.0 left it, in what bears on how its inputs were read.
age() { sed -i -E 's/,"(reader|levels|as_stored)":[^,}]*//g' "$@"; }

test_what_is_now_read_otherwise_is_redone_or_named() {
    need ffmpeg ffprobe
    mkdir in
    ffmpeg -nostdin -v error -f lavfi -i testsrc2=size=56x56:duration=1 in/plain.mp4 -vf setsar=2 in/wide.mp4
    cp "$ROOT"/tests/images/{12-bit,rgb}.png in
    picture new.png 28 28
    local output manifest
    for output in out all.npy; do
        [[ $output == out ]] && manifest=out/manifest.jsonl || manifest=all.npy.manifest.jsonl
        patches in --videos --as-stored --levels 0:65535 -o $output
        age $manifest
        expect 0 patches in/rgb.png --full-names new.png -o $output
        contains stderr 'in/wide.mp4: its result is from release 0.1.0'
        contains stderr 'may be stale: 2;'
        expect 1 patches in --videos -o $output
        contains stderr '1 encoded, 2 already finished, 1 failed'
        contains stderr 'in/12-bit.png: its result is from release 0.1.0'
        contains $manifest '"path":"in/wide.mp4","width":112'

        patches in --videos --as-stored --levels stretch --overwrite -o $output
        age $manifest
        for _ in 1 2; do
            expect 0 patches in --videos --as-stored --levels stretch -o $output
            contains $manifest '"path":"in/wide.mp4","width":56'
        done
        contains stderr '0 encoded, 4 already finished'
        expect 2 patches in --videos --levels stretch -o $output
        contains stderr 'as_stored was true and is now false'
    done
}

run_tests "$@"
