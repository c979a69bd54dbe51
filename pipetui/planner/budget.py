"""How much work a search may do, and how long its size alone makes it take."""

from collections.abc import Generator, Iterator

# Budgets count tasks handled, not seconds, so that a loaded machine gets the same answer.
HEURISTIC_WORK = 700_000
SPLIT_WORK = 100_000
WORK_A_TURN = 2_000
# Roughly what an action costs outside the clock's reach: a last move, then building the answer.
_SECONDS_AN_ACTION = 1.5e-5
_UNNOTICED_SECONDS = 2.0


def spend(steps: Iterator[int], budget: int) -> Generator[None, None, int]:
    """Takes steps until they end or the budget does. Returns the work done."""
    spent = since_yield = 0
    for work in steps:
        spent, since_yield = spent + work, since_yield + work
        if since_yield >= WORK_A_TURN:
            since_yield = 0
            yield
        if spent >= budget:
            break
    return spent


def seconds_to_search(time_limit: float, actions: int) -> float:
    """The limit, less what it takes to finish with an order of this size."""
    return time_limit - actions * _SECONDS_AN_ACTION


def overruns(time_limit: float, actions: int) -> bool:
    """Whether even the first answer is likely to come noticeably after the limit."""
    return seconds_to_search(max(time_limit, _UNNOTICED_SECONDS), actions) < 0
