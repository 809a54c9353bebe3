"""What every reading command does with its INPUT operands, and with a run from another tool."""

import contextlib
import fcntl
import gzip
import json
import os
import pty
import resource
import select
import shutil
import subprocess
import termios
from pathlib import Path

import gpufl_logs
import pytest
from support import FLOODLINE, floodline, run

MIB = 1 << 20
GIB = 1 << 30
SECOND = 10**9
START = 1_800_000_000 * SECOND
READERS = [["analyze"], ["check"], ["show"], ["export", "--format", "json"]]


def event(second, allocated, rank=0, gpu=False, **changes):
    """One of Stormlog's."""
    return {
        "schema_version": 3,
        "session_id": "first",
        "timestamp_ns": START + round(second * SECOND),
        "event_type": "sample",
        "collector": "stormlog.cuda_tracker" if gpu else "stormlog.cpu_tracker",
        "sampling_interval_ms": 1000,
        "pid": 100 + rank,
        "host": "node0",
        "job_id": "job",
        "rank": rank,
        "local_rank": rank,
        "world_size": rank + 1,
        "device_id": rank if gpu else -1,
        "allocator_allocated_bytes": allocated,
        "allocator_reserved_bytes": allocated,
        "allocator_active_bytes": None,
        "allocator_inactive_bytes": None,
        "allocator_change_bytes": 0,
        "device_used_bytes": allocated,
        "device_free_bytes": 16 * GIB - allocated if gpu else None,
        "device_total_bytes": 16 * GIB if gpu else None,
        "context": None,
        "metadata": {},
        **changes,
    }


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def level(size=100 * MIB, **options):
    return lines(event(second, size, **options) for second in range(10))


