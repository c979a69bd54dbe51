"""Every way to spread a model and a batch over some GPUs that the pins leave open."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
from operator import itemgetter
from typing import NamedTuple

from pipetui.base.errors import InputError, SettingError
from pipetui.base.files import user_path
from pipetui.base.text import counted, listed
from pipetui.costs.gpus.degrees import divisors, nearest
from pipetui.costs.transformer import FULL, SELECTIVE
from pipetui.estimates.setup import architecture_of, gpu_of
from pipetui.frameworks.catalog import framework_of
from pipetui.planner.parallelism.variants import Choice, expert_choices, sharding_choices
from pipetui.planner.request import PlanRequest
from pipetui.schedules.csv_format import load_csv
from pipetui.schedules.schedule import MAX_ACTIONS, MAX_MICROBATCHES
from pipetui.settings.model import FIELDS, Settings
from pipetui.settings.plan_options import SETUP_PINS, PlanOptions
from pipetui.settings.rules import check_model
from pipetui.settings.values import is_schedule_file
from pipetui.sources.gpu import GpuSource
from pipetui.sources.source import CostSource

# A larger microbatch gains nothing on a GPU, and more of them take long to simulate.
_MOST_TOKENS = 32_768
_USUAL_MICROBATCHES = 2_048
# A shorter piece of a sequence has too little attention to hide its traffic behind.
_LEAST_CONTEXT_TOKENS = 4_096
_UNSEARCHED = {name: FIELDS[name].default for name in (*SETUP_PINS, "batch_size")}


class Tiers(NamedTuple):
    """Setups in the order in which they are searched.

    `long` ones have so many microbatches that they are slow to simulate. `odd` ones have very large
    microbatches, TP across nodes, or CP on short sequences.
    """

    usual: Iterator[Settings]
    long: Iterator[Settings]
    odd: Iterator[Settings]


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
        if self.options.recompute_modules or self.options.recompute_layers:
            pins["recompute"] = SELECTIVE if self.options.recompute_modules else FULL
        given = {name: getattr(self.options, name) for name in SETUP_PINS}
        return pins | {name: value for name, value in given.items() if value is not None}

    @cached_property
    def choices(self) -> list[Choice]:
        """The degrees and the batch. Raises SettingError for the first pin that leaves none."""
        choices = self._pinned(list(self._degrees()), "context_parallel", "tensor_parallel")
        choices = self._pinned(choices, "processes", "data_parallel")
        choices = [each | batch for each in choices for batch in self._batches(each)]
        choices = self._pinned(choices, "microbatch_size", "microbatches")
        self._check_spreads(choices)
        return choices

    @property
    def tiers(self) -> Tiers:
        length, per_node = self.settings.sequence_length, gpu_of(self.settings).per_node
        plain = _up_to(self.choices, itemgetter("tensor_parallel"), per_node)
        plain = _up_to(plain, itemgetter("context_parallel"), length // _LEAST_CONTEXT_TOKENS)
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
        switches = [True, False] if settings.expert_parallel > 1 else [False]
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

    def _degrees(self) -> Iterator[Choice]:
        settings, model = self.settings, architecture_of(self.settings)
        length, found = settings.sequence_length, False
        for context in divisors(math.gcd(self.gpus, 1 if length % 2 else length // 2)):
            cuts = length // context if settings.sequence_parallel else 0
            for tensor in divisors(math.gcd(self.gpus // context, model.key_value_heads, cuts)):
                rest = self.gpus // context // tensor
                for data in divisors(math.gcd(rest, self.batch)):
                    if rest // data <= settings.layers:
                        found = found or context == 1 or length // context >= _LEAST_CONTEXT_TOKENS
                        yield {
                            "processes": rest // data,
                            "tensor_parallel": tensor,
                            "context_parallel": context,
                            "data_parallel": data,
                        }
        if not (found or self.options.context_parallel):
            raise SettingError(
                "global_batch_size",
                f"A batch of {self.batch} cannot keep {self.gpus} GPUs at work: DP must divide "
                f"it, TP must divide the {counted(model.key_value_heads, 'key-value head')}, and "
                f"P is at most {settings.layers}. Use a batch of "
                f"{nearest(range(self.gpus, self.batch + 10 * self.gpus, self.gpus), self.batch)}.",
            )

    def _batches(self, choice: Choice) -> Iterator[Choice]:
        share = self.batch // choice["data_parallel"]
        most = most_microbatches(choice["processes"])
        sizes = (size for size in divisors(share) if share // size <= most)
        return ({"microbatch_size": size, "microbatches": share // size} for size in sizes)

    def _check_spreads(self, choices: list[Choice]) -> None:
        """Raises SettingError for a pin on experts or on shards that no choice allows."""
        routed = architecture_of(self.settings).routed_experts
        ranks = {self.gpus // each["processes"] for each in choices}
        spreads = [
            {"expert_parallel": spread, "expert_tensor_parallel": slices}
            for gpus in ranks
            for spread in divisors(math.gcd(routed, gpus) if routed else 1)
            for slices in divisors(gpus // spread if routed else 1)
        ]
        self._pinned(spreads, "expert_parallel", "expert_tensor_parallel")
        replicas = {each["context_parallel"] * each["data_parallel"] for each in choices}
        self._pinned(
            [{"shard_group": n} for each in replicas for n in divisors(each)], "shard_group"
        )

    def _pinned(self, choices: list[Choice], *names: str) -> list[Choice]:
        for name in filter(self.pins.__contains__, names):
            value, possible = self.pins[name], sorted({each[name] for each in choices})
            if value not in possible:
                remedy = f"use {nearest(possible, value)}" if possible else "use fewer GPUs"
                raise SettingError(name, f"{name} {value} {self._rule(name)}: {remedy}.")
            choices = [each for each in choices if each[name] == value]
        return choices

    def _rule(self, name: str) -> str:
        """The rule on a degree, in words that follow the pin that breaks it."""
        model, length = architecture_of(self.settings), self.settings.sequence_length
        gpus, batch = f"the {counted(self.gpus, 'GPU')}", f"the batch of {self.batch}"
        heads = f"the {counted(model.key_value_heads, 'key-value head')}"
        if name.startswith("expert") and not model.routed_experts:
            return "needs a model with experts"
        if name == "processes":
            rest = f"leave a DP that divides {batch}"
            return f"must divide {gpus}, be at most the {self.settings.layers} layers, and {rest}"
        totals = {
            "context_parallel": [gpus, f"half of the {length} tokens"],
            "tensor_parallel": [heads, f"the {length} tokens", gpus],
            "data_parallel": [f"{gpus} over P × TP × CP", batch],
            "expert_parallel": ["the experts", f"{gpus} over P"],
            "expert_tensor_parallel": [f"{gpus} over P × EP"],
            "shard_group": ["CP × DP"],
        }.get(name, [f"{batch} over DP"])
        rule = f"must divide {listed(totals, 'and')}"
        if name == "microbatch_size" and self.batch > MAX_MICROBATCHES:
            rule += f" into at most {MAX_MICROBATCHES:,} microbatches"
        return f"{rule}, with the other pins" if len(self.pins) > 1 else rule


Request = PlanRequest | ParallelismRequest


def unpinned(settings: Settings, choice: Choice | None = None) -> Settings:
    """With the defaults for all that a search chooses, but for this choice."""
    return replace(settings, **_UNSEARCHED | (choice or {}))


def most_microbatches(processes: int) -> int:
    """The most that can be simulated."""
    return min(MAX_MICROBATCHES, MAX_ACTIONS // 3 // processes)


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
