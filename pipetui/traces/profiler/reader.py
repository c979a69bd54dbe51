"""The traces of a job's ranks, as one timeline per step."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from pipetui.base.errors import InputError
from pipetui.base.text import counted, numbered
from pipetui.schedules import catalog
from pipetui.schedules.actions import parts
from pipetui.timeline.model import (
    MEASURED,
    OPTIMIZER,
    WAIT,
    Edges,
    Interval,
    Lane,
    RankEdges,
    Span,
    Timeline,
)
from pipetui.traces.clocks import Clocks, after_inputs, alignment_note, shifted
from pipetui.traces.job_steps import JobSteps
from pipetui.traces.json_stream import TraceFile
from pipetui.traces.limits import check_size
from pipetui.traces.loaded import PROFILER_TRACE, LoadedJob
from pipetui.traces.profiler.events import UNNAMED_STAGE, read_events, read_identity
from pipetui.traces.profiler.grouping import TracedRank, pipelines_of
from pipetui.traces.profiler.steps import Evidence, TracedStep, receives_forwards, steps_of
from pipetui.traces.rank_step import one_at_a_time

_USE_THE_RECORDER = (
    "Record the job instead: in its torchrun line, put -m pipetui record runs/today before the "
    "script."
)
_GUESSED_SPLIT = "The trace does not show where a pair's halves meet: a third is drawn as forward."
_UNKNOWN_SCHEDULE = "trace"


def read_profiler_traces(
    files: Sequence[TraceFile], on_position: Callable[[Path, int], None], wanted: int | None
) -> LoadedJob:
    traced: dict[int, TracedRank] = {}
    for file in files:
        _add_file(traced, file, on_position)
    groups, notes = pipelines_of(traced), []
    if not all(groups):
        raise InputError(
            "GPipe's labels name no stage, and these traces do not say which ranks form a "
            f"pipeline. {_USE_THE_RECORDER}"
        )
    complete = [ranks for ranks in groups if all(rank in traced for rank in ranks)]
    missing = sorted({rank for ranks in groups for rank in ranks if rank not in traced})
    if not complete:
        raise InputError(
            f"There is no trace for {numbered('rank', missing)}. Give one file per rank, or their "
            "folder."
        )
    if missing:
        notes.append(f"Pipelines that lack a trace are left out: {numbered('rank', missing)}.")
    job, makers = JobSteps(wanted), {ranks: _steps(ranks, traced, notes) for ranks in complete}
    for key in sorted({key for by_key in makers.values() for key in by_key}):
        job.add({ranks: by_key[key]() for ranks, by_key in makers.items() if key in by_key})
    pipelines = tuple(map(job.pipeline, complete))
    return LoadedJob(PROFILER_TRACE, pipelines, tuple(dict.fromkeys(notes)), job.analysis)


def _add_file(
    traced: dict[int, TracedRank], file: TraceFile, on_position: Callable[[Path, int], None]
) -> None:
    events = read_events(file, lambda position: on_position(file.path, position))
    if not events.labels:
        if file.is_cut_off:
            raise InputError(f"{file.path} is cut off before its first pipeline action.")
        raise InputError(
            f"{file.path} has no pipeline labels, such as PP:0F1 or Forward 0, so it does not show "
            f"a schedule. {_USE_THE_RECORDER}"
        )
    identity = read_identity(file)
    stages = frozenset(action.stage for label in events.labels for action in parts(label.slot))
    if identity.rank is None and UNNAMED_STAGE in stages:
        raise InputError(f"{file.path} does not say which rank wrote it: name it as in rank0.json.")
    number = min(stages) if identity.rank is None else identity.rank
    rank = traced.setdefault(number, TracedRank(identity))
    rank.stages |= stages
    rank.forwarding_stages |= events.forwarding_stages
    if events.receive_calls.starts:
        rank.receives_forwards = receives_forwards(events)
    steps = steps_of(events)
    if rank.steps and any(
        later.start < earlier.end
        for earlier, later in pairwise(sorted(rank.steps + steps, key=lambda step: step.start))
    ):
        raise InputError(f"{rank.identity.path} and {file.path} both hold rank {number}'s steps.")
    rank.steps = sorted(rank.steps + steps, key=lambda step: step.start)


def _steps(
    ranks: tuple[int, ...], traced: dict[int, TracedRank], notes: list[str]
) -> dict[tuple[int, int], Callable[[], Timeline]]:
    """For each complete step, a function that makes its timeline. Call them in order."""
    members = [traced[rank] for rank in ranks]
    stages = _stage_count(ranks, members)
    is_numbered = all(step.number is not None for member in members for step in member.steps)
    tables = [_by_key(member.steps, is_numbered) for member in members]
    keys = [key for key in sorted(tables[0]) if all(key in table for table in tables)]
    keys = [key for key in keys if _is_complete([table[key] for table in tables])]
    if not keys:
        raise InputError(f"The traces of {numbered('rank', ranks)} have no whole step in common.")
    if partly := len({key for table in tables for key in table}) - len(keys):
        notes.append(f"Left out: {counted(partly, 'step')} that not every rank traced whole.")
    last, clocks = _timeline([table[keys[-1]] for table in tables], stages, Clocks()), Clocks()
    name = "gpipe" if UNNAMED_STAGE in members[0].stages else _name_of(last)
    passes = Counter(number for number, _ in tables[0])

    def make(index: int, key: tuple[int, int]) -> Timeline:
        number, ordinal = key
        timeline = _timeline([table[key] for table in tables], stages, clocks)
        timeline = replace(timeline, name=name, job_ranks=ranks)
        if not is_numbered:
            return replace(timeline, step=index)
        assert timeline.edges is not None
        own = (ordinal + 1, passes[number]) if passes[number] > 1 else None
        edges = timeline.edges._replace(starts_iteration=not ordinal)
        return replace(timeline, step=number, passes=own, edges=edges)

    return {key: partial(make, index, key) for index, key in enumerate(keys)}


def _stage_count(ranks: tuple[int, ...], members: list[TracedRank]) -> int:
    stages = sorted(stage for member in members for stage in member.stages)
    if stages[-1] == UNNAMED_STAGE:
        return len(members)
    if stages[0] == UNNAMED_STAGE or len(set(stages)) < len(stages):
        raise InputError(f"The traces of {numbered('rank', ranks)} are of different schedules.")
    absent = next((stage for stage, found in enumerate(stages) if stage != found), None)
    if absent is None and any(stages[-1] in member.forwarding_stages for member in members):
        absent = len(stages)
    if absent is not None:
        raise InputError(f"The trace of the rank that holds stage {absent} is missing.")
    return len(stages)


def _by_key(steps: list[TracedStep], is_numbered: bool) -> dict[tuple[int, int], TracedStep]:
    """The steps, by a key that matches across ranks: the profiler's number, and the pass in it."""
    seen: Counter[int] = Counter()
    table = {}
    for step in steps:
        number = (step.number or 0) if is_numbered else 0
        table[number, seen[number]] = step
        seen[number] += 1
    return table


