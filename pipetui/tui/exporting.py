"""Asking which of the things on the screen to export, and to which file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Protocol, runtime_checkable

from rich.text import Text
from textual.app import App
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static

from pipetui.base.text import printable
from pipetui.render.export.exportables import Exportable, for_path
from pipetui.render.export.formats import choices_in
from pipetui.tui.dialogs import SaveAs, show_cautions


@runtime_checkable
class _Exporting(Protocol):
    def exportables(self, caption: str) -> list[Exportable]: ...


def on_screen(place: Widget, caption: str = "") -> list[Exportable]:
    """What the widgets in view offer, the focused one's first. `caption` gives the settings."""
    widgets = sorted(place.query("*"), key=lambda widget: not widget.has_focus)
    in_view = (each for each in widgets if each.region and isinstance(each, _Exporting))
    found = [exportable for widget in in_view for exportable in widget.exportables(caption)]
    return sorted(found, key=lambda exportable: exportable.is_part)


def ask_to_export(app: App[object], offered: Sequence[Exportable]) -> None:
    if offered:
        app.push_screen(_ExportDialog(offered))
    else:
        app.notify("There is nothing to export yet.")


class _ExportDialog(SaveAs):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "choose(1)", show=False),
        Binding("up", "choose(-1)", show=False),
    ]

    def __init__(self, offered: Sequence[Exportable]) -> None:
        super().__init__("Export", "", offered[0].file_name, self._write, says_saved=False)
        self._offered, self._chosen = offered, offered[0]
        self._list = OptionList(
            *(Text(printable(each.title)) for each in offered), id="offered", compact=True
        )
        self._list.can_focus = False
        if len(offered) > 1:
            self.keys = f"↑↓ choose · {self.keys}"

    def above_explanation(self) -> Iterator[Widget]:
        yield self._list

    def action_choose(self, direction: int) -> None:
        self._list.highlighted = ((self._list.highlighted or 0) + direction) % len(self._offered)

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        """The name follows the choice, until the user has typed one."""
        self._chosen = self._offered[event.option_index]
        name = self.query_one(Input)
        is_still_suggestion = name.value == self._value
        if is_still_suggestion and name.value != self._chosen.file_name:
            name.value = self._chosen.file_name
            name.select_all()
        self._value = self._chosen.file_name
        explanation = f"End the name with {choices_in(self._chosen.formats)}. {self._chosen.note}"
        self.query_one(".muted", Static).update(Text(explanation.strip()))

    def _write(self, path: Path) -> None:
        exportable = for_path(path, self._chosen, self._offered)
        cautions = exportable.write(path)
        if not exportable.reports_itself:
            self.notify(f"Saved {path}\n{exportable.title}")
        show_cautions(self.app, cautions or ())
