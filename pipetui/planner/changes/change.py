"""A job with other flags, beside the job itself."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from operator import sub
from typing import Any, NamedTuple

from pipetui.base.command_line import CommandLine
from pipetui.base.text import byte_size, listed, seconds
from pipetui.estimates.estimate import MEMORY_NAMES, Estimate, is_tie
from pipetui.estimates.time_parts import TIME_NAMES
from pipetui.frameworks.megatron.flag_table import environment_for

# A part of the step that moves by less than this share of the step is no reason for anything.
_NOTABLE = 0.002


def flag_diff(old: CommandLine, new: CommandLine) -> list[str]:
    """Lines that begin with - or +. A changed flag has one of each."""
    return [
        f"{sign} {shlex.join((flag, *flags[flag]))}"
        for flag in {**old, **new}
        for sign, flags in (("-", old), ("+", new))
        if flag in flags and old.get(flag) != new.get(flag)
    ]


class Variant(NamedTuple):
    """Megatron's flags, and the estimate of exactly those."""

    flags: CommandLine
    estimate: Estimate


@dataclass(frozen=True, eq=False)
class Change:
    """`scale` is the job's measured step over its estimated one, or else 1."""

    title: str
    job: Variant
    new: Variant
    scale: float
    # Whether the job does not fit, so that memory is what the change is for.
    is_for_memory: bool

    @property
    def speedup(self) -> float:
        return self.job.estimate.step_seconds / self.new.estimate.step_seconds

    @property
    def step_seconds(self) -> float:
        return self.scale * self.new.estimate.step_seconds

    @property
    def peak_bytes(self) -> int:
        return self.new.estimate.peak_bytes

    @property
    def is_tie(self) -> bool:
        return is_tie(self.speedup, self.job.estimate.setup)

    @cached_property
    def reason(self) -> str:
        """One sentence: what the change saves the most of, and what it costs the most of."""
        old, new = (x.estimate.time_parts.scaled(self.scale) for x in (self.job, self.new))
        gains = sorted(zip(map(sub, old, new), TIME_NAMES, strict=True), reverse=True)
        (lost, costly), least = gains[-1], _NOTABLE * sum(old)
        saved = [
            f"{seconds(time)} of {name}"
            for time, name in gains[:2]
            if time > max(least, gains[0][0] / 3)
        ]
        if (self.speedup <= 1 or self.is_for_memory) and self._memory_saved:
            saved = [self._memory_saved]
        clauses = [f"saves {listed(saved, 'and')}"] if saved else []
        if -lost > least:
            clauses.append(f"adds {seconds(-lost)} of {costly}")
        return f"It {', and '.join(clauses) or 'changes no part of the step by much'}."

    @property
    def _memory_saved(self) -> str:
        old, new = (max(x.estimate.memory, key=sum) for x in (self.job, self.new))
        size, name = max(zip(map(sub, old, new), MEMORY_NAMES, strict=True))
        return f"{byte_size(size)} of {name}" if size > 0 else ""

    @property
    def diff(self) -> list[str]:
        lines = flag_diff(self.job.flags, self.new.flags)
        before, after = (x.estimate.setup for x in (self.job, self.new))
        needed = environment_for(after).items() - environment_for(before).items()
        lines += [f"+ export {name}={value}" for name, value in needed]
        if after.sharding.weights and not before.sharding.weights:
            lines.append("+ unset CUDA_DEVICE_MAX_CONNECTIONS")
        return lines

    @property
    def message(self) -> str:
        return f"{self.title}. {self.reason}"

    def report(self) -> dict[str, Any]:
        return {
            "speedup": self.speedup,
            "tie": self.is_tie,
            "step_seconds": self.new.estimate.step_seconds,
            "peak_bytes": self.peak_bytes,
            "message": self.message,
            "flags": self.new.flags.words,
            "diff": self.diff,
        }
