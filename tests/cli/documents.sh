#!/usr/bin/env bash
# PDFs and TIFFs of several pages, as folders of pages.
# shellcheck source=tests/cli/encoding.bash
source "$(dirname "$0")/encoding.bash"
# shellcheck source=tests/cli/pdf.bash
source "$(dirname "$0")/pdf.bash"

IMAGES=$ROOT/tests/images

need_poppler() { need pdfinfo pdftoppm; }
need_tiff() { "$GLMVIS" info "$IMAGES/rgb.tif" &>/dev/null || skip 'libtiff is not installed'; }

# shows PAGE IMAGE [OPTION...]
shows() { patches "$1" -f raw "${@:3}" | cmp - <(patches "$2" -f raw) || fail "$1 is not $2"; }

# No side is a whole number of pixels: versions of poppler round those differently.
test_a_page_is_what_poppler_shows() {
    need_poppler
    local box='/MediaBox [0 0 60.3 45.7]' drawing='1 0 0 rg 5 5 30 20 re f' page
    pdf a.pdf 31 "$box /Rotate -90|$drawing" "$box /CropBox [10 10 50 30]|$drawing" "$box /Rotate 45|"
    for page in 1 2 3 4; do
        pdftoppm -r 150 -cropbox -f $page -l $page a.pdf >page.ppm
        shows a.pdf/$page page.ppm
    done
    pdftoppm -r 300 -l 1 a.pdf >page.ppm
    shows a.pdf/1 page.ppm --dpi 300
    expect 1 patches a.pdf/5
    contains stderr 'a.pdf/5: it has 4 pages'
    expect 1 patches page.ppm/1
    contains stderr 'has pages to name'
}

test_a_moved_document_is_known_and_its_namesake_is_not() {
    need_poppler
    mkdir first other
    pdf first/a.pdf 31 32
    pdf other/a.pdf 41 42
    touch -r first/a.pdf other/a.pdf
    equal "$(wc -c <other/a.pdf)" "$(wc -c <first/a.pdf)"
    expect 0 patches first --documents -o out
    mv first moved
    expect 0 patches moved --documents -o out
    contains stderr '2 already finished'
    rm -r moved
    expect 2 patches other --documents -o out
    contains stderr 'is the result of'
}

test_view_draws_one_page() {
    need_poppler
    pdf a.pdf 31 32
    pdftoppm -r 150 -f 2 a.pdf >page.ppm
    "$GLMVIS" view -m "$(stand_in)" a.pdf/2 -o page.png
    "$GLMVIS" view -m "$(stand_in)" - -o image.png <page.ppm
    cmp page.png image.png
    expect 1 "$GLMVIS" view -m "$(stand_in)" a.pdf -o all.png
    contains stderr 'only one image'
}

test_a_tiff_has_pages_unless_it_has_one() {
    need_tiff
    mkdir in
    cp "$IMAGES"/{pages,pyramid,thumbnail-first}.tif in
    expect 0 patches in
    equal "$(paths stdout)" 'in/pages.tif/1 in/pages.tif/2 in/pyramid.tif in/thumbnail-first.tif'
    shows in/pages.tif/1 "$IMAGES/palette.png"
    shows in/pages.tif/2 "$IMAGES/gray.png"
    mv in/pages.tif in/pages.jpg
    expect 1 patches in
    contains stderr 'in/pages.jpg: it is a TIFF of 2 pages'
    expect 0 patches in/pages.jpg
    equal "$(paths stdout)" 'in/pages.jpg/1 in/pages.jpg/2'
}

test_a_cut_tiff_gives_its_whole_pages_and_fails() {
    need_tiff
    head -c -300 "$IMAGES/pages.tif" >cut.tif
    expect 1 patches cut.tif
    equal "$(paths stdout)" cut.tif/1
    contains stderr 'cut.tif/2: the TIFF file is cut short'
}

test_folders_take_pdfs_only_when_asked() {
    need_poppler
    pdf in/a.PDF 30 40 50
    pdf in/b.pdf 30
    picture in/c.png 28 28
    expect 0 patches in
    equal "$(paths stdout)" in/c.png
    contains stderr 'passed over 2 PDFs (in/a.PDF, ...); --documents'
    expect 0 patches in --documents
    equal "$(paths stdout)" 'in/a.PDF/1 in/a.PDF/2 in/a.PDF/3 in/b.pdf/1 in/c.png'
    expect 0 patches in --documents --pages 3-,2
    equal "$(paths stdout)" 'in/a.PDF/2 in/a.PDF/3 in/c.png'
    contains stderr 'passed over 1 document with none of the pages (in/b.pdf)'
    expect 1 patches in/b.pdf --pages 2-3
    contains stderr 'it has 1 page, and none that was asked for'
    cp in/b.pdf unnamed
    printf '%s\n' in/a.PDF/2 unnamed >list
    expect 0 patches --files-from list
    equal "$(paths stdout)" 'in/a.PDF/2 unnamed/1'
    local bad
    for bad in 0 3-1 '1,' x -2 '1 2'; do expect 2 patches in --pages "$bad"; done
}

