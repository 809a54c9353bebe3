"""What a GPU's driver did not say is zero in no export, and its name acts on no terminal."""

import json
import re

import pytest
from made_runs import SECOND, Host, Time, write
from perfetto_trace import Trace
from serving import serving
from support import MIB, analyze, floodline
from table_support import export, from_csv, from_json


@pytest.fixture(scope="module")
def run(writer, tmp_path_factory):
    """The GPU's power is never known, and its memory only in the first and last second."""
    host = Host("n0", end=3 * SECOND, interval=SECOND)
    process = host.process(1, start=Time(0), root=1)
    device = host.track("device", host.host, uuid="GPU-0", index=0, name="Card\x1b[2J\x07")
    use = host.track("device_use", process, uuid="GPU-0")
    for second, used in enumerate([7 * MIB, None, 9 * MIB]):
        host.add("row", device, second * SECOND, "device", used=used, power=None, busy=50)
        host.add("row", use, second * SECOND, "device_use", used=used)
    return write(writer, tmp_path_factory.mktemp("unknown") / "run.flood", host)


def test_tables(run):
    tables = from_json(run, "--table=series")
    values = {}
    for row in tables["series"]:
        values.setdefault(row["metric"], []).append(row["value"])
    assert values["device.used"] == [7 * MIB, None, 9 * MIB] and "device.power" not in values
    assert from_csv(run, tables) == tables


def test_perfetto(run):
    export(run, "perfetto", "-o", "trace")
    values = {value for counter in Trace("trace").counters.values() for _, value in counter}
    assert {7 * MIB, 9 * MIB} <= values and min(values) > 0


def test_stormlog(run):
    export(run, "stormlog", "-o", "events.json")
    with open("events.json") as file:
        samples = [event for event in json.load(file) if event["event_type"] == "sample"]
    assert samples and all(event["device_used_bytes"] > 0 for event in samples)


def test_prometheus_and_the_verdict(run):
    with serving("serve", run) as server:
        metrics = server.ask("/metrics").body
    assert "floodline_gpu_info{" in metrics and "floodline_gpu_power_watts{" not in metrics
    (gpu,) = analyze(run)["gpus"]
    assert [value for key, value in gpu.items() if "power" in key and value is not None] == []


@pytest.mark.parametrize("words", [["analyze"], ["analyze", "--json"], ["export", "--format=json"]])
def test_control_bytes_are_escaped(run, words):
    text = floodline(*words, run).stdout
    assert "Card" in text and not re.search("[\x1b\x07]", text)
