"""The Compare tab: schedules and runs on one time axis."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, Vertical, VerticalScroll
from textual.reactive import var
from textual.widgets import SelectionList, Static

from pipetui.errors import InputError
from pipetui.render.reports.comparison import Plots, comparison_plots, comparison_table, entry_title
from pipetui.schedules.catalog import SCHEDULE_TYPES, title_of
from pipetui.settings.model import COST_FIELDS, FIELDS, MODEL_FIELDS, SHAPE, Settings
from pipetui.settings.preview import compare_named, unused_costs
from pipetui.simulator.comparison import ComparedTimeline, Comparison
from pipetui.text import printable
from pipetui.tui.background import Latest
from pipetui.tui.picker import pick_schedule
from pipetui.tui.tab import BaseTab
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.form import Form
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.timeline_panel import TimelinePanel
from pipetui.tui.workspace import Workspace

_OPENING_SCHEDULES = ("gpipe", "1f1b", "interleaved")
_MODEL_FIELDS = (*(name for name in MODEL_FIELDS if name != "batch_size"), "recompute")
_OPENING_SETTINGS = Settings(processes=4, microbatches=4)


class CompareTab(BaseTab):
    DEFAULT_CSS = """
    CompareTab SelectionList.panel { height: auto; max-height: 45%; padding: 0 1; }
    CompareTab #table { height: auto; max-height: 35%; padding: 0 1; }
    CompareTab #plots { display: none; grid-size: 2; height: 1fr; }
    CompareTab #lesson { display: none; padding: 0 2; }
    CompareTab.-plots #plots, CompareTab.-plots #lesson { display: block; }
    CompareTab.-plots TimelinePanel { display: none; }
    Screen.-short CompareTab #table { display: none; }
    Screen.-short CompareTab.-table #table { display: block; max-height: 60%; }
    Screen.-tall CompareTab #plots { display: block; grid-size: 4; height: 16; }
    Screen.-tall CompareTab #lesson, Screen.-tall CompareTab TimelinePanel { display: block; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "plots", "Plots", tooltip="Swap the timelines and the plots"),
        Binding("t", "table", "Table", tooltip="On a short screen, show the table of figures"),
        Binding("f", "add_file", "Add a CSV", tooltip="Compare a schedule of your own"),
        Binding("o", "hand_off_cost", "Latency or overhead", tooltip="What the third plot varies"),
    ]
    state = var[Comparison | None](None, init=False)

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.choices = SelectionList[str | ComparedTimeline](
            *(
                (built_in.title, name, name in _OPENING_SCHEDULES)
                for name, built_in in SCHEDULE_TYPES.items()
            ),
            classes="panel",
            compact=True,
        )
        self.choices.border_title = "Schedules and runs"
        self._model = self._profile_model()
        fields = [FIELDS[name] for name in (*SHAPE, "costs_from", *COST_FIELDS)]
        fields += [replace(FIELDS[name], section="model") for name in _MODEL_FIELDS]
        self.form = Form(fields, _OPENING_SETTINGS.as_dict() | self._model)
        self._settings = _OPENING_SETTINGS
        self.notice = Notice()
        self.panel = TimelinePanel("Tick a schedule in the form (^f), or press a on any timeline.")
        self.lesson = Static(id="lesson", markup=False)
        self._table = Static()
        self._charts = (
            ChartView("Bubble · predicted", "Simulating…"),
            ChartView("Peak held · predicted", "Simulating…"),
            ChartView("Step time · predicted", "Simulating…", id="hand-off"),
            ChartView("Over GPipe · predicted", "Simulating…", id="width"),
        )
        self._hand_off_cost = "latency"
        self._comparing, self._plotting = Latest(self), Latest(self)
        self._is_untouched, self._is_stale = True, False

    def compose(self) -> ComposeResult:
        with Vertical(classes="sidebar"):
            yield self.choices
            yield self.form
        with Vertical(classes="main"):
            yield self.notice
            yield self.panel
            with VerticalScroll(id="table", can_focus=False):
                yield self._table
            with Grid(*self._charts, id="plots") as plots:
                plots.can_focus = True
            yield self.lesson

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._compare())
        self._compare()

    def _profile_model(self) -> dict[str, object]:
        settings = self.workspace.profile.settings
        values = {name: getattr(settings, name) for name in ("costs_from", *_MODEL_FIELDS)}
        return values | {"microbatch_size": max(1, settings.sequences_per_microbatch)}

    def profile_changed(self) -> None:
        """The model follows the Run tab's, wherever that changes."""
        model = self._profile_model()
        if changed := {name: value for name, value in model.items() if value != self._model[name]}:
            self._model = model
            self.form.fill(changed)
            self._is_stale = True
        if self.display:
            self.shown()

    def shown(self) -> None:
        if self._is_stale:
            self._compare()

    def calibrated(self) -> None:
        self._compare()

    def add(self, entries: Sequence[ComparedTimeline]) -> None:
        """They take the place of the opening example, unless the user has worked on it."""
        with self.choices.prevent(SelectionList.SelectedChanged):
            if self._is_untouched:
                self.choices.deselect_all()
                first = entries[0].timeline
                self.form.fill({"processes": first.processes, "microbatches": first.microbatches})
            for entry in entries:
                self._add_choice(entry.label, entry)
        self._is_untouched = False
        self._compare()

    def on_selection_list_selected_changed(self) -> None:
        self._is_untouched = False
        self._compare()

    def on_form_edited(self) -> None:
        self._is_untouched = False
        self._compare()

    def _add_choice(self, label: str, value: str | ComparedTimeline) -> None:
        self.choices.add_option((Text(printable(label), no_wrap=True), value, True))
        self.choices.scroll_end(animate=False)

    def _compare(self) -> None:
        self._is_stale = False
        try:
            self._settings = settings = _OPENING_SETTINGS.updated(self.form.values())
        except InputError as error:
            self._comparing.cancel()
            self.form.mark(error)
            self.notice.show(str(error), "error")
            return
        self.form.mark(None)
        ticked = self.choices.selected
        names = [choice for choice in ticked if isinstance(choice, str)]
        others = [choice for choice in ticked if isinstance(choice, ComparedTimeline)]
        self._comparing.submit(partial(compare_named, names, settings, others), self._on_comparison)

    def _on_comparison(self, comparison: Comparison) -> None:
        self.state = comparison

    def watch_state(self, comparison: Comparison) -> None:
        entries, is_timed = comparison.entries, any(c.in_seconds for c in comparison.costs.values())
        locks = unused_costs(self._settings.costs_from) if is_timed else {}
        self.form.overrule(
            dict.fromkeys(COST_FIELDS, "from the run") if comparison.is_borrowed else locks
        )
        self.notice.show(comparison.notes, "warning")
        self.panel.show([entry.timeline for entry in entries], [entry_title(e) for e in entries])
        self._table.update(comparison_table(comparison, self.palette) if entries else "")
        self._plot()

    def _plot(self) -> None:
        def show(plots: Plots) -> None:
            charts = plots.bubble, plots.memory, plots.hand_off, plots.width
            for view, chart in zip(self._charts, charts, strict=True):
                view.show(chart)
            self.lesson.update(printable("\n".join(plots.lessons)))

        if self.state:
            plot = partial(comparison_plots, self.state, self._hand_off_cost, self._settings)
            self._plotting.submit(plot, show)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        is_tall = self.screen.has_class("-tall")
        offered = {
            "plots": not is_tall,
            "table": self.screen.has_class("-short"),
            "hand_off_cost": is_tall or self.has_class("-plots"),
        }
        return offered.get(action, True)

    def action_table(self) -> None:
        self.toggle_class("-table")

    def action_plots(self) -> None:
        self.toggle_class("-plots")
        self.call_after_refresh(self.focus_main)

    def action_hand_off_cost(self) -> None:
        self._hand_off_cost = "overhead" if self._hand_off_cost == "latency" else "latency"
        self._plot()

    def action_add_file(self) -> None:
        def add(name: str) -> None:
            if name not in self.choices.selected:
                self._add_choice(title_of(name), name)

        pick_schedule(self.app, add)
