"""What falls to one GPU of one unit of a model: its parameters, its tokens, and what it saves."""

from enum import Enum, auto

from pipetui.costs.models.architecture import ModelUnit
from pipetui.costs.models.mixers import Attention
from pipetui.costs.models.tensors import Module, Product, Saved, Spread
from pipetui.costs.transformer import FULL, SELECTIVE
from pipetui.estimates.setup import Setup


class Keeping(Enum):
    """What a unit keeps from its forward for its backward."""

    # All that it saves, but for the modules that are recomputed.
    SAVED = auto()
    # Its layer's input, attention's output and some of its products' outputs.
    OPERATIONS = auto()
    INPUT = auto()
    # All that it saves, in the host's memory.
    OFFLOADED = auto()


def keeping_of(setup: Setup, unit: ModelUnit, *, is_leading: bool) -> Keeping:
    """A stage's first layers are `leading`, where only so many are recomputed or offloaded."""
    settings = setup.settings
    if not unit.is_in_layer:
        return Keeping.SAVED
    if settings.offload_layers and is_leading:
        return Keeping.OFFLOADED
    if settings.recompute == FULL and (is_leading or not settings.recompute_layers):
        return Keeping.INPUT
    if settings.recompute == SELECTIVE and not setup.recomputed_modules:
        return Keeping.OPERATIONS
    return Keeping.SAVED


class Share:
    """One unit on one GPU. Its sizes are for one microbatch."""

    def __init__(self, setup: Setup, unit: ModelUnit, keeping: Keeping) -> None:
        self.setup, self.unit, self.keeping = setup, unit, keeping
        self.dense_parameters, self.expert_parameters = setup.parameters_of(unit)
        self.modules = frozenset(setup.recomputed_modules if unit.is_in_layer else ())
        self.score_bytes = self._score_bytes()
        # Korthikanti et al. (arXiv 2205.05198), equations 2 and 4, without attention's scores.
        self.saved_bytes = sum(map(self._bytes_of, unit.tensors.saved))

    @property
    def parameters(self) -> float:
        return self.dense_parameters + self.expert_parameters

    def parameters_kept(self, is_sharded: bool) -> float:
        """Those for which this GPU keeps a part that the replicas may shard."""
        dense_shards, expert_shards = self.setup.shards if is_sharded else (1, 1)
        return self.dense_parameters / dense_shards + self.expert_parameters / expert_shards

    def repeats(self, part: Saved | Product) -> bool:
        """Whether a module that is recomputed makes this again."""
        return not self.modules.isdisjoint(part.modules)

    @property
    def repeats_core(self) -> bool:
        return self.keeping is Keeping.INPUT or Module.CORE_ATTENTION in self.modules

    @property
    def kept_bytes(self) -> float:
        """What stays on the GPU between the forward and the backward, but for scores."""
        setup, unit = self.setup, self.unit
        if self.keeping is Keeping.SAVED:
            return sum(
                self._bytes_of(each) for each in unit.tensors.saved if not self.repeats(each)
            )
        if self.keeping is Keeping.OFFLOADED:
            return 0.0
        layer_input = setup.hidden_bytes / setup.sequence_shards if unit.opens_layer else 0.0
        if self.keeping is Keeping.INPUT:
            return layer_input
        outputs = sum(each.repeats * each.outputs for each in unit.tensors.products)
        numbers = setup.trainer.kept_products * outputs
        if mixer := unit.mixer:
            numbers += mixer.heads * mixer.value_dim
        return (
            layer_input + setup.formats.activation * setup.tokens * numbers / setup.degrees.tensor
        )

    def numbers_in(self, saved: Saved) -> float:
        setup = self.setup
        numbers = setup.tokens * saved.per_token
        if saved.spread is Spread.REPLICATED:
            return numbers / setup.sequence_shards
        copies = setup.degrees.expert_tensor if saved.spread is Spread.DISPATCHED else 1
        return numbers * copies / setup.degrees.tensor

    def _bytes_of(self, saved: Saved) -> float:
        size: float = getattr(self.setup.formats, saved.format)
        return size * self.numbers_in(saved)

    def _score_bytes(self) -> float:
        """The softmax's output, and with dropout its mask and its output too.

        This is the term 5as²b / t of the same equations.
        """
        setup, mixer = self.setup, self.unit.mixer
        if setup.settings.flash_attention or not isinstance(mixer, Attention):
            return 0.0
        size = setup.formats.activation
        if setup.architecture.has_dropout:
            size += setup.formats.dropout_mask + setup.formats.activation
        scores = setup.tokens * setup.settings.sequence_length * mixer.heads
        return size * scores / setup.degrees.tensor
