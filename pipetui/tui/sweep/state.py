"""What the Sweep tab shows: what the form would run, and one sweep's results."""

from dataclasses import dataclass, replace

from pipetui.sweeps import verdicts
from pipetui.sweeps.predicted import PredictedGrid
from pipetui.sweeps.preview import SweepPreview, omissions
from pipetui.sweeps.results import SweepState
from pipetui.tui.remark import Remark


@dataclass(frozen=True, eq=False)
class SweepTabState:
    """The form's preview, and the sweep on show.

    There is no `preview` while one is being made. `warning` is about storing the sweep.
    """

    preview: SweepPreview | None = None
    shown: SweepState | None = None
    is_running: bool = False
    warning: str = ""

    def previewed(self, preview: SweepPreview, *, replace_results: bool) -> "SweepTabState":
        if preview.state and not self.is_running and (replace_results or not self.measured):
            return SweepTabState(preview, preview.state)
        return replace(self, preview=preview)

    @property
    def measured(self) -> SweepState | None:
        """The sweep on show, if it has any result."""
        shown = self.shown
        return shown if shown and (shown.rounds or shown.failures or shown.failure) else None

    @property
    def predicted(self) -> PredictedGrid | None:
        """What stands in for results until there are any."""
        return self.preview.predicted if self.preview and not self.measured else None

    @property
    def to_run(self) -> SweepState | None:
        return self.preview.state if self.preview else None

    @property
    def would_resume(self) -> bool:
        return bool(self.to_run and self.to_run.entry_id)

    @property
    def outline(self) -> str:
        if not (self.preview and self.preview.state):
            return "Nothing to run."
        verb = "^r resumes (o starts over):" if self.would_resume else "^r runs"
        return f"{verb} {self.preview.words}"

    @property
    def notice(self) -> Remark:
        """The gravest thing that there is to say. `notes` has the rest."""
        if self.preview and not self.preview.state and not self.is_running:
            return Remark(self.preview.words, "error")
        if not (shown := self.shown):
            return Remark()
        if shown.failure:
            return Remark(shown.failure, "error")
        notes = [self.warning] if self.warning else []
        notes += [note for note in shown.caveats if not note.startswith("*")]
        if not self.measured:
            notes += omissions(shown)
        if self.measured and not notes and not self.is_running:
            return Remark(verdicts.conclusion(shown))
        more = f"(1 of {len(notes)}; i shows all) " if len(notes) > 1 else ""
        return Remark([more + note for note in notes[:1]], "warning")

    @property
    def notes(self) -> str:
        if not (shown := self.shown):
            return "There is no sweep to describe."
        lines = [verdicts.conclusion(shown), self.warning, *shown.caveats, *omissions(shown)]
        return "\n\n".join(filter(None, [*lines, verdicts.method(shown)])) or "Nothing is left out."
