"""The timeline with its narration and legend, and the keys that play it."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, TypeVarTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.timer import Timer
from textual.widget import Widget

from pipetui.jobs.comparison import ComparedTimeline
from pipetui.render.reports.figures import legend
from pipetui.render.timeline.captions import (
    caption,
    caption_height,
    playback_status,
    sentence,
    timeline_keys,
)
from pipetui.render.timeline.picture import Picture, draw, heading
from pipetui.timeline.model import Timeline
from pipetui.timeline.playback import Playback
from pipetui.tui.keys import explained, key
from pipetui.tui.messages import CompareRequested, PlanRequested
from pipetui.tui.themes import palette_of

if TYPE_CHECKING:
    from pipetui.render.export.exportables import Exportable
    from pipetui.traces.loaded import LoadedJob

_FRAME_SECONDS = 1 / 24
_ZOOM = 1.6
_Arguments = TypeVarTuple("_Arguments")


def _strip(line: list[Segment], base: Style, width: int) -> Strip:
    """A line over the base style. Blocks, most of a line, have both colours and need no base."""
    segments = [
        segment if (look := segment.style) and look.bgcolor else Segment(segment.text, base + look)
        for segment in line
    ]
    return Strip(segments).adjust_cell_length(width, base)


class TimelinePanel(Widget, can_focus=True):
    """A panel that draws and plays a stack of timelines, or steps as they arrive."""

    DEFAULT_CLASSES = "panel"
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        explained("space", "play", "Play", "Play or pause the view; a run goes on"),
        explained("right", "tick(1)", "Tick", "To the next or previous change", "←→"),
        Binding("left", "tick(-1)", show=False),
        explained("down", "row(1)", "Rank", "Move the cursor between ranks", "↑↓"),
        Binding("up", "row(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        explained("home", "go_to(0)", "Start", "Go to the start of the step"),
        explained("end", "go_to(1)", "End", "Go to the end of the step"),
        explained("enter", "select", "Follow a microbatch", "Light up this microbatch's path"),
        explained(
            "b", "blocker", "Jump to the blocker", "From a gap, go to what the rank waits for"
        ),
        explained("c", "critical", "Critical path", "Show the chain that sets the step's length"),
        explained("plus,equals_sign", f"zoom({_ZOOM})", "Zoom in", "Or Ctrl with the wheel", "+"),
        explained("minus", f"zoom({1 / _ZOOM})", "Zoom out", "Show more of the step", "-"),
        explained("0", "fit", "Fit", "Show the whole step"),
        explained("right_curly_bracket", "pan(0.25)", "Pan right", "Move the view later", "}"),
        explained("left_curly_bracket", "pan(-0.25)", "Pan left", "Move the view earlier", "{"),
        explained("greater_than_sign,full_stop", "speed(2)", "Faster", "Double the speed", ">"),
        explained("less_than_sign,comma", "speed(0.5)", "Slower", "Halve the speed", "<"),
        explained(
            "right_square_bracket", "step(1)", "Next step", "Show the next training step", "]"
        ),
        explained("left_square_bracket", "step(-1)", "Previous step", "Show the one before", "["),
        explained("escape", "release", "Put the cursor away", "And follow a live run again", "esc"),
        key("compare", "Stack this timeline with others"),
        explained("P", "plan", "Use these costs", "Plan a schedule with this timeline's costs"),
    ]

    def __init__(self, empty: str, *, is_compared: bool = False) -> None:
        """Start with the words `empty`. A panel that `is_compared` has no key to add it again."""
        super().__init__()
        self._is_compared = is_compared
        self.playback = Playback()
        # The job that the steps are from, whose diagnosis an exported trace keeps.
        self.job: LoadedJob | None = None
        self.border_title = "Timeline"
        self._empty = empty
        self._titles: tuple[str, ...] = ()
        self._picture: Picture | None = None
        self._strips: list[Strip] | None = None
        self._top = 0
        self._borders = Text(), Text()
        self._player: Timer | None = None
        self._last_frame = 0.0

    def show(
        self,
        stack: Sequence[Timeline],
        titles: Sequence[str] = (),
        least_extent: float = 0.0,
        least_peak: float = 0.0,
    ) -> None:
        """Show what the user has asked for, with the cursor put away."""
        self._titles = tuple(titles)
        self.playback.show(stack, least_extent, least_peak)
        self._changed()

    def update(self, stack: Sequence[Timeline], titles: Sequence[str] = ()) -> None:
        """Show a result that arrived by itself, which must not move the cursor."""
        self._titles = tuple(titles)
        self.playback.update(stack)
        self._changed()

    def place_cursor(self, row: int, time: float) -> None:
        self.playback.place_cursor(row, time)
        self._changed()

    def stream(
        self, steps: Sequence[Timeline], under_way: Timeline | None = None, *, live: bool = False
    ) -> None:
        """Show steps as they arrive. Call `clear` first to begin a new stream."""
        before = self.playback.stack, self.playback.is_live
        self.playback.stream(steps, under_way, live=live)
        if before != (self.playback.stack, self.playback.is_live):
            self._changed()

    def go_to_step(self, step: Timeline) -> None:
        self._act(self.playback.go_to_step, step)

    def settle(self, typical: Timeline) -> None:
        self.playback.settle(typical)
        self._changed()

    def dim(self) -> None:
        """Dim a picture that no longer matches the form, until the next `show`."""
        self.playback.release()
        self.playback.is_stale = True
        self._changed()

    def clear(self, empty: str | None = None) -> None:
        self._empty = empty or self._empty
        self.show(())

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._changed())

    def on_resize(self) -> None:
        self._changed()

    def render_line(self, y: int) -> Strip:
        if self._strips is None:
            width, base = self.size.width, self.rich_style
            self._strips = [_strip(line, base, width) for line in self._lines()]
        if y < len(self._strips):
            return self._strips[y]
        return Strip.blank(self.size.width, self.rich_style)

    def _lines(self) -> list[list[Segment]]:
        (width, height), palette = self.size, palette_of(self.app)
        console, self._picture = self.app.console, None
        if not (width and height):
            return []
        if not self.playback.stack:
            empty = Text.assemble((self._empty, palette.muted))
            wrapped = empty.wrap(console, width, justify="center")
            blank: list[list[Segment]] = [[]] * ((height - len(wrapped)) // 2)
            return blank + [list(line.render(console)) for line in wrapped]
        rows = caption_height(self.playback, width, height)
        picture, words = self._draw(rows)
        if rows and len(words) > rows:  # a long caption takes rows from the lanes, up to half
            rows = min(len(words), max(rows, height // 2))
            picture, words = self._draw(rows)
        self._picture, self._top = picture, picture.top
        spare = height - rows - len(picture.lines)
        above: list[list[Segment]] = [[]] * (spare // 2)
        below: list[list[Segment]] = [[]] * (spare - len(above))
        picture.rows[:0] = [None] * len(above)
        return [*above, *picture.lines, *below, *(list(line.render(console)) for line in words)]

    def _draw(self, caption_rows: int) -> tuple[Picture, list[Text]]:
        (width, height), palette, playback = self.size, palette_of(self.app), self.playback
        picture = draw(
            playback.scene, palette, width, height - caption_rows, self._top, self._titles
        )
        words = self._sentence() or sentence(playback, palette, picture)
        if (keys := self._other_keys()) is None:
            keys = timeline_keys(playback)
        return picture, caption(words, keys, palette, self.app.console, width, caption_rows)

    def _sentence(self) -> Text | None:
        """Words to give in place of the timeline's own."""
        return None

    def _other_keys(self) -> list[tuple[str, str]] | None:
        """Hints to give in place of the timeline's own."""
        return None

    def _changed(self) -> None:
        self._strips = None
        if not self.is_mounted:
            return
        playback = self.playback
        title, subtitle = Text("Timeline"), Text()
        if playback.stack:
            # In a stack, each timeline says over its own lanes where it comes from.
            name = Text((self._titles or [heading(playback.stack[0])])[0])
            name.stylize(palette_of(self.app).schedule_colour(playback.stack[0].name))
            is_single = len(playback.stack) == 1
            title = Text.assemble(name if is_single else "Timelines", playback_status(playback))
            subtitle = legend(
                playback.steps[-1:] or playback.stack, palette_of(self.app), self.size.width - 4
            )
        # Setting either repaints the border, even with the same text.
        if (title, subtitle) != self._borders:
            self._borders = title, subtitle
            self.border_title, self.border_subtitle = title, subtitle
        self._keep_playing()
        self.refresh()

    def _keep_playing(self) -> None:
        if self.playback.is_playing and not self._player:
            self._last_frame = time.monotonic()
            self._player = self.set_interval(_FRAME_SECONDS, self._advance)
        elif self._player and not self.playback.is_playing:
            self._player.stop()
            self._player = None

    def _advance(self) -> None:
        before, self._last_frame = self._last_frame, time.monotonic()
        self._act(self.playback.advance, self._last_frame - before)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "release":  # otherwise Escape belongs to whatever holds the panel
            playback = self.playback
            is_held = playback.is_live and not playback.is_following
            return playback.cursor is not None or is_held or bool(playback.scene.critical)
        return not (action == "compare" and self._is_compared)

    def _act(self, move: Callable[[*_Arguments], None], *arguments: *_Arguments) -> None:
        if self.playback.stack:
            move(*arguments)
            self._changed()
            self._moved()

    def _moved(self) -> None:
        """The user moved the cursor, or lit something up."""

    def action_play(self) -> None:
        self._act(self.playback.toggle_play)

    def action_tick(self, direction: int) -> None:
        self._act(self.playback.tick, direction)

    def action_row(self, count: int) -> None:
        self._act(self.playback.move_row, count)

    def action_page(self, direction: int) -> None:
        self._act(self.playback.move_row, direction * max(1, self.size.height - 5))

    def action_go_to(self, share: float) -> None:
        self._act(self.playback.go_to, share)

    def action_select(self) -> None:
        self._act(self.playback.select)

    def action_blocker(self) -> None:
        if self.playback.stack and not self.playback.jump_to_blocker():
            self.notify("Put the cursor on a gap first: the arrow keys or a click move it.")
        self._changed()

    def action_critical(self) -> None:
        self._act(self.playback.toggle_critical_path)

    def action_zoom(self, factor: float) -> None:
        self._act(self.playback.zoom, factor)

    def action_fit(self) -> None:
        self._act(self.playback.fit)

    def action_pan(self, share: float) -> None:
        self._act(self.playback.pan, share)

    def action_speed(self, factor: float) -> None:
        self._act(self.playback.change_speed, factor)

    def action_step(self, direction: int) -> None:
        self._act(self.playback.change_step, direction)

    def action_release(self) -> None:
        self._act(self.playback.release)

    def action_compare(self) -> None:
        if timeline := self.finished_step():
            origin = ", at its own costs" if timeline.is_simulated else ""
            label = f"{heading(timeline)}{origin}"
            self.post_message(CompareRequested([ComparedTimeline(label, timeline)]))

    def action_plan(self) -> None:
        if timeline := self.finished_step():
            if timeline.is_simulated:
                self.notify("This is a prediction. Costs come from a timeline that was run.")
            else:
                self.post_message(PlanRequested(timeline))

    def exportables(self, caption: str) -> "list[Exportable]":
        from pipetui.render.export.exportables import of_timelines

        playback = self.playback
        is_whole = all(timeline.now is None for timeline in playback.stack)
        stack = playback.stack if is_whole else playback.steps[-1:]
        if playback.is_stale or not stack:
            return []
        return of_timelines(stack, self._titles if is_whole else (), caption, self.job)

    def finished_step(self) -> Timeline | None:
        """The step on show or, if the view was paused within one, the latest whole one."""
        playback = self.playback
        if playback.stack and playback.focus[0].now is None:
            return playback.focus[0]
        if not playback.steps:
            self.notify("There is no finished step yet.")
        return playback.steps[-1] if playback.steps else None

    def on_click(self, event: events.Click) -> None:
        picture, offset = self._picture, event.get_content_offset(self)
        if picture and offset and offset.y < len(picture.rows):
            row = picture.rows[offset.y]
            moment = picture.time_at(offset.x)
            self._act(self.playback.point_at, self.playback.row if row is None else row, moment)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -1)

    def _wheel(self, event: events.MouseEvent, direction: int) -> None:
        event.stop()
        if event.ctrl:
            self._act(self.playback.zoom, _ZOOM**-direction)
        elif event.shift:
            self._act(self.playback.pan, 0.1 * direction)
        elif self.playback.cursor is None:
            self._top = max(0, self._top + 3 * direction)
            self._changed()
        else:
            self.action_row(direction)
