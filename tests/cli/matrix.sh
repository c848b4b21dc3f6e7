#!/usr/bin/env bash
# Pooled images as the rows of one file.
# shellcheck source=tests/cli/encoding.bash
source "$(dirname "$0")/encoding.bash"

pooled() { embed --pool mean "$@"; }

# Each row of all.npy is that of the image on the same line of its list.
check_rows() {
    contains all.npy "'shape': ($(wc -l <all.npy.paths.txt), 1024)"
    pooled --files-from all.npy.paths.txt -f raw | cmp - <(tail -c +129 all.npy)
}

test_rows_follow_their_list_and_a_failed_image_has_none() {
    pictures train 3
    picture test/100.png 40 40 9
    echo 'not an image' >train/101.png
    expect 1 pooled train test -o all.npy
    equal "$(xargs <all.npy.paths.txt)" 'train/100.png train/102.png test/100.png'
    check_rows
    contains all.npy.manifest.jsonl '{"name":"101.png","outcome":"failed"'
    equal "$(echo .[!.]* all*)" '.[!.]* all.npy all.npy.manifest.jsonl all.npy.paths.txt'
    touch -d @0 all.npy
    expect 1 pooled train test -o all.npy
    contains stderr '0 encoded, 3 already finished, 1 failed'
    equal "$(stat -c %Y all.npy)" 0
}

test_one_image_found_or_listed_is_still_a_matrix() {
    pictures in 1
    pooled in -o all.npy
    check_rows
    rm all.npy*
    pooled --files-from <(echo in/100.png) -o all.npy
    check_rows
}

test_a_second_run_keeps_what_it_does_not_name() {
    pictures in 6
    echo 'not an image' >in/101.png
    expect 1 pooled in -o all.npy
    picture in/101.png 30 30 7
    picture in/000.png 30 30 8
    picture in/104.png 30 30 9
    mv in/102.png away.png
    expect 0 pooled "$PWD/in" -o all.npy
    contains stderr '3 encoded, 3 already finished'
    contains stderr 'kept the rows of 1 earlier input '
    equal "$(cat all.npy.paths.txt)" "$(printf '%s\n' in/102.png "$PWD"/in/*)"
    mv away.png in/102.png
    check_rows
    rm in/105.png
    printf 'damage' | dd of=all.npy bs=1 seek=200 conv=notrunc status=none
    expect 0 pooled in -o all.npy --prune
    contains stderr '1 encoded, 5 already finished'
    equal "$(xargs <all.npy.paths.txt)" "$(echo in/*)"
    check_rows
}

