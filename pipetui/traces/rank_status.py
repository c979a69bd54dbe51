"""Where each rank of an unfinished job is, and whom it waits for."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from pipetui.schedules.actions import KINDS, Action
from pipetui.text import numbered, printable
from pipetui.traces.assembly import Assembler, Position


class State(StrEnum):
    STARTING = "starting"
    COMPUTING = "computing"
    WAITING = "waiting"
    BETWEEN_ACTIONS = "between actions"
    BETWEEN_STEPS = "between steps"
    AHEAD = "ahead"
    FAILED = "failed"
    FINISHED = "finished"


class RankStatus(NamedTuple):
    """`action` is the one that the rank is in, or else the one that it runs next.

    `step` counts from 1, as the screen does.
    """

    rank: int
    host: str
    state: State
    step: int | None
    action: Action | None
    waits_for: int | None
    description: str

    def report(self) -> dict[str, Any]:
        action = str(self.action) if self.action else None
        return {**self._asdict(), "state": self.state.value, "action": action}


def rank_statuses(assembler: Assembler, ahead: Collection[int] = ()) -> tuple[RankStatus, ...]:
    """`ahead` are the ranks whose files go on well past where another rank's file ends."""
    positions = {rank: assembler.position(rank) for rank in sorted(assembler.headers)}
    # Before the first action, torch has the ranks agree on shapes, and no record shows who is late.
    is_starting = not any(each.step or each.done or each.inside for each in positions.values())
    statuses = []
    for rank, position in positions.items():
        header, closed = assembler.headers[rank], assembler.closed.get(rank)
        action, inside, place = position.action, position.inside, _place(position)
        step = None if position.step is None else position.step + 1
        waits_for, owed = None, None
        is_next = action and not (inside or is_starting)
        supplier = assembler.supplier(rank, action) if action and is_next else None
        if (
            supplier
            and rank not in ahead
            and _is_owed(supplier[1], positions[supplier[0]], position)
        ):
            waits_for, owed = supplier
        if rank in ahead:
            state, action, words = State.AHEAD, None, f"has recorded past step {step}"
        elif closed and (closed.error or position.in_step):
            cause = printable(closed.error).replace("\n", " ")[:200] or "it left the recorder"
            waiting = f", waiting for rank {waits_for}" if owed else ""
            state = State.FAILED
            words = f"failed {place}{waiting}: {cause.rstrip('.')}"
        elif closed:
            state, words = State.FINISHED, f"finished {place}"
        elif not position.in_step:
            state = State.BETWEEN_STEPS
            words = f"is outside the schedule, {place}"
        elif is_starting:
            state, words = State.STARTING, "is in step 1, before its first action"
        elif action and inside:
            state = State.COMPUTING
            words = f"is {place}, the {KINDS[action.kind].name} of microbatch {action.microbatch}"
        elif action and owed:
            state = State.WAITING
            tensor = "gradient" if owed.stage > action.stage else "activations"
            words = (
                f"waits for rank {waits_for}: {action} of step {step} needs microbatch "
                f"{action.microbatch}'s {tensor} from stage {owed.stage}"
            )
        else:
            state = State.BETWEEN_ACTIONS
            words = f"is {place}, in a hand-off or a collective"
        host = printable(header.host).replace("\n", " ")[:64]
        statuses.append(RankStatus(rank, host, state, step, action, waits_for, words))
    return tuple(statuses)


def _place(position: Position) -> str:
    if position.step is None:
        return "before its first step"
    if not position.in_step:
        return f"after step {position.step + 1}"
    if position.action is None:
        return f"after its latest action of step {position.step + 1}"
    return f"{'in' if position.inside else 'before'} {position.action} of step {position.step + 1}"


def _is_owed(action: Action, theirs: Position, ours: Position) -> bool:
    """Whether the other rank has yet to run this action in our step."""
    step = ours.step or 0
    if theirs.step is None or theirs.step < step:
        return True
    return theirs.step == step and action not in theirs.done


def verdict(statuses: Sequence[RankStatus]) -> str:
    """Who holds up the others, or nothing when the statuses do not show it."""
    # A rank that failed while it waited, as by a timeout, is not the cause.
    if failed := [s.rank for s in statuses if s.state is State.FAILED and s.waits_for is None]:
        return f"{_ranks(failed)} failed."
    if any(status.state is State.STARTING for status in statuses):
        if outside := [status.rank for status in statuses if status.state is State.BETWEEN_STEPS]:
            return f"{_ranks(outside)} {'have' if outside[1:] else 'has'} not entered the schedule."
        return "The ranks have not begun their first action, and the records do not show why."
    if any(status.state is State.AHEAD for status in statuses):
        behind = [status.rank for status in statuses if status.state is not State.AHEAD]
        return f"{_ranks(behind)} stopped recording before the rest."
    waits = {s.rank: s.waits_for for s in statuses if s.waits_for is not None}
    computing = [status.rank for status in statuses if status.state is State.COMPUTING]
    if culprits := sorted(set(waits.values()) - set(waits)) or computing:
        return f"{_ranks(culprits)} {'holds' if len(culprits) == 1 else 'hold'} up the pipeline."
    return f"{_ranks(sorted(waits))} wait for each other: a deadlock." if waits else ""


def _ranks(ranks: Sequence[int]) -> str:
    return numbered("Rank", ranks)
