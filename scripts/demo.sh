#!/usr/bin/env bash
# Encodes the sample image and checks the results, with the real weights if they are here or can be had: scripts/demo.sh BUILD
set -euo pipefail
build=$1
glmvis=$build/glmvis
image=docs/sample.jpg

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

model=()
if [[ -z ${GLMVIS_MODEL:-} ]] && ! "$glmvis" info >/dev/null 2>&1 && ! show "$glmvis" pull; then
    echo
    echo "The real weights could not be downloaded, for the reason above, so this demo uses STAND-IN weights."
    echo "They are random: the run is real, but its numbers mean nothing. Run \`$glmvis pull\` when you can."
    [[ $build/stand-in/model.safetensors -nt $glmvis ]] || show "$glmvis" synth "$build/stand-in"
    model=(-m "$build/stand-in")
fi

show "$glmvis" encode "${model[@]}" "$image" -o "$build/sample.npy"
show "$glmvis" view "${model[@]}" "$image" -o "$build/sample-map.png"
echo
echo "The embedding of $image is in $build/sample.npy, and a picture of it in $build/sample-map.png."
show "$glmvis" check "${model[@]}"
