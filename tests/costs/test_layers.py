"""A model whose layers differ, and the formats and sharding that its bytes follow."""

from dataclasses import replace

import pytest

from pipetui.base.errors import SettingError
from pipetui.costs.formats import Sharding
from pipetui.costs.gpus.degrees import Degrees, check_degrees
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.models.layers import Experts, Layer, Mlp
from pipetui.costs.models.mixers import Attention, Recurrence
from pipetui.estimates.formulas import gpu_costs
from pipetui.estimates.setup import setup_of
from pipetui.frameworks.megatron.model_flags import model_flags
from pipetui.settings.model import Settings

SETTINGS = Settings().updated({"model": "llama-3.1-8b", "data_parallel": 8})
GLOBAL = Layer(Attention(32, 8, 128), Mlp(14_336))
LOCAL = Layer(Attention(32, 4, 128, window=512), Experts(Mlp(2048), 16, 2))


def model_of(*layers):
    return Architecture(4096, 32_000, layers)


def units_of(*layers):
    return gpu_costs(replace(setup_of(SETTINGS), architecture=model_of(*layers))).units


def test_each_layer_of_a_hybrid_costs_what_it_does_in_a_model_of_its_own():
    embedding, *of_global, head = units_of(GLOBAL)
    _, *of_local, _ = units_of(LOCAL)
    assert units_of(LOCAL, GLOBAL, LOCAL) == (embedding, *of_local, *of_global, *of_local, head)
    assert of_local[0].forward < of_global[0].forward


def test_attentions_work_is_that_of_the_pairs_that_its_mask_lets_through():
    length = 2048
    for window, chunk in (0, 0), (128, 0), (0, 512), (4096, 0):
        pairs = sum(
            min(token % (chunk or length), window or length) + 0.5 for token in range(length)
        )
        flops = Attention(1, 1, 64, window=window, chunk=chunk).core_flops(length) * length
        assert flops == pytest.approx(4 * 64 * pairs, rel=0.005)


def test_a_recurrence_costs_the_same_for_each_token_at_any_length():
    mixer = Recurrence(32, 16, 128, 128, kernel=4, rates_per_head=2, other_parameters=0)
    assert mixer.core_flops(4096) == mixer.core_flops(1 << 20) > 0


def test_tensor_parallelism_must_suit_every_layer():
    degrees = Degrees(pipeline=1, tensor=8, context=1, data=1, expert=1)
    check_degrees(model_of(GLOBAL), degrees, 4096, sequence_parallel=True)
    with pytest.raises(SettingError, match="4 key-value heads"):
        check_degrees(model_of(GLOBAL, LOCAL), degrees, 4096, sequence_parallel=True)


def test_megatrons_flags_refuse_layers_that_they_cannot_tell_apart():
    with pytest.raises(SettingError, match="its layers differ"):
        model_flags(model_of(GLOBAL, LOCAL), SETTINGS)


@pytest.mark.parametrize(
    ("sharding", "gigabytes"),
    [
        (Sharding(), 120),
        (Sharding(optimizer_state=True), 31.4),
        (Sharding(gradients=True, optimizer_state=True), 16.6),
        (Sharding(weights=True, gradients=True, optimizer_state=True), 1.9),
    ],
)
def test_sharding_gives_the_memory_of_zeros_three_stages(sharding, gigabytes):
    """Figure 1 of arXiv 1910.02054: 7.5 billion parameters, 16-bit gradients, 64 replicas."""
    setup = setup_of(replace(SETTINGS, processes=1, data_parallel=64))
    setup = replace(setup, formats=setup.formats._replace(gradient=2), sharding=sharding)
    total = gpu_costs(setup).total.footprint
    assert round(7.5 * total.static_bytes / total.parameters, 1) == gigabytes
