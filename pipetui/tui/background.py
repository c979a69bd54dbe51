"""Slow work off the interface's thread."""

import threading
from collections.abc import Callable
from typing import TypeVar

from textual.message_pump import MessagePump

from pipetui.base.errors import InputError

Result = TypeVar("Result")


def _reraise(error: Exception) -> None:
    raise error


def attempt(work: Callable[[], Result]) -> Result | InputError:
    """The work's result or its InputError, for a background thread to hand back."""
    try:
        return work()
    except InputError as error:
        return error


def in_background(
    owner: MessagePump,
    work: Callable[[], Result],
    done: Callable[[Result], object],
    *,
    must_finish: bool = False,
) -> None:
    """Do `work` on a thread, and then call `done` on the interface's thread.

    Quitting abandons the work unless `must_finish` is set. Set it for a task, which stops when
    asked and has something to store on its way out.
    """

    def run() -> None:
        try:
            result = work()
        except Exception as error:
            owner.call_later(_reraise, error)
        else:
            owner.call_later(done, result)

    threading.Thread(target=run, daemon=not must_finish).start()


class Latest:
    """Runs one piece of work at a time, and delivers only the newest request's result."""

    def __init__(self, owner: MessagePump) -> None:
        self.is_busy = False
        self._owner = owner
        self._waiting: Callable[[], None] | None = None
        self._requests = 0

    def submit(self, work: Callable[[], Result], done: Callable[[Result], object]) -> None:
        self._requests += 1
        number = self._requests

        def finish(result: Result) -> None:
            self.is_busy = False
            if number == self._requests:
                done(result)
            self._start()

        self._waiting = lambda: in_background(self._owner, work, finish)
        self._start()

    def cancel(self) -> None:
        self._requests += 1
        self._waiting = None

    def _start(self) -> None:
        if not self.is_busy and (begin := self._waiting):
            self.is_busy, self._waiting = True, None
            begin()
