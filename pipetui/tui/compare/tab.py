"""The Compare tab: schedules and runs on one time axis, at the Run tab's settings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import ClassVar

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.reactive import var
from textual.widget import Widget
from textual.widgets import Static

from pipetui.base.errors import InputError
from pipetui.base.text import printable
from pipetui.jobs.comparing_settings import compare_named, schedule_labels, shape_of_runs
from pipetui.jobs.comparison import ComparedTimeline, Comparison
from pipetui.jobs.preview import automatic_values, unused_costs
from pipetui.jobs.shape import without_fixed
from pipetui.render.export.exportables import Exportable, of_table
from pipetui.render.reports.comparison import comparison_table, figures_table, lane_titles
from pipetui.render.reports.comparison_charts import AGAINST, Plots, comparison_plots
from pipetui.render.reports.estimate import assumptions_report
from pipetui.render.reports.settings import settings_caption
from pipetui.schedules.catalog import CLASSIC
from pipetui.settings.model import COST_ROWS, GPU_FIELDS, MODEL_FIELDS, SHAPE, Settings
from pipetui.sources.choose import choose_source
from pipetui.tui.background import Latest
from pipetui.tui.compare.choices import ComparedList
from pipetui.tui.dialogs import Page
from pipetui.tui.form.settings_form import SettingsForm
from pipetui.tui.keys import key
from pipetui.tui.messages import CalibrationNeeded
from pipetui.tui.picker import pick_schedule
from pipetui.tui.tab import BaseTab
from pipetui.tui.themes import palette_of
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.timeline_panel import TimelinePanel
from pipetui.tui.workspace import Workspace

_FIELDS = (*SHAPE, *MODEL_FIELDS, "costs_from", *COST_ROWS, "group_size", "recompute", *GPU_FIELDS)
# On a short screen, lanes that need more rows than this take the table's room.
_ROWS_BESIDE_A_TABLE = 14


class _Figures(Widget):
    DEFAULT_CSS = "_Figures { height: auto; }"
    comparison: Comparison | None = None

    def render(self) -> RenderableType:
        if not (self.comparison and self.comparison.entries):
            return ""
        return comparison_table(self.comparison, self.size.width, palette_of(self.app))

    def exportables(self, caption: str) -> list[Exportable]:
        if not (self.comparison and self.comparison.entries):
            return []
        return [of_table(figures_table(self.comparison), "comparison", caption)]


class CompareTab(BaseTab):
    DEFAULT_CSS = """
    CompareTab #table { height: auto; max-height: 35%; padding: 0 1; }
    CompareTab #plots { display: none; height: 1fr; }
    CompareTab ChartView { width: 1fr; height: 1fr; }
    CompareTab #lesson { display: none; padding: 0 2; }
    Screen.-tall CompareTab #plots { display: block; height: 13; }
    Screen.-tall CompareTab #lesson, CompareTab.-charts #lesson { display: block; }
    Screen CompareTab#compare.-charts #plots { display: block; height: 1fr; layout: vertical; }
    CompareTab.-charts TimelinePanel, CompareTab.-charts #table { display: none; }
    Screen.-short CompareTab.-no-table #table { display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        key("charts", "Bubble and memory against M", show=True),
        key("next_x", "Plot against a hand-off's latency or overhead, the width, or M", show=True),
        key("export", "The timelines, the table or a chart", show=True),
        key("details", "An estimate's assumptions and error", show=True),
        key("table", "On a short screen, hide the table of figures or show it", show=True),
        key("add_file", "Compare a schedule of your own"),
        key("delete", "Take away what is under the cursor, or else the last one added", show=True),
        key("back", ""),
    ]
    state = var[Comparison | None](None, init=False)

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.choices = ComparedList("Schedules and runs")
        self.form = SettingsForm(workspace.profile.settings, _FIELDS)
        self.notice = Notice()
        self.panel = TimelinePanel(
            "Tick a schedule in the form (^f), or press a on any timeline.", is_compared=True
        )
        self.lesson = Static(id="lesson", markup=False)
        self._table = _Figures()
        self._charts = [ChartView("Charts", "Simulating…") for _ in range(2)]
        self._settings = workspace.profile.settings
        self._against = AGAINST[0]
        self._comparing, self._plotting = Latest(self), Latest(self)
        self._is_untouched, self._is_stale, self._was_crowded = True, False, False

    def compose(self) -> ComposeResult:
        with Vertical(classes="sidebar"):
            yield self.choices
            yield self.form
        with Vertical(classes="main"):
            yield self.notice
            yield self.panel
            with VerticalScroll(id="table", can_focus=False):
                yield self._table
            yield Horizontal(*self._charts, id="plots")
            yield self.lesson

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._compare())
        self.choices.list_schedules(CLASSIC)
        self._compare()

    def profile_changed(self) -> None:
        self.form.show(self.workspace.profile.settings)
        self._is_stale = True
        if self.display:
            self.shown()

    def shown(self) -> None:
        if self._is_stale:
            self._compare()

    def calibrated(self) -> None:
        self._compare()

    def add(self, entries: Sequence[ComparedTimeline]) -> None:
        """Add timelines. They replace the default schedules if the tab is still untouched."""
        if self._is_untouched:
            self.choices.deselect_all()
        self.choices.add(entries)
        self.on_selection_list_selected_changed()

    def on_selection_list_selected_changed(self) -> None:
        self._is_untouched = False
        self._compare()

    def on_form_edited(self) -> None:
        self._is_untouched, profile = False, self.workspace.profile
        if settings := self._read_form():
            self.workspace.edit(self, replace(profile, settings=without_fixed(settings)))
            self._compare()

    def _read_form(self) -> Settings | None:
        try:
            settings = self.form.read(self.workspace.profile.settings)
        except InputError as error:
            message = self.form.state.labelled(str(error))
            self.workspace.mark_invalid(self, InputError(message))
            self._comparing.cancel()
            self.form.mark(error)
            self.notice.show(message, "error")
            self.panel.dim()
            return None
        self.form.mark(None)
        return settings

    def _compare(self) -> None:
        self._is_stale = False
        if settings := self._read_form():
            self._settings = settings.updated(shape_of_runs(self.choices.added))
            work = partial(compare_named, self.choices.names, self._settings, self.choices.added)
            self._comparing.submit(work, self._on_comparison)

    def _on_comparison(self, comparison: Comparison) -> None:
        self.state = comparison

    def watch_state(self, comparison: Comparison) -> None:
        entries = comparison.entries
        is_timed = any(costs.in_seconds for costs in comparison.costs.values())
        locked = unused_costs(choose_source(self._settings)) if is_timed else {}
        if comparison.is_borrowed:
            locked = dict.fromkeys(COST_ROWS, "from run")
        locked |= {name: f"{n}, from run" for name, n in shape_of_runs(self.choices.added).items()}
        deepest = max((e.timeline for e in entries), key=lambda t: t.virtual_stages, default=None)
        self.form.annotate(locked, automatic_values(self._settings, deepest))
        self.notice.show(map(self.form.state.labelled, comparison.notes), "warning")
        # Comparisons come from another thread, and so may arrive while the user is stepping.
        self.panel.update([entry.timeline for entry in entries], lane_titles(comparison))
        self._table.comparison = comparison
        self._table.refresh(layout=True)
        rows = sum(entry.timeline.processes + 2 for entry in entries)
        if (is_crowded := rows > _ROWS_BESIDE_A_TABLE) != self._was_crowded:
            self._was_crowded = is_crowded
            self.set_class(is_crowded, "-no-table")
        self._plot()
        self._ask_for_calibration()

    def _ask_for_calibration(self) -> None:
        """Ask for a calibration if the model's costs or the chart against width need one."""
        source = choose_source(self._settings)
        if source.needs_calibration or (self._against == "dim" and source.can_train):
            self.post_message(CalibrationNeeded())

    def _plot(self) -> None:
        def show(plots: Plots) -> None:
            label = choose_source(self._settings).label
            for view, title in zip_longest(self._charts, plots.charts):
                view.display = title is not None
                if title:
                    view.show(plots.charts[title], f"{title} · {label}")
            self.lesson.update(printable(" ".join(plots.lessons)))

        if self.state:
            plot = partial(comparison_plots, self.state, self._against, self._settings)
            self._plotting.submit(plot, show)

    @property
    def caption(self) -> str:
        """The form's settings. They do not apply to added timelines, which have their own."""
        if not self.state or self.state.is_borrowed or not self.state.schedules:
            return ""
        caption = settings_caption(
            self._settings, varying=[self._against] if self.has_class("-charts") else []
        )
        return f"For the listed schedules. {caption}" if self.choices.added else caption

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        is_enlarged = self.has_class("-charts")
        offered = {
            "table": self.screen.has_class("-short") and not is_enlarged,
            "next_x": is_enlarged or self.screen.has_class("-tall"),
            "details": bool(self.state and self.state.estimates),
        }
        return offered.get(action, True)

    def action_details(self) -> None:
        if self.state and (estimate := next(iter(self.state.estimates.values()), None)):
            self.app.push_screen(Page("The estimates", assumptions_report(estimate, self.palette)))

    def action_table(self) -> None:
        self.toggle_class("-no-table")

    def action_next_x(self) -> None:
        self._against = AGAINST[(AGAINST.index(self._against) + 1) % len(AGAINST)]
        self._plot()
        self._ask_for_calibration()

    def action_add_file(self) -> None:
        pick_schedule(self.app, self.choices.tick)

    def action_delete(self) -> None:
        choices, playback = self.choices, self.panel.playback
        if choices.has_focus and choices.highlighted is not None:
            choices.remove_choice(choices.values[choices.highlighted])
        elif self.state and playback.stack and not playback.is_stale:
            place = -1 if playback.cursor is None else playback.stack.index(playback.focus[0])
            choice = self.state.origins[place]
            if isinstance(choice, str):
                choice = schedule_labels(choices.names).get(choice, choice)
            if choice in choices.values:
                choices.remove_choice(choice)
