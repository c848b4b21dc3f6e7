#!/usr/bin/env bash
# Fails if a source includes a header from a layer above its own: scripts/check-includes.sh FILE...
set -euo pipefail

# From the bottom up. Folders on one line may include each other.
awk '
BEGIN {
    count = split("base/ | kernels/ | encoder/media/ weights/ | encoder/core/ encoder/formats/ encoder/glmvis.h encoder/version.h" \
                  " | encoder/sources/ encoder/store/ | encoder/commands/ encoder/python/ main.c | tests/ scripts/", layers, "|")
}
function layer(path,    i, j, names) {
    for (i = 1; i <= count; i++)
        for (j = split(layers[i], names, " "); j > 0; j--)
            if (index(path, names[j]) == 1) return i
    print FILENAME ": " path " is in no layer"
    failed = 1
}
/^ *# *include "/ {
    split($0, quoted, "\"")
    if (layer(quoted[2]) <= layer(FILENAME) || quoted[2] == "encoder/version.h") next
    print FILENAME ":" FNR ": " quoted[2] " is from a higher layer"
    failed = 1
}
END {exit failed}
' "$@"
