"""Whichever allocation or write fails in `run`, the job ends as it would, and a loss is told."""

import json
import shutil

import pytest
from soaking import FULL, RECORDING, STATUS, essentials, recorded, tells_of_loss
from support import floodline

CANNOT_RUN = 126
SECRET = "correct-horse"
WAYS = {"plain": []}
if FULL:
    WAYS["spooled task"] = ["--job-id=1", "--rank=0", "--world-size=1", "--spool=spool"]


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS.keys())
def test_the_job_is_unharmed_and_a_loss_is_told(failing, job, way, monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    argv = recorded(job, "brief", 30, SECRET, options=["--interval", "10ms", *way])
    whole = {}

    def trial(first, lasting):
        for folder in (RECORDING, "spool"):
            shutil.rmtree(folder, ignore_errors=True)
        result = failing.run(argv, first, lasting)
        mute = lasting and failing.kind == "write"
        warned = mute or "floodline: " in result.stderr
        if result.returncode != STATUS:
            assert result.returncode in (1, CANNOT_RUN)
            assert warned and not result.stdout, "refused before the job starts"
            return
        if not (mute or "cannot write the job's" in result.stderr):
            assert result.stdout == "begun\n" and "ended\n" in result.stderr
        read = floodline("analyze", "--json", RECORDING)
        assert read.returncode in (0, 1) and SECRET not in read.stdout
        if read.returncode:
            assert warned
            return
        report = json.loads(read.stdout)
        assert report["findings"] == []
        assert report["job"]["exit_code"] in (STATUS, None)
        if not first:
            whole.update(essentials(report))
        found = essentials(report)
        assert found == whole or tells_of_loss(report) or warned, {
            key: value for key, value in found.items() if value != whole[key]
        }

    failing.sweep(trial, quick=6)


def test_the_verdict_is_whole_or_says_why_not(failing, job):
    """Only the calls that come after those of a quiet run."""
    argv = recorded(job, "brief", 0)
    failing.run(argv)
    skipped = failing.calls
    argv.remove("-q")

    def trial(first, lasting):
        shutil.rmtree(RECORDING, ignore_errors=True)
        result = failing.run(argv, first, lasting)
        assert result.returncode == STATUS
        if "in fl-report" in failing.log and failing.kind == "allocation":
            assert "out of memory" in result.stderr or "in scope main" in result.stderr

    failing.sweep(trial, quick=2, skipped=skipped)
