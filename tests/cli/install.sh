#!/usr/bin/env bash
# What `make install` puts in place, and the test runner's own counting.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# The program under test is installed as it is, never rebuilt.
make_target() {
    need make
    mkdir -p built && cp -n "$GLMVIS" built/glmvis
    MAKEFLAGS='' make -s -C "$ROOT" BUILD="$PWD/built" NVCC= -o "$PWD/built/glmvis" "$@"
}

test_install_and_uninstall() {
    make_target install DESTDIR="$PWD/staged here" PREFIX=/opt/v
    equal "$(cd 'staged here/opt/v' && find . -type f | sort | xargs)" \
        './bin/glmvis ./share/bash-completion/completions/glmvis ./share/man/man1/glmvis.1'
    picture a.ppm 112 112
    'staged here/opt/v/bin/glmvis' encode -m "$(stand_in)" a.ppm -o a.npy
    make_target uninstall DESTDIR="$PWD/staged here" PREFIX=/opt/v
    equal "$(find 'staged here' -type f)" ''
}

test_manual_has_every_option() {
    need mandoc
    "$ROOT/scripts/manual.sh" "$GLMVIS" >glmvis.1
    mandoc -T lint -W warning glmvis.1
    mandoc -T ascii glmvis.1 | sed 's/.\x08//g' >manual
    for command in encode compare info view pull synth; do
        contains manual "glmvis $command [options]"
        for name in $("$GLMVIS" "$command" --help | grep -oE -- '--[a-z-]+'); do contains manual "$name"; done
    done
}

# completes EXPECTED WORD...
completes() {
    COMP_WORDS=("$GLMVIS" "${@:2}")
    COMP_CWORD=$(($# - 1))
    _glmvis "$GLMVIS" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    equal "${COMPREPLY[*]}" "$1"
}

test_completion() {
    # shellcheck source=scripts/completion.bash
    source "$ROOT/scripts/completion.bash"
    completes encode en
    completes '--max-tokens' view --max-t
    completes 'auto cpu cuda cuda:' encode --device ''
    completes safetensors encode -f s
    completes 'f32 f16' encode --dtype = f
    completes '' encode -o ''
    completes '' encode -q pho
}

test_runner_counts_crashes_and_silence() {
    mkdir -p tests/cli build
    cp "$ROOT/tests/run.sh" tests
    echo 'echo pass one; echo skip two' >tests/cli/good.sh
    echo 'echo FAIL three; exit 1' >tests/cli/bad.sh
    echo 'echo pass four; kill -KILL $$' >tests/cli/crash.sh
    touch tests/cli/silent.sh tests/test_unbuilt.c tests/test_gpu.cu
    expect 1 tests/run.sh build
    equal "$(tail -n 1 stdout)" '2 passed, 4 failed, 2 skipped'
    expect 0 tests/run.sh build good
    expect 1 tests/run.sh build no-such-test
}

run_tests "$@"
