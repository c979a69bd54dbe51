"""Every way to spread a model and a batch over some GPUs that the pins leave open."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
from operator import itemgetter
from typing import NamedTuple

from pipetui.base.errors import InputError, SettingError
from pipetui.base.files import user_path
from pipetui.estimates.setup import architecture_of, gpu_of
from pipetui.frameworks.catalog import framework_of
from pipetui.planner.parallelism.choices import LEAST_CONTEXT_TOKENS, Divisions
from pipetui.planner.parallelism.variants import Choice, expert_choices, sharding_choices
from pipetui.planner.request import PlanRequest
from pipetui.schedules.csv_format import load_csv
from pipetui.settings.model import FIELDS, RECOMPUTE_DETAILS, Settings
from pipetui.settings.plan_options import SETUP_PINS, PlanOptions
from pipetui.settings.rules import check_model
from pipetui.settings.values import is_schedule_file
from pipetui.sources.gpu import GpuSource
from pipetui.sources.source import CostSource

# A larger microbatch gains nothing on a GPU, and more of them take long to simulate.
_MOST_TOKENS = 32_768
_USUAL_MICROBATCHES = 2_048
_UNSEARCHED = {name: FIELDS[name].default for name in (*SETUP_PINS, "batch_size")}


class Tiers(NamedTuple):
    """Setups in the order in which they are searched.

    Those with many microbatches are slow to simulate. The last resort are those with very large
    microbatches, TP across nodes, or CP on short sequences.
    """

    usual: Iterator[Settings]
    many_microbatches: Iterator[Settings]
    last_resort: Iterator[Settings]


@dataclass(frozen=True)
class ParallelismRequest:
    """A model, so many GPUs, and a global batch. The settings' own degrees pin nothing."""

    settings: Settings
    options: PlanOptions
    gpus: int
    batch: int
    notes: tuple[str, ...] = ()

    @cached_property
    def pins(self) -> Choice:
        pins: Choice = {}
        if (name := self.options.schedule) and is_schedule_file(name):
            file, _ = load_csv(user_path(name))
            pins |= {"processes": file.processes, "microbatches": file.microbatches}
        for name, way in RECOMPUTE_DETAILS.items():
            if getattr(self.options, name):
                pins["recompute"] = way
        given = {name: getattr(self.options, name) for name in SETUP_PINS}
        return pins | {name: value for name, value in given.items() if value is not None}

    @cached_property
    def choices(self) -> list[Choice]:
        """The degrees and the batch. Raises SettingError for the first pin that leaves none."""
        return Divisions(self.settings, self.gpus, self.batch, self.pins).choices()

    @property
    def tiers(self) -> Tiers:
        length, per_node = self.settings.sequence_length, gpu_of(self.settings).per_node
        plain = _up_to(self.choices, itemgetter("tensor_parallel"), per_node)
        plain = _up_to(plain, itemgetter("context_parallel"), length // LEAST_CONTEXT_TOKENS)
        small = _up_to(
            plain, lambda x: x["microbatch_size"] * length / x["context_parallel"], _MOST_TOKENS
        )
        usual = _up_to(small, itemgetter("microbatches"), _USUAL_MICROBATCHES)
        tiers = usual, _without(small, usual), _without(self.choices, small)
        return Tiers(*(map(self._settings_of, tier) for tier in tiers))

    def variants_of(
        self, settings: Settings, refusals: list[InputError] | None = None
    ) -> Iterator[GpuSource]:
        """These degrees with each way to spread experts and shard weights that can be run."""
        model, gpu, pins = architecture_of(settings), gpu_of(settings), self.pins
        experts = expert_choices(model, gpu, self.gpus // settings.processes, pins)
        for spread, sharding in product(experts, sharding_choices(settings, gpu, pins)):
            try:
                yield self.source_for(replace(settings, **spread, **sharding))
            except InputError as error:
                if refusals is not None:
                    refusals.append(error)

    def source_for(self, settings: Settings) -> GpuSource:
        """Raises SettingError if it cannot be run. Experts' traffic hides where it can."""
        framework, pinned = framework_of(self.options), self.options.overlap_expert_parallel
        can_hide = settings.expert_parallel > 1 and settings.microbatches > 1
        switches = [True, False] if can_hide else [False]
        reason = ""
        for overlaps in switches if pinned is None else [pinned]:
            source = GpuSource(replace(settings, overlap_expert_parallel=overlaps), self.options)
            if not (reason := framework.why_not_setup(source.setup)):
                return source
        raise SettingError("for_", reason)

    def check(self) -> None:
        """Raises InputError if the pins and the framework leave nothing to search."""
        refusals: list[InputError] = []
        every = chain.from_iterable(self.tiers)
        if not any(next(self.variants_of(each, refusals), None) for each in every):
            raise refusals[0] if refusals else SettingError("gpus", "The pins rule each other out.")

    def _settings_of(self, choice: Choice) -> Settings:
        return unpinned(self.settings, self.pins | choice)


Request = PlanRequest | ParallelismRequest


def unpinned(settings: Settings, choice: Choice | None = None) -> Settings:
    """With the defaults for all that a search chooses, but for this choice."""
    return replace(settings, **_UNSEARCHED | (choice or {}))


def _up_to(choices: list[Choice], size: Callable[[Choice], float], most: int) -> list[Choice]:
    """Without the larger ones, unless they are all that there is."""
    limit = max(most, min(map(size, choices)))
    return [each for each in choices if size(each) <= limit]


def _without(choices: list[Choice], others: list[Choice]) -> list[Choice]:
    left_out = set(map(id, others))
    return [each for each in choices if id(each) not in left_out]


def make_parallelism_request(source: CostSource) -> ParallelismRequest:
    settings, options = source.settings, source.options
    gpus, batch = options.gpus, options.global_batch_size
    if "gpus" not in source.plan_reads:
        name = "gpus" if gpus else "global_batch_size"
        raise SettingError(name, f"{name} is for a real model on GPUs: give model and gpu too.")
    if not (gpus and batch):
        missing = "global_batch_size" if gpus else "gpus"
        raise SettingError(missing, f"To search the degrees, give {missing} too.")
    check_model(replace(settings, batch_size=None))
    source, notes = framework_of(options).prepare(source)
    request = ParallelismRequest(source.settings, options, gpus, batch, tuple(notes))
    request.check()
    return request
