"""Running a plan's search with a line of progress."""

import gc
import math
from contextlib import closing

from pipetui.base.text import number, seconds
from pipetui.cli import output
from pipetui.planner.parallelism.request import Request
from pipetui.planner.parallelism.search import start_search
from pipetui.planner.plan import Plan
from pipetui.planner.request import PlanRequest


def search_for(request: Request) -> tuple[Plan, bool]:
    """The plan, and whether Ctrl-C cut the search short."""
    gc.set_threshold(500_000)  # millions of tuples and no cycles
    search, was_stopped = start_search(request), False
    show = number if isinstance(request, PlanRequest) and not request.costs.in_seconds else seconds

    try:
        with output.progress(search.phase) as report, closing(search.steps()) as steps:
            for _ in steps:
                words: str = search.phase
                if math.isfinite(search.makespan):
                    words += f": best {show(search.makespan)}. Ctrl-C keeps it."
                report(description=words)
    except KeyboardInterrupt:
        was_stopped = True
    if (plan := search.plan()) is None:
        raise KeyboardInterrupt
    output.skip_freeing(search, plan)
    return plan, was_stopped
