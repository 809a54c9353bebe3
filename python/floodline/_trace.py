"""Makes every Python call a scope. `install` runs at start-up, so this imports only built-ins.

FLOODLINE_TRACE holds settings divided by commas: `on`, `depth=N`, `least=NANOSECONDS`, `debug`,
`verbose`, and any number of `include=GLOB` and `exclude=GLOB`. src/cli/trace_options.c writes it.
"""

import _thread
import atexit
import os
import sys

from . import _native

UNLIMITED = 2**31 - 1
# The others are meant for debuggers, coverage, profilers and optimizers.
FREE_TOOL_IDS = (4, 3)
LISTENERS = {1: "the recorder", 2: "an NVTX tool"}  # fl_listener


def say(line: str) -> None:
    # Not sys.stderr, which may be missing or the job's own.
    try:  # noqa: SIM105
        os.write(2, os.fsencode(line + "\n"))
    except OSError:
        pass


def parse(text: str) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for setting in text.split(","):
        name, _, value = setting.partition("=")
        settings.setdefault(name, []).append(value)
    return settings


def hook_calls() -> str:
    """Returns the name of the hook."""
    monitoring = getattr(sys, "monitoring", None)
    if monitoring is None:
        original = _thread.start_new_thread
        starter = _native.trace_by_profile(original)
        vars(_thread)["start_new_thread"] = starter
        threading = sys.modules.get("threading")
        if getattr(threading, "_start_new_thread", None) is original:
            vars(threading)["_start_new_thread"] = starter
        return "the profile hook"

    tool = next((tool for tool in FREE_TOOL_IDS if monitoring.get_tool(tool) is None), None)
    if tool is None:
        raise RuntimeError("other tools hold sys.monitoring's free ids")
    monitoring.use_tool_id(tool, "floodline")
    on_entry, on_return, on_throw, on_unwinding = _native.trace_callbacks(monitoring.DISABLE)
    events = monitoring.events
    callbacks = {
        events.PY_START: on_entry,
        events.PY_RESUME: on_entry,
        events.PY_THROW: on_throw,
        events.PY_RETURN: on_return,
        events.PY_YIELD: on_return,
        events.PY_UNWIND: on_unwinding,
    }
    for event, callback in callbacks.items():
        monitoring.register_callback(tool, event, callback)
    monitoring.set_events(tool, sum(callbacks))
    return f"sys.monitoring (tool {tool})"


def start(settings: dict[str, list[str]], minor: int) -> None:
    listeners = _native.trace_start(
        minor,
        os.path.join(os.path.dirname(__file__), ""),
        min(int(settings.get("depth", [UNLIMITED])[-1]), UNLIMITED),
        int(settings.get("least", [0])[-1]),
        [os.fsencode(glob) for glob in settings.get("include", [])],
        [os.fsencode(glob) for glob in settings.get("exclude", [])],
        "debug" in settings and "verbose" not in settings,
    )
    if listeners is None:
        return
    # Registered before the job's handlers, so it runs after them.
    atexit.register(_native.trace_stop)
    hook = hook_calls()
    if "debug" in settings or "verbose" in settings:
        audience = " and ".join(name for bit, name in LISTENERS.items() if listeners & bit)
        say(f"INFO:floodline:loaded {_native.__file__} into {sys.executable}, pid {os.getpid()}")
        say(f"INFO:floodline:tracing with {hook} for {audience or 'nobody'}")


def install(minor: int = sys.version_info[1]) -> None:
    """Tracing begins when the main program does."""
    try:
        start(parse(os.environ.get("FLOODLINE_TRACE", "")), minor)
    except (RuntimeError, ValueError, OverflowError) as error:
        say(f"floodline: the calls of pid {os.getpid()} are not traced: {error}")
