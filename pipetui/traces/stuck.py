"""Which ranks hold up a job that has stopped, judged over all of its replicas."""

import re
from collections.abc import Collection, Sequence

from msgspec import Struct

from pipetui.base.text import capitalized, numbered
from pipetui.events.records import Count
from pipetui.schedules.actions import FORWARD
from pipetui.traces.findings.digest import Ranks
from pipetui.traces.rank_status import RankStatus, State

# How gloo and NCCL end a collective whose other side never comes.
_GAVE_UP_WAITING = re.compile(r"timed? ?out|connection (closed|reset)", re.IGNORECASE)
_AT_WORK = (State.COMPUTING, State.BETWEEN_ACTIONS, State.BETWEEN_STEPS)

Statuses = tuple[RankStatus, ...]


class StuckVerdict(Struct, frozen=True, order=True):
    """Who holds up a stopped job. `ranks` has the job's own numbers, if the records show any."""

    ranks: tuple[Count, ...] = ()
    words: str = ""


def with_twin_waits(
    own: Statuses, others: dict[Ranks, Statuses], peers: Collection[Ranks]
) -> Statuses:
    """The statuses, with each rank whose twin is behind marked as waiting for that twin.

    A rank that waits in a collective only looks busy. `peers` are the pipelines of its own replica.
    """
    statuses, peer_ranks = [], {rank for ranks in peers for rank in ranks}
    for status in own:
        twins = (
            (theirs[status.rank], ranks[status.rank])
            for ranks, theirs in others.items()
            if len(theirs) == len(own)
        )
        behind = [(twin.progress, rank) for twin, rank in twins if _may_wait_for(status, twin)]
        statuses.append(_waiting(status, min(behind)[1], peer_ranks) if behind else status)
    return tuple(statuses)


def _may_wait_for(status: RankStatus, twin: RankStatus) -> bool:
    has_given_up = status.state is State.FAILED and _GAVE_UP_WAITING.search(status.description)
    if status.waits_for is not None or not (status.state in _AT_WORK or has_given_up):
        return False
    if twin.state in (State.FINISHED, State.AHEAD) or twin.progress >= status.progress:
        return False
    # Tensor-parallel peers meet in every action, and so are never further apart than one.
    return status.is_where_replicas_meet or (twin.step, twin.action) == (status.step, status.action)


def _waiting(status: RankStatus, twin: int, peers: Collection[int]) -> RankStatus:
    state = State.FAILED if status.state is State.FAILED else State.WAITING_FOR_TWIN
    verb = "waited" if state is State.FAILED else "waits"
    whom = "peer" if twin in peers else "twin"
    words = f"{verb} for its {whom}, job rank {twin}, and {status.description}"
    return status._replace(state=state, waits_for_twin=twin, description=words)


def judge_alone(ranks: Ranks, statuses: Statuses, *, has_ddp: bool) -> StuckVerdict:
    """The verdict on a job's only recorded pipeline. Under DDP, replicas' files may be missing."""
    verdict = judge({ranks: statuses})
    blamed = [status for status in statuses if ranks[status.rank] in verdict.ranks]
    if has_ddp and blamed and all(map(_is_reducing, blamed)):
        who = capitalized(numbered("rank", [status.rank for status in blamed]))
        return StuckVerdict((), f"{who} may be waiting for a replica whose records are not here.")
    return verdict


def _is_reducing(status: RankStatus) -> bool:
    is_backward = status.action is not None and status.action.kind != FORWARD
    return status.state is State.COMPUTING and is_backward and status.is_where_replicas_meet


def judge(pipelines: dict[Ranks, Statuses], *, has_replicas: bool = False) -> StuckVerdict:
    """The verdict on the stopped pipelines. Without replicas, ranks are numbered as lanes are."""

    def named(
        statuses: Sequence[tuple[Ranks, RankStatus]], verb: str, plural: str = ""
    ) -> StuckVerdict:
        ranks = tuple(sorted(own[status.rank] for own, status in statuses))
        shown = ranks if has_replicas else [status.rank for _, status in statuses]
        who = capitalized(numbered("job rank" if has_replicas else "rank", shown))
        return StuckVerdict(ranks, f"{who} {plural if plural and len(ranks) > 1 else verb}.")

    every = [(ranks, status) for ranks, statuses in pipelines.items() for status in statuses]

    def having(*states: State) -> list[tuple[Ranks, RankStatus]]:
        return [each for each in every if each[1].state in states and not each[1].is_waiting]

    # A rank that failed while it waited, as by a timeout, is not the cause.
    if failed := having(State.FAILED):
        return named(failed, "failed")
    if starting := {ranks for ranks, _ in having(State.STARTING)}:
        if outside := having(State.BETWEEN_STEPS):
            return named(outside, "has not entered the schedule", "have not entered the schedule")
        if len(starting) == len(pipelines) or not having(*_AT_WORK):
            words = "The ranks have not begun their first action, and the records do not show why."
            return StuckVerdict((), words)
    if cut_short := {ranks for ranks, _ in having(State.AHEAD)}:
        behind = [(r, s) for r, s in every if r in cut_short and s.state is not State.AHEAD]
        return named(behind, "stopped recording before the rest")
    awaited = {ranks[s.waits_for] for ranks, s in every if s.waits_for is not None}
    awaited |= {s.waits_for_twin for _, s in every if s.waits_for_twin is not None}
    holding = [(r, s) for r, s in every if r[s.rank] in awaited and not s.is_waiting]
    if holding := holding or having(State.COMPUTING):
        whom = "the others" if has_replicas else "the pipeline"
        return named(holding, f"holds up {whom}", f"hold up {whom}")
    if running := awaited - {ranks[status.rank] for ranks, status in every}:
        return StuckVerdict(
            (), f"It waits for {numbered('job rank', sorted(running))}, still running."
        )
    if waiting := [each for each in every if each[1].is_waiting]:
        return named(waiting, "wait for each other: a deadlock")
    return StuckVerdict()
