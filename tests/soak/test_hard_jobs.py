"""Jobs that are large, many, careless or confined."""

import os
import re
import shutil
from pathlib import Path

import pytest
from c_jobs import build
from soaking import (
    FULL,
    RECORDING,
    STATUS,
    counts,
    dice,
    essentials,
    recorded,
    scaled,
    tells_of_loss,
)
from support import MIB, ROOT, analyze, needs_root, run


def record(argv, **options):
    result = run(argv, **options)
    assert (result.returncode, result.stderr.replace("ended\n", "")) == (STATUS, ""), argv
    report = analyze(RECORDING)
    assert report["job"]["exit_code"] == STATUS
    return result.stdout, report


def test_2000_short_processes_a_second(job):
    count = scaled(300, 20_000)
    rate, report = record(recorded(job, "processes", count))
    print(rate, counts(report), report["lost_events"], "lost")
    assert counts(report) == {"child": count // 4} or report["lost_events"]
    assert report["findings"] == []


def test_1000_threads(job):
    _, report = record(recorded(job, "threads", 1000))
    assert counts(report) == {"thread": 1000, "part": 10_000} or report["lost_events"]
    print(counts(report), report["lost_events"], "lost")
    assert report["findings"] == []


def test_a_heap_of_10_gib(job, cgroup):
    size = scaled(128, 10 << 10) * MIB
    available = re.search(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())
    if int(available[1]) * 1024 < 1.6 * size:
        pytest.skip("too little memory is free")
    group = cgroup(size + size // 2)
    assert run(group.wrap(recorded(job, "heap", size // MIB))).returncode == STATUS
    report = analyze(RECORDING)
    assert all(alert["kind"] == "trend" and alert["bytes"] for alert in report["alerts"])
    assert report["memory"]["peak_bytes"] == pytest.approx(size, rel=0.05)
    assert not FULL or report["heap"]["at_peak"]["lines"][0]["function"] == "touched"
    assert report["heap"]["at_peak"]["bytes"] == pytest.approx(size, rel=scaled(0.5, 0.05))
    assert report["lost_events"] == 0


def test_a_job_that_scribbles_on_its_rings(job):
    random, trials, unnoticed = dice(), scaled(6, 400), 0
    for _ in range(trials):
        seed = random.getrandbits(31)
        shutil.rmtree(RECORDING, ignore_errors=True)
        out, report = record(recorded(job, "scribbling", seed, options=["--interval", "10ms"]))
        assert out == "ended\n"
        assert [line["text"] for line in report["last_output"]] == ["ended"]
        assert report["memory"]["peak_bytes"] < 64 * MIB
        unnoticed += counts(report).get("part") != 10_000 and not tells_of_loss(report)
    # Rings have no checksums, so what happens to look like an event is taken for one.
    print(f"{unnoticed} of {trials} miscounted, and did not say so")
    assert not FULL or unnoticed < trials / 10


TINY_SHM = 'mount -t tmpfs -o size=4k none /dev/shm && echo > /dev/shm/full && exec "$@"'
CONFINEMENTS = {
    "pid namespace": ["unshare", "--pid", "--fork", "--mount-proc"],
    "tiny /dev/shm": ["unshare", "--mount", "sh", "-c", TINY_SHM, "sh"],
    "no ptrace": ["./no_ptrace"],
    "no root": None,
}


@needs_root
@pytest.mark.parametrize(
    "names",
    [*([name] for name in CONFINEMENTS if scaled(False, True)), CONFINEMENTS],
    ids=", ".join,
)
def test_confinement_costs_only_the_stacks_that_it_forbids(job, unprivileged, names):
    shutil.copy(job, "job")
    build("cc", ROOT / "tests/jobs/no_ptrace.c", "no_ptrace")
    prefix = [word for name in names for word in CONFINEMENTS[name] or unprivileged.prefix]
    if run([*prefix, "true"]).returncode:
        pytest.skip("no namespace can be made")
    argv = recorded("./job", "brief", 300, options=["--pstack"])
    argv[0] = unprivileged.floodline
    env = os.environ | {"LD_LIBRARY_PATH": str(argv[0].parent / "python/floodline")}
    _, free = record(argv, env=env)
    shutil.rmtree(RECORDING)
    out, report = record([*prefix, *argv], env=env)
    assert (out, essentials(report)) == ("begun\n", essentials(free))
    assert (report["findings"], report["lost_events"]) == ([], 0)
    assert not FULL or all("ptrace" in note and "no ptrace" in names for note in report["notes"])
