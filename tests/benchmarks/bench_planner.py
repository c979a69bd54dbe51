"""The planner on the reference cases, and how long its heuristic takes on a large pipeline."""

import json
import subprocess
import sys
import time
from statistics import median

from tests.benchmarks.reporting import report
from tests.planner.helpers import plan_for
from tests.planner.reference import CASES

LARGE = ([], ["--memory=16"], ["--memory=32", "--latency=0.1", "--backward=1.6"])


def reference_cases(cases, time_limit):
    plans, seconds = [], []
    for case in cases:
        began = time.perf_counter()
        plans.append(plan_for(time_limit=time_limit, **case.values))
        seconds.append(time.perf_counter() - began)
    pairs, total = list(zip(plans, cases, strict=True)), len(cases)
    what = f"{total} reference cases, " + (f"{time_limit} s limit" if time_limit else "heuristic")
    worse = sum(plan.makespan > case.published for plan, case in pairs)
    better = sum(plan.makespan < case.published for plan, case in pairs)
    close = sum(plan.makespan <= 1.01 * case.best_known for plan, case in pairs)
    matched = sum(plan.makespan <= case.best_known for plan, case in pairs)
    beaten = sum(plan.makespan < case.best_known for plan, case in pairs)
    result = f"worse than the published scheduler on {worse}, better on {better}"
    report(what, result, "never worse", not worse)
    result = f"{close} within 1% of the best known, {matched} at or below it, {beaten} below"
    report(what, result, "9 in 10 within 1%", close >= 0.9 * total)
    proven = sum(plan.is_optimal for plan in plans)
    report(
        what, f"{proven} proven optimal; median {median(seconds):.2f} s, most {max(seconds):.1f} s"
    )


def large_pipeline(flags, processes, microbatches, repeats):
    """The whole command, from start-up to the last of its JSON."""
    shape = [f"--processes={processes}", f"--microbatches={microbatches}"]
    command = [sys.executable, "-m", "pipetui", "plan", *shape, *flags, "--time-limit=0", "--json"]
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        output = subprocess.run(command, capture_output=True, check=True).stdout
        seconds.append(time.perf_counter() - began)
    plan, typical = json.loads(output), median(seconds)
    gap = plan["makespan"] / plan["lower_bound"] - 1
    result = f"{typical:.2f} s (median of {repeats}), {gap:.1%} above the lower bound"
    report(f"heuristic, {' '.join([*shape, *flags])}", result, "2 s", typical <= 2)


def main(case_count=None, processes=32, microbatches=256, repeats=5):
    reference_cases(CASES[:case_count], time_limit=0)
    reference_cases(CASES[:case_count], time_limit=10)
    for flags in LARGE:
        large_pipeline(flags, processes, microbatches, repeats)
