"""The rank that the others keep waiting for, and all that only looks like one."""

import random

import pytest
from made_ranks import BARRIER, LOCKED, MS, PERIODIC, RUNNING, Cluster, blamed, line

USUAL = {"data": 5, "forward": 30, None: 2, "optimizer": 8}


def training(rng, extra, hosts=None, each=None, cpus=64, steps=80, chore=None):
    """extra(rank, step) gives a phase, or None for none, and the milliseconds that it gains."""
    job = Cluster(hosts or rng.choice([1, 2, 3]), each or rng.choice([2, 4]), cpus=cpus)
    noise, now = rng.uniform(0.02, 0.2), 0
    for step in range(steps):
        arrivals = []
        for rank in job.ranks:
            time, (slowed, more) = now, extra(rank, step)
            for phase, usual in USUAL.items():
                length = usual * rng.lognormvariate(0, noise) + more * (phase == slowed)
                length += 2000 * rng.random() * (step == 0) + 100 * (rng.random() < 0.003)
                if phase:
                    rank.spends(time, phase, int(length * MS))
                time += int(length * MS)
            arrivals.append(time)
        if chore:
            arrivals[0] = chore(job[0], step, arrivals[0])
        now = max(arrivals) + 40 * MS
        for rank, time in zip(job.ranks, arrivals, strict=True):
            rank.spends(time, "backward", now - time)
    for rank in job.ranks:
        rank.exits(now, 0)
    return job


@pytest.mark.parametrize(("phase", "every"), [("data", 1), ("forward", 1), ("data", 4), (None, 1)])
def test_the_slow_rank_is_named_with_its_phase(writer, phase, every):
    for seed in range(5):
        rng = random.Random(seed)
        # Rank 0 may be slow now and then, except in PyTorch's own phases.
        slow, more = 1 if every > 1 else rng.randrange(2), rng.uniform(35, 90) * every

        def extra(rank, step, slow=slow, more=more):
            return phase, more * (rank.rank == slow and step % every == 0)

        job = training(rng, extra)
        verdict = job.write(writer, f"{seed}")
        assert blamed(verdict) == [("straggler", slow)], seed
        finding = verdict["findings"][0]
        assert (finding["scope"], finding["evidence"]["wait_scope"]) == (phase, "backward")
        assert finding["evidence"]["cost_s"] == pytest.approx(80 * more / every / 1000, rel=0.3)


def test_a_slow_host_is_named(writer):
    job = training(random.Random(1), lambda rank, _: ("forward", 25 * (rank.node == 1)), 3, 4)
    job.write(writer, "host")
    assert "a straggler, host n1 with ranks 4-7" in job.text()


HARMLESS = {
    "noise": lambda rank, step: (None, 0),
    "warm_up": lambda rank, step: ("data", 300 * (rank.rank == 1 and step < 12)),
    "one_slow_step": lambda rank, step: ("forward", 9000 * (rank.rank == 1 and step == 50)),
    "checkpoints": lambda rank, step: (None, 900 * (rank.rank == 0 and step % 8 == 0)),
}


@pytest.mark.parametrize("kind", HARMLESS)
def test_what_is_no_straggler(writer, kind):
    for seed in range(5):
        verdict = training(random.Random(seed), HARMLESS[kind]).write(writer, f"{seed}")
        assert verdict["findings"] == [], seed


def evaluates(every, passes, data, forward):
    def chore(rank, step, time):
        for phase, length in [("data", data), ("forward", forward)] * passes * (step % every == 0):
            rank.spends(time, phase, length * MS)
            time += length * MS
        return time

    return chore


def spends_in(call, length):
    def chore(rank, step, time):
        rank.seen(time + length * MS, RUNNING, call, line(9), reason=PERIODIC, weight=length * MS)
        return time + length * MS

    return chore


CHORES = {
    "long_evaluation": evaluates(8, 6, 60, 120),
    "evaluation_at_each_step": evaluates(1, 1, 5, 30),
    "short_passes": evaluates(10, 40, 1, 2),
    "a_print": spends_in(line(8), 14),
    "a_logger": spends_in(("emit", "/lib/python3.12/logging/__init__.py", 1160), 80),
}


@pytest.mark.parametrize("kind", CHORES)
@pytest.mark.parametrize("ranks", [2, 4])
def test_the_chores_of_rank_0_make_no_straggler_and_hide_none(writer, kind, ranks):
    job = training(random.Random(1), HARMLESS["noise"], 1, ranks, chore=CHORES[kind])
    assert job.write(writer, "healthy")["findings"] == []
    job = training(
        random.Random(1),
        lambda rank, _: ("data", 300 * (rank.rank == 1)),
        1,
        ranks,
        chore=CHORES[kind],
    )
    assert blamed(job.write(writer, "slow")) == [("straggler", 1)]


def test_a_rank_that_awaits_rank_0_in_its_forward_pass_is_not_slow(writer):
    job = Cluster(1, 2)
    for step in range(80):
        for rank in job.ranks:
            wait = 400 * MS * (rank.rank == 1 and step % 4 == 0)
            rank.spends(step * 500 * MS, "forward", 30 * MS + wait)
            rank.spends(step * 500 * MS + 450 * MS, "backward", 40 * MS + rank.rank * MS)
    assert job.write(writer, "buffers")["findings"] == []


@pytest.mark.parametrize(("cpus", "expected"), [(2, []), (4, [("straggler", 1)])])
def test_ranks_that_share_cores_may_take_twice_as_long(writer, cpus, expected):
    job = training(random.Random(1), lambda rank, _: ("forward", 30 * (rank.rank == 1)), 1, 4, cpus)
    assert blamed(job.write(writer, "crowded")) == expected


@pytest.mark.parametrize(("waits", "expected"), [(50, [("straggler", 2)]), (1, [])])
def test_without_scopes_the_stacks_tell_but_not_of_one_long_wait(writer, waits, expected):
    job = Cluster(2, 2)
    tick = job.end // 200
    for rank in job.ranks:
        for sample in range(200):
            late = sample % (200 // waits) >= 100 // waits
            where = (RUNNING, line(12 if late else 10))
            if late and rank.rank != 2:
                where = (LOCKED, BARRIER, line(30))
            rank.seen((sample + 1) * tick, *where, reason=PERIODIC, weight=tick)
    verdict = job.write(writer, "stacks")
    assert blamed(verdict) == expected
    assert [finding["line"] for finding in verdict["findings"]] == [12] * len(expected)
