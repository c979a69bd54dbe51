"""Costs that are estimated for a real model on GPUs."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

from pipetui.base.text import byte_size
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.models.configs import load_config
from pipetui.costs.models.tensors import Module
from pipetui.costs.units import UnitCosts
from pipetui.estimates.footprints import offloaded_bytes
from pipetui.estimates.formulas import gpu_costs
from pipetui.estimates.setup import USUAL_GPU, Setup, architecture_of, at_length, setup_of
from pipetui.estimates.words import subject_of
from pipetui.settings.model import GPU_FIELDS, MODEL
from pipetui.settings.rules import check_model
from pipetui.settings.uneven import LENGTH_KEYS
from pipetui.sources.cost_settings import pair_share
from pipetui.sources.source import MODEL_AND_SPLIT, PIPELINE, CostSource, Reasons
from pipetui.timeline.model import ESTIMATED


class GpuSource(CostSource):
    """It is chosen by naming a model or a GPU, whatever `costs_from` says."""

    name, title, placeholder, label = MODEL, "an estimate for GPUs", "estimated", ESTIMATED
    reads = (*PIPELINE, *MODEL_AND_SPLIT, *LENGTH_KEYS, *GPU_FIELDS, "overlapped")
    plan_reads = ("gpus", "global_batch_size")
    reasons: ClassVar[Reasons] = {
        ("costs_from",): "The costs come from the GPU's figures.",
        ("runtime", "device"): "It is for the built-in model on this machine.",
    }
    can_train, prefers_whole_layers = False, True

    @property
    def architecture(self) -> Architecture:
        return architecture_of(self.settings)

    @cached_property
    def setup(self) -> Setup:
        return setup_of(self.settings)

    @property
    def subject(self) -> str:
        return subject_of(self.settings)

    def costs(self) -> UnitCosts:
        settings, notes = self.settings, []
        check_model(settings)
        if not settings.gpu:
            notes.append(f"No GPU is named, so this is estimated for the {USUAL_GPU}.")
        setup = self.setup
        if setup.recomputed_modules == (Module.CORE_ATTENTION,) and settings.flash_attention:
            notes.append(
                "recompute selective saves nothing, as flash attention keeps no scores. Name "
                "other parts in recompute_modules."
            )
        if setup.architecture.has_vision_tower:
            notes.append("The vision tower is left out: every figure is for the language model.")
        notes += _host_notes(setup)
        longest = load_config(settings.model).longest if settings.model else 0
        if 0 < longest < settings.sequence_length:
            notes.append(f"The model was made for sequences of up to {longest:,} tokens.")
        costs = replace(gpu_costs(setup), notes=tuple(notes))
        if settings.overlapped is None:
            return costs
        return replace(costs, pair_share=pair_share(settings))

    def at_length(self, length: int) -> Self:
        return self.with_settings(at_length(self.settings, length))

    def model_costs(self) -> UnitCosts:
        return gpu_costs(self.setup)

    @property
    def stages_hold_model(self) -> bool:
        return True

    @property
    def plan_notes(self) -> list[str]:
        if not self.options.memory:
            return []
        return ["memory limits activations alone. To keep more of a GPU free, raise headroom."]


def _host_notes(setup: Setup) -> list[str]:
    if (size := offloaded_bytes(setup)) <= setup.gpu.host_memory:
        return []
    return [
        f"Each GPU offloads about {byte_size(size)}, and its host is taken to have only "
        f"{byte_size(setup.gpu.host_memory)} for it."
    ]
