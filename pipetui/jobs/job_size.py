"""A job's count of GPUs and its global batch, which give an estimate its DP and its M."""

from collections.abc import Mapping
from dataclasses import replace

from pipetui.base.errors import InputError
from pipetui.estimates.setup import degrees_of
from pipetui.jobs.shape import schedule_of, shaped_like
from pipetui.settings.flags import Flags
from pipetui.settings.model import FIELDS, Settings
from pipetui.settings.plan_options import PLAN_FIELDS
from pipetui.settings.rules import nearest_multiples
from pipetui.settings.values import is_schedule_file

SIZE_FIELDS = _GPUS, _BATCH = (
    replace(PLAN_FIELDS["gpus"], help="A real model's GPUs in all. It sets DP."),
    replace(
        PLAN_FIELDS["global_batch_size"],
        help="A real model's sequences in each step, over all the replicas. It sets M.",
    ),
)


def with_job_size(settings: Settings, flags: Flags) -> Settings:
    """With the DP and the M that these flags come to. Another flag that disagrees is refused."""
    gpus, batch = (field.parse(flags.get(field.name)) for field in SIZE_FIELDS)
    if not (settings.has_model_or_gpu and (gpus or batch)):
        return settings
    shape = settings
    if is_file := is_schedule_file(settings.schedule):
        shape = shaped_like(settings, schedule_of(settings)[0])
    if gpus:
        replica = shape.processes * settings.tensor_parallel * settings.context_parallel
        data = _quotient(_GPUS.flag, gpus, replica, "P × TP × CP")
        settings = _with_value(settings, "data_parallel", data, flags, _GPUS.flag)
    if not batch:
        return settings
    if flags.get("batch_size"):
        raise InputError(f"--batch-size is one replica's. Give it or {_BATCH.flag}, not both.")
    data = settings.data_parallel
    # Where M is fixed, the microbatch's size follows.
    if is_file or flags.get("microbatches"):
        size = _quotient(_BATCH.flag, batch, data * shape.microbatches, "DP × M")
        return _with_value(settings, "microbatch_size", size, flags, _BATCH.flag)
    size = settings.sequences_per_microbatch
    count = _quotient(_BATCH.flag, batch, data * size, "DP × the microbatch size")
    settings = settings.updated({"microbatch_size": size})
    return _with_value(settings, "microbatches", count, flags, _BATCH.flag)


def size_flags(job: Settings, given: Mapping[str, str]) -> dict[str, str]:
    """The given flags, and those that keep the job's GPUs and global batch unless they change."""
    size = {}
    if "data_parallel" not in given:
        size[_GPUS.name] = str(degrees_of(job).gpus)
    if not given.keys() & {"microbatches", "batch_size"}:
        size[_BATCH.name] = str(job.global_batch_size)
    return {**size, **given}


def _quotient(flag: str, total: int, factor: int, what: str) -> int:
    if total % factor:
        raise InputError(
            f"{flag} must be a multiple of {what}, which is {factor}, and {total} is not: "
            f"use {nearest_multiples(total, factor)}."
        )
    return total // factor


def _with_value(settings: Settings, name: str, value: int, flags: Flags, origin: str) -> Settings:
    if flags.get(name) and getattr(settings, name) != value:
        flag = FIELDS[name].flag
        raise InputError(f"{flag} is {flags[name]}, but {origin} makes it {value}. Leave one out.")
    try:
        return settings.updated({name: value})
    except InputError as error:
        raise InputError(f"{origin} is too large for the other settings: {error}") from None
