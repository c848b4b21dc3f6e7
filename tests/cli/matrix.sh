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

test_a_second_run_follows_the_inputs() {
    pictures in 6
    echo 'not an image' >in/101.png
    expect 1 pooled in -o all.npy
    picture in/101.png 30 30 7
    picture in/000.png 30 30 8
    picture in/104.png 30 30 9
    rm in/102.png
    expect 0 pooled "$PWD/in" -o all.npy
    contains stderr '3 encoded, 3 already finished'
    equal "$(cat all.npy.paths.txt)" "$(printf '%s\n' "$PWD"/in/*)"
    check_rows
    rm in/105.png
    printf 'damage' | dd of=all.npy bs=1 seek=200 conv=notrunc status=none
    expect 0 pooled in -o all.npy
    contains stderr '1 encoded, 4 already finished'
    check_rows
    rm in/104.png
    pooled in -o all.npy
    check_rows
}

test_a_matrix_outlives_mistakes() {
    pictures in 3
    printf '%s\n' in/* >list
    pooled --files-from list -o all.npy
    cp all.npy before.npy
    expect 2 pooled --files-from list -o all.npy --normalize
    contains stderr 'normalize was false and is now true'
    expect 2 pooled in/100.png -o all.npy
    mv in away
    expect 1 pooled --files-from list -o all.npy
    cmp all.npy before.npy
    mv away in
    expect 0 pooled --files-from list -o all.npy
    contains stderr '0 encoded, 3 already finished'
    pooled in -o all.npy --normalize --overwrite
    pooled in -o fresh.npy --normalize
    cmp all.npy fresh.npy
    pooled in/101.png -o all.npy --overwrite
    equal "$(cat all.npy.paths.txt)" in/101.png
    check_rows
}

test_a_folder_out_of_reach_keeps_its_rows() {
    pictures disk 2
    pictures disk2 3
    pooled disk disk2 -o all.npy
    mv disk away
    expect 2 pooled disk/ disk2 -o all.npy
    contains stderr 'disk: No such file or directory, and all.npy would lose its rows'
    mv away disk
    expect 1 pooled disk disk2 dis -o all.npy
    contains stderr '0 encoded, 5 already finished, 1 failed'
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
