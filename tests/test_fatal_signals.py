"""A job dies of a fatal signal just as it would without us, and its stack is recorded."""

import resource
import struct
import sys
from pathlib import Path

import pytest
from c_jobs import build
from support import FLOODLINE, ROOT, analyze, run

RECORDED = [FLOODLINE, "run", "--quiet", "-o", "job.flood", "--"]
NT_PRSTATUS, NT_SIGINFO, PT_NOTE = 1, 0x53494749, 4


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    source = ROOT / "tests" / "jobs" / "native" / "crashes.c"
    program = tmp_path_factory.mktemp("crashes") / "crashes"
    return build("cc", source, program, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-no-pie")


def run_both_ways(*command):
    """Returns the crashes that were found."""
    bare, recorded = run(command), run([*RECORDED, *command])
    assert (recorded.returncode, recorded.stdout) == (bare.returncode, bare.stdout)
    return [finding for finding in analyze("job.flood")["findings"] if finding["kind"] == "crash"]


def functions(crash):
    return [frame["function"] for frame in crash["stack"]]


@pytest.mark.parametrize(
    ("case", "function"),
    [
        ("bad_write", "bad_write"),
        ("bad_call", "bad_call"),
        ("short_file", "short_file"),
        ("bad_instruction", "bad_instruction"),
        ("failed_assertion", "failed_assertion"),
        ("raised", "raised"),
        ("double_free", "double_free"),
        ("overflow", "overflow"),
        ("overflow_in_thread", "overflow"),
        ("all_at_once", "bad_write"),
        ("handled_and_raised", "bad_write"),
        ("handled_once", "bad_write"),
        ("small_signal_stack", "failed_assertion"),
    ],
)
def test_the_stack_is_recorded(crashes, case, function):
    (crash,) = run_both_ways(crashes, case)
    assert crash["evidence"]["source"] == "caught"
    assert crash["function"] == function
    assert {"main", "in_thread"} & set(functions(crash))


@pytest.mark.parametrize("case", ["survived", "inspected"])
def test_the_job_sees_only_its_own_handlers(crashes, case):
    assert not run_both_ways(crashes, case)


def test_the_first_signal_is_recorded_under_faulthandler():
    Path("job.py").write_text(
        "import ctypes, signal\n"
        "print(signal.getsignal(signal.SIGTRAP), flush=True)\n"
        "ctypes.string_at(24)\n"
    )
    (crash,) = run_both_ways(sys.executable, "-X", "faulthandler", "job.py")
    assert (Path(crash["file"]).name, crash["line"]) == ("job.py", 3)
    assert crash["evidence"]["address"] == 24
    assert not any("raise" in (function or "") for function in functions(crash))


def read_core(path):
    """The signal, its code and address, and the first thread's program counter."""
    core, notes = path.read_bytes(), {}
    (headers,), (count,) = struct.unpack_from("<Q", core, 32), struct.unpack_from("<H", core, 56)
    for index in range(count):
        kind, at, size = struct.unpack_from("<I4xQ16xQ", core, headers + 56 * index)
        end = at + size
        while kind == PT_NOTE and at < end:
            name_size, note_size, note = struct.unpack_from("<III", core, at)
            at += 12 + -(-name_size // 4) * 4
            notes.setdefault(note, core[at : at + note_size])
            at += -(-note_size // 4) * 4
    pc_index = 16 if struct.unpack_from("<H", core, 18) == (62,) else 32
    (pc,) = struct.unpack_from("<Q", notes[NT_PRSTATUS], 112 + 8 * pc_index)
    return *struct.unpack_from("<i4xi4xQ", notes[NT_SIGINFO]), pc


@pytest.mark.parametrize("case", ["bad_write", "bad_instruction"])
def test_the_core_dump_is_the_same(crashes, case):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if not pattern.startswith("core") or not resource.getrlimit(resource.RLIMIT_CORE)[1]:
        pytest.skip("core dumps do not go to the working folder")
    cores = []
    for prefix in ([], RECORDED):
        run([*prefix, "sh", "-c", 'ulimit -c "$(ulimit -Hc)"; exec "$@"', "sh", crashes, case])
        (path,) = Path().glob("core*")
        cores.append(read_core(path))
        path.unlink()
    assert cores[0] == cores[1]
