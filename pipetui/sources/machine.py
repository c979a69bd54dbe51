"""Costs that are predicted for the built-in model, from a calibration of this machine."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

from pipetui.base.errors import SettingError
from pipetui.base.text import counted
from pipetui.costs.calibration import ORDINARY, Calibration, built_in_costs
from pipetui.costs.calibration_store import MachineKey, load_calibration
from pipetui.costs.stages import StageCosts
from pipetui.costs.units import UnitCosts
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import MODEL, Settings
from pipetui.settings.rules import check_model
from pipetui.settings.uneven import LENGTH_KEYS
from pipetui.simulator.engine import sharing_cores
from pipetui.sources.cost_settings import recompute_notes, typed_costs
from pipetui.sources.source import MODEL_AND_SPLIT, PIPELINE, CostSource, Reasons
from pipetui.system import machine

# A few times the largest that a calibration uses.
_TRUSTED_WIDTH, _TRUSTED_LENGTH = 2048, 2048
NOT_CALIBRATED = "This machine is not calibrated yet, so times are the textbook's ticks."


@dataclass(frozen=True)
class MachineSource(CostSource):
    name, title, placeholder = MODEL, "a prediction for this machine", "from model"
    reads = (*PIPELINE, *MODEL_AND_SPLIT, *LENGTH_KEYS, "runtime", "device", "costs_from")
    reasons: ClassVar[Reasons] = {("overlapped",): "torch runs a pair's actions in turn."}

    # In place of this machine's own.
    given_calibration: Calibration | None = None
    given_cores: int | None = None

    @cached_property
    def calibration(self) -> Calibration | None:
        return self.given_calibration or calibration_for(self.settings)

    @property
    def needs_calibration(self) -> bool:
        return self.calibration is None

    def with_calibration(self, calibration: Calibration, cores: int | None = None) -> Self:
        return replace(self, given_calibration=calibration, given_cores=cores)

    @property
    def _cores(self) -> int:
        return self.given_cores or machine.usable_cores()

    @property
    def shared_cores(self) -> int | None:
        return self._cores if self.settings.outnumbers(self._cores) else None

    @property
    def sharing_words(self) -> str:
        return f"{self.settings.processes} ranks would share {counted(self._cores, 'core')}"

    @property
    def is_past_calibration(self) -> bool:
        settings = self.settings
        return settings.width > _TRUSTED_WIDTH or settings.sequence_length > _TRUSTED_LENGTH

    def costs(self) -> UnitCosts:
        """As if each rank had a core."""
        settings, options = self.settings, self.options
        if options.layer_costs or options.layer_memory:
            name = "layer_costs" if options.layer_costs else "layer_memory"
            message = f"{name} are typed costs: leave them out, or set costs_from to typed."
            raise SettingError(name, message)
        check_model(settings)
        notes = recompute_notes(settings)
        if settings.device != "cpu":
            notes.append("Predictions for a GPU are rough: they have not been checked on one.")
        elif self.is_past_calibration:
            notes.append(
                "This model is far larger than those calibrated on, so its times are rough."
            )
        costs = built_in_costs(
            settings.transformer,
            self.calibration or ORDINARY,
            has_spare_cores=settings.processes < self._cores,
        )
        return replace(costs, notes=tuple(notes))

    def adjusted(self, costs: StageCosts, schedule: Schedule) -> StageCosts:
        """With ticks for times until there is a calibration, and slowed where ranks share cores."""
        if self.needs_calibration:
            # The model's bytes are known all the same.
            typed, mean = typed_costs(self.settings), costs.microbatch_work
            each = tuple(
                replace(
                    typed.with_compute_times(own.microbatch_work / mean),
                    footprints=own.footprints,
                )
                for own in costs.by_microbatch
            )
            return replace(
                typed,
                by_microbatch=each,
                footprints=costs.footprints,
                has_receive_buffers=costs.has_receive_buffers,
                unsplit_first_stage=costs.unsplit_first_stage,
                notes=(NOT_CALIBRATED, *recompute_notes(self.settings)),
            )
        if cores := self.shared_cores:
            notes = *costs.notes, f"{self.sharing_words}, so this prediction is rough."
            return replace(sharing_cores(schedule, costs, cores), notes=notes)
        return costs

    @property
    def plan_notes(self) -> list[str]:
        if not self.shared_cores:
            return []
        return [
            f"{self.sharing_words}. The gain counts that, and the ranking assumes a core for each."
        ]


def machine_key_for(settings: Settings) -> MachineKey:
    return MachineKey.here(settings.device, settings.processes)


def calibration_for(settings: Settings) -> Calibration | None:
    return load_calibration(machine_key_for(settings))
