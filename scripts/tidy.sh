#!/usr/bin/env bash
# Runs clang-tidy on each file that has not passed before with the same text, headers and checks.
# Usage: tidy.sh CACHE_FOLDER {FILE|COMPILER_FLAG}...
set -euo pipefail
cache=$1
shift
files=() flags=()
for word; do
    case $word in
    *.c | *.cpp) files+=("$word") ;;
    *) flags+=("$word") ;;
    esac
done
checks=$(clang-tidy --version && cat .clang-tidy)

# One clang-tidy takes all the files of a kind, as starting it costs as much as checking a file.
check() { # SUFFIX STANDARD
    local file key due=() stamps=()
    for file in "${files[@]}"; do
        [[ $file == *.$1 ]] || continue
        key=$({
            echo "$checks"
            cat "$file"
            ${CC:-cc} -E -C -dD "-std=$2" "${flags[@]}" "$file"
        } | sha256sum)
        key=$cache/${key%% *}
        [[ -e $key ]] || due+=("$file") stamps+=("$key")
    done
    ((${#due[@]})) || return 0
    # The analyser's default budget for one function, 225,000, takes four times as long.
    if clang-tidy --quiet "${due[@]}" -- "-std=$2" "${flags[@]}" -fno-caret-diagnostics \
        -Xclang -analyzer-config -Xclang max-nodes=35000; then
        mkdir -p "$cache"
        touch "${stamps[@]}"
    else
        status=1
    fi
}

status=0
check c gnu11
check cpp gnu++17
exit $status
