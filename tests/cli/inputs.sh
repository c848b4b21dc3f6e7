#!/usr/bin/env bash
# How encode finds its inputs: folders, lists and tar files.
# shellcheck source=tests/cli/encoding.bash
source "$(dirname "$0")/encoding.bash"

test_a_folder_is_walked_in_order_without_what_is_hidden() {
    local name
    for name in b.JPG a.png sub/deep/c.Jpeg Z.png ._a.png .git/d.png notes.txt; do picture "in/$name" 28 28; done
    picture elsewhere/e.png 28 28
    ln -s ../elsewhere in/linked
    ln -s .. in/sub/loop
    mkfifo in/pipe.png
    expect 0 patches in/
    equal "$(paths stdout)" 'in/Z.png in/a.png in/b.JPG in/linked/e.png in/sub/deep/c.Jpeg'
    ln -s nowhere in/dangling.png
    expect 1 patches in
    contains stderr 'in/dangling.png: No such file'
}

test_a_web_of_links_gives_each_image_once() {
    local i j
    for i in {0..10}; do
        picture "web/$i/x.png" 28 28
        for j in {0..10}; do ln -s "../$j" "web/$i/to-$j"; done
    done
    mkdir in
    ln -s ../web/0 in/entrance
    expect 0 "$GLMVIS" info web
    contains stdout '11 inputs'
    contains stderr 'links passed over'
    expect 0 "$GLMVIS" info in
    contains stdout '11 inputs'
    patches web -o out
    cp -a web/. out
    expect 0 "$GLMVIS" compare out out
    contains stdout '11 passed'
}

test_a_pipe_or_a_bad_line_fails_alone() {
    picture a.png 28 28
    mkfifo pipe.png pipe.tar pipe.mp4
    { printf '%s\n' pipe.* /dev/zero "$(printf 'x%.0s' {1..5000})" && echo a.png; } >list
    expect 1 patches --files-from list
    contains stderr '1 encoded, 0 already finished, 5 failed'
    expect 1 patches --files-from - < <(printf 'a\0b\n' && cat list)
    equal "$(grep -c '"error"' stdout) $(wc -l <stdout)" '6 7'
    contains stdout 'too long'
    contains stdout 'add -0'
    expect 1 patches pipe.png a.png
    equal "$(paths stdout)" a.png
}

test_finding_no_image_is_an_error() {
    mkdir in
    touch in/clip.mp4 in/000.tar list
    expect 2 patches in -o out
    contains stderr 'no image was found'
    contains stderr '--videos'
    contains stderr '*.tar'
    [[ ! -e out ]]
    expect 2 patches --files-from list
    expect 2 patches --files-from -
}

test_lists_as_people_save_them() {
    picture 'a b.png' 28 28
    picture $'two\nlines.png' 28 28
    printf '\xef\xbb\xbfa b.png\r\n\r\n  \r\n./a b.png' >list
    expect 0 patches --files-from list
    equal "$(paths stdout)" 'a b.png ./a b.png'
    printf 'two\nlines.png\0a b.png\0' >list
    expect 0 patches --files-from list -0
    equal "$(paths stdout)" 'two\nlines.png a b.png'
    expect 2 patches --files-from list
    contains stderr 'add -0'
    printf '\xff\xfea\0 \0b\0' >list
    expect 2 patches --files-from list
    contains stderr UTF-16
    expect 2 patches --files-from - < <(yes | tr -d '\n' || true)
    contains stderr 'too long'
}

test_a_piped_list_is_answered_line_by_line() {
    pictures in 2
    local path answer
    mkfifo questions answers
    embed --pool mean --files-from - <questions >answers &
    exec 3>questions 4<answers
    for path in in/100.png missing.png in/101.png in/100.png; do
        echo "$path" >&3
        read -r -t 120 answer <&4
        [[ $answer == "{\"path\":\"$path\",\"$([[ -e $path ]] && echo width || echo error)\""* ]]
    done
    exec 3>&-
    expect 1 wait $!
}

test_a_tar_is_read_as_a_folder() {
    need_tar
    pictures in/sub 3
    picture in/café.JPG 40 40
    picture in/._café.JPG 40 40
    echo caption | tee in/sub/100.txt >in/sub/100.json
    tar -C in --format=pax -cf a.tar .
    tar -C in -czf a.tgz .
    patches in -o plain
    patches a.tar -o from-tar
    patches a.tgz -o from-tgz
    same_results plain from-tar
    same_results plain from-tgz
    contains from-tar/manifest.jsonl '"path":"a.tar/sub/100.png"'
    expect 0 patches a.tar -o from-tar
    contains stderr '0 encoded, 4 already finished'
    expect 0 "$GLMVIS" info a.tar
    contains stdout '4 inputs'
}

