"""How much work a search may do, and for how long."""

import math
import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import NoReturn

# Budgets count tasks handled, not seconds, so that a loaded machine gets the same answer.
HEURISTIC_WORK = 700_000
SPLIT_WORK = 100_000
WORK_PER_TURN = 2_000


def spend(steps: Iterator[int], budget: int) -> Generator[None, None, int]:
    """Takes steps until they end or the budget does. Returns the work done."""
    spent = since_yield = 0
    for work in steps:
        spent, since_yield = spent + work, since_yield + work
        if since_yield >= WORK_PER_TURN:
            since_yield = 0
            yield
        if spent >= budget:
            break
    return spent


class OutOfTime(BaseException):
    """Like Ctrl-C, this may arrive anywhere, and nothing on the way may swallow it."""


def _expire(_number: int, _frame: object) -> NoReturn:
    raise OutOfTime


@contextmanager
def ending_at(deadline: float) -> Iterator[None]:
    """Raises OutOfTime in the block at that time. One pass over a large order takes seconds.

    Only the main thread gets signals. On any other, a block that has begun runs to its end.
    """
    if (left := deadline - time.monotonic()) <= 0:
        raise OutOfTime
    if left == math.inf or threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGALRM, _expire)
    timer = signal.getitimer(signal.ITIMER_REAL)
    try:
        signal.setitimer(signal.ITIMER_REAL, left)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
