"""floodline.start and floodline.stop."""

import shutil
import signal
from pathlib import Path

import pytest
from python_support import output_of, recorded, scopes_of, script
from support import FLOODLINE, PACKAGE_PATH, analyze, every_python, wait_until


def counts(path):
    return {name: scope["count"] for name, scope in scopes_of(analyze(path)).items()}


@every_python
def test_two_recordings_hold_what_happened_during_each(interpreter):
    job = """
        import floodline, os, pathlib
        def work(name):
            with floodline.scope(name):
                pass
        assert floodline.stop() is None
        work("before")
        with floodline.scope("straddles"):
            first = floodline.start(pathlib.Path("first.flood"))
        assert floodline.start() == floodline.start("first.flood") == first
        work("one")
        assert floodline.stop() == floodline.stop() == first
        work("between")
        assert "FLOODLINE_PROBE" not in os.environ
        second = floodline.start()
        work("two")
        print(first, second, floodline.stop() == second)
        """
    first, second, same = output_of(script(job, interpreter)).split()
    assert (Path(first), same) == (Path.cwd() / "first.flood", "True")
    assert (counts(first), counts(second)) == ({"one": 1}, {"two": 1})


def test_children_are_recorded_and_cannot_stop_the_recording():
    job = """
        import floodline, os, subprocess, sys
        path = floodline.start("job.flood")
        if not os.fork():
            with floodline.scope("forked"):
                assert floodline.start() == floodline.stop() == path
            sys.exit()
        assert os.wait()[1] == 0
        child = "import floodline\\nwith floodline.scope('spawned'): floodline.stop()"
        subprocess.run([sys.executable, "-c", child], check=True)
        with floodline.scope("parent"):
            try:
                print("the recorder is a child:", os.waitpid(-1, os.WNOHANG))
            except ChildProcessError:
                pass
        """
    assert output_of(script(job)) == ""
    assert counts("job.flood") == {"forked": 1, "spawned": 1, "parent": 1}


def test_the_recording_outlives_a_kill_of_the_whole_process_group():
    job = """
        import floodline, os
        os.setpgid(0, 0)
        floodline.start("job.flood")
        with floodline.scope("fatal"):
            os.killpg(os.getpid(), 9)
        """
    output_of(script(job), -signal.SIGKILL)
    wait_until(lambda: (now := analyze("job.flood"))["job"]["signal"] and now["open_scopes"])
    assert [scope["name"] for scope in analyze("job.flood")["open_scopes"]] == ["fatal"]


def test_under_run_the_recording_is_left_alone():
    job = """
        import floodline, os
        assert floodline.start("other.flood") == floodline.stop() == os.path.abspath("job.flood")
        with floodline.scope("after"):
            pass
        """
    assert list(scopes_of(recorded(script(job)))) == ["after"]
    assert not Path("other.flood").exists()


def test_the_variables_of_a_finished_run_are_ignored():
    show = 'echo "$FLOODLINE_PROBE"'
    stale = output_of([FLOODLINE, "run", "--quiet", "-o", "old.flood", "--", "sh", "-c", show])
    job = "import floodline; floodline.start('new.flood'); floodline.scope('x')(int)()"
    output_of(script(job), FLOODLINE_PROBE=stale.strip(), FLOODLINE_RECORDING="/old.flood")
    assert counts("new.flood") == {"x": 1}


def test_errors_name_their_cause_and_leave_nothing_behind():
    Path("file").touch()
    job = """
        import floodline, os
        descriptors = os.listdir("/proc/self/fd")
        for output in ("file/job.flood", "", "job.flood", "other.flood"):
            try:
                floodline.start(output)
            except (RuntimeError, ValueError) as error:
                print(error)
        floodline.stop()
        assert os.listdir("/proc/self/fd") == descriptors
        """
    blocked, empty, busy = output_of(script(job)).splitlines()
    assert blocked.startswith("cannot start recording: ") and "file/job.flood" in blocked
    assert "not empty" in empty
    assert busy == f"already recording into {Path.cwd()}/job.flood; call stop() first"


def test_a_recorder_that_died_is_reported_and_can_be_replaced():
    job = """
        import floodline, os, pathlib, time
        def recorder():
            for entry in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
                try:
                    if os.fsencode(os.path.abspath("first.flood")) in entry.read_bytes():
                        return int(entry.parent.name)
                except OSError:
                    pass
        floodline.start("first.flood")
        os.kill(recorder(), 9)
        while not floodline._recording._recorder.has_ended():
            time.sleep(0.01)
        try:
            floodline.stop()
        except RuntimeError as error:
            print(error)
        floodline.start("second.flood")
        floodline.scope("x")(int)()
        """
    assert "first.flood ended early" in output_of(script(job))
    assert counts("second.flood") == {"x": 1}


@pytest.mark.parametrize("folder", ["lib/floodline/python", "."])
def test_the_program_is_found_beside_an_installed_package(folder):
    prefix = Path("a prefix").resolve()
    shutil.copytree(PACKAGE_PATH / "floodline", prefix / folder / "floodline")
    job = script("import floodline; floodline.start('job.flood'); floodline.scope('x')(int)()")
    (prefix / "bin").mkdir()
    shutil.copy(FLOODLINE, prefix / "bin")
    output_of(job, PYTHONPATH=str(prefix / folder))
    assert counts("job.flood") == {"x": 1}
