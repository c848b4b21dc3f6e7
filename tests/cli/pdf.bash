# shellcheck shell=bash
# Small PDFs for the tests.

# pdf FILE PAGE...: a PAGE is "ENTRIES|CONTENT", or a width in points for a page of its own gray with a black corner.
pdf() {
    local file=$1 page kids='' objects=() offsets=() text=$'%PDF-1.4\n' i
    shift
    for page; do
        [[ $page == *'|'* ]] || page="/MediaBox [0 0 $page 40]|0.$page g 0 0 999 99 re f 0 g 0 0 9 9 re f"
        local content=${page#*|} number=$((3 + ${#objects[@]}))
        kids+="$number 0 R "
        objects+=("<< /Type /Page /Parent 2 0 R /Contents $((number + 1)) 0 R ${page%%|*} >>"
            "<< /Length ${#content} >>"$'\nstream\n'"$content"$'\nendstream')
    done
    objects=('<< /Type /Catalog /Pages 2 0 R >>' "<< /Type /Pages /Count $# /Kids [$kids] >>" "${objects[@]}"
        "<< /Title (${TITLE:-A test}) >>")
    for i in "${!objects[@]}"; do
        offsets+=("${#text}")
        text+="$((i + 1)) 0 obj"$'\n'"${objects[i]}"$'\nendobj\n'
    done
    mkdir -p "$(dirname -- "$file")"
    {
        printf '%sxref\n0 %d\n0000000000 65535 f \n' "$text" $((${#objects[@]} + 1))
        printf '%010d 00000 n \n' "${offsets[@]}"
        printf 'trailer\n<< /Size %d /Root 1 0 R /Info %d 0 R >>\n' $((${#objects[@]} + 1)) ${#objects[@]}
        printf 'startxref\n%d\n%%%%EOF\n' ${#text}
    } >"$file"
}
