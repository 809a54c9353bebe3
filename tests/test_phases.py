"""PyTorch jobs get their phases and steps with no change to their code, or to their results."""

import json
import os
import socket
import subprocess
import sys

import pytest
from support import FLOODLINE, ROOT, analyze, succeed

JOBS = ROOT / "tests/jobs"
# To try another release of PyTorch, name a Python that has it.
PYTHON = os.environ.get("FLOODLINE_TORCH_PYTHON", sys.executable)
N = 6
COLUMNS = [
    ("data", "data", "phase"),
    ("data", "data workers", "phase"),
    ("forward", "forward", "phase"),
    ("forward", "forward", "inferred"),
    ("backward", "backward", "phase"),
    ("optimizer", "optimizer", "phase"),
]
# The count of each column, then the steps.
LOOPS = {
    "ordinary": (N, 0, N, 0, N, N, N),
    "no_loader": (0, 0, N, 0, N, N, N),
    "spelled_out": (N, 0, N, 0, N, N, N),
    "evaluation": (N, 0, N, 0, 0, 0, 0),
    "accumulation": (N, 0, N, 0, N, N // 3, N // 3),
    "scaled_and_scheduled": (0, 0, N, 0, N, N - 1, N - 1),
    "closure": (0, 0, N, 0, N, N, N),
    "wrapped_optimizer": (0, 0, N, 0, N, N, N),
    "optimizers_in_turn": (0, 0, 2 * N, 0, 2 * N, 2 * N, N),
    "optimizers_in_succession": (0, 0, N, 0, N, N, N),
    "checkpointed": (0, 0, N, 0, N, N, N),
    "gradient_penalty": (0, 0, N, 0, N, 0, 0),
    "threads": (2 * N, 0, 2 * N, 0, 0, 0, 0),
    "compiled_module": (N, 0, N, 0, N, N, N),
    "compiled_function": (N, 0, 0, N, N, N, N),
    "compiled_step": (N, 0, 0, N, N, N, N),
    "no_modules": (N, 0, 0, N, N, N, N),
    "streamed": (N, 0, N, 0, N, N, N),
    "streaming_worker": (N, N, N, 0, N, N, N),
    "forked_workers": (N, N, N, 0, N, N, N),
    "spawned_worker": (N, N, N, 0, N, N, N),
    "served_worker": (N, N, N, 0, N, N, N),
    "persistent_worker": (2 * N, 2 * N, 2 * N, 0, 2 * N, 2 * N, 2 * N),
    "failing_forward": (0, 0, N, 0, N - 1, N - 1, N - 1),
    "killed_in_data": (0, 0, 0, 0, 0, 0, 0),
    "killed_in_forward": (1, 0, 0, 0, 0, 0, 0),
    "killed_in_backward": (1, 0, 1, 0, 0, 0, 0),
    "killed_in_optimizer": (0, 0, 0, 0, 0, 0, 0),
    "killed_afterwards": (N, 0, N, 0, N, N, N),
}
RANKS = {name: rank for rank, name in enumerate(LOOPS)}


def record(recording, *job, **options):
    command = [FLOODLINE, "run", "--quiet", "-o", recording, "--", *job]
    succeed(command, timeout=600, **options)
    return analyze(recording)


def figures(verdict, name, rank):
    """Those of one scope in one rank, or None."""
    ranks = [
        entry for scope in verdict["scopes"] if scope["name"] == name for entry in scope["ranks"]
    ]
    return next((entry for entry in ranks if entry["rank"] == rank), None)


def steps(verdict, rank):
    counters = [c for c in verdict["counters"] if (c["name"], c["rank"]) == ("step", rank)]
    return max((counter["last"] for counter in counters), default=0)


def counts(verdict, rank):
    found = [figures(verdict, name, rank) for name in ["data", "forward", "backward", "optimizer"]]
    return [entry["count"] if entry else 0 for entry in found] + [steps(verdict, rank)]


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loops")
    return record(folder / "loops.flood", PYTHON, JOBS / "torch_loops.py", *LOOPS, cwd=folder)


@pytest.mark.parametrize("name", LOOPS)
def test_loop_has_exact_counts(loops, name):
    data, workers, forward, inferred, *rest = LOOPS[name]
    assert counts(loops, RANKS[name]) == [data + workers, forward + inferred, *rest]


def test_phases_say_where_they_come_from(loops):
    sites = {
        (scope["name"], site["stage"], site["origin"]): site["count"]
        for scope in loops["scopes"]
        for site in scope["sites"]
    }
    assert sites == dict(zip(COLUMNS, map(sum, zip(*LOOPS.values(), strict=True)), strict=False))
    assert loops["lost_events"] == 0


def test_only_a_phase_cut_short_is_left_open(loops):
    phases = ["data", "forward", "backward", "optimizer"]
    expected = [(RANKS[f"killed_in_{phase}"], phase) for phase in phases]
    assert sorted((scope["rank"], scope["name"]) for scope in loops["open_scopes"]) == expected


def test_inferred_forward_covers_the_pass_and_not_the_tail(loops):
    forward = figures(loops, "forward", RANKS["no_modules"])
    assert 0.019 < forward["min_s"] <= forward["max_s"] < 1


def test_only_real_errors_are_counted(loops):
    errors = {scope["name"]: scope["errors"] for scope in loops["scopes"] if scope["error_count"]}
    assert errors == {"forward": [{"text": "RuntimeError", "count": 1}]}


def test_job_cannot_tell_that_it_is_watched():
    job = [PYTHON, JOBS / "torch_unchanged.py"]
    with subprocess.Popen(job, stdout=subprocess.PIPE) as plain:
        watched = succeed([FLOODLINE, "run", "-o", "job.flood", "--", *job], timeout=600)
        expected = json.load(plain.stdout)
    assert json.loads(watched) == expected
    assert all(seen["graphs"] for name, seen in expected.items() if name.startswith("compiled"))
    assert len(expected["tracebacks"]) == 4
    assert analyze("job.flood")["steps"] > 0


def test_each_rank_of_torchrun_has_its_phases():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    verdict = record("job.flood", *torchrun, *address, JOBS / "torch_distributed.py", env=env)
    assert [counts(verdict, rank) for rank in (0, 1)] == [[5] * 5] * 2
    assert (verdict["steps"], verdict["open_scopes"]) == (5, [])
