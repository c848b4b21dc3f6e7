#!/usr/bin/env bash
# What `make install` puts in place, and the test runner's own counting.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# What is under test is installed as it is, never rebuilt.
make_target() {
    need make
    mkdir -p built && cp -n "$GLMVIS" "$BUILD"/libglmvis.{a,so.0} built
    MAKEFLAGS='' make -s -C "$ROOT" BUILD="$PWD/built" NVCC="$(grep -o '^[^ ]*nvcc' "$BUILD/found")" \
        -o all -o "$PWD/built/glmvis" "$@"
}

test_install_and_uninstall() {
    make_target install DESTDIR="$PWD/staged here" PREFIX=/opt/v
    equal "$(cd 'staged here/opt/v' && find . ! -type d -printf '%P\n' | LC_ALL=C sort | xargs)" \
        "$(echo bin/glmvis include/glmvis.h lib/libglmvis.{a,so,so.0} lib/pkgconfig/glmvis.pc \
            share/bash-completion/completions/glmvis share/man/man1/glmvis.1)"
    rm 'staged here'/opt/v/lib/libglmvis.so*
    picture a.ppm 112 112
    'staged here/opt/v/bin/glmvis' encode -m "$(stand_in)" a.ppm -o a.npy
    make_target uninstall DESTDIR="$PWD/staged here" PREFIX=/opt/v
    equal "$(find 'staged here' ! -type d)" ''
}

not_sanitized() { ! nm -u "$BUILD/libglmvis.a" | grep -c '__[at]san' >/dev/null || skip 'this build has a sanitizer'; }

test_the_example_in_the_docs_gives_the_bits_of_encode() {
    need cc c++ pkg-config
    not_sanitized
    make_target install DESTDIR=/ PREFIX="$PWD/prefix"
    export PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig
    GLMVIS_MODEL=$(stand_in)
    export GLMVIS_MODEL
    awk '/^```/ {inside = $0 == "```c" && !seen++; next} inside' "$ROOT/docs/library.md" >embed.c
    read -ra shared < <(pkg-config --cflags --libs glmvis)
    read -ra static < <(pkg-config --cflags --libs --static glmvis)
    cc -std=c99 -pedantic -Wall -Wextra -Werror embed.c "${shared[@]}" -o as-c
    c++ -xc++ -std=c++11 -pedantic -Wall -Wextra -Werror embed.c "${shared[@]}" -o as-c++
    cc embed.c "${static[@]/#-lglmvis/-l:libglmvis.a}" -o static
    readelf -d as-c >needed
    contains needed '[libglmvis.so.0]'

    picture a.ppm 112 84
    "$GLMVIS" encode a.ppm --pool mean --normalize -o expected.f32
    ./static a.ppm | cmp - expected.f32
    for program in as-c as-c++; do LD_LIBRARY_PATH=prefix/lib "./$program" a.ppm | cmp - expected.f32; done
    expect 1 ./static missing.ppm
    contains stderr 'missing.ppm: No such file'
}

test_the_libraries_export_only_the_header() {
    need nm
    grep -v '^static' "$ROOT/encoder/glmvis.h" | grep -oP '^\w.*\b\Kglmvis_\w+(?=\()' | sort >declared
    contains declared glmvis_encode
    nm -D --defined-only "$BUILD/libglmvis.so" | awk '$2 != "A" {sub(/@.*/, "", $3); print $3}' | sort | diff declared -
    nm -g --defined-only "$BUILD/libglmvis.a" | awk 'NF == 3 {print $3}' | sort | diff declared -
}

test_the_library_cannot_print_exit_or_catch_signals() {
    need nm strip
    strip --strip-unneeded "$BUILD/libglmvis.a" -o stripped.a
    nm -u stripped.a | awk '{print $2}' >imports
    contains imports pthread_join
    equal "$(grep -xE 'std(out|err)|(__)?v?printf(_chk)?|puts|perror|_?_?[eE]xit|abort|(un)?setenv|putenv|setlocale|signal|sigaction|pthread_detach' imports | xargs)" ''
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
