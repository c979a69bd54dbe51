"""What a setup comes to under one schedule: its memory, its MFU, and how far to trust them."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from pipetui.base.text import byte_size, counted, listed, seconds
from pipetui.costs.formats import BF16
from pipetui.costs.gpus import constants
from pipetui.costs.memory import RankMemory, rank_memory
from pipetui.costs.stages import StageCosts
from pipetui.estimates.assumptions import assumptions_of
from pipetui.estimates.setup import Setup
from pipetui.estimates.time_parts import TimeParts, time_parts
from pipetui.schedules.schedule import Schedule
from pipetui.timeline.model import Timeline

# Below this, a GPU spends most of its time waiting for the host to launch its work.
_SHORTEST_LAYER_SECONDS = 2.5e-4
_KIND_WORDS = {
    constants.DENSE: "dense 16-bit runs",
    constants.QUANTIZED: "dense runs in FP8 or FP4",
    constants.SHARDED: "dense runs with sharded weights",
    constants.EXPERTS: "runs with experts",
}


class Fit(StrEnum):
    FITS = "fits"
    # Within the GPU's memory, but not its headroom.
    TIGHT = "tight"
    OVER = "over"


class ShownMemory(NamedTuple):
    """A rank's memory in the four parts that are drawn and reported."""

    weights: int
    gradients: int
    optimizer: int
    # With the buffers, and a backward's scratch.
    activations: int

    @classmethod
    def of(cls, rank: RankMemory) -> "ShownMemory":
        activations = rank.activations + rank.buffers + rank.scratch
        return cls(rank.weights, rank.gradients, rank.optimizer_state, activations)

    @property
    def total(self) -> int:
        return sum(self)


MEMORY_NAMES = ("weights", "gradients", "optimizer state", "activations")


def fit_of(size: int, setup: Setup) -> Fit:
    if size <= setup.usable_bytes:
        return Fit.FITS
    return Fit.TIGHT if size <= setup.gpu.memory else Fit.OVER


def kind_of(setup: Setup) -> str:
    """The kind of job, among those whose errors are measured apart."""
    if setup.architecture.routed_experts:
        return constants.EXPERTS
    if setup.sharding.weights:
        return constants.SHARDED
    return constants.DENSE if setup.settings.precision == BF16 else constants.QUANTIZED


def is_tie(speedup: float, setup: Setup) -> bool:
    """Whether a difference is within the estimate's mean error."""
    return abs(speedup - 1) < constants.TIME_ERRORS[kind_of(setup)].mean


