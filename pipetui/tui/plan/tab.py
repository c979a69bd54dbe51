"""The Plan tab: a request, the best answer so far, and that answer run against 1F1B."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.timer import Timer
from textual.widgets import Button

from pipetui.errors import InputError, SettingError
from pipetui.planner.measuring import measures_alike
from pipetui.planner.plan import Plan
from pipetui.planner.race import BASELINE_JOB, PLAN_JOB, Race, RaceState
from pipetui.planner.task import STOPPED, Session, SessionState
from pipetui.planner.workload import Workload, from_timeline
from pipetui.render.reports import plan as plan_results
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import MODEL, TYPED
from pipetui.timeline.model import Timeline
from pipetui.tui.background import in_background
from pipetui.tui.plan import dialogs as plan_dialogs
from pipetui.tui.plan.answer import PlanAnswer
from pipetui.tui.plan.form import TIMELINE, PlanForm
from pipetui.tui.tab import BaseTab, Command
from pipetui.tui.workspace import Workspace

_POLL_SECONDS = 0.2
_NO_TIMELINE = "There is no timeline to take costs from yet: press u on a measured one."


class PlanTab(BaseTab):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "r",
            "prove",
            "Race 1F1B",
            tooltip="Run the plan against 1F1B with an even split, and check its gradients",
        ),
        Binding("t", "ranking", "Ranking", tooltip="On a short screen, swap timeline and ranking"),
        Binding("s", "save_plan", "Save plan", tooltip="As a profile, with its schedule beside it"),
        Binding("e", "export_plan", "Export CSV", tooltip="For torch and torchtitan, with how-to"),
        Binding("p", "show_plan", "Back to the plan", tooltip="Show the plan's predicted timeline"),
    ]

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.form = PlanForm(workspace.profile)
        self.answer = PlanAnswer()
        self.notice, self.panel = self.answer.notice, self.answer.panel
        self.session: Session | None = None
        self.race: Race | None = None
        self._button = Button("Search", "primary", compact=True)
        self._polling: Timer | None = None
        self._from_timeline: Workload | None = None
        self._from_model: tuple[Settings, Workload] | None = None

    def compose(self) -> ComposeResult:
        with Vertical(classes="sidebar"):
            yield self.form
            yield self._button
        yield self.answer

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._show_words())
        self.form.lock_unused_costs()
        self._show_words()

    def on_resize(self) -> None:
        self.call_after_refresh(self._keep_focus)

    def _keep_focus(self) -> None:
        """A short screen hides the ranking, and the tab's keys work only with the focus in it."""
        focused = self.screen.focused
        if self.display and (focused is None or not focused.region):
            self.focus_main()

    @property
    def plan(self) -> Plan | None:
        return self.answer.plan

    @property
    def is_busy(self) -> bool:
        return self._polling is not None

    def commands(self) -> Iterable[Command]:
        if self._from_model and self.form.costs_from == MODEL:
            explanation = "Search with new measurements, in place of the last search's"
            yield Command("Measure the model again", explanation, self._measure_again)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "ranking":
            return self.app.size.height < 30
        if action in ("prove", "save_plan", "export_plan", "show_plan"):
            is_ready = self.plan is not None and not self.is_busy
            return is_ready and not (action == "show_plan" and self.answer.shows_plan)
        return True

    def profile_changed(self) -> None:
        uses_timeline = self.form.costs_from == TIMELINE and self._from_timeline is not None
        self.form.show_profile(self.workspace.profile, from_timeline=uses_timeline)
        self._say(None)

    def use_timeline(self, timeline: Timeline) -> None:
        """Plan with this timeline's costs, P and M."""
        try:
            self._from_timeline = from_timeline(timeline)
        except InputError as error:
            self._say(error)
            return
        shape = {"processes": timeline.processes, "microbatches": timeline.microbatches}
        self.workspace.edit(self, settings=self.workspace.profile.settings.updated(shape))
        self.form.show_profile(self.workspace.profile, from_timeline=True)
        self.start()

    def on_form_edited(self) -> None:
        self.form.lock_unused_costs()
        self._say(self._read_form())

    def _read_form(self) -> InputError | None:
        try:
            settings, options = self.form.applied_to(self.workspace.profile)
        except InputError as error:
            self.workspace.hold(self, error)
            return error
        self.workspace.edit(self, settings=settings, plan=options)
        if self.form.costs_from == TIMELINE and not self._from_timeline:
            return SettingError("costs_from", _NO_TIMELINE)
        return None

    def _say(self, problem: Exception | None) -> None:
        """The problem, or else whatever there is to know about the plan on show."""
        self.form.mark(problem)
        asked, wanted = self.session, self._new_session()
        if problem:
            self.notice.say(str(problem).split("\n")[:3], "error")
        elif self.plan and asked and not asked.asks_the_same_as(wanted):
            self.notice.say("The request has changed since this plan: ^r searches again.")
        else:
            self.notice.say(self.plan.notes if self.plan else (), "warning")

    def _new_session(self) -> Session:
        profile, source = self.workspace.profile, self.form.costs_from
        options = profile.plan if source == TYPED else replace(profile.plan, layer_costs=None)
        measured = None
        if source == TIMELINE:
            options, measured = replace(options, costs_from=TYPED), self._from_timeline
        elif source == MODEL and self._from_model:
            settings, workload = self._from_model
            measured = workload if measures_alike(settings, profile.settings) else None
        return Session(profile.settings, options, measured)

    def on_button_pressed(self) -> None:
        self.call_later(self.app.run_action, "stop" if self.is_busy else "start")

    def _measure_again(self) -> None:
        self._from_model = None
        self.start()

    def _is_free(self) -> bool:
        if is_taken := self.is_busy or self.app.has_class("-busy"):
            self.notice.say("Something else is running. Stop it with ^c, or wait.", "warning")
        return not is_taken

    def start(self) -> None:
        if problem := self._read_form():
            self._say(problem)
        elif self._is_free():
            self.session, self.race = self._new_session(), None
            self._show_plan(None)
            self._say(None)
            self._begin(self._poll_search)
            search = partial(self.session.execute, self.workspace.launcher)
            in_background(self, search, self._search_ended, finishes=True)
            self.focus_main()

    def stop(self) -> None:
        for work in (self.session, self.race):
            if work:
                work.stop()

    def _begin(self, poll: Callable[[], None]) -> None:
        self._polling = self.set_interval(_POLL_SECONDS, poll)
        self._button.label, self._button.variant = "Stop", "error"
        poll()

    def _end(self, status: str) -> None:
        assert self._polling is not None
        self._polling.stop()
        self._polling = None
        self._button.label, self._button.variant = "Search", "primary"
        self.set_status(status)
        self._show_words()
        self.refresh_bindings()

    def _poll_search(self) -> None:
        assert self.session is not None
        state = self.session.state
        self.set_status(state.activity)
        if state.plan is None:
            self.panel.clear(f"{state.activity.capitalize()}… The best so far appears here.")
        elif state.plan is not self.plan:
            self._show_plan(state.plan)

    def _search_ended(self, state: SessionState) -> None:
        assert self.session is not None
        if self.session.measured and self.session.options.costs_from == MODEL:
            self._from_model = self.session.settings, self.session.measured
        self._show_plan(state.plan)
        self._end(f"search {state.activity}")
        self._say(state.problem)

    def _show_plan(self, plan: Plan | None) -> None:
        self.answer.show(plan)
        self._show_words()

    def _show_words(self) -> None:
        race = self.race.state if self.race else None
        is_stopped = self.session is not None and self.session.state.activity == STOPPED
        self.answer.show_words(race, so_far=is_stopped or (self.is_busy and not race))

    def action_show_plan(self) -> None:
        self.answer.show_plan_alone()

    def action_ranking(self) -> None:
        self.answer.swap_ranking()

    def action_prove(self) -> None:
        if not (self.plan and self._is_free()):
            return
        try:
            self.race = race = Race(self.plan)
        except InputError as error:
            self.notice.say(f"The plan cannot be run. {error}", "error")
            return
        self.notice.say(race.warnings, "warning")
        self._begin(self._poll_race)
        run = partial(race.execute, self.workspace.launcher)
        in_background(self, run, self._race_ended, finishes=True)

    def _poll_race(self) -> None:
        assert self.race is not None
        self.set_status(plan_results.race_progress(self.race.state))
        self.answer.figures.show(plan_results.race_figures(self.race.state))

    def _race_ended(self, state: RaceState) -> None:
        if measurement := state.measurement:
            names = {PLAN_JOB: "The plan", BASELINE_JOB: "Even 1F1B"}
            self.answer.show_timelines([(names[job], measurement.timelines[job]) for job in names])
        else:
            self.race = None
        self._end(f"race {state.status.value}")
        if state.failure:
            self.notice.say(state.failure, "error")

    def action_save_plan(self) -> None:
        if self.plan:
            plan_dialogs.ask_to_save(self.app, self.plan, self.workspace.profile)

    def action_export_plan(self) -> None:
        if self.plan:
            plan_dialogs.ask_to_export(self.app, self.plan)
