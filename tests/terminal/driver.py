"""A real program in a real pseudo-terminal, with an emulated screen to read."""

import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import pexpect
import psutil
import pyte

from tests.support import is_running, wait_until

PIPETUI = Path(sys.executable).with_name("pipetui")
KEYS = {
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "shift+right": "\x1b[1;2C",
    "shift+left": "\x1b[1;2D",
    "end": "\x1b[F",
    "enter": "\r",
    "tab": "\t",
    "space": " ",
    "escape": "\x1b[27u",
    "f1": "\x1bOP",
    "f2": "\x1bOQ",
    "f3": "\x1bOR",
    "f4": "\x1bOS",
    "f5": "\x1b[15~",
    "f6": "\x1b[17~",
    "f7": "\x1b[18~",
}
# Keyboard-protocol and mode queries, which pyte would print.
_UNKNOWN = re.compile(r"\x1b\[[<>=][0-9;]*u|\x1b\[\?[0-9]+\$p")


class Terminal:
    def __init__(self, *arguments, size=(120, 36), program=PIPETUI, cwd=None, **environment):
        self.screen = pyte.Screen(*size)
        self.output = ""
        self._stream = pyte.Stream(self.screen)
        self._descendants = set()
        env = {
            key: value
            for key, value in os.environ.items()
            if key not in ("NO_COLOR", "COLUMNS", "LINES")
        }
        self.child = pexpect.spawn(
            str(program),
            [str(argument) for argument in arguments],
            env={**env, "TERM": "xterm-256color", "COLORTERM": "truecolor", **environment},
            cwd=cwd,
            dimensions=size[::-1],
            encoding="utf-8",
            codec_errors="replace",  # a signal may stop a program in the middle of a character
        )
        self.child.delaybeforesend = None

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.child.close(force=True)

    @property
    def text(self):
        return "\n".join(self.screen.display)

    @property
    def is_restored(self):
        """Whether the program left the alternate screen, and gave the cursor back."""
        last = self.output.rfind
        return last("\x1b[?1049l") > last("\x1b[?1049h") and last("\x1b[?25h") > last("\x1b[?25l")

    def read(self, seconds=0.05):
        """Takes in output for that long. False once the program has closed the terminal."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            try:
                data = self.child.read_nonblocking(1 << 16, left)
            except pexpect.TIMEOUT:
                break
            except pexpect.EOF:
                return False
            self._emulate(data)
        return True

    def read_until_quiet(self, seconds):
        """Emulates only afterwards: that would take a core from a run that is being timed."""
        chunks = []
        with suppress(pexpect.TIMEOUT):
            while True:
                chunks.append(self.child.read_nonblocking(1 << 16, seconds))
        self._emulate("".join(chunks))

    def _emulate(self, data):
        self.output += data
        self._stream.feed(_UNKNOWN.sub("", data))

    def expect(self, pattern, seconds=120):
        deadline = time.monotonic() + seconds
        while True:
            is_open = self.read()
            if match := re.search(pattern, self.text):
                return match
            assert is_open and time.monotonic() < deadline, f"no {pattern!r} in:\n{self.text}"

    def press(self, *keys):
        """Names from KEYS, "^r" for Ctrl+R, or else text to type."""
        for key in keys:
            self.child.send(chr(ord(key[1]) & 31) if key[0] == "^" else KEYS.get(key, key))

    def resize(self, width, height):
        self.screen.resize(height, width)
        self.child.setwinsize(height, width)

    def descendants(self):
        found = psutil.Process(self.child.pid).children(recursive=True)
        self._descendants |= {process.pid for process in found}
        return found

    def finish(self):
        """Waits for the program, and for every descendant seen, to end. Returns its exit code."""
        wait_until(lambda: not self.read() or not self.child.isalive())
        self.read()
        wait_until(lambda: not self.child.isalive())
        wait_until(lambda: not any(map(is_running, self._descendants)))
        return self.child.exitstatus
