# shellcheck shell=bash
# What the tests of encode share. Where the tower is beside the point they stop early, on images of a few tokens.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

WEIGHTS=$(stand_in 1) || exit 2

# No weights at all.
patches() { "$GLMVIS" encode --stage patches --min-tokens 1 "$@"; }
# Through the back end, but only its first step.
embed() { "$GLMVIS" encode -m "$WEIGHTS" --stage embed --min-tokens 1 "$@"; }
tower() { "$GLMVIS" encode -m "$WEIGHTS" --min-tokens 1 "$@"; }

# pictures FOLDER COUNT: 100.png onwards, of several sizes.
pictures() {
    local i
    for ((i = 0; i < $2; i++)); do picture "$1/$((100 + i)).png" $((20 + i % 3 * 28)) $((25 + i % 2 * 30)) "$i"; done
}

# files FOLDER: all that it holds, hidden files too, on one line.
files() { find "$1" ! -type d -printf '%P\n' | LC_ALL=C sort | paste -sd ' '; }

# paths FILE: the paths of its JSON lines, on one line.
paths() { grep -ao '^{"path":"[^"]*"' "$1" | cut -d '"' -f 4 | paste -sd ' '; }

size() { stat -c %s "$1"; }

# same_results FOLDER FOLDER: the same files, manifests aside.
same_results() { diff -r -x 'manifest*.jsonl' "$1" "$2"; }

# await COMMAND...: until it succeeds.
await() {
    local tries
    for ((tries = 0; tries < 3000; tries++)); do
        "$@" && return
        sleep 0.02
    done
    fail "waited in vain for: $*"
}

need_tar() {
    need tar
    tar -cf empty.tar -T /dev/null
    if grep -q libarchive < <(patches empty.tar 2>&1 || true); then skip 'libarchive is not installed'; fi
}

# A sanitizer takes terabytes of addresses.
need_memory_limits() {
    (ulimit -v 5000000 && "$GLMVIS" --version) &>/dev/null || skip 'this build cannot run under ulimit -v'
}

# zero FILE [OFFSET [COUNT]]: as a power cut does, leaving the size and the time as they were.
zero() {
    touch -r "$1" .times
    sleep 0.02 # past the tick of the clock that files get their times from
    head -c "${3:-$(($(size "$1") - ${2:-0}))}" /dev/zero | dd of="$1" oflag=seek_bytes seek="${2:-0}" conv=notrunc status=none
    touch -r .times "$1"
    rm .times
}
