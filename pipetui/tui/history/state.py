"""What the History tab shows beside its list, and how that is read on a background thread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from pipetui.base.errors import InputError
from pipetui.base.text import printable
from pipetui.history.entries import SWEEP, HistoryEntry
from pipetui.history.store import History, open_history
from pipetui.jobs.comparison import ComparedTimeline
from pipetui.render.reports.history import describe
from pipetui.runs.task import Status
from pipetui.sweeps.results import SweepState
from pipetui.sweeps.stored import load_sweep, stored_profile
from pipetui.timeline.model import Timeline

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class HistoryTabState:
    """The selected entry's details, the steps of a run that is being replayed, or a race."""

    details: Sequence[tuple[str, str]] = ()
    replayed: Sequence[Timeline] = ()
    race: SweepState | None = None


def with_history(work: Callable[[History], Result], *, write: bool = False) -> Result | InputError:
    try:
        with open_history(write=write) as history:
            return work(history)
    except InputError as error:
        return error


class Description(NamedTuple):
    """An entry's details and, if the entry is a finished race, the results."""

    details: list[tuple[str, str]]
    race: SweepState | None = None


def details_of(entry: HistoryEntry, history: History) -> Description:
    axes = stored_profile(history, entry.id).axes
    has_verdict = entry.is_race and entry.status == Status.FINISHED
    race = load_sweep(history, entry.id) if has_verdict else None
    with history.unpacking():
        return Description(describe(entry, history.details(entry.id).environment, axes), race)


def to_compare(history: History, entry_id: int) -> ComparedTimeline:
    entry = history.entry(entry_id)
    if entry.kind == SWEEP:
        raise InputError(f"Entry {entry_id} is a sweep: open it, and press a on a row's timeline.")
    if not (timeline := history.run_state(entry_id).typical_timeline):
        raise InputError(f"Run {entry_id} has no finished step to compare.")
    settings = stored_profile(history, entry_id).settings.as_dict()
    return ComparedTimeline(f"#{entry.id} {printable(entry.title)}", timeline, settings)
