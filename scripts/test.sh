#!/usr/bin/env bash
# Runs every check. Most tests mostly wait, and the rest use the time that they leave.
# Usage: test.sh BUILD_FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."
build=$1
make=("${MAKE:-make}" WERROR=ON "BUILD=$build")
targets=() pids=()
# All C code up to this commit has passed clang-tidy, which is slow. Move it on after a clean run.
linted=0929720ebe5a89c7ecc8be5ea315e9db6831a5c4
unset PYTHONDONTWRITEBYTECODE # or each test that imports PyTorch compiles it again

beside() { # NICENESS TARGET
    nice -n "$1" "${make[@]}" "$2" >"$build/$2.log" 2>&1 &
    targets+=("$2") pids+=($!)
}

scripts/setup.sh build test-tools
mkdir -p "$build"
scripts/setup.sh test pythons &
setup=$!
# The test of a git URL builds the same sources again, and takes the objects from this cache.
launcher=$(type -P ccache || true)
CMAKE_C_COMPILER_LAUNCHER=$launcher CCACHE_DIR=$(realpath "$build")/ccache CCACHE_BASEDIR=$PWD \
    CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1 "${make[@]}" build || {
    wait
    exit 1
}
beside 19 unit-tests
wait $setup || {
    wait
    exit 1
}
beside 10 heavy-tests # ahead of the others, as its chains are the longest
SINCE=$linted beside 19 lint

failed=()
# A file stays on one worker, as its tests may share jobs and hosts.
FLOODLINE=$build/floodline .venv/bin/pytest -m "not heavy" -n 3 --dist loadfile || failed+=(pytest)
for i in "${!targets[@]}"; do
    wait "${pids[i]}" || failed+=("${targets[i]}")
    cat "$build/${targets[i]}.log"
done
if ((${#failed[@]})); then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
