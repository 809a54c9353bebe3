"""Every flag of the five tools that floodline replaces is offered, and has a test of its effect.

Such a test says so with `@pytest.mark.flags("track --rank")`, or "viz show last" for a parameter.
The marks are read from the files, so it does not matter which tests are being run.
"""

import ast
import functools
import importlib
import inspect
import re
from pathlib import Path

import pytest
import python_support  # noqa: F401  (it puts the built package on the path)
from support import floodline

WANDB = """--wandb --wandb-project --wandb-entity --wandb-mode --wandb-run-id --wandb-name
    --wandb-group --wandb-job-type --wandb-log-artifacts --wandb-log-attribution"""
MONITOR = "--device --duration --interval --output --format"

COMMANDS = {
    # Stormlog's gpumemprof
    "info": "--device --detailed",
    "monitor": MONITOR,
    "track": f"""{MONITOR} --watchdog --warning-threshold --critical-threshold
        --job-id --rank --local-rank --world-size
        --oom-flight-recorder --oom-dump-dir --oom-buffer-size --oom-max-dumps --oom-max-total-mb
        --telemetry-sink-dir --telemetry-flush-seconds --telemetry-rollover-mb
        --telemetry-retention-files --telemetry-retention-total-mb {WANDB}""",
    "analyze": "--output --format --visualization --plot-dir --session-id",
    "diagnose": f"""--output --device --duration --interval
        --native-history --native-history-max-entries {WANDB}""",
    # MOOSE's memory_logger.py
    "memory-logger": """--run --outfile --repeat-rate --sample-delay --pstack --debugger --stdout
        --read --separate --plot --legend --rotate-text --trim-text --move-text --darkmode
        --no-color --pbs --pbs-delay --call-back-host""",
    # pynvtx.py
    "trace": "--depth --debug --verbose",
}
REFUSED = ["--call-back-host"]  # with the reason; the help does not offer it

# Functions, and the parameters that are their flags.
FUNCTIONS = {
    # gpufl.viz
    "viz": {
        "init": "",
        "get_data": "",
        "read_events": "",
        "read_df": "",
        "show": "last filters",
        "compare": "group_by metric filters",
        "plot_combined_timeline": "title",
        "plot_kernel_timeline": "",
        "plot_scope_timeline": "",
        "plot_host_timeline": "",
        "plot_memory_timeline": "",
        "plot_utilization_timeline": "",
    },
    # The stage profiler
    "profiler": {
        "Profiler": "max_entries enabled",
        "get_instance": "",
        "profile": "stage metadata",
        "profile_context": "stage metadata",
        "record": "function_name stage duration metadata",
        "start_operation": "function_name stage metadata",
        "end_operation": "call_id",
        "get_metrics": "",
        "get_latency_breakdown": "",
        "get_stage_stats": "stage",
        "reset": "",
    },
}


@functools.cache
def marked():
    names = set()
    for path in Path(__file__).parent.glob("test_*.py"):
        if "mark.flags(" not in (source := path.read_text()):
            continue
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "flags":
                names |= {word.value for word in node.args if isinstance(word, ast.Constant)}
    return names


def flags_of(owner):
    if owner in COMMANDS:
        return COMMANDS[owner].split()
    return [
        f"{function} {parameter}".strip()
        for function, parameters in FUNCTIONS[owner].items()
        for parameter in ["", *parameters.split()]
    ]


@pytest.mark.parametrize("owner", [*COMMANDS, *FUNCTIONS])
def test_each_flag_has_a_test_of_its_effect(owner):
    assert [flag for flag in flags_of(owner) if f"{owner} {flag}" not in marked()] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_each_flag_is_in_the_help(command):
    listed = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", floodline(command, "--help").stdout, re.M)
    assert [flag for flag in flags_of(command) if flag not in [*listed, *REFUSED]] == []


@pytest.mark.parametrize(("owner", "module"), [("viz", "floodline.viz"), ("profiler", "floodline")])
def test_each_function_has_its_parameters(owner, module):
    module = importlib.import_module(module)
    for name, parameters in FUNCTIONS[owner].items():
        function = getattr(module, name, None) or getattr(module.Profiler, name)
        assert set(parameters.split()) <= set(inspect.signature(function).parameters), name
