"""OpenMPI over UCX, which hooks mmap and malloc as the heap sampler does."""

import os

import pytest
from c_jobs import RECORDING, build
from support import ROOT, analyze, floodline, run

SOURCE = ROOT / "tests" / "jobs" / "mpi_exchange.c"
LAUNCH = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"),
    *("--mca", "pml", "ucx", "--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any"),
    *("--mca", "btl", "self", "--mca", "oob_tcp_if_include", "lo"),
]


def test_ranks_over_ucx_give_the_same_results_and_the_leaking_line_is_named():
    command = [*LAUNCH, build("mpicc", SOURCE, "./exchange", "-g", "-O2")]
    environment = os.environ | {"UCX_TLS": "sm,self"}
    bare = run(command, env=environment)
    if bare.returncode:
        pytest.skip(f"this OpenMPI can't use UCX: {bare.stderr[:200]}")
    recorded = floodline("run", "--quiet", "-o", RECORDING, "--", *command, env=environment)
    assert (recorded.returncode, recorded.stdout, recorded.stderr) == (0, "10100\n", bare.stderr)
    assert bare.stdout == recorded.stdout

    finding, *others = analyze(RECORDING)["findings"]
    # Whether the leak also shows in the rank's total depends on how long MPI took to start.
    assert [(each["kind"], each["rank"]) for each in others] in ([], [("first_cause", 1)])
    assert (finding["kind"], finding["rank"], finding["function"]) == ("leak", 1, "main")
    assert "the leak" in SOURCE.read_text().splitlines()[finding["line"] - 1]
