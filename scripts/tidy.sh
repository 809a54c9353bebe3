#!/usr/bin/env bash
# Runs clang-tidy on one file, unless it has passed before with the same text, headers and checks.
# With RECENT=N, the static analyser, which takes most of the time, passes over a file that is the
# same as N commits ago.
# Usage: tidy.sh CACHE_FOLDER FILE COMPILER_FLAGS...
set -euo pipefail
cache=$1 file=$2
shift 2
[[ $file == *.cpp ]] && standard=gnu++17 || standard=gnu11

key=$({
    clang-tidy --version
    cat .clang-tidy "$file"
    ${CC:-cc} -E -C -dD "-std=$standard" "$@" "$file"
} | sha256sum)
stamp=$cache/${key%% *}
[[ -e $stamp ]] && exit
options=(--quiet)
if [[ ${RECENT:-} ]] && git cat-file blob "HEAD~$RECENT:$file" 2>/dev/null | cmp -s - "$file"; then
    options+=('--checks=-clang-analyzer-*')
    stamp+=.old
    [[ -e $stamp ]] && exit
fi
# The analyser's default budget for one function, 225,000, takes four times as long.
clang-tidy "${options[@]}" "$file" -- "-std=$standard" "$@" -fno-caret-diagnostics \
    -Xclang -analyzer-config -Xclang max-nodes=35000
mkdir -p "$cache"
touch "$stamp"
