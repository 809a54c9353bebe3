"""Cells as scopes, and what went wrong in one. A stand-in has the two events of IPython's shell."""

from pathlib import Path

import pytest
from made_ranks import CRASH, LOCKED, PERIODIC, RUNNING
from made_runs import SECOND, Host, Time, write
from python_support import output_of, recorded, scopes_of, script
from selection_support import add_memory
from support import MIB, analyze, floodline

SHELL = """
from types import SimpleNamespace as Bag

class InteractiveShell:
    made = None
    initialized = instance = classmethod(lambda cls: cls.made)

    def __init__(self):
        InteractiveShell.made = self
        self.init_events()
        self.history_manager = Bag(input_hist_raw=[""])

    def init_events(self):
        self.callbacks = []
        self.events = Bag(register=lambda *pair: self.callbacks.append(pair))

    def trigger(self, event, argument):
        [callback(argument) for name, callback in self.callbacks if name == event]

    def run_cell(self, code, store_history=True):
        info = Bag(store_history=store_history)
        result = Bag(info=info, error_before_exec=None, error_in_exec=None)
        if code:
            self.trigger("pre_run_cell", info)
            self.history_manager.input_hist_raw += [code] * store_history
        try:
            exec(code, {"shell": self})
        except KeyError as error:
            result.error_in_exec = error
        self.trigger("post_run_cell", result)
"""
CELLS = """
    from IPython.core.interactiveshell import InteractiveShell
    shell = InteractiveShell()
    shell.run_cell("import floodline; floodline.start('job.flood')")
    for cell in ["", "shell.run_cell('1', False)", "{}[1]"]:
        shell.run_cell(cell)
"""
CELL = "/tmp/ipykernel_8/911905834.py"
TRACEBACK = """Cell In[3], line 2
----> 2 step('a')
Cell In[2], line 4, in step(i)
----> 4     return data * i
File /lib/site-packages/numpy/core.py:12, in multiply(a, b)
     12     raise TypeError(text)

TypeError: cannot multiply: by text"""


@pytest.mark.parametrize("by", ["run", "start"])
def test_each_cell_is_a_scope_with_its_number(by):
    Path("IPython/core").mkdir(parents=True)
    Path("IPython/__init__.py").touch()
    Path("IPython/core/interactiveshell.py").write_text(SHELL)
    if by == "run":
        scopes = scopes_of(recorded(script(CELLS)))
        assert scopes.pop("In[1]")
    else:
        output_of(script(CELLS))
        scopes = scopes_of(analyze("job.flood"))
        assert "when the recording was stopped" in floodline("analyze", "job.flood").stdout
    found = {name: (scope["count"], len(scope["errors"])) for name, scope in scopes.items()}
    assert found == {"In[2]": (1, 0), "In[3]": (1, 1)}


def failed_notebook(writer, exception, printed=""):
    host = Host("node", end=20 * SECOND, exit_code=1)
    ends = {"start": Time(0), "end": Time(20 * SECOND)}
    runner = host.process(7, root=1, exit_code=1, **ends)
    command = "python3 -m ipykernel_launcher -f a.json"
    kernel = host.track("process", host.job, pid=8, ppid=7, command=command, signal=15, **ends)
    thread = host.track("thread", kernel, tid=8)
    for name, begin, length, line in [("In[2]", 0, 15, 9), ("In[3]", 15, 3, 2)]:
        host.add("span", thread, name, begin * SECOND, length * SECOND, 0, 0)
        for second in range(begin + 1, begin + length):
            host.add(
                "sample",
                kernel,
                second * SECOND,
                "<module>",
                CELL,
                line,
                8,
                SECOND,
                LOCKED,
                PERIODIC,
            )
    host.add("mark", runner, 19 * SECOND, "crash", exception=exception, message="A cell failed")
    raiser = ("check", "/lib/site-packages/nbclient/client.py", 918)
    host.add("sample", runner, 19 * SECOND, *raiser, 7, 0, RUNNING, CRASH)
    console = host.track("console", host.job, name="stderr", terminal=0)
    for text in printed.splitlines():
        host.add("line", console, 19 * SECOND, text)
    (crash,) = analyze(write(writer, "job.flood", host))["findings"]
    return crash


@pytest.mark.parametrize("runner", ["CellExecutionError", "PapermillExecutionError"])
def test_a_cells_error_is_the_crash_and_not_the_runners(writer, runner):
    crash = failed_notebook(writer, runner, TRACEBACK)
    assert [crash[key] for key in ("file", "line", "function", "scope")] == [
        "In[2]",
        4,
        "step",
        "In[3]",
    ]
    assert "uncaught TypeError: cannot multiply: by text" in crash["summary"]


def test_a_timeout_is_placed_where_the_last_cell_waited(writer):
    crash = failed_notebook(writer, "nbclient.exceptions.CellTimeoutError")
    assert 'at <cell>:2 in <module>, in scope "In[3]"' in crash["summary"]
    assert crash["evidence"]["cause"] == "cell_timeout"


def test_without_the_heap_a_spike_has_the_cell_that_ran(writer):
    host = Host("node", end=40 * SECOND, interval=SECOND, mode="attach")
    kernel = host.process(8, root=1, start=Time(0))
    host.add("span", host.track("thread", kernel, tid=8), "In[4]", 19 * SECOND, 3 * SECOND, 0, 0)
    add_memory(host, {kernel: lambda second: (500 if second == 20 else 100) * MIB}, 40)
    (spike,) = analyze(write(writer, "job.flood", host))["findings"]
    assert (spike["kind"], spike["scope"]) == ("spike", "In[4]")
