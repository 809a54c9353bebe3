"""Usage, help and man pages, and the commands other than show."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from support import (
    FLOODLINE,
    MIB,
    ROOT,
    alive,
    analyze,
    floodline,
    needs_root,
    run,
    succeed,
    wait_until,
)

COMMANDS = [
    "run",
    "trace",
    "attach",
    "inject",
    "analyze",
    "check",
    "show",
    "top",
    "report",
    "plot",
    "compare",
    "serve",
    "export",
    "pack",
    "info",
    "monitor",
    "track",
    "diagnose",
    "memory-logger",
    "completion",
    "help",
]


def options_in(text):
    return set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", text, re.MULTILINE))


def test_version():
    assert re.fullmatch(r"floodline \d+\.\d+\.\d+\n", succeed([FLOODLINE, "--version"]))


def test_overview_lists_the_commands():
    overview = succeed([FLOODLINE, "--help"])
    assert re.findall(r"^  ([a-z-]+)  +[A-Z]", overview, re.MULTILINE) == COMMANDS
    assert succeed([FLOODLINE, "help"]) == overview
    bare = floodline()
    assert (bare.returncode, bare.stdout, bare.stderr) == (2, "", overview)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_the_docs_have_its_options(command):
    text = succeed([FLOODLINE, command, "--help"])
    assert text == succeed([FLOODLINE, "help", command]) == succeed([FLOODLINE, command, "-h"])
    assert f"floodline {command}" in text.partition("Examples:")[2]
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert "--help" in options_in(text)
    assert [option for option in options_in(text) if option not in manual] == []


def test_help_fits_the_terminal():
    text = succeed([FLOODLINE, "help", "run"], env=os.environ | {"COLUMNS": "64"})
    assert max(map(len, text.partition("Examples:")[0].splitlines())) <= 64


def test_man_pages_match_the_help():
    succeed([FLOODLINE, "manual", "man"])
    pages = {f"floodline-{command}.1" for command in COMMANDS} | {"floodline.1"}
    assert set(os.listdir("man")) == pages
    if not shutil.which("groff"):
        pytest.skip("needs groff")
    for command in COMMANDS:
        page = run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", f"man/floodline-{command}.1"])
        assert page.stderr == ""
        for option in options_in(succeed([FLOODLINE, "help", command])):
            assert option in page.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["analyse"], "did you mean 'analyze'"),
        (["rnu", "true"], "did you mean 'run'"),
        (["python", "train.py"], "put 'run --' before it"),
        (["help", "shwo"], "did you mean 'show'"),
        (["--verison"], "did you mean '--version'"),
        (["-o", "x", "run", "true"], "options go after its name"),
        (["--"], "a command is needed"),
        (["run"], "needs a command"),
        (["run", "--"], "needs a command"),
        (["run", "--intervall=1", "true"], "did you mean '--interval'"),
        (["run", "-output", "x", "true"], "did you mean '--output'"),
        (["run", "-x", "true"], "unknown option '-x'"),
        (["run", "-o"], "--output needs a value"),
        (["run", "-o", "--", "true"], "--output needs a value"),
        (["run", "--output=", "true"], "--output needs a value"),
        (["run", "--quiet=1", "true"], "--quiet takes no value"),
        (["run", "--interval", "soon", "true"], "not 'soon'"),
        (["run", "--interval", "0", "true"], "at least 1ms"),
        (["run", "--interval", "2h", "true"], "at most 1h"),
        (["run", "--max-size", "1K", "true"], "at least 64"),
        (["attach"], "needs a pid"),
        (["attach", "12x"], "not a pid"),
        (["attach", "0"], "not a pid"),
        (["attach", "4294967297"], "not a pid"),
        (["attach", "1", "2"], "one pid at a time"),
        (["show", "--rows", "0"], "at least 1"),
        (["show", "--width", "9" * 30], "a whole number"),
        (["info", "extra"], "unexpected argument 'extra'"),
        (["\x1b[2J"], "\\x1b[2J"),
    ],
)
def test_bad_usage_names_its_cause(words, cause):
    result = floodline(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert os.listdir() == []


@pytest.mark.parametrize("words", [["--version"], ["--help"], ["info"], ["analyze"], ["show"]])
def test_a_failed_write_is_an_error(words):
    floodline("run", "true")
    with open("/dev/full", "w") as full:
        result = floodline(*words, stdout=full)
    assert result.returncode == 1
    assert "No space left" in result.stderr


@pytest.mark.parametrize("command", ["analyze", "show"])
def test_a_missing_recording_is_an_error(command):
    assert floodline(command).returncode == 1
    result = floodline(command, "absent.flood")
    assert (result.returncode, result.stdout) == (1, "")
    assert "absent.flood" in result.stderr


def test_words_after_the_command_belong_to_the_job():
    job = ["printf", "%s ", "--help", "-o", "--", "--quiet"]
    result = floodline("run", "-ojob.flood", "--outside", "--no-heap", "--interval=5ms", *job)
    assert (result.returncode, result.stdout) == (0, "--help -o -- --quiet ")
    assert result.stderr.startswith("floodline: ")
    assert os.listdir() == ["job.flood"]


def test_quiet_prints_no_verdict():
    result = floodline("run", "--quiet", "sh", "-c", "exit 7")
    assert result.returncode == 7
    assert [line for line in result.stderr.splitlines() if "tmpfs" not in line] == []


@pytest.mark.parametrize(("setting", "recordings"), [("1", 0), ("0", 1), ("", 1)])
def test_disable(setting, recordings):
    result = floodline("run", "sh", "-c", "exit 7", env=os.environ | {"FLOODLINE_DISABLE": setting})
    assert result.returncode == 7
    assert len(os.listdir()) == recordings


def test_the_ending_is_told_even_without_a_recording():
    result = floodline("run", "-o", "gone.flood", "sh", "-c", "mv gone.flood moved; exit 9")
    assert result.returncode == 9
    assert "the job exited with status 9" in result.stderr


def test_analyze_picks_a_run():
    floodline("run", "-o", "job.flood", "sh", "-c", "exit 3")
    (first,) = [path.name for path in Path("job.flood").iterdir() if path.is_dir()]
    floodline("run", "-o", "job.flood", "sh", "-c", "exit 4")
    assert json.loads(succeed([FLOODLINE, "analyze", "--json"]))["job"]["exit_code"] == 4
    older = succeed([FLOODLINE, "analyze", "job.flood", f"--run={first}", "--json"])
    assert json.loads(older)["job"]["exit_code"] == 3
    assert floodline("analyze", "--run", "absent").returncode == 1


@pytest.fixture
def target():
    """A process that runs until its stdin is closed."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process


