"""From Megatron's flags to settings, and from changed settings back to changed flags."""

from contextlib import suppress
from dataclasses import replace

from pipetui.base.command_line import CommandLine
from pipetui.base.errors import InputError
from pipetui.estimates.setup import Setup, architecture_of, setup_of
from pipetui.frameworks.framework import words_of
from pipetui.frameworks.megatron.companions import with_companions
from pipetui.frameworks.megatron.flag_table import (
    ENTRIES,
    GLOBAL_BATCH,
    INSTANCES,
    Entry,
    read_table,
)
from pipetui.frameworks.megatron.layout import layout_of_split
from pipetui.jobs.job_size import with_job_size
from pipetui.jobs.shape import with_implied_schedule
from pipetui.jobs.split import even_layers, given_split
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.settings.model import MEGATRON, Settings


def settings_of(flags: CommandLine, gpus: int, model: Settings) -> Settings:
    """The job with these flags, for the model and the GPU of the given settings."""
    values, architecture = read_table(flags), architecture_of(model)
    # Megatron lets these be, where they have nothing to act on.
    modules = [each for each in values["recompute_modules"] or () if each in architecture.modules]
    values["recompute_modules"] = modules or None
    if not architecture.routed_experts:
        values["expert_tensor_parallel"] = None
    if values["virtual_stages"] == 1:
        values["group_size"] = None
    settings = replace(model, for_=MEGATRON, microbatches=1, shard_group=None).updated(values)
    if gpus % (
        replica := settings.processes * settings.tensor_parallel * settings.context_parallel
    ):
        raise InputError(
            f"a replica takes P × TP × CP = {replica} GPUs, and the job has {gpus}. Give a "
            f"multiple of {replica} as --gpus."
        )
    size = {"gpus": str(gpus), "global_batch_size": flags.text(GLOBAL_BATCH) or None}
    settings = with_job_size(settings, size)
    if (instances := flags.count(INSTANCES, 1)) > 1:
        replicas = settings.context_parallel * settings.data_parallel
        if replicas % instances:
            raise InputError(f"{INSTANCES} must divide CP × DP, which is {replicas}.")
        settings = replace(settings, shard_group=replicas // instances)
    return in_megatrons_terms(settings)


def in_megatrons_terms(settings: Settings) -> Settings:
    """With v spelled out, and with a layout unless every stage has as many layers."""
    shape, layers = with_implied_schedule(settings), settings.layers
    if not (built_in := SCHEDULE_TYPES.get(shape.schedule)):
        return settings
    split = given_split(settings)
    virtual_stages = shape.virtual_stages or built_in.virtual_stages
    stages = len(split) if split else settings.processes * virtual_stages
    usual = even_layers(layers, stages, settings.mtp_layers)
    is_even = split in (None, usual) and not (
        layers % stages or (settings.mtp_layers and stages > 1)
    )
    layout = None if is_even else layout_of_split(split or usual, layers)
    is_usual_group = settings.group_size == settings.processes and not (
        settings.microbatches % settings.processes
    )
    return replace(
        settings,
        split=None,
        layout=layout,
        virtual_stages=virtual_stages if virtual_stages > 1 else None,
        group_size=None if is_usual_group else settings.group_size,
    )


def rewritten(flags: CommandLine, before: Settings, after: Settings) -> CommandLine:
    """The flags of one job, with the least changes that give the other."""
    before, after = in_megatrons_terms(before), in_megatrons_terms(after)
    old, new, changed = None, setup_of(after), flags
    with suppress(InputError):  # the change may be what mends the job
        old = setup_of(before)
    for entry in ENTRIES:
        written = _written(entry, new)
        is_new = any(getattr(before, name) != getattr(after, name) for name in entry.names)
        is_stale = _written(entry, old) != written if old else is_new
        is_lacking = is_new and not written.keys() <= flags.keys()
        # A default may follow another flag, as the experts' TP does.
        if is_stale or is_lacking or entry.read(changed) != entry.read(flags):
            changed = changed.changed(entry.flags, written)
    return with_companions(changed, flags, after)


def _written(entry: Entry, setup: Setup) -> CommandLine:
    return CommandLine.of(words_of(list(entry.write(setup))))
