"""How a command was asked to give its answer."""

from pathlib import Path
from typing import Any, NamedTuple

from pipetui.estimates.training import Training
from pipetui.jobs.prediction import Prediction


class Answers(NamedTuple):
    """The values of --json, --spans, --no-order, --tokens and --export."""

    as_json: bool
    spans: bool
    no_order: bool
    tokens: float | None
    export: Path | None

    @property
    def page(self) -> Path | None:
        return self.export if self.export and self.export.suffix.lower() == ".md" else None

    @property
    def timeline_file(self) -> Path | None:
        return None if self.page else self.export

    def as_asked(
        self, report: dict[str, Any], prediction: Prediction, scale: float = 1.0
    ) -> dict[str, Any]:
        """A prediction's JSON, with the training's length, and perhaps without the order."""
        if self.tokens and prediction.estimate:
            report = report | Training.of(self.tokens, prediction.estimate, scale)._asdict()
        return {
            key: value for key, value in report.items() if not (self.no_order and key == "order")
        }
