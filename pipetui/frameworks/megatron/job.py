"""A Megatron job as a profile, under the flags that pipetui was given."""

import shlex
from typing import Any

from pipetui.base.command_line import CommandLine
from pipetui.base.errors import InputError
from pipetui.base.text import listed
from pipetui.costs.models.families.megatron import MODEL_FLAGS, SIZE_FLAGS, UNDESCRIBED_FLAGS
from pipetui.estimates.setup import degrees_of
from pipetui.frameworks.job_profile import JobProfile
from pipetui.frameworks.megatron.arguments import settings_of
from pipetui.frameworks.megatron.flag_table import CONTEXT, ENTRIES, EXPERT, GLOBAL_BATCH, TENSOR
from pipetui.frameworks.megatron.launch import PADDED_VOCABULARY, Launch
from pipetui.frameworks.megatron.splits import SPLIT_FLAGS
from pipetui.frameworks.megatron.unmodelled import unmodelled_flags
from pipetui.jobs.job_size import size_flags, with_job_size
from pipetui.settings.flags import Flags, given
from pipetui.settings.model import FIELDS, MEGATRON, SPLIT_KEYS, Settings, size_of
from pipetui.settings.plan_options import PLAN_FIELDS, PlanOptions

_GPUS = "--gpus"
# The counts that pipetui has a flag of its own for.
_COUNTS = {
    **{flag: name for name, flag in SIZE_FLAGS.items()},
    "--seq-length": "sequence_length",
    "--micro-batch-size": "microbatch_size",
    GLOBAL_BATCH: "global_batch_size",
    "--pipeline-model-parallel-size": "processes",
    TENSOR: "tensor_parallel",
    CONTEXT: "context_parallel",
    EXPERT: "expert_parallel",
    _GPUS: "gpus",
}
_NEEDED = (
    *("--num-layers", "--hidden-size", "--num-attention-heads", "--vocab-size"),
    *("--seq-length", "--micro-batch-size", _GPUS),
)
_SETTING_OF = {
    **{flag: entry.names[0] for entry in ENTRIES if entry.names for flag in entry.flags},
    **dict.fromkeys(SPLIT_FLAGS, "layout"),
    **_COUNTS,
}
# They say what the job runs on, which its file does not.
_OF_THE_CLUSTER = ("gpu", "efficiency", "network_speed", "headroom")
_RESHAPING = ("processes", "virtual_stages", "schedule", "layers", "mtp_layers", "model")


def job_profile(name: str, launch: Launch, typed: Flags) -> JobProfile:
    """Raises InputError with words that follow the file's name."""
    overrides = given(typed, [*FIELDS, "gpus", "global_batch_size"])
    flags = _completed(launch, overrides)
    try:
        as_written = _settings_of(flags, overrides)
    except InputError:
        # A script may hold placeholders, such as one node for a job that needs sixteen.
        counts = {flag: (overrides[name],) for flag, name in _COUNTS.items() if name in overrides}
        as_written = _settings_of(flags := flags.changed([], counts), overrides)
    settings = _overridden(as_written, overrides)
    sizes = {flag: (overrides[key],) for key, flag in SIZE_FLAGS.items() if key in overrides}
    notes = list(launch.notes)
    if unmodelled := unmodelled_flags(flags):
        notes.append(
            f"These change speed or memory, and are not modelled: {', '.join(unmodelled)}."
        )
    size = degrees_of(settings).gpus, settings.global_batch_size
    return JobProfile(
        settings,
        plan=PlanOptions(gpus=size[0], global_batch_size=size[1], for_=MEGATRON),
        name=name,
        as_written=as_written,
        flags=flags.changed([_GPUS], sizes),
        measured=launch.measured,
        notes=tuple(notes),
    )


def _settings_of(flags: CommandLine, overrides: dict[str, str]) -> Settings:
    cluster = Settings().updated(given(overrides, _OF_THE_CLUSTER))
    return settings_of(flags, flags.count(_GPUS), cluster.updated(_model_of(flags, overrides)))


def _completed(launch: Launch, overrides: dict[str, str]) -> CommandLine:
    """With --gpus, and with pipetui's flags for what the file lacks. Names all that is missing."""
    flags = launch.flags.changed([], {_GPUS: (str(launch.gpus),)} if launch.gpus else {})
    supplied: dict[str, Any] = size_of(model) if (model := overrides.get("model")) else {}
    supplied = {name: value for name, value in supplied.items() if name in SIZE_FLAGS} | overrides
    if PADDED_VOCABULARY in flags:
        supplied["vocab_size"] = flags.text(PADDED_VOCABULARY)
    missing = []
    for flag in dict.fromkeys([*_NEEDED, *launch.unknown]):
        name = _SETTING_OF.get(flag, "")
        if flag in flags or (model and flag in MODEL_FLAGS and not name):
            continue
        if name in supplied and flag in _COUNTS:
            flags[flag] = (str((FIELDS | PLAN_FIELDS)[name].parse(supplied[name])),)
        elif name not in supplied and (name or flag in (*MODEL_FLAGS, *UNDESCRIBED_FLAGS)):
            missing.append(_missing_words(flag, name, launch.unknown.get(flag)))
    if missing:
        raise InputError("\n  ".join(["not all of the job can be known.", *missing]))
    return flags


def _missing_words(flag: str, name: str, origin: str | None) -> str:
    what = "The number of GPUs" if flag == _GPUS else flag
    cause = f"depends on {origin}" if origin else "is not given"
    remedy = f"Add {(FIELDS | PLAN_FIELDS)[name].flag}" if name else "Set it there, or add --model"
    return f"{what} {cause}. {remedy}."


def _model_of(flags: CommandLine, overrides: dict[str, str]) -> dict[str, object]:
    if model := overrides.get("model"):
        mtp_layers = flags.count("--mtp-num-layers", least=0)
        return {"model": model, "layers": flags.count("--num-layers"), "mtp_layers": mtp_layers}
    if others := [flag for flag in UNDESCRIBED_FLAGS if flag in flags]:
        raise InputError(
            f"pipetui cannot describe a model with {listed(others, 'and')}. If it has a Hugging "
            "Face config, give that as --model."
        )
    own = CommandLine({flag: flags[flag] for flag in MODEL_FLAGS if flag in flags})
    own["--vocab-size"] = flags.get(PADDED_VOCABULARY, own["--vocab-size"])
    return {"model": shlex.join(own.words)}


def _overridden(job: Settings, overrides: dict[str, str]) -> Settings:
    """The job keeps its GPUs and its global batch, unless a flag gives others."""
    settings = job.updated(given(overrides))
    if any(getattr(settings, name) != getattr(job, name) for name in _RESHAPING):
        stale = (
            *SPLIT_KEYS,
            "group_size",
            *["virtual_stages"] * (settings.schedule != job.schedule),
        )
        settings = settings.updated({name: None for name in stale if name not in overrides})
    implied: dict[str, object] = {}
    if overrides.keys() & set(SPLIT_KEYS) or settings.processes == 1:
        implied = {"virtual_stages": None, "schedule": "1f1b"}
    elif "virtual_stages" in overrides:
        implied = {"schedule": "interleaved" if (settings.virtual_stages or 1) > 1 else "1f1b"}
    settings = settings.updated({name: x for name, x in implied.items() if name not in overrides})
    return with_job_size(settings, size_flags(job, overrides))
