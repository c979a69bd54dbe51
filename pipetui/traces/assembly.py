"""Folding the ranks' records into one timeline per step."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from pipetui.errors import InputError
from pipetui.events.records import (
    ActionBegan,
    ActionEnded,
    Closed,
    Header,
    Optimized,
    Record,
    StepBegan,
    StepEnded,
    Waited,
)
from pipetui.schedules.actions import FORWARD, Action, Overlap, parse_action, parse_slot, parts
from pipetui.schedules.graph import Graph
from pipetui.text import quoted
from pipetui.timeline import metrics
from pipetui.timeline.model import OPTIMIZER, WAIT, Interval, Span, Timeline
from pipetui.traces.clocks import Clocks, after_inputs, alignment_note, shifted_lane
from pipetui.traces.limits import check_size


@dataclass(frozen=True, slots=True)
class StepFigures:
    """What is kept of every step. `seconds` includes the optimizer; `makespan` does not."""

    step: int
    warmup: bool
    seconds: float
    makespan: float
    bubble: float
    tokens_per_second: float | None
    loss: float | None
    peak_bytes: tuple[int, ...] | None
    buffer_bytes: tuple[int, ...] | None


class Step(NamedTuple):
    figures: StepFigures
    timeline: Timeline


class Position(NamedTuple):
    """The latest step that a rank began, and the actions that it has finished there.

    `action` is the one that it is `inside`, or else the one it runs next; None after its last.
    """

    step: int | None = None
    in_step: bool = False
    done: frozenset[Action] = frozenset()
    action: Action | None = None
    inside: bool = False


@dataclass
class _RankStep:
    began: StepBegan
    spans: list[Span] = field(default_factory=list)
    intervals: list[Interval] = field(default_factory=list)
    running: tuple[Action, float] | None = None
    ended: StepEnded | None = None

    def spans_until(self, rank: int, now: float) -> list[Span]:
        """With the action that is running."""
        if self.running is None:
            return self.spans
        (action, start), held = self.running, self.spans[-1].held if self.spans else None
        return [*self.spans, Span(rank, start, max(start, now), *action, held)]


class Assembler:
    """Takes each rank's records in that rank's order. Without `clocks`, they share one clock."""

    def __init__(self, clocks: Clocks | None = None) -> None:
        self.headers: dict[int, Header] = {}
        self.closed: dict[int, Closed] = {}
        self._clocks = clocks
        self._planned: dict[int, list[Action]] = {}
        self._graph: Graph | None = None
        self._second_halves: set[Action] = set()
        self._current: dict[int, _RankStep] = {}
        self._open_steps: dict[int, dict[int, _RankStep]] = {}

    def feed(self, rank: int, record: Record) -> Step | None:
        """Returns a step when this record is the last that it was waiting for."""
        if isinstance(record, Header):
            self._introduce(rank, record)
        elif rank not in self.headers:
            raise InputError("a record comes before the header")
        elif isinstance(record, Closed):
            self.closed[rank] = record
        elif isinstance(record, StepBegan):
            self.closed.pop(rank, None)
            self._current[rank] = _RankStep(record)
            self._open_steps.setdefault(record.step, {})[rank] = self._current[rank]
        elif (state := self._current.get(rank)) is None or state.ended:
            raise InputError("a record is outside any step")
        elif isinstance(record, ActionBegan):
            self._begin(rank, state, record)
        elif isinstance(record, ActionEnded):
            self._end(rank, state, record)
        elif isinstance(record, Waited | Optimized):
            kind = WAIT if isinstance(record, Waited) else OPTIMIZER
            state.intervals.append(Interval(record.start, record.end, kind))
        else:
            state.ended = record
            return self._finish(state.began.step)
        return None

    def under_way(self, now: float | None = None) -> Timeline | None:
        """The oldest unfinished step, up to `now` or else to its latest record."""
        if not self._open_steps:
            return None
        states = self._open_steps[min(self._open_steps)]
        offsets = self._offsets(states, remember=False)
        times = [s.running[1] + offsets[rank] for rank, s in states.items() if s.running]
        times += [s.spans[-1].end + offsets[rank] for rank, s in states.items() if s.spans]
        if not times:
            return None
        return self._timeline(states, offsets, max(times) if now is None else max(now, *times))

    def position(self, rank: int) -> Position:
        if (state := self._current.get(rank)) is None:
            return Position()
        planned = self._planned[rank]
        if state.began.forward_only:
            planned = [action for action in planned if action.kind == FORWARD]
        upcoming = None if state.ended else next(iter(planned[len(state.spans) :]), None)
        action = state.running[0] if state.running and not state.ended else upcoming
        done, in_step = frozenset(span.action for span in state.spans), state.ended is None
        return Position(state.began.step, in_step, done, action, in_step and bool(state.running))

    def supplier(self, rank: int, action: Action) -> tuple[int, Action] | None:
        """The other rank that is to make this action's input, and its action."""
        header = self.headers[rank]
        if self._graph is None:
            rows = [self._planned.get(each, []) for each in range(header.processes)]
            self._graph = Graph(rows, header.stages)
        node = self._graph.firsts[rank] + self._planned[rank].index(action)
        source = self._graph.sources[node]
        if not self._graph.links[node]:
            return None
        return self._graph.ranks[source], self._graph.actions[source]

    def _introduce(self, rank: int, header: Header) -> None:
        if rank >= header.processes:
            raise InputError("the header's rank and processes do not fit together")
        check_size(*_shape(header))
        for other in self.headers.values():
            if _shape(other) != _shape(header):
                raise InputError(f"rank {rank} and rank {other.rank} ran different pipelines")
        slots = [slot for word in header.order if (slot := parse_slot(word))]
        self.headers[rank], self._graph = header, None
        planned = (action for slot in slots for action in parts(slot))
        self._planned[rank] = [action for action in planned if action.stage < header.stages]
        self._second_halves.update(slot.second for slot in slots if isinstance(slot, Overlap))

    def _begin(self, rank: int, state: _RankStep, record: ActionBegan) -> None:
        action, header = parse_action(record.action), self.headers[rank]
        if not action or action.stage >= header.stages or action.microbatch >= header.microbatches:
            raise InputError(f"{quoted(record.action)} is not an action of this pipeline")
        state.running = action, max(record.time, state.spans[-1].end if state.spans else -1e15)

    def _end(self, rank: int, state: _RankStep, record: ActionEnded) -> None:
        if state.running is None or str(state.running[0]) != record.action:
            raise InputError(f"{quoted(record.action)} ends without having begun")
        action, start = state.running
        paired = action in self._second_halves
        state.spans.append(Span(rank, start, max(start, record.time), *action, record.held, paired))
        state.running = None

    def _finish(self, step: int) -> Step | None:
        states, header = self._open_steps.get(step, {}), next(iter(self.headers.values()))
        endings = [state.ended for _, state in sorted(states.items()) if state.ended]
        if len(endings) < header.processes:
            return None
        # An earlier step that is still open was given up, as after an exception.
        self._open_steps = {later: s for later, s in self._open_steps.items() if later > step}
        offsets = self._offsets(states, remember=True)
        timeline = self._timeline(states, offsets, now=None)
        seconds = max(end.time + offsets[rank] for rank, end in enumerate(endings)) - min(
            state.began.time + offsets[rank] for rank, state in states.items()
        )
        tokens, peaks = header.tokens_per_step, metrics.peak_bytes(timeline)
        buffers = tuple(end.buffers for end in endings if end.buffers is not None)
        figures = StepFigures(
            step=step,
            warmup=timeline.warmup,
            seconds=seconds,
            makespan=timeline.makespan,
            bubble=metrics.bubble(timeline),
            tokens_per_second=tokens / seconds if tokens and seconds > 0 else None,
            loss=next((end.loss for end in endings if end.loss is not None), None),
            peak_bytes=tuple(peaks) if peaks else None,
            buffer_bytes=buffers or None,
        )
        return Step(figures, timeline)

    def _offsets(self, states: dict[int, _RankStep], *, remember: bool) -> list[float]:
        """What to add to each rank's times."""
        header = next(iter(self.headers.values()))
        if self._clocks is None:
            return [0.0] * header.processes
        ranks = range(header.processes)
        rows = [
            states[rank].spans_until(rank, math.inf) if rank in states else [] for rank in ranks
        ]
        return self._clocks.offsets(rows, header.stages, remember=remember)

    def _timeline(
        self, states: dict[int, _RankStep], offsets: list[float], now: float | None
    ) -> Timeline:
        header, began = next(iter(self.headers.values())), next(iter(states.values())).began
        rows: list[list[Span]] = [[] for _ in offsets]
        for rank, state in states.items():
            rows[rank] = (
                state.spans if now is None else state.spans_until(rank, now - offsets[rank])
            )
        firsts = (row[0].start + offset for row, offset in zip(rows, offsets, strict=True) if row)
        origin = min(firsts, default=began.time)
        lanes = [
            shifted_lane(row, states[rank].intervals if rank in states else (), origin - offset)
            for rank, (row, offset) in enumerate(zip(rows, offsets, strict=True))
        ]
        return Timeline(
            name=header.schedule,
            source=header.source,
            lanes=tuple(after_inputs(lanes, header.stages) if self._clocks else lanes),
            stages=header.stages,
            microbatches=header.microbatches,
            step=began.step,
            warmup=began.warmup,
            now=None if now is None else now - origin,
            notes=alignment_note(offsets),
        )


def _shape(header: Header) -> tuple[int, int, int]:
    return header.processes, header.stages, header.microbatches
