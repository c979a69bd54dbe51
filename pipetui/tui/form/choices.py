"""The list that a field with choices opens."""

from collections.abc import Callable, Sequence

from rich.table import Table
from rich.text import Text
from textual.app import App, ComposeResult
from textual.widgets import OptionList

from pipetui.schedules.catalog import SCHEDULE_TYPES, title_of
from pipetui.settings.fields import Field
from pipetui.settings.kinds import ScheduleName
from pipetui.text import printable
from pipetui.tui.dialogs import Dialog
from pipetui.tui.picker import pick_schedule
from pipetui.tui.themes import palette_of


class _Choices(Dialog[int]):
    def __init__(self, title: str, rows: Sequence[Table], current: int) -> None:
        super().__init__()
        self._title, self._list = title, OptionList(*rows, compact=True)
        self._list.highlighted = current

    def compose(self) -> ComposeResult:
        with self.frame(self._title, "↑↓ choose · enter use · esc cancel", "-choices"):
            yield self._list

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)


def ask_for_choice(
    app: App[object],
    field: Field,
    choices: Sequence[str],
    current: str,
    use: Callable[[str], object],
) -> None:
    """A schedule may also be a file."""
    palette, is_schedule = palette_of(app), field.kind == ScheduleName()

    def row(name: str, summary: str = "", colour: str = "") -> Table:
        table = Table.grid()
        table.add_column(width=16)
        table.add_row(Text(printable(name), colour), Text(summary, palette.muted))
        return table

    def chosen(index: int | None) -> None:
        if index == len(choices):
            pick_schedule(app, use)
        elif index is not None:
            use(choices[index])

    rows = [
        row(built_in.title, built_in.summary, palette.schedule_colour(choice))
        if (built_in := SCHEDULE_TYPES.get(choice))
        else row(title_of(choice) or field.blank)
        for choice in choices
    ]
    rows += [row("CSV file…", "An order of your own, in torch's format.")] * is_schedule
    app.push_screen(_Choices(field.label, rows, choices.index(current)), chosen)
