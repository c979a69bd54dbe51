import pytest

from pipetui.render.charts.drawing import draw_chart
from pipetui.render.palette import DARK
from pipetui.render.reports.sweep import sweep_table
from pipetui.render.reports.sweep_charts import (
    View,
    metrics_for,
    read_view,
    settings_for,
    sweep_chart,
)
from pipetui.sweeps.results import SweepState
from tests.sweeps.made_up import stored_sweep


def test_charts_plot_the_rows_figures():
    state = stored_sweep(processes=(2, 4))
    title, chart = sweep_chart(state, read_view(state, "efficiency"))
    assert title == "Scaling efficiency against P · measured" and chart.x_names == ["2", "4"]
    assert chart.series[0].label == "GPipe"
    assert [y for _, y in chart.series[0].points] == pytest.approx([0.8, 0.4])
    _, chart = sweep_chart(state, View())
    faster = next(series for series in chart.series if series.label == "1F1B")
    assert [y for _, y in faster.points] == pytest.approx([1.2, 1.2])
    assert all(1 < low < 1.2 < high for low, high in faster.intervals)


def test_emulated_rows_are_never_ranked_or_plotted_with_real_ones():
    state = stored_sweep(emulate=(1.0, None))
    ranked = sweep_table(state, "throughput", descending=True).rows
    assert [row.source for row in ranked] == ["measured"] * 4 + ["emulated"] * 4
    for source, is_fast in (("measured", False), ("emulated", True)):
        title, chart = sweep_chart(state, View("throughput"), source)
        assert title.endswith(source)
        assert {y > 5000 for series in chart.series for _, y in series.points} == {is_fast}


def test_every_view_draws_with_and_without_results():
    done = stored_sweep(virtual_stages=(2, 4), dim=(None, 16), microbatches=(2, 4, 8))
    for state in (done, SweepState(done.grid)):
        for view in (View(m, s) for m in metrics_for(state) for s in settings_for(state.grid)):
            picture = draw_chart(sweep_chart(state, view)[1], 70, 14, DARK).plain
            assert ("┤" in picture) == (state is done), view
