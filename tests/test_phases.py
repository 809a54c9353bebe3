"""PyTorch jobs get their phases and steps with no change to their code, or to their results."""

import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import FLOODLINE, PACKAGE_PATH, ROOT, analyze, succeed

pytestmark = pytest.mark.heavy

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
    "checkpointed_gradient": (0, 0, N, 0, 0, 0, 0),
    "after_tracing": (0, 0, N, 0, N, N, N),
    "gradient_penalty": (0, 0, N, 0, N, 0, 0),
    "threads": (2 * N, 0, 2 * N, 0, 0, 0, 0),
    "compiled_module": (N, 0, N, 0, N, N, N),
    "compiled_function": (N, 0, 0, N, N, N, N),
    "compiled_step": (N, 0, 0, N, N, N, N),
    "no_modules": (N, 0, 0, N, N, N, N),
    "closure_without_modules": (0, 0, 0, N, N, N, N),
    "model_then_none": (0, 0, 1, N - 2, N, N, N),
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


def torchrun():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    return [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", *address]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("phases")


@pytest.fixture(scope="module")
def jobs(folder):
    """{name: future of its output}. They run side by side, as most of their time is importing."""
    unchanged = [PYTHON, JOBS / "torch_unchanged.py"]
    ranks = [*torchrun(), JOBS / "torch_distributed.py"]
    boot = PACKAGE_PATH / "floodline/_boot"
    commands = {
        "loops": ["env", f"PYTHONPATH={boot}", PYTHON, JOBS / "torch_loops.py", *LOOPS],
        "plain": unchanged,
        "watched": [FLOODLINE, "run", "-o", "watched.flood", "--", *unchanged],
        "ranks": [FLOODLINE, "run", "-o", "ranks.flood", "--", *ranks],
    }
    # After torch.set_num_threads, the autograd threads of a fork would race to rebuild its pool.
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    options = {"cwd": folder, "env": env, "timeout": 600}
    with ThreadPoolExecutor(len(commands)) as pool:
        yield {name: pool.submit(succeed, argv, **options) for name, argv in commands.items()}


@pytest.fixture(scope="module")
def loops(jobs, folder):
    """{name: verdict}"""
    jobs["loops"].result()
    return {name: analyze(folder / f"{name}.flood") for name in LOOPS}


@pytest.mark.parametrize("name", LOOPS)
def test_loop_has_exact_counts_and_leaves_open_only_what_was_cut_short(loops, name):
    verdict = loops[name]
    *counts, steps = LOOPS[name]
    found = {
        (scope["name"], site["stage"], site["origin"]): site["count"]
        for scope in verdict["scopes"]
        for site in scope["sites"]
        if site["count"]
    }
    assert found == {column: count for column, count in zip(COLUMNS, counts, strict=True) if count}
    assert (verdict["steps"] or 0, verdict["lost_events"]) == (steps, 0)
    assert [scope["name"] for scope in verdict["open_scopes"]] == name.split("killed_in_")[1:]


def test_inferred_forward_covers_the_pass_and_not_the_tail(loops):
    (forward,) = [scope for scope in loops["no_modules"]["scopes"] if scope["name"] == "forward"]
    assert forward["min_s"] > 0.019
    assert forward["total_s"] < loops["no_modules"]["job"]["duration_s"] - 0.29


def test_inferred_forward_in_a_closure_is_not_the_optimizers_own_time(loops):
    scopes = {scope["name"]: scope for scope in loops["closure_without_modules"]["scopes"]}
    assert scopes["optimizer"]["total_s"] - scopes["optimizer"]["self_s"] > N * 0.019


def test_only_real_errors_are_counted(loops):
    errors = [
        (name, scope["name"], scope["errors"])
        for name, verdict in loops.items()
        for scope in verdict["scopes"]
        if scope["error_count"]
    ]
    assert errors == [("failing_forward", "forward", [{"text": "RuntimeError", "count": 1}])]


def test_job_cannot_tell_that_it_is_watched(jobs, folder):
    watched, expected = jobs["watched"].result(), json.loads(jobs["plain"].result())
    assert json.loads(watched) == expected
    assert all(seen["graphs"] for name, seen in expected.items() if name.startswith("compiled"))
    assert len(expected["tracebacks"]) == 4
    assert analyze(folder / "watched.flood")["steps"] > 0


def test_each_rank_of_torchrun_has_its_phases(jobs, folder):
    jobs["ranks"].result()
    verdict = analyze(folder / "ranks.flood")
    counts = {
        scope["name"]: {entry["rank"]: entry["count"] for entry in scope["ranks"]}
        for scope in verdict["scopes"]
    }
    assert counts == {name: {0: 5, 1: 5} for name in ["data", "forward", "backward", "optimizer"]}
    assert {counter["rank"]: counter["last"] for counter in verdict["counters"]} == {0: 5, 1: 5}
    assert (verdict["steps"], verdict["open_scopes"]) == (5, [])
