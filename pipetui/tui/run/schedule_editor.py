"""Editing a schedule on its timeline, or as the text of its CSV."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import TextArea

from pipetui.base.errors import InputError
from pipetui.base.files import read_text, write_text
from pipetui.base.text import printable
from pipetui.editing.editor import Editor
from pipetui.editing.text import Reading, action_at, location_of, read_order
from pipetui.jobs.shape import schedule_of
from pipetui.render.reports.editing import editor_figures
from pipetui.render.reports.settings import settings_caption
from pipetui.render.timeline.picture import shape_words
from pipetui.schedules.actions import parts
from pipetui.schedules.catalog import title_of
from pipetui.schedules.csv_format import MAX_FILE_BYTES, write_csv
from pipetui.settings.values import is_schedule_file
from pipetui.sources.choose import choose_source
from pipetui.tui.background import Latest
from pipetui.tui.dialogs import SaveAs, confirm
from pipetui.tui.exporting import ask_to_export, on_screen
from pipetui.tui.keys import key
from pipetui.tui.messages import CompareRequested, SettingsChosen
from pipetui.tui.tab import focus_now
from pipetui.tui.widgets.editing_panel import EditingPanel
from pipetui.tui.widgets.figures import FigureRow
from pipetui.tui.widgets.key_bar import KeyBar
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.workspace import Workspace

_MOST_CHARACTERS = 200_000
_SHOWN_FAULTS = 3


def edit_schedule(app: App[object], workspace: Workspace) -> None:
    """Open the editor on the schedule's file, even a faulty one, or on a built-in's order."""
    settings = workspace.profile.settings
    path = Path(settings.schedule) if is_schedule_file(settings.schedule) else None
    try:
        text = read_text(path, MAX_FILE_BYTES) if path else write_csv(schedule_of(settings)[0])
        if len(text) > _MOST_CHARACTERS:
            raise InputError("This schedule is too large to edit here: use a text editor.")
    except InputError as error:
        app.notify(str(error), severity="error")
    else:
        app.push_screen(ScheduleEditor(printable(text.replace("\t", ",")), path, workspace))


class ScheduleEditor(Screen[None]):
    """The blocks and the text are two views of one order, and an edit of either shows in both."""

    DEFAULT_CSS = """
    ScheduleEditor TextArea.panel {
        display: none; height: auto; min-height: 4; max-height: 35%; padding: 0;
    }
    ScheduleEditor.-text TextArea.panel { display: block; }
    """
    AUTO_FOCUS = "EditingPanel"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("text", "Show the order as CSV, to type or paste, or put that away", show=True),
        Binding("tab", "app.focus_next", "Text or timeline", show=False),
        key("export", "The timeline as a picture, or the order as CSV", show=True),
        Binding("ctrl+s", "keep", "Use", tooltip="Save the CSV, and put it in the form to run"),
        Binding("escape", "leave", "Back", tooltip="Leave the text, or go back to the Run tab"),
    ]

    def __init__(self, text: str, path: Path | None, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._settings = workspace, workspace.profile.settings
        self._stored, self._path = text, path
        self._file_name = path.name if path else f"my-{self._settings.schedule}.csv"
        self._source = choose_source(self._settings)
        self.text_area = TextArea(text, soft_wrap=False, classes="panel")
        self.text_area.border_title = Text(printable(self._file_name))
        self.text_area.border_subtitle = (
            "One row per rank. 2F0 is stage 2, forward, microbatch 0; or B, I, W"
        )
        self.notice = Notice()
        self.panel = EditingPanel(self._on_blocks_edited)
        self.figures = FigureRow()
        self._readings = Latest(self)
        # The text that the timeline was last read from, or written to.
        self._shown_text = text
        # The order of the stored text. Going back to that order brings back its comments too.
        self._stored_order: object = None

    def compose(self) -> ComposeResult:
        yield self.panel
        yield self.figures
        yield self.notice
        yield self.text_area
        yield KeyBar(lambda: {"leave": "Blocks" if self.text_area.has_focus else "Back"})

    def on_mount(self) -> None:
        reading = read_order(self._stored, self._file_name, self._source)
        self._on_text_read(reading)
        if reading.editor:
            self._stored_order = reading.editor.schedule.order
        else:
            self.action_text()

    def _show(self, editor: Editor) -> None:
        timeline, name = editor.timeline, title_of(self._settings.schedule)
        if editor.past and editor.schedule.order != self._stored_order:
            name += ", edited"
        self.panel.edit(editor, f"{name} · {shape_words(timeline)} · {timeline.source}")
        self.figures.show(editor_figures(editor))

    def _on_blocks_edited(self, editor: Editor) -> None:
        if self._readings.is_busy:  # the text is newer than the blocks that were edited
            return
        before = self.panel.editor
        self._show(editor)
        if before and editor.schedule is not before.schedule:
            is_stored = editor.schedule.order == self._stored_order
            self._shown_text = self._stored if is_stored else write_csv(editor.schedule)
            self.text_area.load_text(self._shown_text)
            self._keep_draft()
            self.notice.show()
        if location := location_of(parts(editor.slot)[0], self._shown_text):
            self.text_area.move_cursor(location)

    def _keep_draft(self) -> None:
        self._workspace.draft = None if self._shown_text == self._stored else self._shown_text

    def on_text_area_changed(self) -> None:
        if (text := self.text_area.text) != self._shown_text:
            self._shown_text = text
            self._keep_draft()
            work = partial(read_order, text, self._file_name, self._source, self.panel.editor)
            self._readings.submit(work, self._on_text_read)

    def _on_text_read(self, reading: Reading) -> None:
        self.notice.show(reading.messages[:_SHOWN_FAULTS], "note" if reading.editor else "error")
        if reading.editor:
            self._show(reading.editor)
            self.on_text_area_selection_changed()
        else:
            self.panel.dim()
            self.figures.show([])

    def on_text_area_selection_changed(self) -> None:
        editor, (line, column) = self.panel.editor, self.text_area.cursor_location
        if editor and self.text_area.has_focus and not self.panel.playback.is_stale:
            action = action_at(self.text_area.document[line], column)
            if action and action not in parts(editor.slot):
                self._show(editor.picking(action))

    def on_paste(self, event: events.Paste) -> None:
        """On the timeline, a pasted schedule takes the place of the whole text."""
        if not self.text_area.has_focus:
            self.add_class("-text")
            focus_now(self.text_area)
            self.text_area.replace(event.text, (0, 0), self.text_area.document.end)

    def action_text(self) -> None:
        self.toggle_class("-text")
        focus_now(self.text_area if self.has_class("-text") else self.panel)

    def action_export(self) -> None:
        ask_to_export(self.app, on_screen(self, settings_caption(self._settings)))

    def action_keep(self) -> None:
        def write(path: Path) -> None:
            write_text(path, self.text_area.text, updates=is_schedule_file(path.name))

        explanation = "torch's CSV format. The Run tab will use this file."
        if not self.panel.editor or self.panel.playback.is_stale or self.panel.editor.timeline.ring:
            explanation += " It cannot run until its fault is mended."
        dialog = SaveAs("Save the schedule", explanation, str(self._path or self._file_name), write)
        self.app.push_screen(dialog, self._use)

    def _use(self, name: str | None) -> None:
        if name:
            chosen = replace(self._settings, schedule=str(Path(name).absolute()))
            self.app.post_message(SettingsChosen(chosen))

    def on_compare_requested(self, message: CompareRequested) -> None:
        message.stop()
        self._unless_unsaved(partial(self.app.post_message, CompareRequested(message.entries)))

    def action_leave(self) -> None:
        if self.text_area.has_focus and self.panel.editor and not self.panel.playback.is_stale:
            self.set_focus(self.panel)
        else:
            self._unless_unsaved(self.dismiss)

    def on_unmount(self) -> None:
        if self.app.is_running:  # on exit, `Workspace.rescue` still needs the draft
            self._workspace.draft = None

    def _unless_unsaved(self, proceed: Callable[[], object]) -> None:
        if self._workspace.draft is None:
            proceed()
        else:
            confirm(self.app, "The schedule has not been saved.", "Discard", proceed)
