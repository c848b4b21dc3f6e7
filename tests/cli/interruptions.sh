#!/usr/bin/env bash
# A run that is killed, interrupted or out of room ends, when run again, as one that never stopped.
# shellcheck source=tests/cli/encoding.bash
source "$(dirname "$0")/encoding.bash"

# many_pictures COUNT: copies of a few, which is quicker than making each.
many_pictures() {
    pictures few 7
    mkdir in
    local i copies
    for i in {0..6}; do
        mapfile -t copies < <(seq -f in/%g.png "$i" 7 "$1")
        tee "${copies[@]}" <"few/10$i.png" >/dev/null
    done
}

lines() { if [[ -e $1 ]]; then wc -l <"$1"; else echo 0; fi; }

# signal_at SIGNAL MANIFEST LINES ARGUMENT...: encodes, sends the signal once the manifest is that long, and prints the
# exit status. The moments follow the run's progress, so they fall within it on a machine of any speed.
signal_at() {
    local status=0
    "$GLMVIS" encode --min-tokens 1 "${@:4}" >stdout 2>stderr &
    while (($(lines "$2") < $3)) && kill -0 $! 2>/dev/null; do :; done
    kill "-$1" $! 2>/dev/null || true
    wait $! 2>/dev/null || status=$?
    echo "$status"
}

# kill_20_times MANIFEST ARGUMENT...
kill_20_times() {
    local round kills=0
    RANDOM=1
    for ((round = 0; round < 20; round++)); do
        [[ $(signal_at KILL "$1" $(($(lines "$1") + RANDOM % 12)) "${@:2}") != 137 ]] || kills=$((kills + 1))
        # What is in sight is whole.
        [[ ! -d out ]] || [[ $(diff -rq -x '.*' -x manifest.jsonl whole out | grep -vc '^Only in whole' || true) == 0 ]]
    done
    ((kills >= 2)) || fail "only $kills runs were killed"
    "$GLMVIS" encode --min-tokens 1 "${@:2}" 2>stderr
    lacks stderr ' 0 already finished'
}

test_a_folder_survives_sigkill() {
    many_pictures 1000
    patches in -o whole
    kill_20_times out/manifest.jsonl --stage patches in -o out
    same_results whole out
}

test_a_matrix_survives_sigkill() {
    many_pictures 3000
    embed --pool mean in -o whole.npy
    kill_20_times all.npy.manifest.jsonl -m "$WEIGHTS" --stage embed --pool mean in -o all.npy
    cmp whole.npy all.npy
    cmp whole.npy.paths.txt all.npy.paths.txt
    equal "$(find . -name '.?*')" ''
}

