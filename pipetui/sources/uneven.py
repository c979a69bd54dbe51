"""Each microbatch's own costs, where the settings say that microbatches differ."""

from collections.abc import Callable
from dataclasses import replace

from pipetui.base.errors import SettingError
from pipetui.base.text import counted
from pipetui.costs.stages import StageCosts
from pipetui.schedules.schedule import MAX_ACTIONS
from pipetui.settings.rules import check_lengths
from pipetui.settings.uneven import Uneven
from pipetui.sources.source import CostSource

# Past so many different lengths, each is rounded to one of so many.
_MOST_LENGTHS = 256


def costs_by_step(source: CostSource, costs: StageCosts, schedule: str = "") -> list[StageCosts]:
    """The source's costs, once they are cut, for each step of its microbatches."""
    if not (uneven := source.uneven):
        return [costs]
    _check_size(uneven, costs.stages or source.settings.processes)
    costs = replace(costs, notes=(*costs.notes, *uneven.notes))
    if source.reads_typed_costs:
        return scaled_by_step(costs, uneven)
    check_lengths(source.settings)
    lengths, cuts = {int(length) for step in uneven.steps for length in step}, {}
    rounded = _rounding(len(lengths), max(lengths))
    for length in set(map(rounded, lengths)):
        cuts[length] = source.at_length(length).costs().cut(costs.split, schedule)
    return [costs.with_microbatches([cuts[rounded(int(n))] for n in step]) for step in uneven.steps]


def scaled_by_step(typed: StageCosts, uneven: Uneven) -> list[StageCosts]:
    """Typed costs are those of a microbatch whose cost is 1, or whose length is the mean."""
    unit = uneven.mean if uneven.are_lengths else 1.0
    sizes = {size for step in uneven.steps for size in step}
    scaled = {size: typed.with_compute_times(size / unit) for size in sizes}
    return [replace(typed, by_microbatch=tuple(scaled[n] for n in step)) for step in uneven.steps]


def _rounding(count: int, longest: int) -> Callable[[int], int]:
    if count <= _MOST_LENGTHS:
        return int
    grain = longest // _MOST_LENGTHS
    return lambda length: min(longest, max(1, round(length / grain) * grain))


def _check_size(uneven: Uneven, stages: int) -> None:
    count = sum(map(len, uneven.steps))
    if uneven.steps[1:] and 3 * count * stages > MAX_ACTIONS:
        raise SettingError(
            uneven.setting,
            f"{counted(count, 'microbatch')} in all, on {counted(stages, 'stage')}, are past the "
            f"limit of {MAX_ACTIONS // 3:,} stages × microbatches. Give fewer steps.",
        )
