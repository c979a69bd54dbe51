"""A job's measured costs, as a plan takes them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from pipetui.base.errors import InputError
from pipetui.costs.footprint import Footprint
from pipetui.costs.stages import Split, StageCosts
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT
from pipetui.schedules.catalog import title_of
from pipetui.simulator.measured_costs import bytes_by_stage, costs_of
from pipetui.timeline.model import Timeline

if TYPE_CHECKING:  # msgspec would add to the start of every simulation
    from pipetui.events.records import Degrees


@dataclass(frozen=True, eq=False)
class MeasuredJob:
    """One of a job's training steps, and the median costs of so many steps."""

    timeline: Timeline
    costs: StageCosts
    steps: int = 1
    # The seconds of a step that go between steps and on reducing gradients.
    between: float = 0.0
    notes: tuple[str, ...] = ()
    # Where the job said them.
    degrees: "Degrees | None" = None
    stage_layers: Split | None = None
    mtp_layers: int = 0

    @classmethod
    def of(cls, timeline: Timeline) -> "MeasuredJob":
        return cls(timeline, costs_of(timeline, alone=True))

    @property
    def has_halves(self) -> bool:
        return any(INPUT in lane.kinds for lane in self.timeline.lanes)

    @cached_property
    def checked_costs(self) -> StageCosts:
        """With each stage's bytes. Raises InputError unless the step trained."""
        timeline, notes = self.timeline, list(self.notes)
        if timeline.is_forward_only:
            raise InputError(
                f"Step {timeline.number} only evaluates, so it has no whole forward and backward "
                "to take costs from. Take a training step."
            )
        ran = {(stage, kind) for lane in timeline.lanes for stage, kind, _ in lane.actions}
        for stage in range(timeline.stages):
            if (stage, FORWARD) not in ran or not {(stage, BACKWARD), (stage, WEIGHT)} & ran:
                raise InputError(
                    f"This timeline has no whole forward and backward on stage {stage}, so it "
                    "gives no costs. Take a finished training step, with every rank."
                )
        if timeline.now is not None:
            raise InputError("This step is not whole, so it gives no costs. Take a finished one.")
        if all(kind != BACKWARD for _, kind in ran):
            notes.append("The timeline has only split backwards, so a whole one is taken as I + W.")
        if any(lane.together for lane in timeline.lanes):
            notes.append("The job runs some actions at the same time, and the plan does not.")
        description = f"from the {timeline.source} timeline of {title_of(timeline.name)}"
        if self.steps > 1:
            description += f", the median of {self.steps:,} steps"
        sizes = bytes_by_stage(timeline) if timeline.has_bytes else ()
        return replace(
            self.costs,
            footprints=tuple(Footprint(activations=size) for size in sizes),
            description=description,
            notes=tuple(notes),
        )