test_info_foretells_each_page() {
    need pdfinfo pdftoppm jq
    TITLE=$'x\nPages: 9\nPage    1 size: 1 x 1 pts' pdf a.pdf 30 '/MediaBox [0 0 595.276 41.89] /Rotate 270|'
    patches a.pdf --dpi 40 | jq -c '[.path, .width, .height, .grid_thw]' >found
    "$GLMVIS" info --json --min-tokens 1 a.pdf --dpi 40 | jq -c '[.path, .width, .height, .grid_thw]' | cmp - found
    equal "$(tail -n 1 found)" '["a.pdf/2",24,331,[1,24,2]]'
}

test_pages_resume_and_shard_one_by_one() {
    need_poppler
    pdf a.pdf 30 40 50 60 70 80
    local output
    for output in out all.npy; do
        patches a.pdf --pages 1-2 -o $output
        expect 0 patches a.pdf -o $output
        contains stderr '4 encoded, 2 already finished'
        expect 2 patches a.pdf -o $output --dpi 100
        contains stderr 'dpi was 150 and is now 100'
    done
    equal "$(files out)" "$(echo a.pdf/{1..6}.npy) manifest.jsonl"
    equal "$(xargs <all.npy.paths.txt)" "$(echo a.pdf/{1..6})"
    cmp <(tail -c +129 all.npy) <(for i in {1..6}; do tail -c +129 "out/a.pdf/$i.npy"; done)
    patches a.pdf -o shared --shard 0/2
    (($(find shared -name '*.npy' | wc -l) % 6 > 0))
    patches a.pdf -o shared --shard 1/2
    same_results out shared
    pdf a.pdf 31 41
    expect 0 patches a.pdf -o out --prune
    contains stderr '2 encoded'
    equal "$(files out)" 'a.pdf/1.npy a.pdf/2.npy manifest.jsonl'
}

test_prune_spares_the_pages_of_a_document_that_has_turned_bad() {
    need_poppler
    need_tiff
    need_tar
    mkdir whole
    pdf whole/a.pdf 30 40 50
    cp "$IMAGES/pages.tif" whole/b.tif
    picture whole/c.png 28 28
    local spoil run
    local runs=('in -o out' 'in -o all.npy' 'in.tar -o members' 'in -o shared --shard 0/2' 'in -o shared --shard 1/2')
    for spoil in 'truncate -s 0 in/a.pdf' 'zero in/a.pdf' 'zero in/b.tif' 'truncate -s 100 in/b.tif'; do
        cp -rT whole in
        tar -cf in.tar -C in .
        # shellcheck disable=SC2086 # several words
        for run in "${runs[@]}"; do patches --documents $run; done
        $spoil
        tar -cf in.tar -C in .
        for run in "${runs[@]}"; do
            # shellcheck disable=SC2086 # several words
            patches --documents $run --prune 2>stderr || equal $? 1
            contains stderr 'nothing was pruned'
        done
        same_results out members
        same_results out shared
        equal "$(find out -name '*.npy' | wc -l)" "$(wc -l <all.npy.paths.txt)"
        [[ -e out/a.pdf/3.npy && -e out/b.tif/2.npy ]]
    done
}

test_pages_in_an_archive_outlive_resharding() {
    need_poppler
    need_tar
    local name count i
    for name in a b c d; do pdf "in/$name.pdf" 30 40 50; done
    picture other.png 28 28
    tar -cf in.tar -C in .
    patches in.tar other.png --documents -o whole
    cp -r whole out
    for count in 2 3; do
        for ((i = 0; i < count; i++)); do
            expect 0 patches in.tar other.png --documents -o out --shard "$i/$count" --prune
            if grep -E 'removed|[1-9][0-9]* encoded' stderr; then fail 'finished pages were removed or redone'; fi
        done
        same_results whole out
    done
    # A pipe among other inputs is read by one shard only.
    patches <(cat in.tar) other.png --documents -o piped
    for i in 0 1 2; do
        patches <(cat in.tar) other.png --documents -o piped --shard $i/3 --prune
        same_results whole piped
    done
    expect 2 patches in.tar --documents --pages 9 -o whole --prune
    contains stderr 'no image was found'
    same_results whole out
}

test_a_bad_page_fails_alone() {
    need_poppler
    pdf a.pdf 30 '/MediaBox [0 0 14400 14400]|' '/MediaBox [0 0 30 30]|0 0 9 9 re f /Lost Do' 40
    expect 1 patches a.pdf -o out
    equal "$(files out)" 'a.pdf/1.npy a.pdf/4.npy manifest.jsonl'
    contains stderr 'a.pdf/2: 30000 x 30000 pixels is past the limit'
    contains stderr 'lower --dpi'
    contains stderr 'a.pdf/3: the PDF is damaged'
}

