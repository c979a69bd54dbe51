"""`pipetui.order_microbatches`: its time, and its gain against that of a search of 10 s."""

import random
import subprocess
import sys
import time
from statistics import fmean, median

import pipetui
from pipetui.costs.stages import StageCosts
from pipetui.planner.orders.microbatches import MicrobatchSearch, OrderTimer
from pipetui.schedules import catalog
from pipetui.simulator.engine import makespan
from tests.benchmarks.reporting import report

PROCESSES, MICROBATCHES, SPREAD, LONG_SECONDS = 8, 64, 0.6, 10
FIRST_CALL = (
    "import time, pipetui; start = time.perf_counter(); "
    "pipetui.order_microbatches(range(64), 8); print(time.perf_counter() - start)"
)


def step_time(schedule, costs, order):
    each = tuple(StageCosts().with_compute_times(costs[index]) for index in order)
    return makespan(schedule, StageCosts(by_microbatch=each))


def long_search(schedule, costs, seconds):
    timer, deadline = OrderTimer(schedule), time.monotonic() + seconds
    unit = timer.row(StageCosts(), StageCosts())
    search = MicrobatchSearch(timer, [[cost * time for time in unit] for cost in costs])
    sum(search.pyramid_orders())
    for _ in search.local_search():
        if time.monotonic() > deadline:
            break
    return search.best


def main(draws=10):
    schedule, times, gains, kept = catalog.build("1f1b", PROCESSES, MICROBATCHES), [], [], []
    for seed in range(draws):
        draw = random.Random(seed)
        costs = [draw.lognormvariate(0, SPREAD) for _ in range(MICROBATCHES)]
        for _ in range(5):
            start = time.perf_counter()
            order = pipetui.order_microbatches(costs, processes=PROCESSES)
            times.append(time.perf_counter() - start)
        orders = range(MICROBATCHES), order, long_search(schedule, costs, LONG_SECONDS)
        given, quick, long = (step_time(schedule, costs, each) for each in orders)
        gains.append(given / quick)
        kept.append((given / quick - 1) / (given / long - 1))
    first = float(subprocess.check_output([sys.executable, "-c", FIRST_CALL]))
    usual, share = median(times), fmean(kept)
    report("A call at P = 8 and M = 64", f"{usual * 1e3:.1f} ms", "under 20 ms", usual < 0.02)
    report("The first call of a process, with its imports", f"{first * 1e3:.0f} ms")
    report(f"Its predicted gain over the given order, {draws} draws", f"{fmean(gains):.2f}×")
    words = f"{share:.1%} on average, {min(kept):.1%} at least"
    report("The share of a 10 s search's gain", words, "95%", share >= 0.95)
