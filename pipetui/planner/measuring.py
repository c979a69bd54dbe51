"""Measuring the built-in model's units, by training a short one that is cut to show each kind."""

from dataclasses import replace
from statistics import median

from pipetui.costs.workload import Unit, Workload
from pipetui.planner.orders.greedy import BY_TURNS, Policy, build_order
from pipetui.planner.orders.problem import Problem
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.pairing import Pairing
from pipetui.runs.task import RankControl
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT
from pipetui.settings.jobs import Job, make_job
from pipetui.settings.model import Settings
from pipetui.simulator.calibration import bytes_by_stage, costs_of
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import Step

ROUNDS = 8
_MICROBATCHES = 6
# The embedding, an attention, an MLP, two whole layers, and the head. The two layers in one stage
# show what a stage costs apart from its units.
_SPLIT = (1, 1, 1, 4, 1)
_LAYERS = 3
_WHOLE, _HALVES = 0, 1


def measuring_jobs(settings: Settings) -> dict[int, Job]:
    """One job with whole backwards and one with split ones. Two ranks show a hand-off's costs."""
    processes = min(2, settings.processes)
    short = replace(
        settings,
        layers=_LAYERS,
        split=_SPLIT,
        microbatch_size=max(1, settings.sequences_per_microbatch),
        batch_size=None,
        emulate=None,
        warmup=2,
    )
    # The head and the two layers, the heavy stages, are on different ranks.
    placement = tuple(stage % processes for stage in range(len(_SPLIT)))
    sizes, room = (1,) * len(_SPLIT), 2 * len(_SPLIT)
    problem = Problem(placement, _MICROBATCHES, Workload(backward=1.0), sizes, room)
    jobs = {}
    for key, split_last in ((_WHOLE, 0), (_HALVES, _MICROBATCHES)):
        order = build_order(problem, Policy(BY_TURNS, 0.0, 0.0, 1.0, 1.0, True, split_last))
        jobs[key] = make_job(short, problem.schedule_of(order.tasks))
    return jobs


def measure_model(
    settings: Settings, launcher: Launcher, control: RankControl | None = None
) -> Workload:
    """Raises RunFailedError or StoppedError."""
    rounds: list[dict[int, Step]] = []
    Pairing(control).measure(launcher, measuring_jobs(settings), ROUNDS, rounds.append)
    whole, halves = ([steps[key].timeline for steps in rounds] for key in (_WHOLE, _HALVES))
    return workload_from(whole, halves, settings.layers)


def workload_from(whole: list[Timeline], halves: list[Timeline], layers: int) -> Workload:
    both = [*whole, *halves]
    columns = [
        _undisturbed(both, FORWARD),
        _undisturbed(halves, INPUT),
        _undisturbed(halves, WEIGHT),
        _undisturbed(whole, BACKWARD),
        [float(held) for held in bytes_by_stage(whole[-1])],
    ]
    embedding, attention, mlp, head, per_stage = (
        Unit(*row) for row in zip(*map(_separate, columns), strict=True)
    )
    steps = [costs_of(timeline) for timeline in both]
    return Workload(
        backward=0.0,
        latency=round(median(costs.latency for costs in steps), 6),
        overhead=round(median(costs.overhead for costs in steps), 6),
        in_seconds=True,
        units=(embedding, *[attention, mlp] * layers, head),
        per_stage=per_stage,
        whole_first=True,
        source="measured on the built-in model",
    )


def _undisturbed(steps: list[Timeline], kind: str) -> list[float]:
    """Each stage's lower quartile: other programs only ever add time, and not to all alike."""
    durations: list[list[float]] = [[] for _ in _SPLIT]
    for span in (span for step in steps for lane in step.lanes for span in lane.spans):
        if span.kind == kind:
            durations[span.stage].append(span.duration)
    return [sorted(stage)[len(stage) // 4] for stage in durations]


def _separate(stages: list[float]) -> list[float]:
    """From the five stages' figures: each kind of unit's, and then a stage's own.

    They are rounded to microseconds, so that the solver can take them exactly.
    """
    embedding, attention, mlp, two_layers, head = stages
    fixed = min(max(0.0, (2 * (attention + mlp) - two_layers) / 3), attention / 2, mlp / 2)
    # Layers usually share a stage, so the two that did set their scale.
    scale = (two_layers - fixed) / (2 * (attention + mlp) - 4 * fixed or 1.0)
    figures = embedding - fixed, (attention - fixed) * scale, (mlp - fixed) * scale, head - fixed
    return [round(max(0.0, figure), 6) for figure in (*figures, fixed)]
