#!/usr/bin/env bash
# Measures the table of docs/folders.md: what a run costs apart from the tower.
#     scripts/measure-stores.sh WORK_FOLDER THOUSANDS_OF_INPUTS [SOURCE_TREE...]
# Each tree, by default this one, is built with a tower that returns at once. Several trees take turns, ROUNDS times.
# A line gives the processor seconds (user and system) of four runs, and their highest resident memory.
# WORK_FOLDER needs 7 GB and a million inodes for each million inputs. It needs GNU time.
set -euo pipefail

(($# >= 2)) || { sed -n '3s/# */usage: /p' "$0" >&2 && exit 2; }
scripts=$(realpath "$(dirname "$0")")
mkdir -p "$1"
work=$(realpath "$1")
thousands=$2
trees=("${@:3}")
((${#trees[@]})) || trees=("$scripts/..")

for i in "${!trees[@]}"; do
    cc -c -O2 -I"${trees[i]}" "$scripts/idle_tower.c" -o "$work/idle-$i.o"
    make -s -C "${trees[i]}" NVCC= BUILD="$work/build-$i" LDFLAGS="-Wl,--wrap=tower_encode $work/idle-$i.o"
done
cd "$work"
[[ -d weights ]] || build-0/glmvis synth weights --depth 1

# One-token images, in folders of 1,000 that are hard links to the first.
inputs=in-$thousands
if [[ ! -d $inputs ]]; then
    mkdir -p "$inputs/0"
    for name in {000..999}; do { printf 'P6 28 28 255\n' && head -c 2352 /dev/urandom; } >"$inputs/0/$name.ppm"; done
    for ((folder = 1; folder < thousands; folder++)); do cp -al "$inputs/0" "$inputs/$folder"; done
fi

# measure PROGRAM OUTPUT: prints the seconds and the kilobytes.
measure() {
    sync
    env time -f '%U %S %M' -o usage "$1" encode -m weights --stage embed --pool mean --dtype f16 --min-tokens 1 \
        "$inputs" -o "$2" 2>log || { cat log >&2 && return 1; }
    awk '{print $1 + $2, $3}' usage
}

echo '| Tree | Inputs | Into a folder | Again, all finished | Into a matrix | Again, all finished | Memory |'
for ((round = 0; round < ${ROUNDS:-1}; round++)); do
    for i in "${!trees[@]}"; do
        rm -rf out && mkdir out
        for output in out/folder out/folder out/all.npy out/all.npy; do measure "build-$i/glmvis" "$output"; done |
            awk -v tree="${trees[i]}" -v count="$((thousands * 1000))" '
                {times = times sprintf(" %.1f s |", $1); if ($2 > most) most = $2}
                END {printf "| %s | %d |%s %.0f MB |\n", tree, count, times, most * 1024 / 1e6}'
    done
done
rm -rf out
