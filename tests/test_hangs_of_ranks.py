"""Hangs of ranks on several hosts, each of whose recorders sees only its own."""

import random

import pytest
from made_ranks import (
    BARRIER,
    LIKELY,
    LISTENING,
    LOCKED,
    LOST_PEER,
    RUNNING,
    SLEEPING,
    TIMED_OUT,
    UNCLEAR,
    Cluster,
    blamed,
    line,
)
from made_runs import SECOND

SINCE, END = 40 * SECOND, 90 * SECOND


def waiting(hosts, each, odd, remote=False, spin=False, timeout=False):
    """All but the odd rank wait in a barrier, until a signal or a timeout ends them."""
    job = Cluster(hosts, each, remote=remote)
    for rank in job.others(odd):
        rank.seen(SINCE + 2 * SECOND, RUNNING if spin else LOCKED, BARRIER, line(30))
    for rank in job.ranks:
        rank.raises(END, TIMED_OUT) if timeout and rank.rank != odd else rank.gets(
            END + SECOND // 2
        )
    for node in range(hosts):
        if not timeout:
            job.signal(node, END)
    return job


@pytest.mark.parametrize("where", ["sleeps", "computes", "another_barrier"])
def test_the_odd_rank_is_named_on_whichever_host(writer, where):
    for seed in range(8):
        rng = random.Random(seed)
        hosts, each = rng.choice([3, 5]), rng.choice([1, 1, 4])
        odd = rng.randrange(hosts * each)
        job = waiting(hosts, each, odd, *(rng.random() < 0.5 for _ in range(3)))
        if where == "another_barrier":
            job[odd].seen(SINCE + 2 * SECOND, LOCKED, BARRIER, line(55))
        else:
            job[odd].seen(SINCE + 2 * SECOND, SLEEPING if where == "sleeps" else RUNNING, line(55))
        for node in range(hosts):
            job.silent(node, SINCE, UNCLEAR if each == 1 else LIKELY)
        verdict = job.write(writer, f"{seed}")
        assert blamed(verdict) == [("hang", odd)], seed
        assert (verdict["findings"][0]["line"], verdict["findings"][0]["host"]) == (
            55,
            f"n{odd // each}",
        )
        groups = [(group["count"], group["line"]) for group in verdict["stuck_ranks"]]
        assert groups == [(job.world - 1, 30), (1, 55)]


def test_on_one_host_a_rank_that_computes_for_ever_is_named(writer):
    job = waiting(1, 3, 1, spin=True)
    job[1].seen(SINCE + 2 * SECOND, RUNNING, line(55))
    job.silent(0, SINCE, UNCLEAR)
    verdict = job.write(writer, "spins")
    assert (blamed(verdict), verdict["findings"][0]["confidence"]) == ([("hang", 1)], "low")


@pytest.mark.parametrize("odd", range(4))
def test_wrapped_tasks_of_one_host_are_compared_though_their_parents_differ(writer, odd):
    job = waiting(1, 4, odd)
    job[odd].seen(SINCE + 2 * SECOND, LOCKED, BARRIER, line(55))
    job.silent(0, SINCE)
    assert blamed(job.write(writer, "wrapped")) == [("hang", odd)]


def test_groups_are_folded_for_more_hosts_than_silences_are_kept_of_one(writer):
    job = waiting(40, 8, 17, spin=True)
    job[17].seen(SINCE + 2 * SECOND, SLEEPING, line(55))
    for node in range(40):
        job.silent(node, SINCE)
    assert job.write(writer, "many")["stuck_ranks"][0]["ranks"] == "0-16,18-319"
    assert "ranks 0-16, 18-319: waiting in a barrier or collective at train.py:30" in job.text()


