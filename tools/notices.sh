#!/usr/bin/env bash
# Usage: notices.sh LLVM-CONFIG CC...
#
# Prints the notices of all that the binaries embed, from the packages of this computer that they are linked with.
set -euo pipefail

llvm=$("$1" --libdir)
cc=("${@:2}")

heading() {
    printf '\n\n======== %s\n\n' "$1"
}

# Takes a name, its licence, and one of its files.
notice() {
    local package
    heading "$1 ($2)"
    if package=$(dpkg-query -S "$(realpath "$3")" 2>/dev/null); then
        cat "/usr/share/doc/${package%%:*}/copyright" || true
    else
        echo "notices: no Debian package holds $1; add its notice before you pass these binaries on" >&2
    fi
}

embedded() {
    notice "$1" "$2" "$("${cc[@]}" -print-file-name="$3")"
}

echo "Heddle's binaries embed parts of the following. The Python package's binding is also compiled with the headers of"
echo "Apache TVM FFI and of DLPack, under the Apache License 2.0."
notice LLVM "Apache-2.0 WITH LLVM-exception" "$llvm/libLLVMSupport.a"
embedded Jansson MIT libjansson.a
embedded libarchive BSD-2-Clause libarchive.a
embedded liblzma "public domain, or 0BSD" liblzma.a
embedded LibYAML MIT libyaml.a
embedded msgpack-c BSL-1.0 libmsgpackc.a
embedded zlib Zlib libz.a
embedded Zstandard BSD-3-Clause libzstd.a
embedded libstdc++ "GPL-3.0-or-later WITH GCC-exception-3.1" libstdc++.a
for licence in /usr/share/common-licenses/{Apache-2.0,GPL-3}; do
    [ ! -f "$licence" ] || { heading "$licence" && cat "$licence"; }
done
