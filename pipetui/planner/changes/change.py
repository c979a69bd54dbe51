"""A job with other flags, beside the job itself."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pipetui.base.command_line import CommandLine
from pipetui.base.text import byte_size, seconds
from pipetui.estimates.estimate import MEMORY_NAMES, Estimate, is_tie
from pipetui.estimates.time_parts import TIME_NAMES
from pipetui.frameworks.megatron.flag_table import environment_for

# A part of the step that moves by less than this share of the step is no reason for anything.
_NOTABLE = 0.002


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
        rows = sorted(zip(TIME_NAMES, old, new, strict=True), key=lambda row: row[2] - row[1])
        least, extremes = _NOTABLE * sum(old), ((rows[0], "falls", -1), (rows[-1], "grows", 1))
        clauses = [
            f"{name} {verb} from {_time(before)} to {_time(after)}"
            for (name, before, after), verb, sign in extremes
            if sign * (after - before) > least
        ]
        if self.speedup <= 1 + _NOTABLE and (memory := self._memory_saved):
            clauses = [memory, *clauses[-1:]]
        words = ", while ".join(clauses) or "no part of the step changes by much"
        return f"{words[0].upper()}{words[1:]}."

    @property
    def _memory_saved(self) -> str:
        old, new = (max(x.estimate.memory, key=sum) for x in (self.job, self.new))
        name, before, after = max(
            zip(MEMORY_NAMES, old, new, strict=True), key=lambda row: row[1] - row[2]
        )
        if before <= after:
            return ""
        return f"memory for {name} falls from {byte_size(before)} to {byte_size(after)}"

    @property
    def diff(self) -> list[str]:
        """Lines that begin with - or +. A changed flag has one of each."""
        old, new, lines = self.job.flags, self.new.flags, []
        for flag in {**old, **new}:
            if old.get(flag) != new.get(flag):
                sides = (side for side in (("-", old), ("+", new)) if flag in side[1])
                lines += [f"{sign} {shlex.join((flag, *flags[flag]))}" for sign, flags in sides]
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


def _time(value: float) -> str:
    return seconds(value) if value > 1e-6 else "nothing"
