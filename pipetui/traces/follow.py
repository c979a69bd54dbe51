"""Reading a job's files over and over, and saying how it stands."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pipetui.base.text import seconds
from pipetui.schedules.cautions import DDP
from pipetui.timeline import metrics
from pipetui.timeline.model import Timeline
from pipetui.traces.load import Loader
from pipetui.traces.loaded import LoadedJob, Pipeline, Progress
from pipetui.traces.rank_file import NotYetError
from pipetui.traces.stuck import judge, judge_alone, with_twin_waits

POLL_SECONDS = 0.2
# A job that is silent for this long, and for longer than its last step took, is reported.
SILENT_SECONDS = 3.0
# A job that has not begun its first action has the same keys as any other.
_NO_STEP = dict.fromkeys(
    (
        *("schedule", "source", "time_unit", "processes", "microbatches", "stages", "order"),
        *("makespan", "bubble", "longest_rank_time", "hand_offs", "peak_microbatches"),
        *("step", "pass", "loss", "loss_sum", "tokens_per_second", "wrappers"),
        "peak_activation_bytes",
    )
) | {"whole": False}


class PollResult(NamedTuple):
    """The job, or why there is none to show yet. `silences` are seconds, by pipeline."""

    loaded: LoadedJob | None
    silences: tuple[float, ...] = ()
    missing_reason: str = ""


class Follower:
    """Reads a job's files at each `poll`, and notes how long each pipeline has been silent."""

    def __init__(
        self,
        paths: Sequence[Path],
        clock: Callable[[], float] = time.time,
        wanted: int | None = None,
    ) -> None:
        self._loader = Loader(paths, wanted)
        self._clock = clock
        self._heard: dict[tuple[int, ...], tuple[float, float]] = {}

    def poll(self, progress: Progress | None = None) -> PollResult:
        try:
            loaded = self._loader.read(progress)
        except NotYetError as error:
            return PollResult(None, missing_reason=str(error))
        silences = tuple(map(self._silence, loaded.pipelines))
        return PollResult(_judged(loaded, silences), silences)

    def _silence(self, pipeline: Pipeline) -> float:
        if (written := pipeline.last_written) is None:
            return 0.0
        now = self._clock()
        # A file server's clock may be wrong, so it is believed only at the first poll.
        known, heard = self._heard.get(pipeline.ranks, (written, min(now, written)))
        self._heard[pipeline.ranks] = written, (heard := heard if known == written else now)
        return max(0.0, now - heard)


def _judged(loaded: LoadedJob, silences: Sequence[float]) -> LoadedJob:
    """The job with a verdict on its stopped pipelines. In a running one, twins differ by chance."""
    every = {own.ranks: own.statuses for each in loaded.pipelines for own in each.with_peers}
    stopped = {
        own.ranks: with_twin_waits(own.statuses, every, [peer.ranks for peer in each.with_peers])
        for each, silence in zip(loaded.pipelines, silences, strict=True)
        if is_stuck(each, silence)
        for own in each.with_peers
    }
    if not stopped:
        return loaded
    if len(every) > 1:
        verdict = judge(stopped, has_replicas=True)
    else:
        (only,) = loaded.pipelines
        wrappers = only.latest.wrappers if only.latest else None
        verdict = judge_alone(only.ranks, only.statuses, has_ddp=DDP in (wrappers or ()))

    def judged(pipeline: Pipeline) -> Pipeline:
        if pipeline.ranks not in stopped:
            return pipeline
        peers = tuple(map(judged, pipeline.peers))
        return replace(pipeline, statuses=stopped[pipeline.ranks], verdict=verdict, peers=peers)

    return replace(loaded, pipelines=tuple(map(judged, loaded.pipelines)))


def is_stuck(pipeline: Pipeline, silence: float) -> bool:
    """Whether the job failed, or has not finished and has gone quiet."""
    usual = pipeline.steps[-1].makespan if pipeline.steps else 0.0
    return pipeline.has_failed or (
        not pipeline.is_finished and silence > max(SILENT_SECONDS, usual)
    )


def diagnosis(pipeline: Pipeline, silence: float) -> str:
    """One line to put over the ranks' statuses."""
    if pipeline.is_finished:
        return "The job finished."
    if not is_stuck(pipeline, silence):
        return "The job is still running."
    quiet = "" if pipeline.has_failed else f"No record for {_roughly(silence)}."
    return f"{quiet} {pipeline.verdict.words}".strip()


def _roughly(duration: float) -> str:
    if duration >= 2 * 86_400:
        return f"{duration / 86_400:.0f} days"
    return f"{duration / 3600:.0f} hours" if duration >= 7200 else seconds(round(duration))


def report(
    loaded: LoadedJob, index: int, timeline: Timeline | None, silence: float, *, spans: bool = False
) -> dict[str, Any]:
    """What `pipetui open --json` prints about the pipeline at this index, and one of its steps."""
    pipeline = loaded.pipelines[index]
    if pipeline.is_finished or pipeline.has_failed:
        status = "failed" if pipeline.has_failed else "finished"
    else:
        status = "silent" if is_stuck(pipeline, silence) else "running"
    of_step = _step_report(loaded, pipeline, timeline, spans) if timeline else _NO_STEP
    return {
        **loaded.analysis.report(),
        **loaded.parallelism.report(),
        **of_step,
        "notes": [*loaded.all_notes, *(timeline.notes if timeline else ())],
        "kind": loaded.kind,
        "status": status,
        "steps": pipeline.step_count,
        "pipeline": index + 1,
        "pipelines": [list(other.ranks) for other in loaded.pipelines],
        "ranks": [status.report() for status in pipeline.statuses],
        "stuck_ranks": loaded.stuck_ranks,
    }


def _step_report(
    loaded: LoadedJob, pipeline: Pipeline, timeline: Timeline, spans: bool
) -> dict[str, Any]:
    figures = pipeline.figures_of(timeline)
    loss = figures.loss if figures else None
    loss = loss if loss is not None and math.isfinite(loss * timeline.microbatches) else None
    return {
        **metrics.report(timeline, spans=spans),
        "step": None if timeline.step is None else timeline.step + 1,
        "whole": timeline.now is None,
        "pass": timeline.passes and timeline.passes[0],
        "loss": loss,
        "loss_sum": None if loss is None else loss * timeline.microbatches,
        "tokens_per_second": loaded.tokens_per_second(figures),
        "wrappers": None if timeline.wrappers is None else sorted(timeline.wrappers),
        "peak_activation_bytes": metrics.peak_bytes(timeline),
    }