test_a_matrix_outlives_mistakes() {
    pictures in 3
    printf '%s\n' in/* >list
    pooled --files-from list -o all.npy
    cp all.npy before.npy
    expect 2 pooled --files-from list -o all.npy --normalize
    contains stderr 'normalize was false and is now true'
    mv in away
    expect 1 pooled --files-from list -o all.npy
    expect 1 pooled --files-from list -o all.npy --overwrite --normalize
    expect 1 pooled --files-from <(head -n 1 list) -o all.npy --prune
    contains stderr 'nothing was pruned'
    mv away in
    expect 0 pooled --files-from list -o all.npy
    contains stderr '0 encoded, 3 already finished'
    cmp all.npy before.npy
    pooled in/102.png -o all.npy --overwrite
    cmp all.npy before.npy
    pooled in -o all.npy --normalize --overwrite
    pooled in -o fresh.npy --normalize
    cmp all.npy fresh.npy
    expect 2 pooled in -o before.npy
    contains stderr 'has no manifest'
    equal "$(find . -name '.?*')" ''
}

test_an_input_that_fails_or_is_out_of_reach_keeps_its_row() {
    pictures disk 2
    pictures disk2 3
    pooled disk disk2 -o all.npy
    cp all.npy before.npy
    mv disk away
    echo 'not an image' >disk2/101.png
    expect 1 pooled disk/ disk2 -o all.npy --prune
    contains stderr 'disk/: No such file or directory'
    contains stderr 'disk2/101.png: not an image'
    mkdir disk
    expect 1 pooled disk/ disk2 -o all.npy
    cmp all.npy before.npy
    equal "$(grep -c '"outcome":"failed".*"row":3' all.npy.manifest.jsonl) $(wc -l <all.npy.manifest.jsonl)" '1 6'
}

test_a_source_is_known_by_any_path_and_after_a_move() {
    pictures in 3
    pictures twin 1
    picture twin/100.png 20 25 9
    touch -r in/100.png twin/100.png
    pooled in -o all.npy
    ln -s in link
    picture in/101.png 30 30 7
    expect 0 pooled twin/../link/* -o all.npy
    contains stderr '1 encoded, 2 already finished'
    rm link
    pooled in -o other.npy
    mv in moved
    expect 0 pooled twin moved -o other.npy
    contains stderr '1 encoded, 3 already finished'
    rm all.npy*
    pooled twin moved -o all.npy
    cmp all.npy other.npy
}

test_members_of_one_name_keep_their_own_rows() {
    need_tar
    local i
    for i in 1 2 3 4; do picture a.png 28 28 "$i" && tar -rf a.tar a.png; done
    pooled a.tar -f raw >truth
    for i in a.tar a.tar ./a.tar; do
        pooled "$i" -o all.f32
        cmp truth all.f32
    done
    touch -r a.tar was
    tar --delete --occurrence=1 -f a.tar a.png
    touch -r was a.tar
    pooled a.tar -o all.f32 --prune
    tail -c +4097 truth | cmp - all.f32
}

test_rows_are_added_in_place() {
    pictures in 40
    picture new/a.png 28 28
    picture b.png 28 28 1
    pooled in -o all.npy
    local inodes written
    inodes=$(stat -c %i all.npy*)
    written=$(pooled new -o all.npy && pooled b.png -o all.npy && awk '$1 == "wchar:" {print $2}' "/proc/$BASHPID/io" && true)
    ((written < 3 * 4096)) || fail "two rows took $written bytes"
    equal "$(stat -c %i all.npy*) $(wc -l <all.npy.paths.txt)" "$inodes 42"
    check_rows
    cp -l all.npy snapshot.npy
    pooled - -o all.npy <b.png
    pooled - -o all.npy <new/a.png
    contains all.npy "'shape': (44, 1024)"
    contains snapshot.npy "'shape': (42, 1024)"
}

test_a_rewrite_keeps_the_permissions() {
    pictures in 2
    umask 022
    patches in -o all.safetensors
    chmod 640 all.safetensors*
    picture in/0.png 28 28
    patches in -o all.safetensors
    rm all.safetensors.index.npy
    patches in -o all.safetensors --dtype f16 --overwrite
    equal "$(stat -c %a all.safetensors* | xargs)" '640 640 640 640'
}

test_all_tokens_go_into_one_array() {
    pictures in 3
    picture clip/1.png 28 28
    picture more/a.png 28 56 5
    local format
    for format in npy safetensors f32; do
        embed in -o "all.$format"
        embed more --frames clip -o "all.$format"
        equal "$(tail -c +129 "all.$format.index.npy" | od -An -v -td8 | xargs)" \
            '0 4 1 2 2 4 16 1 4 4 20 12 1 2 6 32 8 1 4 2 40 4 1 2 2'
        contains "all.$format.index.npy" "'descr': '<i8', 'fortran_order': False, 'shape': (5, 5)"
        expect 0 "$GLMVIS" compare --bitwise all.npy "all.$format"
    done
    { for image in in/* more/*; do embed "$image" -f raw; done && embed --frames clip -f raw; } | cmp - all.f32
    contains all.safetensors '"image_grid_thw":{"dtype":"I64","shape":[5,3]'
    "$BUILD/tests/tools/spoil" all.f32 $((21 * 1024)) 1024 2
    expect 1 "$GLMVIS" compare all.npy all.f32
    contains stdout in/102.png
    mkdir golden
    cp all.npy* golden
    expect 0 "$GLMVIS" compare golden golden
}

test_a_video_that_breaks_off_leaves_no_gap() {
    local i
    for i in {1..20}; do picture "clip/$i.png" 224 224 "$i"; done
    truncate -s 1000 clip/20.png
    pictures in 3
    printf '%s\n' in/* >list
    expect 1 patches --frames clip --files-from list -o all.npy
    patches in -o whole.npy
    cmp all.npy whole.npy
}

test_a_link_is_written_through() {
    pictures in 2
    mkdir elsewhere
    touch elsewhere/rows.npy
    ln -s elsewhere/rows.npy all.npy
    pooled in -o all.npy
    [[ -L all.npy ]]
    check_rows
    expect 0 pooled in -o all.npy
    contains stderr '0 encoded, 2 already finished'
    equal "$(find . -name '.?*')" ''
}

test_safetensors_has_a_grid_for_each_row() {
    pictures in 2
    picture $'in/two\nlines.png' 28 28
    pooled in -o all.safetensors --dtype bf16
    contains all.safetensors '"image_embeds":{"dtype":"BF16","shape":[3,1024]'
    contains all.safetensors '"image_grid_thw":{"dtype":"I64","shape":[3,3],"data_offsets":[6144,6216]}'
    equal "$(tail -c +$((1024 + 6144 + 1)) all.safetensors | od -An -v -td8 | xargs)" '1 2 2 1 4 4 1 2 2'
    equal "$(tail -n 1 all.safetensors.paths.txt)" '"in/two\nlines.png"'
}

test_each_shard_has_its_own_matrix() {
    pictures in 8
    local i
    for i in 0 1; do pooled in -o all.npy --shard "$i/2"; done
    equal "$(sort all.{0,1}-of-2.npy.paths.txt)" "$(printf '%s\n' in/*)"
    pooled --files-from all.1-of-2.npy.paths.txt -f raw | cmp - <(tail -c +129 all.1-of-2.npy)
    pooled in -o none.npy --shard 0/1000000
    contains none.0-of-1000000.npy "'shape': (0, 1024)"
}

run_tests "$@"
