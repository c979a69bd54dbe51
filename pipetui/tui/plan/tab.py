"""The Plan tab: the form, the best plan so far, and that plan raced against 1F1B."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.reactive import var

from pipetui.base.errors import InputError
from pipetui.planner.inputs import check_inputs, with_shape_of
from pipetui.planner.plan import Plan
from pipetui.planner.race import BASELINE_JOB, PLAN_JOB, RacedPlan, race_of
from pipetui.planner.task import SearchTask
from pipetui.render.export.exportables import Exportable
from pipetui.render.reports.plan import plan_caption
from pipetui.runs.task import Status
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.sources.source import CostSource
from pipetui.timeline.model import Timeline
from pipetui.tui.background import attempt
from pipetui.tui.exporting import ask_to_export, on_screen
from pipetui.tui.keys import key
from pipetui.tui.plan.answer import PlanAnswer
from pipetui.tui.plan.dialogs import ask_to_save, exportable_plan, show_details, show_settings
from pipetui.tui.plan.form import PlanForm
from pipetui.tui.plan.state import Inputs, PlanTabState, inputs_of
from pipetui.tui.remark import Remark
from pipetui.tui.tab import TaskTab
from pipetui.tui.workspace import Workspace

_POLL_SECONDS = 0.2
_RACERS = {PLAN_JOB: "The plan", BASELINE_JOB: "1F1B"}


class PlanTab(TaskTab):
    VERB = "Search"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("copy_settings", "The framework's settings for this plan, to copy or save", show=True),
        key("export", "The plan as a CSV for torch, a picture, the table or the chart", show=True),
        key("details", "The plan's costs, or an estimate's assumptions and error", show=True),
        key(
            "race",
            "Run the plan against 1F1B with equal stages, and check its gradients",
            show=True,
        ),
        key("charts", "Enlarge the chart of memory, or put it back", show=True),
        key("table", "On a short screen, swap the timeline and the ranking", show=True),
        key("save_plan", "As a profile, with its schedule beside it", show=True),
        key("back", "Show the plan's predicted timeline again", show=True),
    ]
    state = var(PlanTabState(), init=False)

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.form = PlanForm(workspace.profile)
        self.answer = PlanAnswer()
        self.notice, self.panel = self.answer.notice, self.answer.panel
        self.job: MeasuredJob | None = None
        self.search: SearchTask | None = None

    def compose(self) -> ComposeResult:
        with Vertical(classes="sidebar"):
            yield self.form
            yield self.button
        yield self.answer

    def watch_state(self, old: PlanTabState, new: PlanTabState) -> None:
        self.notice.show(*new.notice.worded(self.form.state.labelled))
        self.set_status(new.status)
        if new.plan is not old.plan or not new.plan:
            self.answer.show(new.plan)
        if new.search and not (new.plan or new.search.status.is_over):
            self.panel.clear(f"{new.search.activity.capitalize()}… The best so far appears here.")
        if new.raced and new.raced is not old.raced and new.raced.speedup:
            steps = new.raced.race.timelines
            self.answer.show_timelines([(title, steps[job][-1]) for job, title in _RACERS.items()])
        elif old.raced and old.raced.speedup and new.raced is not old.raced:
            self.answer.show_plan_alone()
        self.answer.show_words(new.race_on_show, self.form.state.labelled, so_far=new.is_unfinished)
        self.answer.show_stale(new.is_stale)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.mutate_reactive(PlanTab.state))
        self.form.follow(self.workspace.profile)
        self._show_problem(None)

    def on_resize(self) -> None:
        self.call_after_refresh(self._keep_focus)

    def _keep_focus(self) -> None:
        """A short screen hides the ranking, and the tab's keys work only with the focus in it."""
        focused = self.screen.focused
        if self.display and (focused is None or not focused.region):
            self.focus_main()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        is_ready = self.state.plan is not None and not self.is_busy
        estimate = self.state.plan.prediction.estimate if self.state.plan else None
        can_run = not estimate or bool(self.workspace.profile.settings.emulate)
        offered = {
            "table": self.screen.has_class("-short"),
            "race": is_ready and can_run,
            "copy_settings": is_ready and bool(estimate or self.workspace.profile.plan.for_),
            "details": self.state.plan is not None,
            "save_plan": is_ready,
            "back": not self.answer.shows_plan or self.has_class("-charts"),
        }
        return offered.get(action, True)

    def profile_changed(self) -> None:
        uses_timeline = self._source.job is not None
        self.form.show_profile(self.workspace.profile, from_timeline=uses_timeline)
        self._show_problem(None)

    def use_timeline(self, timeline: Timeline | MeasuredJob) -> None:
        """Plan with this timeline's costs, P and M."""
        profile = self.workspace.profile
        measured = timeline if isinstance(timeline, MeasuredJob) else MeasuredJob.of(timeline)
        try:
            settings = with_shape_of(measured, profile.settings)
        except InputError as error:
            self._show_problem(error)
            return
        self.job = measured
        self.workspace.edit(self, replace(profile, settings=settings))
        self.form.show_profile(self.workspace.profile, from_timeline=True)
        self.start()

    def on_form_edited(self) -> None:
        self.form.follow(self.workspace.profile)
        self._read_form()
        self.form.follow(self.workspace.profile)

    @property
    def _source(self) -> CostSource:
        return self.form.source(self.workspace.profile, self.job)

    def _read_form(self) -> bool:
        try:
            self.workspace.edit(self, self.form.applied_to(self.workspace.profile))
        except InputError as error:
            self.workspace.mark_invalid(self, error)
            self._show_problem(error)
            return False
        problem = attempt(lambda: check_inputs(self._source))
        self._show_problem(problem if isinstance(problem, InputError) else None)
        return not isinstance(problem, InputError)

    def _show_problem(self, problem: InputError | None) -> None:
        self.form.mark(problem)
        remark = Remark.error(problem) if problem else None
        self.state = replace(self.state, remark=remark, form_inputs=inputs_of(self._source))

    def start(self) -> None:
        if self._read_form():
            has_layers = "layers" in self.workspace.profile.keys
            self._search(SearchTask(self._source, has_layers), self.state.form_inputs)

    def _search_for_export(self, write: Callable[[Plan], None]) -> None:
        assert self.search is not None
        self._search(self.search.for_export(), self.state.searched_inputs, write)

    def _search(
        self,
        search: SearchTask,
        inputs: Inputs | None,
        write: Callable[[Plan], None] | None = None,
    ) -> None:
        def poll() -> None:
            state = search.state
            self.state = replace(self.state, search=state)
            self.refresh_bindings()
            if state.failure:
                self._show_problem(state.refusal or InputError(state.failure))
            if write and not self.is_busy:
                if state.plan and state.status is Status.FINISHED:
                    write(state.plan)
                else:
                    self.notify("The search did not finish, so nothing was written.")

        if self.launch(search, poll, _POLL_SECONDS):
            self.search, form_inputs = search, self.state.form_inputs
            self.state = PlanTabState(search.state, searched_inputs=inputs, form_inputs=form_inputs)

    def action_race(self) -> None:
        def poll(plan: Plan) -> None:
            remark = Remark.error(race.state.failure) if race.state.failure else self.state.remark
            self.state = replace(self.state, raced=RacedPlan(plan, race.state), remark=remark)

        if not (plan := self.state.plan):
            return
        try:
            race = race_of(plan)
        except InputError as error:
            self.state = replace(
                self.state, remark=Remark.error(f"The plan cannot be run. {error}")
            )
            return
        if self.launch(race, partial(poll, plan), _POLL_SECONDS):
            raced = RacedPlan(plan, race.state)
            self.state = replace(self.state, raced=raced, remark=Remark(raced.warnings, "warning"))

    def action_back(self) -> None:
        if not self.has_class("-charts"):
            self.answer.show_plan_alone()
        super().action_back()

    def action_table(self) -> None:
        self.answer.swap_ranking()

    def action_copy_settings(self) -> None:
        if self.state.plan:
            show_settings(self.app, self.state.plan)

    def action_details(self) -> None:
        if self.state.plan:
            show_details(self.app, self.state.plan)

    def action_save_plan(self) -> None:
        if self.state.plan:
            ask_to_save(self.app, self.state.plan, self.workspace.profile, self._search_for_export)

    def action_export(self) -> None:
        if self.is_busy:
            self.notify("Export the plan once this has ended, or stop it with ^c.")
        else:
            ask_to_export(self.app, self._exportables(self.state.plan) if self.state.plan else [])

    def _exportables(self, plan: Plan) -> list[Exportable]:
        """Only `exportable_plan` writes the order, as it checks for split backwards."""
        own = exportable_plan(self.app, plan, self._search_for_export)
        shown = on_screen(self, plan_caption(plan))
        return [own, *(each for each in shown if not each.is_one_timeline)]
