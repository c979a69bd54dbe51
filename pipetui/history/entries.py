"""One line of the history, and the words that describe it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pipetui.costs.transformer import FULL, TUNED
from pipetui.jobs.job import Job
from pipetui.runs.task import Status
from pipetui.schedules.catalog import title_of
from pipetui.settings.model import FIELDS, Settings

RUN = "run"
SWEEP = "sweep"
# Never stored. A running entry is killed once its process is gone. A finished one is partial if
# some of its steps were not kept, or one of its configurations failed.
KILLED = "killed"
PARTIAL = "partial"
# Never stored either: the entry's row cannot be read.
DAMAGED = "damaged"
# How these kinds of label begin.
OF_LESSON, OF_RACE = "Lesson: ", "Race of "


@dataclass(frozen=True)
class HistoryEntry:
    """A run or a sweep. `steps` leaves out warm-up; a sweep has no figures of its own.

    `peak_bytes` is the activations on a run's fullest rank.
    """

    id: int
    kind: str
    started: float
    ended: float | None
    name: str
    label: str
    source: str
    status: str
    failure: str
    steps: int
    tokens_per_second: float | None
    bubble: float | None
    peak_bytes: int | None
    settings: Settings

    @classmethod
    def damaged(cls, entry_id: int) -> "HistoryEntry":
        """A stand-in for a row that cannot be read. Only the id and the status mean anything."""
        words = "Cannot be read"
        return cls(
            entry_id, "", 0, None, "", words, "", DAMAGED, "", 0, None, None, None, Settings()
        )

    @property
    def title(self) -> str:
        return self.name or self.label

    @property
    def is_of_lesson(self) -> bool:
        return self.label.startswith(OF_LESSON)

    @property
    def is_race(self) -> bool:
        return self.kind == SWEEP and self.label.removeprefix(OF_LESSON).startswith(OF_RACE)

    def task_status(self, killed: Status) -> Status:
        """The status as a task has it. The caller says what a `killed` entry counts as."""
        return {KILLED: killed, PARTIAL: Status.FINISHED}.get(self.status) or Status(self.status)

    def report(self) -> dict[str, Any]:
        if self.status == DAMAGED:
            return dict.fromkeys(vars(self)) | {"id": self.id, "status": DAMAGED}
        return {
            **vars(self),
            "started": _iso(self.started),
            "ended": _iso(self.ended) if self.ended else None,
            "settings": self.settings.as_dict(),
        }


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def label_of(job: Job) -> str:
    """A run's schedule and shape in a few words, as in "1F1B P=4 M=8 tuned"."""
    schedule = job.schedule
    words = [title_of(schedule.name), f"P={schedule.processes}", f"M={schedule.microbatches}"]
    if schedule.virtual_stages > 1:
        words.append(f"v={schedule.virtual_stages}")
    if job.settings.group_size:
        words.append(f"groups of {job.settings.group_size}")
    if job.settings.runtime == TUNED:
        words.append("tuned")
    if job.settings.recompute == FULL:
        words.append("recomputed")
    return " ".join(words)


def differing_settings(settings: Sequence[Settings]) -> list[str]:
    """The names of the fields that do not have one value in all of these settings."""
    return [name for name in FIELDS if len({getattr(each, name) for each in settings}) > 1]
