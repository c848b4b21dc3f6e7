# shellcheck shell=bash
# The harness of the command-line tests. A test file sources it, defines functions named test_NAME and ends with
# `run_tests "$@"`, which prints "pass NAME", "FAIL NAME" or "skip NAME" for each (or for those that contain $1).
#
# A test runs in an empty folder of its own, and fails at the first command that fails. $GLMVIS is the program, $BUILD
# the build folder, $ROOT the source tree, and $COMMON a folder that the file's tests share.

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
BUILD=$(realpath "${BUILD:-$ROOT/build}")
GLMVIS=$(realpath "${GLMVIS:-$BUILD/glmvis}")
COMMON=$(mktemp -d)
trap 'rm -rf "$COMMON"' EXIT

# The user's weights, token and caches stay out of the tests.
unset GLMVIS_MODEL HF_TOKEN HF_HUB_CACHE HUGGINGFACE_HUB_CACHE XDG_CACHE_HOME
export HF_HOME=$COMMON/hf HF_ENDPOINT=http://127.0.0.1:9

SKIPPED=77

fail() {
    echo "$*"
    exit 1
}

skip() {
    echo "$*"
    exit "$SKIPPED"
}

# need PROGRAM...: skips the test unless they are all installed.
need() {
    local program
    for program; do command -v "$program" >/dev/null || skip "$program is not installed"; done
}

# expect STATUS COMMAND...: runs it with its output in the files `stdout` and `stderr`, and checks its exit status.
expect() {
    local wanted=$1 status=0
    shift
    "$@" >stdout 2>stderr || status=$?
    [[ $status == "$wanted" ]] || fail "status $status, not $wanted, from: $*"$'\n'"$(tail -n 20 stderr)"
}

# contains FILE TEXT, and lacks FILE TEXT: the text is taken literally.
contains() { grep -qaF -- "$2" "$1" || fail "$1 lacks '$2':"$'\n'"$(head -c 1000 "$1")"; }
lacks() { [[ -e $1 && $(grep -caF -- "$2" "$1") == 0 ]] || fail "$1 is missing or has '$2'"; }

# equal FOUND EXPECTED
equal() { [[ $1 == "$2" ]] || fail "found '$1', expected '$2'"; }

# stand_in [DEPTH [SEED]]: prints the path of stand-in weights, which are written once for each build of the program.
# shellcheck disable=SC2120 # the arguments are optional
stand_in() {
    local folder=$BUILD/tests/stand-in-${1:-1}-${2:-0}
    mkdir -p "$BUILD/tests"
    (
        flock 9
        [[ $folder.made -nt $GLMVIS ]] && exit
        rm -rf "$folder"
        "$GLMVIS" synth "$folder" --depth "${1:-1}" --seed "${2:-0}" >&2 && touch "$folder.made"
    ) 9>"$folder.lock" && echo "$folder"
}

# picture FILE WIDTH HEIGHT [SEED]: writes a PPM image that differs from seed to seed, whatever the file's name.
picture() {
    mkdir -p "$(dirname -- "$1")"
    {
        printf 'P6\n%d %d\n255\n' "$2" "$3"
        head -c $(($2 * $3 * 3)) < <(seq -s '~' "$((${4:-0} * 7919))" 37 9999999999 2>/dev/null || true)
    } >"$1"
}

run_tests() {
    local name status failed=0
    for name in $(compgen -A function test_); do
        [[ $name == *"${1:-}"* ]] || continue
        mkdir "$COMMON/$name"
        (
            set -eEuo pipefail
            trap 'echo "line $LINENO: status $? from: $BASH_COMMAND" >&2' ERR
            cd "$COMMON/$name"
            "$name"
        ) >"$COMMON/log" 2>&1 </dev/null
        status=$?
        ((status == 0)) || sed 's/^/  /' "$COMMON/log"
        case $status in
        0) echo "pass ${name#test_}" ;;
        "$SKIPPED") echo "skip ${name#test_}" ;;
        *) echo "FAIL ${name#test_}" && failed=1 ;;
        esac
        rm -rf "${COMMON:?}/$name"
    done
    return "$failed"
}
