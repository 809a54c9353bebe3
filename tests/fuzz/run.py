"""Runs libFuzzer on one target after another, each for some CPU time. docs/fuzzing.md says more."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import seeds

ROOT = seeds.TESTS.parent
# Quick tests that leave many kinds of small files.
SEEDING_TESTS = """clocks csv_files echoes gaps gpu_findings gpufl hangs_of_ranks heap json_files
    moose pack scopes_c snapshots stormlog stragglers summaries"""
# The source that each target is meant to reach.
AIMS = {
    "recording": "recording/(.*decode|.*reader|stream|defin|part|clocks/|selection/)|analysis/",
    "pack": "formats/pack/(read|zip)|recording/packed",
    "stormlog": "stormlog/(file|folder|importer|log|metadata|record|replay|runs|times)|parsing/",
    "gpufl": "formats/gpufl/(?!export|recorded|gpu_samples)",
    "moose": "formats/moose/(backtrace|import|parser)",
    "snapshot": "formats/snapshot/",
    "rings": "recorder/(intake/|heap/|output_)",
    "text": "base/(secret|traceback|units|text)|oom_text|host_list|cli/option|demangle|"
    "sources/(procfs|cgroup|host|environment|launch_commands)",
    "http": "views/http/(request|query|access|site|response)|views/documents/",
    "remote": "launch/remote/(frames|peer|depot)",
}
LIMITS = ["-rss_limit_mb=2048", "-malloc_limit_mb=1024", f"-max_len={seeds.LARGEST}"]


def leave_test_files(made):
    if not made.exists():
        tests = [f"tests/test_{name}.py" for name in SEEDING_TESTS.split()]
        pytest = [sys.executable, "-m", "pytest", "-q", "-m", "not heavy", f"--basetemp={made}"]
        subprocess.run([*pytest, *tests], cwd=ROOT, check=False)


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_for(seconds, argv, target, log):
    """Returns the CPU time that it took, and whether it ended without a fault."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, log.open("w") as output:
        env = {"UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"} | os.environ
        env |= {"FUZZ_TARGET": target, "TMPDIR": scratch, "CMOCKA_TEST_ABORT": "1"}
        fuzzer = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stderr=output)
        used = 0
        while fuzzer.poll() is None and (used := cpu_seconds(fuzzer.pid)) < seconds:
            time.sleep(0.2)
        fuzzer.send_signal(signal.SIGUSR1)
        return used, fuzzer.wait() == 0


def coverage(target, log):
    """Of the source that the target aims at."""
    pattern = r"COVERED_FUNC: hits: \d+ edges: (\d+)/(\d+) \S+ \S*/src/(\S+)"
    found = re.findall(pattern, log)
    edges = [(int(hit), int(all_)) for hit, all_, file in found if re.search(AIMS[target], file)]
    if not edges:
        return "coverage unknown"
    entered = sum(hit > 0 for hit, _ in edges)
    hit, all_ = map(sum, zip(*edges, strict=True))
    return f"{entered} of {len(edges)} functions, {hit / all_:.0%} of their edges"


def fuzz(target, seconds, build):
    folder = build / "targets" / target
    corpus, log = folder / "corpus", folder / "log"
    if not corpus.exists():
        leave_test_files(build / "made")
        corpus.mkdir(parents=True)
        for number, seed in enumerate(seeds.make(target, build / "made")):
            (corpus / f"seed-{number}").write_bytes(seed)
    argv = [build / "tests/fuzz/fuzzer", corpus, f"-artifact_prefix={folder}/", *LIMITS]
    argv += ["-close_fd_mask=3", "-print_final_stats=1", "-print_coverage=1", "-print_funcs=0"]
    # In a program this large, the entropic schedule takes ten times as long as the inputs.
    argv += ["-entropic=0", "-report_slow_units=1000", "-reload=0"]
    used, sound = run_for(seconds, argv, target, log)
    text = log.read_text(errors="replace")
    runs = re.search(r"number_of_executed_units: (\d+)", text)
    result = "no fault" if sound else f"FAULT: see {log}"
    print(
        f"{target}: {used:.0f} s of CPU, {runs[1] if runs else '?'} inputs, "
        f"{coverage(target, text)}, {result}",
        flush=True,
    )
    return sound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("seconds", type=float)
    parser.add_argument("targets", nargs="*")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(seeds.TARGETS):
        parser.error(f"no target {min(unknown)}; there are {' '.join(seeds.TARGETS)}")
    targets = options.targets or seeds.TARGETS
    results = [fuzz(target, options.seconds, options.build.resolve()) for target in targets]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
