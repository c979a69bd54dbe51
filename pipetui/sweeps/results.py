"""What is known about a sweep at one moment, and the rows that sum it up."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pipetui.base.text import counted, listed
from pipetui.runs.launcher.ranks import Verification
from pipetui.runs.pairing import Round, compare, rounds_by_launch
from pipetui.runs.speedup import Speedup, Verdict
from pipetui.runs.state import Summary, summarise, typical
from pipetui.runs.task import TaskState
from pipetui.settings.model import Settings
from pipetui.settings.sweep_options import MAX_ROUNDS
from pipetui.sweeps.grid import Grid
from pipetui.timeline.model import Timeline


@dataclass(frozen=True)
class Row:
    """One configuration's results. It has no speedup as a baseline, or before two pairs."""

    index: int
    label: str
    settings: Settings
    summary: Summary
    is_baseline: bool
    is_added: bool
    speedup: Speedup | None
    over_one_process: Speedup | None
    one_process_rate: float | None
    is_oversubscribed: bool
    failure: str

    @property
    def source(self) -> str:
        return self.settings.source

    @property
    def verdict(self) -> Verdict | None:
        if self.failure:
            return None
        if self.is_baseline:
            return Verdict.BASELINE
        return self.speedup.verdict if self.speedup else None

    @property
    def ratio(self) -> float | None:
        if self.speedup:
            return self.speedup.ratio
        return 1.0 if self.verdict is Verdict.BASELINE and self.summary.steps else None

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.speedup:
            return self.speedup.low, self.speedup.high
        return (1.0, 1.0) if self.ratio else None

    @property
    def efficiency(self) -> float | None:
        gain = self.over_one_process
        return gain.ratio / self.settings.processes if gain else None

    @property
    def efficiency_interval(self) -> tuple[float, float] | None:
        gain, processes = self.over_one_process, self.settings.processes
        return (gain.low / processes, gain.high / processes) if gain else None

    @property
    def peak_bytes(self) -> int | None:
        """On the rank that holds most."""
        return max(self.summary.peak_bytes) if self.summary.peak_bytes else None

    def report(self) -> dict[str, Any]:
        return {
            **self.settings.as_dict(),
            "source": self.source,
            "tokens_per_second": self.summary.tokens_per_second,
            "speedup": self.ratio,
            "speedup_interval": self.interval,
            "resolution": self.speedup.resolution if self.speedup else None,
            "verdict": self.verdict.value if self.verdict else None,
            "scaling_efficiency": self.efficiency,
            "scaling_efficiency_interval": self.efficiency_interval,
            "one_process_tokens_per_second": self.one_process_rate,
            "bubble": self.summary.bubble,
            "peak_activation_bytes": self.summary.peak_bytes,
            "measured_steps": self.summary.steps,
            "pairs": self.speedup.pairs if self.speedup else None,
            "oversubscribed": self.is_oversubscribed,
            "error": self.failure or None,
        }


