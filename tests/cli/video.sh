#!/usr/bin/env bash
# Clips and folders of frames. tests/test_preprocessing.c holds folders to transformers' patches; here, clips are held
# to folders of the frames that they should yield.
# shellcheck source=tests/cli/clips.bash
source "$(dirname "$0")/clips.bash"

test_two_frames_a_second_with_grid_and_times() {
    clip a.mp4 90 30
    yields a.mp4 "0 15 30 45 60 75"
    expect 0 "$GLMVIS" encode --stage patches a.mp4
    contains stdout '"grid_thw":[3,6,8]'
    contains stdout '"times":[0,1,2]'
}

test_fps_max_frames_and_budget() {
    clip a.mp4 90 30
    yields a.mp4 "0 30 60 60" --fps 1
    yields a.mp4 "0 29 59 89" --max-frames 4 --max-tokens 8
    expect 1 "$GLMVIS" encode --stage patches a.mp4 --max-tokens 2
    contains stderr "at least 3 tokens"
}

test_an_odd_count_repeats_the_last_frame() {
    clip a.mp4 65 25
    yields a.mp4 "0 9 19 28 38 38"
}

test_a_single_frame_and_a_short_clip_give_the_first() {
    clip one.mp4 1 30
    clip short.mp4 9 30
    yields one.mp4 "0 0"
    yields short.mp4 "0 0"
}

test_a_rotated_clip_is_upright() {
    clip a.mp4 30 30
    local angle
    for angle in 180 270 90; do
        quiet_ffmpeg -display_rotation "$angle" -i a.mp4 -c copy turned.mov 2>/dev/null ||
            quiet_ffmpeg -i a.mp4 -c copy -metadata:s:v "rotate=$angle" turned.mov
        yields turned.mov "0 15"
    done
    expect 0 "$GLMVIS" encode --stage patches turned.mov
    contains stdout '"width":64,"height":96'
}

test_the_container_does_not_matter() {
    clip a.mp4 100 30000/1001 -c:v mpeg4 -bf 2
    local kind
    for kind in mp4 mkv ts avi; do
        quiet_ffmpeg -i a.mp4 -c copy -bsf:v dump_extra "b.$kind"
        yields "b.$kind" "0 15 30 45 60 75"
    done
}

test_frames_that_an_edit_hides_do_not_count() {
    clip a.mp4 90 30
    quiet_ffmpeg -ss 1 -i a.mp4 -c copy trimmed.mp4
    yields trimmed.mp4 "0 15 30 45"
}

test_a_change_of_size_keeps_the_count() {
    clip 1.ts 30 30 -vf 'geq=16+N*6:128:128' -c:v mpeg4 -q 1
    SIZE=128x96 clip 2.ts 30 30 -vf 'geq=220-N*6:128:128' -c:v mpeg4 -q 1
    printf 'file %s\n' 1.ts 2.ts >list
    quiet_ffmpeg -f concat -i list -c copy a.mkv
    FILTER=scale=96:64,format=yuv420p yields a.mkv "0 15 30 45"
}

test_the_most_frames_fit_ffmpeg() {
    SIZE=16x16 clip a.mkv 4200 2 -c:v ffv1
    "$GLMVIS" encode --stage patches -f raw a.mkv --max-frames 4096 | wc -c >size
    equal "$(<size)" $((2048 * 4 * 1176 * 4))
    expect 2 "$GLMVIS" encode --stage patches a.mkv --max-frames 4097
    contains stderr 4096
}

test_any_name_is_only_a_name() {
    local name="-i concat:a %d'; \$(touch ran).mp4"
    clip "$name" 30 30
    yields "$name" "0 15"
    [[ ! -e ran ]]
}

test_a_playlist_is_not_followed() {
    clip a.mp4 30 30
    printf 'ffconcat version 1.0\nfile a.mp4\n' >list.mp4
    refused list.mp4 "not a video in a format"
}

test_cut_and_damaged_clips_are_refused() {
    local file
    clip index-last.mp4 90 30
    clip index-first.mp4 90 30 -movflags faststart
    clip a.mkv 90 30
    cp index-first.mp4 hole.mp4
    dd if=/dev/zero of=hole.mp4 bs=1 count=2000 seek=$(($(stat -c %s hole.mp4) / 2)) conv=notrunc status=none
    refused hole.mp4 damaged
    for file in index-last.mp4 index-first.mp4 a.mkv; do
        truncate -s $(($(stat -c %s "$file") * 2 / 3)) "$file"
        refused "$file" "cut short"
    done
    quiet_ffmpeg -f lavfi -i sine=duration=1 sound.mp4
    refused sound.mp4 "no video frames"
}

test_a_download_that_ends_in_zeros_is_refused() {
    local file size
    for file in a.avi a.flv a.wmv; do
        clip "$file" 120 30
        size=$(stat -c %s "$file")
        cp "$file" "padded-$file"
        truncate -s +8192 "padded-$file"
        expect 0 "$GLMVIS" encode --stage patches "padded-$file" -o padded.npy
        truncate -s $((size / 2)) "$file"
        truncate -s "$size" "$file"
        refused "$file" "ends in zeros"
    done
}

test_missing_ffmpeg_is_named() {
    echo clip >a.mp4
    expect 1 env PATH=/nonexistent "$GLMVIS" encode --stage patches a.mp4
    contains stderr "install the package ffmpeg"
}

test_folders_take_videos_only_when_asked() {
    picture in/a.ppm 30 30
    clip in/b.MP4 30 30
    expect 0 "$GLMVIS" encode --stage patches in -o out
    [[ -e out/a.ppm.npy && ! -e out/b.MP4.npy ]]
    expect 0 "$GLMVIS" encode --stage patches in -o out --videos
    [[ -e out/b.MP4.npy ]]
}

test_a_bad_frame_is_named() {
    picture frames/1.ppm 30 30
    picture frames/2.ppm 30 31
    expect 1 "$GLMVIS" encode --stage patches --frames frames
    contains stderr "2.ppm: it is 30 x 31"
    truncate -s 100 frames/1.ppm
    expect 1 "$GLMVIS" encode --stage patches --frames frames
    contains stderr "1.ppm: the PNM file is cut short"
}

test_pairs_do_not_see_each_other() {
    local model index
    model=$(stand_in 1)
    for index in 1 2 3 4; do picture "both/$index.ppm" 112 112 "$index"; done
    mkdir first second swapped
    cp both/[12].ppm first && cp both/[34].ppm second
    cp both/1.ppm swapped/2.ppm && cp both/2.ppm swapped/1.ppm
    for index in both first second swapped; do "$GLMVIS" encode -m "$model" --frames "$index" -o "$index.f32"; done
    cat first.f32 second.f32 | cmp - both.f32
    expect 1 cmp first.f32 swapped.f32
}

run_tests "$@"
