#!/usr/bin/env bash
# Installs what the named goals lack, and nothing else: Debian packages, .venv, then other Pythons.
# Usage: setup.sh {build|demo|format|test-tools|test|pythons|cluster|web|wheel|cross|fuzz|bench}...
set -euo pipefail
cd "$(dirname "$0")/.."

required=()     # Debian packages that are missing
preferred=()    # likewise, but the build can do without them
requirements=() # files for pip
wants_pythons=false
wants_cupti=false
wants_daemons=false
wants_prometheus=false
wants_arm64=false

need_command() { # COMMAND PACKAGE
    command -v "$1" >/dev/null || required+=("$2")
}

has_header() {
    echo "#include <$1>" | ${CC:-cc} -E - >/dev/null 2>&1
}

has_python_headers() {
    [[ -e $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)/Python.h ]]
}

need_build_tools() {
    has_header stdio.h || required+=(gcc libc6-dev)
    need_command cmake cmake
}

need_venv() { # REQUIREMENTS...
    if [[ ! -x .venv/bin/pip ]] && ! python3 -c 'import ensurepip' 2>/dev/null; then
        required+=(python3-venv)
    fi
    requirements+=(scripts/requirements.txt "$@")
}

list_needs() {
    case $1 in
    build)
        need_build_tools
        has_header zstd.h || preferred+=(libzstd-dev)
        has_header zlib.h || preferred+=(zlib1g-dev)
        has_python_headers || preferred+=(python3-dev)
        ;;
    demo) need_command python3 python3 ;;
    format)
        need_command clang-format clang-format
        need_venv
        ;;
    test-tools)
        has_header cmocka.h || required+=(libcmocka-dev)
        need_command clang-format clang-format
        need_command clang-tidy clang-tidy
        need_command shellcheck shellcheck
        has_python_headers || required+=(python3-dev)
        need_command g++ g++
        need_command gfortran gfortran
        has_header elfutils/libdw.h || required+=(libdw-dev)
        need_command pgrep procps
        compgen -G '/usr/lib*/*/libjemalloc.so.2' >/dev/null || preferred+=(libjemalloc2)
        compgen -G '/usr/lib*/*/libtcmalloc_minimal.so.4' >/dev/null ||
            preferred+=(libtcmalloc-minimal4)
        need_command mpicc libopenmpi-dev
        need_command pkg-config pkg-config
        need_command git git
        command -v ccache >/dev/null || preferred+=(ccache)
        need_command groff groff-base
        [[ -e /usr/share/bash-completion/bash_completion ]] || required+=(bash-completion)
        need_command setpriv util-linux
        need_command /usr/bin/python3 python3
        list_needs cluster
        ;;
    cluster)
        command -v ip >/dev/null || preferred+=(iproute2)
        command -v ssh >/dev/null || preferred+=(openssh-client)
        command -v faketime >/dev/null || preferred+=(faketime)
        compgen -G '/usr/lib*/*/libwrap.so.0' >/dev/null || preferred+=(libwrap0)
        compgen -G '/usr/lib*/*/slurm-wlm' >/dev/null || preferred+=(slurm-wlm-basic-plugins)
        wants_daemons=true
        ;;
    test)
        list_needs test-tools
        need_venv scripts/requirements-torch.txt
        list_needs web
        wants_cupti=true
        ;;
    web)
        need_command chromium chromium
        need_command eslint eslint
        need_command tsc node-typescript
        wants_prometheus=true
        need_venv
        ;;
    fuzz)
        list_needs test-tools
        need_command clang clang
        need_command llvm-symbolizer llvm
        compgen -G '/usr/lib*/clang/*/lib/*/libclang_rt.fuzzer*' >/dev/null ||
            required+=(libclang-rt-dev)
        need_venv
        ;;
    pythons)
        need_venv
        wants_pythons=true
        ;;
    wheel)
        need_command cmake cmake
        has_python_headers || required+=(python3-dev)
        need_venv
        ;;
    cross)
        need_command cmake cmake
        need_command python3 python3
        need_command aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu
        [[ -e /usr/aarch64-linux-gnu/include/stdio.h ]] || required+=(libc6-dev-arm64-cross)
        need_command qemu-aarch64 qemu-user
        wants_arm64=true
        ;;
    bench)
        need_command g++ g++
        command -v heaptrack >/dev/null || preferred+=(heaptrack)
        need_command chromium chromium
        need_venv scripts/requirements-torch.txt
        ;;
    *)
        echo "setup.sh: unknown goal: $1" >&2
        exit 2
        ;;
    esac
}

