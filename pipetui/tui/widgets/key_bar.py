"""The footer. Unlike Textual's, it gives up its least needed keys when the screen is narrow."""

from collections.abc import Callable, Mapping

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.widget import Widget

from pipetui.tui.themes import palette_of

_FIRST = ("start", "stop")
_LAST = ("leave_form", "form", "open", "save", "help", "command_palette", "quit")
_DROPPED_FIRST = ("save", "open", "command_palette")
_DROPPED_LAST = ("hint", "keep", "leave", "quit", "form", "leave_form", "help", "start", "stop")


class KeyBar(Widget):
    DEFAULT_CSS = "KeyBar { dock: bottom; height: 1; background: $panel; text-wrap: nowrap; }"
    ALLOW_SELECT = False

    def __init__(self, names: Callable[[], Mapping[str, str]] = dict) -> None:
        """Take `names`, which gives the actions whose names depend on the moment.

        An action with an empty name is left out.
        """
        super().__init__()
        self._names = names
        self._drawn: object = None
        self._right_edges: list[tuple[int, Binding]] = []

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._redraw())

    def _redraw(self) -> None:
        if (wanted := (self._wanted(), self._names())) != self._drawn:
            self._drawn = wanted
            self.refresh()

    def render(self) -> Text:
        accent, line = palette_of(self.app).accent, Text()
        names = {"command_palette": "Commands", **self._names()}
        labels = {
            binding: Text.assemble(
                (f" {self.app.get_key_display(binding)}", f"bold {accent}"),
                f" {names.get(binding.action, binding.description)} ",
            )
            for binding in self._wanted()
            if names.get(binding.action) != ""
        }
        while sum(map(len, labels.values())) > self.size.width:
            del labels[min(reversed(labels), key=_priority)]
        self._right_edges = []
        for binding, label in labels.items():
            line.append_text(label)
            self._right_edges.append((len(line), binding))
        return line

    def on_click(self, event: events.Click) -> None:
        if binding := next((b for edge, b in self._right_edges if event.x < edge), None):
            self.app.simulate_key(binding.key)

    def _wanted(self) -> list[Binding]:
        by_action: dict[str, Binding] = {}
        for _, binding, enabled, _ in self.screen.active_bindings.values():
            if enabled and (binding.show or binding.action == "command_palette"):
                by_action.setdefault(binding.action, binding)
        first, last = (
            [by_action.pop(action) for action in actions if action in by_action]
            for actions in (_FIRST, _LAST)
        )
        return [*first, *by_action.values(), *last]


def _priority(binding: Binding) -> int:
    """The key with the lowest priority is dropped first. An unlisted action has 0."""
    if binding.action in _DROPPED_FIRST:
        return _DROPPED_FIRST.index(binding.action) - len(_DROPPED_FIRST)
    if binding.action in _DROPPED_LAST:
        return _DROPPED_LAST.index(binding.action) + 1
    return 0
