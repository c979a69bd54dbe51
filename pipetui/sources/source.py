"""What every source of costs provides. One needs only a name, a title, `reads` and `costs`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from pipetui.base.text import listed
from pipetui.costs.calibration import Calibration, built_in_costs
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.stages import Costs, StageCosts
from pipetui.costs.units import UnitCosts
from pipetui.estimates.setup import Setup
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import BATCH_KEYS, FIELDS, GPU_FIELDS, SHAPE, Settings
from pipetui.settings.plan_options import PlanOptions
from pipetui.settings.uneven import UNEVEN_KEYS, Uneven
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.timeline.model import PREDICTED

# Groups of settings, for `reads`.
PIPELINE = ("schedule", *SHAPE, "group_size")
TENSOR_SIZES = ("heads", "dim", "sequence_length", "vocab_size", *BATCH_KEYS)
MODEL_AND_SPLIT = ("layers", *TENSOR_SIZES, "split", "recompute")

# Why flags have no effect, by the settings that each reason is about.
Reasons = Mapping[tuple[str, ...], str]


@dataclass(frozen=True)
class CostSource(ABC):
    """One way to find the costs for some settings. `choose_source` picks the one that they ask for.

    Forms, help and the refusal of a flag that would do nothing all follow from `reads`.
    """

    # The value of `costs_from` that stands for it.
    name: ClassVar[str]
    # Completes "has no effect on".
    title: ClassVar[str]
    # The settings that change its predictions, and the further ones that change a plan.
    reads: ClassVar[tuple[str, ...]]
    plan_reads: ClassVar[tuple[str, ...]] = ()
    reasons: ClassVar[Reasons] = {}
    # What a form shows in place of a typed cost that is not read.
    placeholder: ClassVar[str] = "not used"
    # What its timelines are called.
    label: ClassVar[str] = PREDICTED
    # Whether ranks here can train its model. If not, they can only emulate its times.
    can_train: ClassVar[bool] = True
    # Whether stages should hold whole layers where they can, in place of half-blocks.
    prefers_whole_layers: ClassVar[bool] = False
    # Whether a saved plan must list each stage's costs, as its settings would not give them again.
    is_saved_by_stage: ClassVar[bool] = False

    settings: Settings
    options: PlanOptions = field(default_factory=PlanOptions)
    # The job that the costs were measured on, if they were.
    job: MeasuredJob | None = None

    @abstractmethod
    def costs(self) -> Costs:
        """By stage, or for each of `Settings.units`, so that a split counts. Raises InputError."""

    @property
    def uneven(self) -> Uneven | None:
        """How the microbatches differ, if they do in a way that this source reads."""
        is_read = any(getattr(self.settings, name) for name in UNEVEN_KEYS if name in self.reads)
        return self.settings.uneven if is_read else None

    def at_length(self, length: int) -> Self:
        """For microbatches that all have this length."""
        return self.with_settings(replace(self.settings.evened(), sequence_length=length))

    def adjusted(self, costs: StageCosts, schedule: Schedule) -> StageCosts:
        """With whatever can be known only once the costs are cut and the schedule is chosen."""
        return costs

    def model_costs(self) -> UnitCosts:
        """The costs from which the model's sizes are read, whatever gives the times."""
        return built_in_costs(self.settings.transformer)

    @property
    def stages_hold_model(self) -> bool:
        """Whether stages stand for parts of the model. Emulated ones may only stand for times."""
        return not self.settings.emulate

    @property
    def architecture(self) -> Architecture | None:
        """The real model that the costs are for, if there is one."""
        return None

    @property
    def setup(self) -> Setup | None:
        """That model on its GPUs. Raises SettingError for degrees that do not work."""
        return None

    @property
    def subject(self) -> str:
        """What the costs are of, as the subject of a sentence."""
        return "The built-in model"

    @property
    def needs_calibration(self) -> bool:
        return False

    def with_calibration(self, calibration: Calibration, cores: int | None = None) -> Self:
        """For a machine with this calibration and so many cores, in place of this machine."""
        return self

    @property
    def shared_cores(self) -> int | None:
        """How many cores the ranks would share, if there are too few and the costs count that."""
        return None

    @property
    def plan_notes(self) -> list[str]:
        return []

    def unread_model_notes(self, used: Collection[str] = ()) -> list[str]:
        """Notes on a profile's model where the costs ignore it, but for the keys that are used."""
        return []

    @property
    def unread_gpu_notes(self) -> list[str]:
        """A note on the settings of an estimate that a profile gives in vain."""
        unread = [name for name in self.changed(GPU_FIELDS) if name not in self.reads]
        if not unread:
            return []
        return [f"{listed(unread, 'and')} can only change an estimate: give a model or a gpu."]

    def changed(self, names: Collection[str]) -> list[str]:
        """Those of these settings that do not have their default."""
        return [name for name in names if getattr(self.settings, name) != FIELDS[name].default]

    @property
    def reads_typed_costs(self) -> bool:
        return "forward" in self.reads

    def with_settings(self, settings: Settings) -> Self:
        return replace(self, settings=settings)

    def with_memory_limit(self, limit: float | None) -> Self:
        return replace(self, options=replace(self.options, memory=limit))
