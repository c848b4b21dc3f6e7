#!/usr/bin/env bash
# Writes a wheel that holds the libraries that it needs, to BUILD/wheel: encoder/python/wheel.sh BUILD
# `make wheel` runs it. The wheel suits any Linux whose C library is no older than this machine's.
set -euo pipefail
export BUILD=$1
tools=$(realpath "$BUILD")/wheel-tools
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

[[ -x $tools/bin/auditwheel ]] ||
    { "${PYTHON:-python3}" -m venv "$tools" && "$tools/bin/pip" -q install auditwheel patchelf wheel; }
PATH=$tools/bin:$PATH:/sbin

# What the program loads by name on first use, which auditwheel cannot see. Some stay the system's: CUDA's are its
# driver's or too large, curl and OpenSSL need its updates, and HEIC's codecs are patented.
loaded_on_first_use() {
    readelf -p .rodata "$1" | grep -oE 'lib[a-z0-9]+\.so(\.[0-9]+)+$' | sort -u |
        grep -vE '^lib(cu|nv|crypto|heif|dl\.|pthread\.|rt\.)'
}

path_of() { ldconfig -p | awk -v name="$1" '$1 == name && /64/ && !found++ {print $NF}'; }

# From a library's name in the wheel, with or without auditwheel's hash, to the Debian package that has it.
package_of() {
    dpkg-query -S "*/$(cc -dumpmachine)/$(sed -E 's/-[0-9a-f]{8}\././' <<<"$1")" 2>/dev/null |
        awk -F '[:,]' '!found++ {print $1}'
}

# unpack WHEEL: replaces it by its files in $tree.
unpack() {
    rm -rf "$work/tree"
    wheel unpack -d "$work/tree" "$1" >/dev/null
    rm "$1"
    tree=$(echo "$work"/tree/*)
}

pip -q wheel --no-deps -w "$work" .
unpack "$work"/*.whl
package=$tree/glmvis
mkdir "$package/lib"
for name in $(loaded_on_first_use "$package/bin/glmvis"); do cp "$(path_of "$name")" "$package/lib/$name"; done
strip "$package/_core.abi3.so" "$package/bin/glmvis"
patchelf --set-rpath "\$ORIGIN/lib" "$package/_core.abi3.so"
patchelf --set-rpath "\$ORIGIN/../lib" "$package/bin/glmvis"
wheel pack -d "$work" "$tree" >/dev/null

auditwheel repair -w "$work/repaired" "$work"/*.whl 2>"$work/log" || { cat "$work/log" && exit 1; }
unpack "$work"/repaired/*.whl
# cuBLAS may come from NVIDIA's package beside this one, or from the toolkit.
cublas() { echo "$1/nvidia/cu13/lib:$1/nvidia/cublas/lib:/usr/local/cuda/lib64"; }
patchelf --add-rpath "$(cublas "\$ORIGIN/..")" "$package/_core.abi3.so"
patchelf --add-rpath "$(cublas "\$ORIGIN/../..")" "$package/bin/glmvis"
for library in "$package"/lib/* "$tree"/glmvis.libs/*; do
    if owner=$(package_of "$(basename "$library")"); then
        install -D -m 644 "/usr/share/doc/$owner/copyright" "$package/licences/$owner"
    else
        echo "No licence was found for $(basename "$library"); add it before you pass the wheel on."
    fi
done
mkdir -p "$BUILD/wheel"
wheel pack -d "$BUILD/wheel" "$tree" >/dev/null
ls "$BUILD"/wheel/*.whl
