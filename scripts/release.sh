#!/usr/bin/env bash
# Builds a wheel and a tarball that need only glibc 2.28, with conda-forge's compiler and sysroot.
# Usage: release.sh TOOLCHAIN_FOLDER OUTPUT_FOLDER. The toolchain is made if it is not there.
set -euo pipefail
toolchain=$(realpath -m "$1")
output=$(realpath -m "$2")
cd "$(dirname "$0")/.."

toolchain_version=2 # raise it when make_toolchain changes
machine=$(uname -m)
compiler=$toolchain/bin/$machine-conda-linux-gnu-gcc
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
PATH=$PWD/.venv/bin:$PATH

fail() {
    echo "release.sh: $*" >&2
    exit 1
}

# A package's licence stays in the package cache, which may be emptied later.
keep_licence() { # PACKAGE [FILE [NAME]]
    local folder records=("$toolchain/conda-meta/$1"-[0-9]*.json)
    folder=$(python -c 'import json, sys; print(json.load(sys.stdin)["link"]["source"])' \
        <"${records[0]}")
    install -D -m 644 "$folder/info/licenses/${2:-LICENSE}" \
        "$toolchain/notices/LICENSE.${3:-${1%-static}}"
}

# Clusters often lack libdw. These copies stay shared libraries, which the LGPL lets users replace,
# and find each other by their own search path.
keep_libdw() {
    local library version
    for library in libdw.so.1 libelf.so.1 libbz2.so.1.0 liblzma.so.5 libz.so.1 libzstd.so.1; do
        install -D -m 755 "$toolchain/lib/$library" "$toolchain/libdw/$library"
    done
    keep_licence elfutils COPYING-LGPLV3
    keep_licence gnutls COPYING GPL-3 # only for its text, which the package of elfutils lacks
    keep_licence bzip2
    keep_licence liblzma COPYING.0BSD
    version=$(basename "$toolchain"/lib/libdw-*.so .so)
    cat >"$toolchain/notices/NOTICE.elfutils" <<END
libdw/libdw.so.1 and libdw/libelf.so.1 are elfutils ${version#libdw-}, as built by conda-forge, under the
GNU LGPL version 3 (LICENSE.elfutils), which adds to the GNU GPL version 3 (LICENSE.GPL-3).
Source: https://sourceware.org/elfutils/ftp/${version#libdw-}/
Recipe: https://github.com/conda-forge/elfutils-feedstock
You may replace or remove them. The variable FLOODLINE_LIBDW names another libdw to use.
END
}

make_toolchain() {
    local platform conda
    case $machine in
    x86_64) platform=linux-64 ;;
    aarch64) platform=linux-aarch64 ;;
    *) fail "releases are built on x86_64 and aarch64, not $machine" ;;
    esac
    conda=$(type -P micromamba || type -P mamba || type -P conda) ||
        fail "micromamba, mamba or conda must be on PATH, to fetch a compiler for glibc 2.28." \
            "For this machine alone, 'pip install .' and 'make install' need none of them."
    "$conda" create --yes --quiet --prefix "$toolchain" --override-channels --channel conda-forge \
        "gcc_$platform=13" "sysroot_$platform=2.28" zstd-static zlib elfutils
    keep_licence zstd-static
    keep_licence zlib
    keep_libdw
    echo "$toolchain_version" >"$toolchain/complete"
}

build_wheel() {
    # conda's specs, unlike gcc's own, put the toolchain's folder into each binary's search path.
    "$compiler" -dumpspecs >"$work/specs"
    env -u CFLAGS -u CPPFLAGS CC="$compiler" LDFLAGS="-specs=$work/specs" \
        python -m build --wheel --no-isolation --outdir "$work/wheel" \
        -C build-dir="$work/build" \
        -C cmake.define.FLOODLINE_ZSTD_LIBRARY="$toolchain/lib/libzstd.a" \
        -C cmake.define.FLOODLINE_ZSTD_INCLUDE_DIR="$toolchain/include" \
        -C cmake.define.FLOODLINE_Z_LIBRARY="$toolchain/lib/libz.a" \
        -C cmake.define.FLOODLINE_Z_INCLUDE_DIR="$toolchain/include" \
        -C cmake.define.FLOODLINE_LIBDW_FOLDER="$toolchain/libdw" \
        -C cmake.define.FLOODLINE_NOTICES="$toolchain/notices"
    auditwheel repair --plat "manylinux_2_28_$machine" --only-plat --wheel-dir "$output" \
        "$work"/wheel/*.whl
}

# From the wheel's build folder, so that both hold the same program.
build_tarball() {
    local version name
    version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$work/build/CMakeCache.txt")
    name=floodline-$version-linux-$machine
    cmake --install "$work/build" --component native --strip --prefix "$work/$name"
    tar -C "$work" --owner=0 --group=0 --sort=name -czf "$output/$name.tar.gz" "$name"
}

[[ $(cat "$toolchain/complete" 2>/dev/null) == "$toolchain_version" ]] || make_toolchain
build_wheel
build_tarball
ls "$output"/floodline-*
