"""The unwinder inside a process, against glibc's backtrace()."""

import os
import re
import shutil

import pytest
from c_jobs import build
from support import ROOT, succeed

JOBS = ROOT / "tests" / "jobs" / "native"
OPTIONS = ["-O2", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT / 'src'}", "-Wl,--build-id,-z,now"]
SHARED = ["-shared", "-fPIC", *OPTIONS]
SOURCES = [
    *(ROOT / "src" / "heap" / f"{name}.c" for name in ("capture", "own_space", "tables")),
    *(
        ROOT / "src" / "unwind" / f"{name}.c"
        for name in ("dwarf", "eh_frame", "image", "machine", "unwinder")
    ),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures").resolve()
    library = build("cc", JOBS / "no_python.c", folder / "libcapture.so", *SOURCES, *SHARED)
    # As with a glibc that has no _dl_find_object.
    (folder / "old").mkdir()
    contents = library.read_bytes()
    assert b"_dl_find_object" in contents
    (folder / "old" / library.name).write_bytes(contents.replace(b"_dl_find_o", b"_dl_lack_o"))
    link = [*OPTIONS, f"-L{folder}", "-lcapture", "-ldl"]
    build("cc", JOBS / "captures.c", folder / "new", *link)
    build("cc", JOBS / "captures.c", folder / "old" / "old", "-no-pie", *link)
    build("cc", JOBS / "plugin.c", folder / "small.so", *SHARED)
    build("cc", JOBS / "plugin.c", folder / "large.so", "-DROOM=384", *SHARED)
    return folder


@pytest.fixture(params=["new", "old/old"])
def program(request, built):
    return built / request.param


def run_case(program, case):
    plugins = next(folder for folder in program.parents if (folder / "small.so").exists())
    settings = {"LD_LIBRARY_PATH": str(program.parent), "PLUGINS": str(plugins)}
    return succeed([f"./{program.name}", case], cwd=program.parent, env=os.environ | settings)


@pytest.mark.parametrize("case", ["unusual_frames", "deep", "interrupted"])
def test_stacks_are_those_of_backtrace(program, case):
    run_case(program, case)


@pytest.mark.parametrize("case", ["scrambled", "loader_locked"])
def test_a_capture_neither_faults_nor_waits(program, case):
    run_case(program, case)


def test_a_fiber_needs_little_stack(program):
    assert int(run_case(program, "fiber")) < 3000


def test_generated_code_is_passed_by_its_frame_pointer(program):
    assert run_case(program, "generated_code") == "[anonymous]  0\n"


@pytest.mark.skipif(not shutil.which("addr2line"), reason="needs binutils")
def test_modules_are_told_apart_and_have_absolute_paths(program, built):
    frames = [line.split() for line in run_case(program, "plugins").splitlines()]
    files = [built / "small.so", built / "large.so"] * 2 + [program]
    assert [path for path, _, _ in frames] == [str(file) for file in files]
    assert frames[0][2] == frames[1][2]
    for path, build_id, offset in frames:
        function = "compare" if path == str(program) else "call_back"
        assert re.search(f"Build ID: {build_id}\n", succeed(["readelf", "-n", path]))
        assert succeed(["addr2line", "-f", "-e", path, offset]).split()[0] == function
