"""Fitting the estimates' constants to published runs. `make fit` writes them into the package."""

import json
import math
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import fmean, quantiles

import numpy as np
import tomlkit

from pipetui.costs.gpus.constants import FITTED_FILE, Constants, TimeError
from pipetui.estimates.formulas import gpu_costs
from pipetui.estimates.gpu_files import GPU_FOLDER
from pipetui.jobs.split import split_of
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT
from pipetui.simulator.engine import simulate
from pipetui.timeline.blockers import critical_path
from tests.published_runs import NOT_MEGATRON, all_runs
from tests.support import prediction_of

# Each GPU with an efficiency of its own, and those with the same chip that take it.
CHIPS = {
    "A100-80": ("A100-40", "A800"),
    "H100": ("H100-96", "H800", "H200"),
    "B200": (),
    "B300": (),
    "GB200": (),
    "GB300": (),
    "MI300X": ("MI325X",),
}
CHIP_OF = {name: chip for chip, others in CHIPS.items() for name in (chip, *others)}
# The fit starts here, whatever is shipped, and a figure that no run bears on stays here.
START = dict.fromkeys(CHIPS, 0.65) | {
    "quantized_efficiency": 0.9,
    "flash_efficiency": 0.8,
    "passes": 7.0,
    "expert_passes": 6.0,
    "score_passes": 3.0,
    "expert_memory_efficiency": 0.8,
    "node_efficiency": 0.6,
    "network_efficiency": 0.5,
    "latency": 1e-4,
    "exposed": 0.15,
    "launch_time": 0.002,
    "expert_launch_time": 0.007,
}
NAMES = list(START)
# The Blackwells each have few sources, so their efficiencies are drawn toward each other.
SIBLINGS = ("B200", "B300"), ("B300", "GB300"), ("GB200", "GB300")
# How hard figures are drawn to START and to their siblings. A source's one run weighs up to 33.
START_WEIGHT, SIBLING_WEIGHT = 1.0, 8.0
# Errors count by their size, and below this by their square.
SMALL_ERROR = 0.03
LONGEST_MOVE = 0.7


class Case:
    """A run, whose estimate is quick to work out again along its critical path."""

    def __init__(self, run):
        self.run, self.prediction = run, prediction_of(run.settings)
        self.estimate, self._schedule = self.prediction.estimate, self.prediction.schedule
        self._split = split_of(self.prediction.source, self._schedule.stages)

    def simulate(self, figures):
        """The whole simulation, which also finds the critical path."""
        timeline = simulate(self._schedule, costs := self._costs(figures))
        path = critical_path(timeline)
        self._path = Counter((span.action.stage, span.action.kind, span.paired) for span in path)
        ends = [lane.intervals[-1].end for lane in timeline.lanes]
        self._last_rank = ends.index(max(ends))
        self._scale = timeline.extent / self._along_path(costs)
        return timeline.extent

    def seconds(self, figures):
        return self._scale * self._along_path(self._costs(figures))

    def _costs(self, figures):
        setup = self.estimate.setup
        gpu = setup.gpu._replace(efficiency=figures[CHIP_OF[setup.gpu.name]])
        constants = Constants(*(figures[name] for name in Constants._fields))
        return gpu_costs(replace(setup, gpu=gpu), constants).cut(self._split)

    def _along_path(self, costs):
        schedule = self._schedule
        times = costs.times(schedule.processes, schedule.stages)
        total = costs.optimizer_time(schedule, self._last_rank)
        for (stage, kind, is_paired), count in self._path.items():
            time = times[kind][stage] * (costs.pair_share if is_paired else 1)
            sends = stage < schedule.stages - 1 if kind == FORWARD else stage > 0
            if sends and kind in (FORWARD, BACKWARD, INPUT):
                time += costs.overhead
            total += count * time
        return total


class Fit:
    """The figures that fit all the cases best, in `figures`, by Gauss-Newton on logarithms."""

    def __init__(self, cases):
        self.cases, self.figures = cases, START
        for _ in range(5):
            for case in cases:
                case.simulate(self.figures)
            errors = _errors(cases, self.figures)
            nudged = (self.figures | {name: 1.01 * self.figures[name]} for name in NAMES)
            changes = [_errors(cases, each) - errors for each in nudged]
            self._slopes = np.array(changes).T / math.log(1.01)
            self.figures = _improved(self.figures, cases, self._slopes)

    def left_out(self):
        """Each case's estimate, by figures that were fitted without its source."""
        estimates = {}
        for source in dict.fromkeys(case.run.source for case in self.cases):
            is_kept = [case.run.source != source for case in self.cases]
            others, figures = [x for x in self.cases if x.run.source != source], self.figures
            for _ in range(6):
                figures = _improved(figures, others, self._slopes[is_kept])
            estimates |= {x: x.simulate(figures) for x in self.cases if x.run.source == source}
        return estimates


