"""Recordings of ranks on several hosts, whose endings, stalls and steps a test sets."""

import signal

from made_runs import SECOND, Host, Time, write
from support import analyze, floodline

MS = SECOND // 1000
RUNNING, SLEEPING, LOCKED, LISTENING = 1, 2, 3, 4
PERIODIC, DUMP, CRASH = 0, 1, 2
UNCLEAR, POSSIBLE, LIKELY = 1, 2, 3
LOST_PEER = ("RuntimeError", "[pair.cc:561] Connection closed by peer [10.0.0.2]:32442")
TIMED_OUT = ("RuntimeError", "Timed out waiting 600000ms for recv operation to complete")
BARRIER = ("barrier", "/lib/site-packages/torch/distributed/distributed_c10d.py", 4100)


def line(number, function="train"):
    return (function, "/home/me/train.py", number)


class Rank:
    """It exits with status 0 at the job's end, unless it is told otherwise."""

    def __init__(self, rank, node, end):
        self.rank, self.node, self.pid, self.restart = rank, node, 1000 + rank % 64, 0
        self.start, self.status, self.events = 0, {"end": Time(end), "exit_code": 0}, []

    def exits(self, time, code):
        self.status = {"end": Time(time), "exit_code": code}

    def gets(self, time, number=signal.SIGTERM):
        self.status = {"end": Time(time), "dying": Time(time), "signal": int(number)}

    def raises(self, time, error, at=42):
        self.exits(time + 400 * MS, 1)
        self.events.append(("mark", time, "crash", {"exception": error[0], "message": error[1]}))
        self.seen(time, RUNNING, line(at), reason=CRASH)
        self.says(time, f"[rank{self.rank}]: {error[0]}: {error[1]}")

    def aborts(self, time, *frames):
        """With frames, the abort was caught inside the process."""
        self.gets(time, signal.SIGABRT)
        if frames:
            self.events.append(("mark", time, "crash", {"signal": int(signal.SIGABRT)}))
            self.seen(time, RUNNING, *frames, reason=CRASH)

    def says(self, time, text):
        self.events.append(("line", time, text, {}))

    def seen(self, time, state, *frames, reason=DUMP, weight=0):
        callers = [word for frame in frames[1:] for word in frame]
        self.events.append(
            ("sample", time, *frames[0], self.pid, weight, state, reason, *callers, {})
        )

    def enters(self, begin, scope):
        """The scope is still open at its end."""
        self.events.append(("open", scope, begin, 0, 0, 0, {}))

    def spends(self, begin, scope, duration):
        self.events.append(("span", scope, begin, duration, 0, 0, {}))


class Cluster:
    """Wrapped tasks, or with `remote` a launcher's host and remote recorders."""

    def __init__(self, hosts, each, end=100 * SECOND, remote=False, cpus=64):
        self.end, self.remote, self.cpus, self.world = end, remote, cpus, hosts * each
        self.ranks = [Rank(rank, rank // each, end) for rank in range(self.world)]
        self.marks = {node: [] for node in range(hosts)}
        self.cut, self.status, self.ranked_by = {}, 1, "Slurm"

    def __getitem__(self, rank):
        return self.ranks[rank]

    def others(self, *ranks):
        return [rank for rank in self.ranks if rank.rank not in ranks]

    def silent(self, node, since, grade=LIKELY, step=SECOND):
        attrs = {"grade": grade, "since": Time(since), "dump": Time(since + 2 * SECOND)}
        self.marks[node].append(
            (since + 2 * SECOND, "silence", attrs | ({"step": step} if step else {}))
        )

    def signal(self, node, time, number=signal.SIGTERM):
        self.marks[node].append((time, "signal", {"signal": int(number), "from_job": 0}))

    def host(self, node, ranks):
        failed = [rank.status for rank in ranks if rank.status.get("exit_code") != 0]
        first = min(failed, key=lambda status: status["end"], default={"exit_code": 0})
        status = {key: first.get(key) for key in ("exit_code", "signal")}
        if self.remote or node in self.cut:
            status = {"exit_code": None}
        end = self.cut.get(node, max(rank.status["end"] for rank in ranks))
        job = {"mode": "remote"} if self.remote else {"mode": "run", "tasks": len(ranks)}
        host = Host(
            f"n{node}", end=end, cpus=self.cpus, ended=node not in self.cut, **job, **status
        )
        for time, name, attrs in self.marks[node]:
            host.add("mark", host.job, time, name, **attrs)
        for rank in ranks:
            who = {"rank": rank.rank, "world_size": self.world, "restart": rank.restart}
            who["ranked_by"] = self.ranked_by
            ending = {} if node in self.cut else rank.status
            root = {} if self.remote else {"root": 1, "ppid": rank.pid - 500}
            process = host.process(rank.pid, start=Time(rank.start), **who, **root, **ending)
            console = host.track("console", host.job, name="stderr", rank=rank.rank)
            thread = host.track("thread", process, tid=rank.pid)
            for kind, *words, attrs in rank.events:
                track = {"line": console, "span": thread, "open": thread}.get(kind, process)
                host.add(kind, track, *words, **attrs)
        host.add("row", host.job, end, "job", memory=1 << 20, peak=(1 + node) << 20)
        return host

    def write(self, writer, path):
        nodes = {}
        for rank in self.ranks:
            nodes.setdefault(rank.node, []).append(rank)
        hosts = [self.host(node, ranks) for node, ranks in nodes.items()]
        if self.remote:
            hosts.append(Host("head", end=self.end, mode="run", exit_code=self.status))
            hosts[-1].process(7, root=1, end=Time(self.end), exit_code=self.status)
        self.path = write(writer, path, *hosts)
        return analyze(self.path)

    def text(self):
        return floodline("analyze", self.path).stdout


def blamed(verdict):
    return [(finding["kind"], finding["rank"]) for finding in verdict["findings"]]
