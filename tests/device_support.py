"""Records a shell on a simulated machine, and reads the recording's tracks while it grows."""

import json
import re
import subprocess
import time
from contextlib import contextmanager

import pytest
from gpu_machine import double
from support import FLOODLINE, ROOT, descendants, run, succeed


def build_with_core(source, folder, *more):
    """A program that uses the parts of floodline itself."""
    cache = (FLOODLINE.parent / "CMakeCache.txt").read_text()
    libraries = re.findall(r"^FLOODLINE_Z(?:STD)?_LIBRARY:\w+=(.+)", cache, re.M)
    core, program = FLOODLINE.parent / "libcore.a", folder / source.stem
    inputs = [f"-I{ROOT / 'src'}", source, *more, core, *libraries]
    succeed(["cc", *inputs, "-pthread", "-lm", "-o", program])
    return program


def build_dumper(folder):
    return build_with_core(ROOT / "tests" / "jobs" / "dump_recording.c", folder)


def environment(gpus, *flags):
    return gpus.env(doubles=(), preload=(), LD_LIBRARY_PATH=str(double("nvml", *flags).parent))


def with_device_files(argv):
    """The command, under a /dev of its own that has NVIDIA's files."""
    script = """
        mkdir -p dev && mount --rbind /dev dev && mount -t tmpfs none /dev &&
        ln -s "$PWD"/dev/null "$PWD"/dev/urandom "$PWD"/dev/shm /dev &&
        touch /dev/nvidiactl /dev/nvidia-uvm /dev/nvidia0 && exec "$@"
    """
    container = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if run([*container, "true"]).returncode:
        pytest.skip("no mount namespace can be made")
    return [*container, *argv]


class Recording:
    def __init__(self, dumper, path):
        self.dumper, self.path = dumper, path
        self.items = []

    def load(self):
        self.items = json.loads(run([self.dumper, self.path]).stdout or "[]")
        return self

    def find(self, **wanted):
        return [item for item in self.items if wanted.items() <= item.items()]

    def rows(self, uuid, kind="device"):
        ids = {track["id"] for track in self.find(track=kind, uuid=uuid)}
        return [row for row in self.find(row=kind) if row["id"] in ids]

    def until(self, predicate):
        """Returns the first true value of predicate(), reading the recording anew each time."""
        deadline = time.monotonic() + 60
        while not (self.load() and (value := predicate())):
            assert time.monotonic() < deadline, (self.find(mark="health"), self.items[-8:])
            time.sleep(0.2)
        return value

    def await_row(self, uuid, **wanted):
        """Waits until a GPU's latest row has these values, and returns it."""
        latest = lambda: [r for r in self.rows(uuid)[-1:] if wanted.items() <= r.items()]  # noqa: E731
        return self.until(latest)[0]

    def health(self, uuid=None):
        """The (state, reason) of each mark, of a GPU or of the whole driver."""
        tracks = self.find(track="device", uuid=uuid) if uuid else self.find(track="host")
        marks = [m for t in tracks for m in self.find(mark="health", source="nvml", id=t["id"])]
        return [(mark["state"], mark.get("reason", "")) for mark in marks]

    def await_health(self, state, reason="", uuid=None):
        self.until(lambda: any(s == state and reason in r for s, r in self.health(uuid)[-1:]))


class Shell:
    def __init__(self, process):
        self.process, self.errors = process, None  # the latter once it has ended

    def ask(self, command):
        """Has the job run a command that prints one line."""
        print(command, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def readers(self):
        return [pid for pid, name in descendants(self.process.pid).items() if name == "fl-gpus"]


@contextmanager
def recorded_shell(recording, env, *options, prefix=()):
    """It must end well, and nothing but the job may have printed."""
    argv = [*prefix, FLOODLINE, "run", "--quiet", "-o", recording.path, *options, "--", "sh"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(argv, env=env, text=True, **pipes) as process:
        yield (shell := Shell(process))
        out, err = process.communicate("exit 0\n", timeout=60)
    assert (process.returncode, out) == (0, "")
    assert all(line.startswith(("floodline:", " ")) for line in err.splitlines()), err
    shell.errors = err
    recording.load()
