"""Scopes reach an NVTX tool, for which tests/nvtx/tool.c stands in."""

import os
import shutil
import textwrap
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from nvtx_support import LIBRARY, VARIABLE, build, build_library
from support import FLOODLINE, PACKAGE_PATH, analyze, python, run, succeed

RECORDED = [FLOODLINE, "run", "-o", "job.flood", "--"]
with_and_without_recorder = pytest.mark.parametrize(
    "launcher", [[], RECORDED], ids=["alone", "recorded"]
)


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    """The environment of a job under the tool."""
    path = build_library("tool.c", tmp_path_factory.mktemp("nvtx") / "tool.so")
    return os.environ | {VARIABLE: str(path), "TOOL_LOG": "log", "PYTHONPATH": str(PACKAGE_PATH)}


@pytest.fixture(scope="module")
def scopes(tmp_path_factory):
    folder = LIBRARY.parent
    output = tmp_path_factory.mktemp("nvtx") / "scopes"
    return build("scopes.c", output, folder / "libfloodline.so.0", f"-Wl,-rpath,{folder}")


def seen_by_tool():
    """Counts of the tool's ranges and marks, a pushed one as "outer/inner". All must have ended."""
    seen, stacks, started = Counter(), defaultdict(list), {}
    for line in Path("log").read_text().splitlines():
        pid, tid, call, domain, number, text = line.split(" ", 5)
        stack = stacks[pid, tid]
        assert domain == "floodline" or call == "init"
        if call == "push":
            stack.append(text)
        elif call == "pop":
            assert stack, f"a pop without a push on thread {tid}"
            seen["/".join(stack)] += 1
            stack.pop()
        elif call == "start":
            started[pid, number] = text
        elif call == "end":
            seen[started.pop((pid, number))] += 1
        else:
            seen[f"{call} {text}".strip()] += 1
    assert not started and not any(stacks.values())
    return seen


def by_last_name(seen):
    names = Counter()
    for path, count in seen.items():
        names[path.rpartition("/")[2]] += count
    return names


def recorded_counts():
    return {scope["name"]: scope["count"] for scope in analyze("job.flood")["scopes"]}


@with_and_without_recorder
def test_c_scopes_reach_the_tool(tool, scopes, launcher):
    succeed([*launcher, scopes], env=tool)
    assert seen_by_tool() == {
        "init": 1,
        "step": 5,
        "step/solve": 5,
        "around the fork": 1,
        "around the fork/step": 1,
        "around the fork/step/solve": 1,
        "mark converged": 6,
    }
    if launcher:
        assert recorded_counts() == {"step": 6, "solve": 6, "around the fork": 1}


@with_and_without_recorder
def test_python_scopes_reach_the_tool(tool, launcher):
    job = """
        import contextlib, floodline

        @floodline.scope("décor")
        def fail():
            raise ValueError

        with floodline.scope("outer"), contextlib.suppress(ValueError):
            floodline.mark("here")
            fail()
        with floodline.Profiler().profile_context("stage"):
            pass
    """
    succeed([*launcher, *python(job)], env=tool)
    assert seen_by_tool() == {
        "init": 1,
        "outer": 1,
        "outer/décor": 1,
        "<module>": 1,
        "mark here": 1,
    }


@with_and_without_recorder
def test_scopes_that_interleave_stay_balanced(tool, launcher):
    job = """
        import asyncio, threading, floodline

        async def task(name):
            with floodline.scope(name):
                await asyncio.sleep(0)

        async def main():
            await asyncio.gather(task("a"), task("b"))

        def generator():
            with floodline.scope("moved"):
                yield

        asyncio.run(main())
        suspended = generator()
        next(suspended)
        thread = threading.Thread(target=list, args=[suspended])
        thread.start(), thread.join()
        with floodline.scope("last"):
            pass
    """
    succeed([*launcher, *python(job)], env=tool)
    seen = seen_by_tool()
    assert set(by_last_name(seen)) == {"init", "a", "b", "moved", "last"}
    assert seen["last"] == 1


def test_traced_calls_reach_the_tool(tool):
    script = """
        import threading

        def leaf():
            pass

        def numbers():
            yield leaf()

        def branch():
            list(numbers())
            leaf()

        branch()
        thread = threading.Thread(target=branch)
        thread.start(), thread.join()
        raise SystemExit
    """
    Path("script.py").write_text(textwrap.dedent(script))
    succeed([FLOODLINE, "trace", "-o", "job.flood", "script.py"], env=tool)
    seen = seen_by_tool()
    assert sum(n for path, n in seen.items() if path.endswith("branch/leaf")) == 2
    assert by_last_name(seen)["leaf"] == recorded_counts()["leaf"] == 4


def test_the_users_tool_is_left_in_place(tool):
    assert succeed([*RECORDED, "printenv", VARIABLE], env=tool) == tool[VARIABLE] + "\n"


@pytest.mark.parametrize("path", ["", "/no/such/tool.so", "/", "libm.so.6"])
def test_what_is_not_a_tool_is_passed_over_in_silence(scopes, path):
    result = run([scopes], env=os.environ | {VARIABLE: path})
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_tool_may_decline(tool, scopes):
    succeed([*RECORDED, scopes], env={k: v for k, v in tool.items() if k != "TOOL_LOG"})
    assert recorded_counts()["step"] == 6


def test_another_installations_library_is_not_a_tool(tool, scopes, tmp_path):
    """The double takes the library's name, to show whether it is loaded."""
    ours = shutil.copy(tool[VARIABLE], tmp_path / LIBRARY.name)
    (tmp_path / "link.so").symlink_to(ours)
    for path in (ours, tmp_path / "link.so"):
        succeed([scopes], env=tool | {VARIABLE: str(path)})
        assert not Path("log").exists()


def test_our_library_under_another_name_counts_nothing_twice(scopes, tmp_path):
    renamed = shutil.copy(LIBRARY, tmp_path / "renamed.so")
    succeed([*RECORDED, scopes], env=os.environ | {VARIABLE: str(renamed)})
    assert recorded_counts() == {"step": 6, "solve": 6, "around the fork": 1}
