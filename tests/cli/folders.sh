#!/usr/bin/env bash
# Encoding into a folder: names, the manifest, resuming, and shards.
# shellcheck source=tests/cli/encoding.bash
source "$(dirname "$0")/encoding.bash"

test_outputs_mirror_the_inputs_and_stay_inside() {
    picture in/a/b.jpg 28 28
    picture in/a/b.png 28 28 1
    picture c.png 28 28
    mkdir here
    (cd here && patches ../in ../c.png "$OLDPWD/c.png" -o ../out -f safetensors)
    local expected
    expected=$(printf '%s\n' a/b.{jpg,png}.safetensors c.png.safetensors manifest.jsonl "${PWD#/}/c.png.safetensors")
    equal "$(files out)" "$(LC_ALL=C sort <<<"$expected" | paste -sd ' ')"
}

test_two_inputs_never_share_an_output() {
    picture train/0.png 28 28
    picture test/0.png 28 28 1
    touch -r train/0.png test/0.png
    expect 2 patches train test -o out
    contains stderr 'test/0.png: its output out/0.png.npy is also that of train/0.png'
    contains stderr --full-names
    [[ ! -e out ]]
    expect 0 patches train ./train/ -o out
    contains stderr '1 encoded'
    expect 2 patches test -o out
    contains stderr 'is the result of'
    patches train/0.png -f npy | cmp - out/0.png.npy
}

test_a_result_outlives_its_source_and_keeps_its_name() {
    picture train/0.png 28 28
    picture test/0.png 28 28 1
    touch -r train/0.png test/0.png
    patches train -o out
    cp out/0.png.npy first
    rm -r train
    expect 2 patches test -o out
    contains stderr "is the result of $PWD/train/0.png; add --full-names"
    expect 1 patches --files-from <(echo "../${PWD##*/}/../0.png") -o out
    cmp first out/0.png.npy
    patches - -o out <test/0.png
    picture other.png 28 28 2
    expect 1 patches - -o out <other.png
    contains stderr 'is the result of other bytes that were piped; write elsewhere'
    cmp out/stdin.npy <(patches test/0.png -f npy)
    patches test -o out --prune
    equal "$(files out)" '0.png.npy manifest.jsonl'
    cmp out/0.png.npy <(patches test/0.png -f npy)
}

test_full_names_let_inputs_share_a_folder() {
    need_tar
    picture train/0.png 28 28
    picture test/0.png 28 28 1
    tar -C train -cf 00017.tar 0.png
    tar -C test -cf 00018.tar 0.png
    expect 1 patches 00017.tar 00018.tar -o plain
    contains stderr --full-names
    patches train ./test/ 00017.tar 00018.tar -o out --full-names
    equal "$(files out)" '00017.tar/0.png.npy 00018.tar/0.png.npy manifest.jsonl test/0.png.npy train/0.png.npy'
    cmp out/00018.tar/0.png.npy out/test/0.png.npy
}

test_prune_removes_what_is_not_named_unless_an_input_is_missing() {
    pictures in/sub 2
    picture in/a.png 28 28
    patches in -o out
    echo mine >out/mine.npy
    mv in/sub away
    ln -s nowhere in/sub
    expect 1 patches in -o out --prune
    contains stderr 'nothing was pruned'
    rm in/sub
    expect 1 patches in typo -o out --prune
    expect 1 patches in --files-from <(echo typo.png) -o out --prune
    equal "$(files out)" 'a.png.npy manifest.jsonl mine.npy sub/100.png.npy sub/101.png.npy'
    expect 0 patches in -o out --prune
    contains stderr 'removed 2 earlier results'
    equal "$(echo out/*) $(wc -l <out/manifest.jsonl)" 'out/a.png.npy out/manifest.jsonl out/mine.npy 2'
}

