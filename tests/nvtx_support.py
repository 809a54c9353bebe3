"""Builds the programs in tests/nvtx with NVIDIA's own headers."""

import importlib.metadata

from support import PACKAGE_PATH, ROOT, succeed

SOURCES = ROOT / "tests" / "nvtx"
LIBRARY = PACKAGE_PATH / "floodline" / "libfloodline-nvtx.so"
VARIABLE = "NVTX_INJECTION64_PATH"


def nvidia_headers():
    (header,) = (f for f in importlib.metadata.files("nvidia-nvtx") if f.name == "nvtx3.hpp")
    return header.locate().parent.parent


def build(source, output, *flags):
    compiler = "c++" if source.endswith(".cpp") else "cc"
    includes = ["-isystem", nvidia_headers(), "-I", ROOT / "src", "-I", ROOT / "include"]
    succeed([compiler, *includes, SOURCES / source, "-o", output, *flags, "-pthread", "-ldl"])
    return output


def build_library(source, output):
    return build(source, output, "-shared", "-fPIC")
