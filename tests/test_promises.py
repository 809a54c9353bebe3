"""Old recordings stay readable, and nothing public disappears: docs/compatibility.md."""

import json
import lzma
import struct
import warnings
from pathlib import Path

import pytest
from device_support import build_dumper
from promised import (
    FREE_TEXT,
    KEPT,
    SURFACE,
    VERSIONS,
    analysis_of,
    contents_of,
    losses,
    surface_of,
    unpack,
)
from support import floodline

KEEP = ".venv/bin/python tests/promised.py"
every_version = pytest.mark.parametrize("version", VERSIONS)


@every_version
def test_kept_recording_decodes_as_it_did(version, tmp_path):
    kept = json.loads(lzma.decompress((KEPT / f"{version}.contents.json.xz").read_bytes()))
    now = contents_of(unpack(version, tmp_path), build_dumper(tmp_path))
    lost = list(losses(kept, now))
    assert not lost, "\n".join(["The reader must go on reading this as it did:", *lost[:20]])


@every_version
def test_kept_recording_is_analysed_as_it_was(version, tmp_path):
    kept = json.loads((KEPT / f"{version}.analysis.json").read_text())
    lost = list(losses(kept, analysis_of(unpack(version, tmp_path)), free=FREE_TEXT))
    assert not lost, "\n".join([f"If the old answer was wrong, run `{KEEP} analysis`:", *lost[:20]])


def test_the_format_that_is_written_has_a_kept_recording():
    floodline("run", "-o", "new.flood", "--", "true")
    head = next(Path("new.flood").glob("*/*.seg")).read_bytes()
    assert f"version-{struct.unpack_from('B', head, 52)[0]}" in VERSIONS


def test_nothing_public_disappears(tmp_path):
    listed = set(SURFACE.read_text().splitlines())
    now = surface_of(unpack(VERSIONS[0], tmp_path))
    how = f"To list what is new, run `{KEEP} surface`."
    gone, new = sorted(listed - now), sorted(now - listed)
    assert not gone, "\n".join(
        [f"Users rely on these. Keep them beside any new form. {how}", *gone]
    )
    # Once a program has linked with a symbol, it cannot be taken back.
    assert not [line for line in new if line.startswith("symbol ")], how
    if new:
        warnings.warn(f"{len(new)} names are not yet protected, as {new[0]}. {how}", stacklevel=1)


def test_only_additions_are_allowed():
    kept = {"a": [1, {"b": 2}], "summary": "old", "findings": [{"kind": "leak"}]}
    more = {"a": [1, {"b": 2, "c": 3}], "summary": "new", "d": 4}
    more["findings"] = [{"kind": "new"}, {"kind": "leak"}]
    assert not list(losses(kept, more, free=FREE_TEXT))
    for change in [{"a": [1]}, {"a": [True, {"b": 2}]}, {"a": [1, {}]}, {"summary": None}]:
        assert list(losses(kept, more | change, free=FREE_TEXT))
    assert list(losses(kept, more | {"findings": [{"kind": "new"}]}))
