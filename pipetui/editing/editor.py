"""An order that is being edited: the picked block, the timeline, and the way back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.text import capitalized
from pipetui.editing import edits
from pipetui.editing.edits import Edit, Row
from pipetui.editing.effects import effect
from pipetui.estimates.estimate import Estimate
from pipetui.jobs.prediction import predict_with
from pipetui.jobs.stages import stage_contents
from pipetui.schedules.actions import Action, Slot, parts, taken_apart
from pipetui.schedules.checker import check
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import simulate_deadlock
from pipetui.sources.cost_settings import typed_costs
from pipetui.sources.source import CostSource
from pipetui.timeline.model import Span, Timeline

Order = tuple[Row, ...]


class Place(NamedTuple):
    """A block, by its rank and where it comes in that rank's order."""

    rank: int = 0
    slot: int = 0


class _Version(NamedTuple):
    """An order to go back to. `words` say what the edit next to it did."""

    order: Order
    place: Place
    words: str


def _predict(source: CostSource, schedule: Schedule) -> tuple[Timeline, Estimate | None]:
    """A deadlock has no times to predict, so it is drawn with the typed costs."""
    if schedule.graph.has_deadlock:
        timeline, estimate = simulate_deadlock(schedule, typed_costs(source.settings)), None
    else:
        prediction = predict_with(source, schedule)
        timeline, estimate = prediction.timeline, prediction.estimate
    contents = stage_contents(source.settings, schedule.stages)
    return replace(timeline, contents=contents).with_graph(schedule.graph), estimate


@dataclass(frozen=True, eq=False)
class Editor:
    """Each method gives the editor after one key. `remark` answers that key.

    The order is always complete, and may deadlock. `start` is the timeline that it opened with.
    """

    source: CostSource
    schedule: Schedule
    timeline: Timeline
    estimate: Estimate | None
    start: Timeline
    place: Place = Place()  # noqa: RUF009 (a tuple)
    remark: str = ""
    past: tuple[_Version, ...] = ()
    future: tuple[_Version, ...] = ()

    @classmethod
    def of(cls, source: CostSource, schedule: Schedule) -> "Editor":
        """Open on the block at which a deadlock sticks, or else on the first."""
        timeline, estimate = _predict(source, schedule)
        editor = cls(source, schedule, timeline, estimate, start=timeline)
        return editor.picking(timeline.ring[0][0].action) if timeline.ring else editor

    @property
    def row(self) -> Row:
        return self.schedule.order[self.place.rank]

    @property
    def slot(self) -> Slot:
        return self.row[self.place.slot]

    @property
    def span(self) -> Span:
        """The picked block. That of a pair reaches over both of its actions."""
        lane = self.timeline.lanes[self.place.rank]
        first = len(taken_apart(self.row[: self.place.slot]))
        return lane.span(first)._replace(end=lane.ends[first + len(parts(self.slot)) - 1])

    def slot_at(self, rank: int, time: float) -> int:
        """The rank's block that is nearest to this time."""
        slots = self.timeline.lanes[rank].slots()
        distances = [max(start - time, time - end) for _, start, end in slots]
        return distances.index(min(distances))

    def picking_at(self, rank: int, time: float) -> "Editor":
        return replace(self, place=Place(rank, self.slot_at(rank, time)), remark="")

    def picking(self, action: Action) -> "Editor":
        """With this action picked, if the order has it."""
        for rank, row in enumerate(self.schedule.order):
            for index, slot in enumerate(row):
                if action in parts(slot):
                    return replace(self, place=Place(rank, index), remark="")
        return self

    def picking_along(self, count: int) -> "Editor":
        slot = max(0, min(self.place.slot + count, len(self.row) - 1))
        return replace(self, place=self.place._replace(slot=slot), remark="")

    def picking_across(self, count: int) -> "Editor":
        rank = max(0, min(self.place.rank + count, self.schedule.processes - 1))
        if rank == self.place.rank:
            return self
        return self.picking_at(rank, (self.span.start + self.span.end) / 2)

    def moved(self, count: int) -> "Editor":
        return self._edited(lambda row, index: edits.move(row, index, index + count))

    def split_or_joined(self) -> "Editor":
        return self._edited(edits.split_or_join)

    def all_split_or_joined(self) -> "Editor":
        order, words = tuple(map(edits.split_all, self.schedule.order)), "every backward is split"
        if order == self.schedule.order:
            order, words = tuple(map(edits.join_all, order)), "every backward is whole"
        if order == self.schedule.order:
            return self
        changed = self.with_order(order, words)
        return replace(changed, place=changed.picking_at(self.place.rank, self.span.start).place)

    def with_order(self, order: Order, words: str, place: Place | None = None) -> "Editor":
        """With another complete order, as one edit. Raises InputError if it has no costs."""
        changed = self._showing(order, place or self.place)
        outcome = effect(self.timeline, changed.timeline)
        return replace(
            changed,
            remark=f"{capitalized(words)}. {outcome}".strip(),
            past=(*self.past, _Version(self.schedule.order, self.place, words)),
            future=(),
        )

    def undone(self) -> "Editor":
        if not self.past:
            return replace(self, remark="There is nothing to undo.")
        order, place, words = self.past[-1]
        future = (*self.future, _Version(self.schedule.order, self.place, words))
        restored = self._showing(order, place)
        return replace(restored, past=self.past[:-1], future=future, remark=f"Undone: {words}.")

    def redone(self) -> "Editor":
        if not self.future:
            return replace(self, remark="There is nothing to redo.")
        order, place, words = self.future[-1]
        return replace(self.with_order(order, words, place), future=self.future[:-1])

    def _edited(self, edit: Callable[[Row, int], Edit]) -> "Editor":
        """An edit that would train wrongly is refused. One that deadlocks is made, to be seen."""
        rank, order = self.place.rank, self.schedule.order
        try:
            row, index, words = edit(self.row, self.place.slot)
        except InputError as error:
            return replace(self, remark=capitalized(str(error)))
        order = (*order[:rank], row, *order[rank + 1 :])
        if faults := check(Schedule(self.schedule.name, order), allow_deadlock=True):
            return replace(self, remark=f"It cannot go there: {faults[0].message}.")
        return self.with_order(order, words, Place(rank, index))

    def _showing(self, order: Order, place: Place) -> "Editor":
        schedule, rank = Schedule(self.schedule.name, order), min(place.rank, len(order) - 1)
        place = Place(rank, min(place.slot, len(order[rank]) - 1))
        timeline, estimate = _predict(self.source, schedule)
        return replace(self, schedule=schedule, timeline=timeline, estimate=estimate, place=place)
