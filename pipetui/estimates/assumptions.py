"""What an estimate assumes, in sentences."""

from collections.abc import Iterator

from pipetui.base.text import byte_size, counted, listed, number
from pipetui.costs.formats import BF16
from pipetui.costs.gpus.constants import FITTED
from pipetui.costs.gpus.links import DIRECT_EFFICIENCY, Links
from pipetui.costs.stages import StageCosts
from pipetui.costs.transformer import FULL, NONE
from pipetui.estimates.setup import Setup
from pipetui.schedules.schedule import Schedule


def assumptions_of(setup: Setup, schedule: Schedule, costs: StageCosts) -> list[str]:
    return [
        *_hardware(setup),
        *_memory(setup),
        *_traffic(setup, schedule),
        *_model(setup),
        *_order(setup, schedule, costs),
    ]


def _hardware(setup: Setup) -> Iterator[str]:
    gpu, precision = setup.gpu, setup.settings.precision
    efficiency = gpu.efficiency * (1 if precision == BF16 else FITTED.quantized_efficiency)
    others = "" if precision == BF16 else " Attention, routers and the head stay in bf16."
    yield (
        f"Matrix products reach {efficiency:.0%} of the {gpu.name}'s "
        f"{number(gpu.peaks[precision] / 1e12)} TFLOP/s in {precision}.{others}"
    )
    words = (
        f"A GPU has {number(gpu.node_speed / 1e9)} GB/s in its node of {gpu.per_node}, and "
        f"{number(gpu.network_speed / 1e9)} GB/s between nodes. Collectives reach "
        f"{FITTED.node_efficiency:.0%} and {FITTED.network_efficiency:.0%} of those, and sends "
        f"{DIRECT_EFFICIENCY:.0%}."
    )
    if setup.degrees.pipeline > 1:
        between = Links(gpu, setup.degrees, FITTED).crosses_nodes
        where = "go between nodes" if between else "stay in the node"
        words += f" Hand-offs {where}, and hold up their sender."
    yield words
    yield (
        f"Each GPU may use {setup.usable_words}. The headroom is for the allocator, the driver "
        "and communication buffers."
    )


def _memory(setup: Setup) -> Iterator[str]:
    settings, formats, sharding = setup.settings, setup.formats, setup.sharding
    over = f"sharded over {counted(setup.shards.dense, 'GPU')}"
    sharded = f"all {over}" if sharding.weights else f"which is {over}"
    yield (
        f"Memory is as in {setup.trainer.title}. A parameter takes "
        f"{number(round(formats.stored_weight, 1))} bytes as a weight, {formats.gradient} as a "
        f"gradient and {formats.optimizer_state} in Adam's state, "
        f"{sharded if sharding.optimizer_state else 'which is not sharded'}."
    )
    if setup.trainer.has_receive_buffers and setup.degrees.pipeline > 1:
        yield "Each stage has a receive buffer for every microbatch, counted with the activations."
    loss = "kept whole"
    if (chunks := setup.trainer.loss_chunks) > 1:
        loss = f"made in {chunks} chunks"
    elif setup.trainer.always_shards_weights:
        loss += ", as in the published runs: a config that chunks its loss needs less"
    yield (
        f"Attention {'is flash' if settings.flash_attention else 'keeps its scores'}. "
        f"{_recomputation(setup)} Logits are {8 * formats.logit}-bit, and {loss}."
    )
    if settings.offload_optimizer or settings.offload_layers:
        yield (
            f"What is offloaded crosses a link of {number(setup.gpu.host_speed / 1e9)} GB/s, to a "
            f"host with {byte_size(setup.gpu.host_memory)} for each GPU."
        )


def _recomputation(setup: Setup) -> str:
    settings = setup.settings
    if settings.recompute == NONE:
        return "Nothing is recomputed."
    if settings.recompute_layers:
        return f"Each stage recomputes {counted(settings.recompute_layers, 'layer')}."
    if settings.recompute == FULL:
        return "Each layer is recomputed."
    if setup.recomputed_modules:
        return f"Each layer recomputes {listed(setup.recomputed_modules, 'and')}."
    products = "every product" if setup.trainer.kept_products == 1 else "every other product"
    return f"A layer keeps attention's output and {products}, and recomputes the rest."


def _traffic(setup: Setup, schedule: Schedule) -> Iterator[str]:
    settings, degrees = setup.settings, setup.degrees
    if degrees.tensor > 1:
        is_hidden = setup.overlaps_tensor_parallel
        yield (
            f"Sequence parallelism is {'on' if settings.sequence_parallel else 'off'}, and "
            f"tensor-parallel traffic is {'' if is_hidden else 'not '}overlapped with compute."
        )
    if setup.keeps_stages_gathered:
        most = setup.trainer.gathered_stages
        words = "Weights are gathered once a step"
        if schedule.virtual_stages > most:
            words = f"A rank keeps {most} stages' weights gathered, and gathers them again in turn"
        yield f"{words}. Gradients add up unsharded, and are reduced once."
    elif setup.sharding.weights:
        yield "Each microbatch gathers a layer's weights twice, and reduces its gradients."
    elif degrees.data * degrees.context > 1:
        overlapped = "overlapped" if settings.overlap_data_parallel else "not overlapped"
        yield (
            f"The replicas' exchange is {overlapped} with compute. "
            "What is left of it is drawn with the optimizer."
        )
    if setup.architecture.routed_experts:
        words = "Tokens spread evenly over the experts"
        if degrees.expert > 1:
            merged = (
                "to each node, as in DeepEP" if setup.merges_token_copies else "for each expert"
            )
            words += f", and are sent once {merged}"
        if degrees.expert_tensor > 1:
            words += (
                f". The {degrees.expert_tensor} GPUs that share an expert each have all its tokens"
            )
        yield f"{words}. Published runs with real routing took 9% to 24% longer."


def _model(setup: Setup) -> Iterator[str]:
    model = setup.architecture
    if model.mtp_layers:
        layers = counted(len(model.mtp_layers), "multi-token-prediction layer")
        yield f"Time and memory include {layers}. The count of parameters does not."
    if model.has_vision_tower:
        yield "The vision tower is left out of the time, the memory and the count of parameters."


def _order(setup: Setup, schedule: Schedule, costs: StageCosts) -> Iterator[str]:
    share = f"A pair takes {costs.pair_share:.0%} of the time of its two actions apart"
    if setup.overlaps_expert_parallel and schedule.processes == 1:
        yield "The experts' traffic hides behind the next microbatch."
    elif schedule.has_pairs and setup.settings.overlapped is not None:
        yield f"{share}. That follows from overlapped, and is not estimated."
    elif schedule.has_pairs and setup.overlaps_expert_parallel:
        yield f"{share}, as each hides the other's traffic to the experts."
    elif schedule.has_pairs:
        yield "A pair takes as long as its two actions apart, unless overlap_expert_parallel is on."
    if schedule.is_two_way:
        yield (
            "Each rank holds two stages, with their own gradients and optimizer state. A stage's "
            "two copies add up their gradients before the optimizer, and that is drawn with it."
        )
    if schedule.splits_backwards:
        yield "A split backward costs no more than a whole one. With torch's own split, it does."
