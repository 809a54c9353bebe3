"""Cut and flipped bytes, as the commands meet them. tests/unit checks what each costs, by block."""

import json
import shutil
from pathlib import Path

import pytest
from soaking import RECORDING, STATUS, counts, dice, recorded, scaled, tells_of_loss
from support import analyze, floodline, run

OTHER_READERS = [
    ["report", "-o", "out"],
    ["pack", "-o", "out"],
    ["export", "--format", "json", "-o", "out"],
    ["export", "--format", "perfetto", "-o", "out"],
    ["show", "--output"],
]


@pytest.fixture(scope="module")
def whole(job, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / RECORDING
    argv = recorded(job, "brief", 30, options=["--interval", "10ms"], path=path)
    assert run(argv).returncode == STATUS
    return path


def cut(data, random):
    return data[: random.randrange(len(data))]


def flip(data, random):
    data[random.randrange(len(data))] ^= 1 << random.randrange(8)
    return data


def overwrite(data, random):
    at = random.randrange(len(data))
    size = min(random.randint(1, 512), len(data) - at)
    data[at : at + size] = random.choice([bytes(size), random.randbytes(size)])
    return data


def remove(data, random):
    at = random.randrange(len(data))
    del data[at : at + random.randint(1, 512)]
    return data


@pytest.mark.parametrize("harm", [cut, flip, overwrite, remove])
def test_the_answer_is_right_or_says_what_is_missing(whole, harm):
    random = dice()
    shutil.copytree(whole, RECORDING)
    right = analyze(RECORDING)
    (file,) = Path(RECORDING).rglob("*.seg")
    data = file.read_bytes()
    for trial in range(scaled(5, 500)):
        file.write_bytes(harm(bytearray(data), random))
        result = floodline("analyze", "--json", RECORDING)
        other = floodline(*OTHER_READERS[trial % len(OTHER_READERS)], RECORDING)
        assert other.returncode == 0 or (other.returncode == 1 and other.stderr)
        if result.returncode:
            assert (result.returncode, harm is flip) == (1, False) and result.stderr
            continue
        report = json.loads(result.stdout)
        assert report == right or tells_of_loss(report)
        assert report["findings"] == []
        assert report["job"]["exit_code"] in (STATUS, None)
        assert all(count <= counts(right)[name] for name, count in counts(report).items())
        assert (report["memory"]["peak_bytes"] or 0) <= right["memory"]["peak_bytes"]
        if harm is flip:  # one block has the scopes, and another the output
            assert counts(report) == counts(right) or report["last_output"] == right["last_output"]
