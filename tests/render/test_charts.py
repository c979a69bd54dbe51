"""plotext aborts the process on bad values, so a failure here is a crashed test run."""

from hypothesis import given
from hypothesis import strategies as st

from pipetui.render.charts.drawing import draw_chart
from pipetui.render.charts.model import Chart, Series
from pipetui.render.palette import DARK

numbers = st.floats() | st.integers(-3, 3)
series = st.builds(
    Series,
    st.text(max_size=8),
    st.lists(st.tuples(numbers, numbers | st.none()), max_size=5),
    st.sampled_from(["line", "points", "line and points", "bars"]),
    st.lists(st.tuples(numbers, numbers) | st.none(), max_size=5),
)


@given(
    st.lists(series, max_size=3),
    st.booleans(),
    st.lists(numbers, max_size=1),
    st.integers(1, 120),
    st.integers(1, 30),
)
def test_no_data_takes_the_process_down(data, from_zero, levels, width, height):
    chart = Chart(
        data, from_zero=from_zero, levels=levels, marks=[(x, "here") for x in levels], empty="-"
    )
    assert len(draw_chart(chart, width, height, DARK).plain.splitlines()) <= height


def test_an_empty_chart_says_what_would_fill_it():
    chart = Chart([Series("loss", [(1, float("nan"))])], empty="Run something.")
    assert draw_chart(chart, 40, 9, DARK).plain.strip() == "Run something."


def test_points_land_on_their_ticks():
    chart = Chart([Series("", [(0, 0), (1, 1000), (2, 2000)], "points")])
    rows = [row for row in draw_chart(chart, 30, 11, DARK).plain.splitlines() if "●" in row]
    assert [row.split("┤")[0].strip() for row in rows] == ["2k", "1k", "0"]


def test_a_hidden_series_is_named_with_the_one_that_covers_it():
    chart = Chart([Series(name, [(0, 1), (1, 2)]) for name in ("[red]x", "b\x1b")])
    assert "[red]x = b\\x1b" in draw_chart(chart, 40, 9, DARK).plain