apt_install() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    command -v apt-get >/dev/null || return 1
    if ((EUID != 0)); then
        command -v sudo >/dev/null || return 1
        as_root=(sudo "${as_root[@]}")
    fi
    echo "Installing $*"
    # One unreachable source fails the update, though the others may have all that we need.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

install_packages() {
    if ((${#required[@]})); then
        apt_install "${required[@]}" "${preferred[@]}" && return
        echo "Please install these Debian packages, or your system's equivalents:" \
            "${required[*]}" >&2
        exit 1
    fi
    # These are not worth asking for a password.
    if ((${#preferred[@]})) && { ((EUID == 0)) || sudo -n true 2>/dev/null; }; then
        apt_install "${preferred[@]}" || echo "Going on without ${preferred[*]}" >&2
    fi
}

pip_install() {
    .venv/bin/pip install --quiet --no-compile --disable-pip-version-check "$@"
}

# It unpacks PyTorch in half of pip's time, but would pass over a mirror that pip is set to use.
uv_install() {
    [[ $(.venv/bin/pip config list) != *index* ]] || return
    [[ -x .venv/bin/uv ]] || pip_install uv || return
    .venv/bin/uv pip install --quiet --no-cache --python .venv/bin/python "$@"
}

install_requirements() {
    local file
    for file in "${requirements[@]}"; do
        [[ -x .venv/bin/pip ]] || python3 -m venv .venv
        cmp -s "$file" ".venv/${file##*/}" && continue
        echo "Installing $file into .venv"
        uv_install -r "$file" || pip_install -r "$file"
        cp "$file" .venv/
    done
}

# The last CUPTI 13 that can step through a buffer where there is no driver. PyTorch pins another.
install_cupti() {
    [[ -d .venv/cupti-13.0 ]] && return
    echo "Installing CUPTI 13.0 into .venv"
    pip_install --no-deps --target .venv/cupti-13.0 nvidia-cuda-cupti==13.0.85
}

# For packages that would start services if installed, or that are for another architecture.
unpack() { # FOLDER PACKAGE...
    local folder=$1 package
    shift
    [[ -d $folder ]] && return
    command -v apt-get >/dev/null || return 0
    echo "Unpacking $* into $folder"
    rm -rf "$folder.new"
    mkdir -p "$folder.new"
    if (cd "$folder.new" && apt-get download -qq -o APT::Sandbox::User=root "$@"); then
        for package in "$folder.new"/*.deb; do
            dpkg-deb --extract "$package" "$folder.new"
            rm "$package"
        done
        mv "$folder.new" "$folder"
    else
        echo "Going on without them" >&2
    fi
}

# apt keeps its lists for arm64 in a folder of ours, so the machine's architectures stay as they are.
unpack_arm64() { # FOLDER
    local state
    [[ -d $1 ]] && return
    state=$(mktemp -d)
    mkdir -p "$state/lists/partial"
    cat >"$state/apt.conf" <<END
APT { Architecture "arm64"; Architectures { "arm64"; }; Sandbox::User "root"; };
Dir { State "$state"; State::status "/dev/null"; Cache "$state"; };
END
    local -x APT_CONFIG=$state/apt.conf
    apt-get update -qq || true
    unpack "$1" libzstd-dev zlib1g-dev libcmocka-dev libcmocka0 \
        "$(apt-cache depends libpython3-dev | sed -n 's/.*Depends: \(.*-dev\)$/\1/p')"
    rm -rf "$state"
}

# The tests run on as many versions as they find, so one that cannot be had stops nothing.
install_pythons() {
    local conda found version
    conda=$(type -P micromamba || type -P mamba || type -P conda) || return 0
    found=$(cd tests && ../.venv/bin/python -c 'import support; print(*support.PYTHONS)')
    for version in 3.9 3.10 3.11 3.12 3.13 3.14; do
        [[ " $found " == *" $version "* ]] && continue
        echo "Installing Python $version into build/pythons"
        "$conda" create --yes --quiet --prefix "$PWD/build/pythons/$version" --override-channels \
            --channel conda-forge "python=$version" "python_abi=$version=*_cp${version/./}" \
            >/dev/null || echo "Going on without Python $version" >&2
    done
}

for goal in "$@"; do
    list_needs "$goal"
done
install_packages
install_requirements
if $wants_daemons; then
    unpack build/cluster openssh-server munge slurmctld slurmd slurm-client
fi
if $wants_prometheus; then
    unpack build/prometheus prometheus
fi
if $wants_arm64; then
    unpack_arm64 build/arm64
fi
if $wants_cupti; then
    install_cupti
fi
if $wants_pythons; then
    install_pythons
fi
