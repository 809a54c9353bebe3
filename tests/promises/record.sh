#!/usr/bin/env bash
# Makes a recording to keep, when the format gets a new version. It needs root, and two minutes.
# Usage: record.sh BUILD_FOLDER OUTPUT.tar.gz
# Namespaces keep the names, paths and variables of this machine out of it.
set -euo pipefail
[[ ${1-} == --inside ]] || exec unshare --mount "$0" --inside "$(realpath "$1")" "$(realpath "$2")"
build=$2 output=$3
cd "$(dirname "$0")/../.."

mount -t tmpfs none /opt
mkdir /opt/job /opt/cuda /opt/system
# At a path that no reader has, its frames get no names later.
mount --bind /usr /opt/system
cmake --install "$build" --component native --strip --prefix /opt/floodline >/dev/null
cp tests/promises/{job.py,solver.c} tests/gpu/launcher.py /opt/job
for host in node0 node1; do
    doubles=$(eval "$(.venv/bin/python tests/gpu_machine.py /opt/gpus/$host 1 8192)" &&
        echo "$LD_LIBRARY_PATH")
done
IFS=: read -ra folders <<<"$doubles"
find "${folders[@]}" -type f -exec install --strip -t /opt/cuda {} +

cd /opt/job
cc -g -O1 solver.c -o solver -I/opt/floodline/include -L/opt/floodline/lib -lfloodline
cc -shared -fPIC -xc -o /opt/uname.so - <<END
#include <sys/utsname.h>
int gethostname(char *, unsigned long);
int uname(struct utsname *out)
{
    *out = (struct utsname){ "Linux", .release = "6.1.0", .machine = "$(uname -m)" };
    return gethostname(out->nodename, sizeof out->nodename);
}
END

start_rank() { # RANK OPTIONS...
    echo "00000000-0000-4000-8000-00000000000$1" >"/opt/boot$1"
    exec unshare --uts --cgroup --pid --kill-child --mount-proc sh -c \
        "hostname node$1; mount --bind /opt/boot$1 /proc/sys/kernel/random/boot_id; \"\$@\"; :" sh \
        env -i PATH=/opt/system/bin LANG=C.UTF-8 RANK="$1" LOCAL_RANK=0 WORLD_SIZE=2 MASTER_ADDR=node0 \
        MASTER_PORT=29500 GPU_DOUBLE="/opt/gpus/node$1" LD_PRELOAD=/opt/uname.so \
        LD_LIBRARY_PATH="/opt/cuda:/opt/floodline/lib:/opt/system/lib/$(uname -m)-linux-gnu" \
        /opt/floodline/bin/floodline run --quiet --kernels --pstack \
        -o job.flood "${@:2}" -- python3 job.py
}

# Rank 0 fills a segment, which gets summaries. Rank 1 is thinned and killed, and its tail is cut.
start_rank 0 --max-size 1280K &
first=$!
start_rank 1 --max-size 64K --interval 500ms &
second=$!
wait $first
kill -KILL $second
wait $second || true
python3 - job.flood/*/*.tail <<END
import re, sys
with open(sys.argv[1], "r+b") as tail:
    data = tail.read()
    blocks = re.finditer(b"\xf1\0DL.{12}" + re.escape(data[16:20]), data, re.S)
    tail.truncate([*blocks][-1].start() + 55)  # in the last block of the current batch
END
# By its date, a reader knows that the tail's recorder is gone.
tar --owner=0 --group=0 --numeric-owner --mtime=2020-01-01 --sort=name -czf "$output" job.flood
