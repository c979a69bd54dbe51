"""Linear layers that give their input's gradient at once, and leave their own for later.

torch's own split backward walks the graph once for I and again for each layer's W. Here autograd
never sees the weights, and a hook notes the gradient that each layer's output receives. An autograd
function written in Python would do the same, and cost the default model 3% more.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipetui.recording.memory import ActivationMeter


@dataclass(slots=True)
class _Deferred:
    """What a layer's weight gradient needs.

    `tensors` has the layer's input and then its output's gradient. `counted` keeps both on the
    meter.
    """

    layer: nn.Linear
    tensors: list[Tensor]
    counted: list[object]


class Deferral:
    """Takes over a stage's linear layers, which must have biases and be updated in place."""

    def __init__(self, module: nn.Module) -> None:
        self.meter: ActivationMeter | None = None  # while activations are being counted
        self._ready: list[_Deferred] = []
        for layer in module.modules():
            if isinstance(layer, nn.Linear):
                weights = layer.weight.detach(), layer.bias.detach()
                layer.forward = partial(self._forward, layer, *weights)  # type: ignore[method-assign]

    def take(self) -> Callable[[], None]:
        """The weight half of the backward that has just run."""
        ready, self._ready = self._ready, []
        return partial(_add_weight_gradients, ready)

    def _forward(self, layer: nn.Linear, weight: Tensor, bias: Tensor, inputs: Tensor) -> Tensor:
        outputs = functional.linear(inputs, weight, bias)
        if node := outputs.grad_fn:
            deferred = _Deferred(layer, [], [])
            self._keep(deferred, inputs.detach())
            node.register_prehook(partial(self._on_output_gradient, deferred))
        return outputs

    def _on_output_gradient(self, deferred: _Deferred, gradients: tuple[Tensor]) -> None:
        self._keep(deferred, *gradients)
        self._ready.append(deferred)

    def _keep(self, deferred: _Deferred, tensor: Tensor) -> None:
        deferred.tensors.append(tensor)
        if self.meter:
            deferred.counted.append(self.meter.hold(tensor))


@torch.no_grad()
def _add_weight_gradients(ready: list[_Deferred]) -> None:
    # The newest first, as their tensors are the likeliest to be in the cache.
    for deferred in reversed(ready):
        weight, bias = deferred.layer.weight, deferred.layer.bias
        inputs, gradient = (tensor.flatten(0, -2) for tensor in deferred.tensors)
        if weight.grad is None or bias.grad is None:
            weight.grad, bias.grad = gradient.T @ inputs, gradient.sum(0)
        else:
            weight.grad.addmm_(gradient.T, inputs)
            bias.grad.add_(gradient.sum(0))
        # The graph, which refers to this object, may outlive the backward.
        deferred.tensors, deferred.counted = [], []
