"""The list of tabs. Each is imported when it is first shown, which keeps start-up quick."""

from enum import StrEnum

from pipetui.tui.run.tab import RunTab
from pipetui.tui.tab import BaseTab


class TabName(StrEnum):
    RUN = "run"
    COMPARE = "compare"
    SWEEP = "sweep"
    HISTORY = "history"
    PLAN = "plan"
    LEARN = "learn"


PURPOSES = {
    TabName.RUN: "Predict a pipeline, then train it on real ranks",
    TabName.COMPARE: "Schedules and runs on one time axis",
    TabName.SWEEP: "Which is faster, and is that real or noise",
    TabName.HISTORY: "Every earlier run and sweep",
    TabName.PLAN: "The best schedule and split for your memory",
    TabName.LEARN: "Lessons and puzzles, from nothing to zero-bubble",
}


def tab_class(name: TabName) -> type[BaseTab]:
    match name:
        case TabName.RUN:
            return RunTab
        case TabName.COMPARE:
            from pipetui.tui.compare.tab import CompareTab

            return CompareTab
        case TabName.SWEEP:
            from pipetui.tui.sweep.tab import SweepTab

            return SweepTab
        case TabName.HISTORY:
            from pipetui.tui.history.tab import HistoryTab

            return HistoryTab
        case TabName.PLAN:
            from pipetui.tui.plan.tab import PlanTab

            return PlanTab
        case TabName.LEARN:
            from pipetui.tui.learn.tab import LearnTab

            return LearnTab
