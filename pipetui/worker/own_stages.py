"""Stages for pipetui's own loop. They run F, B, I and W, and leave the hand-offs to the loop."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from pipetui.recording import torch_private
from pipetui.worker.deferral import Deferral

Loss = Callable[[Tensor], Tensor]


class OwnStage:
    """A module, and what its forwards leave for their backwards. It splits those as torch does."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self._forwarded: dict[int, tuple[Tensor, Tensor]] = {}
        self._weight_halves: dict[int, Callable[[], object]] = {}

    def forward(self, microbatch: int, inputs: Tensor, loss: Loss | None = None) -> Tensor:
        """Returns the output, or on the last stage its loss. The first stage takes tokens."""
        inputs = inputs.detach().requires_grad_(inputs.is_floating_point())
        output: Tensor = loss(self.module(inputs)) if loss else self.module(inputs)
        self._forwarded[microbatch] = inputs, output
        return output.detach()

    def backward(self, microbatch: int, gradient: Tensor) -> Tensor | None:
        """Returns the input's gradient. Tokens have none."""
        inputs, output = self._forwarded.pop(microbatch)
        torch.autograd.backward(output, gradient)
        return inputs.grad

    def backward_input(self, microbatch: int, gradient: Tensor) -> Tensor | None:
        """As `backward`, but the weights' gradients are left for `backward_weight`."""
        inputs, output = self._forwarded.pop(microbatch)
        if not inputs.requires_grad:
            self._weight_halves[microbatch] = partial(torch.autograd.backward, output, gradient)
            return None
        input_half, weight_half = torch_private.backward_halves()
        weights = list(self.module.parameters())
        (result,), groups = input_half([output], [gradient], [inputs], iter(weights))
        self._weight_halves[microbatch] = partial(weight_half, iter(weights), groups)
        return result  # type: ignore[no-any-return]

    def backward_weight(self, microbatch: int) -> None:
        self._weight_halves.pop(microbatch)()


class DeferringStage(OwnStage):
    """Splits a backward by deferring its linear layers' weight gradients."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        self.deferral = Deferral(module)

    def backward(self, microbatch: int, gradient: Tensor) -> Tensor | None:
        result = self.backward_input(microbatch, gradient)
        self.backward_weight(microbatch)
        return result

    def backward_input(self, microbatch: int, gradient: Tensor) -> Tensor | None:
        result = super().backward(microbatch, gradient)
        self._weight_halves[microbatch] = self.deferral.take()
        return result
