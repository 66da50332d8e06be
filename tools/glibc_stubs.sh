#!/usr/bin/env bash
# Usage: glibc_stubs.sh MINOR FOLDER CC...
#
# Makes stand-ins for this computer's C library, to link with in its place. Each symbol has the newest version that
# glibc 2.MINOR had, so the result also runs there. A symbol that it lacked keeps its oldest; src/portable defines those
# that we need.
set -euo pipefail

minor=$1 folder=$2
cc=("${@:3}")
libraries=(libc.so.6 libm.so.6 libdl.so.2 libpthread.so.0)
mkdir -p "$folder"

# Prints each symbol's library, name, version, and whether it is a function.
list_symbols() {
    for library in "${libraries[@]}"; do
        objdump -T "$("${cc[@]}" -print-file-name="$library")" | tr -d '()' | sed -n "/ GLIBC_2/s/^/$library /p"
    done | awk -v most="$minor" '
        /\*(UND|ABS)\*/ { next }
        {
            name = $NF; split($(NF - 1), parts, "."); age = parts[2] + parts[3] / 100
            rank = age < most + 1 ? age : -age
            if (!(name in best) || rank > best[name]) { best[name] = rank; version[name] = $(NF - 1); home[name] = $1 }
            if (age >= 32) renewed[name] = 1
            is_function[name] = !/ DO /
        }
        END {
            # These moved into libc from 2.32 on. An older loader insists on the library that had them.
            for (name in best) {
                if (name in renewed && best[name] > 0 && name ~ /^dl/) home[name] = "libdl.so.2"
                if (name in renewed && best[name] > 0 && name ~ /^_*(pthread|sem)_/) home[name] = "libpthread.so.0"
                print home[name], name, version[name], is_function[name]
            }
        }' | sort
}

symbols=$(list_symbols)
for library in "${libraries[@]}"; do
    own=$(grep "^$library " <<<"$symbols")
    awk '{ print ".globl " $2 "\n.type " $2 ($4 ? ", %function\n" : ", %object\n") $2 ": .byte 0" }' <<<"$own" >"$folder/stub.s"
    awk '{ names[$3] = names[$3] $2 "; " } END { for (version in names) print version " { " names[version] "};" }' \
        <<<"$own" >"$folder/stub.map"
    "${cc[@]}" -shared -nostdlib "$folder/stub.s" -o "$folder/$library" \
        -Wl,-soname,"$library",--version-script="$folder/stub.map",-z,noexecstack
    [ "$library" = libc.so.6 ] || ln -sf "$library" "$folder/${library%.*}"
done
# This is a linker script, which also names the loader and a few static functions.
sed 's|/[^ ]*/libc\.so\.6|libc.so.6|' "$("${cc[@]}" -print-file-name=libc.so)" >"$folder/libc.so"
