"""Running a sweep, or what is left of one."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pipetui.base.errors import InputError, RunFailedError
from pipetui.history.environment import describe_environment
from pipetui.history.store import STORED_TIMELINES, History
from pipetui.history.tasks import StoredTask
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.pairing import Pairing, Round
from pipetui.runs.task import Status
from pipetui.settings.sweep_options import MAX_ROUNDS
from pipetui.sweeps import preview
from pipetui.sweeps.results import SweepState
from pipetui.sweeps.stored import begin_entry
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import Step
from pipetui.traces.limits import steps_to_keep

# Over all configurations, which keeps a large sweep's memory flat.
KEPT_SPANS = 200_000
# How much measuring it takes to outweigh the first guess at the time left.
_GUESS_SECONDS = 3.0
_UNFOLDING_SECONDS = 0.5


class Sweep(StoredTask[SweepState]):
    """Measures a grid. A state that has rounds is continued, and what failed gets another try."""

    NAME = "sweep"

    def __init__(self, state: SweepState, *, add_rounds: int = 0) -> None:
        if state.status is Status.RUNNING:
            raise InputError(f"Entry {state.entry_id} is still running.")
        if (added := state.added_rounds + add_rounds) > MAX_ROUNDS:
            raise InputError(f"At most {MAX_ROUNDS:,} rounds can be added to a sweep.")
        super().__init__(state)
        self._update(status=Status.STARTING, failures={}, failure="", added_rounds=added)
        self._pairing = Pairing(self.control)
        self._latest: tuple[int, Timeline] | None = None
        self._slowness = 1.0
        # Seconds of work done: as the model has them, and as the clock does.
        self._modelled = self._elapsed = 0.0
        self._ticked = time.monotonic()

    def live(self) -> tuple[int, Timeline] | None:
        """A configuration and its step: the latest finished one, or a slow one as it unfolds."""
        index, timeline, latest = self._pairing.current, self.control.live(), self._latest
        if timeline is None or index is None or index != self._pairing.current:
            return latest
        is_slow = timeline.extent > _UNFOLDING_SECONDS
        return (index, timeline) if is_slow or latest is None else latest

    def seconds_left(self) -> float:
        pace = (self._elapsed + _GUESS_SECONDS) / (self._modelled + _GUESS_SECONDS)
        return pace * preview.seconds_left(self.state, self._slowness)

    def execute(
        self, launcher: Launcher, on_progress: Callable[[], object] | None = None
    ) -> SweepState:
        try:
            super().execute(launcher, on_progress)
        finally:
            self._note_entry()
        return self.state.summed_up()

    def await_entry(self) -> None:
        super().await_entry()
        self._note_entry()

    def _note_entry(self) -> None:
        self._update(entry_id=self.writer.entry_id or self.state.entry_id)

    def _begin_entry(self, history: History) -> int:
        if (entry_id := self.state.entry_id) is None:
            return begin_entry(history, self.state.grid, self.label_prefix)
        history.reopen(entry_id)
        return entry_id

    def _facts(self) -> dict[str, object]:
        state = self.state
        return {
            "failures": list(state.failures.items()),
            "added_rounds": state.added_rounds,
            # Shows an entry up as partial if it lacks rounds from before it was continued.
            "measured_steps": sum(map(len, state.rounds.values())),
        }

    def _work(self, launcher: Launcher) -> None:
        """A pass launches each group once, so that slow drift falls on all of them alike."""
        self._slowness = preview.machine_slowness()
        environment = self.state.environment or describe_environment()
        self._update(status=Status.RUNNING, environment=environment)
        self._keep_facts()
        while waiting := [g for g in self.state.grid.groups if self.state.launches_left(g)]:
            self._pairing.random.shuffle(waiting)
            for group in waiting:
                try:
                    self._launch(launcher, group)
                except RunFailedError as error:
                    if self._pairing.current is None and not launcher.is_warm:
                        raise  # without torch, no other configuration would fare better
                    self._carry_on_after(error, group)
        if all(index in self.state.failures for index in self.state.grid.shown):
            raise RunFailedError("Every configuration failed.")

    def _carry_on_after(self, error: RunFailedError, group: tuple[int, ...]) -> None:
        """Sets aside the configuration that failed, or its group if none was at fault."""
        at_fault = self._pairing.current
        failed = self.state.survivors(group) if at_fault is None else [at_fault]
        self._update(failures={**self.state.failures, **dict.fromkeys(failed, str(error))})
        self._keep_facts()
        self._on_progress()

    def _launch(self, launcher: Launcher, group: tuple[int, ...]) -> None:
        state = self.state
        if not (shares := state.launches_left(group)):
            return
        jobs = {index: state.grid.job(index) for index in state.survivors(group)}
        launch = 1 + max((each[-1].launch for each in state.rounds.values()), default=-1)
        self._modelled += preview.LAUNCH_SECONDS_PER_RANK * state.grid.job(group[0]).processes
        # Importing torch says nothing about the pace of what follows.
        self._ticked = time.monotonic() + (0 if launcher.is_warm else preview.IMPORT_SECONDS)
        keep = partial(self._keep_round, launch)
        self._pairing.measure(launcher, jobs, shares[0], keep, self._note_step)

    def _note_step(self, index: int, step: Step) -> None:
        if step.timeline.size:
            self._latest = index, step.timeline
        now = time.monotonic()
        self._elapsed += max(0.0, now - self._ticked)
        self._ticked = now
        self._modelled += preview.step_seconds(self.state.grid.job(index), self._slowness)

    def _keep_round(self, launch: int, steps: dict[int, Step]) -> None:
        self._store_round(launch, steps)
        self._note_entry()
        state = self.state
        timelines = dict(state.timelines)
        for index, (_, timeline) in steps.items():
            spans = timeline.size * len(state.grid.configurations)
            kept = steps_to_keep(spans, STORED_TIMELINES, KEPT_SPANS)
            timelines[index] = (*timelines.get(index, ()), timeline)[-kept:]
        figures = {index: step.figures for index, step in steps.items()}
        self.state = replace(state.with_round(Round(launch, figures)), timelines=timelines)
        self._on_progress()
