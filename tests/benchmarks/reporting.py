"""Paired ratios, and one line a result."""

import math
import random
from statistics import fmean

from pipetui.runs.pairing import Pairing, Round, rounds_by_launch


def bootstrapped(statistic, values):
    """The statistic of the values, with a 95% bootstrap interval."""
    rng = random.Random(0)
    resampled = sorted(statistic(rng.choices(values, k=len(values))) for _ in range(2000))
    return statistic(values), resampled[50], resampled[-51]


def paired_ratio(numerators, denominators):
    """The geometric mean of the pairs' ratios, with a 95% bootstrap interval."""
    logs = [math.log(a / b) for a, b in zip(numerators, denominators, strict=True)]
    return tuple(map(math.exp, bootstrapped(fmean, logs)))


def race(launcher, jobs, rounds):
    """Paired as a sweep pairs them. `jobs` has any keys, and so has each round."""
    taken = []
    for launch, count in enumerate(rounds_by_launch(rounds, 3)):

        def keep(steps, launch=launch):
            taken.append(Round(launch, {key: step.figures for key, step in steps.items()}))

        Pairing().measure(launcher, jobs, count, keep)
    return taken


def show_ratio(ratio):
    return "{:.3f}× [{:.3f}, {:.3f}]".format(*ratio)


def report(what, result, target=None, met=None):
    verdict = "" if target is None else f"  (target {target}: {'met' if met else 'MISSED'})"
    print(f"{what}: {result}{verdict}", flush=True)
