"""Spans on ranks: what the simulator, a run, the history and a trace all produce."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, chain, repeat
from operator import add, attrgetter, sub
from typing import NamedTuple

from pipetui.base import text
from pipetui.base.errors import InputError
from pipetui.schedules.actions import FORWARD, Action, Overlap, Slot, held_after, kind_of, stage_of
from pipetui.schedules.checker import check
from pipetui.schedules.deadlock import ring_of
from pipetui.schedules.graph import Graph
from pipetui.schedules.schedule import Schedule

PREDICTED = "predicted"
ESTIMATED = "estimated"
MEASURED = "measured"
EMULATED = "emulated"

WAIT = "wait"
SEND = "send"
OPTIMIZER = "optimizer"
REPLICAS = "replicas"


class Span(NamedTuple):
    """One action on one rank.

    `held` is the measured activation bytes after it. `paired` marks the second half of an
    overlapped pair.
    """

    rank: int
    start: float
    end: float
    stage: int
    kind: str
    microbatch: int
    held: int | None = None
    paired: bool = False

    @property
    def action(self) -> Action:
        return Action(self.stage, self.kind, self.microbatch)

    @property
    def duration(self) -> float:
        return self.end - self.start


class Interval(NamedTuple):
    """Time that a rank spends outside any action: WAIT, SEND, OPTIMIZER or REPLICAS.

    REPLICAS is a wait for the same stage of another pipeline.
    """

    start: float
    end: float
    kind: str


class RankEdges(NamedTuple):
    """When a rank entered the schedule and left it, and its `gap` since the step before.

    `optimizer` and `loader` are the parts of the gap that are known.
    """

    began: float
    left: float
    gap: float | None = None
    optimizer: float | None = None
    loader: float | None = None


class Edges(NamedTuple):
    """What surrounds a measured step. `origin` is its time 0 on the first rank's clock."""

    origin: float
    ranks: tuple[RankEdges, ...]
    starts_iteration: bool = False
    tokens: int | None = None


class StageContents(NamedTuple):
    """The part of the model that a stage holds, such as "emb L0 L1"."""

    layers: str
    parameters: int
    weight_bytes: int

    @property
    def blocks(self) -> str:
        """The layers without the model's two ends, for where room is short."""
        return self.layers.replace("emb ", "").replace(" head", "")


