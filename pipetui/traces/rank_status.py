"""Where each rank of an unfinished job is, and whom it waits for."""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from pipetui.base.text import printable
from pipetui.schedules.actions import KINDS, Action
from pipetui.traces.assembly import Assembler, Position


class State(StrEnum):
    STARTING = "starting"
    COMPUTING = "computing"
    WAITING = "waiting"
    WAITING_FOR_TWIN = "waiting for twin"
    BETWEEN_ACTIONS = "between actions"
    BETWEEN_STEPS = "between steps"
    AHEAD = "ahead"
    FAILED = "failed"
    FINISHED = "finished"


class RankStatus(NamedTuple):
    """What one rank of a pipeline is doing.

    `action` is the one that the rank is in, or else the one that it runs next. `step` counts from
    1, as the screen does. `waits_for` is a rank of its pipeline, and `waits_for_twin` a rank of the
    job. Twins hold the same stages in different pipelines, and the one with less `progress` is
    behind.
    """

    rank: int
    host: str
    state: State
    step: int | None
    action: Action | None
    waits_for: int | None
    description: str
    progress: tuple[int, int, bool]
    is_where_replicas_meet: bool
    waits_for_twin: int | None = None

    @property
    def is_waiting(self) -> bool:
        return self.waits_for is not None or self.waits_for_twin is not None

    def report(self) -> dict[str, Any]:
        return {
            "rank": self.rank,
            "host": self.host,
            "state": self.state.value,
            "step": self.step,
            "action": str(self.action) if self.action else None,
            "waits_for": self.waits_for,
            "waits_for_twin": self.waits_for_twin,
            "description": self.description,
        }


def rank_statuses(assembler: Assembler, ahead: Collection[int] = ()) -> tuple[RankStatus, ...]:
    """The status of each rank of a pipeline.

    `ahead` are the ranks whose files go on well past where another rank's file ends.
    """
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
        elif header.waits_for_sends and (taker := _late_taker(assembler, rank, positions)):
            state, (waits_for, taking) = State.WAITING, taker
            words = f"waits for rank {waits_for} to take the input of {taking} of step {step}"
        else:
            state = State.BETWEEN_ACTIONS
            words = f"is {place}, in a hand-off or a collective"
        host = printable(header.host).replace("\n", " ")[:64]
        where = _progress(position), _is_where_replicas_meet(position, assembler.planned(rank))
        statuses.append(RankStatus(rank, host, state, step, action, waits_for, words, *where))
    return tuple(statuses)


def _late_taker(
    assembler: Assembler, rank: int, positions: Mapping[int, Position]
) -> tuple[int, Action] | None:
    """The rank that has yet to come to the action that takes this rank's latest result."""
    if (receiver := assembler.receiver(rank)) is None:
        return None
    taker, action = receiver
    theirs, ours = positions[taker], positions[rank]
    is_there = (theirs.step, theirs.action) == (ours.step, action)
    return receiver if _is_owed(action, theirs, ours) and not is_there else None


def _progress(position: Position) -> tuple[int, int, bool]:
    """A rank's step, its count of finished actions, and whether it has begun the next."""
    if position.step is None:
        return 0, -1, False
    if not position.in_step:
        return position.step + 1, -1, False
    return position.step, len(position.done), position.inside


def _is_where_replicas_meet(position: Position, order: Sequence[Action]) -> bool:
    """Whether the rank may be in a collective with its replicas.

    Replicas gather weights in a stage's first action, and reduce gradients in its last or later.
    """
    if not (position.action and position.inside):
        return True
    of_stage = [action for action in order if action.stage == position.action.stage]
    return position.action in (*of_stage[:1], *of_stage[-1:])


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
