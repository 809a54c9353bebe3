"""Of many ranks that fail, the one that started it is named, and the rest are folded."""

import random
import re
import signal
import sys

import pytest
from c_jobs import RECORDING, build
from made_ranks import LOST_PEER, MS, TIMED_OUT, Cluster, Rank, blamed
from made_runs import SECOND, WALL_ORIGIN, Host, Time, write
from support import ROOT, analyze, floodline

T = 90 * SECOND
CAUSES = {
    "crashed": lambda rank, time: rank.raises(time, ("ValueError", "a bad batch"), at=7),
    "exited": lambda rank, time: rank.exits(time, 3),
    "killed": lambda rank, time: rank.gets(time, signal.SIGKILL),
    "succeeded": lambda rank, time: rank.exits(time, 0),
}


def failing(seed, cause):
    """The cause is recorded up to 40 ms after the first of its consequences."""
    rng = random.Random(seed)
    job = Cluster(rng.choice([2, 3, 4]), rng.choice([2, 4, 8]), remote=rng.random() < 0.5)
    culprit = rng.randrange(job.world)
    clean_up = rng.choice(["gloo", "term"] + ["kill"] * (cause != "killed"))
    late = clean_up == "gloo" or cause in ("crashed", "exited")
    CAUSES[cause](job[culprit], T + (rng.randrange(40 * MS) if late else 0))
    pause = 300 * MS if clean_up == "gloo" else 0
    if (cause, clean_up) == ("succeeded", "term"):
        job.ranked_by, pause = "Open MPI", SECOND
    for place, rank in enumerate(job.others(culprit)):
        if clean_up == "gloo" and (place == 0 or rng.random() < 0.5):
            rank.raises(T + place * MS, LOST_PEER)
            continue
        time = T + MS + rng.randrange(20 * MS) + pause
        rank.gets(time, signal.SIGKILL if clean_up == "kill" else signal.SIGTERM)
        if not job.remote and clean_up != "kill" and rank.node != job[culprit].node:
            job.signal(rank.node, time)
    return job, culprit


@pytest.mark.parametrize("cause", CAUSES)
def test_the_first_failure_is_told_from_the_clean_up(writer, cause):
    for seed in range(12):
        job, culprit = failing(seed, cause)
        verdict = job.write(writer, f"{seed}")
        first = verdict["first_failure"]
        assert blamed(verdict) == [("crash", culprit)], seed
        assert (first["rank"], first["ending"]) == (culprit, cause)
        assert first["host"] == f"n{job[culprit].node}"
        assert sum(group["count"] for group in verdict["attempts"][0]["endings"]) == job.world
        if not job.remote and cause != "succeeded":
            status = verdict["job"]["exit_code"] or -verdict["job"]["signal"]
            assert status == {"crashed": 1, "exited": 3, "killed": -9}[cause]


def test_a_thousand_ranks_fold_into_a_few_lines_and_the_output_is_the_culprits(writer):
    job = Cluster(16, 64)
    job[700].says(T - SECOND, "reading shard 12")
    job[700].raises(T, ("KeyError", "'label'"), at=7)
    for rank in job.others(700):
        rank.raises(T + 2 * SECOND, LOST_PEER) if rank.rank < 960 else rank.gets(T + 3 * SECOND)
    verdict = job.write(writer, "many")
    assert [line["text"] for line in verdict["last_output"]] == [
        "reading shard 12",
        "[rank700]: KeyError: 'label'",
    ]
    text = job.text()
    assert "rank 700 of 1024 on n10 at 1m30s, 2.0s before any other failed" in text
    assert "ranks 0-699, 701-959 lost a peer 2.0s later; ranks 960-1023 got SIGTERM" in text
    assert len(text.splitlines()) < 100


def test_the_caller_of_mpi_abort_is_known_by_the_launchers_word(writer):
    job = Cluster(2, 2, remote=True)
    for rank in job.ranks:
        rank.gets(T + rank.rank * MS)
    job[0].says(T, "MPI_ABORT was invoked on rank 2 in communicator MPI_COMM_WORLD")
    first = job.write(writer, "abort")["first_failure"]
    assert (first["rank"], first["ending"]) == (2, "mpi_abort")


def test_a_crashed_rank_is_in_the_headline_though_the_script_succeeds():
    rank = "import os; assert os.environ['RANK'] != '1'"
    script = 'for r in 0 1; do RANK=$r WORLD_SIZE=2 "$0" -c "$1" & done; wait'
    result = floodline("run", "--", "sh", "-c", script, sys.executable, rank)
    assert re.search(r"^floodline: exited with status 0 .*: rank 1 .*crashed", result.stderr, re.M)


