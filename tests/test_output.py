"""What is stored of a job's output, arguments and environment, and what is kept out."""

import ctypes
import os
import re
import signal
import stat
import subprocess
from pathlib import Path

from support import FLOODLINE, MIB, analyze, descendants, floodline, python, wait_until

RECORDING = Path("job.flood")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def record(command, *options, **run_options):
    result = floodline("run", "-o", RECORDING, "--quiet", *options, "--", *command, **run_options)
    assert result.returncode == 0, result.stderr
    return result


def last_output():
    return [line["text"] for line in analyze(RECORDING)["last_output"]]


def shown_output():
    result = floodline("show", RECORDING, "--output")
    assert result.returncode == 0, result.stderr
    return result.stdout


def recorded_files():
    return [path for path in RECORDING.rglob("*") if path.is_file()]


def unpacked_frames(data):
    zstd = ctypes.CDLL("libzstd.so.1")
    zstd.ZSTD_findFrameCompressedSize.restype = zstd.ZSTD_decompress.restype = ctypes.c_ssize_t
    room = ctypes.create_string_buffer(16 * MIB)
    for magic in re.finditer(re.escape(ZSTD_MAGIC), data):
        rest = data[magic.start() :]
        packed = zstd.ZSTD_findFrameCompressedSize(rest, ctypes.c_size_t(len(rest)))
        size = zstd.ZSTD_decompress(
            room, ctypes.c_size_t(len(room)), rest, ctypes.c_size_t(max(packed, 0))
        )
        yield ctypes.string_at(room, max(size, 0))


def stored_bytes():
    """Every file, and the contents of every zstd frame in it, without floodline's reader."""
    files = [path.read_bytes() for path in recorded_files()]
    return b"".join(files + [frame for data in files for frame in unpacked_frames(data)])


def test_lines_have_their_stream_and_time():
    record(["sh", "-c", "echo one; sleep 0.3; echo two >&2; printf unfinished"])
    lines = {line["text"]: line for line in analyze(RECORDING)["last_output"]}
    streams = {text: line["stream"] for text, line in lines.items()}
    assert streams == {"one": "stdout", "two": "stderr", "unfinished": "stdout"}
    assert 0 <= lines["one"]["time_s"] <= lines["unfinished"]["time_s"]
    assert lines["two"]["time_s"] >= 0.3


def test_streams_with_one_destination_keep_their_order():
    script = "for i in 1 2 3 4 5; do echo out$i; echo err$i >&2; done"
    record(["sh", "-c", script], stderr=subprocess.STDOUT)
    assert last_output() == [f"{name}{i}" for i in range(1, 6) for name in ("out", "err")]


def test_redraws_and_colours_are_dropped_in_storage_only():
    code = r"""
        for i in range(10_000):
            print(f"\r\033[32m{i + 1}/10000\033[0m", end="", flush=True)
        print("\r\ndone")
    """
    result = record(python(code), text=False)
    assert result.stdout.count(b"\r\033[32m") == 10_000
    assert last_output() == ["10000/10000", "done"]


def test_binary_output_is_harmless():
    code = r"""
        import random, sys
        sys.stdout.buffer.write(random.Random(1).randbytes(300_000) + b"\nbad \xff\0byte\n")
    """
    record(python(code), text=False)
    assert last_output()[-1] == "bad \ufffdbyte"
    assert "\033]" not in shown_output()


def test_nothing_is_dropped_within_the_budget():
    record(["seq", "-f", "line-%g", "50000"])
    assert re.findall(r"line-(\d+)$", shown_output(), re.MULTILINE) == [
        str(i) for i in range(1, 50_001)
    ]
    assert analyze(RECORDING)["lost_events"] == 0


def test_a_flood_keeps_its_end_and_says_what_is_missing():
    result = record(["seq", "5000000"], "--max-size", "2M")
    assert result.stdout.count("\n") == 5_000_000
    assert last_output() == [str(i) for i in range(4_999_981, 5_000_001)]
    assert analyze(RECORDING)["lost_events"] > 0
    assert b"MiB of output not recorded]" in stored_bytes()
    assert sum(path.stat().st_size for path in recorded_files()) <= 2 * MIB


def test_an_unfinished_line_outlives_the_recorder_without_half_a_secret():
    command = ["sh", "-c", 'printf "loading with %.9s" "$HF_TOKEN"; exec cat']
    with subprocess.Popen(
        [FLOODLINE, "run", "-o", RECORDING, "--quiet", "--", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"HF_TOKEN": "zebra-crossing"},
    ) as process:
        wait_until(lambda: '"loading with "' in floodline("analyze", RECORDING, "--json").stdout)
        [recorder] = [
            pid for pid, name in descendants(process.pid).items() if name == "fl-recorder"
        ]
        os.kill(recorder, signal.SIGKILL)
    assert last_output() == ["loading with "]
    assert b"zebra-cro" not in stored_bytes()


def test_secrets_never_reach_the_disk():
    secrets = {
        "variable": "walrus-in-the-environment",
        "argument": "heron-in-an-argument",
        "child": "otter-in-a-child",
        "url": "badger-in-a-url",
        "shape": "hf_" + "aB3" * 12,
        "unlisted": "lynx-in-a-plain-variable",
    }
    Path("job.sh").write_text(f"""
        echo "got $SERVICE_KEY and $2"
        echo "postgres://me:{secrets["url"]}@db {secrets["shape"]}" >&2
        sh -c 'sleep 0.5; true' child --api-key={secrets["child"]}
        seq -f 'filler %g max_tokens=512' 2000
    """)
    variables = {
        "SERVICE_KEY": secrets["variable"],
        "PLAIN": secrets["unlisted"],
        "SLURM_JWT": secrets["unlisted"],
        "SLURM_JOB_PARTITION": "allowed-partition",
    }
    result = record(["sh", "job.sh", "--password", secrets["argument"]], env=os.environ | variables)
    assert secrets["variable"] in result.stdout
    assert secrets["url"] in result.stderr

    stored = stored_bytes().decode(errors="replace")
    for kept in (
        "got *** and ***",
        "me:***@db ***",
        "filler 1999 max_tokens=512",
        "allowed-partition",
    ):
        assert kept in stored
    assert [where for where, secret in secrets.items() if secret in stored] == []
    assert analyze(RECORDING)["job"]["command"] == "sh job.sh --password ***"


def test_no_output_stores_none():
    Path("words").write_text("private words\n")
    assert record(["cat", "words"], "--no-output").stdout == "private words\n"
    assert last_output() == []
    assert b"private words" not in stored_bytes()


def test_files_are_for_the_owner_alone():
    record(["touch", "made-by-the-job"], umask=0)
    assert recorded_files()
    for path in [RECORDING, *RECORDING.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    assert stat.S_IMODE(Path("made-by-the-job").stat().st_mode) == 0o666