def _errors(cases, figures):
    return np.log([case.seconds(figures) / case.run.step_seconds for case in cases])


def _improved(figures, cases, slopes):
    """One step, by iteratively reweighted least squares."""
    # A source's n runs of one kind count as n to the power 3/4, so that none decides everything.
    groups = [(case.run.source, case.estimate.kind) for case in cases]
    counts = Counter(groups)
    shares = np.array([counts[group] ** -0.25 for group in groups])
    now, start = (np.log([each[name] for name in NAMES]) for each in (figures, START))
    gaps = np.array([[(name == a) - (name == b) for name in NAMES] for a, b in SIBLINGS])
    siblings = SIBLING_WEIGHT * gaps.T @ gaps
    errors, move = _errors(cases, figures), np.zeros(len(NAMES))
    for _ in range(20):
        weights = shares / np.maximum(abs(errors + slopes @ move), SMALL_ERROR)
        curvature = slopes.T @ (slopes * weights[:, None]) + START_WEIGHT * np.eye(len(NAMES))
        gradient = slopes.T @ (weights * errors) + START_WEIGHT * (now - start) + siblings @ now
        move = -np.linalg.solve(curvature + siblings, gradient)
    move /= max(1, abs(move).max() / LONGEST_MOVE)
    return dict(zip(NAMES, np.exp(now + move).tolist(), strict=True))


def time_error(estimates):
    """The range also counts the same settings under other releases."""
    ratios = [
        measured / own
        for case, own in estimates.items()
        for measured in (case.run.step_seconds, *case.run.other_releases)
    ]
    low, *_, high = quantiles(ratios, n=20, method="inclusive")
    mean = fmean(abs(own / case.run.step_seconds - 1) for case, own in estimates.items())
    return TimeError(len(estimates), round(mean, 3), round(low, 2), round(high, 2))


def memory_errors(cases, *, is_sharded):
    own = (x for x in cases if x.estimate.setup.sharding.weights == is_sharded)
    own = (x for x in own if x.run.source != NOT_MEGATRON)
    return [error for case in own for error in case.run.memory_errors(case.prediction)]


def _checked_precisions(cases):
    """A GPU's own efficiency is trusted once two sources have runs on it."""
    by_gpu = {chip: [x.run for x in cases if x.run.settings.gpu == chip] for chip in CHIPS}
    return {
        name: sorted({run.settings.precision for run in runs})
        for name, runs in by_gpu.items()
        if len({run.source for run in runs}) > 1
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        cases = list(map(Case, all_runs(Path(folder))))
    fit = Fit(timed := [case for case in cases if case.run.is_timed])
    figures = {name: float(f"{value:.3g}") for name, value in fit.figures.items()}
    by_kind, checked = {}, _checked_precisions(timed)
    for case, seconds in fit.left_out().items():
        # Without its only source, a GPU's efficiency is a guess. Such a GPU is called rough.
        if CHIP_OF[case.run.settings.gpu] in checked:
            by_kind.setdefault(case.estimate.kind, {})[case] = seconds
    plain, sharded = (memory_errors(cases, is_sharded=each) for each in (False, True))
    fitted = {
        "constants": {name: figures[name] for name in Constants._fields},
        "time_errors": {kind: time_error(own)._asdict() for kind, own in sorted(by_kind.items())},
        "memory_error": round(fmean(map(abs, plain)), 3),
        "sharded_memory_error": round(fmean(map(abs, sharded)), 3),
        "checked_precisions": checked,
    }
    FITTED_FILE.write_text(json.dumps(fitted, indent=2) + "\n")
    for name, chip in CHIP_OF.items():
        sheet = tomlkit.parse((path := GPU_FOLDER / f"{name}.toml").read_text())
        sheet["efficiency"] = figures[chip]
        whose = "published runs" if name == chip else f"published runs on the {chip}"
        sheet.item("efficiency").comment(f"fitted to {whose}")
        path.write_text(tomlkit.dumps(sheet))
    print(*(f"{name} = {value}" for name, value in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
