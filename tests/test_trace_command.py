"""`floodline trace` and `run --trace` as commands. "Fault N" is a fault of pynvtx."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import FLOODLINE, every_python, floodline, python, run, succeed
from trace_support import MONITORING, Tracer, write


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return Tracer(tmp_path_factory.mktemp("tool"))


def outcome(result):
    return result.returncode, result.stdout, result.stderr


OBSERVER = """
    import pickle, sys, traceback
    class Own: pass
    print(sys.argv, sys.path, __name__, __file__, __package__, globals().get("__cached__"))
    print(type(pickle.loads(pickle.dumps(Own()))), sys.getprofile(), sys.gettrace())
    traceback.print_stack()
    def fail(): open("/no/such/file")
    fail()
"""


@every_python
def test_faults_4_5_and_6_the_script_runs_as_under_python(trace, interpreter):
    arguments = ["--depth", "3", "--foo", "--", "-h", "", "-m", "x"]
    traced = trace(OBSERVER, interpreter=interpreter, arguments=arguments, status=1)
    assert outcome(traced.result) == outcome(run([interpreter, "script.py", *arguments]))
    assert "FileNotFoundError" in traced.result.stderr
    assert traced.calls.endswith(" fail")


@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(7)", 7), ("os._exit(3)", 3), ("os.kill(os.getpid(), 2)", -2)]
)
def test_fault_3_the_exit_status_is_the_scripts(trace, ending, status):
    trace(f"import os, sys, time; {ending}; time.sleep(9)", status=status)


def test_fault_11_ranges_reach_an_nvtx_3_tool_without_any_nvtx_library(trace):
    traced = trace("print(open('/proc/self/maps').read())\n(lambda: 0)()")
    assert traced.calls.endswith("<lambda>")
    assert "nvToolsExt" not in traced.result.stdout


@every_python
def test_a_module(trace, interpreter):
    write("pack/__init__.py", "def early(): pass\nearly()")
    write("pack/tool.py", "import sys\ndef main(): print(sys.argv[1:], __name__)\nmain()")
    traced = trace.command("trace", "--python", interpreter, "-m", "pack.tool", "--depth", "-q")
    assert traced.result.stdout == "['--depth', '-q'] __main__\n"
    assert traced.calls == "main"
    filtered = trace.command("trace", "--python", interpreter, "--include=pack", "-mpack.tool")
    assert filtered.threads == ["<module>(main)"]


CHILDREN = """
    import multiprocessing, os, subprocess, sys, threading
    def work(): pass
    def linger():
        work()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    def top(): pass
    top()
    if __name__ == "__main__":
        for method in "fork", "spawn", "forkserver":
            child = multiprocessing.get_context(method).Process(target=linger)
            child.start()
            child.join()
        subprocess.run([sys.executable, "-c", "def work(): pass\\nwork()"])
        def fork():
            if os.fork():
                return os.wait()
            work()
        fork()
