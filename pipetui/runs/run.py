"""One training run, from launch to its end."""

import threading
from collections.abc import Callable
from dataclasses import replace

from pipetui.runs.failures import RunFailedError, StoppedError
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.launcher.ranks import VERIFY_TOLERANCE, Ranks
from pipetui.runs.state import RunState, Status
from pipetui.settings.jobs import Job
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import Step

# The latest steps stay replayable; these bounds keep a long run's memory flat.
KEPT_STEPS = 50
KEPT_SPANS = 100_000


class Run:
    """One thread calls `execute`. Any other may read `state`, call `live`, or `stop` it."""

    def __init__(self, job: Job, *, verify: bool = False) -> None:
        self.state = RunState(job)
        self._verify = verify
        self._stop = threading.Event()
        self._ranks: Ranks | None = None

    @property
    def pids(self) -> list[int]:
        return ranks.pids if (ranks := self._ranks) else []

    def stop(self) -> None:
        self._stop.set()

    def live(self) -> Timeline | None:
        timeline = ranks.live() if (ranks := self._ranks) else None
        return timeline and self._counted_from_warmup(timeline)

    def execute(
        self, launcher: Launcher, on_step: Callable[[Step], None] = lambda step: None
    ) -> RunState:
        """Blocks until every rank is gone. How it ended is in the state, not in an exception."""
        job = self.state.job
        try:
            with launcher.launch(job.processes, self._stop, job.settings.device) as ranks:
                self._ranks = ranks
                self._train(ranks, on_step)
        except RunFailedError as error:
            self.state = replace(
                self.state, status=Status.FAILED, failure=str(error), log=error.log
            )
        except StoppedError:
            self.state = replace(self.state, status=Status.STOPPED)
        else:
            self.state = replace(self.state, status=Status.FINISHED)
        finally:
            self._ranks = None
        return self.state

    def _train(self, ranks: Ranks, on_step: Callable[[Step], None]) -> None:
        settings = self.state.job.settings
        loaded = ranks.load(self.state.job)
        if self._verify:
            self.state = replace(self.state, status=Status.VERIFYING)
            verification = ranks.verify(loaded)
            self.state = replace(self.state, verification=verification)
            if not verification.passed:
                raise RunFailedError(
                    f"Verification failed: gradients differ from one process's by "
                    f"{verification.gradient_error:.2g} and the loss by "
                    f"{verification.loss_error:.2g}; the limit is {VERIFY_TOLERANCE:g}."
                )
        self.state = replace(self.state, status=Status.RUNNING)
        for taken in ranks.train(loaded, settings.warmup + settings.steps, settings.warmup):
            step = Step(taken.figures, self._counted_from_warmup(taken.timeline))
            kept = max(1, min(KEPT_STEPS, KEPT_SPANS // max(1, step.timeline.size)))
            self.state = replace(
                self.state,
                figures=(*self.state.figures, step.figures),
                timelines=(*self.state.timelines, step.timeline)[-kept:],
            )
            on_step(step)

    def _counted_from_warmup(self, timeline: Timeline) -> Timeline:
        """So that the last of 20 measured steps is shown as step 20."""
        if timeline.warmup or timeline.step is None:
            return timeline
        return replace(timeline, step=timeline.step - self.state.job.settings.warmup)