@dataclass(frozen=True, eq=False)
class Estimate:
    """A setup's figures under one schedule."""

    setup: Setup
    schedule: Schedule
    costs: StageCosts
    timeline: Timeline

    @property
    def step_seconds(self) -> float:
        """With the optimizer."""
        return self.timeline.extent

    @cached_property
    def time_parts(self) -> TimeParts:
        return time_parts(self.setup, self.schedule, self.costs, self.timeline)

    @property
    def global_batch_size(self) -> int:
        return self.setup.settings.global_batch_size

    @property
    def tokens_per_second(self) -> float:
        return self.setup.settings.tokens_per_step / self.step_seconds

    @property
    def mfu(self) -> float:
        """Model FLOPs utilisation. Chowdhery et al., PaLM (arXiv 2204.02311), appendix B."""
        setup = self.setup
        flops = sum(count * own.microbatch_flops for own, count in setup.microbatch_setups)
        return flops / self.step_seconds / (setup.degrees.pipeline * setup.gpu.peak)

    @cached_property
    def memory(self) -> list[ShownMemory]:
        return [ShownMemory.of(rank) for rank in rank_memory(self.schedule, self.costs)]

    @property
    def peak_bytes(self) -> int:
        return max(rank.total for rank in self.memory)

    @property
    def fit(self) -> Fit:
        return fit_of(self.peak_bytes, self.setup)

    @property
    def fits(self) -> bool:
        """With all of its headroom."""
        return self.fit is Fit.FITS

    @property
    def fullest_words(self) -> str:
        """What the fullest rank needs, with the largest part first."""
        rank, memory = max(enumerate(self.memory), key=lambda pair: pair[1].total)
        sizes = sorted(zip(memory, MEMORY_NAMES, strict=True), reverse=True)
        parts = listed((f"{byte_size(size)} of {name}" for size, name in sizes), "and")
        return f"Rank {rank} needs {byte_size(memory.total)}: {parts}."

    @property
    def misfit_words(self) -> str:
        """Why the job is tight or does not fit. Empty if it fits."""
        if self.fits:
            return ""
        capacity = byte_size(self.setup.gpu.memory)
        if self.fit is Fit.OVER:
            return f"It does not fit in the GPU's {capacity}. {self.fullest_words}"
        headroom = f"{self.setup.settings.headroom:.0%} headroom"
        return (
            f"It is tight: within the GPU's {capacity}, but with less than {headroom}. "
            f"{self.fullest_words}"
        )

    @property
    def kind(self) -> str:
        return kind_of(self.setup)

    @property
    def step_range(self) -> tuple[float, float]:
        """Where nine in ten published runs of its kind would put its step."""
        error = constants.TIME_ERRORS[self.kind]
        return error.low * self.step_seconds, error.high * self.step_seconds

    @property
    def why_rough(self) -> list[str]:
        """What makes its times less sure than those of a dense model on a well-measured GPU."""
        setup, model, settings = self.setup, self.setup.architecture, self.setup.settings
        forward = setup.microbatch_flops / 3 / (setup.gpu.peak * setup.gpu.efficiency)
        is_small = forward < _SHORTEST_LAYER_SECONDS * len(model.layers)
        gpu = setup.gpu.name + ("" if settings.precision == BF16 else f" in {settings.precision}")
        is_checked = settings.precision in setup.gpu.checked_precisions
        reasons = {
            "it is a mixture of experts": model.routed_experts > 0,
            f"too few published runs stand behind the {gpu}": not is_checked,
            "no published run has linear or Mamba layers": model.has_recurrence,
            "no published run offloads its optimizer": settings.offload_optimizer,
            "layers this small leave a GPU waiting for its host": is_small,
        }
        return [reason for reason, holds in reasons.items() if holds]

    @property
    def label(self) -> str:
        return "rough" if self.why_rough else "estimated"

    @property
    def error(self) -> str:
        """How far the estimate can be trusted, in words."""
        time, (low, high) = constants.TIME_ERRORS[self.kind], self.step_range
        is_sharded = self.setup.sharding.weights
        memory = constants.SHARDED_MEMORY_ERROR if is_sharded else constants.MEMORY_ERROR
        opening = "Estimated, not measured."
        if reasons := self.why_rough:
            opening = f"Times are rough: {listed(reasons, 'and')}."
        return (
            f"{opening} On {time.runs} published {_KIND_WORDS[self.kind]}, step time is off by "
            f"{time.mean:.0%} on average, and nine in ten would put this step between "
            f"{seconds(low)} and {seconds(high)}. "
            f"On {'torchtitan' if is_sharded else 'Megatron'}'s runs, memory is off by "
            f"{memory:.0%} on average."
        )

    @property
    def assumptions(self) -> list[str]:
        sequences = counted(self.global_batch_size, "sequence")
        tokens = counted(self.setup.settings.sequence_length, "token")
        batch = f"A step has {sequences} of {tokens}."
        if lengths := self.setup.settings.lengths:
            tokens = counted(round(lengths.mean), "token")
            batch = f"A step has {sequences} of {tokens} on average, the same on every replica."
        return [self.error, batch, *assumptions_of(self.setup, self.schedule, self.costs)]

    def report(self) -> dict[str, Any]:
        """What `--json` adds for a GPU."""
        setup, degrees = self.setup, self.setup.degrees
        return {
            "mfu": self.mfu,
            "fits": self.fits,
            "tight": self.fit is Fit.TIGHT,
            "step_seconds_range": self.step_range,
            "time_parts": self.time_parts._asdict(),
            "rough": bool(self.why_rough),
            "assumptions": self.assumptions,
            "memory_parts": [rank._asdict() for rank in self.memory],
            "capacity_bytes": setup.gpu.memory,
            "usable_bytes": setup.usable_bytes,
            "gpus": degrees.gpus,
            "global_batch_size": self.global_batch_size,
            "tensor_parallel": degrees.tensor,
            "data_parallel": degrees.data,
            "context_parallel": degrees.context,
            "expert_parallel": degrees.expert,
            "expert_tensor_parallel": degrees.expert_tensor,
            "precision": setup.settings.precision,
            "microbatch_size": setup.settings.sequences_per_microbatch,
            "recompute": setup.settings.recompute,
        }