test_a_member_cannot_leave_the_output_folder_or_share_a_name() {
    need_tar
    pictures in 2
    tar -C in -Pcf a.tar --transform 's,100,../../up,;s,101,/abs/b,' 100.png 101.png
    ln -s 100.png in/link.png
    tar -C in -Prf a.tar --transform 's,101,up,' 101.png link.png
    expect 1 patches a.tar -o deep/out
    equal "$(files deep)" 'out/abs/b.png.npy out/manifest.jsonl out/up.png.npy'
    contains stderr 'is also that of a.tar/up.png'
    contains stderr 'a.tar/link.png: it is a link'
    patches in/100.png -f npy | cmp - deep/out/up.png.npy
}

test_a_cut_tar_gives_its_whole_members_and_fails() {
    need_tar
    pictures in 2
    tar -C in -cf whole.tar 100.png 101.png
    head -c 5000 whole.tar >cut.tar
    expect 1 patches cut.tar
    equal "$(paths stdout)" cut.tar/100.png
    contains stderr 'cut.tar/101.png: the archive is cut'
    head -c 2200 whole.tar >cut.tar
    expect 1 patches cut.tar
    contains stderr 'cut.tar: the archive is cut'
    head -c 2048 whole.tar >cut.tar
    expect 1 patches cut.tar
    contains stderr 'cut.tar: the archive is cut'
    cp in/100.png fake.tar
    expect 1 patches fake.tar
    contains stderr 'not a tar file'
}

# refused_whole ARCHIVE CAUSE
refused_whole() {
    expect 1 patches "$1" good.png -o "from-$1/"
    contains stderr "$2"
    equal "$(files "from-$1")" 'good.png.npy manifest.jsonl'
    equal "$(grep -c '"done"' "from-$1/manifest.jsonl")" 1
}

test_nothing_is_taken_from_a_damaged_archive() {
    need_tar
    pictures in 12
    picture good.png 28 28
    tar -C in -cf whole.tar .
    cp whole.tar tail.tar
    zero tail.tar 20000
    refused_whole tail.tar 'ends in a long run of zeros'
    tar -C in -b 256 -cf large-records.tar .
    zero large-records.tar 20000
    refused_whole large-records.tar 'ends in a long run of zeros'
    cp whole.tar hole.tar
    zero hole.tar 10000 15000
    refused_whole hole.tar 'goes on after a run of zeros'
    gzip <tail.tar >tail.tgz
    refused_whole tail.tgz 'ends in a long run of zeros'
    gzip <whole.tar >checksum.tgz
    zero checksum.tgz $(($(size checksum.tgz) - 8)) 4
    refused_whole checksum.tgz 'incorrect data check'
    gzip <whole.tar | head -c -4 >cut.tgz
    refused_whole cut.tgz 'it stops short'
    { head -c 9000 whole.tar | gzip && tail -c +9001 whole.tar | gzip; } >parts.tgz
    expect 0 "$GLMVIS" info parts.tgz
    contains stdout '12 inputs'
    local blocks
    for blocks in 1 20 64 2048; do
        tar -C in -b "$blocks" -czf padded.tgz .
        expect 0 "$GLMVIS" info padded.tgz
    done
}

test_a_finished_archive_is_not_read_again() {
    need_tar
    pictures in 6
    tar -C in -cf a.tar .
    cp -p a.tar whole.tar
    local output shard
    for output in out all.npy; do
        for shard in 0/1 0/2; do
            cp -p whole.tar a.tar
            patches a.tar -o "$output" --shard "$shard"
            zero a.tar
            expect 0 patches a.tar -o "$output" --shard "$shard" --prune
            contains stderr ' 0 encoded, '
            lacks stderr removed
        done
    done
    cp -p whole.tar a.tar
    patches a.tar -o out
    rm out/103.png.npy
    expect 0 patches a.tar -o out
    contains stderr '1 encoded, 5 already finished'
    touch a.tar
    expect 0 patches a.tar -o out
    contains stderr '6 encoded'
}

