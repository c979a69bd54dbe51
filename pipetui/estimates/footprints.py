"""The bytes that a unit takes of one GPU."""

from pipetui.costs.footprint import Footprint
from pipetui.estimates.setup import Setup
from pipetui.estimates.shares import Keeping, Share

# FSDP gathers the next layer's weights while it works on this one's.
_GATHERED_LAYERS = 2


def footprint_of(share: Share, virtual_stages: int) -> Footprint:
    setup, formats, sharding = share.setup, share.setup.formats, share.setup.sharding
    weights = formats.stored_weight * share.parameters_kept(sharding.weights)
    gradients = formats.gradient * share.parameters_kept(sharding.gradients)
    if setup.keeps_stages_gathered:
        # Gradients add up unsharded until the stage's last backward.
        gathered = min(1, setup.trainer.gathered_stages / virtual_stages)
        weights += formats.weight * share.parameters * gathered
        gradients += formats.gradient * share.parameters
    optimizer_state = formats.optimizer_state * share.parameters_kept(sharding.optimizer_state)
    keeps_scores = share.keeping is Keeping.SAVED and not share.repeats_core
    remade = share.saved_bytes - (kept := share.kept_bytes)
    if setup.trainer.loss_chunks > 1:
        kept -= formats.logit * _logits(share)
    return Footprint(
        parameters=share.parameters,
        weights=weights,
        gradients=gradients,
        optimizer_state=0 if setup.settings.offload_optimizer else optimizer_state,
        activations=kept + (share.score_bytes if keeps_scores else 0),
        # A W needs what its I has made again.
        growth=max(0, remade),
        output=setup.hidden_bytes / setup.degrees.tensor,
        scratch=_activation_scratch(share, remade) + _parameter_scratch(share),
    )


def host_bytes(setup: Setup, offload_layers: int, *, offloads_optimizer: bool) -> float:
    """About what the first rank's GPU would keep in its host's memory, with P microbatches out."""
    settings, model, size = setup.settings, setup.architecture, 0.0
    in_flight = min(settings.processes, settings.microbatches) * (settings.virtual_stages or 1)
    layers = min(offload_layers * in_flight, len(model.layers))
    for unit, count in model.unit_counts.items():
        share = Share(setup, unit, Keeping.SAVED)
        if unit.is_in_layer:
            size += count * (share.saved_bytes + share.score_bytes) * layers / len(model.layers)
        if offloads_optimizer:
            parameters = share.parameters_kept(setup.sharding.optimizer_state) / settings.processes
            size += count * setup.formats.optimizer_state * parameters
    return size


def offloaded_bytes(setup: Setup) -> float:
    """The same, for what the setup's own settings offload."""
    layers, optimizer = setup.settings.offload_layers, setup.settings.offload_optimizer
    return host_bytes(setup, layers, offloads_optimizer=optimizer) if layers or optimizer else 0.0


def _activation_scratch(share: Share, remade: float) -> float:
    """A backward makes gradients of as much as the unit saved, and first what it did not keep."""
    if share.unit.is_in_layer:
        return share.saved_bytes + share.score_bytes + max(0, remade)
    trainer, logit, logits = share.setup.trainer, share.setup.formats.logit, _logits(share)
    others = (share.saved_bytes - logit * logits) / 2
    if trainer.loss_chunks > 1:
        return others + (logit + trainer.loss_scratch) * logits / trainer.loss_chunks
    return others + trainer.loss_scratch * logits


def _logits(share: Share) -> float:
    return sum(
        share.numbers_in(each) for each in share.unit.tensors.saved if each.format == "logit"
    )


def _parameter_scratch(share: Share) -> float:
    """Gradients as a backward makes them, and sharded weights while they are gathered."""
    setup, formats = share.setup, share.setup.formats
    if not setup.sharding.weights or setup.keeps_stages_gathered:
        return formats.weight * share.dense_parameters
    # FSDP takes a layer at a time, and copies its gradients to reduce them.
    parameters = setup.largest_layer if share.unit.is_in_layer else share.parameters
    return parameters * ((_GATHERED_LAYERS + 1) * formats.weight + formats.gradient)
