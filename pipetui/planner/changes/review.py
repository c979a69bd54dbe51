"""A Megatron job's estimate beside its log, and the changes that are worth making to it."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from pipetui.base.command_line import CommandLine
from pipetui.base.errors import InputError
from pipetui.base.text import counted
from pipetui.costs.formats import BF16, FP8
from pipetui.estimates.estimate import Estimate, Fit
from pipetui.estimates.footprints import offloaded_bytes
from pipetui.estimates.words import degree_words, saving_words
from pipetui.frameworks.job_profile import JobProfile
from pipetui.frameworks.megatron.arguments import rewritten, settings_of
from pipetui.frameworks.megatron.framework import Megatron
from pipetui.frameworks.megatron.unmodelled import assumed_flags, with_free_gains
from pipetui.jobs.prediction import Prediction, predict
from pipetui.jobs.shape import can_hide_experts, schedule_of
from pipetui.planner.changes.change import Change, Variant, flag_diff
from pipetui.planner.changes.moves import FREE_SWITCHES, Move, moved, moves_for
from pipetui.planner.export import settings_for
from pipetui.planner.plan import LEAST_GAIN, Plan
from pipetui.settings.model import Settings
from pipetui.sources.gpu import GpuSource

# After a job has run out of memory, a change must free this share of the estimate, at least.
_LEAST_RELIEF = 0.1


class Review:
    """Every change is estimated from its flags as they read back, so the two cannot differ."""

    def __init__(
        self, job: JobProfile, pinned: Collection[str] = (), prediction: Prediction | None = None
    ) -> None:
        """No change is made to a `pinned` setting. `prediction` is the job's, if it is at hand."""
        self.job, self.measured, self._pinned = job, job.measured, frozenset(pinned)
        self.prediction = prediction or _predicted(job.settings)
        self.estimate = _estimate_of(self.prediction)
        self._setup = self.estimate.setup
        self.is_as_written = job.settings == job.as_written
        flags = (
            job.flags if self.is_as_written else rewritten(job.flags, job.as_written, job.settings)
        )
        self.variant = Variant(flags, self.estimate)

    @cached_property
    def logged(self) -> Estimate | None:
        """The estimate of the job that the log is of."""
        if not self.measured:
            return None
        return (
            self.estimate if self.is_as_written else _estimate_of(_predicted(self.job.as_written))
        )

    @cached_property
    def scale(self) -> float:
        """The measured step over the estimated one, or else 1."""
        step = self.measured.step_seconds if self.measured else None
        return step / self.logged.step_seconds if step and self.logged else 1.0

    @property
    def is_far_off(self) -> bool:
        """Whether the measured step is outside the range of nine in ten published runs."""
        if not self.logged:
            return False
        low, high = self.logged.step_range
        return not low <= self.scale * self.logged.step_seconds <= high

    @cached_property
    def memory_limit(self) -> int:
        """The most memory that a change may need. A job that runs may keep its present peak."""
        usable, own = self._setup.usable_bytes, self.estimate.peak_bytes
        if self.measured and self.logged and self.measured.ran_out_of_memory:
            return min(usable, int((1 - _LEAST_RELIEF) * self.logged.peak_bytes))
        if self.measured and self.logged and self.measured.step_seconds:
            return max(usable, self.logged.peak_bytes)
        return usable if self.estimate.fit is Fit.OVER else max(usable, own)

    @property
    def fits(self) -> bool:
        return self.estimate.peak_bytes <= self.memory_limit

    @property
    def overrides(self) -> list[str]:
        """What pipetui's own flags have changed in the job's, as a diff."""
        return flag_diff(self.job.flags, self.variant.flags)

    @property
    def assumed_flags(self) -> list[str]:
        return assumed_flags(self.variant.flags, self._setup)

    @cached_property
    def changes(self) -> list[Change]:
        """Fastest first: the changes that gain time, or that make a job fit if it does not."""
        best: dict[str, Change] = {}
        for move in moves_for(self._setup, fits=self.fits):
            change = self._tried(move)
            if change and change.speedup > (best[move.kind].speedup if move.kind in best else 0):
                best[move.kind] = change
        ranked = sorted(best.values(), key=lambda change: -change.speedup)
        return [change for change in ranked if change.speedup >= LEAST_GAIN or not self.fits]

    @cached_property
    def precision_change(self) -> Change | None:
        """FP8 changes what is trained, so it is not among the other changes."""
        if self._setup.settings.precision != BF16 or FP8 not in self._setup.gpu.peaks:
            return None
        change = self._tried(Move("precision", "Train in FP8", {"precision": FP8}))
        return change if change and change.speedup >= LEAST_GAIN else None

    @property
    def search_settings(self) -> Settings:
        """For a search of the best plan, which may use what the job leaves off."""
        switches: dict[str, Any] = dict.fromkeys(FREE_SWITCHES.keys() - self._pinned, True)
        settings = replace(self._setup.settings, **switches)
        if self.memory_limit != self._setup.usable_bytes:
            free = math.ceil(1000 * (1 - self.memory_limit / self._setup.gpu.memory)) / 1000
            settings = replace(settings, headroom=max(0.0, free))
        return replace(settings, schedule="1f1b", layout=None, virtual_stages=None, group_size=None)

    def flags_of(self, plan: Plan) -> CommandLine:
        """With the fusions that its estimate counts on."""
        settings = replace(settings_for(plan), schedule=plan.schedule.name)
        return with_free_gains(self._flags_for(settings), GpuSource(settings).setup)

    def best_of(self, plan: Plan | None) -> Change | None:
        """The plan as a change, unless a single one is better. None if the job is as good."""
        options = self.changes[:1]
        if plan:
            options.append(self._change("", self.flags_of(plan)))
        best = max(options, key=lambda change: change.speedup, default=None)
        if not best or (self.fits and best.speedup < LEAST_GAIN):
            return None
        return replace(best, title=setup_words(best.new.estimate))

    def report(self) -> dict[str, Any]:
        """What `--json` adds for a job's script or log."""
        log = self.measured
        return {
            "measured_step_seconds": log.step_seconds if log else None,
            "measured_peak_bytes": log.peak_bytes if log else None,
            "out_of_memory": log.ran_out_of_memory if log else None,
            "scale": self.scale,
        }

    def _tried(self, move: Move) -> Change | None:
        """None if Megatron would not run it, if it changes no flag, or if it does not fit."""
        if not self._pinned.isdisjoint(move.values):
            return None
        with suppress(InputError):
            flags = self._flags_for(moved(self._setup, move))
            if flags != self.variant.flags:
                change = self._change(move.title, flags)
                return change if self._has_room(change.new.estimate) else None
        return None

    def _flags_for(self, settings: Settings) -> CommandLine:
        return rewritten(self.variant.flags, self._setup.settings, settings)

    def _change(self, title: str, flags: CommandLine) -> Change:
        settings = settings_of(flags, self._setup.degrees.gpus, self.job.settings)
        if reason := why_megatron_refuses(settings):
            raise InputError(reason)
        new = Variant(flags, _estimate_of(_predicted(settings)))
        return Change(title, self.variant, new, self.scale, is_for_memory=not self.fits)

    def _has_room(self, estimate: Estimate) -> bool:
        host_has_room = offloaded_bytes(estimate.setup) <= estimate.setup.gpu.host_memory
        return estimate.peak_bytes <= self.memory_limit and host_has_room


def why_megatron_refuses(settings: Settings) -> str:
    source, megatron = GpuSource(settings), Megatron()
    if settings.overlap_expert_parallel and not can_hide_experts(schedule_of(settings)[0]):
        return "In a pipeline, Megatron overlaps the experts' traffic only with v ≥ 2."
    return megatron.why_not_setup(source.setup) or next(iter(megatron.schedule_notes(source)), "")


def setup_words(estimate: Estimate) -> str:
    settings, schedule = estimate.setup.settings, estimate.schedule
    stages = [f"v {schedule.virtual_stages}"] if schedule.virtual_stages > 1 else []
    batches = (
        f"{counted(schedule.microbatches, 'microbatch')} of {settings.sequences_per_microbatch}"
    )
    return ", ".join([degree_words(settings), *stages, batches, *saving_words(settings)])


def _predicted(settings: Settings) -> Prediction:
    return predict(settings, schedule_of(settings)[0])


def _estimate_of(prediction: Prediction) -> Estimate:
    assert prediction.estimate is not None
    return prediction.estimate