def test_a_stop_from_outside_blames_no_rank(writer):
    job = Cluster(2, 4)
    for node in range(2):
        job.signal(node, T)
    for rank in job.ranks:
        rank.gets(T + rank.rank * MS)
    job[2].raises(T + MS, LOST_PEER)
    job[5].exits(T + 200 * MS, 1)
    verdict = job.write(writer, "stopped")
    assert (verdict["first_failure"], verdict["findings"]) == (None, [])


def test_an_error_of_all_ranks_is_laid_to_no_one_of_them(writer):
    job = Cluster(2, 2)
    for rank in job.ranks:
        rank.raises(T - rank.rank * SECOND, ("KeyError", "'label'"))
    assert job.write(writer, "all")["first_failure"]["shared"]
    assert ": ranks 0-3 crashed\n" in job.text()
    assert "only as the earliest of 4 that failed alike" in job.text()


def test_a_status_of_all_ranks_is_told_though_the_launcher_has_its_own(writer):
    job = Cluster(2, 2, remote=True)
    for rank in job.ranks:
        rank.exits(T + rank.rank * MS, 2)
    verdict = job.write(writer, "status")
    assert (verdict["job"]["exit_code"], verdict["findings"]) == (1, [])
    assert "all 4 recorded ranks exited with status 2" in verdict["notes"]


def test_a_rank_that_loses_a_server_is_blamed_and_not_the_one_that_was_cleaned_up(writer):
    job = Cluster(2, 2)
    job[1].raises(T, ("ConnectionResetError", "[Errno 104] Connection reset by peer"), at=7)
    job[0].raises(T + 50 * MS, LOST_PEER)
    job[2].raises(T + 50 * MS, LOST_PEER)
    job[3].gets(T + SECOND)
    assert blamed(job.write(writer, "server")) == [("crash", 1)]
    assert "only missed another" not in job.text()


def test_a_rank_that_had_finished_is_not_blamed_for_an_interrupt(writer):
    job = Cluster(1, 2)
    job[1].exits(T - SECOND, 0)
    job.signal(0, T, signal.SIGINT)
    job[0].gets(T + MS, signal.SIGINT)
    assert job.write(writer, "interrupted")["findings"] == []


@pytest.mark.parametrize(
    ("ranked_by", "lead", "answer"),
    [
        ("Slurm", 100, "dies"),
        ("torchrun", 3000, "exits"),
        ("Open MPI", 100, "dies"),
        ("Slurm", 60000, "complains"),
    ],
)
def test_nor_for_a_sigterm_that_no_launcher_sends_for_it(writer, ranked_by, lead, answer):
    job = Cluster(1, 3)
    job.ranked_by = ranked_by
    job[1].exits(T - lead * MS, 0)
    job.signal(0, T)
    for rank in job.others(1):
        rank.exits(T + 2 * MS, 1) if answer == "exits" else rank.gets(T + 2 * MS)
    if answer == "complains":
        job[0].raises(T + MS, LOST_PEER)
    verdict = job.write(writer, "cancelled")
    assert (verdict["first_failure"], verdict["findings"]) == (None, [])


def test_ranks_that_had_not_begun_are_told_from_those_that_ran(writer):
    old = Host("n0", ended=False, exit_code=None, mode="attach")
    task = {"root": 1, "world_size": 3}
    old.process(10, rank=0, start=Time(0), end=Time(SECOND), exit_code=3, **task)
    old.process(11, rank=1, start=Time(0), **task)
    old.process(12, rank=2, start=Time(2 * SECOND), **task)
    text = floodline("analyze", write(writer, "early", old)).stdout
    assert "rank 1 had not ended; rank 2 began only afterwards" in text
    assert "other ranks' errors" not in text


@pytest.mark.parametrize("earliest", [TIMED_OUT, LOST_PEER], ids=["timeout", "its-echo"])
def test_the_one_rank_that_did_not_time_out_is_blamed(writer, earliest):
    job = Cluster(2, 2)
    job[3].gets(T + SECOND)
    job[0].raises(T - 300 * MS, earliest)
    for rank in job.others(0, 3):
        rank.raises(T, TIMED_OUT)
    assert blamed(job.write(writer, "late")) == [("hang", 3)]


@pytest.mark.parametrize("remote", [False, True])
def test_a_host_that_vanishes_is_named(writer, remote):
    job = Cluster(3, 4, remote=remote)
    job.cut[1] = 60 * SECOND
    for rank in job.ranks:
        rank.raises(T, TIMED_OUT)
        rank.events *= rank.node != 1
    verdict = job.write(writer, "lost")
    assert blamed(verdict) == [("crash", 4)]
    assert "likely a lost host: the recording of n1 stops at 1m" in job.text()
    assert verdict["attempts"][0]["cut_off_ranks"] == "4-7"


