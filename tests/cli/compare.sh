#!/usr/bin/env bash
# glmvis compare and glmvis view, as a user calls them.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# NumPy and the safetensors package wrote those that are used here, each with the same [2, 2, 3] values.
FOREIGN=$ROOT/tests/fuzz/embedding.seeds

encode() { "$GLMVIS" encode -q -m "$(stand_in)" --precision exact "$@"; }
compare() { expect "$1" "$GLMVIS" compare "${@:2}"; }
spoil() { "$BUILD/tests/tools/spoil" "$@"; }

# One image of 4 rows of 5 tokens, in every format.
results() {
    if [[ ! -d $COMMON/results ]]; then
        picture a.ppm 140 112
        for format in npy json safetensors f32; do encode a.ppm -o "a.$format"; done
        mkdir "$COMMON/results" && cp a.* "$COMMON/results"
    fi
    cp "$COMMON"/results/* .
}

png_size() { od -An -j16 -N8 -tu4 --endian=big "$1" | xargs; }

test_any_two_formats_agree() {
    results
    for golden in npy json safetensors f32; do
        for candidate in npy json safetensors f32; do compare 0 --bitwise "a.$golden" "a.$candidate"; done
    done
    "$GLMVIS" compare --bitwise a.npy - <a.json
    compare 0 --bitwise a.json <(cat a.npy)
}

test_files_from_other_programs() {
    for file in "$FOREIGN"/{*.npy,line.json,lone.safetensors}; do compare 0 --bitwise "$FOREIGN/line.json" "$file"; done
    printf '\xef\xbb\xbf[[[-2.5, -1.5, -0.5],\r\n [0.5, 1.5, 2.5]],\r\n [[3.5, 4.5, 5.5], [6.5, 7.5, 85e-1]]]\r\n' >a.json
    compare 0 --bitwise "$FOREIGN/f32.npy" a.json
}

test_figures() {
    echo '[[3, 4], [0, 12]]' >golden.json
    echo '[[3, 5], [0, 12]]' >candidate.json
    compare 0 golden.json candidate.json --precision half
    contains stdout 'relative L2         0.0769 (at most 0.1)' # 1 / 13
    contains stdout 'cosine              0.99745'              # 173 / (13 sqrt(178))
    contains stdout 'largest difference  1 at [0, 1]'
    contains stdout 'worst token         0.2 (at most 0.5) at row 0'
    compare 1 golden.json candidate.json --tolerance 0.07
    compare 1 golden.json candidate.json --precision half --token-tolerance 0.19
    compare 1 golden.json candidate.json --bitwise --json
    contains stdout '"passed":false'
    contains stdout '"unequal_values":1,'
    compare 2 golden.json candidate.json --bitwise --tolerance 1
}

test_bounds_follow_what_is_recorded() {
    results
    cp a.safetensors b.safetensors && spoil b.safetensors -81926 81920 1.001
    compare 1 a.json b.safetensors
    contains stdout 'float32 arithmetic'
    lacks stdout --precision
    compare 1 a.json b.safetensors --precision half # it is only for files that record none
    sed 's/"precision":"exact"/"precision":"half"/' a.json >half.json
    compare 0 half.json b.safetensors
    contains stdout 'precision "half" against "exact"'
}

test_a_file_that_records_nothing_is_held_to_float32() {
    results
    cp a.npy port.npy && spoil port.npy -81920 81920 1.03
    for golden in a.safetensors a.npy; do
        compare 1 "$golden" port.npy
        contains stdout 'at most 0.0002'
        contains stdout 'add --precision half'
        compare 0 "$golden" port.npy --precision half
    done
    compare 1 a.safetensors port.npy --json
    contains stdout '"would_pass_as_half":true'
    compare 1 a.safetensors port.npy --tolerance 0.01
    lacks stdout --precision
    spoil port.npy -81920 81920 2
    compare 1 a.safetensors port.npy
    lacks stdout --precision
}

test_a_file_of_16_bits_is_taken_to_be_computed_so() {
    results
    encode a.ppm --dtype f16 -o port.npy
    compare 0 a.safetensors port.npy
    contains stdout 'at most 0.1)'
    compare 0 a.safetensors port.npy --precision exact
    contains stdout 'at most 0.000688)' # 0.0002 + 2^-11
}

test_narrow_types() {
    results
    encode a.ppm --dtype bf16 -o b.safetensors
    encode a.ppm --dtype bf16 -o b.raw
    compare 0 a.json b.safetensors
    compare 1 a.json b.safetensors --bitwise
    compare 1 b.safetensors b.raw
    contains stdout --raw-dtype
    compare 0 b.safetensors b.raw --raw-dtype bf16 --bitwise
}

test_one_wrong_token_among_thousands() {
    results
    for _ in {1..150}; do cat a.f32; done >golden.f32
    cp golden.f32 candidate.f32 && spoil candidate.f32 $((2345 * 4096)) 4096 0
    compare 1 golden.f32 candidate.f32 --precision half
    contains stdout 'the worst token is over its bound'
    contains stdout 'at row 2345'
}

test_worst_token_has_its_place() {
    results
    cp a.f32 b.f32 && spoil b.f32 $((13 * 4096)) 4096 -1
    compare 1 a.json b.f32
    contains stdout 'token 13: row 2, column 3; pixels x 84-111, y 56-83'
    compare 1 a.npy b.f32 --image a.ppm --json
    contains stdout '"index":13,"pair":0,"row":2,"column":3'

    encode a.ppm --stage embed -o embed.safetensors
    encode a.ppm --stage embed -o embed.f32 && spoil embed.f32 $((27 * 1024)) 1024 -1
    compare 1 embed.safetensors embed.f32
    contains stdout 'patch 27: row 3, column 3;'
}

test_nan_fails_even_against_itself() {
    results
    spoil a.f32 5000 1 nan
    compare 1 a.npy a.f32 --tolerance 1000
    contains stdout 'candidate has NaN or infinity in 1 of its values, first at row 1, column 904'
    compare 1 a.f32 a.f32 --bitwise
}

test_other_shapes_and_weights_are_named() {
    results
    echo '[[1, 2, 3], [4, 5, 6]]' >wide.json
    echo '[[1, 2], [3, 4], [5, 6]]' >tall.json
    compare 1 wide.json tall.json
    contains stdout '[2, 3] against [3, 2]'
    sed 's/"grid_thw":\[1,8,10\]/"grid_thw":[1,10,8]/' a.json >turned.json
    compare 1 a.json turned.json
    contains stdout 'the grids differ'
    "$GLMVIS" encode -m "$(stand_in 1 1)" a.ppm -o other.safetensors
    compare 1 a.json other.safetensors
    contains stdout 'settings differ     weights "'
}

test_bad_files_are_named() {
    results
    refused() { compare 1 a.npy "$1" && contains stdout "$1" && contains stdout "$2"; }
    for format in npy json safetensors f32; do
        head -c 20001 "a.$format" >"cut.$format"
        refused "cut.$format" 'cut short'
    done
    printf '[[1.5, -' >sign.json && refused sign.json 'cut short'
    refused absent.npy 'No such file'
    : >empty.npy && refused empty.npy 'is empty'
    refused a.ppm 'not an embedding'
    echo 'version https://git-lfs.github.com/spec/v1' >lfs.npy && refused lfs.npy 'git lfs pull'
    LC_ALL=C sed 's/<f4/<i4/' a.npy >whole.npy && refused whole.npy '<i4'
    echo '[[1, 2], [3]]' >ragged.json && refused ragged.json 'one length'
    sed 's/"format_version":1/"format_version":2/' a.json >later.json && refused later.json 'later release'
}

test_a_pipe_may_bring_more_than_an_image_may_have() {
    local shape="(524289, 1024)" # a row past 2 GiB
    printf "\x93NUMPY\x01\x00v\x00%-117s\n" "{'descr': '<f4', 'fortran_order': False, 'shape': $shape, }" >large.npy
    truncate -s +$((524289 * 4096)) large.npy
    head -c 4096 /dev/zero >small.f32
    expect 1 "$GLMVIS" compare - small.f32 < <(cat large.npy)
    contains stdout 'the shapes differ: [524289, 1024] against'
}

test_json_lines_pair_up_in_order() {
    results
    cat a.json a.json >two.jsonl
    compare 0 two.jsonl two.jsonl
    contains stdout '2 passed, 0 failed'
    compare 1 two.jsonl a.json
    contains stdout 'the golden holds more'
}

test_folders() {
    picture in/a.ppm 112 112 1
    picture in/deep/b.ppm 112 112 2
    encode in -o golden --dtype f16
    encode in -o new --dtype f16 -f raw
    compare 0 golden new/ --bitwise
    contains stdout '2 passed, 0 failed'
    for part in '' /deep /deep/b.ppm; do # the manifest gives the type and the precision
        compare 0 "golden$part$([[ $part == *ppm ]] && echo .npy)" "new$part$([[ $part == *ppm ]] && echo .raw)"
        contains stdout 'float32 arithmetic'
    done

    cp new/a.ppm.raw new/deep/b.ppm.raw
    compare 1 golden new
    contains stdout '1 passed, 1 failed'
    contains stdout 'new/deep/b.ppm.raw'
    rm new/deep/b.ppm.raw
    compare 1 golden new
    contains stdout 'deep/b.ppm is missing from the candidate'
    compare 1 new golden
    contains stdout 'deep/b.ppm is missing from the golden'

    mkdir empty
    compare 1 empty empty
    compare 1 golden empty
    compare 2 golden new/a.ppm.raw
}

test_hidden_files_count_only_if_a_manifest_lists_them() {
    picture a.ppm 112 112 1
    picture .cache/b.ppm 112 112 2
    encode a.ppm .cache/b.ppm -o golden
    cp -r golden new
    mkdir new/.editor
    touch new/.editor/settings.json new/._a.ppm.npy
    compare 0 golden new
    cp new/a.ppm.npy new/.cache/b.ppm.npy
    compare 1 golden new
    contains stdout 'new/.cache/b.ppm.npy'
}

test_matrices() {
    picture in/a.ppm 112 112 1
    picture in/b.ppm 112 112 2
    encode in --pool mean -o golden.npy
    encode in --pool mean -o new.safetensors
    compare 0 golden.npy new.safetensors
    contains stdout 'float32 arithmetic'
    lacks stdout in/

    # Each row is held to the whole tolerance, and named by its image.
    tail -c +129 golden.npy >port.f32
    spoil port.f32 4096 4096 1.12
    compare 1 golden.npy port.f32 --precision half
    contains stdout 'the worst token is over its bound'
    contains stdout 'image               in/b.ppm'
    spoil port.f32 7 1 nan
    compare 1 port.f32 new.safetensors --json
    contains stdout '"image":"in/a.ppm"'

    # A row outlives its image's failure, and is then no result of this build.
    : >in/b.ppm
    expect 1 encode in --pool mean -o new.safetensors --overwrite
    compare 1 golden.npy new.safetensors
    contains stdout 'in/b.ppm has since failed'
    picture in/b.ppm 112 112 2
    encode in --pool mean -o new.safetensors
    compare 0 golden.npy new.safetensors
}

test_heatmap() {
    results
    cp a.f32 b.f32 && spoil b.f32 $((13 * 4096)) 4096 -1
    compare 1 a.json b.f32 --heatmap map.png
    # Black, but for one white cell.
    {
        printf 'P6\n140 112\n255\n'
        head -c $((56 * 420)) /dev/zero
        for _ in {1..28}; do printf '%252s%s%84s' '' "$(printf 'w%.0s' {1..84})" ''; done | tr ' w' '\000\377'
        head -c $((28 * 420)) /dev/zero
    } >expected.ppm
    cmp <("$GLMVIS" encode --stage patches -f raw map.png) <("$GLMVIS" encode --stage patches -f raw expected.ppm)

    compare 2 a.npy b.f32 --heatmap none.png
    contains stderr --image
    [[ ! -e none.png ]]
    compare 1 a.npy b.f32 --heatmap both.png --image a.ppm
    equal "$(png_size both.png)" '288 112'
}

test_view() {
    picture a.png 140 112
    cp a.png before
    expect 0 "$GLMVIS" view -m "$(stand_in)" a.png -o map.png
    equal "$(png_size map.png)" '288 112'
    expect 2 "$GLMVIS" view -m "$(stand_in)" a.png -o ./a.png
    cmp a.png before
    expect 2 "$GLMVIS" view -m "$(stand_in)" a.png
    expect 2 "$GLMVIS" view -m "$(stand_in)" a.png -o map.jpg
    expect 1 "$GLMVIS" view -m "$(stand_in)" absent.png -o other.png
    [[ ! -e other.png && ! -e map.jpg ]]
}

run_tests "$@"
