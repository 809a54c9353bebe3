"""Shell completion, by pressing Tab in the real shells."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest
from support import FLOODLINE, TIMEOUT, floodline, succeed

# Each loads the script, and makes Ctrl-T print the line between < and > and then empty it.
SHELLS = {
    "bash": (
        ["--norc"],
        """source /usr/share/bash-completion/bash_completion
        eval "$(floodline completion bash)"
        bind -x '"\\C-t": printf "\\74%s\\76" "$READLINE_LINE"; READLINE_LINE='""",
    ),
    "zsh": (
        ["-f"],
        """autoload compinit; compinit -D -u; eval "$(floodline completion zsh)"
        show() { printf '\\74%s\\76' "$BUFFER"; BUFFER=; }; zle -N show; bindkey '^T' show""",
    ),
    "fish": (
        ["--no-config"],
        """floodline completion fish | source; set fish_autosuggestion_enabled 0
        bind \\ct 'printf "\\74%s\\76" (commandline); commandline ""'""",
    ),
}
LINES = [
    ("ana", "analyze"),
    ("--vers", "--version"),
    ("help memo", "help memory-logger"),
    ("completion z", "completion zsh"),
    ("analyze my", "analyze my\\ job.flood/"),
    ("analyze my\\ job.flood --js", "analyze my\\ job.flood --json"),
    ("export --format pe", "export --format perfetto"),
    ("export --format=pe", "export --format=perfetto"),
    ("memory-logger --legend lower\\ r", "memory-logger --legend lower\\ right"),
    ("run -o m", "run -o my\\ job.flood/"),
    ("run --interval=1s --max-size 1G --qu", "run --interval=1s --max-size 1G --quiet"),
    ("run --interval m", "run --interval m"),
    ("run -q floodli", "run -q floodline"),
    ("run -- floodli", "run -- floodline"),
    ("run -o x cat mod", "run -o x cat model.py"),
    ("run -q -- floodline ana", "run -q -- floodline analyze"),
    ("run ./job --qu", "run ./job --qu"),
    ("run -- ./job --qu", "run -- ./job --qu"),
    ("trace --depth 2 mod", "trace --depth 2 model.py"),
    ("batc", "batc"),
]


def read_shown(terminal):
    output = b""
    while not (shown := re.search(rb"<([^<>]*)>", output)):
        assert select.select([terminal], [], [], TIMEOUT)[0], output
        output += os.read(terminal, 4096)
    return shown[1].decode().rstrip()


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    Path("my job.flood").mkdir()
    Path("model.py").touch()
    Path("bin").mkdir()
    Path("bin/floodline").symlink_to(FLOODLINE)
    options, setup = SHELLS[shell]
    Path("setup").write_text(setup)
    env = {"PATH": f"{Path.cwd()}/bin:{os.defpath}", "HOME": Path.cwd(), "TERM": "vt100"}
    terminal, other_end = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], other_end)
    argv = ["setsid", "--ctty", shutil.which(shell), *options, "-i"]
    with subprocess.Popen(argv, env=env, **streams) as process:
        try:
            # So that keys may be typed before the shell reads them.
            os.write(terminal, b"source setup; stty -icanon -echo; printf '\\74\\76'\n")
            read_shown(terminal)
            results = []
            for typed, _ in LINES:
                os.write(terminal, f"floodline {typed}\t\x14".encode())
                results.append((typed, read_shown(terminal).removeprefix("floodline ")))
        finally:
            process.kill()
            os.close(terminal)
            os.close(other_end)
    assert [result for result in results if result not in LINES] == []


def test_every_export_format_is_offered():
    formats = floodline("export").stderr.splitlines()[0].partition("the formats are: ")[2]
    script = succeed([FLOODLINE, "completion", "bash"])
    assert f"'export --format') offer=words words=({formats.replace(',', '')})" in script


def test_unknown_shell_is_refused():
    result = floodline("completion", "tcsh")
    assert (result.returncode, result.stdout) == (2, "")
    assert "bash, zsh or fish" in result.stderr