@pytest.mark.parametrize("hosts", [1, 2])
def test_ranks_that_timed_out_are_placed_where_they_waited_not_in_their_clean_up(writer, hosts):
    job = waiting(hosts, 4 // hosts, 2, timeout=True)
    job[2].seen(SINCE + 2 * SECOND, SLEEPING, line(55))
    finalizer = ("__del__", "/lib/site-packages/torch/utils/data/dataloader.py", 1600)
    for rank in job.others(2):
        rank.seen(END - 4 * SECOND, LOCKED, finalizer, line(30))
    for node in range(hosts):
        job.silent(node, SINCE)
    waiters = job.write(writer, "unwound")["stuck_ranks"][0]
    assert (waiters["ranks"], waiters["wait"]) == ("0-1,3", "waiting in a barrier or collective")


def test_a_checkpoint_on_another_host_is_no_hang_though_the_job_is_stopped_in_it(writer):
    job = waiting(3, 2, 0)
    job.silent(1, SINCE)
    job.silent(2, SINCE)
    for second in range(40, 90):
        job[0].events.append(("row", second * SECOND, "process", {"written": second << 28}))
    assert job.write(writer, "checkpoint")["findings"] == []


def test_a_rank_that_left_is_named_while_all_the_rest_wait(writer):
    job = waiting(2, 2, 3)
    job[3].exits(SINCE, 0)
    job.silent(0, SINCE)
    job.silent(1, SINCE)
    assert blamed(job.write(writer, "left")) == [("hang", 3)]


def test_a_rank_that_is_slow_to_exit_is_no_hang_besides(writer):
    job = Cluster(2, 2)
    for rank in job.others(3):
        rank.seen(SINCE + 2 * SECOND, LOCKED, BARRIER, line(30))
        rank.raises(END, LOST_PEER)
    job[3].exits(END, 0)
    job.silent(0, SINCE)
    job.silent(1, SINCE)
    assert blamed(job.write(writer, "exiting")) == [("crash", 3)]


def test_where_all_wait_alike_no_rank_is_blamed(writer):
    job = waiting(2, 2, None)
    job.silent(0, SINCE)
    job.silent(1, SINCE)
    assert blamed(job.write(writer, "alike")) == [("hang", None)]


def test_of_two_halves_in_different_barriers_neither_is_blamed(writer):
    job = waiting(2, 2, None)
    for rank in job.others(0, 1):
        rank.seen(SINCE + 3 * SECOND, LOCKED, BARRIER, line(55))
    job.silent(0, SINCE)
    job.silent(1, SINCE)
    verdict = job.write(writer, "halves")
    assert blamed(verdict) == [("hang", None)]
    assert sorted(group["ranks"] for group in verdict["stuck_ranks"]) == ["0-1", "2-3"]


def test_silent_ranks_that_are_stopped_at_work_do_not_hang(writer):
    job = waiting(2, 2, 1, spin=True)
    job[1].seen(SINCE + 2 * SECOND, RUNNING, line(20))
    job.silent(0, 0, UNCLEAR, step=None)
    job.silent(1, 0, UNCLEAR, step=None)
    assert job.write(writer, "working")["findings"] == []
    assert "was last seen at" not in job.text()


@pytest.mark.parametrize("hosts", [1, 2])
@pytest.mark.parametrize(
    ("call", "timeout", "expected"),
    [
        (("accept", "/lib/python3.12/socket.py", 295), False, []),
        (("run_forever", "/lib/python3.12/asyncio/base_events.py", 641), False, []),
        (("accept", "/lib/python3.12/socket.py", 295), True, [("hang", 0)]),
        (("cmdloop", "/lib/python3.12/cmd.py", 126), False, [("hang", 0)]),
    ],
    ids=["socket", "asyncio", "until_a_timeout", "debugger"],
)
def test_an_idle_server_does_not_hang(writer, hosts, call, timeout, expected):
    job = waiting(hosts, 4 // hosts, 0, timeout=timeout)
    job[0].seen(SINCE + 2 * SECOND, LISTENING, call, line(55))
    for node in range(hosts):
        job.silent(node, SINCE, LIKELY if node else UNCLEAR)
    assert blamed(job.write(writer, "server")) == expected


@pytest.mark.parametrize(
    ("call", "words", "advice"),
    [
        ("malloc_printerr", "in the handler of its own crash", "The heap was damaged"),
        ("opal_backtrace_print", "in the handler of its own crash", "It crashed at that line"),
        ("MPI_Sendrecv", "waiting to send or receive", "Give every send a receive"),
        ("pthread_mutex_lock", "waiting for a lock", "Take locks in one order"),
    ],
)
def test_the_advice_is_for_what_holds_the_odd_rank_up(writer, call, words, advice):
    job = waiting(3, 1, 1)
    job[1].seen(SINCE + 2 * SECOND, LOCKED, (call, "/lib/site-packages/mpi/lib.py", 1), line(17))
    for node in range(3):
        job.silent(node, SINCE)
    (hang,) = job.write(writer, "job.flood")["findings"]
    assert f"{words} at train.py:17" in hang["summary"]
    assert (hang["rank"], hang["advice"][: len(advice)]) == (1, advice)
