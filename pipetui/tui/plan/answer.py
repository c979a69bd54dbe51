"""What the Plan tab shows of a plan: its verdict, timeline and figures, and the ranking."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Static

from pipetui.estimates.words import degree_words
from pipetui.planner.plan import Plan
from pipetui.planner.race import RacedPlan
from pipetui.render.charts.model import Chart
from pipetui.render.export.exportables import Exportable, of_table
from pipetui.render.reports import plan as reports
from pipetui.render.reports import plan_words
from pipetui.render.reports.setups import setups_table
from pipetui.timeline.model import Timeline
from pipetui.tui.background import Latest
from pipetui.tui.plan.ranking import RankingTable, SetupsTable
from pipetui.tui.tab import focus_now
from pipetui.tui.themes import palette_of
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.widgets.figures import FigureRow
from pipetui.tui.widgets.memory_panel import MemoryPanel
from pipetui.tui.widgets.notice import Notice
from pipetui.tui.widgets.timeline_panel import TimelinePanel

_INVITATION = (
    "Press ^r to find the best schedule and layer split for what the form gives. "
    "Whatever it does not pin is searched."
)


class PlanAnswer(Vertical):
    DEFAULT_CLASSES = "main"
    SCOPED_CSS = False  # some rules start at the screen
    DEFAULT_CSS = """
    PlanAnswer #verdict { height: auto; max-height: 6; padding: 0 2; }
    PlanAnswer.-stale #verdict, PlanAnswer.-stale FigureRow, PlanAnswer.-stale MemoryPanel,
    PlanAnswer.-stale #ranking { opacity: 40%; }
    PlanAnswer #ranking { height: 30%; min-height: 9; max-height: 23; }
    PlanAnswer RankingTable { width: 5fr; max-width: 90; height: 1fr; overflow-x: hidden; }
    PlanAnswer ChartView { width: 3fr; }
    PlanAnswer SetupsTable, PlanAnswer MemoryPanel { display: none; }
    PlanAnswer.-setups RankingTable { display: none; }
    PlanAnswer.-setups SetupsTable { display: block; height: auto; overflow-x: hidden; }
    PlanAnswer.-estimated MemoryPanel { display: block; height: auto; max-height: 10; }
    Screen #plan PlanAnswer.-estimated #ranking ChartView { display: none; }
    PlanAnswer.-estimated RankingTable { max-width: 100%; }
    PlanAnswer.-estimated #ranking { height: 8; min-height: 8; }
    Screen.-short PlanAnswer.-estimated MemoryPanel { display: none; }
    Screen.-medium PlanAnswer.-estimated MemoryPanel { max-height: 7; }
    Screen #plan.-charts PlanAnswer.-estimated #ranking { display: none; }
    Screen #plan.-charts PlanAnswer.-estimated MemoryPanel {
        display: block; height: 1fr; max-height: 100%;
    }
    Screen.-short PlanAnswer #ranking { display: none; }
    Screen.-short PlanAnswer.-ranking #ranking { display: block; height: 1fr; min-height: 3; }
    Screen.-short PlanAnswer.-ranking TimelinePanel { display: none; }
    Screen.-short PlanAnswer.-ranking ChartView { display: none; }
    Screen #plan.-charts PlanAnswer #ranking { display: block; height: 1fr; max-height: 100%; }
    Screen #plan.-charts PlanAnswer ChartView { display: block; }
    #plan.-charts TimelinePanel, Screen.-narrow #plan.-charts RankingTable { display: none; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.notice = Notice()
        self.verdict = Static(id="verdict")
        self.panel = TimelinePanel(_INVITATION)
        self.figures = FigureRow()
        self.table, self.setups, self.memory = RankingTable(), SetupsTable(), MemoryPanel()
        self.chart = ChartView("Step time", reports.NO_CHART)
        self.plan: Plan | None = None
        self.shows_plan = True
        self._stacking = Latest(self)

    def compose(self) -> ComposeResult:
        yield self.verdict
        yield self.notice
        yield self.panel
        yield self.figures
        yield self.memory
        with Horizontal(id="ranking"):
            yield self.table
            yield self.setups
            yield self.chart

    def show(self, plan: Plan | None) -> None:
        before, self.plan = self.plan, plan
        if plan is None:
            self.panel.clear(_INVITATION)
        elif before is None or (before.schedule, before.costs) != (plan.schedule, plan.costs):
            self.show_plan_alone()
        estimate = plan.prediction.estimate if plan else None
        self.set_class(estimate is not None, "-estimated")
        self.set_class(bool(plan and plan.setups), "-setups")
        self.memory.show(estimate)
        for table in self.table, self.setups:
            table.plan = plan
            table.draw()
        self._plot()

    def show_plan_alone(self) -> None:
        if self.plan:
            self._stacking.cancel()
            timeline = self.plan.timeline
            shape = f"P {timeline.processes} · M {timeline.microbatches}"
            self.show_timelines([(f"{self.plan.title} · {shape} · {timeline.source}", timeline)])

    def show_timelines(self, stack: list[tuple[str, Timeline]]) -> None:
        self.shows_plan = len(stack) == 1
        self.panel.update([timeline for _, timeline in stack], [title for title, _ in stack])
        self.refresh_bindings()

    def show_words(
        self, race: RacedPlan | None, worded: Callable[[str], str], *, so_far: bool
    ) -> None:
        plan = self.plan
        self.figures.display = self.verdict.display = plan is not None
        if plan is None:
            return
        self.figures.show(reports.race_figures(race) if race else reports.plan_figures(plan))
        lines = plan_words.summary(plan, race, palette_of(self.app), so_far=so_far, worded=worded)
        self.verdict.update(Text("\n").join(lines))

    def show_stale(self, is_stale: bool) -> None:
        """Dim a plan that was found for another form."""
        self.set_class(is_stale, "-stale")
        if is_stale:
            self.panel.dim()
        elif self.panel.playback.is_stale:
            self.show_plan_alone()

    def exportables(self, caption: str) -> list[Exportable]:
        if not (plan := self.plan):
            return []
        if plan.setups:
            table = replace(setups_table(plan.setups), title=reports.setups_title(plan))
            return [of_table(table, "setups", caption)]
        return [of_table(reports.ranking_table(plan), "schedules", caption)]

    def swap_ranking(self) -> None:
        """A short screen has room for the timeline or the ranking."""
        self.toggle_class("-ranking")
        table = self.setups if self.has_class("-setups") else self.table
        focus_now(table if self.has_class("-ranking") else self.panel)

    def _plot(self) -> None:
        chosen = self.table.chosen if self.table.has_focus else None
        empty = Chart((), empty=reports.NO_CHART)
        if self.plan:
            title = f"{reports.step_heading(self.plan)} · {self.plan.timeline.source}"
            self.chart.show(reports.tradeoff_chart(self.plan, chosen), title)
        else:
            self.chart.show(empty)

    def on_data_table_row_highlighted(self) -> None:
        self._plot()

    def on_descendant_blur(self) -> None:
        self._plot()

    def on_data_table_row_selected(self) -> None:
        plan, chosen = self.plan, self.table.chosen
        if plan and (setup := self.setups.chosen):
            self._stack(plan, degree_words(setup.settings), partial(plan.timeline_of_setup, setup))
        elif chosen and chosen.makespan is None:
            self.notify(f"{chosen.title}: {chosen.reason}.")
        elif plan and chosen:
            self._stack(plan, chosen.title, partial(plan.timeline_of, chosen))

    def _stack(self, plan: Plan, title: str, simulate: Callable[[], Timeline]) -> None:
        def show(other: Timeline) -> None:
            if plan is self.plan:
                self.show_timelines([("The plan", plan.timeline), (title, other)])
                if self.has_class("-ranking"):
                    self.swap_ranking()

        self._stacking.submit(simulate, show)
