"""Timing what reaches a terminal, without spending a core on emulating its screen."""

import select
import time

from tests.terminal.driver import Terminal


class TimedTerminal(Terminal):
    def wait_for(self, words, seconds=60):
        """Returns the moment at which the words were written."""
        tail, deadline = "", time.monotonic() + seconds
        while words not in tail:
            tail = tail[-200:] + self.child.read_nonblocking(1 << 16, deadline - time.monotonic())
        return time.monotonic()

    def seconds_from(self, key, words):
        self.drain(0.05)
        pressed = time.monotonic()
        self.press(key)
        return self.wait_for(words) - pressed

    def drain(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if select.select([self.child.child_fd], [], [], 0.02)[0]:
                self.child.read_nonblocking(1 << 16, 1)
