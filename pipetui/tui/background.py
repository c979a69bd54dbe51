"""Slow work off the interface's thread."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from textual.message_pump import MessagePump

Result = TypeVar("Result")


def _reraise(error: Exception) -> None:
    raise error


def in_background(
    owner: MessagePump,
    work: Callable[[], Result],
    done: Callable[[Result], object],
    *,
    finishes: bool = False,
) -> None:
    """Calls `done` on the interface's thread.

    Quitting abandons the work, unless it `finishes`: that is for work that `BaseTab.stop` ends, and
    that has something to store on its way out.
    """

    def run() -> None:
        try:
            result = work()
        except Exception as error:
            owner.call_later(_reraise, error)
        else:
            owner.call_later(done, result)

    threading.Thread(target=run, daemon=not finishes).start()


class Latest:
    """One piece of work at a time. A newer request replaces any that waits, and any result."""

    def __init__(self, owner: MessagePump) -> None:
        self.is_busy = False
        self._owner = owner
        self._wanted: tuple[Callable[[], Any], Callable[[Any], object]] | None = None

    def submit(self, work: Callable[[], Result], done: Callable[[Result], object]) -> None:
        self._wanted = work, done
        self._start()

    def cancel(self) -> None:
        self._wanted = None

    def _start(self) -> None:
        if self.is_busy or (request := self._wanted) is None:
            return

        def finish(result: object) -> None:
            self.is_busy = False
            if self._wanted is request:
                self._wanted = None
                request[1](result)
            self._start()

        self.is_busy = True
        in_background(self._owner, request[0], finish)
