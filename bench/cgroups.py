"""Memory cgroups under our own, for benchmarks and tests."""

import contextlib
import errno
import os
import signal
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Cgroup:
    path: Path
    version: int

    def wrap(self, argv: Sequence[object]) -> list[str]:
        """The command line that joins this cgroup and then becomes `argv`."""
        script = 'echo $$ > "$0" && exec "$@"'
        return ["/bin/sh", "-c", script, str(self.path / "cgroup.procs"), *map(str, argv)]

    def write(self, name: str, value: object) -> None:
        (self.path / name).write_text(str(value))

    def members(self) -> list[int]:
        return [int(pid) for pid in (self.path / "cgroup.procs").read_text().split()]

    def can_have_children(self) -> bool:
        control = self.path / "cgroup.subtree_control"
        return os.access(self.path, os.W_OK) and (
            self.version == 1 or "memory" in control.read_text()
        )

    def add_child(self) -> "Cgroup":
        child = Cgroup(
            Path(tempfile.mkdtemp(prefix="floodline-test-", dir=self.path)), self.version
        )
        child.path.chmod(0o755)
        return child

    def limit(self, size: int) -> None:
        """Swap is ruled out, so that reaching the limit ends in a kill."""
        if self.version == 1:
            self.write("memory.limit_in_bytes", size)
            self.write("memory.swappiness", 0)
        else:
            self.write("memory.max", size)
            if (self.path / "memory.swap.max").exists():
                self.write("memory.swap.max", 0)

    def try_remove(self) -> bool:
        for pid in self.members():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        try:
            self.path.rmdir()
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            return False
        return True


def find_own_cgroup() -> Cgroup | None:
    """The memory cgroup of this process, or None."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = {
        name: line.split(":", 2)[2] for line in lines for name in line.split(":")[1].split(",")
    }
    version, own = (1, paths["memory"]) if "memory" in paths else (2, paths.get("", "/"))
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        root, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1].split(",")
        wanted = kind == "cgroup2" if version == 2 else kind == "cgroup" and "memory" in options
        if wanted and Path(own).is_relative_to(root):
            return Cgroup(Path(mount) / Path(own).relative_to(root), version)
    return None
