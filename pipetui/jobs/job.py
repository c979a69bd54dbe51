"""From settings to a job that ranks can run, or the reason why not."""

from dataclasses import dataclass, replace
from functools import cached_property

from pipetui.base.errors import SettingError
from pipetui.base.text import MIB, byte_size, counted
from pipetui.costs.calibration import built_in_costs
from pipetui.costs.footprint import Footprint
from pipetui.costs.memory import rank_memory
from pipetui.costs.stages import StageCosts
from pipetui.costs.transformer import FULL, NONE, with_parameters
from pipetui.jobs.shape import pair_notes, schedule_of, shaped_like, without_fixed
from pipetui.jobs.split import split_of
from pipetui.schedules import catalog
from pipetui.schedules.actions import Action
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import Settings
from pipetui.settings.rules import check_lengths, check_model
from pipetui.settings.values import is_schedule_file
from pipetui.simulator.engine import makespan
from pipetui.sources.choose import choose_source
from pipetui.sources.cost_settings import recompute_notes, typed_costs, with_typed_costs
from pipetui.sources.source import PIPELINE, CostSource
from pipetui.sources.uneven import costs_by_step, scaled_by_step
from pipetui.system import machine

MAX_RUN_PROCESSES = 64
MAX_RUN_ACTIONS = 100_000
_SECONDS_PER_ACTION = 3e-4
# What a rank's process takes before it has any tensor.
RANK_BYTES = 120 * MIB
# Every rank makes the batch: 64-bit tokens, and the steps on the way to them.
_TOKEN_BYTES = 32


@dataclass(frozen=True)
class Job:
    """One configuration, checked and ready for ranks to load."""

    settings: Settings
    schedule: Schedule
    split: tuple[int, ...]
    warnings: tuple[str, ...] = ()
    # Whether one process trains all of the model, with no pipeline.
    plain: bool = False
    # Whether ranks report each action and their memory, and not only each step.
    observe: bool = True

    @property
    def processes(self) -> int:
        return self.schedule.processes

    def lengths(self, step: int) -> list[int] | None:
        """Each microbatch's in this step, if they differ. The steps that were given go round."""
        lengths = self.settings.lengths
        return lengths and [int(each) for each in lengths.steps[step % len(lengths.steps)]]

    @cached_property
    def _slept_costs(self) -> list[StageCosts]:
        costs, uneven = typed_costs(self.settings), self.settings.uneven
        return scaled_by_step(costs, uneven) if uneven else [costs]

    def emulated_seconds(self, step: int = 0) -> dict[Action, float]:
        """How long each action sleeps. A pair's two sleep in turn, each for its share."""
        if not self.settings.emulate:
            return {}
        costs, graph = self._slept_costs[step % len(self._slept_costs)], self.schedule.graph
        times = costs.action_times(graph.actions, self.processes, self.schedule.stages)
        unit = self.settings.emulate / 1e3
        shares = {node + half: costs.pair_share for node in graph.pairs for half in (0, 1)}
        return {
            action: times[node] * unit * shares.get(node, 1)
            for node, action in enumerate(graph.actions)
        }

    @cached_property
    def longest_sleep(self) -> float:
        """The seconds of the longest action of any step. 0 unless it is emulated."""
        steps = range(len(self._slept_costs) if self.settings.emulate else 0)
        return max((max(self.emulated_seconds(step).values()) for step in steps), default=0.0)

    @property
    def memory_estimate(self) -> int:
        return sum(self.tensor_estimates) + RANK_BYTES * self.processes

    @cached_property
    def tensor_estimates(self) -> list[int]:
        """About how many bytes each rank needs on its device."""
        settings, schedule = self.settings, self.schedule
        costs = built_in_costs(settings.transformer).cut(self.split)
        if settings.emulate:
            costs = replace(costs, footprints=_sleeping_footprints(settings, costs))
        # A backward needs about as much again as its stage held, or as a unit makes afresh.
        scratch: float = max(costs.activations)
        if settings.recompute == FULL:
            afresh = built_in_costs(settings.transformer._replace(recompute=NONE)).units
            scratch = max(scratch, *(2 * unit.footprint.activations for unit in afresh))
        hand_offs = sum(stage.output for stage in costs.footprints[:-1])
        sent = 2 * schedule.microbatches * hand_offs // schedule.processes
        tokens = settings.global_batch_size * settings.sequence_length
        besides = round(_TOKEN_BYTES * tokens + scratch + sent)
        return [rank.total + besides for rank in rank_memory(schedule, costs)]

    @cached_property
    def seconds_estimate(self) -> float:
        """Roughly how long a step takes on an ordinary machine with this one's cores."""
        settings, schedule = self.settings, self.schedule
        between_actions = schedule.size / self.processes * _SECONDS_PER_ACTION
        if settings.emulate:
            slept = makespan(schedule, self._slept_costs[0].with_free_hand_offs())
            return between_actions + slept * settings.emulate / 1e3
        costs = built_in_costs(settings.transformer)
        work = schedule.microbatches * (costs.total.forward + costs.total.backward)
        pipelined = makespan(schedule, costs.cut(self.split))
        return between_actions + max(pipelined, work / machine.usable_cores())


