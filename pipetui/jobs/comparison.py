"""Schedules and runs side by side, and how the schedules fare as M and hand-offs grow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from pipetui.base.errors import InputError
from pipetui.costs.stages import StageCosts
from pipetui.estimates.estimate import Estimate
from pipetui.schedules import catalog
from pipetui.schedules.actions import FORWARD
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import makespan, simulate
from pipetui.simulator.measured_costs import costs_of
from pipetui.timeline import metrics
from pipetui.timeline.model import Timeline

# The plots simulate each schedule about a hundred times.
MAX_PLOTTED_ACTIONS = 20_000
SIMULATED = "simulated"
_GRID_POINTS = 24
_BISECTIONS = 14


@dataclass(frozen=True, eq=False)
class ComparedTimeline:
    """A timeline to compare, with the settings behind it where they are known."""

    label: str
    timeline: Timeline
    settings: Mapping[str, object] = field(default_factory=dict)


class Crossover(NamedTuple):
    """The value at which one schedule takes the lead from another."""

    cost: float
    before: str
    after: str


Curves = dict[str, list[tuple[float, float]]]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Timelines on one time axis: those of some schedules, and then those that were given."""

    entries: list[ComparedTimeline]
    # These two are by label.
    schedules: dict[str, Schedule]
    costs: dict[str, StageCosts]
    # On what was left out.
    notes: list[str]
    # Whether the costs come from a measured entry.
    is_borrowed: bool
    # For each entry, the label of its schedule or the timeline that was given.
    origins: list[str | ComparedTimeline]
    # By label, for schedules on GPUs.
    estimates: Mapping[str, Estimate] = field(default_factory=dict)


def compare(
    named: Mapping[str, Schedule | InputError],
    costs_for: Callable[[Schedule], StageCosts],
    others: Sequence[ComparedTimeline],
) -> Comparison:
    """Beside an entry in seconds, typed costs give way to that entry's, to share its time axis.

    `named` has each label's schedule, or the reason why there is none.
    """
    entries, schedules, costs, notes, is_borrowed = [], {}, {}, list[str](), False
    timed = next((entry for entry in others if entry.timeline.in_seconds), None)
    borrowed = costs_of(timed.timeline).evened(timed.timeline.processes) if timed else None
    for label, schedule in named.items():
        try:
            if isinstance(schedule, InputError):
                raise schedule
            own = costs_for(schedule)
            if borrowed and not own.in_seconds:
                own, is_borrowed = borrowed, True
            title = f"{label} · {SIMULATED}" if own is borrowed else label
            entries.append(ComparedTimeline(title, simulate(schedule, own)))
            schedules[label], costs[label] = schedule, own
            notes += own.notes
        except InputError as error:
            notes.append(f"{label} is left out. {error}")
    if timed and is_borrowed:
        notes.insert(0, f"Schedules are simulated with the mean costs of {timed.label}.")
    if any(each.by_microbatch for each in costs.values()):
        notes.append("The charts against M are for even microbatches.")
    in_seconds = any(each.in_seconds for each in costs.values())
    origins: list[str | ComparedTimeline] = [*schedules]
    for given in others:
        entry = given
        if (borrowed or in_seconds) and not entry.timeline.in_seconds:
            schedule = entry.timeline.schedule()
            try:
                entry = replace(entry, timeline=simulate(schedule, borrowed or costs_for(schedule)))
            except InputError as error:
                notes.append(f"{entry.label} is left out. {error}")
                continue
        entries.append(entry)
        origins.append(given)
    for entry in entries:
        metrics.build_indexes(entry.timeline)
    return Comparison(entries, schedules, costs, list(dict.fromkeys(notes)), is_borrowed, origins)


def against_microbatches(
    schedules: Mapping[str, Schedule], costs: Mapping[str, StageCosts]
) -> tuple[Curves, Curves]:
    """Bubble and peak microbatches. A schedule from a file has only its own M."""
    bubbles: Curves = {}
    peaks: Curves = {}
    for title, schedule in schedules.items():
        processes = schedule.processes
        bubbles[title], peaks[title] = [], []
        largest = max(6 * processes, schedule.microbatches)
        counts = {*range(processes, largest + 1, processes * (1 + largest // (12 * processes)))}
        counts |= {1, max(1, processes // 2), schedule.microbatches}
        for count in sorted(counts) if schedule.name in catalog.SCHEDULE_TYPES else [None]:
            try:
                variant = _with_microbatches(schedule, count) if count else schedule
            except InputError:
                continue
            timeline = simulate(variant, replace(costs[title], by_microbatch=()))
            bubbles[title].append((variant.microbatches, metrics.bubble(timeline)))
            peaks[title].append((variant.microbatches, max(metrics.peak_microbatches(timeline))))
    return bubbles, peaks


def _with_microbatches(schedule: Schedule, count: int) -> Schedule:
    shape = catalog.shape_of_schedule(schedule)
    return catalog.build(schedule.name, *shape._replace(microbatches=count))


def against_hand_off(
    schedules: Mapping[str, Schedule], costs: Mapping[str, StageCosts], cost_name: str
) -> tuple[Curves, list[Crossover]]:
    """Step time as `latency` or `overhead` grows to twice a rank's forward."""

    def step_times(value: float) -> dict[str, float]:
        varied: dict[str, Any] = {cost_name: value}
        return {t: makespan(each, replace(costs[t], **varied)) for t, each in schedules.items()}

    title, first = next(iter(schedules.items()))
    forward = sum(costs[title].times(first.processes, first.stages)[FORWARD]) / first.processes
    grid = [2 * (forward or 1) * point / _GRID_POINTS for point in range(_GRID_POINTS + 1)]
    return leaders_along(grid, step_times)


def leaders_along(
    grid: Sequence[float], step_times: Callable[[float], dict[str, float]]
) -> tuple[Curves, list[Crossover]]:
    """Each schedule's step time at each value, and where the lead changes hands."""
    samples = [step_times(value) for value in grid]
    curves = {
        title: [(value, times[title]) for value, times in zip(grid, samples, strict=True)]
        for title in samples[0]
    }
    crossovers = []
    # Of schedules that tie at first, the one that stays ahead leads from the start.
    leader = min(samples[0], key=lambda title: (round(samples[0][title], 9), samples[1][title]))
    for (low, high), times in zip(pairwise(grid), samples[1:], strict=True):
        while _is_beaten(leader, times):
            low, successor = _first_defeat(leader, low, high, step_times)
            crossovers.append(Crossover(low, leader, successor))
            leader = successor
    return curves, crossovers


def _is_beaten(title: str, times: dict[str, float]) -> bool:
    return min(times.values()) < times[title] * (1 - 1e-9)


def _first_defeat(
    leader: str, low: float, high: float, step_times: Callable[[float], dict[str, float]]
) -> tuple[float, str]:
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if _is_beaten(leader, step_times(middle)) else (middle, high)
    times = step_times(high)
    return high, min(times, key=times.__getitem__)
