"""start and stop: records this process through a `floodline attach` of its own."""

from __future__ import annotations

import atexit
import contextlib
import os
import select
import socket
import subprocess
import tempfile
import threading
from typing import IO

from . import _allocator, _cells, _native
from ._program import MISSING, find_program

PROBE_VARIABLE, RECORDING_VARIABLE = "FLOODLINE_PROBE", "FLOODLINE_RECORDING"
PATIENCE_S = 60
_TRAIT_PYTHON = 1  # as in src/recording/ring.h


class _Recorder:
    def __init__(self, output: str | None) -> None:
        self._resources = contextlib.ExitStack()
        try:
            self._link, theirs = socket.socketpair()
            self._resources.callback(self._link.close)
            with theirs:
                self._complaints: IO[bytes] = self._resources.enter_context(
                    tempfile.TemporaryFile()  # noqa: SIM115
                )
                self._launch(output, theirs.fileno())
            self._link.settimeout(PATIENCE_S)
            self.setting, self.path = self._greeting()
        except BaseException:
            self.release()
            raise

    def _launch(self, output: str | None, link: int) -> None:
        program = find_program()
        if program is None:
            raise RuntimeError(f"cannot start recording: {MISSING}")
        command = [str(program), "attach", "--quiet", "--no-warnings", "--setting-fd", str(link)]
        command += [] if output is None else ["-o", output]
        # The shell leaves at once, so the recorder is no child for the program to wait for.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "floodline", *command, str(os.getpid())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._complaints,
            pass_fds=[link],
            start_new_session=True,
            check=False,
        )

    def _receive(self, doing: str) -> bytes:
        try:
            return self._link.recv(1 << 16)
        except socket.timeout:
            raise TimeoutError(f"the recorder did not {doing} within {PATIENCE_S} s") from None

    def _greeting(self) -> tuple[str, str]:
        text = b""
        while text.count(b"\n") < 2 or not text.endswith(b"\n"):
            more = self._receive("start")
            if not more:
                raise RuntimeError(f"cannot start recording: {self._complaint()}")
            text += more
        setting, _, path = os.fsdecode(text[:-1]).partition("\n")
        return setting, path

    def _complaint(self) -> str:
        self._complaints.seek(0)
        text = self._complaints.read().decode(errors="replace").strip()
        return text.removeprefix("floodline: ") or "the recorder ended without a word"

    def has_ended(self) -> bool:
        poller = select.poll()
        poller.register(self._link, select.POLLIN)
        return bool(poller.poll(0))

    def finish(self) -> None:
        try:
            if self.has_ended():
                raise RuntimeError(f"the recording {self.path} ended early: {self._complaint()}")
            self._link.shutdown(socket.SHUT_WR)
            while self._receive(f"finish {self.path}"):
                pass
        finally:
            self.release()

    def release(self) -> None:
        self._resources.close()


_lock = threading.RLock()
_recorder: _Recorder | None = None
_last_path: str | None = None


def _inherited_path() -> str | None:
    """Of the recording that `floodline run`, or a parent's start(), is making of this process."""
    path = os.environ.get(RECORDING_VARIABLE)
    if path:
        _native.announce(_TRAIT_PYTHON)  # which finds out if the recorder is still there
    return path if path and _native.recorded() else None


def _disconnect() -> None:
    _native.connect(None)
    for name in (PROBE_VARIABLE, RECORDING_VARIABLE):
        os.environ.pop(name, None)


def start(output: str | os.PathLike[str] | None) -> str:
    global _recorder, _last_path
    wanted = None if output is None else os.fsdecode(output)
    if wanted == "":
        raise ValueError("output must be the path of a folder, not empty")
    with _lock:
        if _recorder and _recorder.has_ended():
            _recorder.release()
            _recorder = None
            _disconnect()
        if _recorder:
            if wanted and os.path.realpath(wanted) != os.path.realpath(_recorder.path):
                raise RuntimeError(f"already recording into {_recorder.path}; call stop() first")
            return _recorder.path
        if inherited := _inherited_path():
            return inherited
        _recorder = _Recorder(wanted and os.path.abspath(wanted))
        _last_path = _recorder.path
        os.environ.update({PROBE_VARIABLE: _recorder.setting, RECORDING_VARIABLE: _last_path})
        _native.connect(_recorder.setting)
        _native.announce(_TRAIT_PYTHON)
        with contextlib.suppress(Exception):
            _allocator.install()
        with contextlib.suppress(Exception):
            _cells.watch_running_shell()
        return _last_path


def stop() -> str | None:
    global _recorder
    with _lock:
        if not _recorder:
            return _inherited_path() or _last_path
        recorder, _recorder = _recorder, None
        try:
            recorder.finish()
        finally:
            _disconnect()
        return recorder.path


@atexit.register
def _stop_quietly() -> None:
    with contextlib.suppress(RuntimeError, OSError):
        stop()


def _leave_to_parent() -> None:
    global _lock, _recorder
    if _recorder:
        _recorder.release()
    _lock, _recorder = threading.RLock(), None


os.register_at_fork(after_in_child=_leave_to_parent)
