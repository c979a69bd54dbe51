"""What is shown with a recording or a trace: its figures, its steps, and where its ranks are."""

from rich.table import Table
from rich.text import Text

from pipetui.render.charts.model import Chart, Series
from pipetui.render.palette import Palette
from pipetui.render.reports.figures import Figures, timeline_figures
from pipetui.timeline.model import EMULATED, Timeline
from pipetui.traces.loaded import LoadedJob, Pipeline, name_ranks
from pipetui.traces.rank_status import State

NO_STEPS = "Each step's time appears here once there are two."


def step_figures(pipeline: Pipeline, timeline: Timeline) -> Figures:
    figures, step = timeline_figures(timeline), pipeline.figures_of(timeline)
    if step and step.loss is not None:
        figures.insert(2, ("loss", f"{step.loss:.3g}"))
    if step and step.tokens_per_second:
        name = "emulated tokens/s" if timeline.source == EMULATED else "tokens/s"
        figures.insert(2, (name, f"{step.tokens_per_second:,.0f}"))
    return figures


def pipeline_name(loaded: LoadedJob, index: int) -> str:
    """Nothing when the job has only the one."""
    if len(loaded.pipelines) == 1:
        return ""
    ranks = name_ranks(loaded.pipelines[index].ranks)
    return f"pipeline {index + 1} of {len(loaded.pipelines)} (the job's {ranks})"


def step_chart(pipeline: Pipeline) -> Chart:
    steps = [step for step in pipeline.steps if step.in_seconds and not step.warmup]
    if len(steps) < 2:
        return Chart((), empty=NO_STEPS)
    numbers = [1 + (index if step.step is None else step.step) for index, step in enumerate(steps)]
    wholes = [step.makespan * 1e3 for step in steps]
    computes = [sum(lane.busy for lane in step.lanes) / step.processes * 1e3 for step in steps]
    return Chart(
        (
            Series("step time", list(zip(numbers, wholes, strict=True))),
            Series("mean compute", list(zip(numbers, computes, strict=True)), ink="muted"),
        ),
        x_label="step",
        from_zero=False,
        is_jagged=True,
    )


def rank_status_table(pipeline: Pipeline, palette: Palette) -> Table:
    """The ranks that others wait for come first, so that they fit where not all do."""
    statuses = pipeline.statuses
    awaited = {status.waits_for for status in statuses}
    has_hosts = len({status.host for status in statuses}) > 1
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column()
    rows = []
    for status in statuses:
        rank = status.rank
        is_cause = status.waits_for is None and (rank in awaited or status.state is State.FAILED)
        details = [f"job's rank {pipeline.ranks[rank]}"] * (pipeline.ranks[rank] != rank)
        details += [status.host] * has_hosts
        name = Text(f"rank {rank}", f"bold {palette.bad}" if is_cause else "bold")
        if details:
            name.append(f" ({', '.join(details)})", f"not bold {palette.muted}")
        rows.append((not is_cause, name, Text(status.description)))
    for _, name, description in sorted(rows, key=lambda row: row[0]):
        table.add_row(name, description)
    return table