@dataclass(frozen=True, eq=False)
class Lane:
    """One rank's actions and intervals, each in time order, with indexes built on first use.

    The actions are kept as columns, as a million spans take seconds to make. `held` is empty
    where memory was not measured, and `paired` has the indexes of the second halves of pairs.
    `sizes` says how much each stage holds, where the stages are known to differ.

    `swapped` are the pairs' second halves that the order has first. An action that is `together`
    ran at the same time as the one before it, and the two are given shares of that time.
    """

    rank: int
    actions: Sequence[Action]
    starts: Sequence[float]
    ends: Sequence[float]
    intervals: Sequence[Interval] = ()
    held: Sequence[int | None] = ()
    paired: Collection[int] = ()
    sizes: Sequence[int] = ()
    swapped: Collection[int] = ()
    together: Collection[int] = ()

    @classmethod
    def of(cls, spans: Sequence[Span], intervals: Sequence[Interval] = ()) -> "Lane":
        held = [span.held for span in spans]
        return cls(
            spans[0].rank if spans else 0,
            [span.action for span in spans],
            [span.start for span in spans],
            [span.end for span in spans],
            intervals,
            held if any(each is not None for each in held) else (),
            {index for index, span in enumerate(spans) if span.paired},
        )

    def retimed(
        self, starts: Sequence[float], ends: Sequence[float], intervals: Sequence[Interval]
    ) -> "Lane":
        """As `replace` would give it, in a third of the time: a large job has a million lanes."""
        rest = self.held, self.paired, self.sizes, self.swapped, self.together
        return Lane(self.rank, self.actions, starts, ends, intervals, *rest)

    def __len__(self) -> int:
        return len(self.actions)

    def span(self, index: int) -> Span:
        start, end, action = self.starts[index], self.ends[index], self.actions[index]
        held = self.held[index] if self.held else None
        fields = self.rank, start, end, *action, held, index % len(self.starts) in self.paired
        return tuple.__new__(Span, fields)

    def spans_in(self, first: int, end: int) -> list[Span]:
        """The spans from index `first` up to `end`.

        They are built a column at a time: a frame makes thousands, and `span` takes three times as
        long.
        """
        part, indexes = slice(first, end), range(first, end)
        fields = zip(
            repeat(self.rank),
            self.starts[part],
            self.ends[part],
            *zip(*self.actions[part], strict=True),
            self.held[part] or repeat(None),
            map(self.paired.__contains__, indexes),
        )
        return list(map(tuple.__new__, repeat(Span), fields))

    @cached_property
    def spans(self) -> list[Span]:
        return self.spans_in(0, len(self))

    @property
    def end(self) -> float:
        return self.ends[-1] if self else 0.0

    @cached_property
    def busy(self) -> float:
        return reduce(add, map(sub, self.ends, self.starts), 0.0)

    @cached_property
    def stages(self) -> list[int]:
        return sorted(set(map(stage_of, self.actions)))

    @cached_property
    def held_counts(self) -> list[int]:
        return list(held_after(self.actions, self.sizes))

    @cached_property
    def peak_count(self) -> int:
        return max(self.held_counts, default=0)

    @cached_property
    def held_bytes(self) -> list[int]:
        return [held or 0 for held in self.held] or [0] * len(self)

    @cached_property
    def peak_bytes(self) -> int:
        return max(self.held_bytes, default=0) if self.held else 0

    @cached_property
    def busy_before(self) -> Sequence[float]:
        """Compute time before each action, and in all."""
        return [0.0, *accumulate(map(sub, self.ends, self.starts))]

    @cached_property
    def kinds(self) -> str:
        return "".join(map(kind_of, self.actions))

    def index_at(self, time: float) -> int:
        """The index of the last span that has started by `time`, or -1."""
        return bisect_right(self.starts, time) - 1

    def span_at(self, time: float) -> Span | None:
        index = self.index_at(time)
        return self.span(index) if index >= 0 and time < self.ends[index] else None

    def level_at(self, levels: Sequence[int], time: float) -> int:
        """What is held at `time`, given the level after each action. Memory is freed at an end."""
        if (index := self.index_at(time)) < 0:
            return 0
        is_inside = index and time < self.ends[index]
        return max(levels[index], levels[index - 1]) if is_inside else levels[index]

    def interval_at(self, time: float) -> Interval | None:
        index = bisect_right(self.intervals, time, key=lambda interval: interval.start) - 1
        return self.intervals[index] if index >= 0 and time < self.intervals[index].end else None

    def intervals_between(self, start: float, end: float) -> Sequence[Interval]:
        first = bisect_right(self.intervals, start, key=attrgetter("end"))
        return self.intervals[first : bisect_right(self.intervals, end, key=attrgetter("start"))]

    def at_once(self, index: int) -> range:
        """The indexes of this action and of those that ran at the same time."""
        first = last = index
        while first in self.together:
            first -= 1
        while last + 1 in self.together:
            last += 1
        return range(first, last + 1)

    def over_shared_time(self, span: Span) -> Span:
        """The span, stretched over all the time of the actions that run at once with it."""
        if not self.together or span.end <= span.start:
            return span
        group = self.at_once(self.index_at(span.start))
        return span._replace(start=self.starts[group[0]], end=self.ends[group[-1]])

    def slots(self) -> list[tuple[Slot, float, float]]:
        """The order as it ran, with each slot's start and end."""
        slots: list[tuple[Slot, float, float]] = []
        for index, slot in enumerate(zip(self.actions, self.starts, self.ends, strict=True)):
            if index in self.paired and slots and isinstance(first := slots[-1][0], Action):
                halves = (slot[0], first) if index in self.swapped else (first, slot[0])
                slots[-1] = (Overlap(*halves), slots[-1][1], slot[2])
            else:
                slots.append(slot)
        return slots


def by_node(lanes: Sequence[Lane]) -> tuple[list[float], list[float]]:
    """Every action's start and end, in the order in which a graph numbers them."""
    starts = list(chain.from_iterable(lane.starts for lane in lanes))
    return starts, list(chain.from_iterable(lane.ends for lane in lanes))


