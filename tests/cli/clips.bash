# shellcheck shell=bash
# What the tests of clips share.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

quiet_ffmpeg() { ffmpeg -nostdin -v error -y "$@"; }

# clip FILE FRAMES RATE [OPTION...]: a test pattern in which every frame differs.
clip() {
    need ffmpeg ffprobe
    quiet_ffmpeg -f lavfi -i "testsrc2=size=${SIZE:-96x64}:rate=$3" -frames:v "$2" "${@:4}" "file:$1"
}

# The option that keeps each frame once. ffmpeg 5.1 renamed it.
every_frame() { if grep -q fps_mode < <(ffmpeg -h long 2>&1); then echo -fps_mode; else echo -vsync; fi; }

# yields CLIP "INDEX..." [OPTION...]: its patches are those of these frames, as ffmpeg extracts them from it or from $LIKE.
yields() {
    local index place=0
    rm -rf all chosen && mkdir all chosen
    quiet_ffmpeg -i "file:${LIKE:-$1}" -vf "${FILTER:-null}" "$(every_frame)" passthrough -start_number 0 all/%d.ppm
    for index in $2; do cp "all/$index.ppm" "chosen/$((place++)).ppm"; done
    "$GLMVIS" encode --stage patches -f raw "${@:3}" -- "$1" >found
    "$GLMVIS" encode --stage patches -f raw "${@:3}" --frames chosen >wanted
    cmp found wanted || fail "$1 does not give frames $2"
}

# records CLIP TEXT [OPTION...]
records() {
    expect 0 "$GLMVIS" encode --stage patches "$1" "${@:3}"
    contains stdout "$2"
}

# refused CLIP TEXT
refused() {
    expect 1 "$GLMVIS" encode --stage patches "$1" -o out.npy
    contains stderr "$1"
    contains stderr "$2"
    [[ ! -e out.npy ]] || fail "$1 left an output"
}