@dataclass(frozen=True, eq=False)
class SweepState(TaskState):
    """How far a sweep or a race has come."""

    grid: Grid
    # These three are by configuration, which has the rounds that it took part in.
    rounds: Mapping[int, tuple[Round, ...]] = field(default_factory=dict)
    timelines: Mapping[int, tuple[Timeline, ...]] = field(default_factory=dict)
    failures: Mapping[int, str] = field(default_factory=dict)
    added_rounds: int = 0
    entry_id: int | None = None
    environment: Mapping[str, Any] = field(default_factory=dict)
    # Of a race that checks its gradients.
    verification: Verification | None = None

    def with_round(self, new: Round) -> "SweepState":
        longer = {index: (*self.rounds.get(index, ()), new) for index in new.figures}
        return replace(self, rounds={**self.rounds, **longer})

    def survivors(self, group: tuple[int, ...]) -> list[int]:
        return [index for index in group if index not in self.failures]

    def wanted(self, group: tuple[int, ...]) -> int:
        return self.grid.rounds(group[0]) + self.added_rounds

    def done(self, group: tuple[int, ...]) -> int:
        """Rounds in which every member that has not failed took a step."""
        members = self.survivors(group)
        if all(self.grid.job(index).plain for index in members):
            return self.wanted(group)
        rounds, everyone = self.rounds.get(members[0], ()), set(members)
        return min(self.wanted(group), sum(each.figures.keys() >= everyone for each in rounds))

    def launches_left(self, group: tuple[int, ...]) -> list[int]:
        """How many rounds each of the group's remaining launches takes."""
        done, left = self.done(group), []
        for share in rounds_by_launch(self.wanted(group), self.grid.profile.sweep.launches):
            if share > done:
                left.append(share - done)
            done = max(0, done - share)
        return left

    @cached_property
    def progress(self) -> tuple[int, int]:
        """Rounds done, and in all."""
        return sum(map(self.done, self.grid.groups)), sum(map(self.wanted, self.grid.groups))

    @property
    def rounds_to_halve(self) -> int:
        """How many more would halve the intervals."""
        return min(3 * self.wanted(self.grid.groups[0]), MAX_ROUNDS)

    @property
    def is_complete(self) -> bool:
        return self.progress[0] == self.progress[1]

    @cached_property
    def rows(self) -> list[Row]:
        return [self._row(index) for index in self.grid.shown]

    def summed_up(self) -> "SweepState":
        """Works out the rows now, so that another thread finds them ready."""
        _ = self.rows
        return self

    def typical_timeline(self, index: int) -> Timeline | None:
        return typical(self.timelines.get(index, ()))

    @property
    def caveats(self) -> list[str]:
        """What must be read with the rows."""
        grid, notes = self.grid, []
        if any(map(grid.is_oversubscribed, grid.shown)):
            notes.append(
                f"* Oversubscribed: more ranks than the {counted(grid.cores, 'core')}, so these "
                "rows show contention."
            )
        if self.added_rounds:
            notes.append(
                f"{counted(self.added_rounds, 'round')} came after a look at the results, which "
                "makes a false verdict more likely than 1 in 20."
            )
        if self.status.is_over and not self.is_complete:
            notes.append("Unfinished: {} of {} rounds are done.".format(*self.progress))
        by_cause: dict[str, list[str]] = {}
        for index, cause in self.failures.items():
            by_cause.setdefault(cause, []).append(grid.label(index))
        notes += [f"{listed(labels, 'and')} failed. {cause}" for cause, labels in by_cause.items()]
        return [*notes, self.failure] if self.failure else notes

    def report(self) -> dict[str, Any]:
        """What `pipetui sweep --json` prints."""
        grid = self.grid
        return {
            "id": self.entry_id,
            "status": self.status.value,
            "baseline": grid.profile.sweep.baseline,
            "added_rounds": self.added_rounds,
            "rows": [row.report() for row in self.rows],
            "left_out": [each.report() for each in grid.left_out],
            "warnings": [*grid.notes, *(note.removeprefix("* ") for note in self.caveats)],
            **self.environment,
        }

    def _summary(self, index: int) -> Summary:
        return summarise([each.figures[index] for each in self.rounds.get(index, ())])

    def _row(self, index: int) -> Row:
        job, baseline, alone, is_added = self.grid.configurations[index]
        rounds, failure = self.rounds.get(index, ()), self.failures.get(index, "")

        def against(other: int | None) -> Speedup | None:
            return (
                None
                if failure or other is None or other == index
                else compare(rounds, index, other)
            )

        return Row(
            index,
            self.grid.label(index),
            job.settings,
            self._summary(index),
            baseline == index,
            is_added,
            against(baseline),
            against(alone),
            None if alone is None else self._summary(alone).tokens_per_second,
            self.grid.is_oversubscribed(index),
            failure,
        )
