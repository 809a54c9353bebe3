"""A cluster on one machine. Each host has its own network, name, pids, mounts and boot id, and runs
a real sshd. Their network reaches only each other, and nothing of the machine is changed."""

import contextlib
import os
import shlex
import shutil
import subprocess
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from support import ROOT, descendants, run, succeed, wait_until

SSHD = ROOT / "build/cluster/usr/sbin/sshd"
DOMAIN = "cluster.test"
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "plm_rsh_no_tree_spawn", "1", "--mca", "pml", "ob1", "--mca", "btl", "self,tcp"),
]

# The slow key exchanges and ciphers would cost each connection a quarter of a second.
SSH_CONFIG = """\
IdentityFile {etc}/key
UserKnownHostsFile {etc}/known_hosts
KexAlgorithms curve25519-sha256
SendEnv LC_*
"""
SSHD_CONFIG = """\
HostKey {etc}/key
AuthorizedKeysFile {etc}/key.pub
AcceptEnv LC_*
StrictModes no
UsePAM no
PidFile none
"""
BOOT = """\
set -e
hostname {name}
for file in hosts passwd ssh/ssh_config; do mount --bind {etc}/${{file#*/}} /etc/$file; done
mount --bind {own}/boot_id /proc/sys/kernel/random/boot_id
for folder in /run /dev/shm {hidden}; do mount -t tmpfs -o mode=755 none $folder; done
mkdir /run/sshd
ip link set lo up
{sshd} -D -e -f {own}/sshd_config &
wait
"""


@dataclass
class Host:
    name: str
    address: str
    folder: Path  # its sshd's log; `rc` in it is sourced by every login, if it exists
    keeper: subprocess.Popen
    variables: dict = field(default_factory=dict)  # that every process on it gets
    pid: int = 0  # of its init, as we see it

    def wrap(self, argv):
        """The command line that runs `argv` on this host, in our working directory."""
        spaces = ["--net", "--uts", "--pid", "--mount", *(["--time"] if self.variables else [])]
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        enter = ["nsenter", "--target", str(self.pid), *spaces]
        return [*enter, "env", "-C", os.getcwd(), *variables, *map(str, argv)]

    def processes(self):
        """{pid as we see it: name} of all that was started through its sshd, but for sshd."""
        return {pid: name for pid, name in descendants(self.pid).items() if "sshd" not in name}

    def power_off(self):
        self.keeper.kill()
        self.keeper.wait()


class Cluster:
    """Only the first host sees what is in `work`. `shifted` maps a host to the whole seconds by
    which its wall clock is ahead; its other clocks are then a day ahead."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.hosts = folder, stack, {}
        self.etc, self.work = folder / "etc", folder / "work"

    def __getitem__(self, name):
        return self.hosts[name]

    def cut_off(self, name):
        """Drops the host's packets, and tells nobody."""
        self._on_switch(f"link set to-{name} nomaster")

    def reconnect(self, name):
        self._on_switch(f"link set to-{name} master switch")

    def _on_switch(self, *commands):
        enter = ["nsenter", "--target", self.switch.pid, "--net"]
        succeed([*enter, "ip", "-batch", "-"], input="\n".join(commands))

    def _spawn(self, argv, **options):
        process = subprocess.Popen(argv, stdin=subprocess.PIPE, cwd="/", **options)
        self.stack.callback(process.communicate)
        self.stack.callback(process.kill)
        return process

    def _write_etc(self, addresses):
        etc = self.etc
        etc.mkdir()
        self.work.mkdir()
        succeed(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", etc / "key"])
        (etc / "known_hosts").write_text("* " + (etc / "key.pub").read_text())
        (etc / "ssh_config").write_text(SSH_CONFIG.format(etc=etc))
        lines = [f"{address} {name} {name}.{DOMAIN}\n" for name, address in addresses.items()]
        (etc / "hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))
        (etc / "passwd").write_text(
            f"root:*:0:0::{etc}:/bin/bash\nsshd:*:101:65534::/run/sshd:/bin/false\n"
        )
        rc = f"{self.folder}/$HOSTNAME/rc"
        (etc / ".bashrc").write_text(f"if [ -e {rc} ]; then . {rc}; fi\n")

    def _boot(self, name, address, shift):
        own = self.folder / name
        own.mkdir()
        (own / "boot_id").write_text(f"{uuid.uuid4()}\n")
        config, clocks, variables = SSHD_CONFIG.format(etc=self.etc), [], {}
        if shift:
            variables = {
                "LD_PRELOAD": next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")),
                "FAKETIME": f"{shift:+d}",
                "FAKETIME_DONT_FAKE_MONOTONIC": 1,
                "FAKETIME_FORCE_MONOTONIC_FIX": 0,
            }
            config += "SetEnv " + " ".join(f"{k}={v}" for k, v in variables.items()) + "\n"
            clocks = ["--time", "--monotonic=86400", "--boottime=86400"]
        (own / "sshd_config").write_text(config)
        paths = {"etc": self.etc, "own": own, "sshd": SSHD}
        script = BOOT.format(
            name=name,
            hidden=shlex.quote(str(self.work)) if self.hosts else "",
            **{key: shlex.quote(str(path)) for key, path in paths.items()},
        )
        spaces = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child", *clocks]
        with (own / "log").open("w") as log:
            dies_with_us = ["setpriv", "--pdeathsig", "KILL"]
            keeper = self._spawn(
                [*dies_with_us, "unshare", *spaces, "bash", "-c", script], stderr=log
            )
        self.hosts[name] = Host(name, address, own, keeper, variables)

    def _plug_in(self, host):
        log = host.folder / "log"
        wait_until(lambda: "listening" in log.read_text() or host.keeper.poll() is not None)
        assert host.keeper.poll() is None, log.read_text()
        host.pid = next(iter(descendants(host.keeper.pid)))
        self._on_switch(
            f"link add to-{host.name} type veth peer name eth0 netns {host.pid}",
            f"link set to-{host.name} master switch up",
        )
        succeed(
            ["nsenter", "--target", host.pid, "--net", "ip", "-batch", "-"],
            input=f"address add {host.address}/24 dev eth0\nlink set eth0 up",
        )

    def start(self, names, shifted):
        addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, 1)}
        self._write_etc(addresses)
        self.switch = self._spawn(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"], stdout=subprocess.PIPE
        )
        self.switch.stdout.readline()
        self._on_switch("link add switch type bridge", "link set switch up")
        for name, address in addresses.items():
            self._boot(name, address, shifted.get(name))
        for host in self.hosts.values():
            self._plug_in(host)


def _skip_unless_possible(shifted):
    if os.geteuid() != 0:
        pytest.skip("hosts as namespaces need root")
    if not SSHD.exists():
        pytest.skip(f"{SSHD} is missing; `make test` unpacks it")
    for program in ["ssh", "ip", "nsenter", *(["faketime"] if shifted else [])]:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    spaces = ["--net", "--uts", "--pid", "--fork", "--mount-proc", *(["--time"] if shifted else [])]
    trial = run(["unshare", *spaces, "ip", "link", "add", "type", "veth"])
    if trial.returncode:
        pytest.skip(f"namespaces cannot be made here: {trial.stderr.strip()}")


@contextlib.contextmanager
def cluster(folder, names=("head", "n1", "n2"), shifted=None):
    """Starts a Cluster in the empty `folder`, and ends all that runs on it afterwards. Names have
    at most 12 characters."""
    _skip_unless_possible(shifted)
    with contextlib.ExitStack() as stack:
        made = Cluster(Path(folder).resolve(), stack)
        made.start(names, shifted or {})
        yield made
