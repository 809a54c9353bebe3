"""Findings about memory on real jobs. A line that ends in `# here` is the one to be named.

The jobs mostly sleep, so they are all recorded at once.
"""

import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import FLOODLINE, MIB, analyze, floodline, run

LEAK = """
    import floodline
    ballast, reserved, kept, epoch = b"x" * (60 << 20), bytes(1 << 30), [], []
    for step in range(120):
        with floodline.scope("step"):
            with floodline.scope("metrics"):
                kept.append(b"x" * (512 << 10))  # here
            epoch.append(b"x" * (1 << 20))
            if step % 25 == 24:
                epoch.clear()
            time.sleep(0.025)
"""
JOBS = {
    "leak": LEAK,
    "outside": """
        kept = []
        for _ in range(120):
            kept.append(b"x" * (512 << 10))
            time.sleep(0.025)
    """,
    "spike": """
        time.sleep(1.5)
        len(b"x" * (100 << 20))  # here
        time.sleep(2)
    """,
    "fragmentation": """
        blocks = [b"x" * (60000 + i % 2) for i in range(1700)]  # here
        blocks = blocks[::-30]
        time.sleep(3)
    """,
    "copy_on_write": """
        paths = [f"{i:>400}" for i in range(100_000)]
        for _ in range(2):
            if os.fork() == 0:
                for _ in range(150):
                    for path in paths: pass  # here
                time.sleep(1)
                os._exit(0)
        os.wait(), os.wait()
    """,
    "given_back": """
        blocks = []
        for _ in range(50):
            blocks.append(mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE))
            blocks[-1].write(b"x" * (1 << 20))
            time.sleep(0.045)
        del blocks
        time.sleep(0.9)
    """,
    "stages": """
        def take():
            time.sleep(0.7)
            return b"x" * (10 << 20)
        mesh = take()
        matrix = take()
        factors = take()
        solution = take()
        time.sleep(0.3)
    """,
    "loading": """
        data = [time.sleep(0.02) or b"x" * (1 << 19) for _ in range(110)]
        if os.fork() == 0:
            time.sleep(0.9)
            os._exit(0)
        os.wait()
    """,
    "healthy": """
        cache, epoch = collections.deque(maxlen=30), []
        began, pause = time.monotonic(), 0.025
        for step in range(120):
            cache.append(b"x" * (1 << 20))
            epoch.append(b"x" * (1 << 20))
            if step % 32 == 31:
                epoch.clear()
            if step == 31:
                # New pages can come slowly. A cache that took most of the run to fill is a leak.
                pause = (time.monotonic() - began) / 32
            time.sleep(pause)
    """,
}


@dataclass
class Job:
    script: Path
    line: int | None

    @property
    def recording(self):
        return self.script.with_suffix(".flood")

    def command(self, *options):
        return [FLOODLINE, "run", *options, "-o", self.recording, sys.executable, self.script]

    def only_finding(self, kind):
        (finding,) = analyze(self.recording)["findings"]
        assert finding["kind"] == kind
        self.check_line(finding)
        return finding

    def check_line(self, named):
        if self.line:
            assert (named["file"], named["line"]) == (str(self.script), self.line)
            assert self.line in [frame["line"] for frame in named["stack"]]


def write_job(script, code):
    lines = ["import collections, mmap, os, time", *textwrap.dedent(code).splitlines()]
    script.write_text("\n".join(lines))
    marked = (number for number, line in enumerate(lines, 1) if line.endswith("# here"))
    return Job(script, next(marked, None))


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    made = {name: write_job(folder / f"{name}.py", code) for name, code in JOBS.items()}
    running = [
        subprocess.Popen(job.command(*["--outside"] * (name == "outside")))
        for name, job in made.items()
    ]
    assert [process.wait(60) for process in running] == [0] * len(made)
    return made


def test_a_leak_among_larger_decoys(jobs):
    leak = jobs["leak"].only_finding("leak")
    evidence = leak["evidence"]
    assert (leak["scope"], evidence["step_scope"]) == ("metrics", "step")
    assert leak["bytes"] == pytest.approx(60 * MIB, rel=0.25)
    assert evidence["bytes_per_step"] == pytest.approx(MIB / 2, rel=0.4)
    assert evidence["time_to_limit_s"] > 0
    verdict = floodline("analyze", jobs["leak"].recording).stdout
    assert f"from leak.py:{leak['line']} in <module>" in verdict and "estimated" in verdict
    assert "_PyObject_Malloc" not in verdict


def test_the_heap_at_the_peak_is_by_line_and_leaves_out_a_reservation(jobs):
    peak = analyze(jobs["leak"].recording)["heap"]["at_peak"]
    assert 100 * MIB < peak["bytes"] < 170 * MIB
    assert jobs["leak"].line in [line["line"] for line in peak["lines"][:2]]
    assert [scope["name"] for scope in peak["scopes"]] == ["metrics", "step"]


def test_a_leak_in_series_alone(jobs):
    leak = jobs["outside"].only_finding("leak")
    assert leak["evidence"]["source"] == "series" and leak["confidence"] != "high"
    assert "not known how much of this is free" in leak["advice"]
    assert analyze(jobs["outside"].recording)["heap"]["at_peak"]["bytes"] is None


def test_a_spike(jobs):
    assert jobs["spike"].only_finding("spike")["bytes"] == pytest.approx(100 * MIB, rel=0.1)


def test_freed_but_not_returned(jobs):
    finding = jobs["fragmentation"].only_finding("fragmentation")
    assert finding["bytes"] == pytest.approx(95 * MIB, rel=0.3)
    assert finding["evidence"]["allocator"] == "malloc"


def test_workers_that_copy_pages(jobs):
    finding = jobs["copy_on_write"].only_finding("copy_on_write")
    assert finding["evidence"]["alike"] == 1
    assert finding["evidence"]["parent_pid"] != finding["pid"]


@pytest.mark.parametrize("name", ["healthy", "given_back", "stages", "loading"])
def test_growth_that_is_bounded_is_healthy(jobs, name):
    assert analyze(jobs[name].recording)["findings"] == []


@pytest.mark.parametrize(
    ("code", "kinds"),
    [
        (
            """
            kept = []
            while True:
                kept.append(b"x" * (1 << 20))  # here
                if len(kept) == 60:
                    fatal = b"x" * (60 << 20)
                time.sleep(0.025)
            """,
            ["oom_kill", "leak"],
        ),
        (
            """
            model = b"x" * (70 << 20)  # here
            data = b"x" * (60 << 20)
            """,
            ["oom_kill"],
        ),
    ],
    ids=["leak-then-the-last-straw", "needs-more"],
)
def test_an_oom_kill_names_the_line_that_holds_the_memory(cgroup, tmp_path, code, kinds):
    job = write_job(tmp_path / "job.py", code)
    verdict = run(cgroup(120 * MIB).wrap(job.command())).stderr
    findings = analyze(job.recording)["findings"]
    # The last straw is also a spike, if a sample happens to catch it.
    assert [finding["kind"] for finding in findings if finding["kind"] != "spike"] == kinds
    job.check_line(findings[0])
    assert re.search(f"an estimated .* from job.py:{job.line} in <module>", verdict)
