"""Folding the ranks' records into one timeline per step."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.text import quoted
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
from pipetui.schedules import catalog
from pipetui.schedules.actions import (
    FORWARD,
    Action,
    Overlap,
    Slot,
    parse_action,
    parse_slot,
    parts,
)
from pipetui.schedules.graph import Graph
from pipetui.timeline import metrics
from pipetui.timeline.model import Edges, Lane, Timeline
from pipetui.traces.clocks import Clocks, after_inputs, alignment_note, shifted
from pipetui.traces.limits import check_size
from pipetui.traces.rank_step import RankStep

# What the recorder calls the class that runs a CSV. Such a schedule is named by its order.
UNNAMED = "PipelineScheduleRuntime"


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
    """A step that every rank has ended. If an action is missing, the timeline has a `now`."""

    figures: StepFigures
    timeline: Timeline


class Position(NamedTuple):
    """Where a rank is: the latest step that it began, and the actions that it has finished there.

    `action` is the one that the rank is `inside`, or else the one it runs next; None after its
    last.
    """

    step: int | None = None
    in_step: bool = False
    done: frozenset[Action] = frozenset()
    action: Action | None = None
    inside: bool = False


class Assembler:
    """Builds steps from one pipeline's records, which each rank must give in its own order.

    Without `clocks`, the ranks share one clock. Without `builds_steps`, it only keeps track of
    where each rank is.
    """

    def __init__(self, clocks: Clocks | None = None) -> None:
        self.builds_steps = True
        self.headers: dict[int, Header] = {}
        self.closed: dict[int, Closed] = {}
        self._clocks = clocks
        self._slots: dict[int, list[Slot]] = {}
        self._planned: dict[int, list[Action]] = {}
        self._actions: dict[str, Action] = {}
        self._graph: Graph | None = None
        self._pairs: dict[Action, Overlap] = {}
        self._current: dict[int, RankStep] = {}
        self._open_steps: dict[int, dict[int, RankStep]] = {}

    def feed(self, rank: int, records: Iterable[Record]) -> list[Step]:
        """Takes some of a rank's records, and returns the steps that they complete."""
        steps, known, state = [], self._actions, self._open_step(rank)
        for record in records:
            # All but a few records are of these three types, which are handled here for speed.
            if state and type(record) is Waited:
                state.waits.append(record)
            elif state and type(record) is ActionBegan:
                state.begin(known.get(record.action) or self._parse(record.action), record)
            elif state and type(record) is ActionEnded:
                state.end(record)
            else:
                steps += self._take(rank, record)
                state = self._open_step(rank)
        return steps

    def _open_step(self, rank: int) -> RankStep | None:
        state = self._current.get(rank)
        return state if state and not state.ended else None

    def _take(self, rank: int, record: Record) -> list[Step]:
        if isinstance(record, Header):
            self._introduce(rank, record)
        elif rank not in self.headers:
            raise InputError("a record comes before the header")
        elif isinstance(record, Closed):
            self.closed[rank] = record
        elif isinstance(record, StepBegan):
            # Outside the recorder, the script may have run any number of steps.
            before = None if self.closed.pop(rank, None) else self._current.get(rank)
            self._current[rank] = RankStep.after(before, record)
            self._open_steps.setdefault(record.step, {})[rank] = self._current[rank]
        elif (state := self._open_step(rank)) is None:
            raise InputError("a record is outside any step")
        elif isinstance(record, Optimized):
            state.optimizers.append(record)
        elif isinstance(record, StepEnded):
            state.ended = record
            return self._finish(state.began.step)
        return []

    def under_way(self, now: float | None = None) -> Timeline | None:
        """The oldest unfinished step, up to `now` or else to its latest record."""
        if not self._open_steps:
            return None
        states = self._open_steps[min(self._open_steps)]
        latest = {rank: max(state.ends) for rank, state in states.items() if state.ends}
        if not latest:
            return None
        # A running action gets a length, so that its start says something of its clock.
        begun = self._lanes(states, {rank: time + 1e-6 for rank, time in latest.items()})
        offsets = self._offsets(begun, remember=False)
        last = max(time + offsets[rank] for rank, time in latest.items())
        now = last if now is None else max(now, last)
        lanes = self._lanes(states, {rank: now - offsets[rank] for rank in states})
        return self._timeline(states, lanes, offsets, now)

    def position(self, rank: int) -> Position:
        if (state := self._current.get(rank)) is None:
            return Position()
        running = [state.actions[index] for index in state.running.values() if not state.ended]
        done = frozenset(state.actions).difference(running)
        upcoming = [] if state.ended else self._lacking(rank, state, state.actions)
        action = next(iter(running or upcoming), None)
        return Position(state.began.step, state.ended is None, done, action, bool(running))

    def planned(self, rank: int) -> list[Action]:
        """What the rank means to run in each step, if its header says."""
        return self._planned[rank]

    def supplier(self, rank: int, action: Action) -> tuple[int, Action] | None:
        """The other rank that is to make this action's input, and its action."""
        graph, node = self._node_of(rank, action)
        source = graph.sources[node]
        return (graph.ranks[source], graph.actions[source]) if graph.links[node] else None

    def receiver(self, rank: int) -> tuple[int, Action] | None:
        """The other rank that takes the result of this rank's latest action, and its action."""
        ran = self._current[rank].actions
        if not ran or ran[-1] not in self._planned[rank]:
            return None
        graph, node = self._node_of(rank, ran[-1])
        taker = graph.receivers.get(node)
        return None if taker is None else (graph.ranks[taker], graph.actions[taker])

    def _node_of(self, rank: int, action: Action) -> tuple[Graph, int]:
        """The graph of the ranks' orders, and this action's node."""
        header = self.headers[rank]
        if self._graph is None:
            rows = [self._planned.get(each, []) for each in range(header.processes)]
            self._graph = Graph(rows, header.stages)
        return self._graph, self._graph.firsts[rank] + self._planned[rank].index(action)

    @property
    def _header(self) -> Header:
        return next(iter(self.headers.values()))

    @cached_property
    def _name(self) -> str:
        """The schedule's name, going by its order: a CSV may be loaded into any class."""
        header = self._header
        order = [self._slots.get(rank) or [] for rank in range(header.processes)]
        built_in, shape = catalog.SCHEDULE_TYPES.get(header.schedule), _shape(header)[1:]
        if self._clocks and all(order) and (built_in or header.schedule == UNNAMED):
            return catalog.name_of_order(order, *shape, built_in)
        return header.schedule

    def _introduce(self, rank: int, header: Header) -> None:
        if rank in self.headers:
            raise InputError("a second header: each file holds one rank of one run")
        if rank >= header.processes:
            raise InputError("the header's rank and processes do not fit together")
        check_size(*_shape(header))
        for other in self.headers.values():
            if _shape(other) != _shape(header):
                raise InputError(f"rank {rank} and rank {other.rank} ran different pipelines")
        slots = self._slots[rank] = [slot for word in header.order if (slot := parse_slot(word))]
        self.headers[rank], self._graph = header, None
        planned = (action for slot in slots for action in parts(slot))
        self._planned[rank] = [action for action in planned if action.stage < header.stages]
        self._pairs |= {half: slot for slot in slots if isinstance(slot, Overlap) for half in slot}

    def _parse(self, word: str) -> Action:
        action, header = parse_action(word), self._header
        if not action or action.stage >= header.stages or action.microbatch >= header.microbatches:
            raise InputError(f"{quoted(word)} is not an action of this pipeline")
        self._actions[word] = action
        return action

    def _lacking(self, rank: int, state: RankStep, ran: Iterable[Action]) -> list[Action]:
        """The actions of the rank's order that are not among those that `ran`."""
        if (planned := self._planned[rank]) == ran:
            return []
        done, is_eval = set(ran), state.began.forward_only
        return [
            each for each in planned if each not in done and (each.kind == FORWARD or not is_eval)
        ]

    def _finish(self, step: int) -> list[Step]:
        """The step with this number if every rank has ended it, or else nothing."""
        states, header = self._open_steps.get(step, {}), self._header
        if len(states) < header.processes:
            return []
        endings = [state.ended for _, state in sorted(states.items()) if state.ended]
        if len(endings) < header.processes:
            return []
        # An earlier step that is still open was given up, as after an exception.
        self._open_steps = {later: s for later, s in self._open_steps.items() if later > step}
        if not self.builds_steps:
            return []
        lanes = self._lanes(states, {})
        offsets = self._offsets(lanes, remember=True)
        timeline = self._timeline(states, lanes, offsets, now=None)
        for rank, lane in enumerate(lanes):
            if lacking := self._lacking(rank, states[rank], lane.actions):
                own = header.group[rank] if header.group else rank
                who = f"rank {rank}" if own == rank else f"job rank {own}"
                note = f"Step {step + 1} is not whole: {who} did not record {lacking[0]}."
                timeline = replace(timeline, now=timeline.makespan, notes=(note, *timeline.notes))
                break
        first_began = min(state.began.time + offsets[rank] for rank, state in states.items())
        last_ended = max(end.time + offsets[rank] for rank, end in enumerate(endings))
        seconds = last_ended - first_began
        # Only the built-in model's steps have a rate of their own. Its tokens may vary by step.
        tokens = header.tokens_per_step and (states[0].began.tokens or header.tokens_per_step)
        peaks = metrics.peak_bytes(timeline)
        buffers = tuple(end.buffers for end in endings if end.buffers is not None)
        figures = StepFigures(
            step=step,
            warmup=timeline.warmup,
            seconds=seconds,
            makespan=timeline.makespan,
            bubble=metrics.bubble(timeline),
            tokens_per_second=tokens / seconds if tokens and seconds > 0 else None,
            loss=next((float(end.loss) for end in endings if end.loss is not None), None),
            peak_bytes=tuple(peaks) if peaks else None,
            buffer_bytes=buffers or None,
        )
        return [Step(figures, timeline)]

    def _lanes(self, states: dict[int, RankStep], nows: dict[int, float]) -> list[Lane]:
        return [
            states[rank].lane(rank, self._pairs, nows.get(rank)) if rank in states else Lane.of(())
            for rank in range(self._header.processes)
        ]

    def _offsets(self, lanes: list[Lane], *, remember: bool) -> list[float]:
        """What to add to each rank's times."""
        if self._clocks is None:
            return [0.0] * len(lanes)
        return self._clocks.offsets(lanes, self._header.stages, remember=remember)

    def _timeline(
        self,
        states: dict[int, RankStep],
        lanes: list[Lane],
        offsets: list[float],
        now: float | None,
    ) -> Timeline:
        header, began = self._header, next(iter(states.values())).began
        firsts = (lane.starts[0] + by for lane, by in zip(lanes, offsets, strict=True) if lane)
        origin = min(firsts, default=began.time)
        origins = [origin - offset for offset in offsets]
        lanes = [
            shifted(lane, own, states[rank].intervals(own) if rank in states else ())
            for rank, (lane, own) in enumerate(zip(lanes, origins, strict=True))
        ]
        graph = self._clocks.graph(lanes, header.stages) if self._clocks else None
        timeline = Timeline(
            name=self._name,
            source=header.source,
            lanes=tuple(after_inputs(lanes, graph) if graph else lanes),
            stages=header.stages,
            microbatches=header.microbatches,
            step=began.step,
            warmup=began.warmup,
            now=None if now is None else now - origin,
            notes=alignment_note(offsets),
            wrappers=self._wrappers,
            job_ranks=tuple(header.group or ()),
            edges=_edges(states, origins) if now is None and self._clocks else None,
        )
        return timeline.with_graph(graph) if graph and not self._pairs else timeline

    @cached_property
    def _wrappers(self) -> frozenset[str] | None:
        known = [header.wrappers for header in self.headers.values() if header.wrappers is not None]
        names = (name for by_stage in known for names in by_stage.values() for name in names)
        return frozenset(names) if known else None


def _edges(states: dict[int, RankStep], origins: list[float]) -> Edges:
    ranks = tuple(states[rank].edges(origin) for rank, origin in enumerate(origins))
    tokens = next((state.began.tokens for state in states.values() if state.began.tokens), None)
    return Edges(origins[0], ranks, any(rank.optimizer is not None for rank in ranks), tokens)


def _shape(header: Header) -> tuple[int, int, int]:
    return header.processes, header.stages, header.microbatches
