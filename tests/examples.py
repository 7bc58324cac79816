"""Reads the examples out of a Markdown page, and runs commands as a terminal would."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_BLOCK = re.compile(r"^```(console|python|sql)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_STYLE = re.compile(r"\x1b\[[0-9;]*m")


def blocks(page):
    return _BLOCK.findall(page.read_text())


def commands(block):
    """Each command with the output shown under it."""
    return [part.partition("\n")[::2] for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]


def on_terminal(command, **variables):
    """The exit status and all that was shown."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TERM": "xterm-256color", "COLUMNS": "200"} | variables
    reader, writer = pty.openpty()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer, env=environment) as process:
        os.close(writer)
        shown = b""
        with open(reader, "rb", buffering=0) as terminal, suppress(OSError):
            while piece := terminal.read(65536):
                shown += piece
    return process.returncode, shown.decode().replace("\r\n", "\n")


def transcript(command):
    """What a page shows for a command: no styles, no progress bar, and "..." for the working folder."""
    status, shown = on_terminal(["sh", "-c", command], TERM="dumb", COLUMNS="110", LINES="50")
    assert status == 0, shown
    return _STYLE.sub("", shown).replace(str(Path.cwd()), "...")
