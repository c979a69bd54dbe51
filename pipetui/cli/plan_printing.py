"""Printing a plan, and its race."""

from pathlib import Path

import click

from pipetui.base.text import printable
from pipetui.cli import output
from pipetui.frameworks.megatron.framework import NOT_ITS_OWN
from pipetui.planner.plan import Plan
from pipetui.planner.race import RacedPlan
from pipetui.render.charts.drawing import draw_chart
from pipetui.render.reports import plan as reports
from pipetui.render.reports import plan_words
from pipetui.render.reports.figures import figure_row, palette_for
from pipetui.render.reports.setups import setups_table

_CHART_HEIGHT = 14


def print_plan(plan: Plan, csv: Path | None) -> None:
    out = output.console()
    palette = palette_for(out)
    for line in plan_words.summary(plan, None, palette):
        out.print(line, soft_wrap=not out.is_terminal)
    out.print()
    if plan.setups:
        out.print(reports.setups_title(plan), style="bold")
        out.print(setups_table(plan.setups).fitted(out.width).rich(palette))
    else:
        _print_ranking(plan)
    out.print()
    output.print_timeline(plan.timeline, reports.plan_figures(plan))
    if estimate := plan.prediction.estimate:
        output.print_estimate(estimate)
    else:
        out.print()
        out.print(plan_words.costs_line(plan), style=palette.muted, soft_wrap=not out.is_terminal)
    if estimate and len(plan.split or ()) > 1:
        out.print(
            f"Layers by stage: {plan_words.split_words(plan, plan.split)}", style=palette.muted
        )
    if export := plan.export(csv):
        click.echo(f"\n{printable(export.text)}", nl=False)


def _print_ranking(plan: Plan) -> None:
    out = output.console()
    palette = palette_for(out)
    table = reports.ranking_table(plan).rich(palette)
    table.columns[-1].no_wrap = False
    out.print(table)
    if hidden := sum(each.reason != NOT_ITS_OWN for each in plan.candidates) - table.row_count:
        out.print(f" --json has the other choices of v, {hidden} in all.", style=palette.muted)
    if sum(candidate.makespan is not None for candidate in plan.candidates) > 1:
        out.print(
            f"\n{reports.step_heading(plan)}, against peak memory · {plan.timeline.source}",
            style="bold",
        )
        chart = reports.tradeoff_chart(plan)
        out.print(draw_chart(chart, min(out.width, 100), _CHART_HEIGHT, palette))


def print_race(race: RacedPlan) -> None:
    out = output.console()
    out.print()
    out.print(figure_row(reports.race_figures(race), palette_for(out)))
    out.print(plan_words.race_sentence(race), soft_wrap=not out.is_terminal)
