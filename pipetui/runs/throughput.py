"""One run's speed and memory, to be set beside other runs'."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from statistics import median

from pipetui.base.text import round_off
from pipetui.jobs.job import Job
from pipetui.runs.load import is_disturbed
from pipetui.runs.state import RunState
from pipetui.settings.model import Settings
from pipetui.sources.cost_settings import typed_costs


@dataclass(frozen=True, eq=False)
class Throughput:
    """A run's speed and memory.

    `rates` is tokens/s by step, after the warm-up. `name` is the user's own for the run, if any.
    """

    job: Job
    rates: Sequence[float]
    peak_bytes: int | None = None
    other_load: float | None = None
    entry_id: int | None = None
    name: str = ""

    @classmethod
    def of(cls, state: RunState, entry_id: int | None) -> "Throughput":
        rates = [step.tokens_per_second or 0.0 for step in state.figures if not step.warmup]
        peak = max(state.summary.peak_bytes or (), default=None)
        return cls(state.job, rates, peak, state.other_load, entry_id)

    @cached_property
    def median(self) -> float:
        return median(self.rates)

    @property
    def is_disturbed(self) -> bool:
        return is_disturbed(self.other_load)


def comparable(runs: Sequence[Throughput]) -> list[Throughput]:
    """Those whose tokens/s can be ranked against the latest run's."""
    return [run for run in runs if work_of(run.job.settings) == work_of(runs[-1].job.settings)]


def work_of(settings: Settings) -> tuple[object, ...]:
    """What it takes to train on a token. Stages that sleep take their costs for a microbatch."""
    if settings.emulate:
        costs = typed_costs(settings).mean_rank_times(settings.processes)
        tokens = settings.tokens_per_step / settings.microbatches
        if settings.microbatch_costs and settings.uneven:
            tokens /= settings.uneven.mean
        return (round_off(settings.processes * sum(costs) * settings.emulate / tokens),)
    shape = settings.layers, settings.width, settings.heads, settings.vocab_size
    # A token of a longer sequence takes more attention. Their order changes no work.
    lengths = settings.lengths and sorted(chain.from_iterable(settings.lengths.steps))
    return *shape, settings.sequence_length, lengths
