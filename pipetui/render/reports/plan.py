"""A plan in figures, a table and a chart."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from pipetui.base.text import (
    GIB,
    MIB,
    byte_size,
    counted,
    number,
    seconds,
)
from pipetui.frameworks.megatron.framework import NOT_ITS_OWN
from pipetui.planner.candidates import Candidate
from pipetui.planner.plan import Plan
from pipetui.planner.race import BASELINE_JOB, PLAN_JOB, RacedPlan
from pipetui.render.charts.model import Chart, Series
from pipetui.render.palette import Palette
from pipetui.render.reports.figures import Figures
from pipetui.render.reports.plan_words import basis_of, details, split_words
from pipetui.render.reports.prediction import prediction_figures
from pipetui.render.reports.settings import settings_caption
from pipetui.render.scales import short_number
from pipetui.render.table import Column, Table, figure
from pipetui.runs.task import Status
from pipetui.schedules.catalog import title_of
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.settings.plan_options import ByteLimit
from pipetui.sweeps.results import SweepState
from pipetui.timeline import metrics

NO_CHART = "Step time against peak memory appears here, one point per schedule."
_ROWS_PER_SCHEDULE = 4


def plan_figures(plan: Plan) -> Figures:
    if plan.prediction.estimate:
        return prediction_figures(plan.prediction)
    peak = counted(plan.peak_microbatches, "microbatch")
    step = "step, a core each" if plan.request.source.shared_cores else "predicted step"
    return [
        (step, plan.timeline.format_length(plan.makespan)),
        ("bubble", f"{metrics.bubble(plan.timeline):.1%}"),
        ("peak memory", byte_size(max(plan.peak_bytes)) if plan.peak_bytes else peak),
        ("hand-offs", f"{metrics.hand_offs(plan.timeline):,}"),
    ]


def setups_title(plan: Plan) -> str:
    estimate = plan.prediction.estimate
    label = "roughly estimated" if estimate and estimate.why_rough else "estimated"
    return f"The best setups that fit · {label}"


def ranking_table(plan: Plan) -> Table[Candidate]:
    def figure_colour(candidate: Candidate, palette: Palette) -> str:
        return palette.muted if candidate.reason else ""

    def name_colour(candidate: Candidate, palette: Palette) -> str:
        return figure_colour(candidate, palette) or palette.schedule_colour(candidate.schedule)

    estimate, (unit, size) = plan.prediction.estimate, _unit(plan)
    peak = partial(_peak, size)
    columns: list[Column[Candidate]] = [
        Column("Schedule", lambda candidate: candidate.title),
        # An estimate's step includes the optimizer, and the makespan does not.
        figure(
            "Makespan" if estimate else "Step", lambda c: c.makespan, plan.timeline.format_length
        ),
        figure(f"Held {unit}" if estimate else unit, peak, lambda size: number(round(size, 1)))
        if plan.peak_bytes
        else figure("Microbatches held", peak, number),
    ]
    if plan.split or any(candidate.reason for candidate in plan.candidates):
        what = "Layers" if plan.request.is_fitted or estimate else "Split"
        heading = f"{what} or reason" if plan.split else "Reason against"
        columns.append(Column(heading, lambda c: c.reason or split_words(plan, c.split)))
    counts = Counter[str]()
    rows = []
    for candidate in plan.candidates:
        counts[candidate.schedule] += 1
        if candidate.reason == NOT_ITS_OWN:
            continue
        # Once is enough to say why a framework cannot run a schedule.
        most = 1 if plan.request.options.for_ and not candidate.placement else _ROWS_PER_SCHEDULE
        built_in = SCHEDULE_TYPES.get(candidate.schedule)
        if built_in and built_in.has_pairs and not plan.request.pairs_gain:
            most = 1
        if counts[candidate.schedule] <= most or plan.request.options.schedule:
            rows.append(candidate)
    name, *figures = columns
    columns = [
        name._replace(colour=name_colour),
        *(each._replace(colour=figure_colour) for each in figures),
    ]
    title = f"Built-in schedules · {plan.timeline.source}"
    return Table(columns, rows, Candidate.report, None, title)


def _unit(plan: Plan) -> tuple[str, int]:
    return ("GiB", GIB) if plan.prediction.estimate else ("MiB", MIB)


def _peak(size: int, candidate: Candidate) -> float | None:
    return candidate.peak_bytes / size if candidate.peak_bytes else candidate.peak_microbatches


def step_heading(plan: Plan) -> str:
    """For the chart, whose axis has a unit of its own only in seconds."""
    return "Step time" if plan.costs.in_seconds else "Step time, ticks"


def tradeoff_chart(plan: Plan, chosen: Candidate | None = None) -> Chart:
    """Step time against peak memory. `chosen` is picked out by name."""

    def points(candidates: Iterable[Candidate]) -> list[tuple[float, float | None]]:
        return [(_peak(size, c) or 0, c.makespan) for c in candidates if c.makespan is not None]

    unit, size = _unit(plan)
    peak = max(plan.peak_bytes) / size if plan.peak_bytes else plan.peak_microbatches
    fitting = [candidate for candidate in plan.candidates if not candidate.reason]
    ruled_out = (candidate for candidate in plan.candidates if candidate.reason)
    series = [Series("ruled out", points(ruled_out), "points", ink="muted", mark="×")]
    # The best of each schedule is named.
    best = {candidate.schedule: candidate for candidate in reversed(fitting)}
    series += [
        Series(
            title_of(c.schedule) if best[c.schedule] is c else "",
            points([c]),
            "named points",
            schedule=c.schedule,
        )
        for c in reversed(fitting)
    ]
    if chosen:
        series.append(
            Series(chosen.title, points([chosen]), "points", schedule=chosen.schedule, mark="◆")
        )
    series.append(Series("plan", [(peak, plan.makespan)], "points", ink="good", mark="★"))
    limit = plan.request.options.memory
    if isinstance(limit, ByteLimit):
        limit = limit.bytes / size
    elif plan.peak_bytes:
        limit = None  # it is in microbatches, and the axis is not
    most = max(x for each in series for x, _ in each.points)
    return Chart(
        series,
        x_label=f"peak {unit}" if plan.peak_bytes else "microbatches held",
        x_range=(0, most * 1.04),
        y_format=seconds if plan.costs.in_seconds else short_number,
        from_zero=False,
        marks=[(limit, "limit")] if limit is not None and limit <= most else [],
        empty=NO_CHART,
        x_name=f"peak activations ({unit if plan.peak_bytes else 'microbatches'})",
        y_name=step_heading(plan),
    )


def race_progress(state: SweepState) -> str:
    if state.status is Status.RUNNING:
        return "pair {}/{}".format(*state.progress)
    return "checking gradients" if state.status is Status.VERIFYING else state.status.value


def race_figures(state: RacedPlan) -> Figures:
    def rate(job: int) -> str:
        return f"{value:,.0f}" if (value := state.tokens_per_second(job)) else "–"

    check = state.race.verification
    gradients = f"{check.gradient_error:.0e}" if check else "–"
    return [
        (f"{basis_of(state)} gain", f"{state.plan.gain:.2f}×"),
        (f"{state.source} gain", str(state.speedup or race_progress(state.race))),
        ("plan tokens/s", rate(PLAN_JOB)),
        ("1F1B tokens/s", rate(BASELINE_JOB)),
        ("gradient error", gradients),
    ]


def plan_caption(plan: Plan) -> str:
    return f"{details(plan)} {settings_caption(plan.request.settings)}"