@dataclass(frozen=True, eq=False)
class Timeline:
    """One step of a pipeline. Time 0 is the start of its first action.

    Times are seconds when `in_seconds`, and ticks otherwise. A step still under way has a
    `now`. `notes` are caveats that must be shown with it. `contents` is by stage, where the model
    is known. `wrappers` are what any stage's module was wrapped in, where that is known. If the
    schedule ran several times under one step's number, `passes` is which time, and of how many.
    `job_ranks` are the job's own numbers for the lanes. In an order that deadlocks, nothing runs
    after the time `stuck_at`, and the spans that follow only show the rest of the order.
    """

    name: str
    source: str
    lanes: tuple[Lane, ...]
    stages: int
    microbatches: int
    in_seconds: bool = True
    step: int | None = None
    warmup: bool = False
    now: float | None = None
    notes: tuple[str, ...] = ()
    contents: tuple[StageContents, ...] = ()
    wrappers: frozenset[str] | None = None
    passes: tuple[int, int] | None = None
    edges: Edges | None = None
    job_ranks: tuple[int, ...] = ()
    stuck_at: float | None = None

    @property
    def processes(self) -> int:
        return len(self.lanes)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.processes, self.stages, self.microbatches

    @property
    def number(self) -> int:
        """The step's number, counting from 1 as the screen does."""
        return 1 + (self.step or 0)

    @property
    def virtual_stages(self) -> int:
        """The stages on each rank, even those that a step under way has yet to reach."""
        if self.is_two_way:
            return 1
        return max(-(-self.stages // self.processes), *(len(lane.stages) for lane in self.lanes))

    @cached_property
    def is_two_way(self) -> bool:
        stages = [stage for lane in self.lanes for stage in lane.stages]
        mirrored = ({*lane.stages} <= {r, self.stages - 1 - r} for r, lane in enumerate(self.lanes))
        return self.stages == self.processes and len(set(stages)) < len(stages) and all(mirrored)

    def stages_on(self, rank: int) -> list[int]:
        """A rank's stages in the model's order or, if two-way, the down and then the up."""
        return [rank, self.stages - 1 - rank] if self.is_two_way else self.lanes[rank].stages

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.lanes))

    @cached_property
    def makespan(self) -> float:
        return max((lane.end for lane in self.lanes), default=0.0)

    @cached_property
    def idle_times(self) -> list[float]:
        return [max(0.0, self.makespan - lane.busy) for lane in self.lanes]

    @cached_property
    def extent(self) -> float:
        """The end of everything there is to draw, the optimizer included."""
        ends = [lane.intervals[-1].end for lane in self.lanes if lane.intervals]
        return max(self.makespan, self.now or 0.0, *ends)

    @cached_property
    def has_bytes(self) -> bool:
        """Whether memory is known in bytes, and not only counted in microbatches."""
        return any(lane.held[0] is not None for lane in self.lanes if lane.held)

    @property
    def is_simulated(self) -> bool:
        return self.source in (PREDICTED, ESTIMATED)

    @property
    def worked_until(self) -> float:
        """Up to this time, a rank that runs no action is idle."""
        return self.makespan if self.stuck_at is None else self.stuck_at

    @cached_property
    def ring(self) -> list[tuple[Span, Span]]:
        """In a deadlock: each action that a rank is stuck at, with the action that it needs."""
        waits = [] if self.stuck_at is None else ring_of(self.graph)
        return [(self.span_of(stuck), self.span_of(needed)) for stuck, needed in waits]

    @cached_property
    def is_forward_only(self) -> bool:
        """Whether this is a finished step with no backward, such as an evaluation."""
        has_only_forwards = not any(lane.kinds.strip(FORWARD) for lane in self.lanes)
        return self.now is None and self.size > 0 and has_only_forwards

    @cached_property
    def graph(self) -> Graph:
        lanes = self.lanes
        return Graph([each.actions for each in lanes], self.stages, [each.paired for each in lanes])

    def with_graph(self, graph: Graph) -> "Timeline":
        """This timeline, with the graph of the same order cached to save building it."""
        vars(self)["graph"] = graph
        return self

    def span_of(self, node: int) -> Span:
        rank, index = self.graph.locate(node)
        return self.lanes[rank].span(index)

    def schedule(self) -> Schedule:
        """The order as it ran, which may be cut short. Simulate only `complete_schedule`."""
        order = tuple(tuple(slot for slot, _, _ in lane.slots()) for lane in self.lanes)
        return Schedule(self.name, order)

    def complete_schedule(self) -> Schedule:
        """The order as it ran, refused if the step was cut short."""
        schedule = self.schedule()
        if faults := check(schedule):
            raise InputError(f"This step is not a whole schedule: {faults[0].message}.")
        return schedule

    def format_time(self, value: float) -> str:
        """A moment. In ticks, that is a bare number, as on the axis."""
        return text.seconds(value) if self.in_seconds else text.number(value)

    def format_length(self, value: float) -> str:
        return text.length_of_time(value, self.in_seconds)
