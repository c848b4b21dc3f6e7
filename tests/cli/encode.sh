#!/usr/bin/env bash
# glmvis encode to a file or a pipe, and glmvis info.
# shellcheck source=tests/cli/encoding.bash
source "$(dirname "$0")/encoding.bash"

test_every_format_holds_the_same_values() {
    picture a.png 50 20
    local extension
    for extension in f32 npy safetensors json; do tower a.png -o "a.$extension"; done
    equal "$(size a.f32)" $((2 * 4096 * 4))
    contains a.npy "'descr': '<f4', 'fortran_order': False, 'shape': (2, 4096)"
    tail -c +129 a.npy | cmp - a.f32
    contains a.safetensors '"image_embeds":{"dtype":"F32","shape":[2,4096],"data_offsets":[0,32768]}'
    contains a.safetensors '\"format_version\":1,\"stage\":\"output\",\"weights\":\"'
    tail -c +1025 a.safetensors | cmp -n 32768 - a.f32
    equal "$(tail -c 24 a.safetensors | od -An -td8 | xargs)" '1 2 4'
    contains a.json '{"path":"a.png","width":50,"height":20,"grid_thw":[1,2,4],"shape":[2,4096],'
    contains a.json "\"weights\":\"$("$GLMVIS" info -m "$WEIGHTS" | awk '$1 == "fingerprint" {print $2}')\",\"stand_in\":true"
    paste <(sed 's/.*"embedding"://; s/[][}]//g' a.json | tr , '\n') <(od -An -v -w4 -tf4 a.f32) |
        awk '($1 - $2) ^ 2 > 1e-12 * $2 ^ 2 {exit 1} END {exit NR != 8192}'
    equal "$(files .)" 'a.f32 a.json a.npy a.png a.safetensors'
}

test_an_image_has_the_same_bits_in_any_company() {
    pictures in 7
    tower in -o together
    printf 'in/%d.png\n' 106 103 105 101 104 100 102 | OMP_NUM_THREADS=1 tower --files-from - -o shuffled
    same_results together shuffled/in
    OMP_NUM_THREADS=3 tower in/104.png -o alone.npy
    cmp alone.npy together/104.png.npy
}

test_pooling_narrowing_and_streams() {
    picture a.png 50 20
    tower a.png -o rows.f32
    tower a.png --pool mean --normalize -o unit.f32
    od -An -v -w4 -tf4 rows.f32 unit.f32 | awk '
        NR <= 8192 {sum[NR % 4096] += $1; next} {unit[NR % 4096] = $1}
        END {for (i in sum) squares += sum[i] ^ 2
             for (i in sum) error += (unit[i] - sum[i] / sqrt(squares)) ^ 2
             exit !(NR == 12288 && error < 1e-10)}'
    tower a.png --dtype f16 --streams 3 -o half.npy
    contains half.npy "'descr': '<f2', 'fortran_order': False, 'shape': (2, 3, 4096)"
    equal "$(size half.npy)" $((128 + 2 * 3 * 4096 * 2))
    cmp -n 16384 -i 128:$((128 + 8192)) half.npy half.npy
    patches a.png --dtype bf16 -o pixels.safetensors
    contains pixels.safetensors '"dtype":"BF16","shape":[8,1176]'
}

test_stages_have_their_shapes() {
    picture a.png 50 20
    tower a.png --stage block:0 -o block.npy
    contains block.npy '(8, 1024)'
    expect 2 tower a.png --stage block:1 -o none.npy
    contains stderr 'blocks 0 to 0'
    [[ ! -e none.npy ]]
}

test_an_image_comes_from_standard_input_or_a_pipe() {
    picture a.png 300 200
    patches a.png -o a.raw
    patches - -f raw <a.png | cmp - a.raw
    patches <(cat a.png) -f raw -o /dev/stdout | cmp - a.raw
    expect 1 patches - -o empty.npy
    contains stderr 'standard input: '
}

test_json_lines_come_in_input_order_past_a_bad_image() {
    picture z.png 600 600
    pictures in 3
    echo 'not an image' >bad.png
    expect 1 patches z.png bad.png missing.png in
    equal "$(paths stdout)" 'z.png in/100.png in/101.png in/102.png'
    contains stderr 'bad.png: '
    contains stderr 'missing.png: No such file'
    contains stderr '4 encoded, 0 already finished, 2 failed'
}

