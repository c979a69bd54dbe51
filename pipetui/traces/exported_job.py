"""A job's diagnosis, stored in an exported trace: one step of one replica could not show it."""

from dataclasses import replace
from typing import Annotated, Any

import msgspec

from pipetui.events.records import Count
from pipetui.traces.findings.analysis import slow_rank_notes
from pipetui.traces.findings.digest import RankTimes
from pipetui.traces.findings.finding import Finding, Number
from pipetui.traces.findings.tally import Iterations
from pipetui.traces.loaded import LoadedJob
from pipetui.traces.parallelism import Parallelism
from pipetui.traces.stuck import StuckVerdict


class _Iterations(msgspec.Struct):
    seconds: Annotated[float, msgspec.Meta(gt=0, lt=1e19)]
    steps: Count
    tokens: Count | None


class _RankTimes(msgspec.Struct):
    rank: Count
    busy: Number
    gap: Number
    late: Number
    optimizer: Number
    loader: Number


class _Diagnosis(msgspec.Struct):
    """The `job` key of an export."""

    verdict: StuckVerdict
    steps: Count
    findings: tuple[Finding, ...]
    shares: dict[str, Number]
    iterations: _Iterations | None
    between: list[_RankTimes]
    parallelism: Parallelism = Parallelism()


def pack_diagnosis(job: LoadedJob) -> Any:
    analysis = job.analysis
    diagnosis = _Diagnosis(
        job.verdict,
        analysis.steps,
        analysis.findings,
        dict(analysis.shares),
        _Iterations(*analysis.iterations) if analysis.iterations else None,
        [_RankTimes(rank, *times) for rank, times in analysis.between.items()],
        job.parallelism,
    )
    return msgspec.to_builtins(diagnosis)


def with_diagnosis(export: LoadedJob, packed: object) -> LoadedJob:
    """The export under its job's findings. Raises ValueError if the diagnosis is damaged."""
    job = msgspec.convert(packed, _Diagnosis)
    between = map(msgspec.structs.astuple, job.between)
    analysis = replace(
        export.analysis,
        steps=job.steps,
        findings=job.findings,
        shares=job.shares,
        iterations=Iterations(*msgspec.structs.astuple(job.iterations)) if job.iterations else None,
        between={rank: RankTimes(*times) for rank, *times in between},
        measured={
            ranks: replace(costs, notes=slow_rank_notes(ranks, job.findings))
            for ranks, costs in export.analysis.measured.items()
        },
    )
    notes = ["The findings are those of the whole job that this was exported from."]
    if job.verdict.words:
        notes.append(f"That job had stopped. {job.verdict.words}")
    pipelines = tuple(replace(each, verdict=job.verdict) for each in export.pipelines)
    return LoadedJob(export.kind, pipelines, tuple(notes), analysis, job.parallelism)
