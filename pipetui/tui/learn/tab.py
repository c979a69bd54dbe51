"""The Learn tab. A lesson has settings of its own, and never touches the profile."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import on
from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import OptionList

from pipetui.base.errors import InputError
from pipetui.base.text import printable
from pipetui.editing.editor import Editor
from pipetui.lessons.attempt import Attempt
from pipetui.lessons.checks import events_in
from pipetui.lessons.classroom import Classroom
from pipetui.lessons.model import Lesson, LessonEvent
from pipetui.lessons.player import Player
from pipetui.lessons.reading import load_lesson
from pipetui.lessons.trial import SeparateRuns, race_against_versus, with_results
from pipetui.render.reports import lesson as reports
from pipetui.render.reports.run import progress_words
from pipetui.render.reports.settings import settings_caption
from pipetui.sweeps.race import Race
from pipetui.timeline.model import Timeline
from pipetui.timeline.playback import Scene
from pipetui.tui.keys import key
from pipetui.tui.learn.card import Card
from pipetui.tui.learn.menu import Menu
from pipetui.tui.learn.panel import LessonPanel
from pipetui.tui.picker import Picker
from pipetui.tui.run.throughput_panel import ThroughputPanel
from pipetui.tui.tab import TaskTab, frame_seconds
from pipetui.tui.widgets.editing_panel import EditingPanel
from pipetui.tui.workspace import Workspace

_RACE_SECONDS = 0.5


class LearnTab(TaskTab):
    DEFAULT_CSS = """
    LearnTab Menu.panel { height: 1fr; max-height: 100%; padding: 1 1; }
    Screen.-short LearnTab Menu.panel { padding: 0 1; }
    LearnTab Menu.panel:focus { background-tint: transparent; }
    LearnTab Menu.panel > .option-list--option-highlighted,
    LearnTab Menu.panel:focus > .option-list--option-highlighted {
        background: $primary 20%; color: $foreground; text-style: none;
    }
    LearnTab Card { height: auto; padding: 0 1; }
    LearnTab ThroughputPanel { height: 1fr; }
    LearnTab Card, LearnTab TimelinePanel, LearnTab ThroughputPanel { display: none; }
    LearnTab.-lesson Card, LearnTab.-lesson TimelinePanel { display: block; }
    LearnTab.-lesson Menu, LearnTab.-lesson.-charts TimelinePanel { display: none; }
    LearnTab.-lesson.-charts ThroughputPanel { display: block; }
    LearnTab#learn EditingPanel, LearnTab#learn.-editing LessonPanel { display: none; }
    LearnTab#learn.-editing EditingPanel { display: block; }
    """
    HAS_FORM = False
    HAS_PROFILE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        key("next", "Go to the next step, whether or not this one is done", show=True),
        key("previous", "Go to the step before", show=True),
        key("hint", "Pick a block of the puzzle that should move", show=True),
        key("race", "Run the step's two pipelines in pairs of steps"),
        key("skip_lesson", "Go to the next lesson", show=True),
        key("back", "", show=True),
        key("start_over", "Put the step back as it opened"),
        key("charts", "Show the runs' throughput, or the timelines again"),
        key("export", "The timelines or the chart as a picture, or a puzzle's order as CSV"),
        Binding("ctrl+o", "open", "Open", show=False, tooltip="A lesson file of your own"),
        Binding("ctrl+l", "reload", "Reload", show=False, tooltip="Read the lesson's file again"),
    ]

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.classroom = Classroom()
        self.menu, self.card, self.throughput = Menu(), Card(), ThroughputPanel()
        self.panel, self.board = LessonPanel(self._check_scene), EditingPanel(self._edit)
        # The attempt that the active task belongs to. It is dropped when its step is left.
        self._running_attempt: Attempt | None = None
        self._drawn: list[Timeline] = []

    def compose(self) -> ComposeResult:
        with Vertical(classes="main"):
            yield self.menu
            yield self.card
            yield self.panel
            yield self.board
            yield self.throughput

    @property
    def player(self) -> Player | None:
        return self.classroom.player

    def on_mount(self) -> None:
        self._show_place()
        self.app.theme_changed_signal.subscribe(self, lambda _: self._draw())

    def commands(self) -> Iterable[SystemCommand]:
        for lesson in self.classroom.lessons.values():
            title, summary = printable(f"Lesson: {lesson.title}"), printable(lesson.summary)
            yield SystemCommand(title, summary, partial(self.open_lesson, lesson))

    def open_lesson(self, lesson: Lesson, step: int | None = None) -> None:
        self._go(partial(self.classroom.open, lesson, step))

    def _go(self, move: Callable[[], None]) -> None:
        left = self.player.lesson if self.player else None
        move()
        self._show_place(left)

    def _show_place(self, left: Lesson | None = None) -> None:
        """Show the open step, or else the list, on the lesson that was just `left`."""
        self._leave_step()
        self.set_class(self.player is not None, "-lesson")
        if self.player:
            attempt = self.player.attempt
            self.panel.clear()  # so that the last step's time axis is not kept
            self.board.clear()
            self._draw()
            if (cursor := attempt.step.cursor) and not (attempt.runs or attempt.race):
                self.panel.place_cursor(*cursor)
        else:
            classroom = self.classroom
            self.remove_class("-editing")
            self.menu.show(reports.listing(classroom.lessons.values(), classroom.progress), left)
            self.refresh_bindings()
        self.focus_main()

    def _leave_step(self) -> None:
        if self.is_busy:
            self.workspace.stop()
        self._running_attempt, self._drawn = None, []
        self.set_status("")

    def focus_main(self) -> None:
        """Focus whatever the step asks the learner to use."""
        self.app.stylesheet.update(self)
        if not self.player:
            self.screen.set_focus(self.menu)
        elif self.display and self.has_class("-editing"):
            self.screen.set_focus(self.board)
        elif self.display:
            uses_card = self.player.rows or self.has_class("-charts")
            self.screen.set_focus(self.card if uses_card else self.panel)

    @on(Card.Changed)
    def _draw(self) -> None:
        if not (player := self.player):
            return
        attempt = player.attempt
        if self._running_attempt and self._running_attempt is not attempt:
            self._leave_step()
        self.card.show(player, f"Running for real: {self.status}." if self.status else "")
        self.refresh_bindings()
        editor = None if self._running_attempt or attempt.has_run else attempt.editor
        if self.has_class("-editing") != bool(editor):
            self.set_class(bool(editor), "-editing")
            self.focus_main()
        if editor and attempt.puzzle:
            self.board.can_split = attempt.puzzle.rules.split_backwards
            self.board.edit(editor, *reports.timeline_titles(attempt))
        elif not self._running_attempt and (timelines := attempt.timelines) != self._drawn:
            self._drawn, titles = timelines, reports.timeline_titles(attempt)
            self.panel.show(timelines, titles, attempt.least_extent, attempt.least_peak)
            self.throughput.show(reports.throughputs(attempt))
            self.set_class(attempt.step.charts and attempt.has_run and not attempt.race, "-charts")
            if self.has_class("-charts"):
                self.focus_main()

    def _edit(self, editor: Editor) -> None:
        if self.player:
            self.player.edit(editor)
            self._draw()

    def _check_scene(self, scene: Scene) -> None:
        if (player := self.player) and not self._running_attempt:
            before = player.attempt
            player.see(events_in(scene))
            if player.attempt is not before:
                self._draw()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.open_lesson(self.menu.rows[event.option_index].lesson)

    @property
    def can_start(self) -> bool:
        return bool(self.player and self.player.attempt.to_start)

    def start(self) -> None:
        if self.player and (trial := self.player.attempt.to_start):
            self._measure(self.player, trial)

    def action_race(self) -> None:
        if self.player:
            self._measure(self.player, LessonEvent.RACE)

    def _measure(self, player: Player, trial: LessonEvent) -> None:
        try:
            jobs = player.attempt.jobs
        except InputError as error:
            player.note = f"Cannot run. {error}"
            self._draw()
            return
        task = (
            race_against_versus(jobs, player.lesson.pairs)
            if trial is LessonEvent.RACE
            else SeparateRuns(jobs)
        )
        poll = partial(self._poll, task)
        seconds = _RACE_SECONDS if trial is LessonEvent.RACE else frame_seconds(jobs[0])
        if self.launch(task, poll, seconds):
            self._running_attempt, self._drawn = player.attempt, []
            self.remove_class("-charts")
            self.panel.clear()
            poll()

    def _poll(self, task: Race | SeparateRuns) -> None:
        if not (self.player and self._running_attempt is self.player.attempt):
            return
        status = self.status
        if not self.is_busy:
            self.player.update(with_results(self.player.attempt, task))
            self._leave_step()
        elif isinstance(task, Race):
            self.set_status("pair {}/{}".format(*task.state.progress))
            if live := task.live():
                self.panel.show([live[1]])
        else:
            run = task.begun[-1]
            which = f"run {len(task.begun)}, " if len(task.runs) > 1 else ""
            self.set_status(which + progress_words(run.state, self.workspace.launcher.is_warm))
            self.panel.stream(run.state.timelines, run.live(), live=True)
        if self.status != status or not self.is_busy:
            self._draw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if not self.player:
            return action == "open"
        attempt = self.player.attempt
        if action == "hint":
            return attempt.puzzle is not None and not attempt.is_done
        if action == "race":
            return attempt.can_race and self.workspace.task is None
        if action == "charts":
            return attempt.has_run
        return True

    def key_names(self) -> dict[str, str]:
        names = {**super().key_names(), "back": "Lessons"}
        if self.player and self.player.attempt.to_start is LessonEvent.RACE:
            names["start"] = "Race"
        if self.player and not self.player.attempt.is_done:
            names["next"] = "Skip"
        return names

    def action_next(self) -> None:
        self._go(partial(self.classroom.turn, 1))

    def action_previous(self) -> None:
        self._go(partial(self.classroom.turn, -1))

    def action_skip_lesson(self) -> None:
        self._go(self.classroom.skip_lesson)

    def action_back(self) -> None:
        if self.player and self.player.rows and self.panel.has_focus:
            self.focus_main()
        elif self.player and self.player.attempt.editor and self.player.attempt.has_run:
            self._edit(self.player.attempt.editor)
        else:
            self._go(self.classroom.close)

    def action_hint(self) -> None:
        assert self.player is not None
        self.player.hint()
        self._draw()
        self.focus_main()

    def action_start_over(self) -> None:
        if self.player:
            self._go(self.player.start_over)

    @property
    def caption(self) -> str:
        if not self.player:
            return ""
        attempt = self.player.attempt
        is_run = attempt.has_run or attempt.has_raced
        caption = settings_caption(attempt.predictions[0].settings, is_run=is_run)
        return "" if attempt.step.divide_costs and not is_run else caption

    def action_open(self) -> None:
        self.app.push_screen(Picker("Open a lesson", (".toml",)), self._read)

    def action_reload(self) -> None:
        if self.player:
            lesson = self.player.lesson
            self._read(lesson.path, lesson.number, self.player.index)

    def _read(self, path: Path | None, number: int | None = None, step: int | None = None) -> None:
        try:
            if path:
                self.open_lesson(load_lesson(path, number), step)
                self.app.clear_notifications()  # an earlier reading's error is over
        except InputError as error:
            self.notify(str(error), severity="error", timeout=20)
