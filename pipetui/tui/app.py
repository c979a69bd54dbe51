"""The app: a top bar, the tabs, and the keys that work everywhere."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.geometry import Size
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.widgets import OptionList, Static

from pipetui.base.errors import RunFailedError
from pipetui.base.text import printable
from pipetui.tui.background import in_background
from pipetui.tui.dialogs import Confirm, Page, confirm
from pipetui.tui.help import TERMS, explained_bindings, help_page
from pipetui.tui.messages import (
    CalibrationChanged,
    CalibrationNeeded,
    CompareRequested,
    LessonRequested,
    PlanRequested,
    SettingsChosen,
    StatusChanged,
    SweepRequested,
)
from pipetui.tui.profile_actions import ProfileActions
from pipetui.tui.tab import BaseTab, TaskTab
from pipetui.tui.tabs import PURPOSES, TabName, tab_class
from pipetui.tui.terminal import TerminalDriver
from pipetui.tui.themes import DARK_THEME, LIGHT_THEME, THEMES, palette_of
from pipetui.tui.top_bar import About, LessonsOffer, TabBar
from pipetui.tui.type_ahead import TypeAhead
from pipetui.tui.widgets.key_bar import KeyBar
from pipetui.tui.widgets.timeline_panel import TimelinePanel
from pipetui.tui.workspace import Workspace

if TYPE_CHECKING:
    from pipetui.runs.calibrating import CalibrationState

_CALIBRATION_POLL_SECONDS = 2.0
_WIDTHS = [(0, "-narrow"), (100, "-wide")]
_HEIGHTS = [(0, "-short"), (30, "-medium"), (46, "-tall")]
_STATUS_GAP = 3
_PROFILE_ACTIONS = ("save", "save_as", "reload", "open")
_TAB_ACTIONS = ("start", "form", "leave_form", "tab", *_PROFILE_ACTIONS)


def _global(key: str, action: str, name: str, tooltip: str, *, show: bool = True) -> Binding:
    return Binding(key, action, name, show=show, priority=True, tooltip=tooltip)


def _with_minimum(size: Size) -> Size:
    """Enlarge a size until text can wrap in it. A smaller window shows only a corner of the app."""
    return Size(max(size.width, 24), max(size.height, 6))


def _is_paging_collapsed_list(event: events.Key, screen: Screen[object]) -> bool:
    """Whether a page key goes to a list with no room, on which Textual would crash."""
    return event.key in ("pageup", "pagedown") and any(
        not each.scrollable_content_region
        for each in screen.query(OptionList)
        if screen.is_modal or each is screen.focused
    )


class PipetuiApp(ProfileActions, inherit_bindings=False):
    TITLE = "pipetui"
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = _WIDTHS
    VERTICAL_BREAKPOINTS = _HEIGHTS
    BINDINGS: ClassVar[list[BindingType]] = [
        _global("ctrl+r", "start", "Run", "Start this tab's run, sweep or search"),
        _global("ctrl+c", "stop", "Stop", "End whatever is running"),
        _global("ctrl+f", "form", "Form", "Go to the form; from there, hide it"),
        _global("escape", "leave_form", "Leave", "Go from the form back to the picture"),
        _global("ctrl+o", "open", "Open", "A profile, a schedule CSV, a recording or a trace"),
        _global("ctrl+s", "save", "Save", "Write the profile, keeping its comments"),
        _global("f12", "save_as", "Save as", "Write the profile to another file", show=False),
        _global("ctrl+l", "reload", "Reload", "Read the profile's file again", show=False),
        _global("ctrl+t", "toggle_theme", "Light or dark", "Change the theme", show=False),
        _global("f1", "help", "Help", "Keys, schedules and terms"),
        Binding("question_mark", "help", show=False),
        _global("ctrl+q", "quit", "Quit", "End every rank and leave"),
        *(
            Binding(
                f"f{number + 1}",
                f"tab('{name}')",
                f"{name.capitalize()} tab",
                show=False,
                key_display=f"f{number + 1} or {number}",
                priority=True,
                tooltip=purpose,
            )
            for number, (name, purpose) in enumerate(PURPOSES.items(), start=1)
        ),
        *(Binding(str(n), f"tab('{name}')", show=False) for n, name in enumerate(TabName, start=1)),
    ]

    def __init__(
        self,
        workspace: Workspace,
        first: Screen[None] | LessonRequested | None = None,
        *,
        warm: bool = True,
        offers_lessons: bool = False,
    ) -> None:
        """Open on `first`. Without `warm`, no process starts until the user asks for one."""
        super().__init__(TerminalDriver)
        self.workspace = workspace
        self.crash: Exception | None = None
        self.type_ahead = TypeAhead(self, super().on_event)
        self.tab = tab_class(TabName.RUN)(workspace, TabName.RUN)
        self._tabs = {TabName.RUN: self.tab}
        self._first, self._warm = first, warm
        self._has_calibration_failed = False
        self._offer = LessonsOffer()
        self._offer.display = offers_lessons
        self._status = Static(id="status")
        self._tab_bar = TabBar()
        self._about = About(workspace)
        self._tab_area = Container(self.tab, id="tabs")
        for theme in THEMES:
            self.register_theme(theme)
        self.theme = DARK_THEME
        workspace.listen(lambda _editor: self.show_status())

    def get_default_screen(self) -> Screen[None]:
        """A screen with its size's classes set, which saves drawing twice."""
        width, height = self.size
        classes = (
            [name for least, name in breakpoints if least <= size][-1]
            for size, breakpoints in ((width, _WIDTHS), (height, _HEIGHTS))
        )
        return Screen(id="_default", classes=" ".join(classes))

    def compose(self) -> ComposeResult:
        with Horizontal(id="top-bar"):
            yield self._tab_bar
            yield self._status
        yield self._about
        yield self._tab_area
        yield self._offer
        yield KeyBar(self._key_names)

    def on_mount(self) -> None:
        for name in self.available_themes.keys() - {DARK_THEME, LIGHT_THEME}:
            self.unregister_theme(name)
        self.show_status()
        self.tab.focus_main()
        if isinstance(self._first, Screen):
            self.push_screen(self._first)
        elif self._first:
            self.post_message(self._first)

    @property
    def size(self) -> Size:
        return _with_minimum(super().size)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded:
            self.type_ahead.add(event)
        elif isinstance(event, events.Resize):
            size = _with_minimum(event.size)
            await super().on_event(events.Resize(size, size))
        elif not (isinstance(event, events.Key) and _is_paging_collapsed_list(event, self.screen)):
            await super().on_event(event)

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Show a message, always as plain text, since many hold a name of the user's."""
        plain = printable(message)
        super().notify(plain, title=title, severity=severity, timeout=timeout, markup=False)

    def on_ready(self) -> None:
        if self._warm and not isinstance(self._first, Screen):
            with suppress(RunFailedError):  # Run will try again, and say why
                self.workspace.launcher.warm_up()

    def on_unmount(self) -> None:
        self.workspace.close()

    def cancel_exit_deadline(self) -> None:
        if isinstance(self._driver, TerminalDriver):
            self._driver.cancel_exit_deadline()

    def on_calibration_needed(self, _message: CalibrationNeeded) -> None:
        # A calibration that failed would fail again at every key, so the next try is the user's.
        if self._warm and not self._has_calibration_failed:
            self.calibrate()

    def on_calibration_changed(self, _message: CalibrationChanged) -> None:
        for tab in self._tabs.values():
            tab.calibrated()

    def calibrate(self, *, again: bool = False) -> None:
        """Calibrate this machine in the background."""
        if not (task := self.workspace.calibrate(again=again)):
            return

        def ended(state: "CalibrationState") -> None:
            timer.stop()
            self.workspace.calibration = None
            self._has_calibration_failed = state.calibration is None
            self.show_status()
            self.post_message(CalibrationChanged())
            if state.failure:
                retry = '"Calibrate this machine", under ^p, tries again.'
                self.notify(f"{state.failure} {retry}", severity="warning", timeout=20)
            elif state.warning:
                self.notify(state.warning, severity="warning")
            elif again:
                self.notify("This machine is calibrated.")

        self.show_status()
        timer = self.set_interval(_CALIBRATION_POLL_SECONDS, self.show_status)
        in_background(self, partial(task.execute, self.workspace.launcher), ended, must_finish=True)

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or error
        super()._handle_exception(error)

    def _fatal_error(self) -> None:
        """Exit without Textual's pages of traceback. `launch` reports the `crash`."""
        self.panic()

    @on(StatusChanged)
    def show_status(self) -> None:
        palette = palette_of(self)
        busy = next((tab for tab in self._tabs.values() if tab.is_busy), None)
        status = Text(self.workspace.title, palette.muted)
        if not busy and self.screen_stack:  # a status may arrive after the screens have closed
            self.refresh_bindings()  # Save is offered only once there is something to save
        if busy and busy.status:
            status.append(f"   ● {busy.status}", palette.good)
        elif not busy and self.tab.status:
            status.append(f"   {self.tab.status}")
        if not busy and (calibration := self.workspace.calibration):
            status.append(f"   calibrating {calibration.state.progress:.0%}")
        if self._status.size.width and len(status) > self._status.size.width:
            # Too long for the bar, so the profile's name is dropped.
            status = status[len(self.workspace.title) + _STATUS_GAP :] or status
        self._status.update(status, layout=False)

    async def show_tab(self, name: TabName) -> BaseTab:
        while len(self.screen_stack) > 1:
            await self.pop_screen()
        previous = self.tab
        if is_new := name not in self._tabs:
            self._tabs[name] = tab_class(name)(self.workspace, name)
        self.tab = self._tabs[name]
        self._tab_bar.active = self._about.tab = name
        previous.display = self._offer.display = False
        self.tab.display = True
        if is_new:
            await self._tab_area.mount(self.tab)
        self.tab.focus_main()
        self.tab.shown()
        self.show_status()
        self.refresh_bindings()
        return self.tab

    async def on_tab_bar_chosen(self, message: TabBar.Chosen) -> None:
        await self.show_tab(message.name)

    async def on_compare_requested(self, message: CompareRequested) -> None:
        from pipetui.tui.compare.tab import CompareTab

        await self.show_tab(TabName.COMPARE)
        self.query_one(CompareTab).add(message.entries)

    async def on_plan_requested(self, message: PlanRequested) -> None:
        from pipetui.tui.plan.tab import PlanTab

        await self.show_tab(TabName.PLAN)
        self.query_one(PlanTab).use_timeline(message.measured or message.timeline)

    async def on_sweep_requested(self, message: SweepRequested) -> None:
        from pipetui.tui.sweep.tab import SweepTab

        await self.show_tab(TabName.SWEEP)
        if message.state:
            self.query_one(SweepTab).open_sweep(message.state)

    async def on_lesson_requested(self, message: LessonRequested) -> None:
        from pipetui.tui.learn.tab import LearnTab

        await self.show_tab(TabName.LEARN)
        if message.lesson:
            self.query_one(LearnTab).open_lesson(message.lesson)

    async def on_settings_chosen(self, message: SettingsChosen) -> None:
        self.workspace.choose(message.settings)
        await self.show_tab(TabName.RUN)

    def on_history_caught_up(self) -> None:
        for tab in self._tabs.values():
            tab.history_caught_up()

    def _key_names(self) -> dict[str, str]:
        return {"save": "Save" if self.workspace.is_unsaved else "", **self.tab.key_names()}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in _TAB_ACTIONS and len(self.screen_stack) > 1:
            return False
        if action in _PROFILE_ACTIONS:
            return self.tab.HAS_PROFILE
        if action == "start":
            return not self.workspace.task and isinstance(self.tab, TaskTab) and self.tab.can_start
        if action == "stop":
            return self.workspace.task is not None
        if action == "leave_form":
            return self.tab.is_in_form
        if action == "form":
            return self.tab.HAS_FORM
        return True

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        is_main = screen is self.screen_stack[0]
        place = self.tab if is_main else screen
        panels = [panel for panel in place.query(TimelinePanel) if panel.region][:1]
        for owner in (place, self, *panels):
            for key, binding in explained_bindings(self, owner):
                if owner is not self or is_main or binding.action in ("help", "quit"):
                    run = partial(self.run_action, binding.action, owner)
                    yield SystemCommand(binding.description, f"{binding.tooltip} ({key})", run)
        for term, meaning in TERMS:
            explain = partial(self.notify, meaning, title=term, timeout=15)
            yield SystemCommand(f"What is {term}?", meaning, explain, discover=False)
        if is_main:
            yield from self.tab.commands()
            yield from self.profile_commands()
            explanation = "Measure it again, for predictions from the model"
            yield SystemCommand(
                "Calibrate this machine", explanation, partial(self.calibrate, again=True)
            )

    def action_start(self) -> None:
        if isinstance(self.tab, TaskTab):
            self.tab.start()

    def action_stop(self) -> None:
        self.workspace.stop()

    def action_form(self) -> None:
        self.tab.toggle_form()

    def action_leave_form(self) -> None:
        self.tab.focus_main()

    async def action_tab(self, name: str) -> None:
        await self.show_tab(TabName(name))

    def action_toggle_theme(self) -> None:
        self.theme = LIGHT_THEME if self.current_theme.dark else DARK_THEME
        self.show_status()

    def action_command_palette(self) -> None:
        """Open the palette with no id: Textual's id clashes if the help covers an earlier one."""
        from pipetui.tui.command_palette import CommandPalette

        if not isinstance(self.screen, CommandPalette):
            self.push_screen(CommandPalette())

    def action_help(self) -> None:
        if isinstance(self.screen, Page):
            self.pop_screen()
        elif len(self.screen_stack) == 1:
            title = f"On the {str(self.tab.id).capitalize()} tab"
            self.push_screen(Page("Help", help_page(self, self.tab, title)))
        else:
            self.push_screen(Page("Help", help_page(self, self.screen, "Here")))

    async def action_quit(self) -> None:
        leave = partial(self.unless_unsaved, "Quit", self.exit)
        if isinstance(self.screen, Confirm) and self.screen.verb == "Quit":
            self.exit()
        elif self.workspace.draft is not None:
            confirm(self, "The schedule has not been saved.", "Quit", leave)
        else:
            leave()
