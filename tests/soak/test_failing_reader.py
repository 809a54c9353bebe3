"""Whichever allocation or write fails, a reader gives the whole answer or a clear error."""

import os
import re
import shutil
from pathlib import Path

import pytest
from soaking import FULL, RECORDING, STATUS
from support import FLOODLINE, floodline

COMMANDS = {
    "analyze": ["analyze"],
    "report": ["report", "-o", "out"],
    "csv": ["export", "--format", "csv", "-o", "out"],
    "pack": ["pack", "-o", "out"],
}
if FULL:
    COMMANDS |= {
        "analyze-json": ["analyze", "--json"],
        "selection": ["analyze", "--last", "20ms"],
        "check": ["check", "--max-peak", "1M"],
        "show": ["show", "--output"],
    } | {
        name: ["export", "--format", name, "-o", "out"]
        for name in ("json", "perfetto", "folded", "stormlog", "moose")
    }


@pytest.fixture(scope="module")
def recording(job, tmp_path_factory):
    path = tmp_path_factory.mktemp("brief") / RECORDING
    result = floodline("run", "--interval", "10ms", "-o", path, "--", job, "brief", 30)
    assert result.returncode == STATUS
    return path


def files_here():
    """With their contents, less the random number that each page has."""
    files = [path for path in Path().rglob("*") if path.is_file()]
    return {str(file): re.sub(rb'nonce(-|=")\w+', b"", file.read_bytes()) for file in files}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS.keys())
def test_all_or_nothing(failing, recording, command):
    argv = [FLOODLINE, *command, recording]
    right = failing.run(argv)
    written = files_here()

    def trial(first, lasting):
        for name in os.listdir():
            (shutil.rmtree if os.path.isdir(name) else os.unlink)(name)
        result = failing.run(argv, first, lasting)
        if result.returncode != 1:
            assert (result.returncode, result.stdout) == (right.returncode, right.stdout)
            assert files_here() == written
            return
        assert right.stdout.startswith(result.stdout)
        assert files_here() in ({}, written)
        if failing.kind == "allocation":
            assert "out of memory" in result.stderr or "Cannot allocate memory" in result.stderr
        elif not lasting:  # or the message cannot be written either
            assert "No space left" in result.stderr

    failing.sweep(trial, quick=6)
