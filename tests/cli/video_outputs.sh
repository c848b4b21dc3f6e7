#!/usr/bin/env bash
# How a video's pairs, which may span batches, become one output.
# shellcheck source=tests/cli/encoding.bash
source "$(dirname "$0")/encoding.bash"

# frames FOLDER FIRST LAST: 64 tokens a pair.
frames() {
    local i
    for ((i = $2; i <= $3; i++)); do picture "$1/$i.png" 224 224 "$i"; done
}

test_pairs_follow_one_another_in_one_array() {
    frames clip 1 20
    frames last 19 20
    picture a.png 28 28
    embed --frames clip -o clip.safetensors
    contains clip.safetensors '\"grid_thw\":[10,16,16],\"shape\":[2560,1024],\"times\":[0,1,2,3,4,5,6,7,8,9]'
    contains clip.safetensors '\"max_tokens\":240000'
    equal "$(tail -c 24 clip.safetensors | od -An -td8 | xargs)" '10 16 16'
    embed --frames last -f raw | cmp - <(head -c -24 clip.safetensors | tail -c $((256 * 1024 * 4)))
    OMP_NUM_THREADS=4 embed a.png --frames clip -f safetensors -o out
    cmp clip.safetensors out/clip.safetensors
}

test_a_pooled_video_is_one_row_beside_the_images() {
    frames clip 1 20
    picture a.png 28 28
    embed --frames clip -o rows.f32
    embed a.png --frames clip --pool mean --normalize -o all.f32
    equal "$(xargs <all.f32.paths.txt)" 'a.png clip'
    embed a.png --pool mean --normalize -f raw | cmp -n 4096 - all.f32
    { od -An -v -w4096 -tf4 rows.f32 && od -An -v -w4096 -tf4 -j4096 all.f32; } | awk '
        NR <= 2560 {for (i = 1; i <= NF; i++) sum[i] += $i; next}
        {for (i in sum) squares += sum[i] ^ 2; for (i in sum) error += ($i - sum[i] / sqrt(squares)) ^ 2}
        END {exit !(NR == 2561 && error < 1e-10)}'
}

test_a_video_that_breaks_off_leaves_nothing() {
    frames clip 1 20
    picture a.png 28 28
    truncate -s 1000 clip/20.png
    echo a.png >list
    expect 1 patches --frames clip -o clip.npy
    contains stderr 'clip: 20.png: '
    expect 1 patches --frames clip --files-from list -o out
    expect 1 patches --frames clip --files-from list -o all.jsonl --max-tokens 20
    patches a.png --max-tokens 20 | cmp - all.jsonl
    equal "$(files out) $(echo .glmvis* clip*)" 'a.png.npy manifest.jsonl .glmvis* clip'
}

# This ffmpeg holds back the last pair until the line has begun, and then fails.
test_a_line_that_breaks_off_ends_with_its_cause() {
    need jq ffmpeg ffprobe
    ffmpeg -nostdin -v error -f lavfi -i testsrc2=size=28x28:duration=3 clip.mp4
    picture a.png 28 28
    mkdir bin
    printf '#!/bin/sh\nhead -c %d /dev/zero\nuntil [ -s stdout ]; do sleep 0.02; done\n' $((4 * 28 * 28 * 3)) >bin/ffmpeg
    chmod +x bin/ffmpeg
    PATH=$PWD/bin:$PATH expect 1 patches clip.mp4 a.png
    jq -es 'length == 2 and (.[0].error | contains("damaged")) and .[0].embedding != [] and .[1].error == null' stdout
}

test_a_video_resumes_unless_its_frames_or_sampling_change() {
    frames clip 1 3
    patches --frames clip -o out
    expect 0 patches --frames clip -o out
    contains stderr 'already finished'
    expect 2 patches --frames clip -o out --fps 5
    contains stderr 'fps was 2 and is now 5'
    picture clip/2.png 224 224 7
    patches --frames clip -o out
    patches --frames clip -f npy | cmp - out/clip.npy
}

test_folders_give_their_videos_only_when_asked() {
    need ffmpeg ffprobe
    picture in/z.png 28 28
    ffmpeg -v error -f lavfi -i testsrc=size=56x56:rate=10:duration=2 in/clip.MP4
    expect 0 patches in
    equal "$(paths stdout)" in/z.png
    expect 0 patches in --videos
    equal "$(paths stdout)" 'in/clip.MP4 in/z.png'
    contains stdout '"grid_thw":[2,4,4]'
    expect 0 "$GLMVIS" info --json --min-tokens 1 --fps 4 in/clip.MP4
    contains stdout '"grid_thw":[4,4,4]'
}

run_tests "$@"
