"""From a calibration's readings to its rates.

A machine's speed drifts, so every reading is in multiples of a yardstick that was timed beside it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import NamedTuple

from pipetui.costs.calibration import (
    A_STAGE,
    ORDINARY,
    OWN_DRIVERS,
    Calibration,
    Rates,
    action_key,
    model_workload,
    weighted,
)
from pipetui.costs.transformer import FULL, NONE, RUNTIMES, STOCK, TUNED, Model, Work, work_in
from pipetui.costs.workload import COST_NAMES, Split, Workload
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT
from pipetui.simulator.calibration import costs_of
from pipetui.simulator.engine import simulate
from pipetui.timeline import metrics
from pipetui.timeline.model import WAIT, Timeline

_SWEEPS, _BISECTIONS = 1500, 10
# How many of the fields of Work are fixed costs.
_FIXED = 3
Equation = tuple[Sequence[float], float]


class Part(NamedTuple):
    """Some kinds of unit that were timed as a stage, with a whole or a split backward."""

    model: Model
    kinds: tuple[int, ...]
    is_split: bool


class StepReading(NamedTuple):
    """`seconds` includes the optimizer."""

    timeline: Timeline
    seconds: float
    yardstick: float


class Pipeline(NamedTuple):
    """The steps of one real job."""

    model: Model
    split: Split
    steps: Sequence[StepReading]

    @property
    def driver(self) -> str:
        name = self.steps[0].timeline.name
        return name if self.model.runtime == STOCK and name in OWN_DRIVERS else self.model.runtime

    @property
    def sizes(self) -> Workload:
        return model_workload(self.model).cut(self.split)

    @property
    def busy(self) -> float:
        """All of a step's actions together."""
        return median(_busy(step.timeline) / step.yardstick for step in self.steps)

    def expected(self, actions: Rates) -> float:
        """What these rates give for `busy`."""
        cut = model_workload(self.model, replace(ORDINARY, actions=actions)).cut(self.split)
        return _busy(simulate(self.steps[0].timeline.schedule(), cut))


def _busy(timeline: Timeline) -> float:
    return sum(lane.busy for lane in timeline.lanes)


def fit(
    parts: Mapping[Part, Sequence[float]],
    crowded: Sequence[Pipeline],
    roomy: Sequence[Pipeline],
    yardstick: float,
) -> Calibration:
    """`parts` has the yardsticks of F and B, or of F, I and W. `yardstick` is in seconds."""
    actions, recomputed = _fit_parts(parts)
    # In a pipeline, the fixed costs and the rest each take more or less than they do alone, and
    # torch adds a cost of its own to each action.
    fixed, growing, each = solve(
        (
            (
                pipeline.expected(_scaled(actions, 1, 0)),
                pipeline.expected(_scaled(actions, 0, 1)),
                pipeline.steps[0].timeline.size,
            ),
            pipeline.busy,
        )
        for pipeline in crowded
    )
    actions = {k: [row[0] + each, *row[1:]] for k, row in _scaled(actions, fixed, growing).items()}

    def in_seconds(rates: Rates) -> Rates:
        return {key: [yardstick * rate for rate in row] for key, row in rates.items()}

    return Calibration(
        in_seconds(actions),
        {key: [yardstick * fixed * row[0], *row[1:]] for key, row in recomputed.items()},
        in_seconds(_fit_drivers(crowded)),
        in_seconds(_fit_drivers(roomy)) if roomy else {},
        in_seconds({runtime: _fit_optimizer(crowded, runtime) for runtime in RUNTIMES}),
    )