test_overwrite_removes_nothing_until_it_has_a_result() {
    pictures in 2
    patches in -o out
    chmod 600 out/*
    cp -r out before
    echo missing.png >list
    echo 'not an image' | tee bad.png >bad.tar
    expect 1 patches --files-from list -o out --dtype f16 --overwrite
    expect 2 patches --files-from - -o out --dtype f16 --overwrite
    expect 1 patches bad.png bad.tar -o out --dtype f16 --overwrite
    (ulimit -f 4 && expect 2 patches in -o out --dtype f16 --overwrite)
    diff -r before out
    patches in -o out --dtype f16 --overwrite
    contains out/100.png.npy "'<f2'"
    equal "$(stat -c %a out/* | sort -u)" 600
}

test_a_name_that_cannot_be_stored_fails_alone() {
    need_tar
    pictures in 5
    local long
    long=$(printf 'd%.0s' {1..300})
    tar -C in -cf a.tar --transform "s,^101,$long/101,;s,^102,100.png.npy/102,;s,^103,manifest.jsonl/103," 10{0..4}.png
    expect 1 patches a.tar -o out
    contains stderr '2 encoded, 0 already finished, 3 failed'
    contains stderr 'File name too long'
    expect 1 patches a.tar -o out
    contains stderr '0 encoded, 2 already finished, 3 failed'
    cmp out/104.png.npy <(patches in/104.png -f npy)
}

test_a_live_list_is_answered_in_order_once_each_file_is_in_place() {
    need jq
    need_tar
    pictures in 3
    picture large.png 900 900
    tar -C in -cf a.tar 100.png 101.png
    local path answer
    mkfifo questions answers
    patches --files-from - -o out <questions >answers &
    local process=$!
    exec 3>questions 4<answers
    for path in in/100.png in/100.png large.png; do
        echo "$path" >&3
        read -r -t 120 answer <&4
        cmp "$(jq -r .output <<<"$answer")" <(patches "$path" -f npy)
    done
    picture large.png 930 900
    printf '%s\n' large.png missing.png in/100.png a.tar in/102.png in/102.png >&3
    exec 3>&-
    equal "$(jq -r '[.path, .shape[0] // .images // "error"] | join(":")' <&4 | xargs)" \
        'large.png:4488 missing.png:error in/100.png:4 a.tar:2 in/102.png:12 in/102.png:12'
    expect 1 wait "$process"
}

test_a_second_run_redoes_only_what_failed_or_changed() {
    pictures in 6
    echo 'not an image' >in/bad.png
    expect 1 embed in -o out
    contains out/manifest.jsonl '{"name":"bad.png","outcome":"failed"'
    picture in/bad.png 28 28
    picture in/100.png 60 60
    touch -d yesterday in/101.png
    rm out/102.png.npy
    truncate -s 100 out/103.png.npy
    expect 0 embed in -o out
    contains stderr '5 encoded, 2 already finished, 0 failed'
    embed in -o fresh
    same_results out fresh
    equal "$(wc -l <out/manifest.jsonl)" 8
    mv in moved
    expect 0 embed moved -o out
    contains stderr '0 encoded, 7 already finished'
    expect 0 embed moved -o out --overwrite
    contains stderr '7 encoded'
}

test_a_result_stays_when_its_image_turns_bad_or_is_away() {
    pictures in 2
    printf 'in/%d.png\n' 100 101 >list
    patches --files-from list -o out
    echo 'not an image' >in/100.png
    mv in/101.png away.png
    expect 1 patches --files-from list -o out
    equal "$(files out)" 'in/100.png.npy in/101.png.npy manifest.jsonl'
    contains out/manifest.jsonl '{"name":"in/100.png","outcome":"failed"'
    mv away.png in/101.png
    expect 1 patches --files-from list -o out
    contains stderr '0 encoded, 1 already finished, 1 failed'
}

test_other_settings_stop_the_run_until_overwrite() {
    pictures in 2
    embed in -o out
    echo mine | tee out/notes.txt >out/other.npy
    cp -r out before
    expect 2 embed in -o out --max-tokens 9 --dtype f16
    contains stderr 'dtype was "f32" and is now "f16", max_tokens was 8000 and is now 9'
    expect 2 embed in -o out -m "$(stand_in 1 1)"
    contains stderr 'weights was'
    expect 1 embed missing -o out -f raw --overwrite
    diff -r out before
    sed -i '1s/"backend":"[a-z]*","precision":"[a-z]*"/"backend":"abacus","precision":"rough"/' out/manifest.jsonl
    expect 2 embed in -o out
    contains stderr 'backend was "abacus"'
    contains stderr 'precision was "rough"'
    embed in/100.png -o out -f raw --overwrite
    equal "$(files out)" 'in/100.png.f32 manifest.jsonl notes.txt other.npy'
}

test_files_that_glmvis_did_not_write_are_never_replaced() {
    pictures in 1
    mkdir out other
    echo mine | tee out/100.png.npy >other/manifest.jsonl
    expect 2 patches in -o out --overwrite
    contains stderr 'out/100.png.npy is in the way'
    expect 2 patches in -o other --overwrite
    contains stderr 'not a manifest that glmvis wrote'
    equal "$(cat out/100.png.npy other/manifest.jsonl)" $'mine\nmine'
    # Nor one that looks like a result, in a folder whose manifest has lost its end.
    picture a.png 20 25 1
    patches a.png -o used
    patches a.png -f npy | tee mine.npy >used/100.png.npy
    truncate -s -10 used/manifest.jsonl
    expect 1 patches in -o used
    contains stderr 'used/100.png.npy is in the way'
    cmp mine.npy used/100.png.npy
}

# This manifest is as version 1 wrote it, and must go on working. Never update it.
test_a_folder_of_format_version_1_resumes() {
    picture in/a.png 28 28
    touch -d @1700000000.5 in/a.png
    mkdir out
    patches in/a.png -o out/a.png.npy
    cat >out/manifest.jsonl <<'END'
{"glmvis":"manifest","format":"npy","format_version":1,"stage":"patches","dtype":"f32","pool":"none","normalize":false,"streams":0,"min_tokens":1,"max_tokens":8000,"background":"auto"}
{"name":"a.png","outcome":"done","path":"in/a.png","width":28,"height":28,"grid_thw":[1,2,2],"shape":[4,1176],"source":"/moved/in/a.png","source_bytes":2365,"modified_ns":"1700000000500000000","written_ns":"1700000001000000000","bytes":18944}
END
    expect 0 patches in -o out
    contains stderr '0 encoded, 1 already finished'
    sed -i 's/"format_version":1/"format_version":999/' out/manifest.jsonl
    expect 2 patches in -o out --overwrite
    contains stderr 'later release'
}

test_any_name_keeps_the_manifest_valid_and_resumes() {
    local name
    for name in $'line\nend' 'quote"\back' $'\xff' $'\xfe' $'\e[31m' '猫 %s'; do picture "in/$name.png" 28 28; done
    picture "in/$(printf 'x%.0s' {1..250}).png" 28 28
    expect 1 patches in -o out
    contains stderr 'too long'
    expect 1 patches in -o out
    contains stderr '0 encoded, 6 already finished, 1 failed'
    need jq iconv
    iconv -f UTF-8 -t UTF-8 out/manifest.jsonl | jq -es 'length == 8 and any(.name == "line\nend.png")'
}

test_messages_stay_out_of_the_results_when_standard_error_is_closed() {
    pictures in 4
    echo 'not an image' >in/101.png
    expect 1 patches in -o whole
    patches in -o out <&- >&- 2>&- || true
    same_results whole out
    lacks out/manifest.jsonl 'glmvis: '
}

test_a_terminal_shows_progress_unless_quiet() {
    need script
    picture a.png 28 28
    local command
    command="$(printf %q "$GLMVIS") encode --stage patches --files-from list"
    mkfifo list
    { echo a.png && await grep -qs 'images/s' screen; } >list &
    script -qefc "$command -o out" screen >/dev/null
    wait $!
    { echo a.png && sleep 0.5; } >list &
    script -qefc "$command -o quiet -q" /dev/null >screen
    equal "$(size screen) $(files quiet)" '0 a.png.npy manifest.jsonl'
}

test_shards_share_a_folder() {
    pictures in 12
    patches in -o whole
    local i shards=()
    for i in 0 1 2; do
        patches in -o out --shard "$i/3" &
        shards+=($!)
    done
    for i in "${shards[@]}"; do wait "$i"; done
    same_results whole out
    equal "$(cat out/manifest.{0,1,2}-of-3.jsonl | grep -c '"done"')" 12
    touch -d yesterday in/100.png
    expect 0 patches in -o out
    contains stderr '1 encoded, 11 already finished'
    expect 0 patches in -o out --shard 0/1
    contains stderr '0 encoded, 12 already finished'
    expect 2 patches in -o out --shard 0/2 --dtype f16
    for i in 0 1; do patches in -o out --shard "$i/2" --dtype f16 --overwrite; done
    patches in -o whole --dtype f16 --overwrite
    same_results whole out
    equal "$(echo out/manifest*)" 'out/manifest.0-of-2.jsonl out/manifest.1-of-2.jsonl'
}

test_each_name_has_one_line_after_resharding() {
    pictures in 6
    echo 'not an image' >in/101.png
    local i
    for i in 0 1; do patches in -o out --shard "$i/2" || true; done
    grep -q '"failed"' out/manifest*
    picture in/101.png 28 28
    for i in 0 1 2; do patches in -o out --shard "$i/3"; done
    equal "$(echo out/manifest*)" "$(echo out/manifest.{0,1,2}-of-3.jsonl)"
    equal "$(cat out/manifest* | grep -o '"outcome":"[a-z]*"' | uniq -c | xargs)" '6 outcome:done'
}

test_a_result_in_another_precision_than_the_folders_counts_as_finished() {
    pictures in 1
    embed in -o out
    local own other=half
    own=$(grep -o '"precision":"[a-z]*"' out/manifest.jsonl)
    [[ $own == *exact* ]] || other=exact
    sed -i "2s/\"source\"/\"precision\":\"$other\",&/" out/manifest.jsonl
    mv in moved
    expect 0 embed moved -o out
    contains stderr '0 encoded, 1 already finished'
    contains out/manifest.jsonl "\"precision\":\"$other\""
}

test_the_recipes_for_many_gpus_cover_every_image() {
    local task folder="in {} \$x" options=(-m "$WEIGHTS" --device cpu --stage embed --min-tokens 1)
    pictures "$folder" 9
    "$GLMVIS" encode "${options[@]}" "$folder" -o whole
    export GLMVIS SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_MAX=3 SLURM_ARRAY_TASK_COUNT=3 SLURM_CPUS_PER_TASK=1
    for task in 1 2 3; do
        SLURM_ARRAY_TASK_ID=$task "$ROOT/scripts/encode-on-slurm.sh" "${options[@]}" "$folder" -o cluster
    done
    same_results whole cluster
    need parallel
    CUDA_VISIBLE_DEVICES=0,1,2 "$ROOT/scripts/encode-on-all-gpus.sh" "${options[@]}" "$folder" -o machine
    same_results whole machine
    [[ -e machine/manifest.2-of-3.jsonl ]]
}

test_a_second_process_is_kept_out_and_a_warm_one_redoes_a_changed_file() {
    picture a.png 28 28
    mkfifo questions
    patches --files-from - -o out <questions &
    exec 3>questions
    echo a.png >&3
    await test -e out/a.png.npy
    expect 2 patches a.png -o out
    contains stderr 'another glmvis'
    picture a.png 56 56
    echo a.png >&3
    exec 3>&-
    wait $!
    patches a.png -f npy | cmp - out/a.png.npy
}

test_a_run_that_cannot_fit_says_so_first() {
    picture a.png 28 28
    local copies i
    copies=$(($(df --output=avail -B1 . | tail -n 1) / (100000 * 64 * 16384) + 2))
    ((copies < 2000)) || skip 'the disk is too large to outgrow'
    mkdir in
    for ((i = 0; i < copies; i++)); do ln a.png "in/$i.png"; done
    local huge=(-m "$WEIGHTS" --min-tokens 100000 --max-tokens 110000 --streams 64)
    (ulimit -f 1000 && expect 2 "$GLMVIS" encode "${huge[@]}" in -o out)
    contains stderr 'the results need about'
    equal "$(files out)" manifest.jsonl
    need_tar
    tar --hard-dereference -cf in.tar in
    "$GLMVIS" encode "${huge[@]}" --device cuda:999 in.tar -o all.jsonl 2>stderr || true
    contains stderr 'the results may need about'
}

test_a_shard_warns_if_all_the_shards_would_not_fit() {
    picture in/a/b.jpg 28 28 # a name of shard 541
    # Its result takes about a hundredth of the room.
    local tokens=$(($(df --output=avail -B1 . | tail -n 1) / (100 * 64 * 16384) + 1))
    ((tokens < 100000)) || skip 'the disk is too large to outgrow'
    expect 2 "$GLMVIS" encode -m "$WEIGHTS" --min-tokens "$tokens" --max-tokens 110000 --streams 64 --device cuda:999 \
        in --shard 541/1000 -o all.jsonl
    contains stderr 'the results of all 1000 shards may need about'
}

run_tests "$@"
