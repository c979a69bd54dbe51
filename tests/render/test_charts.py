"""plotext aborts the process on bad values, so a failure here is a crashed test run."""

from hypothesis import given
from hypothesis import strategies as st

from pipetui.render.charts.drawing import draw_chart
from pipetui.render.charts.model import Chart, Series
from pipetui.render.palette import DARK, KIND_COLOURS, LIGHT, style
from pipetui.schedules.registry import SCHEDULE_TYPES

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


def dots(picture, schedule):
    """The braille cells in this schedule's colour, each with its row and column."""
    look, text = style(DARK.schedule_colour(schedule)), picture.plain
    places = (at for span in picture.spans if span.style == look for at in range(*span[:2]))
    return {(text.count("\n", 0, at), at - text.rfind("\n", 0, at), text[at]) for at in places}


def test_crossing_lines_keep_to_their_own_cells_and_are_named_at_their_ends():
    def cells(picture, series):
        return {(row, column) for row, column, char in dots(picture, series.schedule) if char > "⠀"}

    rising = Series("aa", [(0, 0), (9, 9)], schedule="gpipe")
    falling = Series("bb", [(0, 9), (9, 0)], schedule="1f1b")
    both = draw_chart(Chart([rising, falling]), 40, 12, DARK)
    for series in (rising, falling):
        alone = draw_chart(Chart([series]), 40, 12, DARK)
        assert set() < cells(both, series) <= cells(alone, series)
    rows = both.plain.splitlines()
    assert rows[0].endswith("●aa") and rows[-3].endswith("○bb")


def test_two_flat_lines_in_one_row_stay_two_straight_lines_with_their_own_marks():
    lines = [("1f1b", 2.0), ("zbv", 2.6), ("gpipe", 16)]
    chart = Chart([Series(name, [(0, y), (9, y)], schedule=name) for name, y in lines])
    (row,) = (x[:50] for x in draw_chart(chart, 60, 9, DARK).plain.splitlines() if "●" in x[:50])
    (char,) = {char for char in row[6:] if char > "⠀"}
    assert (ord(char) - ord("⠀")).bit_count() == 4 and "○" in row


def test_a_line_that_another_would_hide_still_shows():
    lines = [("1f1b", 2.0), ("zbv", 2.1), ("gpipe", 16)]
    chart = Chart([Series(name, [(0, y), (9, y)], schedule=name) for name, y in lines])
    picture = draw_chart(chart, 40, 9, DARK)
    assert all(len(dots(picture, name)) > 5 for name, _ in lines)


def test_no_schedule_has_anothers_colour_or_a_kinds():
    for palette in (DARK, LIGHT):
        colours = [palette.schedule_colour(name) for name in (*SCHEDULE_TYPES, "mine.csv")]
        assert len({*colours, *KIND_COLOURS.values()}) == len(colours) + len(KIND_COLOURS)
    assert DARK.schedule_colour("/a/mine.csv") == DARK.schedule_colour("mine.csv")
