"""Chrome traces of a whole job, whose spans name a forward or backward with its microbatch.

The format is that of the timelines in ByteDance's StragglerAnalysis. Spans become a recording's
records, and are read as those are.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.text import counted
from pipetui.events import records
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT, Action
from pipetui.schedules.schedule import MAX_ACTIONS
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import UNNAMED, Assembler
from pipetui.traces.clocks import Clocks
from pipetui.traces.findings.digest import Ranks
from pipetui.traces.job_steps import JobSteps
from pipetui.traces.json_stream import TraceFile, as_count, as_dict, as_number
from pipetui.traces.loaded import JOB_TRACE, LoadedJob
from pipetui.traces.parallelism import peers_by_lead, peers_by_rank

_OPTIMIZER, _OTHER = "optimizer", "other"
_KINDS = {
    "forward-compute": FORWARD,
    "backward-compute": BACKWARD,
    "backward-wgrad-compute": WEIGHT,
    "optimizer": _OPTIMIZER,
}
_THREAD_NAME = re.compile(r"PP rank ([0-9]{1,6})(?:, TP rank ([0-9]{1,6}))?")
_SPANS_TO_RECOGNIZE = 1_000


class _Span(NamedTuple):
    start: float
    end: float
    kind: str
    chunk: int
    microbatch: int

    @property
    def is_action(self) -> bool:
        return self.kind not in (_OPTIMIZER, _OTHER)


class _Place(NamedTuple):
    """A rank of the job. Places sort as Megatron numbers its ranks."""

    pipeline_rank: int
    replica: int
    tensor_rank: int


# A process's id and a thread's.
_Thread = tuple[int, int]
_Steps = dict[int, list[_Span]]


def is_span_trace(file: TraceFile) -> bool:
    spans = (event for event in file.events(lambda _: None) if event.get("ph") == "X")
    return any(
        {"step", "mb_id"} <= as_dict(span.get("args")).keys()
        for span in islice(spans, _SPANS_TO_RECOGNIZE)
    )


def read_span_traces(
    files: Sequence[TraceFile], on_position: Callable[[Path, int], None], wanted: int | None
) -> LoadedJob:
    steps, job_ranks = _read_ranks(files, on_position)
    processes = 1 + max(place.pipeline_rank for place in job_ranks)
    places_of: dict[Ranks, list[_Place]] = {}
    for first in (place for place in steps if place.pipeline_rank == 0):
        places = [first._replace(pipeline_rank=rank) for rank in range(processes)]
        if all(place in steps for place in places):
            places_of[tuple(map(job_ranks.__getitem__, places))] = places
    peers = peers_by_lead({ranks: places[0].replica for ranks, places in places_of.items()})
    job, left_out = JobSteps(wanted, hides_replica_waits=False), 0
    job.peers = peers_by_rank(peers)
    pipelines = {ranks: _Pipeline(ranks, [steps[p] for p in places_of[ranks]]) for ranks in peers}
    for number in sorted({number for by_number in steps.values() for number in by_number}):
        made = {ranks: pipeline.step(number) for ranks, pipeline in pipelines.items()}
        whole = {ranks: step for ranks, step in made.items() if step}
        left_out += len(whole) < len(made)
        if whole:
            job.add(whole)
    shown = tuple(pipeline for ranks in peers if (pipeline := job.pipeline(ranks)).steps)
    if not shown:
        raise InputError(f"{files[0].path} has no step that all ranks of a pipeline traced whole.")
    notes = []
    if left_out:
        notes.append(f"Left out: {counted(left_out, 'step')} that not every rank traced whole.")
    if lacking := len(steps) - processes * len(places_of):
        notes.append(f"Left out: {counted(lacking, 'rank')} of pipelines that lack one.")
    return LoadedJob(JOB_TRACE, shown, tuple(notes), job.analysis)


def _read_ranks(
    files: Sequence[TraceFile], on_position: Callable[[Path, int], None]
) -> tuple[dict[_Place, _Steps], dict[_Place, int]]:
    """Each rank's spans by step, and its number in the job."""
    places: dict[_Thread, _Place] = {}
    spans: dict[_Thread, list[tuple[int, _Span]]] = defaultdict(list)
    count = 0
    for file in files:
        for event in file.events(partial(on_position, file.path)):
            replica, thread = as_count(event.get("pid")), as_count(event.get("tid"))
            arguments = as_dict(event.get("args"))
            if replica is None or thread is None:
                continue
            if event.get("name") == "thread_name":
                if named := _THREAD_NAME.match(str(arguments.get("name"))):
                    places[replica, thread] = _Place(int(named[1]), replica, int(named[2] or 0))
            elif (step := as_count(arguments.get("step"))) is not None and (span := _span(event)):
                spans[replica, thread].append((step, span))
                if (count := count + 1) > MAX_ACTIONS:
                    raise InputError(f"{file.path} is past the limit of {MAX_ACTIONS:,} spans.")
    steps: dict[_Place, _Steps] = defaultdict(lambda: defaultdict(list))
    for (replica, thread), own in spans.items():
        if (replica, thread) in places:
            for step, span in own:
                steps[places[replica, thread]][step].append(span)
        elif any(span.is_action for _, span in own):
            cause = "is cut off before it says" if files[-1].is_cut_off else "does not say"
            raise InputError(
                f"{files[-1].path} {cause} which rank thread {thread} of process {replica} is, by "
                'a thread_name such as "PP rank 0".'
            )
    acting = {
        place: by_number
        for place, by_number in steps.items()
        if any(span.is_action for own in by_number.values() for span in own)
    }
    if not acting:
        raise InputError(f"{files[-1].path} has no forward-compute span with a step and an mb_id.")
    return acting, _job_ranks(places)


