"""The heap sampler inside the job, and how it gets there. The jobs check their own page."""

import os
import shutil
import subprocess
from pathlib import Path
from statistics import mean

import pytest
from c_jobs import LINK, RECORDING, build
from support import (
    FLOODLINE,
    PACKAGE_PATH,
    ROOT,
    analyze,
    floodline,
    needs_root,
    run,
    succeed,
    wait_until,
)

JOBS = ROOT / "tests" / "jobs" / "heap"
LIBRARY = PACKAGE_PATH / "floodline" / "libfloodline-heap.so"
OPERATORS = LIBRARY.with_name("libfloodline-new.so")
OPTIONS = ["-O1", "-fno-builtin", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT / 'src'}"]
NEW_AND_DELETE = "0 8 0 0\nbad_alloc 2 (nil)\n"
every_allocator = pytest.mark.parametrize("name", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heap")
    for name in ("cases", "holder", "starter", "plain"):
        build("cc", JOBS / f"{name}.c", folder / name, *OPTIONS, "-Wl,--as-needed", *LINK)
    passer = folder / "passer.c"
    passer.write_text("#include <unistd.h>\nint main(int c, char **v) { execv(v[1], v + 1); }")
    build("cc", passer, folder / "passer", "-static")
    held = build("cc", JOBS / "held.c", folder / "held.o", "-c", *OPTIONS)
    build("c++", JOBS / "operators.cpp", folder / "operators", "-std=c++17", held, *LINK)
    return folder


def allocator(name):
    paths = [*Path("/usr/lib").glob(f"*/{name}"), *Path("/usr/lib64").glob(name)]
    return str(paths[0]) if paths else pytest.skip(f"{name} is not installed")


def output_of(*command, options=(), program=FLOODLINE, **variables):
    words = [program, "run", "--quiet", "-o", RECORDING, *options, "--", *command]
    result = run(words, env=os.environ | variables)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [line for line in result.stderr.splitlines() if "large alloc" not in line] == []
    return result.stdout


def heap_notes():
    return [note for note in analyze(RECORDING)["notes"] if "was not sampled" in note]


@pytest.mark.parametrize(
    "case", ["family", "resizing", "mappings", "random_ranges", "leak_in_churn", "threads"]
)
def test_the_page_follows_the_calls(jobs, case):
    output_of(jobs / "cases", case)


def test_the_child_of_a_fork_in_a_signal_handler_goes_on(jobs):
    output_of(jobs / "cases", "forks_in_handler")


def test_a_program_may_wrap_mmap():
    program = build("cc", JOBS / "own_mmap.c", "./own_mmap", *OPTIONS, "-ldl", *LINK)
    output_of("timeout", "-s", "KILL", "60", program)


def test_a_programs_own_new_stays_beside_an_allocator_that_has_none():
    succeed(["cc", "-shared", "-x", "c", "/dev/null", "-o", "libjemalloc.so"])
    program = build("c++", JOBS / "own_new.cpp", "./own_new", "-std=c++14", "-w")
    output_of(program, LD_PRELOAD=os.path.abspath("libjemalloc.so"))


def test_a_spike_is_kept_for_the_next_look_and_a_reservation_is_not(jobs):
    stopped = 'r=$(pgrep -P $PPID fl-recorder); kill -STOP $r; "$@"; s=$?; kill -CONT $r; exit $s'
    output_of("sh", "-c", stopped, "sh", jobs / "cases", "peak")


@pytest.mark.parametrize("background", [0, 100 << 10])
def test_estimates_are_unbiased_and_tables_bounded_beside_any_heap(jobs, background):
    *shares, kib = map(float, output_of(jobs / "holder", background, 24).split())
    # Each has a deviation of 5% at most, so these fail less than once in a million runs.
    assert mean(shares) == pytest.approx(1, abs=0.05)
    assert all(abs(share - 1) < 0.33 for share in shares)
    assert kib < 8 << 10


def test_new_and_delete_are_seen_and_fail_as_they_should(jobs):
    assert output_of(jobs / "operators") == NEW_AND_DELETE


@every_allocator
def test_over_a_preloaded_allocator_nothing_counts_twice(jobs, name):
    output_of(jobs / "cases", "family", "resizing", "threads", LD_PRELOAD=allocator(name))
    assert output_of(jobs / "operators", LD_PRELOAD=allocator(name)) == NEW_AND_DELETE


@every_allocator
def test_the_library_gets_ahead_of_an_allocator_that_the_job_adds(jobs, name):
    path = allocator(name)
    for setting in (path, f"{path} {LIBRARY}"):
        lists = output_of(jobs / "starter", setting).split()
        assert lists == [f"{LIBRARY}:{OPERATORS}:{path}"] * 9


def test_the_users_preload_is_kept_and_no_heap_adds_nothing():
    show = ["printenv", "LD_PRELOAD"]
    assert output_of(*show, LD_PRELOAD="libm.so.6") == f"{LIBRARY}:libm.so.6\n"
    for option in ("--no-heap", "--outside"):
        assert output_of(*show, options=[option], LD_PRELOAD="libm.so.6") == "libm.so.6\n"
    inner = [FLOODLINE, "run", "--quiet", "-o", "inner.flood"]
    assert output_of(*inner, *show) == f"{LIBRARY}\n"
    assert output_of(*inner, "--no-heap", *show, LD_PRELOAD="libm.so.6") == "libm.so.6\n"


def test_linking_the_probe_replaces_nothing():
    symbols = succeed(["nm", "-D", "--defined-only", FLOODLINE.parent / "libfloodline.so"])
    assert all("floodline" in line.lower() for line in symbols.splitlines())


def test_only_a_process_that_allocates_hands_anything_over(jobs):
    assert "memfd:floodline" not in output_of("cat", "/proc/self/maps")
    grown = 'x=$(head -c 4000000 /dev/zero | tr "\\0" x); cat /proc/$$/maps; true'
    assert "memfd:floodline" in output_of("sh", "-c", grown)


@pytest.mark.parametrize(
    ("compiler", "option", "reason"),
    [
        ("cc", "-static", "statically linked"),
        ("cc", "-DOWN_MALLOC", "its own malloc"),
        ("gcc", "-fsanitize=address", "sanitizer"),
        ("gcc", "-fsanitize=thread", "sanitizer"),
        ("gcc", "-fsanitize=leak", "sanitizer"),
        ("clang", "-fsanitize=address", "sanitizer"),
        ("clang", "-fsanitize=memory", "sanitizer"),
    ],
)
def test_it_steps_aside_and_says_why(jobs, compiler, option, reason):
    if run(["sh", "-c", f"{compiler} {JOBS}/plain.c -o plain {option} && ./plain"]).returncode:
        pytest.skip(f"{compiler} {option} does not work here")
    assert output_of("./plain") == "ready\n"
    [note] = heap_notes()
    assert reason in note
    shutil.rmtree(RECORDING)
    command = [FLOODLINE, "run", "--quiet", "-o", RECORDING, "sh", "-c", "./plain; true"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as job:
        assert job.stdout.readline() == b"ready\n"
        wait_until(lambda: "not sampled" in floodline("analyze", RECORDING).stdout)
        assert job.communicate() == (b"", b"")
    assert reason in heap_notes()[0]
    # A static parent passes the library on to any program.
    assert output_of(jobs / "passer", "./plain") == "ready\n"


def test_a_program_with_another_loader_is_not_given_the_library():
    headers = succeed(["readelf", "-l", FLOODLINE])
    shutil.copy(headers.partition("interpreter: ")[2].partition("]")[0], "loader")
    Path("show.c").write_text(
        'char *getenv(const char *); int main() { return !!getenv("LD_PRELOAD"); }'
    )
    build("cc", "show.c", "show", f"-Wl,--dynamic-linker={Path.cwd()}/loader")
    output_of("sh", "-c", "./show && true")
    output_of("./show")
    assert "another C library" in heap_notes()[0]


@needs_root
def test_a_setuid_program_hears_nothing_from_the_loader(jobs, unprivileged):
    shutil.copy(jobs / "plain", "plain")
    os.chmod("plain", 0o4755)
    result = run(unprivileged.wrap([unprivileged.floodline, "run", "-o", RECORDING, "./plain"]))
    assert (result.returncode, result.stdout) == (0, "ready\n")
    assert "setuid" in result.stderr and "ld.so" not in result.stderr


def test_a_package_with_a_space_in_its_path_works_until_it_is_gone(jobs):
    home = Path("my tools").absolute()
    shutil.copytree(PACKAGE_PATH, home / "python")
    program = shutil.copy(FLOODLINE, home)
    script = '"$0" family && rm "${FLOODLINE_HEAP%/*}" && ! printenv LD_PRELOAD'
    output_of("sh", "-c", script, jobs / "cases", program=program)


def test_a_small_address_space_is_left_to_the_job(jobs):
    assert output_of("prlimit", f"--as={24 << 20}", jobs / "plain") == "ready\n"
    assert "ulimit -v" in heap_notes()[0]
