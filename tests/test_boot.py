"""Every Python of a job is probed, and starts as it would have without floodline."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import FLOODLINE, PACKAGE_PATH, PYTHONS, analyze, every_python, run, succeed

PACKAGE = PACKAGE_PATH / "floodline"
OLD_PYTHONS = {
    path.parts[-3]: path
    for like in ["2.7.*", "3.[678].*"]
    for path in (Path.home() / ".pyenv/versions").glob(f"{like}/bin/python")
}
any_python = pytest.mark.parametrize(
    "interpreter", (PYTHONS | OLD_PYTHONS).values(), ids=(PYTHONS | OLD_PYTHONS).keys()
)
# Runs on Python 2 as well.
SHOW_START = """
import sys
print(sys.path)
print(sorted(name for name in sys.modules if not name.startswith("_floodline")))
print(getattr(sys.modules.get("sitecustomize"), "__file__", None))
"""


def recorded(*job, **options):
    return run([FLOODLINE, "run", "--quiet", "-o", "job.flood", "--", *job], **options)


def outcome(result):
    return result.returncode, result.stdout, result.stderr


def probed():
    return [process["probed"] for process in analyze("job.flood")["processes"]]


def with_path(*folders):
    path = os.pathsep.join(str(Path(folder).absolute()) for folder in folders)
    return os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@any_python
def test_python_starts_as_it_would_have(interpreter):
    job = [interpreter, "-c", SHOW_START]
    assert outcome(recorded(*job)) == outcome(run(job))
    assert probed() == [interpreter in PYTHONS.values()]


@any_python
def test_existing_sitecustomize_runs_once_and_may_fail(interpreter):
    job = [interpreter, "-c", SHOW_START]
    for ending in ["", "raise ValueError('mine')", "import absent_module"]:
        write("own/sitecustomize.py", f"import sys\nprint(__name__, sys.path[0])\n{ending}")
        expected = run(job, env=with_path("own"))
        assert expected.stdout.count("own") >= 2
        assert outcome(run(job, env=with_path(PACKAGE / "_boot", "own"))) == outcome(expected)


@every_python
def test_job_without_the_package_can_import_it(interpreter):
    succeed([interpreter, "-m", "venv", "--without-pip", "venv"])
    Path("floodline").mkdir()  # a clone, say, which Python would take for an empty package
    code = "import floodline\nwith floodline.scope('mine'): print(floodline.__path__[0])"
    assert outcome(recorded("venv/bin/python", "-c", code)) == (0, f"{PACKAGE}\n", "")
    assert [(s["name"], s["count"]) for s in analyze("job.flood")["scopes"]] == [("mine", 1)]


@every_python
def test_subinterpreters_come_and_go(interpreter):
    code = """if True:
        import sys, floodline
        name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
        module = __import__(name)
        other = module.create()
        module.run_string(other, "import json")
        module.destroy(other)
        with floodline.scope("afterwards"):
            pass
    """
    assert outcome(recorded(interpreter, "-c", code)) == (0, "", "")
    assert [scope["name"] for scope in analyze("job.flood")["scopes"]] == ["afterwards"]


def test_job_keeps_its_own_floodline():
    write("own/floodline/__init__.py", "print('mine')")
    assert (
        recorded(sys.executable, "-c", "import floodline", env=with_path("own")).stdout == "mine\n"
    )
    assert probed() == [True]


def test_two_floodlines_load_one_probe_and_still_chain():
    shutil.copytree(PACKAGE, "other/floodline")
    write("own/sitecustomize.py", "print('chained')")
    code = "import sys; print(sys.modules['_floodline'].__path__[0], '_boot' in str(sys.path))"
    env = with_path("other/floodline/_boot", PACKAGE / "_boot", "own")
    assert outcome(recorded(sys.executable, "-c", code, env=env)) == (
        0,
        f"chained\n{PACKAGE} False\n",
        "",
    )


def test_extension_that_cannot_load_is_silent_unless_asked():
    shutil.copytree(PACKAGE, "broken")
    Path("broken/_native.abi3.so").write_text("not a library")
    write("own/sitecustomize.py", "print('chained')")
    job, env = [sys.executable, "-c", "pass"], with_path("broken/_boot", "own")
    assert outcome(run(job, env=env)) == (0, "chained\n", "")
    assert "_native.abi3.so" in run(job, env=env | {"FLOODLINE_DEBUG": "1"}).stderr


@every_python
def test_import_of_torch_warns_and_fails_as_it_would_have(interpreter):
    write("own/torch/__init__.py", "import warnings\nwarnings.warn('old', stacklevel=2)\n1 / 0")
    write("job.py", "import importlib.util\nimportlib.util.find_spec('torch')\nimport torch")
    expected = run([interpreter, "job.py"], env=with_path("own"))
    assert "job.py:3: UserWarning: old" in expected.stderr
    assert outcome(recorded(interpreter, "job.py", env=with_path("own"))) == outcome(expected)


def test_torch_without_the_expected_parts_is_left_alone():
    write("own/torch/__init__.py", "from . import nn")
    write("own/torch/nn.py", "")
    env = with_path("own") | {"FLOODLINE_DEBUG": "1"}
    assert outcome(recorded(sys.executable, "-c", "import torch", env=env)) == (0, "", "")


def test_read_only_installation_probes_a_user_without_root(unprivileged):
    job = [unprivileged.python, "-c", "import floodline; floodline.mark('here')"]
    succeed(unprivileged.wrap([unprivileged.floodline, "run", "-o", "job.flood", "--", *job]))
    assert [mark["text"] for mark in analyze("job.flood")["marks"]] == ["here"]


# Import hooks as libraries write them, and other ways in which jobs come by torch.
FAKE_TORCH = {
    "own/torch/__init__.py": "from .nn.modules import module",
    "own/torch/nn/__init__.py": "",
    "own/torch/nn/modules/__init__.py": "",
    "own/torch/nn/modules/module.py": (
        "class Module:\n _parameters, _modules = {'weight': 1}, {}\n def __call__(self): pass"
    ),
}
HOOK = """
class Hook:
    def find_spec(self, name, path=None, target=None):
        if name == "torch":
            others = [finder for finder in sys.meta_path if finder is not self]
            spec = next(filter(None, (finder.find_spec(name, path) for finder in others)))
            print("hooked")
            return spec