def moose_log(kib=300 * 1024, host="node1", start=START // SECOND):
    """The last row, of 0, says that the job has gone."""
    rows = enumerate([kib] * 9 + [0])
    return "".join(f"{start + second}.500001,{size},,,{host},{size}\n" for second, size in rows)


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def output(*args, **options):
    result = floodline(*args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def verdict(*args, **options):
    return json.loads(output("analyze", "--json", *args, **options))


def peak(*args, **options):
    return verdict(*args, **options)["memory"]["peak_bytes"]


def refusal(*args, **options):
    result = floodline("analyze", *args, **options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    return result.stderr


def record(path):
    output("run", "--quiet", "-o", path, "--", "true")


@pytest.mark.parametrize("name", ["data", "data.csv", "data.gz", "data.flood", "a [1]*.log"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_content_decides_the_format(name, pack):
    for form, text in {"stormlog": level(), "moose": moose_log(100 * 1024)}.items():
        found = verdict(write(name, pack(text.encode())))
        assert [(each["format"], each["files"]) for each in found["inputs"]] == [(form, [name])]
        assert found["memory"]["peak_bytes"] == 100 * MIB


@pytest.mark.parametrize("operand", ["-", "/dev/stdin"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_pipe_gives_what_its_file_does(operand, pack):
    text = lines(event(tick / 10, 100 * MIB + tick % 7 * MIB) for tick in range(1000))
    piped = verdict(operand, input=pack(text.encode()), text=False)
    named = verdict(write("events", text))
    assert [piped[key] for key in ("job", "memory", "processes")] == [
        named[key] for key in ("job", "memory", "processes")
    ]


def test_the_next_command_does_not_read_an_emptied_pipe():
    assert "next     floodline report INPUT...\n" in output("analyze", "-", input=level())


@pytest.mark.parametrize(
    "operands",
    [["logs"], ["logs/*/rank?"], ["logs/a/rank0", "logs/b"], ["logs", "logs/a/rank0", "link"]],
)
def test_files_folders_and_globs_are_one_run(operands):
    write("logs/a/rank0", level(100 * MIB))
    write("logs/b/rank1", level(200 * MIB, rank=1))
    write("logs/.hidden/rank2", level(rank=2))
    os.symlink("..", "logs/a/loop")
    os.symlink("nowhere", "logs/dangling")
    os.mkfifo("logs/pipe")
    os.symlink("logs/b/rank1", "link")
    found = verdict(*operands)
    assert found["inputs"][0]["files"] == ["logs/a/rank0", "logs/b/rank1"]
    assert (found["memory"]["peak_bytes"], found["notes"]) == (300 * MIB, [])


def test_copies_count_once():
    assert peak(write("a", level()), write("b", gzip.compress(level().encode()))) == 100 * MIB
    record("job.flood")
    shutil.copytree("job.flood", "copy.flood")
    assert verdict("job.flood", "copy.flood")["processes"] == verdict("job.flood")["processes"]


def test_formats_mix_on_one_clock():
    found = verdict(write("a", level()), write("b", moose_log(start=START // SECOND + 5)))
    assert [each["format"] for each in found["inputs"]] == ["stormlog", "moose"]
    assert found["memory"]["peak_bytes"] == (100 + 300) * MIB
    assert (found["job"]["duration_s"], found["notes"]) == (14.500001, [])


def test_inputs_far_apart_get_a_note_and_no_spike():
    late = write("late", level(GIB))
    found = verdict(late, write("early", moose_log(start=START // SECOND - 86400)))
    assert found["findings"] == []
    assert "after another has ended" in found["notes"][0]
    assert "floodline compare" in floodline("report", late, "early").stderr


def test_a_report_is_not_written_under_a_pictures_name():
    result = floodline("report", write("a", level()), "-o", "a.PDF")
    assert (result.returncode, os.listdir()) == (2, ["a"])
    assert "floodline plot" in result.stderr


@pytest.mark.parametrize("option", ["--run", "--session-id"])
def test_an_id_chooses_among_runs(option):
    later = [event(100 + at, 200 * MIB, session_id="second", job_id=None) for at in range(5)]
    write("logs/events", level(job_id=None) + lines(later))
    assert peak("logs") == 200 * MIB
    write("logs/other", moose_log())
    found = verdict("logs", option, "first")
    assert found["memory"]["peak_bytes"] == 100 * MIB
    assert found["session"]["selected_session_id"] == "first"
    assert found["inputs"][0]["other_runs"] == ["second"]
    assert any(note.startswith("left out") and "logs/other" in note for note in found["notes"])
    assert all(word in refusal("logs", option, "third") for word in ("third", "first", "second"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\ufeff \r\n", "is empty"),
        (gzip.compress(b""), "is empty"),
        ("Dear diary\n", "any format that floodline knows"),
        ('{"loss": 0.5}\n{"loss": 0.4}\n', "any format that floodline knows"),
        (bytes(range(256)) * 9, "any format that floodline knows"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (b"PK\x03\x04 xl/workbook.xml", "save it as CSV"),
        (b"\x28\xb5\x2f\xfd and so on", "zstd"),
        (gzip.compress(bytes(257) + b"ustar"), "tar archive"),
        (gzip.compress(level().encode())[:20], "cut short"),
        (lines([event(0, MIB, timestamp_ns="noon")]), "line 1: skipped: timestamp_ns"),
        (gzip.compress(gzip.compress(level().encode())), "gzipped twice"),
        (level().encode("utf-32"), "UTF-32"),
    ],
    ids=range(14),
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(content, cause):
    message = refusal(write("thing.json", content))
    assert "thing.json" in message
    assert cause in message


@pytest.mark.parametrize("command", READERS, ids=lambda command: command[0])
def test_every_command_fails_on_what_is_not_there(command):
    os.mkdir("bare")
    for operand, cause in {"gone": "No such", "gone*": "no file matches", "bare": "no run"}.items():
        result = floodline(*command, operand)
        assert (result.returncode, result.stdout) == (1, "")
        assert f"'{operand}'" in result.stderr
        assert cause in result.stderr


def test_a_folder_gives_what_it_can_and_names_the_rest():
    write("logs/good", moose_log())
    write("logs/broken", lines([event(0, MIB, timestamp_ns="noon")] * 8))
    write("logs/config.json", "{}")
    write("logs/train.py", "pass")
    write("logs/" + "deep/" * 9 + "rank0", level())
    found = verdict("logs", write("blank", ""))
    assert (found["memory"]["peak_bytes"], found["lost_events"]) == (300 * MIB, 8)
    notes = "\n".join(found["notes"])
    for words in ["left out: logs/broken", "config.json", "8 folders deep", "blank is empty"]:
        assert words in notes
    assert "train.py" not in notes
    assert "logs/broken" in refusal("logs/good", "logs/broken")


def test_unreadable_files_are_named_with_the_cause(unprivileged):
    def analyze_as_user(path):
        return run(unprivileged.wrap([unprivileged.floodline, "analyze", path]))

    write("logs/rank0", level())
    write("logs/rank1", level(rank=1)).chmod(0)
    named, found = analyze_as_user("logs/rank1"), analyze_as_user("logs")
    assert (named.returncode, found.returncode) == (1, 0)
    assert "logs/rank1: Permission denied" in named.stderr
    assert "logs/rank1: Permission denied" in found.stdout


def test_a_limit_on_file_size_is_an_error_and_no_signal():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    assert "ulimit -f" in refusal(write("events", level()), preexec_fn=limit)


def test_skipped_records_are_counted_and_told():
    good = level().splitlines(keepends=True)
    write("events", "".join(good[:2]) + "Killed\n" * 8 + "".join(good[2:]) + good[0][:50])
    found = verdict("events")
    assert (found["memory"]["peak_bytes"], found["lost_events"]) == (100 * MIB, 9)
    first, *_, last = found["notes"]
    assert first.startswith("events, line 3: skipped: not a JSON object")
    assert last == "events: 4 more records skipped"
    for command in READERS:
        result = floodline(*command, "events")
        told = result.stdout if command == ["analyze"] else result.stderr
        assert first in told
        assert last in told


def test_a_cut_gzip_gives_what_came_before():
    packed = gzip.compress(level().encode()) + gzip.compress(level(GIB, rank=1).encode())[:14]
    found = verdict(write("events.gz", packed))
    assert found["memory"]["peak_bytes"] == 100 * MIB
    assert "events.gz, line 11: skipped the rest" in found["notes"][0]


def test_progress_is_shown_on_a_terminal_only():
    ours, theirs = pty.openpty()

    def start(stderr):
        return subprocess.Popen(
            [FLOODLINE, "analyze", "-"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            env={**os.environ, "TERM": "xterm"},
            start_new_session=True,
            preexec_fn=lambda: stderr == theirs and fcntl.ioctl(theirs, termios.TIOCSCTTY, 0),
        )

    with start(subprocess.PIPE) as logged, start(theirs) as watched:
        for _ in range(1000):
            for each in (logged, watched):
                each.stdin.write(level().encode() * 10)
                each.stdin.flush()
            if select.select([ours], [], [], 0.05)[0]:
                break
        assert logged.communicate() == (None, b"")
        watched.communicate()
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # EIO, once all has been read
        while chunk := os.read(ours, 1 << 16):
            shown += chunk
    os.close(ours)
    assert b"floodline: reading" in shown
    assert shown.endswith(b"\r\033[K")


@pytest.mark.parametrize("form", ["csv", "json", "perfetto", "moose"])
def test_an_export_never_overwrites_an_input(form):
    source = write("logs/events", level())
    os.symlink(source, "soft")
    os.link(source, "hard")
    for operand, target in [(source, source), ("logs", "soft"), ("logs/*", "hard"), ("-", source)]:
        with source.open() as stdin:
            result = floodline("export", operand, "--format", form, "-o", target, stdin=stdin)
        assert (result.returncode, source.read_text()) == (1, level())
        assert "part of the input" in result.stderr


def test_an_export_to_a_folder_spares_an_input_with_a_table_s_name():
    source = write("logs/series.csv", moose_log())
    assert floodline("export", "logs", "--format", "csv", "-o", "logs").returncode == 1
    assert (os.listdir("logs"), source.read_text()) == (["series.csv"], moose_log())


def test_hostile_names_stay_text():
    name = "\033[2J\a\n$(x)%n\x9b"
    records = [event(at, GIB, gpu=True, host=name, session_id=name) for at in range(5)]
    records.append({**records[-1], "event_type": "warning", "context": name})
    path = write(f"logs/{name}", lines(records) + "torn\n")
    write(f"logs/{name}.json", "{}")
    for args in [*([*command, "logs"] for command in READERS[:3]), ["analyze", f"{path}.json"]]:
        result = floodline(*args)
        shown = result.stdout + result.stderr
        assert "[2J" in shown
        assert not {"\033", "\a", "\x9b"} & set(shown)
        assert "\n$(x)" not in shown
    assert verdict(path)["inputs"][0]["files"] == [str(path)]


COURSES = {
    "steady": (lambda second: second * 64 * MIB, True),
    "stairs": (lambda second: second // 10 * 512 * MIB, True),
    "under a saw": (lambda second: second * 64 * MIB + second % 4 * 256 * MIB, True),
    "warm-up": (lambda second: min(second, 8) * 512 * MIB, False),
    "one jump": (lambda second: (second > 40) * 4 * GIB, False),
    "saw": (lambda second: second % 10 * 512 * MIB, False),
}


@pytest.mark.parametrize("gpu", [False, True], ids=["host", "gpu"])
@pytest.mark.parametrize("course", COURSES)
def test_a_leak_is_found_on_its_rank_alone(course, gpu):
    rise, leaks = COURSES[course]
    records = [
        event(second, GIB + (rank == 1) * rise(second), rank, gpu)
        for second in range(90)
        for rank in range(3)
    ]
    findings = verdict(write("events", lines(records)))["findings"]
    kinds = ["leak"] * leaks + ["first_cause"] * (leaks or course == "one jump")
    assert [(each["kind"], each["rank"]) for each in findings] == [(kind, 1) for kind in kinds]
    assert not any("--native-history" in each["advice"] for each in findings)


def test_another_framework_s_leak_gets_no_advice_on_pytorch():
    options = {"gpu": True, "collector": "stormlog.jax.memory_tracker"}
    write("events", lines(event(at, GIB + at * 64 * MIB, **options) for at in range(60)))
    (leak,) = verdict("events")["findings"]
    assert "torch" not in leak["advice"].lower()


@pytest.mark.parametrize(("seconds", "sources"), [(60, ["device"]), (5, [])])
def test_a_long_rise_of_a_gpu_s_total_may_be_a_leak(seconds, sources):
    def entry(kind, tick, **fields):
        devices = [{"id": 0, "used_mib": 1000 + 50 * tick, "total_mib": 16384}]
        time = START + tick * seconds * SECOND // 100
        common = {"pid": 7, "app": "train", "session_id": "s", "ts_ns": time}
        return {"type": kind, **common, "devices": devices, **fields}

    kernel = {"name": "add", "device_id": 0, "start_ns": START, "end_ns": START + 1000}
    samples = [entry("system_sample", tick) for tick in range(100)]
    write("log", lines([entry("init", 0), entry("kernel_event", 0, **kernel), *samples]))
    assert [each["evidence"]["source"] for each in verdict("log")["findings"]] == sources


@pytest.mark.parametrize("went_on", [False, True])
def test_an_oom_was_caught_only_if_work_followed(went_on):
    failure = event(5, 15 * GIB, gpu=True, event_type="error", context="CUDA out of memory")
    after = [event(6, GIB, gpu=True), event(7, (1 + went_on) * GIB, gpu=True)]
    write("events", lines([event(0, 15 * GIB, gpu=True), failure, *after]))
    (oom,) = verdict("events")["findings"]
    outcome = oom["evidence"]["outcome"], oom["evidence"]["caught"]
    assert outcome == (("caught", True) if went_on else ("unknown", None))
    assert floodline("check", "events").returncode == (0 if went_on else 3)
    assert "out of GPU memory" in output("show", "events")


def test_no_ending_is_claimed():
    job = verdict(write("log", moose_log()))["job"]
    assert (job["exit_code"], job["signal"]) == (None, None)
    assert output("analyze", "log").startswith(
        "floodline: MOOSE recorded 9.0s, with no exit status"
    )
    assert "the record stops at 9.0s" in output("show", "log")


def test_a_reading_stands_until_the_next():
    chart = output("show", write("events", lines([event(0, GIB), event(9, GIB), event(10, GIB)])))
    assert "no samples" not in chart


def test_show_charts_the_gpus_on_request_or_for_lack_of_the_host():
    host = write("host", level())
    gpu = write("gpu", level(12 * GIB, gpu=True) + level(2 * GIB, rank=1, gpu=True))
    assert "\npeak 100 MiB" in output("show", host, gpu)
    for operands in [[gpu], [host, gpu, "--gpu"]]:
        assert "\nGPU peak 12.0 GiB of 16.0 GiB" in output("show", *operands)
    for choice in [["--pid", "101"], ["--rank", "1"], ["--filter", "gpu=1"]]:
        assert "\nGPU peak 2.0 GiB" in output("show", gpu, *choice)
    result = floodline("show", host, "--gpu")
    assert (result.returncode, result.stdout) == (1, "")
    assert "no reading of a GPU" in result.stderr


def test_rounded_times_hide_no_peak():
    sizes = [100, 900, 200, 150]
    events = [event(0, size * MIB, rank) for rank in (0, 1) for size in sizes]
    assert peak(write("a.jsonl", lines([*events, event(1, MIB)]))) == 1800 * MIB
    rows = [f"{START // SECOND},{size},,,node1,{size}\r\n" for size in sizes]
    assert peak(write("a.log", "".join(rows))) == 900 * 1024


@pytest.mark.parametrize(
    ("start", "lost"),
    [("x" * 200_000 + "\n", 1), ('{"a": "' + "x" * 70_000 + "\n", 1), ("\n" * 200_000, 0)],
    ids=["long line", "torn record", "blank lines"],
)
def test_a_long_start_does_not_hide_the_format(start, lost):
    text = start + lines([event(0, GIB), event(1, GIB)])
    os.mkdir("logs")
    write("logs/a.jsonl", text)
    for found in verdict("logs/a.jsonl"), verdict("logs"), verdict("-", input=text):
        assert (found["memory"]["peak_bytes"], found["lost_events"]) == (GIB, lost)
    assert peak(write("a.log", start + moose_log())) == peak(write("b.log", moose_log()))


@pytest.mark.parametrize("wild", [5, 8_000_000_000])
def test_a_wild_time_is_one_record_with_a_line(wild):
    times = [START // SECOND, wild, START // SECOND + 1]
    events = lines(event(0, GIB, timestamp_ns=time * SECOND) for time in times)
    for text in events, "".join(f"{time}.000001,9,,,node1,9\r\n" for time in times):
        found = verdict(write("a", text))
        assert found["lost_events"] == 1 and "a, line 2: skipped: its time" in found["notes"][0]


@pytest.mark.parametrize("form", ["stormlog", "moose", "perfetto", "csv", "json"])
def test_a_gpu_with_kernels_and_no_allocator_is_exported(form):
    sample = gpufl_logs.event("system_sample", 0, devices=[gpufl_logs.gpu()])
    write("a.log", lines([sample, gpufl_logs.kernel("add", 5, 9)]))
    output("export", "a.log", "--format", form, "-o", "out")
    assert os.path.getsize("out")


def test_a_moose_export_sends_a_terminal_no_controls():
    write("a.log", "1800000000.000001,5,|\x1b]0;title\x07\n|,,node1,5\r\n")
    screen, terminal = pty.openpty()
    floodline("export", "a.log", "--format", "moose", stdout=terminal)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"title" in shown and b"\x1b" not in shown and b"\x07" not in shown
