"""What is shown with a recording or a trace: its figures, its steps, and where its ranks are."""

from rich.table import Table
from rich.text import Text

from pipetui.render.charts import Chart, Series
from pipetui.render.figures import Figures, timeline_figures
from pipetui.render.palette import Palette
from pipetui.timeline.model import EMULATED, Timeline
from pipetui.timeline.opened import Opened, Pipeline, name_ranks
from pipetui.timeline.standings import State

NO_STEPS = "Each step's time appears here once there are two."


def step_figures(pipeline: Pipeline, timeline: Timeline) -> Figures:
    figures, step = timeline_figures(timeline), pipeline.figures_of(timeline)
    if step and step.loss is not None:
        figures.insert(2, ("loss", f"{step.loss:.3g}"))
    if step and step.tokens_per_second:
        name = "emulated tokens/s" if timeline.source == EMULATED else "tokens/s"
        figures.insert(2, (name, f"{step.tokens_per_second:,.0f}"))
    return figures


def pipeline_name(opened: Opened, index: int) -> str:
    """Nothing when the job has only the one."""
    if len(opened.pipelines) == 1:
        return ""
    ranks = name_ranks(opened.pipelines[index].ranks)
    return f"pipeline {index + 1} of {len(opened.pipelines)} (the job's {ranks})"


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
            Series("a rank's mean compute", list(zip(numbers, computes, strict=True))),
        ),
        x_label="step",
        from_zero=False,
    )


def standings_table(pipeline: Pipeline, palette: Palette) -> Table:
    """The ranks that others wait for come first, so that they fit where not all do."""
    standings = pipeline.standings
    awaited = {standing.waits_for for standing in standings}
    has_hosts = len({standing.host for standing in standings}) > 1
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column()
    rows = []
    for standing in standings:
        rank = standing.rank
        is_cause = standing.waits_for is None and (
            rank in awaited or standing.state is State.FAILED
        )
        details = [f"job's rank {pipeline.ranks[rank]}"] * (pipeline.ranks[rank] != rank)
        details += [standing.host] * has_hosts
        name = Text(f"rank {rank}", f"bold {palette.bad}" if is_cause else "bold")
        if details:
            name.append(f" ({', '.join(details)})", f"not bold {palette.muted}")
        rows.append((not is_cause, name, Text(standing.description)))
    for _, name, description in sorted(rows, key=lambda row: row[0]):
        table.add_row(name, description)
    return table
