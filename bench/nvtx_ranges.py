"""What a recorded NVTX range costs the job."""

import importlib.metadata
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import PROGRAMS, SOURCES, Bench, Figure


def nvtx(bench: Bench) -> Iterator[Figure]:
    """Beside floodline_begin, which also has to find its scope by the text."""
    (header,) = (f for f in importlib.metadata.files("nvidia-nvtx") or [] if f.name == "nvtx3.hpp")
    headers = Path(header.locate()).parent.parent
    package = bench.floodline.parent / "python" / "floodline"
    program = PROGRAMS / "nvtx_pairs"
    includes = [f"-I{headers}", f"-I{SOURCES.parent / 'include'}"]
    libraries = [str(package / "libfloodline.so.0"), f"-Wl,-rpath,{package}", "-ldl"]
    source = SOURCES / "nvtx" / "pairs.c"
    subprocess.run(["cc", "-O2", *includes, source, "-o", program, *libraries], check=True)

    recording = bench.new_path(".flood")
    output = subprocess.check_output(bench.recorded([str(program)], "--quiet", output=recording))
    report = json.loads(subprocess.check_output([bench.floodline, "analyze", recording, "--json"]))
    if report["lost_events"] or not report["scopes"]:
        raise RuntimeError("not every NVTX range was recorded")
    scope, *costs = map(float, output.split())
    for kind, cost in zip(("pushed", "registered", "started"), costs, strict=True):
        yield Figure(f"NVTX range, {kind}", cost, "ns", "C scope", scope)
