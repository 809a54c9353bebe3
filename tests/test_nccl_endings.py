"""PyTorch's NCCL watchdog aborts a rank for any reason alike, and only its words tell which."""

import signal

import pytest
from made_ranks import BARRIER, LOCKED, MS, SLEEPING, Cluster, blamed, line
from made_runs import SECOND

T = 700 * SECOND
ENDS = "Process group watchdog thread terminated with exception: "
TIMEOUTS = [
    "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE)",
    "Aborting process on rank 0 due to timeout - timeout watchdog detected operation timeout",
]
GONE = ENDS + "NCCL error: remote process exited or there was a network error"
STACKS = {
    "named": [("c10d::ProcessGroupNCCL::Watchdog::run", "ProcessGroupNCCL.cpp", 2000)],
    "stripped": [("abort", "abort.c", 79)],
    "uncaught": [],
}
by_stack = pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)


def logs(rank, time, text):
    rank.says(time, f"[rank{rank.rank}]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:1] {text}")


def endings(verdict):
    return {group["ranks"]: group["ending"] for group in verdict["attempts"][0]["endings"]}


@by_stack
@pytest.mark.parametrize("words", TIMEOUTS, ids=["watchdog", "timeout_thread"])
@pytest.mark.parametrize("told", [False, True])
def test_the_rank_that_did_not_time_out_is_named(writer, stack, words, told):
    """One aborts a minute after its word, and the clean-up reaches the rest before they do."""
    job = Cluster(2, 2, end=800 * SECOND)
    for rank in job.others(2):
        rank.seen(102 * SECOND, LOCKED, BARRIER, line(30))
        logs(rank, T + rank.rank * MS, words)
        rank.gets(T + 61 * SECOND)
    job[0].aborts(T + 60 * SECOND, *stack)
    job[2].seen(102 * SECOND, SLEEPING, line(55))
    job[2].gets(T + 61 * SECOND)
    if told:
        logs(job[2], T + SECOND, "Observed flight recorder dump signal from another rank")
        job[2].aborts(T + 59 * SECOND, *stack)
    for node in range(2):
        job.silent(node, 100 * SECOND)
        job.marks[node].append((T + 200 * MS, "silence", {"grade": 0}))
    verdict = job.write(writer, "timeout")
    assert blamed(verdict) == [("hang", 2)]
    assert (verdict["findings"][0]["line"], verdict["findings"][0]["confidence"]) == (55, "high")
    assert endings(verdict) == {"0-1,3": "timed_out", "2": "stopped"}


@by_stack
@pytest.mark.parametrize("cause", ["killed", "crashed"])
def test_word_of_a_remote_process_is_an_echo(writer, stack, cause):
    job = Cluster(2, 2, end=800 * SECOND)
    for rank in job.others(2):
        logs(rank, T, GONE)
        rank.aborts(T + MS, *stack)
    if cause == "killed":
        job[2].gets(T + 30 * MS, signal.SIGKILL)
    else:
        logs(job[2], T + 20 * MS, ENDS + "CUDA error: device-side assert triggered")
        job[2].aborts(T + 30 * MS, *stack)
    verdict = job.write(writer, "gone")
    assert {rank for _, rank in blamed(verdict)} == {2}
    assert verdict["first_failure"]["confidence"] == "high"
    assert endings(verdict) == {"0-1,3": "lost_peer", "2": cause}


def test_an_abort_long_before_the_timeouts_is_their_cause(writer):
    job = Cluster(2, 2, end=800 * SECOND)
    job[2].aborts(T - 300 * SECOND)
    for rank in job.others(2):
        logs(rank, T, TIMEOUTS[0])
        rank.aborts(T + SECOND)
    assert endings(job.write(writer, "early")) == {"0-1,3": "timed_out", "2": "crashed"}


def test_the_root_cause_that_torchrun_names_is_not_believed(writer):
    job = Cluster(2, 2, end=800 * SECOND, remote=True)
    job[2].raises(T + 20 * MS, ("KeyError", "'label'"), at=7)
    error = "NCCL error in: NCCLUtils.cpp:9, remote process exited or there was a network error"
    for rank in job.others(2):
        rank.raises(T, ("torch.distributed.DistBackendError", error))
    for text in [
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
        "Root Cause (first observed failure):",
        "  rank      : 0 (local_rank: 0)",
        "  traceback : Traceback (most recent call last):",
        '    File "/home/me/train.py", line 42, in train',
        f"  torch.distributed.DistBackendError: {error}",
    ]:
        job[0].says(T + 500 * MS, text)
    verdict = job.write(writer, "summary")
    assert blamed(verdict) == [("crash", 2)]
    assert endings(verdict) == {"0-1,3": "lost_peer", "2": "crashed"}
