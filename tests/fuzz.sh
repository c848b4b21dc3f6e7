#!/usr/bin/env bash
# Runs built fuzz harnesses: tests/fuzz.sh BUILD SECONDS [NAME]
# tests/fuzz/NAME.dict and tests/fuzz/NAME.seeds/ are used if present. What a run finds stays in the build folder.
set -euo pipefail
shopt -s nullglob

for source in tests/fuzz/*"${3:-}"*.c; do
    name=${source%.c}
    program=$1/$name
    arguments=(-max_total_time="$2" -timeout=20 -artifact_prefix="$program." "$program.corpus")
    [[ -f $name.dict ]] && arguments+=(-dict="$name.dict")
    [[ -d $name.seeds ]] && arguments+=("$name.seeds")
    mkdir -p "$program.corpus"
    if ! "$program" "${arguments[@]}" >"$program.log" 2>&1; then
        tail -n 60 "$program.log"
        echo "FAIL $source"
        exit 1
    fi
    echo "pass $source: $(grep -a '^Done' "$program.log")"
done
[[ -v program ]] || { echo "no fuzz harness matches '${3:-}'" && exit 1; }