def solve(equations: Iterable[Equation]) -> list[float]:
    """The rates, none below 0, with which the amounts give the times with least relative error."""
    amounts, times = zip(*equations, strict=True)
    least = max(times) * 1e-4 or 1.0
    weights = [1 / max(time, least) for time in times]
    columns = [
        [amount * weight for amount, weight in zip(column, weights, strict=True)]
        for column in zip(*amounts, strict=True)
    ]
    products = [[weighted(first, second) for second in columns] for first in columns]
    wanted = [time * weight for time, weight in zip(times, weights, strict=True)]
    targets, rates = [weighted(column, wanted) for column in columns], [0.0] * len(columns)
    for _ in range(_SWEEPS):
        for index, row in enumerate(products):
            if row[index]:
                step = (targets[index] - weighted(row, rates)) / row[index]
                rates[index] = max(0.0, rates[index] + step)
    return rates


def _fit_parts(parts: Mapping[Part, Sequence[float]]) -> tuple[Rates, Rates]:
    timed = dict.fromkeys(
        (model._replace(runtime=runtime, recompute=NONE), kinds)
        for model, kinds, _ in parts
        for runtime in RUNTIMES
    )
    plain: dict[str, list[Equation]] = defaultdict(list)
    for model, kinds in timed:
        works = (A_STAGE, *(work_in(model, kind) for kind in kinds))
        work = Work(*map(sum, zip(*works, strict=True)))
        for kind, time in _times_by_kind(parts, model, kinds).items():
            plain[action_key(model.runtime, kind)].append((work, time))
    rates = {key: solve(equations) for key, equations in plain.items()}

    def without_stage(model: Model, kinds: tuple[int, ...]) -> dict[str, float]:
        times = _times_by_kind(parts, model, kinds).items()
        return {kind: time - rates[action_key(model.runtime, kind)][0] for kind, time in times}

    recomputed: dict[str, list[Equation]] = defaultdict(list)
    for model, kinds in timed:
        once = without_stage(model, kinds)
        for kind, time in without_stage(model._replace(recompute=FULL), kinds).items():
            amounts = len(kinds), once[FORWARD], once[kind]
            recomputed[action_key(model.runtime, kind)].append((amounts, time))
    return rates, {key: solve(equations) for key, equations in recomputed.items()}


def _times_by_kind(
    parts: Mapping[Part, Sequence[float]], model: Model, kinds: tuple[int, ...]
) -> dict[str, float]:
    # Only recomputation makes whole backwards differ between the runtimes.
    same = model._replace(runtime=STOCK) if model.recompute == NONE else model
    if not (whole := parts.get(Part(same, kinds, False))):
        return {}
    times = dict(zip((FORWARD, BACKWARD), whole, strict=True))
    if halves := parts.get(Part(model, kinds, True)):
        forward, times[INPUT], times[WEIGHT] = halves
        if model.runtime == TUNED:
            times[INPUT] += forward - times[FORWARD]  # a deferral's hooks are set in the forward
    return times


def _scaled(actions: Rates, fixed: float, growing: float) -> Rates:
    return {
        key: [rate * (fixed if index < _FIXED else growing) for index, rate in enumerate(row)]
        for key, row in actions.items()
    }


def _fit_optimizer(pipelines: Sequence[Pipeline], runtime: str) -> list[float]:
    """All that a step takes beyond its actions. Rank 0 is the last to reach it."""
    equations = []
    for pipeline in (each for each in pipelines if each.model.runtime == runtime):
        steps, parameters = pipeline.steps, pipeline.sizes.parameters
        held = sum(parameters[stage] for stage in steps[0].timeline.lanes[0].stages)
        rest = median((step.seconds - step.timeline.makespan) / step.yardstick for step in steps)
        equations.append(((1, held), rest))
    return solve(equations)


