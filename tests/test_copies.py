"""One run among the inputs several times, and files that were made of a run but are not read."""

import itertools
import shutil
from pathlib import Path

import pytest
from made_runs import write
from selection_support import busy_host
from stormlog_support import MIB, as_csv, event, phase, report, save
from support import floodline

# The most complete first.
COPIES = {
    "run.flood": None,
    "whole.zip": "pack",
    "events.json": "export --format stormlog",
    "memory.log": "export --format moose",
    "rank.zip": "pack --rank 0,2",
    "last.zip": "pack --last 2s",
}


def make(command, source, name):
    result = floodline(*command.split(), source, "-o", name)
    assert result.returncode == 0, result.stderr
    return name


@pytest.fixture(scope="module")
def copies(writer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    run = write(writer, folder / "run.flood", busy_host("node01", 0), busy_host("node02", 2))
    return [make(how, run, folder / name) if how else run for name, how in COPIES.items()]


def substance(found):
    return [found[key] for key in ("memory", "processes", "scopes", "inputs")]


def test_the_most_complete_copy_is_read_in_any_order(copies):
    for better, worse in itertools.combinations(copies, 2):
        if (better.name, worse.name) == ("memory.log", "rank.zip"):
            continue  # Their sums differ, and this run's times are too round to go by.
        alone = substance(report(better))
        for order in (better, worse), (worse, better):
            found = report(*order)
            assert substance(found) == alone, order
            note = f"passed over {worse}: the same run is in {better}, which is read instead"
            assert note in found["notes"]


def test_check_is_not_fooled_by_a_slice_in_the_folder(copies):
    assert floodline("check", copies[-1], "--max-peak=1G").returncode == 0
    assert floodline("check", copies[0].parent, "--max-peak=1G").returncode == 3


def test_each_host_comes_from_its_best_copy(copies):
    found = report(copies[-1], make("pack --host node02", copies[0], "host.zip"))
    assert sorted(found["hosts"]) == ["node01", "node02"] and len(found["processes"]) == 4
    assert any("some hosts of" in note for note in found["notes"])


EVENTS = [event(tick / 10, (100 + tick) * MIB) for tick in range(20)]
EVENTS += [phase(2.1, MIB, "enter", "save", 1), phase(2.2, MIB, "exit", "save", 1)]


def test_an_import_beside_its_pack_or_export():
    alone = substance(report(save("a.json", EVENTS)))
    for how in "pack", "pack --last 1s", "export --format moose":
        assert substance(report(make(how, "a.json", how), "a.json")) == alone


@pytest.mark.parametrize("unit", [1, 10**4])
def test_one_session_as_json_and_csv(unit):
    rounded = [each | {"timestamp_ns": each["timestamp_ns"] // unit * unit} for each in EVENTS]
    found = report(save("a.csv", as_csv(rounded)), save("b.json", EVENTS))
    assert found["scopes"] == report("b.json")["scopes"]
    assert found["notes"][-1] == "passed over 22 events that another of these files has too"


def test_another_tool_on_the_same_host_is_no_copy():
    rows = (f"{1_800_000_000.2 + tick / 10:.6f},9000,,,node0,9000\n" for tick in range(20))
    assert len(report(save("a.json", EVENTS), save("b.log", "".join(rows)))["inputs"]) == 2


def test_a_moose_log_beside_slices_of_it(copies):
    for name, flag in ("first", "--to=3"), ("last", "--last=2"):
        make(f"export --format moose {flag}", copies[0], name)
    for slices in ["first"], ["last"], ["last", "first"]:
        found = report(*slices, copies[3])
        assert found["memory"] == report(copies[3])["memory"]
        assert sum("the same run is in" in note for note in found["notes"]) == len(slices)
        assert not any("the newest" in note for note in found["notes"])


def refusal(path):
    result = floodline("analyze", path)
    assert result.returncode == 1 and not result.stdout
    return result.stderr


def test_our_own_exports_are_named(copies):
    assert "is a Perfetto trace" in refusal(make("export --format perfetto", copies[0], "a"))
    assert "JSON export" in refusal(make("export --format json", copies[0], "b"))
    assert "JSON export" in refusal(make("export --format json --table series", copies[0], "c"))
    tables = list(Path(make("export --format csv", copies[0], "tables/")).iterdir())
    assert len(tables) > 10
    for table in tables:
        assert "a table that floodline exported as CSV" in refusal(table)
    save("fleet/part", b"PAR1\n" + as_csv(EVENTS).encode())
    assert "fleet/part: a Parquet table" in refusal("fleet")
    shutil.copytree(copies[0], "fleet/run.flood")
    assert any("a Parquet table" in note for note in report("fleet")["notes"])


def test_a_report_of_stormlog_is_named():
    found = {"summary": {"analysis_timestamp": None}, "optimization_score": {"score": 100}}
    found["gap_analysis"] = [{"timestamp_ns": 1, "device_used_bytes": 2}]
    told = floodline("analyze", save("report.json", found))
    assert "is a report of Stormlog's analysis" in told.stderr
    assert "does not contain telemetry events" in told.stdout