"""


@pytest.mark.parametrize("interpreter", [sys.executable, *[*MONITORING.values()][-1:]])
def test_children(trace, interpreter):
    traced = trace(CHILDREN, interpreter=interpreter, tool=False)
    # multiprocessing's own servers outlive the job, and may be anywhere in their shutdown.
    ended = {each["pid"] for each in traced.report["processes"] if each["end_s"] is not None}
    left_open = [scope["name"] for scope in traced.report["open_scopes"] if scope["pid"] in ended]
    assert not [name for name in left_open if "Thread" in name]
    counts = traced.counts
    assert (counts["work"], counts["top"], counts["fork"]) == (5, 1, 1)


def test_run_traces_every_python_of_a_command(trace):
    write("job.py", "def a(): b()\ndef b(): pass\na()")
    command = ["sh", "-c", '"$0" job.py; "$0" < job.py', sys.executable]
    counts = trace.command("run", "--trace", "--depth", "1", *command, tool=False).counts
    assert (counts["<module>"], counts["a"], counts.get("b")) == (2, 2, None)
    assert trace.command("run", *command, tool=False).counts == {}


@pytest.mark.heavy
def test_torch_compile_makes_the_same_graphs(trace):
    source = """
        import torch
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph.code)
            return graph.forward
        class Net(torch.nn.Linear):
            def forward(self, x):
                x = super().forward(x).relu()
                torch._dynamo.graph_break()
                return x * 2
        def step(model): return model(torch.ones(2))
        net = Net(2, 2)
        compiled = torch.compile(net, backend=backend)
        assert all(torch.equal(step(compiled), net(torch.ones(2))) for _ in range(3))
        print(len(graphs))
    """
    traced = trace(source, tool=False)
    assert (traced.result.stdout, traced.counts["step"]) == ("2\n", 3)
    assert "floodline" not in traced.result.stderr


@pytest.mark.flags("trace --debug", "trace --verbose")
def test_debug_and_verbose(trace):
    source = "def é(): pass\né()"
    debug = trace(source, "--debug").result.stderr.splitlines()
    assert debug[1].endswith("for the recorder and an NVTX tool")
    expected = ["push <module>", "push é", "pop é", "pop <module>"]
    assert debug[2:6] == [f"DEBUG:floodline:{line}" for line in expected]
    verbose = trace(source, "--debug", "--verbose").result.stderr.splitlines()
    assert [line.split(":")[0] for line in verbose] == ["INFO", "INFO"]
    assert "_native" in verbose[0]


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        ("trace", 2, "needs a script, or -m MODULE"),
        ("trace -m", 2, "needs a value"),
        ("trace --depth two s.py", 2, "whole number, not 'two'"),
        ("trace --depth -1 s.py", 1, "at least 0, not '-1'"),
        ("trace --include a,,b s.py", 2, "empty glob in 'a,,b'"),
        ("trace" + " --exclude a" * 257 + " s.py", 2, "more than 256 times"),
        ("trace --min-duration soon s.py", 2, "takes a time"),
        ("trace missing.py", 1, "missing.py: No such file"),
        ("trace python s.py", 1, "use 'floodline run --trace"),
        ("run --trace --outside true", 2, "cannot go with --outside"),
        ("run --depth 0 true", 2, "--depth needs --trace"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_usage_starts_nothing(words, status, complaint):
    write("s.py", "print('ran')")
    result = floodline(*words.split())
    assert (result.returncode, result.stdout, os.listdir()) == (status, "", ["s.py"])
    assert complaint in result.stderr


def test_a_script_named_like_an_option(trace):
    write("-s.py", "def f(): pass\nf()")
    assert trace.command("trace", "--python", sys.executable, "--", "-s.py").calls == "f"


def test_pynvtxs_forms_of_its_flags(trace):
    source = "import sys\ndef a(): b()\ndef b(): pass\na()\nprint(sys.argv[1:])"
    traced = trace(source, "--dep=1", "--verb", "--", arguments=["--foo"])
    assert (traced.calls, traced.result.stdout) == ("a", "['--foo']\n")
    assert traced.result.stderr.startswith("INFO:")


def test_bad_settings_leave_the_script_running(trace):
    traced = trace.command("run", *python("print(1)"), env={"FLOODLINE_TRACE": "depth=x"})
    assert traced.result.stdout == "1\n"
    assert "are not traced" in traced.result.stderr


def test_the_choice_of_interpreter(tmp_path):
    for name in ("venv", "conda", "own", "path"):
        write(f"{name}/bin/python", f"#!/bin/sh\necho {name}").chmod(0o755)
    program = shutil.copy(FLOODLINE, "own/bin")
    write("s.py", "")
    env = {"PATH": f"/nowhere::{tmp_path}/path/bin", "FLOODLINE_DISABLE": "1"}

    def chosen():
        return succeed([program, "trace", "s.py"], env=env).strip()

    assert chosen() == "path"
    Path("own/pyvenv.cfg").touch()
    assert chosen() == "own"
    env["CONDA_PREFIX"] = "conda"
    assert chosen() == "conda"
    env["VIRTUAL_ENV"] = "venv"
    assert chosen() == "venv"
