"""Calibrating this machine, in the time that runs leave free."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from pipetui.costs.calibration import Calibration
from pipetui.costs.store import Rig, load_calibration, save_calibration
from pipetui.errors import InputError
from pipetui.runs import readings, turns
from pipetui.runs.failures import StoppedError
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.task import Status, Task, TaskState

_PATIENCE_SECONDS = 1.0
WAITING = "waiting for other work to end before calibrating"


@dataclass(frozen=True, eq=False)
class CalibrationState(TaskState):
    """`warning` says that the calibration could not be saved."""

    progress: float = 0.0
    is_waiting: bool = False
    calibration: Calibration | None = None
    warning: str = ""

    @property
    def activity(self) -> str:
        return WAITING if self.is_waiting else f"calibrating this machine, {self.progress:.0%}"


class Calibrate(Task[CalibrationState]):
    """It gives way to any run, and goes on after it. Unless `again`, a stored one will do.

    Setting `paused` frees the launcher at once.
    """

    NAME = "calibration"

    def __init__(self, rig: Rig, *, again: bool = False) -> None:
        super().__init__(CalibrationState())
        self.paused = threading.Event()
        self._rig, self._again = rig, again

    @cached_property
    def _readings(self) -> readings.Readings:
        return readings.Readings(self._rig, readings.COURSE)

    def stop(self) -> None:
        super().stop()
        self.paused.set()

    def _work(self, launcher: Launcher) -> None:
        while self._again or not (calibration := load_calibration(self._rig)):
            if calibration := self._take_turn(launcher):
                self._save(calibration)
                break
            self._update(is_waiting=True)
            self._on_progress()
            if self.control.stopping.wait(_PATIENCE_SECONDS):
                raise StoppedError
        self._update(calibration=calibration)

    def _take_turn(self, launcher: Launcher) -> Calibration | None:
        rig, taken = self._rig, self._readings
        with turns.calibrating() as is_alone, suppress(StoppedError):
            if not is_alone:
                return None
            self._check()
            for is_crowded in [key for key, left in taken.steps_left.items() if left]:
                is_pinned = is_crowded and rig.device == "cpu"
                with launcher.launch(
                    rig.ranks, self.paused, rig.device, is_crowded=is_pinned
                ) as ranks:
                    taken.time_parts(ranks, self._check)
                    taken.train(ranks, self._check, is_crowded=is_crowded)
            return taken.fitted()
        return None

    def _check(self) -> None:
        if self.paused.is_set() or self.control.stopping.is_set() or turns.is_anything_running():
            raise StoppedError
        self._update(status=Status.RUNNING, is_waiting=False, progress=self._readings.progress)
        self._on_progress()

    def _save(self, calibration: Calibration) -> None:
        try:
            save_calibration(self._rig, calibration)
        except InputError as error:
            self._update(warning=f"The calibration is not kept. {error}")
