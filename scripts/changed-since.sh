#!/usr/bin/env bash
# Prints those of the C and C++ files that differ from COMMIT, and for each header that does, a file
# that includes it. Prints them all if the commit is unknown or was checked by other rules.
# Usage: changed-since.sh COMMIT FILE...
set -euo pipefail
commit=$1
shift
if ! git diff --quiet "$commit" -- .clang-tidy 2>/dev/null; then
    printf '%s\n' "$@"
    exit
fi

changed() { # PATH...
    git diff --name-only --diff-filter=d "$commit" -- "$@"
    git ls-files --others --exclude-standard -- "$@"
}

{
    changed "$@"
    for header in $(changed '*.h'); do
        grep -lE "^#include [\"<](${header#*/}|(.*/)?${header##*/})[\">]" "$@" |
            awk -v own="${header%.h}.c" 'NR == 1 || $0 == own { file = $0 } END { print file }' || true
    done
} | sort -u
