"""A form as lines of text."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style

from pipetui.base.text import printable
from pipetui.costs.models.configs import title_of_file
from pipetui.render.palette import Palette, blend, style
from pipetui.schedules.catalog import title_of
from pipetui.settings.values import NameOrFile, ScheduleName, to_text
from pipetui.tui.form.state import FormState


class FormLine(NamedTuple):
    """A line of a form. A click puts the cursor on `stop`. `arrows` are where ‹ and › stand."""

    segments: list[Segment]
    stop: str | None = None
    arrows: tuple[int, int] | None = None


def draw_form(state: FormState, width: int, palette: Palette, *, has_focus: bool) -> list[FormLine]:
    painter = _Painter(state, width, palette, has_focus)
    return [line for title in state.sections for line in painter.section(title)]


class _Painter(NamedTuple):
    state: FormState
    width: int
    palette: Palette
    has_focus: bool

    def section(self, title: str) -> Iterator[FormLine]:
        state, palette = self.state, self.palette
        heading = style(palette.text, self._background(title), bold=True)
        pointer = self._pointer(title)
        if title in state.folded:
            count = state.changed_in(title)
            name, note = f"{pointer} ▸ {title}", f"{count} set  " if count else ""
            rest = Segment(
                note.rjust(self.width - len(name)), style(palette.muted, self._background(title))
            )
            yield FormLine([Segment(name, heading), rest], title)
            return
        is_active = self.has_focus and state.cursor in (title, *state.sections[title])
        border = style(
            blend(palette.accent, palette.background, 0.3) if is_active else palette.faint
        )
        name = f"{pointer}▾ {title} " if title in state.foldable else f"{pointer}{title} "
        rest = Segment("─" * (self.width - len(name) - 3) + "╮", border)
        stop = title if title in state.foldable else None
        yield FormLine([Segment("╭─", border), Segment(name, heading), rest], stop)
        for field in state.sections[title]:
            segments, arrows = self._field(field)
            yield FormLine([Segment("│", border), *segments, Segment("│", border)], field, arrows)
        yield FormLine([Segment(f"╰{'─' * (self.width - 2)}╯", border)])

    def _is_current(self, stop: str) -> bool:
        return self.has_focus and stop == self.state.cursor

    def _pointer(self, stop: str) -> str:
        return ">" if self._is_current(stop) and not self.palette.has_colour else " "

    def _background(self, stop: str) -> str | None:
        palette = self.palette
        if stop == self.state.faulty:
            return blend(palette.background, palette.bad, 0.3)
        return blend(palette.background, palette.accent, 0.25) if self._is_current(stop) else None

    def _value_and_colour(self, name: str) -> tuple[str, str]:
        state, palette = self.state, self.palette
        field, text = state.fields[name], state.texts[name]
        if name in state.locked:
            return state.locked[name], blend(palette.muted, palette.background, 0.25)
        if not text:
            known = state.automatic.get(name)
            words = f"{known} auto" if known else field.blank or to_text(field.default)
            return words, palette.muted
        if field.kind == ScheduleName():
            return title_of(text), palette.schedule_colour(text)
        if isinstance(field.kind, NameOrFile):
            return title_of_file(text), palette.text
        return text, palette.text

    def _field(self, name: str) -> tuple[list[Segment], tuple[int, int] | None]:
        state, palette, background = self.state, self.palette, self._background(name)
        is_current, has_arrows = self._is_current(name), state.is_steppable(name)
        label = f"{self._pointer(name)}{state.fields[name].label} "
        words, colour = self._value_and_colour(name)
        opening, closing = ("‹ ", " › ") if has_arrows else ("", " ")
        room = max(1, self.width - 2 - len(label) - len(opening) - len(closing))
        value_style = style(colour, background, bold=is_current)
        if is_current and state.caret is not None and (text := state.texts[name]):
            first = max(0, state.caret - room + 1)
            before, under, after = (
                printable(part)
                for part in (
                    text[first : state.caret],
                    text[state.caret : state.caret + 1],
                    text[state.caret + 1 : first + room],
                )
            )
            closing = closing if under else closing[1:]
            caret = value_style + Style(reverse=True)
            value = [
                Segment(before, value_style),
                Segment(under or " ", caret),
                Segment(after, value_style),
            ]
        else:
            words = printable(words)
            if cell_len(words) > room:
                words = set_cell_size(words, room - 1) + "…"
            value = [Segment(words, value_style)]
        used = len(label) + len(opening) + len(closing) + sum(cell_len(each.text) for each in value)
        label += " " * (self.width - 2 - used)
        arrow = style(palette.accent if is_current else palette.muted, background)
        label_colour = palette.text if is_current else palette.muted
        segments = [
            Segment(label, style(label_colour, background)),
            Segment(opening, arrow),
            *value,
        ]
        arrow_columns = (len(label) + 1, self.width - 3) if has_arrows else None
        return [*segments, Segment(closing, arrow)], arrow_columns