def _sleeping_footprints(settings: Settings, costs: StageCosts) -> tuple[Footprint, ...]:
    """A stage that sleeps keeps three copies of its input, and only the first has parameters."""
    output = costs.footprints[0].output
    other = Footprint(activations=3 * output, output=output)
    first = with_parameters(other, settings.vocab_size * settings.width)
    return first, *[other] * (len(costs.footprints) - 1)


def make_job(settings: Settings, schedule: Schedule | None = None, *, local: bool = True) -> Job:
    """Check everything that torch would refuse or crash on.

    `schedule` stands in for the one that the settings name. A job that is not `local` is
    spread over machines, so this one's cores and memory say nothing about it.
    """
    notes: list[str] = []
    if schedule is None:
        if choose_source(settings).can_train and not is_schedule_file(settings.schedule):
            _check_size(settings)  # before the time goes into building it
        schedule, notes = schedule_of(settings)
    source = choose_source(shaped_like(settings, schedule))
    if not source.can_train:
        notes.append(
            f"Stages sleep the times estimated for {source.subject}. Hand-offs, tokens and "
            "memory are those of a small stand-in."
        )
        source = choose_source(_stand_in(source, schedule))
    settings = source.settings
    _check_size(settings)
    if built_in := catalog.SCHEDULE_TYPES.get(schedule.name):
        catalog.check_shape(built_in, catalog.shape_of_schedule(schedule), for_torch=True)
    check_model(settings)
    settings = _with_listed_sizes(settings, notes)
    if settings.emulate:
        typed_costs(settings).times(schedule.processes, schedule.stages)  # checks their lengths
        if settings.device != "cpu":
            raise SettingError("device", "Emulated stages only sleep: use device cpu.")
        if settings.latency or settings.overhead:
            notes.append("Hand-offs are real when emulating: latency and overhead are not added.")
        if not source.reads_typed_costs:
            notes.append("Emulated stages sleep the typed costs, not the model's.")
    notes += recompute_notes(settings) + source.unread_gpu_notes
    notes += pair_notes(settings, schedule, in_turn=not settings.emulate)
    split = split_of(source, schedule.stages, may_be_empty=not source.stages_hold_model)
    job = Job(settings, schedule, split)
    if local and settings.device == "cpu":
        check_memory(job.memory_estimate, machine.available_memory())
        notes.extend(_core_warning(settings))
    return replace(job, warnings=tuple(notes))


def _with_listed_sizes(settings: Settings, notes: list[str]) -> Settings:
    """With a file's numbers in place of its name, so that the job does not depend on the file."""
    if settings.microbatch_costs and not settings.emulate:
        notes.append("microbatch_costs changes only typed costs. A real run needs lengths.")
        return settings.evened()
    check_lengths(settings)
    if not ((uneven := settings.uneven) and uneven.file):
        return settings
    notes += uneven.notes
    steps = uneven.steps[: settings.warmup + settings.steps]
    return settings.with_sizes(steps if steps[1:] else steps[0])


def _stand_in(source: CostSource, schedule: Schedule) -> Settings:
    """The built-in model's settings, with stages that sleep the source's times. A unit is a ms."""
    settings = source.settings
    costs = source.costs().cut(split_of(source, schedule.stages))
    if not settings.emulate:
        raise SettingError(
            "model" if settings.model else "gpu",
            f"{source.subject} is estimated, and cannot train here. It can be emulated: "
            "with emulate 1, each stage sleeps for its estimated time.",
        )
    names = *PIPELINE, "steps", "warmup", "emulate", "runtime", "timeout"
    kept = Settings(**{name: getattr(settings, name) for name in names})
    if source.uneven:
        mean = costs.microbatch_work
        steps = [
            tuple(own.microbatch_work / mean for own in step.by_microbatch)
            for step in costs_by_step(source, costs)[: settings.warmup + settings.steps]
        ]
        kept = replace(kept, microbatch_costs=tuple(steps) if steps[1:] else steps[0])
    return with_typed_costs(kept, replace(costs, overhead=0.0))


def make_plain_job(settings: Settings) -> Job:
    """The same model and batch on one process, which scaling efficiency is measured against."""
    alone = without_fixed(replace(settings, schedule="1f1b", processes=1, split=None))
    return replace(make_job(alone), plain=True)


def _check_size(settings: Settings) -> None:
    if settings.processes > MAX_RUN_PROCESSES:
        raise SettingError(
            "processes",
            f"A run takes at most {MAX_RUN_PROCESSES} processes; more can only be simulated.",
        )
    size = 3 * settings.processes * settings.microbatches * (settings.virtual_stages or 1)
    if size > MAX_RUN_ACTIONS:
        raise SettingError(
            "microbatches",
            f"A run takes P × M × v up to {MAX_RUN_ACTIONS // 3:,}; more can only be simulated.",
        )


def check_memory(needed: int, free: int, *, on_gpu: bool = False) -> None:
    if needed > free:
        kind, remedy = ("this GPU's memory", "more") if on_gpu else ("memory", "fewer")
        raise SettingError(
            "layers",
            f"This run needs about {byte_size(needed)} of {kind}, and {byte_size(free)} is "
            f"free. Use a smaller model, smaller microbatches or {remedy} processes.",
        )


def _core_warning(settings: Settings) -> list[str]:
    cores = machine.usable_cores()
    if not settings.outnumbers(cores) or settings.emulate:
        return []
    return [
        f"{settings.processes} ranks will share {counted(cores, 'core')}, so timings show "
        "contention. Try emulating."
    ]