def _is_complete(steps: list[TracedStep]) -> bool:
    """Whether each stage ran each of its kinds of action for as many microbatches."""
    counts = Counter(
        (rank, piece.action.stage, piece.action.kind.replace("I", "B"))
        for rank, step in enumerate(steps)
        for piece in step.pieces
        if piece.action.kind != "W"
    )
    kinds = Counter(piece.action.kind for step in steps for piece in step.pieces)
    return (
        len(set(counts.values())) == 1
        and kinds["I"] == kinds["W"]
        and kinds["B"] + kinds["I"] in (0, kinds["F"])
    )


def _timeline(steps: list[TracedStep], stages: int, clocks: Clocks) -> Timeline:
    microbatches = 1 + max(piece.action.microbatch for step in steps for piece in step.pieces)
    try:
        check_size(len(steps), stages, microbatches)
    except InputError as error:
        raise InputError(f"The traces' {error}.") from None
    lanes = [_lane(rank, step, step.base - steps[0].base) for rank, step in enumerate(steps)]
    has_exact_starts = all(step.evidence is not Evidence.NONE for step in steps)
    offsets = clocks.offsets(lanes, stages, exact_starts=has_exact_starts)
    origin = min(lane.starts[0] + offset for lane, offset in zip(lanes, offsets, strict=True))
    lanes = [shifted(lane, origin - offset) for lane, offset in zip(lanes, offsets, strict=True)]
    lanes = after_inputs(lanes, clocks.graph(lanes, stages))
    shifts = [s.base - steps[0].base + by - origin for s, by in zip(steps, offsets, strict=True)]
    notes = [step.evidence.value for step in steps if step.evidence.value]
    notes += [_GUESSED_SPLIT for step in steps if step.has_guessed_split]
    return Timeline(
        name=_UNKNOWN_SCHEDULE,
        source=MEASURED,
        lanes=tuple(map(_with_intervals, lanes, steps, shifts)),
        stages=stages,
        microbatches=microbatches,
        notes=(*dict.fromkeys(notes), *alignment_note(offsets)),
        edges=Edges(
            steps[0].base + origin,
            tuple(map(_edges, steps, shifts)),
            any(step.optimizer is not None for step in steps),
        ),
    )


def _edges(step: TracedStep, shift: float) -> RankEdges:
    began, left = step.pieces[0].reached + shift, step.pieces[-1].end + shift
    return RankEdges(began, left, step.gap, step.optimizer)


def _lane(rank: int, step: TracedStep, shift: float) -> Lane:
    spans = []
    for (stage, kind, microbatch), _, start, end, paired in step.pieces:
        stage = rank if stage == UNNAMED_STAGE else stage
        spans.append(Span(rank, start + shift, end + shift, stage, kind, microbatch, None, paired))
    return one_at_a_time(Lane.of(spans))


def _with_intervals(lane: Lane, step: TracedStep, shift: float) -> Lane:
    intervals, free = [], 0.0
    for piece, start, end in zip(step.pieces, lane.starts, lane.ends, strict=True):
        reached = max(free, piece.reached + shift)
        if start - reached > 1e-6:
            intervals.append(Interval(reached, start, WAIT))
        free = end
    for start, end in step.optimizers:
        if end + shift > free:
            intervals.append(Interval(max(free, start + shift), end + shift, OPTIMIZER))
            free = end + shift
    return replace(lane, intervals=intervals)


def _name_of(timeline: Timeline) -> str:
    """The built-in schedule with exactly this order, if there is one. Labels do not name it."""
    name = catalog.name_of_order(timeline.schedule().order, timeline.stages, timeline.microbatches)
    return _UNKNOWN_SCHEDULE if name == catalog.CUSTOM else name
