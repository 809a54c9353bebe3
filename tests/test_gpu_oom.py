"""`gpu_oom` from messages alone: what ended a job, and what only looks as if it had."""

import sys
from pathlib import Path

import pytest
from made_runs import SECOND, Host, Time, write
from support import MIB, analyze, floodline

PRELUDE = """
import multiprocessing, os, subprocess, sys, time, traceback

MESSAGE = (
    "CUDA out of memory. Tried to allocate 512.00 MiB. GPU 0 has a total capacity of 16.00 GiB of "
    "which 256.00 MiB is free. Including non-PyTorch memory, this process has 15.75 GiB memory in "
    "use. Of the allocated memory 10.00 GiB is allocated by PyTorch, and 5.25 GiB is reserved by "
    "PyTorch but unallocated."
)

def allocate(*_):
    raise RuntimeError(MESSAGE)
"""
GUILTY_LINE = PRELUDE.count("\n")
CATCH = "try:\n    allocate()\nexcept RuntimeError as error:\n    "

FATAL = {
    "raised": "allocate()",
    "caused": CATCH + "raise ValueError('step failed') from error",
    "while handling": CATCH + "raise ValueError('step failed')",
    "traceback and exit": "def main():\n"
    + "".join(f"    {line}\n" for line in (CATCH + "traceback.print_exc(); exit(1)").split("\n"))
    + "main()",
    "in a pool": "multiprocessing.get_context('fork').Pool(1).map(allocate, [1])",
    "printed and exit": CATCH + "print('fatal:', error); exit(1)",
    "printed and abort": CATCH + "print(error, flush=True); os.abort()",
}
SURVIVED = {
    "healthy": (CATCH + "traceback.print_exc()", []),
    "another exception": (CATCH + "traceback.print_exc()\n{}['key']", ["crash"]),
    "steps and exit": (CATCH + "print(error)\nfor n in range(5): print('step', n)\nexit(3)", []),
    "retry and exit": (CATCH + "print(error); print('retrying with 8')\nexit(3)", []),
    "quoted source": ("assert 'CUDA error: out of memory' in ''", ["crash"]),
    "search by processes": (
        "if sys.argv[1:] == ['big']: allocate()\n"
        "if sys.argv[1:] == ['small']: time.sleep(0.6)  # long enough for its size to be seen\n"
        "if not sys.argv[1:]:\n"
        "    for size in 'big', 'small': subprocess.run([sys.executable, __file__, size])\n"
        "    {}['key']",
        ["crash", "gpu_oom"],
    ),
}


def record(code, *options):
    Path("job.py").write_text(PRELUDE + code + "\n")
    result = floodline("run", "-o", "job.flood", *options, "--", sys.executable, "-u", "job.py")
    return result.stderr, analyze("job.flood")["findings"]


@pytest.mark.parametrize("options", [[], ["--outside"]], ids=["probed", "outside"])
@pytest.mark.parametrize("way", FATAL)
def test_an_oom_that_ends_the_job_replaces_the_crash(way, options):
    verdict, (finding,) = record(FATAL[way], *options)
    assert "out of GPU memory\n" in verdict and "crashed" not in verdict
    assert (finding["kind"], finding["bytes"]) == ("gpu_oom", 512 * MIB)
    evidence = finding["evidence"]
    assert (evidence["cause"], evidence["outcome"]) == ("fragmentation", "ended_job")
    assert (evidence["cached_bytes"], evidence["outside_allocator_bytes"]) == (
        5376 * MIB,
        512 * MIB,
    )
    if not way.startswith("printed"):
        assert finding["line"] == GUILTY_LINE


@pytest.mark.parametrize("way", SURVIVED)
def test_words_about_an_oom_take_no_blame(way):
    code, kinds = SURVIVED[way]
    verdict, findings = record(code)
    assert [finding["kind"] for finding in findings] == kinds
    assert "out of GPU memory\n" not in verdict


@pytest.mark.parametrize(("sequel", "kinds"), [("step", []), ("bye", ["gpu_oom"])])
def test_words_that_are_read_after_the_job_ended_are_still_its_own(writer, sequel, kinds):
    host = Host("node0", SECOND, exit_code=3)
    host.process(40, start=Time(0), end=Time(host.end), exit_code=3, root=1)
    console = host.track("console", host.job, name="stdout")
    host.end += SECOND // 100
    for text in ["CUDA error: out of memory", *(f"{sequel} {n}" for n in range(5))]:
        host.add("line", console, host.end, text)
    findings = analyze(write(writer, "job.flood", host))["findings"]
    assert [finding["kind"] for finding in findings] == kinds


def test_a_reason_on_a_later_line_of_the_message_is_found():
    lines = "NCCL error: unhandled cuda error\\nLast error:\\nCuda failure 2 'out of memory'"
    verdict, (finding,) = record(f'raise RuntimeError("{lines}")')
    assert (finding["kind"], finding["line"]) == ("gpu_oom", GUILTY_LINE + 1)
    assert finding["bytes"] is None and finding["evidence"].get("free_bytes") is None
    assert "Cuda failure 2" in verdict
