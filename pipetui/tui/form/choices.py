"""The list that a field with choices opens."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from rich.table import Table
from rich.text import Text
from textual.app import App, ComposeResult
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from pipetui.base.errors import InputError
from pipetui.base.text import printable
from pipetui.render.reports.estimate import gpu_summary, model_summary
from pipetui.schedules.catalog import title_of
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.settings.fields import Field
from pipetui.settings.model import size_of
from pipetui.settings.values import ModelName
from pipetui.tui.background import attempt, in_background
from pipetui.tui.dialogs import Dialog, Prompt
from pipetui.tui.picker import pick_file, pick_schedule
from pipetui.tui.themes import palette_of


class _Choices(Dialog[int]):
    """A list to choose a row from. Each of `headings` stands above the row with its index."""

    def __init__(
        self, title: str, rows: Sequence[Table], current: int, headings: Mapping[int, Text]
    ) -> None:
        super().__init__()
        options = []
        for index, row in enumerate(rows):
            if index in headings:
                options.append(Option(headings[index], disabled=True))
            options.append(Option(row, id=str(index)))
        self._title, self._list = title, OptionList(*options, compact=True)
        self._list.highlighted = self._list.get_option_index(str(current))

    def compose(self) -> ComposeResult:
        with self.frame(self._title, "↑↓ choose · enter use · esc cancel", "-choices"):
            yield self._list

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(int(event.option_id or 0))


def _ask_for_model(app: App[object], use: Callable[[str], object]) -> None:
    def fetch(typed: str | None) -> None:
        def fetched(result: object) -> None:
            if isinstance(result, InputError):
                app.notify(str(result), severity="error", timeout=15)
            else:
                use(name)

        if name := ModelName().parse(typed or ""):
            app.notify(f"Reading {name}…", timeout=2)
            in_background(app, partial(attempt, partial(size_of, name)), fetched)

    explanation = "A config.json or its folder, or a Hugging Face id such as Qwen/Qwen3-32B."
    app.push_screen(Prompt("A model of your own", explanation, "", str), fetch)


_ask_for_gpu = partial(pick_file, "Choose a GPU's file", (".toml",))


class _OwnChoice(NamedTuple):
    """A list's last row, which asks for the user's own value. `describe` explains the others."""

    label: str
    summary: str
    ask: Callable[[App[object], Callable[[str], object]], None]
    describe: Callable[[str], str] = lambda name: ""


_OWN_CHOICES = {
    "schedule": _OwnChoice("CSV file…", "An order of your own, in torch's format.", pick_schedule),
    "model": _OwnChoice(
        "Another…", "A config.json, or a Hugging Face id.", _ask_for_model, model_summary
    ),
    "gpu": _OwnChoice("TOML file…", "A GPU of your own.", _ask_for_gpu, gpu_summary),
}


def _family_headings(choices: Sequence[str]) -> dict[int, str]:
    """Headings by row: each schedule family at its first row, and "Your own" after them all."""
    families = [getattr(SCHEDULE_TYPES.get(choice), "family", "") for choice in choices]
    headings = {families.index(family): family for family in families if family}
    if headings:
        last_built_in = max(index for index, family in enumerate(families) if family)
        headings[last_built_in + 1] = "Your own"
    return headings


def ask_for_choice(
    app: App[object],
    field: Field,
    choices: Sequence[str],
    current: str,
    use: Callable[[str], object],
) -> None:
    """Open a field's list. A schedule, a model or a GPU may also be the user's own."""
    palette, own = palette_of(app), _OWN_CHOICES.get(field.name)

    def row(name: str, summary: str = "", colour: str = "") -> Table:
        table = Table.grid()
        indent = " " if field.name == "schedule" else ""  # under its family
        table.add_column(width=22 if indent else 17)
        table.add_row(Text(indent + printable(name), colour), Text(summary, palette.muted))
        return table

    def chosen(index: int | None) -> None:
        if own and index == len(choices):
            own.ask(app, use)
        elif index is not None:
            use(choices[index])

    rows = []
    for choice in choices:
        if built_in := SCHEDULE_TYPES.get(choice):
            rows.append(row(built_in.title, built_in.summary, palette.schedule_colour(choice)))
        else:
            summary = own.describe(choice) if own and choice else ""
            rows.append(row(title_of(choice) or field.blank, summary))
    if own:
        rows.append(row(own.label, own.summary))
    headings = {
        index: Text(name, f"bold {palette.text}")
        for index, name in _family_headings(choices).items()
    }
    app.push_screen(_Choices(field.label, rows, choices.index(current), headings), chosen)
