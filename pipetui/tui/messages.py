"""What any tab or screen can ask of the app."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual.message import Message

from pipetui.jobs.comparison import ComparedTimeline
from pipetui.settings.model import Settings
from pipetui.timeline.model import Timeline

if TYPE_CHECKING:
    from pipetui.lessons.model import Lesson
    from pipetui.simulator.measured_job import MeasuredJob
    from pipetui.sweeps.results import SweepState


@dataclass
class CompareRequested(Message):
    """Add these to the Compare tab, and go there."""

    entries: Sequence[ComparedTimeline]


@dataclass
class PlanRequested(Message):
    """Give the Plan tab this timeline's costs, and go there.

    The recording screen fills in `measured` with the whole job's costs, which are used instead.
    """

    timeline: Timeline
    measured: "MeasuredJob | None" = None


@dataclass
class SweepRequested(Message):
    """Go to the Sweep tab, and show this sweep there if one is given."""

    state: "SweepState | None" = None


@dataclass
class LessonRequested(Message):
    """Go to the Learn tab, and open this lesson there if one is given."""

    lesson: "Lesson | None" = None


@dataclass
class SettingsChosen(Message):
    """Put these in the Run tab's form, and go there."""

    settings: Settings


class StatusChanged(Message):
    """A tab's `status` is different."""


class HistoryCaughtUp(Message):
    """The history has stored, or given up on, a task that ended while the file was locked."""


class CalibrationNeeded(Message):
    """A prediction on show has no times until this machine is calibrated."""


class CalibrationChanged(Message):
    """This machine has a new calibration, or has lost the one that it had."""