test_a_failure_leaves_the_earlier_file_alone() {
    echo 'not an image' | tee bad.png worse.png >kept.npy
    cp kept.npy kept.jsonl
    expect 1 patches bad.png -o kept.npy
    expect 1 patches missing.png -o kept.npy
    expect 1 patches bad.png worse.png -o kept.jsonl
    expect 2 "$GLMVIS" encode -m missing bad.png -o kept.npy
    cmp kept.npy bad.png
    cmp kept.jsonl bad.png
    equal "$(files .)" 'bad.png kept.jsonl kept.npy stderr stdout worse.png'
}

test_no_input_is_overwritten() {
    picture a.bin 30 30
    cp a.bin original
    ln -s a.bin link.npy
    expect 2 patches a.bin -o a.bin
    expect 2 patches a.bin -o link.npy
    contains stderr 'is an input'
    cmp a.bin original
    echo a.bin | expect 2 patches --files-from - -f json -o a.bin
    contains stderr 'is an input'
    cmp a.bin original
    mkdir copy
    cp "$WEIGHTS"/* copy
    local file=(copy/*.safetensors)
    expect 2 "$GLMVIS" encode -m copy a.bin -o "${file[0]}"
    contains stderr 'is an input'
}

test_no_file_of_a_store_or_of_the_weights_is_overwritten() {
    pictures in/sub 2
    patches in -o kept/out
    patches in -o kept/all.npy
    mkdir kept/weights
    ln -s "$WEIGHTS"/*.safetensors kept/weights
    cp "$WEIGHTS/config.json" kept/weights
    ln -s kept/out/manifest.jsonl link.jsonl
    cp -r kept before
    local file
    for file in kept/out/{manifest.jsonl,manifest.0-of-2.jsonl,sub/101.png.npy} kept/all.npy.{manifest.jsonl,index.npy} link.jsonl; do
        expect 2 patches in/sub/100.png -o "$file"
        contains stderr 'belongs to the results of an earlier run'
    done
    for file in config.json preprocessor_config.json model.safetensors.index.json; do
        expect 2 embed -m kept/weights in/sub/100.png -o "kept/weights/$file"
        expect 2 embed -m kept/weights/model.safetensors in/sub/100.png -o "kept/weights/$file"
    done
    diff -r --no-dereference before kept
    patches in/sub/100.png -o kept/out/mine.npy
}

test_formats_that_glmvis_lacks_are_refused() {
    pictures in 1
    local extension
    for extension in parquet pt npz h5 csv PKL tar.gz; do
        expect 2 patches in -o "x.$extension"
        contains stderr 'It writes .npy, .safetensors'
    done
    equal "$(files .)" 'in/100.png stderr stdout'
    patches in -o x.zarr/
    patches in -o x.zarr
    patches in -o run.v2
    [[ -e x.zarr/100.png.npy && -e run.v2/100.png.npy ]]
}

test_an_image_too_large_for_the_device_fails_alone() {
    pictures in 3
    need_memory_limits
    # It needs 12 GB.
    echo 'P6 9520 9520 255' >in/101.png
    truncate -s +$((9520 * 9520 * 3)) in/101.png
    (ulimit -v 5000000 && OMP_NUM_THREADS=2 expect 1 embed in --device cpu --pool mean --max-tokens 120000 -o all.npy)
    contains stderr 'in/101.png: out of memory'
    equal "$(xargs <all.npy.paths.txt)" 'in/100.png in/102.png'
}

test_too_little_memory_ends_the_run() {
    need_memory_limits
    picture a.png 28 28
    local limit status
    for limit in $(seq 400000 100000 1200000); do
        status=0
        (ulimit -v "$limit" && OMP_NUM_THREADS=2 timeout -k 1 60 "$GLMVIS" encode -m "$WEIGHTS" --device cpu a.png -o a.npy) || status=$?
        ((status <= 2)) || fail "status $status under ulimit -v $limit"
    done
}

# spoil_weights_between_two_requests COMMAND...: the second answer is the first again, or there is none.
spoil_weights_between_two_requests() {
    local first second=
    rm -rf copy questions answers
    cp -r "$WEIGHTS" copy
    mkfifo questions answers
    embed -m copy --device cpu --pool mean --files-from - <questions >answers 2>stderr &
    exec 3>questions 4<answers
    echo a.png >&3
    read -r -t 120 first <&4
    "$@"
    echo a.png >&3
    read -r -t 120 second <&4 || true
    exec 3>&- 4<&-
    status=0
    wait $! || status=$?
    [[ -z $second || $second == "$first" ]] || fail 'other values came under the same fingerprint'
}

overwrite_keeping_times() {
    touch -r "$2" was
    dd if="$1" of="$2" bs=4M conv=notrunc status=none
    touch -r was "$2"
}

test_weights_that_change_during_a_run_stop_it() {
    picture a.png 28 28
    local status other
    other=$(stand_in 1 1)/model.safetensors
    spoil_weights_between_two_requests truncate -s 1000 copy/model.safetensors
    equal "$status" 2
    contains stderr 'copy/model.safetensors: it changed while it was being read'
    spoil_weights_between_two_requests cp "$other" copy
    equal "$status" 2
    spoil_weights_between_two_requests overwrite_keeping_times "$other" copy/model.safetensors
    equal "$status" 2
    contains stderr 'the weights changed'
    spoil_weights_between_two_requests rm copy/model.safetensors
    equal "$status" 0
}

test_16_bit_values_are_not_named_f32() {
    picture a.png 28 28
    expect 2 patches a.png --dtype f16 -o a.f32
    contains stderr 'end it with .raw'
    patches a.png --dtype f16 -o a.raw
}

test_what_cannot_be_stored_is_refused() {
    pictures in 2
    expect 2 patches in -f raw
    contains stderr '--pool mean'
    expect 2 patches in -o all.jsonl --prune
    contains stderr 'a folder or a matrix'
    expect 2 embed in --pool mean -f npy
    expect 2 patches in/100.png -o no/such/folder.npy
    contains stderr 'make its folder first'
    expect 2 patches in -o in/100.png
    equal "$(files .)" 'in/100.png in/101.png stderr stdout'
}

test_values_that_are_not_finite_never_become_a_file() {
    picture a.png 30 30
    mkdir broken
    cp "$WEIGHTS"/* broken
    local file=(broken/*.safetensors) header offset
    header=$(od -An -N8 -tu8 "${file[0]}")
    offset=$(head -c $((header + 8)) "${file[0]}" | grep -ao 'patch_embed.proj.bias":{[^}]*}' | sed 's/.*offsets":\[\([0-9]*\).*/\1/')
    printf '\xc0\x7f' | dd of="${file[0]}" bs=1 seek=$((8 + header + offset)) conv=notrunc status=none
    if "$GLMVIS" encode -m broken --stage embed a.png -o a.npy 2>stderr; then fail 'a NaN was accepted'; fi
    grep -qE 'finite|NaN' stderr
    [[ ! -e a.npy ]]
}

