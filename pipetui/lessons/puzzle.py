"""A puzzle: an order to edit until it is as fast as the planner's, within a memory limit."""

from dataclasses import dataclass, replace
from functools import cached_property

from pipetui.base.errors import InputError
from pipetui.base.text import counted, numbered, round_off
from pipetui.editing.editor import Editor, Place
from pipetui.editing.edits import block_name
from pipetui.editing.effects import step_time
from pipetui.lessons.model import Rules
from pipetui.schedules import catalog
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, Action
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import SPLIT, WHOLE, PlanOptions
from pipetui.sources.choose import choose_source
from pipetui.sources.typed import TypedSource
from pipetui.timeline import metrics
from pipetui.timeline.model import Timeline

# A file's name, so that the settings of its run are valid in the history and in a form.
NAME = "my-schedule.csv"
MAX_RANKS, MAX_MICROBATCHES = 4, 8


@dataclass(frozen=True, eq=False)
class Puzzle:
    """Rank r holds stage r. Par is the step time of the planner's order."""

    settings: Settings
    rules: Rules

    def check(self) -> None:
        settings = self.settings
        if settings.processes > MAX_RANKS or settings.microbatches > MAX_MICROBATCHES:
            raise InputError(f"a puzzle has P up to {MAX_RANKS}, and M up to {MAX_MICROBATCHES}.")
        if not choose_source(settings).reads_typed_costs or (settings.virtual_stages or 1) > 1:
            raise InputError("a puzzle has typed costs, and one stage per rank.")
        if start := self.rules.start:
            own_stages = [[rank] for rank in range(settings.processes)]
            if start.stages_on != own_stages or start.microbatches != settings.microbatches:
                raise InputError("start must have the step's P and M, with stage r on rank r.")
            if start.has_pairs or (start.splits_backwards and not self.rules.split_backwards):
                raise InputError("start can have no pairs, and I and W only with split_backwards.")

    def opened(self) -> Editor:
        """With no start given: GPipe if that is over the limit, or else no overlap at all."""
        ranks, count = self.settings.processes, self.settings.microbatches
        if self.rules.start:
            order = self.rules.start.order
        elif self.rules.memory < count:
            order = catalog.build("gpipe", ranks, count).order
        else:
            order = tuple(
                tuple(Action(rank, kind, m) for m in range(count) for kind in (FORWARD, BACKWARD))
                for rank in range(ranks)
            )
        return Editor.of(TypedSource(self.settings), Schedule(NAME, order))

    @cached_property
    def best(self) -> Timeline:
        from pipetui.planner.checking import make_request
        from pipetui.planner.search import Search

        backwards = SPLIT if self.rules.split_backwards else WHOLE
        options = PlanOptions(
            self.rules.memory,
            backwards=backwards,
            time_limit=0,
            virtual_stages=1,
            placement="straight",
        )
        source = TypedSource(self.settings, options)
        search = Search(make_request(source, source.costs()))
        for _ in search.steps():
            pass
        plan = search.plan()
        assert plan is not None
        return plan.timeline

    @property
    def par(self) -> float:
        return round_off(self.best.extent)

    def over_limit(self, timeline: Timeline) -> list[int]:
        """The ranks that hold too much."""
        peaks = metrics.peak_microbatches(timeline)
        return [rank for rank, peak in enumerate(peaks) if peak > self.rules.memory]

    def is_solved(self, timeline: Timeline) -> bool:
        time = step_time(timeline)
        return time is not None and time <= self.par and not self.over_limit(timeline)

    def score(self, timeline: Timeline) -> str:
        """How the order stands against the limit and par, in a few words."""
        if (time := step_time(timeline)) is None:
            return "deadlock"
        if ranks := self.over_limit(timeline):
            return f"{numbered('rank', ranks)} over {counted(self.rules.memory, 'microbatch')}"
        if time <= self.par:
            return f"{timeline.format_length(time)}: {'par' if time == self.par else 'under par'}"
        return f"{timeline.format_length(time)}: {round_off(time - self.par):g} over par"

    def hinted(self, editor: Editor) -> Editor:
        """With the earliest block picked that is not where the planner has it."""
        wrong = []
        for rank, (row, lane) in enumerate(zip(editor.schedule.rows, self.best.lanes, strict=True)):
            pairs = enumerate(zip(row, lane.actions, strict=False))
            if (index := next((i for i, (own, best) in pairs if own != best), None)) is not None:
                wrong.append((lane.starts[index], rank, index))
        if self.is_solved(editor.timeline) or not wrong:
            return editor
        _, rank, index = min(wrong)
        row, wanted = editor.schedule.rows[rank], self.best.lanes[rank].actions[index]
        if wanted in row:
            advice = f"move {block_name(wanted, row)} before {block_name(row[index], row)}"
        else:
            verb = "join" if wanted.kind == BACKWARD else "split"
            wanted = wanted._replace(kind=INPUT if wanted.kind == BACKWARD else BACKWARD)
            advice = f"{verb} backward {wanted.microbatch}"
        place = Place(rank, row.index(wanted))
        return replace(editor, place=place, remark=f"Hint: on rank {rank}, {advice}.")
