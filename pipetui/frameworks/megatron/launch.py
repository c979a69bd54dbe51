"""A Megatron job as a file gives it, whether that is a script or a log."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pipetui.base.command_line import CommandLine
from pipetui.costs.models.families.megatron import MODEL_FLAGS, MODEL_SWITCHES, UNDESCRIBED_FLAGS
from pipetui.frameworks.job_profile import Measured
from pipetui.frameworks.megatron.flag_table import TABLE_FLAGS, TABLE_SWITCHES

PADDED_VOCABULARY = "--padded-vocab-size"
# The flags that an estimate depends on.
READ_FLAGS = frozenset((*MODEL_FLAGS, *UNDESCRIBED_FLAGS, *TABLE_FLAGS, PADDED_VOCABULARY))
# Those of them that take no value.
SWITCHES = frozenset((*MODEL_SWITCHES, *TABLE_SWITCHES))


@dataclass(frozen=True)
class Launch:
    """Its flags, and its GPUs, which are 0 if the file does not say."""

    flags: CommandLine
    gpus: int
    measured: Measured | None = None
    # Why a value is not known, by its flag or by --gpus. It completes "It depends on".
    unknown: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