"""
IMPORTS = {
    "hook_in_front": HOOK + "sys.meta_path.insert(0, Hook())",
    "hook_behind": HOOK + "sys.meta_path.insert(sys.meta_path.index(PathFinder), Hook())",
    "loader_is_a_class": """
class Hook:
    def find_spec(name, path=None, target=None):
        if name == "torch":
            spec = PathFinder.find_spec(name)
            Hook.source, spec.loader = spec.loader, Hook
            return spec
    create_module = staticmethod(lambda spec: None)
    exec_module = staticmethod(lambda module: Hook.source.exec_module(module))
sys.meta_path.insert(sys.meta_path.index(PathFinder), Hook)
import torch
print(Hook.exec_module.__name__)
""",
    "lazy": """
spec = util.find_spec("torch")
spec.loader = util.LazyLoader(spec.loader)
sys.modules["torch"] = util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["torch"])
""",
    "second_try": """
path, sys.path = sys.path, []
print(util.find_spec("torch"))
sys.path = path
""",
    "threads": """
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(8).map(__import__, ["torch"] * 8))
""",
    "metadata": "from importlib import metadata; print(len(list(metadata.distributions())))",
}


@pytest.mark.parametrize("way", IMPORTS)
def test_torch_is_noticed_however_it_is_imported(way):
    for path, text in FAKE_TORCH.items():
        write(path, text)
    start = "import sys; from importlib import util; from importlib.machinery import PathFinder"
    end = "import importlib, torch; torch.module.Module()(); importlib.invalidate_caches()"
    job = [sys.executable, "-Werror", "-c", "\n".join([start, IMPORTS[way], end])]
    env = with_path("own") | {"FLOODLINE_DEBUG": "1"}
    assert outcome(recorded(*job, env=env)) == (0, succeed(job, env=env), "")
    assert [(s["name"], s["count"]) for s in analyze("job.flood")["scopes"]] == [("forward", 1)]