test_a_run_says_what_it_passed_over() {
    local name command
    for name in a.png b.dat c .d.png; do picture "in/$name" 28 28; done
    for name in a.txt a.json d.mp4 e.pdf f.tar g.NEF h.docx i.zip; do echo text >"in/$name"; done
    for command in info encode; do
        expect 0 "$GLMVIS" $command in --stage patches --min-tokens 1 -o out --overwrite --prune
        contains stderr 'passed over 1 PDF (in/e.pdf); --documents'
        contains stderr 'passed over 1 video (in/d.mp4); --videos'
        contains stderr 'passed over 1 tar file (in/f.tar)'
        contains stderr 'passed over 2 pictures under an unknown extension (in/b.dat, ...)'
        contains stderr 'passed over 2 files in a format that glmvis does not read (in/g.NEF, ...)'
        contains stderr 'passed over 1 file of no known kind (in/i.zip)'
        contains stderr 'passed over 2 sidecar files'
        contains stderr 'passed over 1 name that starts with a dot'
        [[ $command == encode || ! -e out ]]
    done
    expect 0 patches in -o out -q
    contains stderr 'passed over 1 PDF'
    lacks stderr sidecar
    expect 0 "$GLMVIS" info in -o all.jsonl
    contains stdout 'as json'
    expect 0 "$GLMVIS" info --frames in
    contains stderr 'passed over 8 names among the frames'
}

test_a_member_is_told_by_its_content() {
    need_tar
    picture in/0.img 28 28
    picture in/1 28 28 1
    echo label | tee in/0.cls >in/2.xyz
    tar -C in --sort=name -cf a.tar .
    for _ in 1 2; do
        expect 0 patches a.tar -o out
        contains stderr 'passed over 1 file of no known kind (a.tar/2.xyz)'
    done
    equal "$(files out)" '0.img.npy 1.npy manifest.jsonl'
    patches in/1 -f npy | cmp - out/1.npy
}

test_an_archive_may_be_piped() {
    need_tar
    pictures in 6
    patches in -o plain
    patches - -o out < <(tar -C in -c .)
    same_results plain out
    expect 0 patches <(tar -C in -cz .) -o out
    contains stderr '0 encoded, 6 already finished'
    patches - -o shared --shard 0/2 < <(tar -C in -c .)
    patches - -o shared --shard 1/2 < <(tar -C in -c .)
    same_results plain shared
    equal "$(cat shared/manifest* | grep -c '"done"')" 6
    patches - -o all.npy < <(tar -C in -c .)
    equal "$(wc -l <all.npy.paths.txt)" 6
    # Another stream is another source, even if its names are the same.
    picture other/100.png 28 28 9
    expect 1 patches - -o out < <(tar -C other -c .)
    same_results plain out
    patches - -o all.npy < <(tar -C other -c .)
    equal "$(wc -l <all.npy.paths.txt)" 7
    expect 1 patches - -o cut < <(tar -C in -cz . | head -c -4)
    equal "$(files cut)" manifest.jsonl
    TMPDIR=/nonexistent expect 1 patches - < <(tar -C in -c .)
    contains stderr TMPDIR
}

test_prune_spares_the_members_of_an_archive_whose_download_failed() {
    need_tar
    pictures in 4
    picture other.png 28 28
    tar -cf in.tar -C in .
    patches - -o out <in.tar
    local before body
    before=$(files out)
    for body in '' '<h1>Not found</h1>'; do
        expect 1 patches - -o out --prune < <(printf %s "$body")
        contains stderr 'nothing was pruned'
        expect 1 patches other.png <(printf %s "$body") -o out --prune
        contains stderr 'nothing was pruned'
        rm out/other.png.npy
        equal "$(files out)" "$before"
    done
}

test_images_joined_on_standard_input_are_refused() {
    local images=$ROOT/tests/images
    printf '\0\0\0\20ftypisom\0\0\0\0\0\0\0\14mdat\377\330\377\340' | cat "$images/420.jpg" - >motion.jpg
    expect 0 patches - <motion.jpg
    expect 0 patches - <"$images/two-views.mpo"
    local first
    for first in motion.jpg "$images"/{two-views.mpo,rgb.png}; do
        expect 1 patches - < <(cat "$first" "$images/gray.jpg")
        contains stderr 'standard input: it holds several images'
    done
    expect 1 tower - --stage all -o stages.safetensors < <(cat "$images"/{rgb.png,gray.jpg})
    contains stderr 'it holds several images'
}

test_levels_bear_only_on_the_images_that_need_them() {
    mkdir in
    cp "$ROOT"/tests/images/{12-bit,rgb}.png in
    local output
    for output in out all.npy; do
        expect 1 patches in -o $output
        contains stderr 'set --levels'
        expect 0 patches in -o $output --levels stretch
        contains stderr '1 encoded, 1 already finished'
        expect 2 patches in -o $output --levels 0:4095
        contains stderr 'levels was "stretch" and is now "0:4095"'
    done
    expect 2 patches in --levels 9:1
}

run_tests "$@"
