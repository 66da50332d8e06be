#!/usr/bin/env bash
# Installs what the build and the tests need, on Debian or Ubuntu. What no system package has goes into the
# folder that is given. It does nothing the second time.
set -euo pipefail

tools=$1
llvm=22
packages=(
    build-essential bison re2c python3 python3-venv git cmake ninja-build groff-base xz-utils time zlib1g-dev libzstd-dev
    "llvm-$llvm-dev" "llvm-$llvm-tools" "lld-$llvm" "clang-$llvm" "clang-format-$llvm" "clang-tidy-$llvm"
    "libclang-rt-$llvm-dev" libjansson-dev libmsgpack-dev libyaml-dev libarchive-dev liblzma-dev
)

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# One unreachable source should not stop us: the install that follows says if something is really missing.
apt_update() {
    as_root apt-get update -qq || true
}

add_llvm_source() {
    local release
    release=$(. /etc/os-release && echo "${UBUNTU_CODENAME:-$VERSION_CODENAME}")
    echo "setup: this release has no LLVM $llvm, so the LLVM project's package source is added"
    apt_install ca-certificates curl
    as_root mkdir -p /etc/apt/keyrings
    curl -fsSL https://apt.llvm.org/llvm-snapshot.gpg.key | as_root tee /etc/apt/keyrings/llvm.asc >/dev/null
    echo "deb [signed-by=/etc/apt/keyrings/llvm.asc] https://apt.llvm.org/$release/ llvm-toolchain-$release-$llvm main" |
        as_root tee "/etc/apt/sources.list.d/llvm-$llvm.list" >/dev/null
    apt_update
}

install_packages() {
    local missing=() package
    if ! command -v apt-get >/dev/null; then
        echo "setup: this is not Debian or Ubuntu; make sure that you have the like of: ${packages[*]}"
        return
    fi
    for package in "${packages[@]}"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} != 0 ] || return 0
    echo "setup: installing ${missing[*]}"
    apt_update
    apt-cache show "llvm-$llvm-dev" >/dev/null 2>&1 || add_llvm_source
    apt_install "${missing[@]}"
}

install_python_packages() {
    ! cmp -s test/requirements.txt "$tools/venv/requirements.txt" || return 0
    echo "setup: installing the tests' Python packages into $tools/venv"
    python3 -m venv "$tools/venv"
    "$tools/venv/bin/python" -m pip install -q -r test/requirements.txt
    cp test/requirements.txt "$tools/venv/requirements.txt"
}

# PyTorch has an environment of its own. Its build for the processor comes from conda-forge, if a client is at hand;
# PyPI's brings gigabytes of CUDA libraries. The old C library is for the test that our binaries run on it.
install_pytorch() {
    local conda wanted
    wanted=$(cat test/python/requirements.txt samples/llama/requirements.txt)
    [ "$wanted" != "$(cat "$tools/torch/requirements.txt" 2>/dev/null)" ] || return 0
    echo "setup: installing PyTorch into $tools/torch"
    if [ -x "$tools/torch/bin/pip" ]; then
        :
    elif conda=$(command -v micromamba || command -v mamba || command -v conda); then
        "$conda" create -q -y -p "$(realpath -m "$tools/torch")" --override-channels -c conda-forge \
            python=3.12 'pytorch=2.13.*=cpu_generic*' pip sysroot_linux-64=2.28 >/dev/null
    else
        python3 -m venv "$tools/torch"
    fi
    "$tools/torch/bin/python" -m pip install -q --no-compile -r test/python/requirements.txt
    echo "$wanted" >"$tools/torch/requirements.txt"
}

has_cuda_tool() {
    command -v "$1" >/dev/null || [ -x "${CUDA_HOME:-/usr/local/cuda}/bin/$1" ] || [ -x "$tools/cuda/bin/$1" ]
}

install_cuda_tools() {
    ! { has_cuda_tool ptxas && has_cuda_tool fatbinary; } || return 0
    echo "setup: installing ptxas and fatbinary from NVIDIA's packages into $tools/cuda"
    local unpacked=$tools/cuda/unpacked
    "$tools/venv/bin/python" -m pip install -q --no-deps --upgrade --target "$unpacked" \
        'nvidia-cuda-nvcc==13.0.*' 'nvidia-cuda-runtime==13.0.*'
    install -D -t "$tools/cuda/bin" "$unpacked"/nvidia/cu13/bin/{ptxas,fatbinary}
    install -D -m 644 -t "$tools/cuda/include" "$unpacked/nvidia/cu13/include/cuda.h"
    rm -rf "$unpacked"
}

# One test reads these. The package is only unpacked, since installing it brings all of ROCm.
unpack_hip_headers() {
    [ ! -d /opt/rocm/include/hip ] && [ ! -d "$tools/hip/usr/include/hip" ] || return 0
    mkdir -p "$tools/hip"
    (cd "$tools/hip" && apt-get download -qq libamdhip64-dev 2>/dev/null && dpkg-deb -x ./*.deb . && rm ./*.deb) ||
        echo "setup: found no HIP headers, so the test of the launcher's HIP declarations will be skipped"
}

install_packages
install_python_packages
install_pytorch
install_cuda_tools
unpack_hip_headers
