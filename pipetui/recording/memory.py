"""Counting the activation bytes that autograd really holds."""

from collections.abc import Iterable

import torch


class _Saved:
    """Stands in for a saved tensor, and tells the meter when autograd lets go of it."""

    __slots__ = ("address", "meter", "tensor")

    def __init__(self, tensor: torch.Tensor, meter: "ActivationMeter", address: int) -> None:
        self.tensor, self.meter, self.address = tensor, meter, address

    def __del__(self) -> None:
        self.meter.release(self.address)


class ActivationMeter:
    """Each storage counts once, however many tensors view it. Parameters do not count."""

    def __init__(self, parameters: Iterable[torch.Tensor]) -> None:
        self.held = 0
        self._parameters = {parameter.untyped_storage().data_ptr() for parameter in parameters}
        self._users_and_size: dict[int, list[int]] = {}

    def counting(self) -> torch.autograd.graph.saved_tensors_hooks:
        """A context in which whatever autograd saves is counted."""
        return torch.autograd.graph.saved_tensors_hooks(self.hold, _unpack)

    def release(self, address: int) -> None:
        entry = self._users_and_size[address]
        entry[0] -= 1
        if not entry[0]:
            self.held -= entry[1]
            del self._users_and_size[address]

    def hold(self, tensor: torch.Tensor) -> object:
        """Counts the tensor for as long as the result is kept."""
        storage = tensor.untyped_storage()
        address = storage.data_ptr()
        if address in self._parameters:
            return tensor
        if entry := self._users_and_size.get(address):
            entry[0] += 1
        else:
            size = storage.nbytes()
            self._users_and_size[address] = [1, size]
            self.held += size
        # Detached, or an output saved by its own node would keep that node alive for good.
        return _Saved(tensor.detach(), self, address)


def _unpack(packed: _Saved | torch.Tensor) -> torch.Tensor:
    return packed.tensor if isinstance(packed, _Saved) else packed
