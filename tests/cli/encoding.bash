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
