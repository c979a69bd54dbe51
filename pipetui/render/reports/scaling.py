"""The best plan for each of several counts of GPUs, as a table and a chart."""

from collections.abc import Mapping
from dataclasses import replace

from pipetui.estimates.setup import degrees_of
from pipetui.estimates.training import Training
from pipetui.planner.plan import Plan
from pipetui.planner.rated_setup import RatedSetup
from pipetui.render.charts.model import Chart, Series
from pipetui.render.reports.setups import setups_table
from pipetui.render.table import Table, figure

SCALING_TITLE = "The best plan for each count of GPUs · estimated"


def scaling_table(
    plans: Mapping[int, Plan], tokens: float | None, scale: float
) -> Table[RatedSetup]:
    """`scale` is how many times as long a step really takes."""

    def gpus(row: RatedSetup) -> int:
        return degrees_of(row.settings).gpus

    def training(row: RatedSetup) -> Training:
        estimate = plans[gpus(row)].prediction.estimate
        assert tokens and estimate
        return Training.of(tokens, estimate, scale)

    table = setups_table([plan.setups[0].scaled(scale) for plan in plans.values()])
    columns = [figure("GPUs", gpus, "{:,}".format), *table.columns]
    if tokens:
        columns.append(figure("Days", lambda row: training(row).days, "{:,.1f}".format))
        columns.append(figure("GPU-hours", lambda row: training(row).gpu_hours, "{:,.0f}".format))
    return replace(table, columns=columns, title=SCALING_TITLE)


def scaling_chart(plans: Mapping[int, Plan], scale: float) -> Chart:
    points = [(gpus, plan.setups[0].tokens_per_second / scale) for gpus, plan in plans.items()]
    fewest, rate = points[0]
    linear = [(gpus, rate * gpus / fewest) for gpus in plans]
    series = [
        Series("in proportion", linear, ink="muted"),
        Series("best plan", points, "points", ink="good"),
    ]
    return Chart(series, "GPUs", y_name="Estimated tokens/s")
