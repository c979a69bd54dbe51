"""The seconds that a unit takes on one GPU."""

import math
from typing import NamedTuple

from pipetui.costs.formats import BF16
from pipetui.costs.gpus.constants import Constants
from pipetui.costs.gpus.links import DIRECT_EFFICIENCY, Links, Transfer
from pipetui.costs.models.mixers import Attention
from pipetui.costs.models.tensors import Module, Product
from pipetui.estimates.setup import Groups
from pipetui.estimates.shares import Keeping, Share

# Flash attention's backward makes the scores again: five products, against the forward's two.
# Dao, FlashAttention-2 (arXiv 2307.08691), section 4.1.
_FLASH_BACKWARD = 2.5
# Adam's step, clipping and zeroing each pass over the gradient.
_GRADIENT_PASSES = 3
# Bytes a second of a host's memory for each GPU's offloaded optimizer. It is assumed.
_HOST_MEMORY_SPEED = 25e9


class ActionTimes(NamedTuple):
    """A unit's F, I and W for one microbatch."""

    forward: float
    backward_input: float
    backward_weight: float


class Overheads(NamedTuple):
    """The parts of a unit's F, I and W together that are not its own compute."""

    recomputation: float
    tensor_parallel: float
    context_parallel: float
    expert_parallel: float
    data_parallel: float
    offloading: float
    host: float


