"""A job under `floodline run` has the same terminal as bare."""

import contextlib
import fcntl
import os
import random
import select
import shlex
import signal
import subprocess
import termios
import tty
from pathlib import Path

import pytest
from support import FLOODLINE, analyze, descendants, floodline, python, wait_until


def wrapped(argv):
    return [str(FLOODLINE), "run", "--quiet", "-o", "job.flood", "--", *argv]


class Terminal:
    """A pseudo-terminal of 30 by 100 that controls one command."""

    def __init__(self, argv, raw=False):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.master, (30, 100))
        if raw:
            tty.setraw(self.slave)
        self.first_modes = self.modes()
        self.unread = b""
        self.process = subprocess.Popen(
            argv,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=os.environ | {"TERM": "xterm", "PS1": "prompt> ", "HISTFILE": ""},
            start_new_session=True,
            preexec_fn=self.take_control,
        )

    @staticmethod
    def take_control():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for number in (signal.SIGINT, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)

    def modes(self):
        return termios.tcgetattr(self.slave)

    def type(self, text):
        os.write(self.master, text.encode())

    def read(self):
        while select.select([self.master], [], [], 0.01)[0]:
            self.unread += os.read(self.master, 65536)
        return self.unread

    def expect(self, text):
        """Returns what was shown before `text`."""
        wait_until(lambda: text.encode() in self.read())
        before, _, self.unread = self.unread.partition(text.encode())
        return before

    def finish(self):
        """Returns the exit status and the rest of the screen's bytes."""
        wait_until(lambda: (self.read(), self.process.poll())[1] is not None)
        return self.process.returncode, self.read()

    def close(self):
        if self.process.poll() is None:
            for pid in [*descendants(self.process.pid), self.process.pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)


@pytest.fixture
def terminal():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            contextlib.closing(Terminal(*args, **options))
        )


def test_isatty_size_and_modes(terminal):
    job = python("""
        import os, termios
        for fd in range(3):
            print(os.isatty(fd), os.get_terminal_size(fd), termios.tcgetattr(fd))
        print("foreground:", os.tcgetpgrp(0) == os.getpgrp())
    """)
    assert terminal(wrapped(job)).finish() == terminal(job).finish()
    assert "foreground: True" in floodline("analyze", "job.flood").stdout


@pytest.mark.parametrize("raw", [False, True])
def test_bytes_are_identical(terminal, raw):
    alphabet = b"\r\n\r\n\ta\0\x1b\xff"
    Path("data").write_bytes(bytes(random.Random(2).choices(alphabet, k=300000)))
    job = ["cat", "data"]
    assert terminal(wrapped(job), raw=raw).finish() == terminal(job, raw=raw).finish()


def test_resize(terminal):
    job = python("""
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGWINCH})
        print("ready")
        while signal.sigwait({signal.SIGWINCH}):
            print(tuple(os.get_terminal_size(1)))
    """)
    screen = terminal(wrapped(job))
    screen.expect("ready")
    for rows in (40, 50, 60):
        termios.tcsetwinsize(screen.master, (rows, 132))
        screen.expect(f"(132, {rows})")


def test_ctrl_c_arrives_once(terminal):
    job = python("""
        import signal
        wanted = {signal.SIGINT, signal.SIGTERM}
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
        print("ready")
        while signal.sigwait(wanted) == signal.SIGINT:
            print("interrupted")
    """)
    screen = terminal(wrapped(job))
    screen.expect("ready")
    screen.type("\x03")
    screen.expect("interrupted\r\n")
    screen.process.terminate()
    assert screen.finish() == (0, b"")


def test_ctrl_z_and_fg_in_bash(terminal):
    Path("job").write_text('echo started; while read line; do echo "got $line"; done')
    screen = terminal(["bash", "--norc", "-i"])
    screen.expect("prompt> ")
    screen.type(shlex.join(wrapped(["sh", "job"])) + "\n")
    screen.expect("started")
    for word in ("one", "two"):
        screen.type("\x1a")
        screen.expect("Stopped")
        screen.expect("prompt> ")
        screen.type("fg\n")
        screen.expect("sh job\r\n")
        screen.type(word + "\n")
        screen.expect("got " + word)
    screen.type("\x03")
    screen.expect("prompt> ")
    screen.type("echo status $?\n")
    screen.expect("status 130")


def test_curses_gets_single_keys_and_restores_the_modes(terminal):
    job = python("""
        import curses
        def main(window):
            window.addstr("press")
            return window.getkey(), window.getmaxyx()
        print("result", *curses.wrapper(main))
    """)
    screen = terminal(wrapped(job))
    screen.expect("press")
    assert not screen.modes()[tty.LFLAG] & (termios.ICANON | termios.ECHO)
    screen.type("k")
    screen.expect("result k (30, 100)\r\n")
    assert screen.finish()[0] == 0
    assert screen.modes() == screen.first_modes


def test_modes_set_on_stdin_show_on_stdout(terminal):
    job = python("""
        import termios, time, tty
        tty.setraw(0)
        while termios.tcgetattr(1) != termios.tcgetattr(0):
            time.sleep(0.01)
        print("raw")
    """)
    assert terminal(wrapped(job)).finish() == (0, b"raw\n")


def test_pdb(terminal):
    screen = terminal(wrapped(python("value = 6\nbreakpoint()\nprint('left with', value)")))
    screen.expect("(Pdb) ")
    screen.type("value *= 7\n")
    screen.expect("(Pdb) ")
    screen.type("continue\n")
    screen.expect("left with 42")
    assert screen.finish()[0] == 0


def test_tqdm_is_drawn_as_bare_and_stored_as_its_last_state(terminal):
    job = python("""
        from tqdm import trange
        for _ in trange(20, mininterval=0, miniters=1, bar_format="{bar} {n}", disable=None):
            pass
    """)
    _, screen = terminal(wrapped(job)).finish()
    assert screen == terminal(job).finish()[1] and screen.count(b"\r") > 20
    (line,) = analyze("job.flood")["last_output"]
    assert len(line["text"]) == 99 and line["text"].endswith(" 20")


def test_hangup_reaches_the_job(terminal):
    screen = terminal(wrapped(["sh", "-c", "echo ready; exec sleep 60"]))
    screen.expect("ready")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), screen.master)
    assert screen.process.wait(30) == -signal.SIGHUP