test_a_fault_that_poppler_passes_over_is_recorded() {
    need_poppler
    pdf a.pdf '/MediaBox [0 0 30 30]|/Lost gs 0 0 9 9 re f'
    expect 0 patches a.pdf -o out
    contains stderr 'a.pdf/1: encoded in spite of damage'
    contains out/manifest.jsonl '"damage":"page 1: '
}

test_a_broken_or_encrypted_pdf_is_refused_with_the_cause() {
    need_poppler
    pdf whole.pdf 30 40
    head -c -100 whole.pdf >cut.pdf
    { cat cut.pdf && head -c 5000 /dev/zero; } >zeros.pdf
    printf '%%PDF-1.4\nnothing\nstartxref\n0\n' >empty.pdf
    sed 's,/Root,/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O (OOOOOOOOOOOOOOOOOOOOOOOOOOOOOOOO) /U (UUUUUUUUUUUUUUUUUUUUUUUUUUUUUUUU) >> /ID [(a) (a)] &,' \
        whole.pdf >locked.pdf
    { head -c -6 whole.pdf && echo '<p>a footer</p>'; } >footer.pdf
    expect 1 patches cut.pdf zeros.pdf empty.pdf locked.pdf footer.pdf -o out
    contains stderr 'cut.pdf: the PDF is cut short'
    contains stderr 'zeros.pdf: the PDF is cut short'
    contains stderr 'empty.pdf: the PDF is damaged'
    contains stderr 'locked.pdf: the PDF is encrypted'
    equal "$(files out)" 'footer.pdf/1.npy footer.pdf/2.npy manifest.jsonl'
    cp whole.pdf cut.pdf
    patches cut.pdf -o out
    equal "$(grep -c '"failed"' out/manifest.jsonl)" 3
    expect 1 env PATH=/nonexistent "$GLMVIS" info whole.pdf
    contains stderr 'install the package poppler-utils'
}

test_joined_pdfs_are_refused() {
    need_poppler
    pdf a.pdf 30 40
    pdf b.pdf 50
    cat a.pdf b.pdf >joined.pdf
    expect 1 patches joined.pdf
    contains stderr 'joined.pdf: the file holds several PDFs'
}

test_compare_fails_the_old_pages_of_a_document_that_has_since_failed() {
    need_poppler
    pdf whole.pdf 30 40
    picture b.png 28 28
    local output
    for output in out all.npy; do
        cp whole.pdf a.pdf
        patches a.pdf b.png -o "golden-$output"
        patches a.pdf b.png -o "$output"
        expect 1 patches a.pdf b.png --pages 9 -o "$output"
        expect 0 "$GLMVIS" compare "golden-$output" "$output"
        head -c -100 whole.pdf >a.pdf
        expect 1 patches a.pdf b.png -o "$output"
        "$GLMVIS" compare "golden-$output" "$output" >said 2>&1 && fail "$output passed"
        contains said 'a.pdf has since failed'
        cat whole.pdf >a.pdf
        patches a.pdf b.png -o "$output"
        expect 0 "$GLMVIS" compare "golden-$output" "$output"
    done
}

test_a_live_pipe_gets_one_line_for_a_document() {
    need pdfinfo pdftoppm jq
    pdf a.pdf 30 60
    printf '%s\n' a.pdf a.pdf/2 >list
    patches --files-from - <list >lines
    patches a.pdf >pages
    jq -ne --slurpfile lines lines --slurpfile pages pages '($lines | length) == 2 and $lines[1] == $pages[1]
        and $lines[0].embedding == $pages[0].embedding + $pages[1].embedding
        and [$lines[0].pages[] | [.page, .grid_thw, .first_row]] == [[1, [1, 6, 6], 0], [2, [1, 6, 10], 36]]'
    embed --pool mean --files-from - <list | jq -es '.[0].embedding[1:] == .[1].embedding'
    patches --files-from - -o out <list >lines
    equal "$(jq -c '[.pages[]?.output, .output]' lines | xargs)" '[out/a.pdf/1.npy,out/a.pdf/2.npy,null] [out/a.pdf/2.npy]'
}

test_documents_come_through_pipes_and_archives() {
    need_poppler
    need_tiff
    need_tar
    pdf in/a.pdf 30 40
    cp "$IMAGES/pages.tif" in
    picture in/z.png 28 28
    patches in --documents -o plain
    tar -C in --sort=name -cf a.tar .
    expect 0 patches a.tar -o out
    contains stderr 'passed over 1 PDF (a.tar/a.pdf)'
    expect 0 patches a.tar -o out --documents
    contains stderr '2 encoded, 3 already finished'
    same_results plain out
    patches - -o piped <in/a.pdf
    diff -r plain/a.pdf piped/stdin
    for count in 0 2; do
        expect 0 patches - -o piped.npy < <(cat in/pages.tif)
        contains stderr "$count already finished"
    done
    expect 1 patches - < <(cat in/a.pdf in/a.pdf)
    contains stderr 'several PDFs'
}

run_tests "$@"