test_a_full_disk_and_a_closed_pipe_end_the_run_cleanly() {
    picture a.png 300 300
    expect 2 patches a.png -f raw -o /dev/full
    contains stderr 'No space left'
    (ulimit -f 100 && expect 2 patches a.png -o a.npy)
    contains stderr 'a.npy: cannot write'
    equal "$(files .)" 'a.png stderr stdout'
    local status=0
    patches a.png a.png a.png 2>stderr | head -c 10 >stdout || status=$?
    equal "$status $(wc -l <stderr)" '2 1'
    contains stderr 'Broken pipe'
}

test_a_terminal_gets_a_preview() {
    need script
    picture a.png 50 20
    script -qec "$(printf %q "$GLMVIS") encode --stage patches --min-tokens 1 a.png" /dev/null >screen
    contains screen 'a.png: 50x20, grid 1x2x4, shape [8, 1176]'
    contains screen '-o FILE.npy'
    (($(size screen) < 1000))
}

test_info_foretells_the_output() {
    pictures in 5
    echo 'not an image' >in/bad.png
    expect 1 "$GLMVIS" info in --min-tokens 1 --stage patches --dtype f16
    contains stderr 'in/bad.png: '
    mv stdout foretold
    expect 1 patches in --dtype f16 -f raw -o out
    contains foretold "5 inputs, 12 tokens, 113 kB ($(cat out/*.raw | wc -c) bytes)"
    expect 0 "$GLMVIS" info --json in/101.png
    contains stdout '"grid_thw":[1,10,8],"shape":[20,4096],"tokens":20,"bytes":327680}'
}

test_info_describes_the_set_up() {
    expect 0 "$GLMVIS" info -m "$WEIGHTS" --device cpu
    grep -qE '^fingerprint +[0-9a-f]{16}$' stdout
    contains stdout 'stand-in'
    grep -qE '^backend +cpu$' stdout
    expect 2 "$GLMVIS" info --device cpu
    contains stdout 'JPEG, PNG'
    contains stderr 'glmvis pull'
}

run_tests "$@"
