"""The Plan tab's tables: the built-in schedules, or the best setups for some GPUs."""

from dataclasses import replace

from rich.text import Text

from pipetui.base.text import printable
from pipetui.planner.candidates import Candidate
from pipetui.planner.plan import Plan
from pipetui.planner.rated_setup import RatedSetup
from pipetui.render.reports.plan import ranking_table, setups_title
from pipetui.render.reports.setups import setups_table
from pipetui.render.table import Column, Table
from pipetui.timeline.model import PREDICTED
from pipetui.tui.widgets.sorted_table import SortedTable

# The last column is cut to fit, and dropped if fewer cells than this remain for it.
_LEAST_ROOM = 6


class RankingTable(SortedTable[Candidate]):
    def __init__(self) -> None:
        super().__init__()
        self.plan: Plan | None = None

    @property
    def chosen(self) -> Candidate | None:
        if self.plan is None or self.selected is None:
            return None
        return self.plan.candidates[self.selected]

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.draw())

    def on_resize(self) -> None:
        self.draw()

    def on_data_table_row_highlighted(self) -> None:
        """The last column may be cut short, so the border has the whole of it."""
        words = ""
        if chosen := self.chosen:
            words = chosen.reason or "enter stacks it under the plan"
        self.border_subtitle = Text(printable(words))

    def draw(self) -> None:
        source = self.plan.timeline.source if self.plan else PREDICTED
        self.border_title = f"Built-in schedules · {source}"
        if self.plan is None:
            self.show(Table([Column("Each one, with its step time", str)], []), id)
        else:
            self.show(
                _narrowed(ranking_table(self.plan), self.size.width), self.plan.candidates.index
            )
        self.on_data_table_row_highlighted()


class SetupsTable(SortedTable[RatedSetup]):
    def __init__(self) -> None:
        super().__init__()
        self.border_subtitle = "enter stacks it under the plan"
        self.plan: Plan | None = None

    @property
    def chosen(self) -> RatedSetup | None:
        setups, place = self.plan.setups if self.plan else (), self.selected or 0
        return setups[place] if place < len(setups) else None

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.draw())

    def on_resize(self) -> None:
        self.draw()

    def draw(self) -> None:
        if (plan := self.plan) and plan.setups:
            self.border_title = setups_title(plan)
            self.show(setups_table(plan.setups).fitted(self.size.width - 2), plan.setups.index)


def _narrowed(table: Table[Candidate], width: int) -> Table[Candidate]:
    columns, spare = table.columns[:3], table.columns[3:]
    if sum(map(table.width_of, columns)) >= width:  # as in "Microbatches held"
        columns = [*columns[:2], columns[2]._replace(heading=columns[2].heading.split()[0])]
    # Each column has a cell of padding on either side; the last one's may go under the bar.
    room = width - 2 - sum(map(table.width_of, columns))
    if not spare or room < _LEAST_ROOM:
        return replace(table, columns=columns)

    def shorten(text: str, mark: str) -> str:
        text = text if len(text) <= room else text.partition(mark)[0]
        return text if len(text) <= room else f"{text[: room - 1]}…"

    heading, text = shorten(spare[0].heading, " "), spare[0].text
    last = spare[0]._replace(heading=heading, text=lambda row: shorten(text(row), ":"))
    return replace(table, columns=[*columns, last])
