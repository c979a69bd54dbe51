"""What runs a rank's stages through a step: torch's schedule, or pipetui's own loop."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from torch import Tensor

from pipetui.events.records import Header
from pipetui.schedules.actions import Action


class StepWork(NamedTuple):
    """A step's batch, and what its microbatches are like."""

    tokens: Tensor
    targets: Tensor
    # Takes a microbatch's output and its targets, in a pipeline.
    loss: Callable[[Tensor, Tensor], Tensor]
    # Each microbatch's, if they differ.
    lengths: list[int] | None
    # How long each action lasts, if the stages are emulated.
    seconds: Mapping[Action, float]


class Runtime(Protocol):
    def header(self) -> Header: ...

    def run(self, work: StepWork, *, observe: bool) -> Tensor | None:
        """Runs forwards and backwards. Returns the mean loss, on a rank that has it."""

    def repeat_memory(self) -> None:
        """Stops counting activations, and reports the latest step's bytes for every later one."""

    def buffer_bytes(self) -> int:
        """What the rank keeps for the hand-offs that it receives."""
