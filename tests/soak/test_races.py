"""The probe and both ends of each ring under ThreadSanitizer; in full, all of the recorder."""

from pathlib import Path

import pytest
from device_support import build_with_core
from soaking import FULL, HERE, RECORDING, counts, scaled
from support import ROOT, analyze, run

RINGS = [
    "probe/*.c",
    "recording/output_ring.c",
    *(f"recorder/intake/{name}.c" for name in ("drain", "guest", "lane", "open_scopes")),
]
RECORDER = ["base/*.c", "recording/*.c", "recorder/**/*.c"]
# ThreadSanitizer may not know where a new kernel puts memory at random.
IN_PLACE = ["setarch", "--addr-no-randomize"]


def test_no_race(tmp_path):
    Path("empty.c").write_text("int main(void) { return 0; }")
    if any(
        run(argv).returncode
        for argv in (["cc", "-fsanitize=thread", "empty.c"], [*IN_PLACE, "./a.out"])
    ):
        pytest.skip("ThreadSanitizer does not work here")
    patterns = RINGS + RECORDER if FULL else RINGS
    sources = sorted({file for pattern in patterns for file in (ROOT / "src").glob(pattern)})
    options = ["-fsanitize=thread", "-g1", "-w", "-D_GNU_SOURCE", '-DFLOODLINE_VERSION="0"']
    options += [
        f"-I{ROOT / 'include'}",
        "-Wl,--wrap=mmap,--wrap=munmap,--wrap=fl_close_uncancelled",
    ]
    program = build_with_core(HERE / "threads.c", tmp_path, *options, *sources)
    rounds = scaled(12, 400)
    result = run([*IN_PLACE, program, RECORDING, rounds], env={"TSAN_OPTIONS": "io_sync=0"})
    assert result.returncode == 0, result.stderr
    report = analyze(RECORDING)
    assert counts(report)["part"] == 4000 * rounds or report["lost_events"]
