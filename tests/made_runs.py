"""Recordings with exactly the data that a test wants, written by the real writer."""

from pathlib import Path

from support import succeed

SECOND = 10**9
WALL_ORIGIN = 1_800_000_000 * SECOND
RUN_ID = "20270115-080000-000000"
FREE = 4  # the flag of a free span


class Time(int):
    """An attribute that is a time."""


class Host:
    """One stream. Tracks are numbers."""

    def __init__(self, name, end=10 * SECOND, max_size=1 << 29, cpus=None, ended=True, **job):
        self.lines, self.tracks, self.end = [], 0, end
        self.add("stream", name, WALL_ORIGIN, max_size)
        known = {"cpus": cpus, "mapping_limit": job.pop("mapping_limit", None)}
        self.host = self.track("host", 0, name=name, **{k: v for k, v in known.items() if v})
        job = {"command": "python train.py", "end": Time(end), "exit_code": 0} | job
        if not ended:
            del job["end"]
        self.job = self.track("job", self.host, **job)

    def add(self, *words, **attrs):
        """One command of tests/jobs/write_run.c."""
        typed = [word for k, v in attrs.items() for word in (k, type(v).__name__[0], v)]
        self.lines.append("\t".join(map(str, [*words, *typed])) + "\n")

    def track(self, kind, parent, **attrs):
        self.add("track", parent, kind, **attrs)
        self.tracks += 1
        return self.tracks

    def process(self, pid, **attrs):
        return self.track("process", self.job, pid=pid, command="python train.py", **attrs)


def write(writer, path, *hosts):
    folder = Path(path) / RUN_ID
    folder.mkdir(parents=True)
    script = "".join("".join(host.lines) + f"close\t{host.end}\n" for host in hosts)
    succeed([writer, folder], input=script, errors="surrogateescape")
    return path
