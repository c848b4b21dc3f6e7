#!/usr/bin/env bash
# Runs the tests of a build folder, and counts them: tests/run.sh [BUILD [NAME...]]
# With names, it runs only the test files whose paths contain one. It builds nothing.
set -uo pipefail
shopt -s nullglob

root=$(realpath "$(dirname "$0")/..")
BUILD=$(realpath -e "${1:-$root/build}") || exit 2
export BUILD GLMVIS=$BUILD/glmvis
names=("${@:2}")
cd "$root" || exit 2

results=$(mktemp)
output=$(mktemp)
trap 'rm -f "$results" "$output"' EXIT
trap 'exit 130' INT

run_file() {
    local program=$BUILD/${1%.*} command status
    if [[ $1 == *.cu && ! -e $program ]]; then
        printf '  this build has no CUDA\nskip %s\n' "$1"
        return
    fi
    command=("$program")
    [[ $1 == *.sh ]] && command=(bash "$1")
    timeout --foreground -k 10 "${TEST_SECONDS:-900}" "${command[@]}" </dev/null 2>&1 | tee "$output"
    status=${PIPESTATUS[0]}

    # A crash, a hang, a sanitizer's report or silence must count as well.
    if ((status == 1)) && grep -qa '^FAIL ' "$output"; then return; fi
    if ((status == 0)) && grep -qaE '^(pass|FAIL|skip) ' "$output"; then return; fi
    printf '\n  it ended with status %d, and did not report all of its tests\nFAIL %s\n' "$status" "$1"
}

chosen() {
    local name
    for name in "${names[@]:-}"; do [[ $1 == *"$name"* ]] && return; done
    return 1
}

for file in tests/test_*.c tests/test_*.cu tests/cli/*.sh; do
    if [[ $file == */harness.sh ]] || ! chosen "$file"; then continue; fi
    echo "== $file"
    run_file "$file" | tee -a "$results"
done

count() { grep -ca "^$1 " "$results"; }
echo
grep -a '^FAIL ' "$results"
echo "$(count pass) passed, $(count FAIL) failed, $(count skip) skipped"
[[ -s $results && $(count FAIL) == 0 ]]