def recorded_pids():
    result = floodline("analyze", "job.flood", "--json")
    processes = json.loads(result.stdout)["processes"] if result.returncode == 0 else []
    return [process["pid"] for process in processes]


def test_attach_stops_after_its_duration(target):
    result = floodline("attach", target.pid, "--duration", "300ms", "-o", "job.flood")
    assert (result.returncode, result.stdout) == (0, "")
    assert result.stderr.startswith("floodline: ")
    assert alive(target.pid)
    assert analyze("job.flood")["memory"]["peak_bytes"] > 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, None])
def test_attach_stops_at_a_signal_or_with_its_process(target, stop):
    with subprocess.Popen(
        [FLOODLINE, "attach", "-o", "job.flood", str(target.pid)],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as recorder:
        try:
            wait_until(lambda: recorded_pids() == [target.pid])
            if stop:
                recorder.send_signal(stop)
            else:
                target.stdin.close()
            assert recorder.wait(30) == 0
        finally:
            recorder.kill()
    assert alive(target.pid) == bool(stop)


def assert_refused(result, cause):
    assert result.returncode == 1
    assert cause in result.stderr
    assert os.listdir() == []


def test_attach_refuses_what_is_not_a_living_process(target):
    assert_refused(floodline("attach", 2**31 - 1), "no process has pid")
    assert_refused(run(["sh", "-c", 'exec "$0" attach $$', FLOODLINE]), "itself")

    target.stdin.close()
    wait_until(lambda: not alive(target.pid))
    assert_refused(floodline("attach", target.pid), "already ended")

    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    result = floodline("attach", thread.native_id, "--duration", "1")
    done.set()
    thread.join()
    assert_refused(result, f"its process, {os.getpid()}")


def info(argv=(FLOODLINE, "info"), **options):
    """The report with its wrapping undone."""
    return " ".join(succeed(argv, **options).split())


def test_info_describes_this_machine():
    report = info(env={"SLURM_JOB_ID": "1", "SLURM_MEM_PER_NODE": "4096"})
    assert os.uname().release in report
    assert "Slurm grants 4.0 GiB (SLURM_MEM_PER_NODE)" in report
    assert re.search(r" GPUs (yes|partly|no) ", report)
    assert os.listdir() == []


def test_info_finds_a_limit_in_an_ancestor(cgroup):
    parent = cgroup(200 * MIB)
    child = cgroup(None, parent)
    report = info(child.wrap([FLOODLINE, "info"]))
    assert f"/{child.path.name}: no limit" in report
    assert f"/{parent.path.name}: limit 200" in report


def test_info_warns_of_an_unwritable_folder(unprivileged):
    unprivileged.folder.chmod(0o555)
    assert "this folder no" in info(unprivileged.wrap([unprivileged.floodline, "info"]))


@needs_root
@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("true", "/proc no it belongs to another pid namespace"),
        ("mount -t tmpfs none /sys/fs/cgroup", "cgroup no"),
        ("mkdir ram && mount -t tmpfs none ram && cd ram", "this folder partly it is on tmpfs"),
    ],
)
def test_info_explains_what_a_container_hides(setup, expected):
    container = ["unshare", "--mount", "--pid", "--fork"]
    if run([*container, "true"]).returncode:
        pytest.skip("namespaces cannot be made here")
    script = f'{setup} && exec "$0" info'
    # LeakSanitizer, in a sanitized build, needs a /proc of its own namespace.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    assert expected in info([*container, "sh", "-c", script, FLOODLINE], env=environment)
