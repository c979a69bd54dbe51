"""Which settings each activity reads, so that a flag that would do nothing is refused.

A profile may hold any key, as it serves every command. A flag is meant for the command at hand.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.text import listed
from pipetui.settings.flags import Flags, given
from pipetui.settings.model import (
    BATCH_KEYS,
    COST_ROWS,
    FIELDS,
    GPU_FIELDS,
    TORCHTITAN,
    TORCHTITAN_0_4,
)
from pipetui.settings.plan_options import PLAN_FIELDS
from pipetui.settings.uneven import COSTS, LENGTH_KEYS, SPREAD, UNEVEN_KEYS
from pipetui.sources.choose import predicting_sources
from pipetui.sources.source import MODEL_AND_SPLIT, PIPELINE, TENSOR_SIZES, CostSource, Reasons

_HAND_OFFS = ("latency", "overhead")
_SLEPT_COSTS = tuple(name for name in COST_ROWS if name not in _HAND_OFFS)
_RUNNING = ("steps", "warmup", "runtime", "timeout")
_TRAINING = ("learning_rate", "seed", "device")
# These change only an estimate's memory and its optimizer's time.
_NOT_SLEPT = (
    *("shard_optimizer", "overlap_data_parallel", "headroom"),
    *("optimizer_precision", "offload_optimizer"),
)
_SEARCH = ("memory", "backwards", "time_limit", "for_", "placement", "split")


class Activity(NamedTuple):
    """Something that a command does with its settings: predicting, running or planning."""

    # Completes "has no effect on".
    title: str
    reads: tuple[str, ...]
    reasons: Reasons

    def also_reading(self, *names: str) -> "Activity":
        return self._replace(reads=(*self.reads, *names))


REAL_RUN = Activity(
    "a real run",
    (*PIPELINE, *MODEL_AND_SPLIT, *LENGTH_KEYS, *_RUNNING, *_TRAINING, "emulate"),
    {
        _HAND_OFFS: "Its hand-offs take as long as they take.",
        (COSTS,): "Give --microbatch-lengths, or add --emulate.",
        COST_ROWS: "Add --emulate, and the stages sleep the typed costs.",
        ("costs_from",): "It chooses a prediction, and this command makes none.",
    },
)
_HAND_OFFS_ARE_REAL = "Its hand-offs are real, and only its stages sleep."
EMULATED_RUN = Activity(
    "an emulated run",
    (*PIPELINE, *_SLEPT_COSTS, *UNEVEN_KEYS, *TENSOR_SIZES, *_RUNNING, "recompute", "emulate"),
    {
        _HAND_OFFS: _HAND_OFFS_ARE_REAL,
        ("split",): "For uneven stages, list their costs, as in --forward 3,1.",
        ("layers", "costs_from", *_TRAINING): "Its stages only sleep the typed costs.",
    },
)
_OTHER_REASONS = {
    (*GPU_FIELDS, "gpus", "global_batch_size"): (
        "It is for an estimate, which needs --model or --gpu."
    ),
    (*_RUNNING, *_TRAINING, "emulate", "pairs"): "It is for pipetui run, or for plan with --run.",
    ("stage_layers",): "It goes with --timeline.",
}


def predicting(source: CostSource | type[CostSource]) -> Activity:
    activity = Activity(source.title, source.reads, source.reasons)
    return activity.also_reading(*_of_draw(source) if isinstance(source, CostSource) else ["seed"])


def _of_draw(source: CostSource) -> list[str]:
    """The seed also draws the lengths."""
    return ["seed"] if source.settings.length_spread and SPREAD in source.reads else []


def running(source: CostSource) -> Activity:
    if not source.can_train:
        return _emulating(source).also_reading(*_of_draw(source))
    if not source.settings.emulate:
        return REAL_RUN
    activity = EMULATED_RUN.also_reading(*_of_draw(source))
    return activity.also_reading("costs_from") if source.reads_typed_costs else activity


def _emulating(source: CostSource | type[CostSource]) -> Activity:
    """A run in which the stages sleep the source's times."""
    slept = (name for name in source.reads if name not in _NOT_SLEPT)
    reason = "Its stages only sleep the estimated times of their forwards and backwards."
    unread = *_NOT_SLEPT, "costs_from", *_TRAINING
    return Activity(EMULATED_RUN.title, (*slept, *_RUNNING, "emulate"), {unread: reason})


def running_beside_prediction(source: CostSource) -> Activity:
    """What `pipetui run` does, which shows a real run beside its prediction."""
    activity = running(source)
    return activity.also_reading("costs_from") if activity is REAL_RUN else activity


def planning(source: CostSource, *, races: bool, saves: bool) -> Activity:
    """A race reads what a run does. So does a saved plan, once it is run."""
    reads = [*source.reads, *source.plan_reads, *_SEARCH, *_of_draw(source)]
    if source.options.for_ in (TORCHTITAN, TORCHTITAN_0_4) and not source.job:
        reads += BATCH_KEYS  # its settings have the batch, whatever that costs
    can_be_run = not source.job and (source.can_train or source.settings.emulate)
    if races or (saves and can_be_run):
        reads += [name for name in running(source).reads if name not in ("steps", "costs_from")]
        reads.append("pairs")
    reasons = {("steps",): "A race takes as many steps as --pairs says.", **source.reasons}
    return Activity(source.title, tuple(reads), reasons)


def read_by(activities: Iterable[Activity]) -> set[str]:
    return {name for activity in activities for name in activity.reads}


def read_by_predictions() -> set[str]:
    return read_by(map(predicting, predicting_sources()))


def read_by_runs() -> set[str]:
    emulated = [_emulating(source) for source in predicting_sources() if not source.can_train]
    return read_by([REAL_RUN, EMULATED_RUN, *emulated])


def refuse_idle_flags(flags: Flags, activities: Sequence[Activity]) -> None:
    """Raises InputError for a flag that none of these reads. A blank one only clears a key."""
    fields, read = FIELDS | PLAN_FIELDS, read_by(activities)
    idle = [name for name, text in given(flags, fields).items() if text and name not in read]
    if not idle:
        return
    reason = _reason(idle[0], activities[0])
    alike = [fields[name].flag for name in idle if _reason(name, activities[0]) == reason]
    verb = "has" if len(alike) == 1 else "have"
    where = "here" if reason in _OTHER_REASONS.values() else f"on {activities[0].title}"
    raise InputError(f"{listed(alike, 'and')} {verb} no effect {where}. {reason}")


def _reason(name: str, activity: Activity) -> str:
    reasons = (*activity.reasons.items(), *_OTHER_REASONS.items())
    return next((reason for names, reason in reasons if name in names), "Leave it out.")