test_ctrl_c_keeps_what_is_done() {
    pictures in 5
    mkfifo list
    exec 3<>list
    printf '%s\n' in/* >&3
    equal "$(signal_at INT out/manifest.jsonl 6 --stage patches --files-from list -o out)" 130
    contains stderr 'the same command goes on'
    equal "$(files out)" "$(echo in/10{0..4}.png.npy) manifest.jsonl"

    printf '%s\n' in/* >&3
    equal "$(signal_at TERM all.npy.manifest.jsonl 6 -m "$WEIGHTS" --stage embed --pool mean --files-from list -o all.npy)" 143
    [[ ! -e all.npy ]]
    printf '%s\n' in/* | embed --pool mean --files-from - -o all.npy 2>stderr
    contains stderr '0 encoded, 5 already finished'
}

test_ctrl_c_gives_back_the_room_that_a_matrix_took_ahead() {
    picture a.png 300 300
    picture b.png 300 300 1
    patches a.png b.png -o whole.npy
    mkfifo list
    exec 3<>list
    printf '%s\n' a.png b.png >&3
    equal "$(signal_at INT all.npy.manifest.jsonl 3 --stage patches --files-from list -o all.npy)" 130
    equal "$(size .all.npy.rows)" "$(size whole.npy)"
}

test_an_interrupted_overwrite_says_how_to_go_on() {
    pictures in 5
    patches in -o out --full-names
    patches in -o all.npy
    cp all.npy before.npy
    mkfifo list
    exec 3<>list
    local again=(--stage patches --dtype f16 --overwrite)
    printf '%s\n' in/10{0,1}.png >&3
    "$GLMVIS" encode --min-tokens 1 "${again[@]}" --files-from - -o out <list >answers 2>stderr &
    await grep -q 101.png answers
    kill $!
    wait $! || true
    contains stderr 'would start over, and without --overwrite'
    expect 0 patches in -o out --full-names --dtype f16
    contains stderr '3 encoded, 2 already finished'

    printf '%s\n' in/10{0,1}.png >&3
    equal "$(signal_at TERM .all.npy.new.manifest.jsonl 3 "${again[@]}" --files-from list -o all.npy)" 143
    contains stderr 'the same command goes on'
    cmp all.npy before.npy
    expect 0 patches in -o all.npy --dtype f16 --overwrite
    contains stderr '3 encoded, 2 already finished'
}

# At each call that changes a file in turn.
test_a_matrix_loads_with_its_rows_wherever_a_run_is_killed() {
    pictures in 2
    picture new/a.png 28 28 7
    local format calls status
    for format in npy safetensors f32; do
        mkdir "first-$format"
        patches in -o "first-$format/all.$format"
        patches in new -o "whole.$format"
        for ((calls = 0, status = 137; status == 137; calls++)); do
            rm -rf out && cp -r "first-$format" out
            status=0
            "$BUILD/tests/tools/faulty" kill "$calls" --stage patches --min-tokens 1 new -o "out/all.$format" || status=$?
            cp "out/all.$format" "out/all.$format.manifest.jsonl" .
            "$GLMVIS" compare --bitwise "first-$format/all.$format" "all.$format" ||
                "$GLMVIS" compare --bitwise "whole.$format" "all.$format"
            patches new -o "out/all.$format"
            cmp "whole.$format" "out/all.$format"
            cmp "whole.$format.paths.txt" "out/all.$format.paths.txt"
        done
        ((calls > 10))
    done
}

test_the_same_command_repairs_a_folder_after_a_power_cut() {
    pictures in 4
    patches in -o whole
    patches in -o out
    zero out/100.png.npy
    zero out/101.png.npy 4096 4096
    truncate -s 4096 out/102.png.npy
    expect 0 patches in -o out
    contains stderr '3 encoded, 1 already finished'
    same_results whole out
    local damage
    for damage in 'truncate -s 0' 'truncate -s 50' 'truncate -s 800' zero; do
        $damage out/manifest.jsonl
        zero out/103.png.npy 4096
        patches in -o out
        same_results whole out
        equal "$(wc -l <out/manifest.jsonl)" 5
    done
}

test_the_same_command_repairs_a_matrix_and_keeps_the_other_rows() {
    pictures gone 2
    pictures in 3
    picture in/100.png 20 25 9
    local format damage
    for format in npy safetensors; do embed gone in --pool mean -o "whole.$format"; done
    rm -r gone
    for format in npy safetensors; do
        for damage in 'zero X 0 64' 'zero X 12000 100' 'truncate -s 12000 X' 'zero X.paths.txt' 'zero X.manifest.jsonl' \
            'truncate -s 0 X.manifest.jsonl' 'truncate -s 400 X.manifest.jsonl'; do
            for file in "whole.$format"*; do cp "$file" "all${file#whole}"; done
            embed in --pool mean -o "all.$format"
            ${damage/X/all.$format}
            embed in --pool mean -o "all.$format"
            cmp "whole.$format" "all.$format"
            cmp "whole.$format.paths.txt" "all.$format.paths.txt"
        done
    done
    # With its settings lost, a matrix takes no rows that may have been made with others.
    truncate -s 0 all.npy.manifest.jsonl
    expect 2 embed in --pool mean --normalize -o all.npy
    truncate -s 0 all.npy.paths.txt
    expect 2 embed in --pool mean -o all.npy
    contains stderr 'whose paths are lost'
    cmp whole.npy all.npy
}

test_ctrl_c_does_not_wait_for_a_pipe_that_nobody_reads() {
    picture a.png 300 300
    mkfifo pipe
    exec 3<>pipe
    "$GLMVIS" encode --stage patches a.png >pipe &
    read -r -N 1 -t 120 <&3
    kill -INT $!
    expect 130 wait $!
    # Nor for one that a folder's answers have filled.
    "$GLMVIS" encode --stage patches --files-from - -o out < <(yes a.png || true) >pipe &
    await test -e out/a.png.npy
    kill -INT $!
    expect 130 wait $!
}

test_a_run_that_ran_out_of_room_resumes() {
    pictures in 30
    picture in/120.png 300 300
    patches in -o whole
    (ulimit -f 500 && expect 2 patches in -o out)
    contains stderr 'out/120.png.npy: cannot write'
    equal "$(find out -name '.*')" ''
    expect 0 patches in -o out
    same_results whole out

    embed --pool mean in -o whole.npy
    (ulimit -f 50 && expect 2 embed --pool mean in -o all.npy)
    [[ ! -e all.npy ]]
    expect 0 embed --pool mean in -o all.npy
    contains stderr '18 encoded, 12 already finished'
    cmp whole.npy all.npy
}

# Long paths outgrow the memory of the list of inputs with few lines.
test_a_full_temporary_folder_ends_the_run_and_loses_nothing() {
    pictures in 2
    patches in/100.png -o out
    cp -r out before
    local long
    long=$(printf './%.0s' {1..2000})
    head -n 12000 < <(yes "${long}in/101.png" || true) >list
    echo in/100.png >>list
    mkdir temporary
    export TMPDIR=$PWD/temporary
    (ulimit -f 100 && expect 2 patches --files-from list -o out)
    contains stderr 'set TMPDIR'
    equal "$(lines stderr) $(files temporary)" '1 '
    diff -r before out
    expect 0 patches --files-from list -o out
    contains stderr '1 encoded, 1 already finished'
}

run_tests "$@"
