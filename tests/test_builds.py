"""Builds: many short programs, most of them not the user's."""

from pathlib import Path

from c_jobs import build
from made_ranks import DUMP
from made_runs import SECOND, Host, Time, write
from support import analyze, floodline

REAPING, EXCHANGING = 6, 5


def verdict(writer, host):
    return floodline("analyze", write(writer, "job.flood", host)).stdout


def test_a_compiler_is_named_by_its_source_and_its_crash_is_told_once(writer):
    host = Host("node", exit_code=2)
    ends = {"start": Time(0), "end": Time(10 * SECOND)}
    host.process(7, root=1, exit_code=2, **ends)
    command = (
        "/usr/lib/gcc/cc1plus -quiet -imultiarch x86_64-linux-gnu -MF.deps/a.c src/big.cpp -O1"
    )
    host.track("process", host.job, pid=8, ppid=7, command=command, signal=11, **ends)
    text = verdict(writer, host)
    assert "process  pid 8 (cc1plus ... big.cpp)" in text
    assert "crashed with SIGSEGV" not in text


def test_a_stopped_build_is_placed_at_the_step_that_it_waited_for(writer):
    host = Host("node", exit_code=None, signal=15)
    for pid, state in [(7, REAPING), (8, REAPING), (9, EXCHANGING)]:
        process = host.process(
            pid, ppid=pid - 1, root=int(pid == 7), start=Time(pid), end=Time(10 * SECOND), signal=15
        )
        host.add("sample", process, 3 * SECOND, "main", "step.py", pid, pid, 0, state, DUMP)
    assert "pid 9 was last seen at step.py:9" in verdict(writer, host)


def test_an_installed_tool_that_grows_in_its_library_and_ends_well_has_no_leak():
    folder = Path("site-packages").absolute()
    folder.mkdir()
    Path("grow.c").write_text(
        "#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n"
        "void grow(void) { memset(malloc(1 << 20), 1, 1 << 20); usleep(50000); }"
    )
    Path("tool.c").write_text("void grow(void); int main() { for (int i = 40; i--;) grow(); }")
    library = build("cc", "grow.c", folder / "libgrow.so", "-shared", "-fPIC", "-fno-builtin")
    tool = build("cc", "tool.c", folder / "tool", library)
    assert floodline("run", "-q", "-o", "job.flood", "--", tool).returncode == 0
    assert analyze("job.flood")["findings"] == []
