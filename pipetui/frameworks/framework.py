"""What a plan needs to know of a framework, and what a framework needs to know of a plan."""

import shlex
import textwrap
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from pipetui.base.text import printable
from pipetui.costs.stages import Split
from pipetui.estimates.setup import Setup
from pipetui.frameworks.layers import StageLayers
from pipetui.jobs.shape import with_implied_schedule
from pipetui.schedules.registry import SCHEDULE_TYPES, ScheduleType, Shape
from pipetui.schedules.schedule import Schedule
from pipetui.sources.source import CostSource

# A flag with its values.
Flag = tuple[object, ...]


class PlannedPipeline(NamedTuple):
    """A plan, as far as a framework's settings describe it."""

    source: CostSource
    schedule: Schedule
    split: Split | None
    # Each stage in whole layers. Empty if nothing says how many layers the model has.
    stages: list[StageLayers]
    # How many layers each stage gets, where a measured job said how many they had.
    job_layers: Split | None
    # Whether the costs are a model's own, so that its batch is known too.
    is_of_model: bool
    # Whether the order was read from the file that the schedule is named after.
    is_from_file: bool
    cautions: list[str]


class Export(NamedTuple):
    """What to paste, and the same for `--json`."""

    lines: list[str]
    report: dict[str, Any]

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"


class Framework:
    """What a framework can run. This base stands for any, and rules nothing out.

    Each `why_not` gives a reason, or nothing if the framework can run what it is asked about.
    """

    name = title = suffix = ""
    cuts_layers = runs_any_order = splits_backwards = True
    # Whether its settings can leave a job's layers where they are.
    runs_without_layers = True

    def prepare(self, source: CostSource) -> tuple[CostSource, list[str]]:
        """For a plan. Raises SettingError for a model that its settings could not describe."""
        return self.as_run(source)

    def as_run(self, source: CostSource) -> tuple[CostSource, list[str]]:
        """Estimated as the framework runs it, without what it leaves out. Returns notes too."""
        if self.name and source.settings.has_model_or_gpu:
            source = source.with_settings(replace(source.settings, for_=self.name))
        return source, []

    def why_not_setup(self, setup: Setup) -> str:
        """The reason is a sentence."""
        return ""

    def why_not_built_in(
        self, built_in: ScheduleType, shape: Shape, source: CostSource, is_pinned: bool
    ) -> str:
        """The reason follows the schedule's name, as do the next two."""
        return ""

    def schedule_notes(self, source: CostSource) -> list[str]:
        """Where an estimate's own built-in schedule or split is one that it cannot run."""
        settings, notes = with_implied_schedule(source.settings), []
        if built_in := SCHEDULE_TYPES.get(settings.schedule):
            virtual_stages = settings.virtual_stages or built_in.virtual_stages
            shape = Shape(
                settings.processes, settings.microbatches, virtual_stages, settings.group_size
            )
            reason = self.why_not_built_in(built_in, shape, source, is_pinned=True)
            if reason := reason or (self.why_not_two_way if built_in.is_two_way else ""):
                notes.append(f"{self.title} cannot run this: {built_in.title} {reason}.")
        cuts = list(accumulate(settings.split or ()))[:-1]
        if not self.cuts_layers and any(
            cut % 2 == 0 and cut <= 2 * settings.layers for cut in cuts
        ):
            notes.append(f"{self.title} cannot run this: it cuts only between layers.")
        return notes

    def why_not_file(self, schedule: Schedule, source: CostSource) -> str:
        return ""

    @property
    def why_not_two_way(self) -> str:
        return f"is two-way, which {self.title} cannot run" if self.name else ""

    def export(self, plan: PlannedPipeline, csv: Path | None) -> Export:
        """The settings that run the plan, given where its order has been written, if anywhere."""
        raise NotImplementedError


def comment(text: str) -> str:
    """One line of Python or of a shell, whatever names the text holds."""
    return "# " + printable(text).replace("\n", "\\n")


def caution_lines(plan: PlannedPipeline) -> list[str]:
    return [comment(line) for caution in plan.cautions for line in textwrap.wrap(caution, 74)]


def words_of(flags: list[Flag]) -> list[str]:
    return [str(word) for flag in flags for word in flag]


def shell_array(name: str, groups: list[list[Flag]], width: int = 74) -> list[str]:
    """Each group starts a line. An array needs no backslashes, which do not survive every paste."""
    lines = []
    for group in filter(None, groups):
        lines.append(" ")
        for flag in group:
            words = [shlex.quote(str(word)) for word in flag]
            for piece in words if len(words) > 2 else [" ".join(words)]:
                if len(lines[-1]) + len(piece) >= width and lines[-1].strip():
                    lines.append(" ")
                lines[-1] += f" {piece}"
    return [f"{name}=(", *lines, ")"]
