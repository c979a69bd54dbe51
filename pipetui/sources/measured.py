"""Costs that were measured on a job's timeline."""

from typing import ClassVar

from pipetui.base.errors import SettingError
from pipetui.costs.stages import Costs
from pipetui.settings.model import TIMELINE
from pipetui.sources.layer_fit import fit_layers
from pipetui.sources.source import MODEL_AND_SPLIT, PIPELINE, CostSource, Reasons


class MeasuredSource(CostSource):
    """Only a plan can have it, as no profile can name a timeline."""

    name, title = TIMELINE, "a timeline's costs"
    reads = PIPELINE
    plan_reads = ("stage_layers",)
    reasons: ClassVar[Reasons] = {
        (*MODEL_AND_SPLIT, "runtime", "device", "costs_from", "overlapped"): (
            "They are as the job ran."
        )
    }
    # A form must keep `costs_from` open, or there would be no way back from a timeline.
    placeholder = ""
    is_saved_by_stage = True

    def costs(self) -> Costs:
        if self.job is None:
            message = "There is no timeline to take costs from yet: press P on a measured one."
            raise SettingError("costs_from", message)
        layers = self.options.stage_layers
        return fit_layers(self.job, layers) if layers else self.job.checked_costs
