"""What is shown with a recording or a trace: its figures, its steps, and where its ranks are."""

from dataclasses import replace

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from pipetui.base.text import numbered, printable, seconds
from pipetui.render.charts.model import Chart, Series
from pipetui.render.palette import Palette
from pipetui.render.reports import findings
from pipetui.render.reports.figures import Figures, timeline_figures
from pipetui.timeline.model import EMULATED, Timeline
from pipetui.traces.findings.analysis import Analysis
from pipetui.traces.follow import diagnosis, is_stuck
from pipetui.traces.loaded import LoadedJob, Pipeline
from pipetui.traces.rank_status import State

NO_STEPS = "Each step's time appears here once there are two."


def step_figures(loaded: LoadedJob, index: int, timeline: Timeline) -> Figures:
    """A step's figures, with the job's median iteration among them."""
    pipeline, more = loaded.pipelines[index], []
    figures, step = timeline_figures(timeline), pipeline.figures_of(timeline)
    if iterations := loaded.analysis.iterations:
        name = f"iteration of {iterations.steps} steps" if iterations.steps > 1 else "iteration"
        more.append((name, seconds(iterations.seconds)))
    if rate := loaded.tokens_per_second(step):
        name = "emulated tokens/s" if timeline.source == EMULATED else "tokens/s"
        if len(loaded.pipelines) > 1:
            name += " per pipeline"
        more.append((name, f"{rate:,.0f}"))
    if step and step.loss is not None:
        # A schedule that does not scale its gradients trains on the sum.
        name, count = ("summed", timeline.microbatches) if pipeline.sums_losses else ("mean", 1)
        more.append((f"{name} loss", f"{step.loss * count:.3g}"))
    return [*figures[:2], *more, *figures[2:]]


def pipeline_name(loaded: LoadedJob, index: int) -> str:
    """Which of the job's pipelines this is. Empty if the job has only one."""
    if len(loaded.pipelines) == 1:
        return ""
    ranks = numbered("rank", loaded.pipelines[index].ranks)
    return f"pipeline {index + 1} of {len(loaded.pipelines)} (the job's {ranks})"


def step_chart(analysis: Analysis, shown: int | None = None) -> Chart:
    """Every recorded step's time, in ms. `shown` is the number of the step in view."""
    if len(points := analysis.points) < 2:
        return Chart((), empty=NO_STEPS)
    slow = {number for finding in analysis.findings for number in finding.steps}
    periods = [(point.number, point.period * 1e3) for point in points]
    series = [Series("step time", [(point.number, point.makespan * 1e3) for point in points])]
    if analysis.iterations:
        series = [replace(series[0], ink="muted"), Series("with the time between steps", periods)]
    if outliers := [point for point in periods if point[0] in slow]:
        series.append(Series("slow", outliers, "points", ink="warning"))
    is_plotted = shown is not None and points[0].number <= shown <= points[-1].number
    return Chart(
        series,
        x_label="step",
        from_zero=False,
        y_name="time (ms)",
        marks=[(shown, "")] if shown and is_plotted else [],
    )


def details(
    analysis: Analysis, pipeline: Pipeline, silence: float, notes: list[str], palette: Palette
) -> Group:
    """The page of findings and of where each rank is. For a stuck job, the ranks come first."""
    sections: list[RenderableType] = []
    if analysis.steps:
        table, title = findings.findings_table(analysis, palette), findings.title(analysis)
        sections.append(Group(Text(title, "bold"), table, findings.account(analysis, palette)))
    if analysis.between:
        sections.append(findings.between_table(analysis, palette))
    if pipeline.statuses:
        ranks = Group(
            Text(diagnosis(pipeline, silence), "bold"), rank_status_table(pipeline, palette)
        )
        sections.insert(0 if is_stuck(pipeline, silence) else len(sections), ranks)
    sections += [Text(printable(note), palette.warning) for note in notes]
    return Group(*(part for section in sections for part in (section, "")))


def rank_status_table(pipeline: Pipeline, palette: Palette) -> Table:
    """Where each rank is. Ranks that others wait for come first, so that they show."""
    statuses = pipeline.statuses
    awaited = {status.waits_for for status in statuses}
    awaited |= {rank for rank, own in enumerate(pipeline.ranks) if own in pipeline.verdict.ranks}
    has_hosts = len({status.host for status in statuses}) > 1
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column()
    rows = []
    for status in statuses:
        rank = status.rank
        is_cause = not status.is_waiting and (rank in awaited or status.state is State.FAILED)
        details = []
        if pipeline.ranks[rank] != rank:
            details.append(f"job's rank {pipeline.ranks[rank]}")
        if has_hosts:
            details.append(status.host)
        name = Text(f"rank {rank}", f"bold {palette.bad}" if is_cause else "bold")
        if details:
            name.append(f" ({', '.join(details)})", f"not bold {palette.muted}")
        rows.append((not is_cause, name, Text(status.description)))
    for peer in pipeline.peers:
        for status, own in zip(peer.statuses, peer.ranks, strict=True):
            if own in pipeline.verdict.ranks:
                name = Text(f"rank {status.rank}", f"bold {palette.bad}")
                name.append(f" (its peer, job's rank {own})", f"not bold {palette.muted}")
                rows.append((False, name, Text(status.description)))
    for _, name, description in sorted(rows, key=lambda row: row[0]):
        table.add_row(name, description)
    return table
