"""The `crash` finding: uncaught exceptions and fatal signals, and what is neither."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from c_jobs import build
from support import FLOODLINE, MIB, ROOT, analyze, every_python, floodline, run, wait_until

RECORDING = "job.flood"
with_and_without_probe = pytest.mark.parametrize(
    "options", [[], ["--outside"]], ids=["probed", "outside"]
)


def script(code):
    Path("job.py").write_text(textwrap.dedent(code))
    return "job.py"


def guilty_line(source="job.py", mark="# here"):
    (number,) = [n for n, s in enumerate(Path(source).read_text().split("\n"), 1) if mark in s]
    return number


def record(*command, options=(), **run_options):
    result = floodline("run", "-q", "-o", RECORDING, *options, "--", *command, **run_options)
    return result, analyze(RECORDING)


def only_crash(report):
    assert [finding["kind"] for finding in report["findings"]] == ["crash"], report["findings"]
    return report["findings"][0]


def place(finding):
    return Path(finding["file"]).name, finding["line"]


WORKER_THEN_MAIN = """
    import multiprocessing, sys, traceback

    def work():
        print(sorted(vars(multiprocessing.current_process())), flush=True)
        print([frame.name for frame in traceback.extract_stack()], flush=True)
        {}["key"]  # here

    if __name__ == "__main__":
        multiprocessing.process.BaseProcess.__delattr__ = lambda self, name: None
        hook = sys.excepthook
        print(hook, hook is sys.__excepthook__, hook.__doc__, hook.__text_signature__, flush=True)
        worker = multiprocessing.get_context(sys.argv[1]).Process(target=work)
        worker.start()
        worker.join()
        print(worker.pid, file=open("worker", "w"))
        raise RuntimeError("the worker failed")
"""


@every_python
def test_a_workers_exception_is_found_and_the_job_sees_no_change(interpreter):
    job = [interpreter, script(WORKER_THEN_MAIN), "fork"]
    bare = run(job)
    result, report = record(*job)
    assert (result.returncode, result.stdout, result.stderr) == (1, bare.stdout, bare.stderr)
    finding = only_crash(report)
    assert finding["pid"] == int(Path("worker").read_text())
    assert place(finding) == ("job.py", guilty_line())
    assert (finding["confidence"], finding["evidence"]["source"]) == ("high", "caught")
    assert "KeyError: 'key'" in finding["summary"]


@pytest.mark.parametrize(
    ("method", "options"), [("spawn", []), ("forkserver", []), ("spawn", ["--outside"])]
)
def test_workers_that_start_afresh(method, options):
    _, report = record(sys.executable, script(WORKER_THEN_MAIN), method, options=options)
    finding = only_crash(report)
    assert finding["pid"] == int(Path("worker").read_text())
    assert place(finding) == ("job.py", guilty_line())


@every_python
def test_the_jobs_own_hook_runs_and_hides_nothing(interpreter):
    job = """
        import sys
        sys.excepthook = lambda *error: print("my hook")
        raise ValueError("no")  # here
    """
    result, report = record(interpreter, script(job))
    assert (result.returncode, result.stdout, result.stderr) == (1, "my hook\n", "")
    assert place(only_crash(report)) == ("job.py", guilty_line())


def test_an_exception_has_its_rank_and_scope_and_no_secret():
    job = """
        import floodline, json, os
        with floodline.scope("epoch"), floodline.scope("load"):
            try:
                json.loads("{")  # here
            except ValueError as error:
                raise RuntimeError("\\x1b[2J cannot use " + os.environ["API_TOKEN"]) from error
    """
    secret = "hunter2hunter2hunter2"
    launcher = ["sh", "-c", 'API_TOKEN="$(cat token)" RANK=3 WORLD_SIZE=4 "$@"; exit 1', "sh"]
    Path("token").write_text(secret)
    _, report = record(*launcher, sys.executable, script(job), options=["--no-output"])
    finding = only_crash(report)
    assert (finding["rank"], finding["scope"]) == (3, "load")
    assert place(finding) == ("job.py", guilty_line())
    assert finding["stack"][0]["function"] == "raw_decode"
    assert finding["evidence"]["exception"] == "json.decoder.JSONDecodeError"
    text = floodline("analyze", RECORDING).stdout
    assert "cannot use ***" in text
    assert secret not in text
    assert "\x1b" not in text


ORIGINS = {
    "pool": """
        import multiprocessing
        def work(n):
            return 1 / n  # here
        multiprocessing.get_context("fork").Pool(1).map(work, [0])
    """,
    "context": """
        try:
            {}["cached"]
        except KeyError:
            1 / 0  # here
    """,
    "group": """
        def fail():
            try:
                1 / 0  # here
            except Exception as error:
                return error
        raise ExceptionGroup("tasks", [fail(), ValueError()])
    """,
}


@with_and_without_probe
@pytest.mark.parametrize("kind", ORIGINS)
def test_a_chain_leads_to_the_line_that_began_it(kind, options):
    if kind == "group" and sys.version_info < (3, 11):
        pytest.skip("groups need Python 3.11")
    _, report = record(sys.executable, script(ORIGINS[kind]), options=options)
    finding = only_crash(report)
    assert place(finding) == ("job.py", guilty_line())
    assert finding["evidence"]["exception"] == "ZeroDivisionError"
    assert finding["evidence"]["source"] == ("output" if options else "caught")


@with_and_without_probe
@pytest.mark.parametrize("ending", ["sys.exit(1)", "raise KeyboardInterrupt"])
def test_what_is_caught_logged_or_meant_is_no_crash(ending, options):
    job = f"""
        import logging, sys, threading
        def main():
            try:
                1 / 0
            except Exception as error:
                sys.last_value, sys.last_traceback = error, error.__traceback__
                sys.excepthook(*sys.exc_info())
        main()
        try:
            1 / 0
        except Exception:
            logging.exception("went on")
        thread = threading.Thread(target=lambda: 1 / 0)
        thread.start()
        thread.join()
        {ending}
    """
    result, report = record(sys.executable, script(job), options=options)
    assert result.stderr.count("ZeroDivisionError") == 3
    assert report["findings"] == []


def test_a_refused_allocation_points_to_the_limit():
    job = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        bytearray(2 << 30)  # here
    """
    finding = only_crash(record(sys.executable, script(job))[1])
    assert place(finding) == ("job.py", guilty_line())
    assert "ulimit -v" in finding["advice"]


