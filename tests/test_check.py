"""`floodline check` on recordings of real jobs."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import floodline, python

HOLD = """\
    import time
    def load_model():
        return b"m" * (60 << 20)
    def load_table():
        return b"t" * ({} << 20)
    held = load_model(), load_table()
    time.sleep(0.4)
"""
LEAK = """
    import time
    kept = []
    for _ in range(100):
        kept.append(b"x" * (1 << 20))
        time.sleep(0.035)
"""
JOBS = {
    "small": HOLD.format(20),
    "similar": HOLD.format(23),
    "large": "\n\n" + HOLD.format(100),
    "leaky": LEAK,
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    with ThreadPoolExecutor() as pool:
        for name, code in JOBS.items():
            pool.submit(floodline, "run", "-o", folder / name, "--", *python(code))
    return folder


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("small", 0, "no finding"),
        ("leaky", 3, "FAILED  leak: "),
        ("small --max-peak 120M", 0, "at most 120 MiB"),
        ("large --max-peak 120M", 3, ":7 in load_table"),
        ("leaky --max-peak 1G", 0, "at most 1.0 GiB"),
        ("small large --no-leaks", 0, "no leak"),
        ("leaky small --no-leaks", 3, "FAILED  leak: "),
        ("similar --baseline small", 0, "no new kind of finding"),
        ("small --baseline large", 0, "on the baseline's"),
        ("large --baseline small", 3, "MiB more from <string>:7 in load_table"),
        ("large --baseline small --tolerance 150", 0, "on the baseline's"),
        ("leaky --baseline large", 3, "FAILED  leak: "),
        ("leaky --baseline leaky", 0, "no new kind of finding"),
    ],
)
def test_the_status_says_whether_every_check_passed(runs, arguments, status, said):
    result = floodline("check", *arguments.split(), cwd=runs)
    assert (result.returncode, result.stderr) == (status, "")
    assert said in result.stdout
    assert "more from <string>:5" not in result.stdout, "load_model only moved"


@pytest.mark.parametrize("arguments", ["absent", "small --baseline absent", "leaky absent"])
def test_a_recording_that_cannot_be_read_is_an_error_and_not_a_verdict(runs, arguments):
    result = floodline("check", *arguments.split(), cwd=runs)
    assert result.returncode == 1
    assert "absent" in result.stderr


def test_a_job_that_failed_is_said_to_have():
    floodline("run", "-o", "failed", "--", "false")
    assert "failed with status 1" in floodline("check", "failed", "--no-leaks").stdout


def test_a_recording_without_its_end_does_not_pass(runs, tmp_path):
    shutil.copytree(runs / "small", "cut")
    (segment,) = tmp_path.glob("cut/*/*.seg")
    segment.write_bytes(segment.read_bytes()[:200])
    assert floodline("check", "cut", "--max-peak", "1G").returncode in (1, 3)
