#!/usr/bin/env bash
# Installs the missing Debian or Ubuntu packages that a build needs: scripts/setup.sh [test] [fuzz] [lint] [python]
# Where it cannot, it names them and lets the build try. GLMVIS_SETUP=no makes it only name them.
set -euo pipefail

packages=(
    gcc libc6-dev make curl ca-certificates
    libcjson-dev libxxhash-dev libsqlite3-dev zlib1g-dev libcurl4-openssl-dev libssl-dev
    libjpeg-dev libpng-dev libgif-dev libopenjp2-7-dev libstb-dev libwebp-dev libtiff-dev libheif-dev libarchive-dev
    libmicrohttpd-dev libzmq3-dev
)
# Later releases of libheif keep their HEIC and AVIF codecs in packages of their own.
heif_plugins=(libheif-plugin-libde265 libheif-plugin-dav1d)

# pkgconf would displace pkg-config, which older systems have.
command -v pkg-config >/dev/null || packages+=(pkgconf)

for purpose; do
    case $purpose in
    test) packages+=(ffmpeg poppler-utils jq parallel mandoc) ;;
    fuzz) packages+=(clang libclang-rt-dev libomp-dev) ;;
    lint) packages+=(git clang-format clang-tidy libomp-dev shellcheck python3-venv python3-dev) ;;
    python) packages+=(python3-venv python3-dev) ;;
    *) echo "usage: $0 [test] [fuzz] [lint] [python]" >&2 && exit 2 ;;
    esac
done

if [[ -n $("$(dirname "$0")/find-nvcc.sh") ]]; then
    packages+=(g++)
else
    echo "There is no nvcc of CUDA 12.8 or later, so glmvis is built for the CPU alone. For the GPU, install the"
    echo "CUDA Toolkit (https://developer.nvidia.com/cuda-downloads) and run make again."
fi

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. If the build fails, install your system's forms of: ${packages[*]}"
    exit 0
fi

installed() { [[ $(dpkg-query -W -f '${db:Status-Status} ' "$1" 2>/dev/null) =~ (^| )installed ]]; }

find_missing() {
    missing=()
    for name in "${packages[@]}"; do installed "$name" || missing+=("$name"); done
    local where_offered=(libjxl-dev)
    if ! installed libheif1 || [[ $(dpkg-query -W -f '${Depends} ${Recommends} ${Suggests}' libheif1) == *plugin* ]]; then
        where_offered+=("${heif_plugins[@]}")
    fi
    for name in "${where_offered[@]}"; do
        if ! installed "$name" && [[ $(apt-cache show "$name" 2>/dev/null) ]]; then missing+=("$name"); fi
    done
}

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

install_missing() {
    echo "Some packages are missing. Asking apt for them; GLMVIS_SETUP=no would skip this."
    apt_get update || echo "apt could not update all of its lists; trying those that it has."
    find_missing
    echo "Installing: ${missing[*]}"
    apt_get install -y --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}

find_missing
((${#missing[@]})) || exit 0
[[ ${GLMVIS_SETUP:-} != no ]] && install_missing && exit 0
echo "Going on without some packages. To install them, run as root: apt-get install ${missing[*]}"