def test_crashes_that_are_alike_are_one_and_a_broken_pipe_is_none():
    job = """
        import ctypes, faulthandler, os
        faulthandler.enable()
        reading, writing = os.pipe()
        for _ in range(3):
            if os.fork() == 0:
                ctypes.string_at(8)  # here
        os.close(reading)
        for _ in range(3):
            os.wait()
        os.write(writing, b"anyone?")
    """
    finding = only_crash(record(sys.executable, script(job))[1])
    assert place(finding) == ("job.py", guilty_line())
    assert (finding["evidence"]["cause"], finding["evidence"]["alike"]) == ("null_pointer", 2)


def test_what_follows_an_oom_kill_is_no_crash(cgroup):
    job = """
        import concurrent.futures
        def work():
            kept = []
            while True:
                kept.append(b"x" * (1 << 20))
        concurrent.futures.ProcessPoolExecutor(1).submit(work).result()
    """
    command = [FLOODLINE, "run", "-q", "-o", RECORDING, "--", sys.executable, script(job)]
    assert "BrokenProcessPool" in run(cgroup(96 * MIB).wrap(command)).stderr
    kinds = [finding["kind"] for finding in analyze(RECORDING)["findings"]]
    assert kinds[0] == "oom_kill"
    assert "crash" not in kinds


@pytest.fixture(scope="session")
def crashes(tmp_path_factory):
    source = ROOT / "tests" / "jobs" / "native" / "crashes.c"
    options = ["-O1", "-g", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT / 'tests' / 'jobs' / 'scopes'}"]
    return build("cc", source, tmp_path_factory.mktemp("crash") / "crashes", *options)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("bad_write", "null_pointer"),
        ("overflow", "stack_overflow"),
        ("short_file", "missing_page"),
        ("failed_assertion", "assertion"),
        ("double_free", "heap_damage"),
    ],
)
def test_a_fault_has_its_function_and_cause(crashes, function, cause):
    finding = only_crash(record(crashes, function)[1])
    assert (finding["function"], finding["evidence"]["cause"]) == (function, cause)
    assert finding["confidence"] == "high"


def test_a_status_is_enough(crashes):
    finding = only_crash(record(crashes, "bad_write", options=["--outside"])[1])
    assert (finding["confidence"], finding["line"]) == ("medium", None)
    assert (finding["evidence"]["source"], finding["evidence"]["signal"]) == ("status", 11)


def test_a_helpers_crash_in_a_job_that_succeeds_is_a_note(crashes):
    job = f"import subprocess; subprocess.run(['{crashes}', 'bad_write']); sum(range(1 << 22))"
    _, report = record(sys.executable, "-c", job)
    assert report["findings"] == []
    assert any("SIGSEGV" in note and "went on" in note for note in report["notes"])


def test_an_earlier_crash_that_the_job_survived_hides_no_other(crashes):
    job = f"""
        import subprocess, time
        subprocess.run(["{crashes}", "bad_write"])
        time.sleep(2.5)
        raise ValueError("loss is nan")  # here
    """
    fatal, earlier = record(sys.executable, script(job))[1]["findings"]
    assert (place(fatal), fatal["confidence"]) == (("job.py", guilty_line()), "high")
    assert (earlier["function"], earlier["confidence"]) == ("bad_write", "medium")


@pytest.mark.parametrize("through_floodline", [False, True])
def test_a_signal_from_outside_is_no_crash(through_floodline):
    job = "import os, signal; print(os.getpid(), flush=True); signal.pause()"
    command = [FLOODLINE, "run", "-q", "-o", RECORDING, "--", sys.executable, "-c", job]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as supervisor:
        pid = int(supervisor.stdout.readline())
        os.kill(supervisor.pid if through_floodline else pid, signal.SIGABRT)
        wait_until(lambda: supervisor.poll() is not None)
    report = analyze(RECORDING)
    assert (report["job"]["signal"], report["findings"]) == (signal.SIGABRT, [])
