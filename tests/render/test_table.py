import csv
import io
import json

import pytest
from rich.console import Console

from pipetui.base.errors import InputError
from pipetui.render.export.tables import as_csv, as_latex, as_markdown, export_table
from pipetui.render.palette import DARK
from pipetui.render.table import Column, Table, figure

ROWS = [{"name": "b", "rate": 1500.0}, {"name": "[red]a", "rate": None}, {"name": "c", "rate": 2.0}]
COLUMNS = [
    Column("name", lambda row: row["name"]),
    figure("rate", lambda row: row["rate"], "{:,.0f}".format, "rate", drop_order=1),
]
TABLE = Table(COLUMNS, ROWS, dict, lambda: {"rows": ROWS}, "Title", ["A note."])


def test_rich_shows_users_text_as_text_and_aligns_numbers():
    console = Console(file=io.StringIO(), width=5)
    TABLE.print(console, DARK)
    assert console.file.getvalue().splitlines()[1:3] == ["b       1,500", "[red]a      –"]


def test_each_ending_gets_its_format(tmp_path):
    for ending in ("csv", "json", "MD"):
        export_table(TABLE, tmp_path / f"t.{ending}")
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        "name,rate",
        "b,1500.0",
        "[red]a,",
        "c,2.0",
    ]
    assert json.loads((tmp_path / "t.json").read_text()) == {"rows": ROWS}
    markdown = (tmp_path / "t.MD").read_text()
    assert markdown.startswith("**Title**\n\n| name | rate |\n| --- | ---: |\n| b | 1,500 |\n")
    assert markdown.endswith("| c | 2 |\n\nA note.\n")


def test_another_ending_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.md for Markdown; \.tex for LaTeX"):
        export_table(TABLE, tmp_path / "t.xlsx")


def test_blanks_sort_last_either_way():
    def names(descending):
        return [row["name"] for row in TABLE.sorted_by("rate", descending=descending).rows]

    assert (names(False), names(True)) == (["c", "b", "[red]a"], ["b", "c", "[red]a"])


def test_a_spare_column_goes_only_when_it_does_not_fit_and_is_not_needed():
    counts = [
        len(t.columns) for t in (TABLE.fitted(13), TABLE.fitted(12), TABLE.fitted(1, ["rate"]))
    ]
    assert counts == [2, 1, 2]


@pytest.mark.parametrize(
    "name", ["=1+1", "+cmd|x", "-2", "@SUM(A1)", " =x", "1e5", "3/4", "2024-01-02", "007", "TRUE"]
)
def test_a_spreadsheet_gets_users_text_as_text(name):
    text = as_csv(Table(COLUMNS, [{"name": name, "schedule": "1f1b", "figure": -2.5}], dict))
    assert list(csv.reader(io.StringIO(text)))[1] == [f"'{name}", "1f1b", "-2.5"]


def test_markdown_keeps_users_text_in_its_cell():
    table = as_markdown(Table(COLUMNS[:1], [{"name": "a|b\n<i>\x1b"}]))
    assert table.splitlines()[2] == r"| a\|b \<i\>\\x1b |"


def test_latex_keeps_users_text_in_its_cell():
    lines = as_latex(Table(COLUMNS, [{"name": "[a]&b_\\x 5% 2×", "rate": None}])).splitlines()
    assert lines[2] == r"  \begin{tabular}{lr}"
    assert lines[6] == r"    {[}a]\&b\_\textbackslash{}x 5\% 2$\times$ & -- \\"
