"""A real Slurm on the hosts of hosts.py: a controller on the first, and a node on each."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from hosts import Cluster, cluster
from support import ROOT, run, wait_until

PROGRAMS = ROOT / "build/cluster/usr"
DAEMONS = ("slurmctld", "slurmd", "slurmstepd")

# Nothing outside the hosts' network can reach the daemons, so they do without munge.
CONFIG = """\
ClusterName=test
SlurmctldHost={controller}
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
MailProg=/bin/true
TmpFS=/run
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
KillWait=5
NodeName={names} CPUs={cpus} RealMemory=1000
PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE
"""


@dataclass
class Slurm:
    hosts: Cluster
    folder: Path  # the configuration and the logs

    def wrap(self, argv, host=None):
        """The command line that runs `argv` where srun, sbatch and the rest work. Every host sees
        our working directory, unless that is `hosts.work`."""
        path = f"{PROGRAMS}/bin:{os.environ['PATH']}"
        variables = [f"SLURM_CONF={self.folder}/slurm.conf", f"PATH={path}"]
        return self.hosts[host or next(iter(self.hosts.hosts))].wrap(["env", *variables, *argv])

    def run(self, *argv, **options):
        return run(self.wrap(argv), **options)

    def start(self, stack, cpus):
        names = list(self.hosts.hosts)
        (self.folder / "slurm.conf").write_text(
            CONFIG.format(controller=names[0], names=",".join(names), cpus=cpus, folder=self.folder)
        )
        step_daemon = PROGRAMS / "sbin/slurmstepd-wlm"
        self._start_daemon(stack, names[0], "slurmctld-wlm")
        log = self.folder / "slurmctld.log"
        wait_until(lambda: log.exists() and "primary controller" in log.read_text())
        for name in names:
            self._start_daemon(stack, name, "slurmd-wlm", "-N", name, "-d", step_daemon)
        states = ("sinfo", "--noheader", "--Node", "--format=%t")
        wait_until(lambda: self.run(*states).stdout.split() == ["idle"] * len(names))

    def _start_daemon(self, stack, host, program, *options):
        argv = self.wrap([PROGRAMS / "sbin" / program, "-D", *options], host)
        nothing = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        daemon = subprocess.Popen(argv, **nothing)
        stack.callback(daemon.wait)


@contextlib.contextmanager
def slurm(folder, names=("head",), shifted=None, cpus=8):
    """Starts a Slurm in the empty `folder`, and ends it and its jobs afterwards."""
    if not all((PROGRAMS / f"sbin/{daemon}-wlm").exists() for daemon in DAEMONS):
        pytest.skip(f"Slurm is missing from {PROGRAMS}; `make test` unpacks it")
    if not any(Path("/usr/lib").glob("*/slurm-wlm")):
        pytest.skip("slurm-wlm-basic-plugins is not installed")
    # The daemons end with their hosts, and are reaped after that.
    with contextlib.ExitStack() as daemons, cluster(folder, names, shifted) as hosts:
        made = Slurm(hosts, hosts.folder / "slurm")
        made.folder.mkdir()
        made.start(daemons, cpus)
        yield made
