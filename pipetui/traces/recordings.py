"""Reading a recording's files side by side, so that a long one is never in memory all at once."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path

from pipetui.base.errors import InputError
from pipetui.base.text import counted, numbered
from pipetui.events.records import Closed, Header, Record
from pipetui.timeline.model import Timeline
from pipetui.traces.assembly import Assembler, Step
from pipetui.traces.clocks import Clocks
from pipetui.traces.job_steps import JobSteps
from pipetui.traces.loaded import RECORDING, LoadedJob, Pipeline, Progress
from pipetui.traces.parallelism import Parallelism, peers_by_lead, peers_by_rank
from pipetui.traces.rank_file import NotYetError, RankFile
from pipetui.traces.rank_status import rank_statuses

_MAX_LEAD_STEPS = 3


@dataclass(eq=False)
class _Group:
    """The files of one pipeline, by rank within it, and the steps read from them.

    The `waiting` steps wait for the other pipelines to get as far. The `broken` ones lack an
    action. `reached` is the number of the latest step that ended. The first pipeline of a replica
    has the others as its `peers`.
    """

    ranks: tuple[int, ...]
    wanted: int | None
    files: dict[int, RankFile] = field(default_factory=dict)
    assembler: Assembler = field(default_factory=lambda: Assembler(Clocks()))
    waiting: deque[Step] = field(default_factory=deque)
    reached: int = -1
    broken: list[Timeline] = field(default_factory=list)
    broken_count: int = 0
    under_way: Timeline | None = None
    has_news: bool = False
    peers: list["_Group"] = field(default_factory=list)

    @property
    def replica(self) -> int | None:
        return self.assembler.headers[0].replica

    @property
    def missing(self) -> list[int]:
        return [number for rank, number in enumerate(self.ranks) if rank not in self.files]

    @property
    def bytes_read(self) -> int:
        return sum(file.position for file in self.files.values())

    @property
    def steps_begun(self) -> int:
        return min(file.steps_begun for file in self.files.values())

    def read(self) -> bool:
        """Reads a little of the files that are furthest behind. Returns whether there was any."""
        begun = self.steps_begun
        for lead in range(_MAX_LEAD_STEPS + 1):
            files = [(r, f) for r, f in self.files.items() if f.steps_begun == begun + lead]
            were_read = [file.read(partial(self._take, r)) for r, file in files if file.has_more]
            if any(were_read):
                self.has_news = True
                return True
        return False

    def _take(self, rank: int, records: Iterator[Record]) -> None:
        for step in self.assembler.feed(rank, records):
            self.reached = step.figures.step
            if step.timeline.now is None:
                self.waiting.append(step)
            else:
                wanted = (each for each in self.broken if each.number == self.wanted)
                self.broken = [*wanted, step.timeline]
                self.broken_count += 1

    def snapshot(self, kept: Pipeline) -> Pipeline:
        if self.has_news and self.assembler.builds_steps:
            self.under_way, self.has_news = self.assembler.under_way(), False
        begun = self.steps_begun + _MAX_LEAD_STEPS
        ahead = {rank for rank, file in self.files.items() if file.steps_begun > begun}
        ended_broken = next((each for each in self.broken if each.step == self.reached), None)
        return replace(
            kept,
            steps=(*kept.steps, *(step.timeline for step in self.waiting)),
            step_count=kept.step_count + len(self.waiting),
            unfinished=self.under_way or ended_broken,
            figures=(*kept.figures, *(step.figures for step in self.waiting)),
            statuses=rank_statuses(self.assembler, ahead),
            last_written=max(
                file.status.st_mtime for each in (self, *self.peers) for file in each.files.values()
            ),
            peers=tuple(peer.snapshot(Pipeline(peer.ranks, (), 0)) for peer in self.peers),
            broken=tuple(self.broken),
            sums_losses=any(header.sums_losses for header in self.assembler.headers.values()),
        )


class RecordingReader:
    """Reads a recording: each `read` takes what is new, and starts over for a new run."""

    def __init__(self, wanted: int | None = None) -> None:
        self._wanted = wanted
        self._start_over()

    def _start_over(self) -> None:
        self._files: dict[Path, RankFile] = {}
        self._headless: list[RankFile] = []
        self._groups: dict[tuple[int, ...], _Group] = {}
        self._complete: list[_Group] = []
        self._leads: list[_Group] = []
        self._steps = JobSteps(self._wanted)

    def read(self, paths: Sequence[Path], progress: Progress | None = None) -> LoadedJob:
        if self._files.keys() - set(paths) or any(f.was_replaced() for f in self._files.values()):
            self._start_over()
        for path in paths:
            if path not in self._files:
                self._files[path] = RankFile(path)
                self._headless.append(self._files[path])
        for file in list(self._headless):
            while file in self._headless and file.read(partial(self._take_header, file), most=1):
                pass
        groups = [self._groups[ranks] for ranks in sorted(self._groups)]
        complete = [group for group in groups if not group.missing]
        missing = [number for group in groups for number in group.missing]
        if not complete:
            raise NotYetError(
                f"The recording has no file for {numbered('rank', missing)}. Each rank writes its "
                "own: copy them all into one folder."
                if missing
                else f"{paths[0]} holds no whole record yet."
            )
        # A new replica's steps must join the steps already read.
        if len(complete) > len(self._complete) > 0:
            self._start_over()
            return self.read(paths, progress)
        if not self._complete:
            self._take_pipelines(complete)
        self._read_steps(progress)
        notes = [*self._notes(), *(f"{f.path.name} holds no whole record." for f in self._headless)]
        if missing:
            notes.append(f"Pipelines that lack a file are left out: {numbered('rank', missing)}.")
        pipelines = tuple(lead.snapshot(self._steps.pipeline(lead.ranks)) for lead in self._leads)
        parallelism = Parallelism.of(self._leads[0].assembler.headers.values())
        return LoadedJob(RECORDING, pipelines, tuple(notes), self._steps.analysis, parallelism)

    def _take_pipelines(self, complete: list[_Group]) -> None:
        peers = peers_by_lead({group.ranks: group.replica for group in complete})
        self._complete, self._leads = complete, [self._groups[ranks] for ranks in peers]
        self._steps.peers = peers_by_rank(peers)
        for lead in self._leads:
            lead.peers = [self._groups[ranks] for ranks in peers[lead.ranks]]
            for peer in lead.peers:
                peer.assembler.builds_steps = False

    def _read_steps(self, progress: Progress | None) -> None:
        total = sum(f.status.st_size for group in self._complete for f in group.files.values())
        done = sum(group.bytes_read for group in self._complete)

        def read(group: _Group) -> bool:
            nonlocal done
            before, has_read = group.bytes_read, group.read()
            done += group.bytes_read - before
            if progress:
                progress(min(total, done), total)
            return has_read

        reading = list(self._leads)
        while reading:
            if not read(group := min(reading, key=attrgetter("reached"))):
                reading.remove(group)
            self._join_replicas(reading)
        for peer in (peer for lead in self._leads for peer in lead.peers):
            while read(peer):
                pass

    def _join_replicas(self, reading: list[_Group]) -> None:
        """Hands on each step that every pipeline has passed, or is not about to."""
        while numbers := [each.waiting[0].figures.step for each in self._leads if each.waiting]:
            number, furthest = min(numbers), max(group.reached for group in self._leads)
            for group in self._leads:
                if group.reached < number and not group.waiting:
                    is_open = len(group.assembler.closed) < len(group.ranks)
                    if (is_open and furthest <= number + _MAX_LEAD_STEPS) or group in reading:
                        return
            steps = {
                group.ranks: group.waiting.popleft()
                for group in self._leads
                if group.waiting and group.waiting[0].figures.step == number
            }
            timelines = {ranks: step.timeline for ranks, step in steps.items()}
            self._steps.add(timelines, {ranks: step.figures for ranks, step in steps.items()})

    def _notes(self) -> Iterator[str]:
        for group in self._complete:
            for file in group.files.values():
                if file.is_cut_off:
                    line = file.line + 1
                    yield f"{file.path.name} is cut off in line {line}, and is read up to there."
            if count := group.broken_count:
                left_out = f"{counted(count, 'such step is', 'such steps are')} not counted."
                yield f"{group.broken[-1].notes[0]} {left_out}"

    def _take_header(self, file: RankFile, records: Iterator[Record]) -> None:
        if (header := next(records, None)) is None:
            return
        if isinstance(header, Closed) and header.error:
            raise InputError(f"the rank failed before it began: {header.error[:300]}")
        if not isinstance(header, Header):
            raise InputError("a recording starts with a header")
        Assembler().feed(header.rank, [header])  # checks the sizes before they are used
        ranks = tuple(header.group or range(header.processes))
        if len(set(ranks)) != header.processes or len(ranks) != header.processes:
            raise InputError("the header's group does not list one rank for each process")
        group = self._groups.get(ranks) or _Group(ranks, self._wanted)
        if other := group.files.get(header.rank):
            raise InputError(
                f"rank {ranks[header.rank]} is in {other.path} too: open one run at a time"
            )
        try:
            group.assembler.feed(header.rank, [header])
        except InputError as error:
            # A job that starts again in the same folder replaces its files one by one.
            raise NotYetError(str(error)) from None
        group.files[header.rank], self._groups[ranks] = file, group
        self._headless.remove(file)
