"""What each action and hand-off takes."""

from dataclasses import dataclass, replace

from pipetui.errors import SettingError
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT
from pipetui.text import counted

Cost = float | tuple[float, ...]


@dataclass(frozen=True)
class Costs:
    """One number is a rank's whole share; a tuple gives each stage's own cost.

    `latency` delays a hand-off and occupies no rank; `overhead` occupies the sender.
    """

    forward: Cost = 1.0
    backward_input: Cost = 1.0
    backward_weight: Cost = 1.0
    backward: Cost | None = None
    latency: float = 0.0
    overhead: float = 0.0
    in_seconds: bool = False

    def by_stage(self, processes: int, stages: int) -> dict[str, list[float]]:
        """For each kind of action, its cost on each stage."""

        def spread(name: str, cost: Cost) -> list[float]:
            if not isinstance(cost, tuple):
                return [cost * processes / stages] * stages
            if len(cost) != stages:
                message = (
                    f"{name} lists {counted(len(cost), 'cost')} for {counted(stages, 'stage')}."
                )
                raise SettingError(name, message)
            return list(cost)

        inputs = spread("backward_input", self.backward_input)
        weights = spread("backward_weight", self.backward_weight)
        whole = (
            [first + second for first, second in zip(inputs, weights, strict=True)]
            if self.backward is None
            else spread("backward", self.backward)
        )
        return {
            FORWARD: spread("forward", self.forward),
            INPUT: inputs,
            WEIGHT: weights,
            BACKWARD: whole,
        }

    def evened(self, processes: int) -> "Costs":
        """The same work spread evenly over the ranks, which then fits any number of stages."""

        def even(cost: Cost) -> float:
            return sum(cost) / processes if isinstance(cost, tuple) else cost

        return replace(
            self,
            forward=even(self.forward),
            backward_input=even(self.backward_input),
            backward_weight=even(self.backward_weight),
            backward=None if self.backward is None else even(self.backward),
        )
