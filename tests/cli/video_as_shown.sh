#!/usr/bin/env bash
# A clip is taken as a player shows it: its shape, its colours, its times, and in spite of a little damage.
# shellcheck source=tests/cli/clips.bash
source "$(dirname "$0")/clips.bash"

# differs_by A B: the mean difference of two inputs' patches, in levels.
differs_by() {
    paste <("$GLMVIS" encode --stage patches -f raw "$1" | od -An -v -w4 -tf4) \
        <("$GLMVIS" encode --stage patches -f raw "$2" "${@:3}" | od -An -v -w4 -tf4) |
        awk 'NF != 2 {sum = 1e9} {sum += $1 > $2 ? $1 - $2 : $2 - $1} END {printf "%d\n", sum / NR * 0.27 * 255}'
}

# overwrite FILE OFFSET BYTES
overwrite() { printf '%b' "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; }
offset_of() { LC_ALL=C grep -m 1 -obUaP "$2" "$1" | LC_ALL=C sed -n '1s/:.*//p'; }
packet_offset() { ffprobe -v quiet -select_streams v -show_entries packet=pos -of default=nw=1:nk=1 "$1" | sed -n "$2p"; }

test_pixels_that_are_not_square_are_stretched() {
    SIZE=224x112 clip wide.mp4 10 10 -qp 0
    quiet_ffmpeg -i wide.mp4 -vf scale=168:112,setsar=4/3 -qp 0 squeezed.mp4
    records squeezed.mp4 '"width":224,"height":112'
    (($(differs_by wide.mp4 squeezed.mp4) < 5))
    yields squeezed.mp4 "0 5" --as-stored
    quiet_ffmpeg -display_rotation 90 -i squeezed.mp4 -c copy turned.mov 2>/dev/null ||
        quiet_ffmpeg -i squeezed.mp4 -c copy -metadata:s:v rotate=90 turned.mov
    records turned.mov '"width":112,"height":224'
}

# ffmpeg writes a clean aperture, of the whole frame, for uncompressed video.
test_quicktimes_crop_is_applied() {
    clip whole.mov 10 10 -c:v rawvideo -pix_fmt uyvy422
    cp whole.mov a.mov
    overwrite a.mov $(($(offset_of a.mov clap) + 4)) '\0\0\0\x33\0\0\0\1\0\0\0\x28\0\0\0\1\xff\xff\xff\xf5\0\0\0\2\0\0\0\3\0\0\0\1'
    LIKE=whole.mov FILTER=format=rgb24,crop=51:40:17:15 yields a.mov "0 5"
    LIKE=whole.mov yields a.mov "0 5" --as-stored
}

# The crop takes the place of the stated shape and of the unit that follows it.
test_matroskas_crop_is_applied() {
    clip whole.mkv 10 10 -c:v ffv1 -vf setsar=2 -write_crc32 0
    cp whole.mkv a.mkv
    overwrite a.mkv "$(offset_of a.mkv '\x54\xb0\x81')" '\x54\xcc\x81\x06\x54\xaa\x81\x0a'
    LIKE=whole.mkv FILTER=format=rgb24,crop=90:54:6:0 yields a.mkv "0 5"
}

# The levels of BT.2408's table: black, an 18% gray card and the white of paper, then the peak.
test_hdr_is_tone_mapped() {
    need ffmpeg ffprobe
    local name transfer signal level
    while read -r transfer signal level; do
        name=$transfer-$signal.mkv
        quiet_ffmpeg -f lavfi -i "nullsrc=112x112:d=0.2,format=yuv420p10,geq=64+876*$signal:512:512,setparams=\
range=tv:color_primaries=bt2020:color_trc=$transfer:colorspace=bt2020nc" -c:v ffv1 \
            -color_trc "$transfer" -color_primaries bt2020 -colorspace bt2020nc "$name"
        { printf 'P5 112 112 255\n' && head -c 12544 /dev/zero | tr '\0' "\\$(printf %o "$level")"; } >gray.pgm
        (($(differs_by gray.pgm "$name") < 2)) || fail "$name is $(differs_by gray.pgm "$name") levels from $level"
    done <<'END'
arib-std-b67 0 0
arib-std-b67 0.38 108
arib-std-b67 0.75 228
arib-std-b67 1 255
smpte2084 0.38 108
smpte2084 0.58 228
END
    FILTER=format=rgb24 yields smpte2084-0.58.mkv "0 0" --as-stored
}

# Frames at 0 to 0.9, and at 2.3, 3 and 5.9 seconds.
test_a_variable_rate_is_sampled_by_time() {
    need ffmpeg
    local file
    for file in a.mp4 a.mkv a.avi; do
        clip $file 13 10 -vf 'select=lt(n\,10)+eq(n\,23)+eq(n\,30)+eq(n\,59)' "$(every_frame)" passthrough -c:v mpeg4
        yields $file "0 5 9 9 9 10 11 11 11 11 11 11"
        records $file '"times":[0,0.9,2,3,4,5]'
    done
    yields a.mkv "0 9 11 11" --max-frames 4
    records a.mkv '"as_stored":true' --as-stored
    yields a.mkv "0 4 8 12" --max-frames 4 --as-stored
}

test_a_capture_begins_at_its_first_key_frame() {
    local codec
    for codec in libx264 mpeg2video mpeg4; do
        clip whole.ts 100 25 -c:v $codec -g 25 -sc_threshold 1000000000 -x264-params scenecut=0 -bf 0 -flags -global_header
        tail -c +$(($(packet_offset whole.ts 10) + 1)) whole.ts >a.ts
        LIKE=whole.ts yields a.ts "25 38 50 63 75 88"
        records a.ts '"times":[0,1,2]'
        lacks stdout damage
    done
}

test_joined_recordings_follow_each_other() {
    local kind offset
    for kind in ts mpg; do
        for offset in 0 500; do
            clip 1.$kind 50 25 -c:v mpeg2video
            clip 2.$kind 50 25 -c:v mpeg2video -vf negate -output_ts_offset $offset
            cat 1.$kind 2.$kind >a.$kind
            yields a.$kind "0 13 25 38 50 63 75 88"
            records a.$kind '"times":[0,1,2,3]'
            lacks stdout damage
        done
    done
}

test_joined_recordings_are_never_read_in_part() {
    local kind
    for kind in mp4 flv wmv y4m; do
        clip 1.$kind 50 25
        cat 1.$kind 1.$kind >a.$kind
        refused a.$kind 'joins recordings'
    done
    clip 1.mpg 50 25
    clip 2.mpg 50 25 -c:v libx264
    cat 1.mpg 2.mpg >a.mpg
    refused a.mpg 'joins recordings'
    clip 1.ts 100 25 -c:v libx265 -x265-params log-level=0
    clip 2.ts 100 25 -c:v libx264
    cat 1.ts 2.ts >a.ts
    refused a.ts 'the video' # the cause depends on ffmpeg's version
    clip 1.ts 50 25
    clip 2.ts 150 25 -streamid 0:600
    cat 1.ts 2.ts >a.ts
    refused a.ts 'joins recordings'
    quiet_ffmpeg -i 1.ts -i 2.ts -f lavfi -i sine=d=9 -map 0 -map 1 -map 2 -c:v copy beside.ts
    LIKE=1.ts yields beside.ts "0 13 25 38"
}

test_fragments_may_repeat_their_header_but_not_their_times() {
    local frames
    for frames in 20 75; do
        clip 1.mp4 $frames 25 -g 25 -movflags frag_keyframe+empty_moov
        cat 1.mp4 1.mp4 >a.mp4
        refused a.mp4 'joins recordings'
    done
    clip whole.mp4 100 25 -g 25 -bf 0
    quiet_ffmpeg -i whole.mp4 -c copy -hls_time 1 -hls_segment_type fmp4 -hls_segment_filename %d.m4s list.m3u8
    cat init.mp4 {0,1}.m4s init.mp4 {2,3}.m4s >a.mp4
    LIKE=whole.mp4 yields a.mp4 "0 13 25 38 50 63 75 88"
}

test_frames_between_a_join_and_a_key_frame_are_broken() {
    clip 1.ts 50 25 -c:v mpeg2video -g 25
    clip long.ts 500 25 -c:v mpeg2video -g 25
    clip 2.ts 50 25 -c:v mpeg2video -g 25 -sc_threshold 1000000000 -vf negate
    tail -c +$(($(packet_offset 2.ts 24) + 1)) 2.ts >rest.ts
    cat 1.ts rest.ts >a.ts
    refused a.ts 'starts between key frames'
    cat long.ts rest.ts >a.ts
    records a.ts '2 of its 527 frames are broken'
}

test_a_cut_y4m_is_found_in_any_colour_space() {
    local pixels
    for pixels in yuv420p yuv411p yuv422p yuv444p yuva444p gray gray16 yuv420p10 yuv444p12; do
        SIZE=98x66 clip whole.y4m 4 2 -pix_fmt $pixels -strict -1
        records whole.y4m '"grid_thw":[2,'
        head -c -1 whole.y4m >cut.y4m
        refused cut.y4m 'cut short'
    done
}

test_a_cut_within_the_sound_is_found() {
    need ffmpeg ffprobe
    local kind place
    for kind in mp4 flv ogv; do
        quiet_ffmpeg -f lavfi -i testsrc2=96x64:d=4 -f lavfi -i sine=d=4 -g 25 -movflags frag_keyframe+empty_moov whole.$kind
        records whole.$kind '"grid_thw":[4,'
        place=$(ffprobe -v quiet -select_streams a -show_entries packet=pos -of default=nw=1:nk=1 whole.$kind | sed -n 100p)
        head -c $((place + 20)) whole.$kind >cut.$kind
        refused cut.$kind 'cut short'
    done
}

# Without its length, a frame's data cannot be found.
break_frames() {
    local frame
    for frame in "${@:2}"; do overwrite "$1" "$(packet_offset whole.mp4 $((frame + 1)))" '\x7f\xff\xff\xff'; done
}

test_one_broken_frame_in_a_hundred_is_reported_and_recorded() {
    clip whole.mp4 200 25 -g 1
    cp whole.mp4 a.mp4
    break_frames a.mp4 7 50
    LIKE=whole.mp4 yields a.mp4 "0 13 25 38 49 63 75 88 100 113 125 138 150 163 175 188"
    records a.mp4 '"damage":"2 of its 200 frames are broken"}'
    contains stderr 'a.mp4: encoded in spite of damage: 2 of its 200'
    "$GLMVIS" encode --stage patches a.mp4 -o out
    contains out/manifest.jsonl '"damage":"2 of'
    # With the first of these names, the damage takes the header past its padding.
    local length name
    for length in 1 100; do
        name=$(printf "%0240d/%0240d/%0${length}d" 0 0 0).mp4
        mkdir -p "$(dirname "$name")" && cp a.mp4 "$name"
        "$GLMVIS" encode --stage patches "$name" -o a.safetensors
        contains a.safetensors '2 of its 200'
        "$GLMVIS" compare a.safetensors out/a.mp4.npy
    done
    break_frames a.mp4 120
    refused a.mp4 '3 of its 200 frames are broken'
}

test_a_broken_frame_is_told_from_a_cut() {
    clip whole.ts 150 25 -c:v mpeg2video -q 1 -g 50
    cp whole.ts a.ts
    overwrite a.ts $(($(packet_offset a.ts 140) + 188 + 20)) "$(printf '\\0%.0s' {1..100})"
    records a.ts '"damage":"1 of its 150'
    head -c $(($(packet_offset whole.ts 140) + 2 * 188)) whole.ts >cut.ts
    refused cut.ts 'cut short'
    local kind
    for kind in avi flv wmv; do
        clip whole.$kind 150 25
        head -c $(($(packet_offset whole.$kind 140) + 100)) whole.$kind >cut.$kind
        refused cut.$kind 'cut short'
    done
    for kind in avi asf; do
        quiet_ffmpeg -i whole.avi -f $kind - >piped.$kind
        records piped.$kind '"times":[0,1,2,3,4,5]'
    done
}

test_a_clip_is_told_by_its_content() {
    clip a.wmv 30 30
    cp a.wmv a.asf
    cp a.wmv unnamed
    yields a.asf "0 15"
    LIKE=a.wmv yields unnamed "0 15"
    "$GLMVIS" encode --stage patches -f raw - < <(cat a.wmv) | cmp - wanted
    clip a.mp4 30 30
    yields a.mp4 "0 15"
    need tar
    tar -cf a.tar a.mp4
    "$GLMVIS" encode --stage patches a.tar --videos -o out
    tail -c +129 out/a.mp4.npy | cmp - wanted
}

run_tests "$@"
