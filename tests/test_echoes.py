"""A failure that is, or may be, only the answer to another rank is not blamed."""

import pytest
from made_ranks import BARRIER, CRASH, LOST_PEER, MS, RUNNING, SLEEPING, Cluster, Rank, blamed, line
from made_runs import SECOND, Host, Time, write
from support import analyze, floodline

T = 90 * SECOND
GLOO = ("gloo::transport::tcp::Pair::prepareRead", "pair.cc", 464)
WHAT = "  what():  4808 vs 4. Is there a distributed collective mismatch in your code?"


def mismatched(passes=(31, 31, 31, 31), stack=(GLOO,)):
    """Rank 1 meets the wrong message, and rank 3 then misses rank 1."""
    job = Cluster(2, 2, remote=True)
    for rank, count in zip(job.ranks, passes, strict=True):
        for step in range(count):
            rank.spends(step * SECOND, "backward", 10 * MS)
        rank.gets(T + 200 * MS)
    job[1].says(T - MS, "terminate called after throwing an instance of 'gloo::EnforceNotMet'")
    job[1].says(T - MS, WHAT)
    job[1].aborts(T, *stack)
    job[3].raises(T + 500 * MS, LOST_PEER)
    return job


def without_output(job):
    assert floodline("pack", "--no-output", job.path, "-o", "bare.zip").returncode == 0
    return analyze("bare.zip")


def headline(job):
    return job.text().splitlines()[0]


@pytest.mark.parametrize("stack", [(GLOO,), ()], ids=["caught", "uncaught"])
def test_the_rank_that_ran_ahead_is_named_for_a_mismatch(writer, stack):
    job = mismatched(stack=stack)
    job[2].enters(T - 50 * MS, "backward")
    verdict = job.write(writer, "skip")
    first = verdict["first_failure"]
    assert blamed(verdict) == [("crash", 2)]
    assert (first["rank"], first["out_of_step"], first["confidence"]) == (2, True, "medium")
    assert headline(job).endswith("mismatched collectives, likely because rank 2 fell out of step")
    assert '32 passes of "backward", and the others 31' in job.text()
    assert WHAT.strip() in job.text()
    if stack:
        assert blamed(without_output(job)) == [("crash", 2)]


@pytest.mark.parametrize(
    "passes", [(31,) * 4, (31, 31, 32, 32), (30, 31, 32, 31), (31, 31, 50, 31)]
)
def test_no_rank_is_in_the_headline_if_none_stands_out(writer, passes):
    job = mismatched(passes)
    assert job.write(writer, "even")["first_failure"]["confidence"] == "low"
    assert headline(job).endswith("mismatched collectives, and nothing shows whose")
    assert WHAT.strip() in job.text() and "same collectives in the same order" in job.text()


def test_a_pass_that_an_exception_closed_and_rank_0s_evaluation_are_no_signs(writer):
    job = mismatched((31, 31, 31, 32))
    for rank in job.others(3):
        rank.enters(T - 50 * MS, "backward")
    for rank in job.ranks:
        for step in range(31 + (rank.rank == 0)):
            rank.spends(step * SECOND + 20 * MS, "forward", MS)
    assert not job.write(writer, "closed")["first_failure"]["out_of_step"]


@pytest.mark.parametrize("age", [0, 500 * MS], ids=["fresh", "stale"])
def test_lines_tell_only_if_they_are_of_the_moment(writer, age):
    job = Cluster(2, 2, remote=True)
    for rank in job.others(2):
        rank.raises(T, LOST_PEER)
    job[2].seen(T - age, SLEEPING, line(55))
    job[2].gets(T + SECOND)
    job.write(writer, "lines")
    if age:
        assert headline(job).endswith("a peer was lost, and nothing shows which")
        assert "Fix what raises it" not in job.text()
    else:
        assert headline(job).endswith("likely because rank 2 fell out of step")
        assert "at train.py:55 in train, and the others at train.py:42" in job.text()


