# shellcheck shell=bash
# Changing the values of a safetensors file of weights. It needs jq.

# overwrite FILE TENSOR BYTES: the start of one of the tower's tensors.
overwrite() {
    local header offset
    header=$(od -An -N8 -tu8 "$1")
    offset=$(head -c $((8 + header)) "$1" | tail -c +9 | jq ".[\"model.visual.$2\"].data_offsets[0]")
    printf '%b' "$3" | dd of="$1" oflag=seek_bytes seek=$((8 + header + offset)) conv=notrunc status=none
}
