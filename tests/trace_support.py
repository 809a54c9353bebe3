"""Traces a script under the stand-in for Nsight, whose log gives the order of the calls."""

import os
import sys
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import CompletedProcess

import nvtx_support
from support import PYTHONS, analyze, floodline

MONITORING = {name: path for name, path in PYTHONS.items() if int(name.split(".")[1]) >= 12}
PROFILE_HOOK = {name: path for name, path in PYTHONS.items() if name not in MONITORING}


def write(name, source):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source).lstrip("\n"))
    return path


def nest(events):
    """Turns names, and None for each pop, into text like "a(b c(d))". They must balance."""
    stack = [[]]
    for name in events:
        if name is not None:
            stack[-1].append(name)
            stack.append([])
            continue
        assert len(stack) > 1, "a pop without a push"
        if inner := stack.pop():
            stack[-1][-1] += f"({' '.join(inner)})"
    assert len(stack) == 1, f"still open: {[names[-1] for names in stack[:-1]]}"
    return " ".join(stack[0])


@dataclass
class Trace:
    result: CompletedProcess
    events: dict  # by (pid, tid), in order of appearance
    recording: Path

    @property
    def threads(self):
        return [nest(events) for events in self.events.values()]

    @property
    def calls(self):
        """Those directly under the script's top level, with their own."""
        top = nest(next(iter(self.events.values())))
        assert top.startswith("<module>("), top
        depth = 0
        for index, character in enumerate(top):
            depth += {"(": 1, ")": -1}.get(character, 0)
            if character == ")" and not depth:
                return top[len("<module>(") : index]

    @cached_property
    def report(self):
        return analyze(self.recording)

    @property
    def scopes(self):
        return {scope["name"]: scope for scope in self.report["scopes"]}

    @property
    def counts(self):
        return {name: scope["count"] for name, scope in self.scopes.items()}


class Tracer:
    def __init__(self, folder):
        self.tool = nvtx_support.build_library("tool.c", folder / "libtool.so.1")
        self.runs = 0

    def command(self, verb, *words, status=0, tool=True, env=None):
        self.runs += 1
        log, recording = Path(f"{self.runs}.log").resolve(), Path(f"{self.runs}.flood")
        log.touch()
        env = os.environ | (env or {})
        if tool:
            env |= {nvtx_support.VARIABLE: str(self.tool), "TOOL_LOG": str(log)}
        result = floodline(verb, "-q", "-o", recording, *words, env=env)
        assert result.returncode == status, result.stderr
        events = {}
        for line in log.read_text().splitlines():
            pid, tid, call, _, _, text = line.split(" ", 5)
            if call in ("push", "pop"):
                events.setdefault((pid, tid), []).append(text if call == "push" else None)
        return Trace(result, events, recording)

    def __call__(self, source, *options, interpreter=sys.executable, arguments=(), **more):
        script = write("script.py", source)
        return self.command("trace", "--python", interpreter, *options, script, *arguments, **more)