@pytest.mark.parametrize(("error", "confidence"), [("RuntimeError", "low"), ("ValueError", "high")])
def test_an_exception_without_its_message_is_doubted_by_its_type(writer, error, confidence):
    job = Cluster(2, 2, remote=True)
    for rank in job.ranks:
        rank.gets(T + SECOND)
    job[2].raises(T, (error, "a bad shape"))
    assert job.write(writer, "own")["first_failure"]["confidence"] == "high"
    first = without_output(job)["first_failure"]
    assert (first["rank"], first["confidence"]) == (2, confidence)


def test_an_error_of_a_collective_without_its_message_yields_to_the_rank_that_left(writer):
    job = Cluster(1, 2, remote=True)
    job[0].exits(T + 50 * MS, 0)
    job[1].raises(T, LOST_PEER)
    job[1].seen(T, RUNNING, BARRIER, line(42), reason=CRASH)
    assert blamed(job.write(writer, "left")) == blamed(without_output(job)) == [("crash", 0)]


@pytest.mark.parametrize(("function", "confidence"), [("abort", "low"), ("__assert_fail", "high")])
def test_an_abort_without_output_is_doubted_unless_its_stack_tells(writer, function, confidence):
    job = Cluster(2, 2, remote=True)
    for rank in job.ranks:
        rank.gets(T + SECOND)
    job[2].aborts(T, (function, "abort.c", 79))
    assert job.write(writer, "abort")["first_failure"]["confidence"] == "high"
    assert without_output(job)["first_failure"]["confidence"] == confidence


def restarted(*errors):
    """In each attempt, another rank raises."""
    job = Cluster(2, 2, remote=True)
    job.ranks = []
    for restart, error in enumerate(errors):
        for number in range(4):
            rank, end = Rank(number, number // 2, job.end), (restart + 1) * 15 * SECOND
            rank.restart, rank.pid = restart, rank.pid + 100 * restart
            rank.start = end - 10 * SECOND
            rank.raises(end, error) if number == (2 + restart) % 4 else rank.gets(end + SECOND)
            job.ranks.append(rank)
    return job


@pytest.mark.parametrize("restarts", [1, 4])
def test_restarts_that_only_fail_to_connect_do_not_hide_the_failure(writer, restarts):
    refused = ("RuntimeError", "Gloo connectFullMesh failed: Connection refused")
    job = restarted(("ValueError", "loss is NaN"), *[refused] * restarts)
    verdict = job.write(writer, "restarts")
    assert blamed(verdict)[0] == ("crash", 2)
    assert verdict["first_failure"]["restart"] == 0
    assert "rank 2 crashed with ValueError at train.py:42" in headline(job)


def test_the_first_attempts_failure_is_not_minor_beside_the_last(writer):
    """`check` leaves out the same findings as the brief verdict."""
    job = restarted(("ValueError", "first"), ("KeyError", "second"), ("TypeError", "third"))
    job.write(writer, "attempts")
    told = floodline("check", job.path).stdout
    assert told.index("TypeError") < told.index("ValueError") and "KeyError" not in told


@pytest.mark.parametrize(
    ("command", "cpu", "noted"),
    [("python train.py", 10 * MS, False), ("python a.py", 0, False), ("python a.py", SECOND, True)],
)
def test_a_child_that_was_only_glimpsed_is_not_said_to_lack_the_probe(writer, command, cpu, noted):
    host = Host("n0", injection="inside")
    host.process(10, root=1, start=Time(0), end=Time(SECOND), exit_code=0, forked=1)
    child = {"pid": 11, "ppid": 10, "command": command, "exit_code": 0}
    track = host.track("process", host.job, start=Time(MS), end=Time(SECOND), **child)
    host.add("row", track, 2 * MS, "process", cpu_user=cpu)
    notes = analyze(write(writer, "child", host))["notes"]
    assert any("could not be probed" in note for note in notes) == noted


@pytest.mark.parametrize("check", [[], ["--max-peak", "1G"]])
def test_a_launcher_without_its_tasks_passes_no_check(writer, check):
    command = "srun -n4 ./solver"
    host = Host("n0", command=command)
    host.track("process", host.job, pid=10, root=1, command=command, exit_code=0)
    host.add("row", host.job, SECOND, "job", memory=1 << 20, peak=1 << 20)
    result = floodline("check", write(writer, "outer", host), *check)
    assert result.returncode == 3
    assert "FAILED  only the launcher srun was recorded" in result.stdout
    assert " ok " not in result.stdout
