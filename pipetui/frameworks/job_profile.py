"""A profile that was read from a job's script or log."""

from dataclasses import dataclass, field

from pipetui.base.command_line import CommandLine
from pipetui.base.text import seconds
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile


@dataclass(frozen=True)
class Measured:
    """What a log says of the job's run."""

    # The median, without the first iteration. None if there is no other.
    step_seconds: float | None
    iterations: int
    # The most that any rank reported.
    peak_bytes: int | None
    ran_out_of_memory: bool


@dataclass(frozen=True)
class JobProfile(Profile):
    """It has no path, so that saving never replaces the job's own file."""

    name: str = field(default="", compare=False)
    # The job as its file has it, whatever pipetui's flags have changed since.
    as_written: Settings = field(default_factory=Settings, compare=False)
    flags: CommandLine = field(default_factory=CommandLine, compare=False)
    measured: Measured | None = field(default=None, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def summary(self) -> list[str]:
        """What stands in for a profile's opening comment."""
        words = f"The job in {self.name}."
        if self.measured and self.measured.step_seconds:
            words += f" Its measured step is {seconds(self.measured.step_seconds)}."
        return [words, f"pipetui plan {self.name} ranks the changes to it.", *self.notes]
