"""Fixtures: a working directory for each test, memory cgroups, a user without root, simulated
GPUs, a browser, and the packages as users install them."""

import os
import shutil
import signal
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
import support
from browser import chromium, visit  # noqa: F401
from cgroups import find_own_cgroup
from device_support import build_with_core
from gpu_machine import GIB, Machine
from support import FLOODLINE, PACKAGE_PATH, ROOT, analyze, floodline, succeed, wait_until

NOBODY = 65534


def pytest_configure():
    """Jobs start alike, however pytest was started."""
    # readline exports these to xdist's workers, and they override the size of any terminal.
    for name in ("COLUMNS", "LINES"):
        os.environ.pop(name, None)
        os.unsetenv(name)
    # Or each test that imports PyTorch or pandas compiles it again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # `&` in a script and nohup ignore these. A child inherits that, but not a handler.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    # A heavy test may get a small share of a core. This hook comes before any of its fixtures.
    support.TIMEOUT = 600 if item.get_closest_marker("heavy") else 60


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def own_cgroup():
    """Our memory cgroup, ready to be given children."""
    own = find_own_cgroup()
    if own is None:
        pytest.skip("no memory cgroup is mounted")
    if not os.access(own.path, os.W_OK):
        pytest.skip(f"{own.path} is not writable")
    if own.can_have_children():
        yield own
        return
    if "memory" not in (own.path / "cgroup.controllers").read_text():
        pytest.skip(f"the memory controller is not delegated to {own.path}")
    if own.members() != [os.getpid()]:
        pytest.skip("cgroup v2 needs pytest alone in a delegated cgroup: see docs/building.md")
    # A v2 cgroup that hands a controller to its children may hold no process itself.
    leaf = own.add_child()
    leaf.write("cgroup.procs", os.getpid())
    own.write("cgroup.subtree_control", "+memory")
    yield own
    own.write("cgroup.subtree_control", "-memory")
    own.write("cgroup.procs", os.getpid())
    wait_until(leaf.try_remove)


@pytest.fixture
def cgroup(own_cgroup):
    """cgroup(limit in bytes or None, parent=None) makes a memory cgroup under our own."""
    made = []

    def make(limit, parent=None):
        if parent and parent.version == 2:
            parent.write("cgroup.subtree_control", "+memory")
        group = (parent or own_cgroup).add_child()
        made.append(group)
        if limit is not None:
            group.limit(limit)
        return group

    yield make
    for group in reversed(made):
        wait_until(group.try_remove)


@dataclass
class User:
    floodline: Path
    folder: Path
    prefix: list
    python: str = "/usr/bin/python3"

    def wrap(self, argv):
        """The command line that runs `argv` as this user. A cgroup's wrap goes outside it."""
        return [*self.prefix, *map(str, argv)]


@pytest.fixture
def unprivileged(_in_tmp_path, monkeypatch):
    """A user without root. The test runs in that user's folder, as tmp_path is closed to it."""
    with tempfile.TemporaryDirectory(prefix="floodline-test-") as name:
        home = Path(name)
        user = User(floodline=home / "floodline", folder=home / "work", prefix=[])
        shutil.copy(FLOODLINE, user.floodline)
        shutil.copytree(PACKAGE_PATH, home / "python", ignore=shutil.ignore_patterns("__pycache__"))
        user.folder.mkdir()
        if os.geteuid() == 0:
            succeed(["chmod", "-R", "a+rX", home])
            os.chown(user.folder, NOBODY, NOBODY)
            user.prefix = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        monkeypatch.chdir(user.folder)
        yield user


@pytest.fixture
def gpus(tmp_path):
    """A simulated machine, with no GPU until the test adds one."""
    return Machine(tmp_path / "machine")


@pytest.fixture(scope="session")
def gpu_oom_run(tmp_path_factory):
    """examples/gpu_oom.py, recorded in full on the second of two GPUs of 8 GiB, of which a
    stranger holds 2 GiB. Its tests are `heavy`."""
    folder = tmp_path_factory.mktemp("gpu_oom")
    machine = Machine(folder / "machine")
    machine.add(8 * GIB)
    machine.add(8 * GIB, launch_us=500)  # so that the leak spans several samples
    machine.foreign(1, os.getpid(), 2 * GIB)
    path = folder / "job.flood"
    job = [sys.executable, ROOT / "examples/gpu_oom.py"]
    env = machine.env(preload=("cuda", "cupti"), CUDA_VISIBLE_DEVICES="1")
    options = ["--native-history", "--kernels", "-o", path]
    result = floodline("run", *options, "--", *job, env=env, cwd=folder, timeout=300)
    return SimpleNamespace(machine=machine, path=path, result=result, verdict=analyze(path))


@pytest.fixture(scope="session")
def writer(tmp_path_factory):
    """The program that made_runs.write() needs."""
    return build_with_core(ROOT / "tests/jobs/write_run.c", tmp_path_factory.mktemp("writer"))


BUILD_TIMEOUT = 600


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The folder of the wheel and the tarball that `make wheel` would make."""
    toolchain = ROOT / "build" / "toolchain"
    if not toolchain.exists() and not any(map(shutil.which, ["micromamba", "mamba", "conda"])):
        pytest.skip("a release is built with micromamba, mamba or conda")
    folder = tmp_path_factory.mktemp("dist")
    # Unoptimised, it builds in half the time. Every other test runs optimised code.
    env = os.environ | {"SKBUILD_CMAKE_BUILD_TYPE": "None"}
    succeed([ROOT / "scripts" / "release.sh", toolchain, folder], env=env, timeout=BUILD_TIMEOUT)
    return folder


def install_in_new_venv(folder, *pip_arguments, env=None):
    venv = folder / "venv"
    succeed([sys.executable, "-m", "venv", "--without-pip", venv])
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python"]
    succeed([*pip, "install", *pip_arguments], cwd=folder, env=env, timeout=BUILD_TIMEOUT)
    return venv


@pytest.fixture(scope="session")
def wheel_venv(release, tmp_path_factory):
    """A clean virtual environment with the wheel installed."""
    (wheel,) = release.glob("*.whl")
    return install_in_new_venv(tmp_path_factory.mktemp("wheel"), "--no-index", wheel)


@pytest.fixture(scope="session")
def git_venv(tmp_path_factory):
    """A clean virtual environment with the working tree installed from a git URL."""
    folder = tmp_path_factory.mktemp("git")
    repository = folder / "floodline.git"
    succeed(["git", "init", "--bare", repository])
    git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}"]
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    succeed([*git, "add", "."], cwd=ROOT)
    succeed([*git, *settings, "commit", "--no-gpg-sign", "--message", "Working tree"], cwd=ROOT)
    # Unoptimised code is the quickest to build, but for what `make test` has cached.
    settings, cache = ["cmake.build-type=None"], FLOODLINE.parent / "ccache"
    env = os.environ | {"TMPDIR": str(folder)}
    if cache.is_dir() and shutil.which("ccache"):
        settings = ["cmake.build-type=RelWithDebInfo", "cmake.define.FLOODLINE_WERROR=ON"]
        settings += ["build-dir=build"]
        env |= {"CMAKE_C_COMPILER_LAUNCHER": "ccache", "CCACHE_DIR": str(cache), "CC": "cc"}
        env |= {"CCACHE_BASEDIR": str(folder), "CCACHE_NOHASHDIR": "1", "CCACHE_DEPEND": "1"}
    options = [f"--config-settings={setting}" for setting in settings]
    return install_in_new_venv(folder, *options, f"git+file://{repository}", env=env)