def _fit_drivers(pipelines: Sequence[Pipeline]) -> Rates:
    dispatches = {runtime: _dispatch(pipelines, runtime) for runtime in RUNTIMES}
    drivers: dict[str, list[float]] = {}
    latencies: dict[str, list[Equation]] = defaultdict(list)
    for name in (*RUNTIMES, *OWN_DRIVERS):
        # The classes with a loop of their own do as little between actions as the tuned runtime.
        dispatch, overheads = dispatches.get(name, dispatches[TUNED]), []
        for pipeline in (each for each in pipelines if each.driver == name):
            amounts, overhead = (1, pipeline.sizes.output[0]), _overhead(pipeline, dispatch)
            overheads.append((amounts, overhead))
            latencies[pipeline.model.runtime].append(
                (amounts, _latency(pipeline, dispatch, overhead))
            )
        drivers[name] = [dispatch, *solve(_pooled(overheads, fmean))]
    # One job tells little about latency, as most schedules hide it.
    latency = {runtime: solve(_pooled(each, median)) for runtime, each in latencies.items()}
    return {name: row + latency.get(name, latency[STOCK]) for name, row in drivers.items()}


def _pooled(
    equations: Sequence[Equation], middle: Callable[[list[float]], float]
) -> list[Equation]:
    alike: dict[Sequence[float], list[float]] = defaultdict(list)
    for amounts, time in equations:
        alike[amounts].append(time)
    return [(amounts, middle(times)) for amounts, times in alike.items()]


def _dispatch(pipelines: Sequence[Pipeline], runtime: str) -> float:
    """The usual gap after a W, which sends nothing."""
    return median(
        (lane.starts[index + 1] - lane.ends[index]) / step.yardstick
        for pipeline in pipelines
        if pipeline.model.runtime == runtime
        for step in pipeline.steps
        for lane in step.timeline.lanes
        for index, kind in enumerate(lane.kinds[:-1])
        if kind == WEIGHT
    )


def _overhead(pipeline: Pipeline, dispatch: float) -> float:
    """Time between actions, per hand-off, other than waiting for an input that was not yet sent."""
    lost = []
    for timeline, _, yardstick in pipeline.steps:
        total, graph = 0.0, timeline.graph
        for lane, first in zip(timeline.lanes, graph.firsts, strict=False):
            for index in range(1, len(lane)):
                free, start = lane.ends[index - 1], lane.starts[index]
                total += (start - free) / yardstick - dispatch
                if graph.links[first + index] and _sent(timeline, first + index) > free:
                    waits = lane.intervals_between(free, start)
                    total -= sum(b - a for a, b, kind in waits if kind == WAIT) / yardstick
        lost.append(total / max(1, metrics.hand_offs(timeline)))
    return max(0.0, median(lost)) if pipeline.steps[0].timeline.processes > 1 else 0.0


def _sent(timeline: Timeline, node: int) -> float:
    """When the rank that made this node's input had posted it, and went on to wait or to work."""
    rank, index = timeline.graph.locate(timeline.graph.waits[node])
    lane = timeline.lanes[rank]
    end = lane.ends[index]
    resumed = lane.starts[index + 1] if index + 1 < len(lane) else end
    waits = (start for start, _, kind in lane.intervals_between(end, resumed) if kind == WAIT)
    return min(waits, default=resumed)


def _latency(pipeline: Pipeline, dispatch: float, overhead: float) -> float:
    """The one with which the simulator gives the measured bubble. It stands in for jitter too."""
    steps, schedule = pipeline.steps, pipeline.steps[0].timeline.schedule()
    costs = [(costs_of(step.timeline), step.yardstick) for step in steps]
    times = [
        tuple(
            dispatch + median(getattr(each, name)[stage] / yardstick for each, yardstick in costs)
            for stage in range(schedule.stages)
        )
        for name in COST_NAMES
    ]
    known = replace(Workload(*times), dispatch=dispatch, overhead=overhead)  # type: ignore[arg-type]
    measured = median(metrics.bubble(step.timeline) for step in steps)
    low, high = 0.0, sum(times[0]) * (schedule.processes > 1)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_short = metrics.bubble(simulate(schedule, replace(known, latency=middle))) < measured
        low, high = (middle, high) if is_short else (low, middle)
    return low