def _span(event: dict[str, Any]) -> _Span | None:
    start, length = as_number(event.get("ts")), as_number(event.get("dur"))
    if start is None or length is None or length < 0:
        return None
    kind, arguments = _KINDS.get(str(event.get("name")), _OTHER), event["args"]
    microbatch = as_count(arguments.get("mb_id"))
    if microbatch is None and kind not in (_OPTIMIZER, _OTHER):
        return None
    chunk = as_count(arguments.get("model_chunk")) or 0
    return _Span(start / 1e6, (start + length) / 1e6, kind, chunk, microbatch or 0)


def _job_ranks(places: dict[_Thread, _Place]) -> dict[_Place, int]:
    """Threads are numbered through the job, so many to a rank. If not, ranks are only counted."""
    threads = Counter(places.values())
    numbers = {place: thread // threads[place] for (_, thread), place in places.items()}
    if len(set(numbers.values())) == len(numbers):
        return numbers
    return {place: number for number, place in enumerate(sorted(numbers))}


class _Pipeline:
    """Makes one pipeline's timelines, for steps that are asked for in their order."""

    def __init__(self, ranks: Ranks, steps: list[_Steps]) -> None:
        self._steps, self._assembler = steps, Assembler(Clocks())
        spans = [span for own in steps for each in own.values() for span in each]
        actions = [span for span in spans if span.is_action]
        self._backward = INPUT if any(span.kind == WEIGHT for span in actions) else BACKWARD
        self._stages = len(ranks) * (1 + max(span.chunk for span in actions))
        microbatches = 1 + max(span.microbatch for span in actions)
        for rank, own in enumerate(steps):
            fullest = max((self._actions(rank, each) for each in own.values()), key=len)
            shape, order = (len(ranks), self._stages, microbatches), [word for word, _ in fullest]
            header = records.Header(1, rank, *shape, UNNAMED, order, group=list(ranks))
            try:
                self._assembler.feed(rank, [header])
            except InputError as error:
                raise InputError(f"The trace's {str(error).removeprefix('its ')}.") from None

    def step(self, number: int) -> Timeline | None:
        """None unless every rank traced that step whole."""
        made = []
        for rank, own in enumerate(self._steps):
            if spans := own.get(number):
                made += self._assembler.feed(rank, self._records(rank, number, spans))
        return next((step.timeline for step in made if step.timeline.now is None), None)

    def _actions(self, rank: int, spans: list[_Span]) -> list[tuple[str, _Span]]:
        """Chunks are looped over the ranks, as in Megatron."""
        return [
            (str(Action(span.chunk * len(self._steps) + rank, kind, span.microbatch)), span)
            for span in sorted(spans)
            if span.is_action
            for kind in [self._backward if span.kind == BACKWARD else span.kind]
        ]

    def _records(self, rank: int, number: int, spans: list[_Span]) -> Iterator[records.Record]:
        start, end = min(spans).start, max(span.end for span in spans)
        # The format sets its steps a made-up time apart, which must not count as the job's.
        yield records.Closed()
        yield records.StepBegan(number, start)
        for word, span in self._actions(rank, spans):
            yield records.ActionBegan(word, span.start)
            yield records.ActionEnded(word, span.end)
        yield from (records.Optimized(s.start, s.end) for s in spans if s.kind == _OPTIMIZER)
        yield records.StepEnded(number, end)
