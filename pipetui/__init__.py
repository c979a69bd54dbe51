"""A terminal workbench for pipeline-parallel schedules."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager

__all__ = ["__version__", "order_microbatches", "record"]
__version__ = "0.1.0"


def record(
    schedule: object, path: str | os.PathLike[str], *, memory: bool = False
) -> AbstractContextManager[None]:
    """Record each step of a torch pipeline schedule inside a `with` block, on every rank.

        with pipetui.record(schedule, "runs/today"):
            for inputs, targets in batches:
                schedule.step(inputs, target=targets)

    `pipetui open runs/today` then shows it. Each rank writes one file into the folder `path`.
    If that fails there is one warning, and training goes on. `memory` also counts the bytes of
    activations held, which slows a step by a few percent.
    """
    from pipetui.recording.torch_hooks import recording  # it imports torch

    return recording(schedule, path, memory=memory)


def order_microbatches(
    costs: Iterable[float],
    processes: int,
    schedule: str = "1f1b",
    virtual_stages: int | None = None,
) -> list[int]:
    """The order in which to run a step's microbatches, as indexes into `costs`.

        order = pipetui.order_microbatches([len(batch) for batch in batches], processes=4)
        batches = [batches[index] for index in order]

    Only the costs' proportions matter. The same arguments always give the same order, so every rank
    can ask for itself. Raises ValueError for a cost below 0, or a shape that the schedule lacks.
    """
    from pipetui.planner.orders import microbatches  # the recorder has no need of it

    return microbatches.order_microbatches(costs, processes, schedule, virtual_stages)