class Timing:
    """The times of one unit on one GPU."""

    def __init__(self, share: Share, constants: Constants) -> None:
        self._share, self._constants = share, constants
        self._setup, self._unit = setup, unit = share.setup, share.unit
        self._links = Links(setup.gpu, setup.degrees, constants)
        self._flops_per_second = setup.gpu.peak * setup.gpu.efficiency
        # An expert sees few tokens, so moving its weights and its gradients counts too.
        expert_speed = setup.gpu.memory_speed * constants.expert_memory_efficiency
        per_expert_byte = share.expert_parameters / expert_speed
        reading = setup.formats.product_weight * per_expert_byte
        self._accumulating = 2 * setup.formats.gradient * per_expert_byte
        self._products = sum(map(self._product_time, unit.tensors.products)) + reading
        self._core_forward, self._core_backward = self._core_times()
        passes = constants.expert_passes if unit.experts else constants.passes
        self._memory = passes * share.saved_bytes / setup.gpu.memory_speed
        self._tensor, self._context = self._tensor_parallel_time(), self._context_parallel_time()
        self._expert_traffic = self._expert_parallel_transfer()

    def actions(self, virtual_stages: int, hidden: float = 0.0) -> tuple[ActionTimes, Overheads]:
        """F, I and W each do the unit's matrix products once. F and I also move and send data.

        `hidden` is the share of the microbatches whose traffic to the experts is overlapped.
        """
        experts = self._expert_time(hidden)
        common = self._products + self._memory + (self._tensor + self._context) + experts
        forward = common + self._core_forward
        recomputing = self._recompute_time(forward)
        inputs = common + self._core_backward + recomputing
        weights = self._products + self._accumulating
        waiting = self._host_wait(busy := forward + inputs + weights)
        forward, inputs, weights = waiting * forward, waiting * inputs, waiting * weights
        before, after = self._sharding_transfers(virtual_stages)
        backward = inputs + weights
        sharding = self._links.exposed(before, forward), self._links.exposed(after, backward)
        offloading = self._offloading_time(forward), self._offloading_time(backward)
        forward += sharding[0] + offloading[0]
        inputs += sharding[1] + offloading[1]
        return ActionTimes(forward, inputs, weights), Overheads(
            recomputation=recomputing,
            tensor_parallel=2 * self._tensor,
            context_parallel=2 * self._context,
            expert_parallel=2 * experts,
            data_parallel=sum(sharding),
            offloading=sum(offloading),
            host=(waiting - 1) * busy,
        )

    def exchange(self) -> Transfer:
        """What the replicas send once a step. Rajbhandari et al., ZeRO (arXiv 1910.02054), 7."""
        setup, share, formats = self._setup, self._share, self._setup.formats
        if not setup.sharding.optimizer_state:
            return self._among(setup.copies, 2 * formats.gradient)
        total = Transfer()
        if setup.keeps_stages_gathered or not setup.sharding.weights:
            total = self._among(setup.shards, formats.gradient + formats.sent_weight)
        # Groups that each shard a whole copy all-reduce their shards.
        counts = share.dense_parameters, share.expert_parameters
        for count, copies, shards in zip(counts, setup.copies, setup.shards, strict=True):
            groups = copies // shards
            size = 2 * formats.gradient * count / shards
            total = total.plus(self._links.ring(size, groups, setup.degrees.per_rank // groups))
        return total

    def stepping_time(self) -> float:
        """Adam's step is bound by memory: it reads and writes its state, and writes the weight."""
        setup, formats = self._setup, self._setup.formats
        parameters = self._share.parameters_kept(setup.sharding.optimizer_state)
        state = 2 * formats.optimizer_state + formats.stored_weight
        if not setup.settings.offload_optimizer:
            return (
                parameters * (state + _GRADIENT_PASSES * formats.gradient) / setup.gpu.memory_speed
            )
        sending = (formats.gradient + formats.weight) / (setup.gpu.host_speed * DIRECT_EFFICIENCY)
        return parameters * (sending + (state + formats.gradient) / _HOST_MEMORY_SPEED)

    def _product_time(self, product: Product) -> float:
        """Two FLOPs for each weight and token."""
        setup, speed = self._setup, self._flops_per_second
        if product.is_quantized and (precision := setup.settings.precision) != BF16:
            efficiency = setup.gpu.efficiency * self._constants.quantized_efficiency
            speed = setup.gpu.peaks[precision] * efficiency
        return 2 * setup.tokens * product.weights / setup.degrees.tensor / speed

    def _core_times(self) -> tuple[float, float]:
        """The forward and the backward of the mixer itself, between its projections."""
        setup = self._setup
        if not (mixer := self._unit.mixer):
            return 0.0, 0.0
        is_fused = not self._share.score_bytes
        flops = mixer.core_flops(setup.settings.sequence_length, is_masked=is_fused)
        time = flops * setup.tokens / setup.degrees.tensor / self._flops_per_second
        if is_fused:
            time /= self._constants.flash_efficiency
            return time, _FLASH_BACKWARD * time
        memory_time = (
            self._constants.score_passes * self._share.score_bytes / setup.gpu.memory_speed
        )
        return time + memory_time, 2 * time + memory_time

    def _recompute_time(self, forward: float) -> float:
        share, products = self._share, self._unit.tensors.products
        if share.keeping is Keeping.INPUT:
            return forward
        if share.keeping is Keeping.OPERATIONS:
            return self._products * (1 - self._setup.trainer.kept_products) + self._memory
        if not share.modules:
            return 0.0
        whole = Module.EXPERTS if self._unit.experts else Module.MLP
        if whole in share.modules and not self._unit.mixer:
            return forward
        time = sum(self._product_time(each) for each in products if share.repeats(each))
        if share.saved_bytes and share.keeping is Keeping.SAVED:
            time += self._memory * (1 - share.kept_bytes / share.saved_bytes)
        return time + (self._core_forward if share.repeats_core else 0.0)

    def _host_wait(self, busy: float) -> float:
        """How many times as long its work takes, as the GPU waits for the host to launch it."""
        if not (self._unit.is_in_layer and busy):
            return 1.0
        constants = self._constants
        launching = constants.launch_time / 2
        if self._unit.experts:
            launching = constants.expert_launch_time - launching
        # The longer of the two, and somewhat more where they are close, as neither is steady.
        return math.hypot(busy, launching) / busy

    def _tensor_parallel_time(self) -> float:
        """An all-reduce is a reduce-scatter and an all-gather.

        Shoeybi et al., Megatron-LM (arXiv 1909.08053), section 3, has one in each half of a layer.
        """
        setup, count = self._setup, self._unit.tensors.all_reduces
        if setup.degrees.tensor == 1 or not count:
            return 0.0
        # What is gathered goes into a product, and is sent in that product's precision.
        gathered = setup.formats.product_input / setup.formats.activation
        rings = 1 + (gathered if self._unit.is_in_layer else 1)
        all_reduces = self._links.ring(setup.hidden_bytes, setup.degrees.tensor).times(
            count * rings
        )
        time = all_reduces.alone
        if setup.overlaps_tensor_parallel:
            time = self._links.exposed(all_reduces, self._products)
        return count * self._constants.latency + time

    def _context_parallel_time(self) -> float:
        """Keys and values go round while attention runs. Liu et al. (arXiv 2310.01889)."""
        setup, degrees, mixer = self._setup, self._setup.degrees, self._unit.mixer
        if degrees.context == 1 or not isinstance(mixer, Attention):
            return 0.0
        width = mixer.key_value_heads * (mixer.head_dim + mixer.value_dim) / degrees.tensor
        size = setup.formats.activation * width * setup.tokens * degrees.context
        ring = self._links.ring(size, degrees.context, degrees.tensor)
        return self._links.exposed(ring, self._core_forward)

    def _expert_parallel_transfer(self) -> Transfer:
        """Tokens go to their experts and come back, as in Megatron's token dispatchers.

        GPUs that share an expert's matrices also gather each other's copies of the tokens, and
        reduce-scatter the results.
        """
        setup, degrees, links = self._setup, self._setup.degrees, self._links
        if not (experts := self._unit.experts):
            return Transfer()
        size, latency = setup.hidden_bytes / degrees.tensor, Transfer(self._constants.latency)
        one_way = Transfer()
        if degrees.expert > 1:
            merges = setup.merges_token_copies
            one_way = links.all_to_all(size, experts.per_token, merges_copies=merges).plus(latency)
        if (slices := degrees.expert_tensor) > 1:
            # These are so large that they keep the links full.
            gathering = links.ring(size * experts.per_token * slices, slices).at_best
            one_way = one_way.plus(Transfer(gathering, gathering)).plus(latency)
        return one_way.times(2)

    def _expert_time(self, hidden: float) -> float:
        """In a pair, a layer's forward and backward together hide both directions' traffic."""
        setup, traffic = self._setup, self._expert_traffic
        if not (hidden and traffic.alone):
            return traffic.alone
        layer = setup.microbatch_flops / len(setup.architecture.layers) / self._flops_per_second
        return hidden * self._links.exposed(traffic, layer / 2) + (1 - hidden) * traffic.alone

    def _sharding_transfers(self, virtual_stages: int) -> tuple[Transfer, Transfer]:
        """What sharded weights add to each microbatch's forward, and to its backward."""
        setup, formats = self._setup, self._setup.formats
        if not setup.sharding.weights:
            return Transfer(), Transfer()
        gathering = self._among(setup.shards, formats.sent_weight)
        if not setup.keeps_stages_gathered:
            return gathering, gathering.plus(self._among(setup.shards, formats.gradient))
        if virtual_stages <= setup.trainer.gathered_stages:
            return Transfer(), Transfer()
        # A stage is gathered again for each group of P forwards, and for each of P backwards.
        again = gathering.times(1 / setup.degrees.pipeline)
        return again, again

    def _among(self, members: Groups, size: float) -> Transfer:
        """Rings of so many bytes a parameter: among GPUs with the dense ones, and with experts."""
        share, degrees, (dense, experts) = self._share, self._setup.degrees, members
        ring = self._links.ring(size * share.dense_parameters, dense, degrees.tensor)
        if not share.expert_parameters:
            return ring
        size *= share.expert_parameters
        return ring.plus(self._links.ring(size, experts, degrees.expert_spread))

    def _offloading_time(self, compute: float) -> float:
        """The copies to the host and back run beside all of a stage's layers."""
        share, setup = self._share, self._setup
        if share.keeping is not Keeping.OFFLOADED:
            return 0.0
        copying = (share.saved_bytes + share.score_bytes) / setup.gpu.host_speed / DIRECT_EFFICIENCY
        layers = setup.settings.layers / setup.degrees.pipeline
        window = compute * max(1, layers / setup.settings.offload_layers)
        return self._links.exposed(Transfer(copying, copying), window)
