"""Makes the W&B run. The arguments are floodline's command, the folder for the SDK's files, and a
temporary folder that floodline removes afterwards."""

from __future__ import annotations

import json
import logging
import os
import shlex
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import wandb

from . import contents
from .report import Report, known

CONNECTING_S = 20
SPARE_BYTES = 1 << 16
OFFLINE = ("offline", "dryrun")
# The SDK would describe this process and machine, which are not the job's.
SETTINGS: dict[str, Any] = {
    "console": "off",
    "disable_git": True,
    "save_code": False,
    "quiet": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


def say(text: str) -> None:
    plain = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    print(f"floodline: {plain}", file=sys.stderr, flush=True)


def run_options(report: Report, command: str, folder: str) -> dict[str, Any]:
    run_id = report.option("run-id")
    default_name = f"gpumemprof-{command}-{report.session[:8]}"
    options = {
        "project": report.option("project") or "stormlog",
        "entity": report.option("entity"),
        "mode": report.option("mode"),
        "id": run_id,
        "resume": run_id and "allow",
        "name": report.option("name") or default_name,
        "group": report.option("group") or report.job_id,
        "job_type": report.option("job-type") or f"gpumemprof-{command}",
        "dir": None if folder == "-" else os.path.abspath(folder),
    }
    return known(options)


def check_room(folder: str) -> None:
    """The SDK does not tell when its log was cut short, so this tries to write more than that."""
    size = max((log.stat().st_size for log in Path(folder).glob("*.wandb")), default=0)
    with tempfile.TemporaryFile(dir=folder) as trial:
        trial.seek(size)
        trial.write(bytes(SPARE_BYTES))


def make_run(
    report: Report, options: dict[str, Any], connected: Callable[[], object] = lambda: None
) -> dict[str, Any]:
    settings = wandb.Settings(host=report.subject["host"] or "unknown", **SETTINGS)
    run = wandb.init(**options, settings=settings)
    connected()
    folder, offline = os.path.dirname(run.dir), run.offline
    url = None if offline or run.disabled else run.url
    made = {"mode": run.settings.mode, "folder": folder, "url": url}
    try:
        contents.log(run, report)
        run.finish()
        if offline:
            check_room(folder)
    except Exception as error:
        if not offline:
            raise
        shutil.rmtree(folder, ignore_errors=True)  # or `wandb sync` would send a part
        if isinstance(error, OSError) and error.strerror:
            sys.exit(f"cannot write the W&B run in '{os.path.dirname(folder)}': {error.strerror}")
        raise
    return made


def end_with_parent(lifeline: int) -> None:
    """Only the parent has the pipe's other end."""
    os.read(lifeline, 1)
    os._exit(1)


def make_run_in_time(report: Report, options: dict[str, Any]) -> dict[str, Any]:
    """The run, or the reason for its failure. The SDK tries again for days, from threads that
    cannot be stopped, so it gets a process of its own, which an alarm ends."""
    limit = report.given["timeout_s"]
    patience = min(limit, float(os.environ.get("WANDB_INIT_TIMEOUT") or CONNECTING_S))
    answers, answer = os.pipe()
    lifeline, held = os.pipe()

    def connected() -> None:
        os.write(answer, b" ")
        signal.setitimer(signal.ITIMER_REAL, limit)

    child = os.fork()
    if child == 0:
        try:
            os.close(held)
            threading.Thread(target=end_with_parent, args=[lifeline], daemon=True).start()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, patience)
            made = make_run(report, options, connected)
        except BaseException as error:
            made = {"failure": " ".join(str(error).split())[:500] or type(error).__name__}
        try:
            os.write(answer, json.dumps(made).encode())
        finally:
            os._exit(0)
    os.close(answer)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with open(answers, "rb") as pipe:
        text = pipe.read()
    if text.strip():
        return dict(json.loads(text))
    if status != -signal.SIGALRM:
        return {"failure": f"the SDK ended with status {status}"}
    if text:
        return {"failure": f"it was not done after {limit:g} s; --wandb-timeout allows longer"}
    return {"failure": f"the server did not answer within {patience:g} s"}


def prepare(folder: str) -> None:
    """The SDK would quietly use a temporary folder in place of one that it cannot write to."""
    try:
        os.makedirs(os.path.join(folder, "wandb"), exist_ok=True)
    except OSError as error:
        sys.exit(f"cannot write '{folder}': {error.strerror}")


def rescue(folder: str, scratch: str) -> str:
    """The SDK puts a run in the temporary folder if it cannot write to its default one."""
    if scratch and Path(folder).resolve().is_relative_to(Path(scratch).resolve()):
        return str(shutil.move(folder, Path(scratch).resolve().parent))
    return folder


def make_whole_run(report: Report, options: dict[str, Any], scratch: str) -> dict[str, Any]:
    """An offline run gets its place only once it is complete, or `wandb sync` would send a part."""
    home = Path(options.get("dir") or os.environ.get("WANDB_DIR") or ".").absolute() / "wandb"
    try:
        home.mkdir(parents=True, exist_ok=True)
        usable = bool(scratch) and os.access(home, os.W_OK)
    except OSError:
        usable = False
    if not usable:
        return make_run(report, options)  # the SDK finds another place
    made = make_run(report, options | {"dir": os.path.abspath(scratch)})
    kept = home / Path(made["folder"]).name
    try:
        with tempfile.TemporaryDirectory(prefix=".floodline-", dir=home) as draft:
            os.rename(shutil.move(made["folder"], draft), kept)
    except OSError as error:
        sys.exit(f"cannot write the W&B run in '{home}': {error.strerror or error}")
    return made | {"folder": str(kept)}


def main() -> None:
    command, folder, scratch = sys.argv[1:]
    logging.raiseExceptions = False  # or a full disk prints a traceback for each line of a log
    report = Report(*json.load(sys.stdin.buffer))
    options = run_options(report, command, folder)
    if "dir" in options:
        prepare(folder)
    if report.flag("log-attribution") and not report.given["attribution"]:
        say("this run has no allocator history to attribute; --native-history records it")
    if options.get("mode", os.environ.get("WANDB_MODE")) in OFFLINE:
        made = make_whole_run(report, options, scratch)
    else:
        made = make_run_in_time(report, options)
    if "failure" in made:
        say(f"warning: the upload to W&B failed: {made['failure']}")
        made = make_whole_run(report, options | {"mode": "offline"}, scratch)
    if made["mode"] in OFFLINE and "id" in options:
        say(f"if run {options['id']} exists, add to it by exporting online: a sync may replace it")
    if made["mode"] in OFFLINE:
        kept = rescue(made["folder"], scratch)
        say(f"the W&B run is on disk; send it with: wandb sync {shlex.quote(kept)}")
    elif made["url"]:
        say(f"sent to {made['url']}")
    else:
        say("W&B is disabled here, so nothing was sent; --wandb-mode overrides that")


if __name__ == "__main__":
    main()
