"""Choosing a file."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, OptionList

from pipetui.base.text import printable
from pipetui.settings.profiles import bundled_profiles, summary_of
from pipetui.tui.dialogs import Dialog
from pipetui.tui.themes import palette_of

_MOST_ROWS = 300
_TIMELINE_ENDINGS = (".jsonl", ".json", ".json.gz")


class _Row(NamedTuple):
    name: str
    note: str
    path: Path
    is_choice: bool = True


def _rows(typed: str, endings: tuple[str, ...], profiles: bool) -> Iterator[_Row]:
    """The files and folders that match the typed text: a folder, and then part of a name."""
    head, part = os.path.split(os.path.expanduser(typed))
    folder, part = Path(head or "."), part.lower()
    try:
        names = sorted(os.listdir(folder), key=str.lower)
    except (OSError, ValueError):
        return
    has_timelines = any(name.endswith(_TIMELINE_ENDINGS) for name in names)
    if has_timelines and ".jsonl" in endings and head and not part:
        yield _Row("this folder", "all of its ranks, as one recording or trace", folder)
    if not part.startswith("."):
        names = [name for name in names if not name.startswith(".")]
    matching = [name for name in names if part in name.lower()]
    for name in sorted(matching, key=lambda name: name.lower() != part):
        # A job's script or log may have any name.
        is_offered = name.lower().endswith(endings) or (profiles and name.lower() == part)
        if is_offered and os.path.isfile(folder / name):
            note = summary_of(folder / name) if name.endswith(".toml") else ""
            yield _Row(name, note, folder / name)
    if profiles and not head:
        for name, path in bundled_profiles().items():
            if part in name:
                yield _Row(name, summary_of(path), path)
    if part in ("", ".", ".."):
        matching.append("..")
    for name in matching:
        if os.path.isdir(folder / name):
            yield _Row(f"{name}/", "", Path(os.path.normpath(folder / name)), is_choice=False)


class Picker(Dialog[Path]):
    """Lists files with these endings, and with `profiles` the bundled ones too."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "move(1)", show=False),
        Binding("up", "move(-1)", show=False),
    ]

    def __init__(self, title: str, endings: tuple[str, ...], *, profiles: bool = False) -> None:
        super().__init__()
        self._title, self._endings, self._profiles = title, endings, profiles
        self._rows: list[_Row] = []
        self._list = OptionList(compact=True)
        self._list.can_focus = False

    def compose(self) -> ComposeResult:
        with self.frame(self._title, "↑↓ choose · enter open · esc cancel", "-large -picker"):
            yield Input(placeholder="Type to filter, or a path", compact=True)
            yield self._list

    def on_mount(self) -> None:
        self._fill("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._fill(event.value)

    def on_input_submitted(self) -> None:
        self._list.action_select()

    def action_move(self, direction: int) -> None:
        if direction > 0:
            self._list.action_cursor_down()
        else:
            self._list.action_cursor_up()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_index >= len(self._rows):
            return
        row, typed = self._rows[event.option_index], self.query_one(Input)
        if row.is_choice:
            self.dismiss(row.path)
        else:
            typed.value = "" if row.path == Path() else os.path.join(row.path, "")
            typed.action_end()

    def _fill(self, typed: str) -> None:
        muted = palette_of(self.app).muted
        self._rows = list(_rows(typed.strip(), self._endings, self._profiles))[:_MOST_ROWS]
        width = min(24, max((len(row.name) for row in self._rows), default=0)) + 2
        labels = [
            Text.assemble(printable(f"{row.name}  ".ljust(width)), (printable(row.note), muted))
            for row in self._rows
        ]
        nothing = Text(f"No {', '.join(self._endings)} file or folder matches.", muted)
        self._list.set_options(labels or [nothing])
        self._list.highlighted = 0 if labels else None


def pick_file(
    title: str, endings: tuple[str, ...], app: App[object], use: Callable[[str], object]
) -> None:
    def chosen(path: Path | None) -> None:
        if path:
            use(str(path.absolute()))

    app.push_screen(Picker(title, endings), chosen)


pick_schedule = partial(pick_file, "Choose a schedule", (".csv", ".tsv", ".txt"))
