"""A terminal workbench for pipeline-parallel schedules."""

import os
from contextlib import AbstractContextManager

__all__ = ["__version__", "record"]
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
