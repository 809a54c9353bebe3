#!/usr/bin/env bash
# Records a job that runs out of memory, under the most real limit that this user can set.
# Usage: demo.sh FLOODLINE RECORDING
set -euo pipefail
floodline=$1
recording=$2
limit_mib=256
limit=$((limit_mib << 20))
job=(python3 "$(dirname "$0")/../examples/workers.py")
record=("$floodline" run -o "$recording" --)
group=

remove_cgroup() {
    [[ -d $group ]] || return 0
    # A process that is still exiting keeps it busy for a moment.
    for _ in {1..50}; do
        rmdir "$group" 2>/dev/null && return
        sleep 0.1
    done
    echo "Could not remove $group" >&2
}

make_cgroup() {
    local own
    own=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
    if [[ $own ]]; then
        group=/sys/fs/cgroup/memory$own/floodline-demo-$$
        mkdir "$group" && echo "$limit" >"$group/memory.limit_in_bytes" &&
            echo 0 >"$group/memory.swappiness"
    else
        group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/floodline-demo-$$
        grep -qw memory "${group%/*}/cgroup.subtree_control" && mkdir "$group" &&
            echo "$limit" >"$group/memory.max" &&
            { [[ ! -e $group/memory.swap.max ]] || echo 0 >"$group/memory.swap.max"; }
    fi
}

in_cgroup() (
    echo "$BASHPID" >"$group/cgroup.procs" && exec "$@"
)

in_scope() {
    systemd-run --user --scope --quiet --collect -p "MemoryMax=$limit" -p MemorySwapMax=0 "$@"
}

# systemd accepts a limit even where it has no memory controller to enforce it with.
scope_is_limited() {
    # shellcheck disable=SC2016 # expanded inside the scope
    local read_limit='cat "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/memory.max"'
    [[ $(in_scope sh -s <<<"$read_limit") == "$limit" ]]
}

# The job is meant to fail, so its status is not ours.
trap remove_cgroup EXIT
if { make_cgroup && in_cgroup true; } 2>/dev/null; then
    echo "Recording examples/workers.py in a memory cgroup of $limit_mib MiB."
    in_cgroup "${record[@]}" "${job[@]}" || true
elif scope_is_limited 2>/dev/null; then
    echo "Recording examples/workers.py in a systemd scope of $limit_mib MiB."
    in_scope "${record[@]}" "${job[@]}" || true
else
    echo "No memory cgroup can be made here, so the kernel will not kill the job."
    echo "Recording examples/workers.py under 'ulimit -v' of $limit_mib MiB, where malloc fails."
    "${record[@]}" sh -c "ulimit -v $((limit >> 10)) && exec \"\$@\"" sh "${job[@]}" || true
fi

"$floodline" analyze "$recording" >/dev/null
echo "For the chart: $floodline show $recording"
