"""The list of what the Compare tab can show: schedules, and timelines that were added."""

from collections.abc import Sequence

from rich.text import Text

from pipetui.base.text import printable
from pipetui.jobs.comparison import ComparedTimeline
from pipetui.timeline.model import Timeline
from pipetui.tui.widgets.tick_list import TickList


def _shape(timeline: Timeline) -> tuple[int, int]:
    return timeline.processes, timeline.microbatches


class ComparedList(TickList[str | ComparedTimeline]):
    @property
    def names(self) -> list[str]:
        return [choice for choice in self.ticked if isinstance(choice, str)]

    @property
    def added(self) -> list[ComparedTimeline]:
        return [choice for choice in self.ticked if isinstance(choice, ComparedTimeline)]

    def add(self, entries: Sequence[ComparedTimeline]) -> None:
        """List and tick each entry once. A run unticks added predictions of another P or M."""
        for entry in entries:
            self.tick(self._already_listed(entry) or entry, Text(printable(entry.label)))
        run_shapes = {_shape(each.timeline) for each in entries if not each.timeline.is_simulated}
        if not run_shapes:
            return
        for each in self.added:
            if each.timeline.is_simulated and _shape(each.timeline) not in run_shapes:
                self.deselect(each)

    def _already_listed(self, entry: ComparedTimeline) -> ComparedTimeline | None:
        for listed in self.values:
            if (
                isinstance(listed, ComparedTimeline)
                and listed.label == entry.label
                and listed.timeline.makespan == entry.timeline.makespan
            ):
                return listed
        return None
