"""SIGKILL for the recorder, the job or both, at any moment from the start to the end."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from soaking import STATUS, counted, counts, dice, recorded, scaled, tells_of_loss
from support import descendants, floodline

STEPS = 60
LONGEST = 0.4  # seconds; a little more than the job takes
AT_ONCE = 4  # they mostly sleep
JOB, RECORDER = "soak-job", "fl-recorder"


def read(path):
    """None if nothing has been recorded."""
    result = floodline("analyze", "--json", path)
    assert result.returncode in (0, 1)
    return json.loads(result.stdout) if result.returncode == 0 else None


def steps_in(report):
    return counts(report).get("step", 0) if report else 0


def kill_after(delay, victims, job, path):
    """Returns whether every victim was there to be killed."""
    argv = recorded(job, "counting", STEPS, path=path)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, **pipes) as process:
        time.sleep(delay)
        before = steps_in(read(path)) if delay > LONGEST / 2 else 0
        found = {name: pid for pid, name in descendants(process.pid).items() if name in victims}
        for pid in found.values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        out, err = process.communicate(timeout=60)
    printed, report = out.count("\n"), read(path)
    shutil.rmtree(path)

    job_died = JOB in found and process.returncode == -signal.SIGKILL
    assert job_died or (process.returncode, printed) == (STATUS, STEPS)
    assert out == counted(printed)
    assert before <= steps_in(report) <= printed + 1
    if report is None:
        assert RECORDER in found and "recorder" in err
        return len(found) == len(victims)
    assert report["findings"] == []
    ending = report["job"]["exit_code"], report["job"]["signal"]
    whole = ending == ((None, signal.SIGKILL) if job_died else (STATUS, None))
    assert whole or ending == (None, None)
    whole &= steps_in(report) >= printed
    whole &= [line["text"] for line in report["last_output"][-1:]] == out.split()[-1:]
    if RECORDER in found:
        assert whole or (tells_of_loss(report) and "recorder" in err)
    else:
        assert whole and report["lost_events"] == 0
    return len(found) == len(victims)


@pytest.mark.parametrize("victims", [[RECORDER], [JOB], [RECORDER, JOB]], ids="+".join)
def test_nothing_written_is_lost_and_the_rest_is_told(job, victims):
    random, wanted, hits, tries = dice(), scaled(4, 334), 0, 0
    with ThreadPoolExecutor(AT_ONCE) as pool:
        while hits < wanted:
            assert tries < 50 * wanted, "the victims are never found"
            numbers = range(tries, tries := tries + wanted - hits)
            trials = [(random.uniform(0, LONGEST), victims, job, f"{n}.flood") for n in numbers]
            hits += sum(pool.map(lambda trial: kill_after(*trial), trials))
    print(f"{hits} kills in {tries} runs")
