"""Textual's command palette, which a dialog may cover."""

from rich.console import RenderableType
from textual.command import CommandPalette as TextualPalette

from pipetui.tui.dialogs import backdrop_of


class CommandPalette(TextualPalette):
    def render(self) -> RenderableType:
        return backdrop_of(self)
