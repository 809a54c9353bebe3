#!/usr/bin/env bash
# Runs clang-tidy on each file that has not passed before with the same text, headers and checks.
# With RECENT=N, the static analyser, which takes most of the time, passes over a file that is the
# same as N commits ago.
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
check() { # SUFFIX STANDARD {new|old}
    local file key due=() stamps=() options=(--quiet)
    for file in "${files[@]}"; do
        [[ $file == *.$1 && ${ages[$file]} == "$3" ]] || continue
        if [[ $3 == old ]]; then # checking it costs no more than looking it up
            due+=("$file")
            continue
        fi
        key=$({
            echo "$checks"
            cat "$file"
            ${CC:-cc} -E -C -dD "-std=$2" "${flags[@]}" "$file"
        } | sha256sum)
        key=$cache/${key%% *}
        [[ -e $key ]] || due+=("$file") stamps+=("$key")
    done
    ((${#due[@]})) || return 0
    [[ $3 == old ]] && options+=('--checks=-clang-analyzer-*')
    # The analyser's default budget for one function, 225,000, takes four times as long.
    if clang-tidy "${options[@]}" "${due[@]}" -- "-std=$2" "${flags[@]}" -fno-caret-diagnostics \
        -Xclang -analyzer-config -Xclang max-nodes=35000; then
        mkdir -p "$cache"
        touch "$cache" "${stamps[@]}"
    else
        status=1
    fi
}

declare -A ages
for file in "${files[@]}"; do
    ages[$file]=new
done
if [[ ${RECENT:-} ]] && changed=$(git diff --name-only "HEAD~$RECENT" -- "${files[@]}" 2>/dev/null); then
    for file in $(git ls-files -- "${files[@]}" | grep -vxF "$changed"); do
        ages[$file]=old
    done
fi
status=0
for age in new old; do
    check c gnu11 $age
    check cpp gnu++17 $age
done
exit $status