def test_a_remote_host_that_is_cut_off_leaves_a_healthy_job_healthy(writer):
    job = Cluster(3, 4, remote=True)
    job.cut[1], job.status = 60 * SECOND, 0
    verdict = job.write(writer, "cut")
    assert (verdict["job"]["status"], verdict["job"]["exit_code"]) == ("exited", 0)
    assert verdict["findings"] == []
    assert any("without the end of ranks 4-7" in note for note in verdict["notes"])


def test_ranks_that_were_never_recorded_are_named_as_ranges(writer):
    job = Cluster(4, 4)
    job.ranks = job.others(3, 8, 9, 10, 11, 15)
    verdict = job.write(writer, "missing")
    assert verdict["attempts"][0]["missing_ranks"] == "3,8-11,15"
    assert "ranks 3, 8-11, 15 of 16 are missing" in job.text()


def test_each_attempt_has_its_own_first_failure_and_a_recovery_is_told(writer):
    job = Cluster(2, 2, remote=True)
    job.status, job.ranks = 0, []
    for restart, (culprit, cause) in enumerate([(3, "crashed"), (0, "killed"), (None, None)]):
        for number in range(4):
            rank, end = Rank(number, number // 2, job.end), (restart + 1) * 20 * SECOND
            rank.restart, rank.pid = restart, rank.pid + 100 * restart
            rank.start = end - 19 * SECOND
            if cause:
                CAUSES[cause](rank, end) if number == culprit else rank.raises(end + MS, LOST_PEER)
            job.ranks.append(rank)
    verdict = job.write(writer, "restarts")
    assert blamed(verdict) == [("crash", 0), ("crash", 3)]
    assert [attempt["recovered"] for attempt in verdict["attempts"]] == [True, True, False]
    assert "status 0 after 1m40s: it recovered from a rank's failure" in job.text()
    assert "by a restart, after rank 0 got SIGKILL" in job.text()


@pytest.mark.parametrize("early", [0, 5])
def test_a_stream_and_its_successor_are_one_job(writer, early):
    old = Host("n0", end=5 * SECOND, ended=False, exit_code=None)
    new = Host("n0", end=4 * SECOND, succeeds="n0")
    new.lines[0] = f"stream\tn0-2\t{WALL_ORIGIN + 6 * SECOND}\t{1 << 29}\n"
    task = {"root": 1, "start_ticks": 9, "world_size": 2}
    old.process(10, rank=0, end=Time(SECOND), exit_code=early, **task)
    old.process(11, rank=1, **task)
    new.process(11, rank=1, end=Time(4 * SECOND), exit_code=0, **task)
    verdict = analyze(write(writer, "chain", old, new))
    job = verdict["job"]
    assert (job["status"], job["exit_code"], job["duration_s"]) == ("exited", early, 10)
    listed = sorted((p["rank"], p["start_s"], p["end_s"]) for p in verdict["processes"])
    assert listed == [(0, 0, 1), (1, 0, 10)]
    assert (blamed(verdict), verdict["notes"]) == ([("crash", 0)] if early else [], [])


def test_the_rank_of_openmpi_that_exits_is_named_though_the_script_succeeds():
    program = build("mpicc", ROOT / "tests/jobs/mpi_troubles.c", "./troubles", "-g")
    script = (
        "mpirun --allow-run-as-root --oversubscribe --bind-to none -n 3 --mca btl self,vader"
        f" --mca oob_tcp_if_include lo {program} exit; true"
    )
    result = floodline("run", "-o", RECORDING, "--", "sh", "-c", script)
    assert result.returncode == 0
    assert "rank 1 exited with status 3" in result.stderr
    assert blamed(analyze(RECORDING)) == [("crash", 1)]


def test_the_error_for_which_mpi_ended_a_rank_is_quoted(writer):
    job = Cluster(1, 3)
    job[1].says(50 * SECOND, "[n0:1001] *** An error occurred in MPI_Send")
    job[1].says(50 * SECOND, "[n0:1001] *** MPI_ERR_RANK: invalid rank")
    job[1].exits(50 * SECOND, 6)
    for rank in job.others(1):
        rank.gets(51 * SECOND)
    job.write(writer, "job.flood")
    assert "printed  An error occurred in MPI_Send\n           MPI_ERR_RANK: invalid" in job.text()
