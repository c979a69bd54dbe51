"""One way to spread a model over GPUs, with its estimate."""

from typing import Any, NamedTuple

from pipetui.jobs.prediction import Prediction
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import SETUP_PINS


class RatedSetup(NamedTuple):
    """A setup's settings, with its schedule and its split, and their figures."""

    settings: Settings
    step_seconds: float
    tokens_per_second: float
    mfu: float
    peak_bytes: int

    @classmethod
    def of(cls, settings: Settings, prediction: Prediction) -> "RatedSetup":
        own = prediction.estimate
        assert own is not None
        return cls(settings, own.step_seconds, own.tokens_per_second, own.mfu, own.peak_bytes)

    def scaled(self, scale: float) -> "RatedSetup":
        """With a step that takes so many times as long."""
        return self._replace(
            step_seconds=self.step_seconds * scale,
            tokens_per_second=self.tokens_per_second / scale,
            mfu=self.mfu / scale,
        )

    def report(self) -> dict[str, Any]:
        names = (*SETUP_PINS, "schedule", "virtual_stages", "group_size", "split")
        figures = self._asdict()
        del figures["settings"]
        return {name: getattr(self.settings, name) for name in names} | figures
