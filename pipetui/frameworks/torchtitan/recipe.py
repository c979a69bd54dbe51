"""torchtitan 0.4, which is configured by a Python recipe."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pipetui.costs.formats import BF16, FP8
from pipetui.costs.transformer import FULL, NONE, SELECTIVE
from pipetui.estimates.setup import Setup
from pipetui.frameworks.framework import Export, PlannedPipeline
from pipetui.frameworks.layers import StageLayers
from pipetui.frameworks.torchtitan.framework import (
    Torchtitan,
    comments_on,
    degrees_by_name,
    describe_model,
    has_batch,
    schedule_and_file,
)
from pipetui.settings.model import TORCHTITAN_0_4, Settings
from pipetui.sources.source import CostSource


class _Model(NamedTuple):
    """One of its models, and the recipe to start from."""

    family: str
    recipe: str
    flavor: str
    longest: int


_MODELS = {
    "llama-3.1-8b": _Model("llama3", "llama3_8b", "8B", 131_072),
    "llama-3.1-70b": _Model("llama3", "llama3_70b", "70B", 131_072),
    "llama-3.1-405b": _Model("llama3", "llama3_70b", "405B", 131_072),
    "qwen3-235b-a22b": _Model("qwen3", "qwen3_14b", "235B-A22B", 40_960),
    "deepseek-v3": _Model("deepseek_v3", "deepseek_v3_671b", "671B", 16_384),
}
_RECOMPUTATION = {
    NONE: "None",
    SELECTIVE: "activation_remat.DefaultActivationRematConfig()",
    FULL: "activation_remat.FullActivationRematConfig()",
}
_ATTENTION = "torchtitan.models.common.attention"


class TorchtitanRecipe(Torchtitan):
    name, title, suffix = TORCHTITAN_0_4, "torchtitan 0.4", ".py"

    def _objections(self, setup: Setup) -> Iterator[str]:
        if setup.settings.precision == FP8:
            yield "torchtitan 0.4 has mxfp8 and nvfp4, but no plain fp8."
        if setup.architecture.routed_experts and setup.degrees.expert < setup.degrees.tensor:
            yield "torchtitan 0.4 needs expert_parallel to be at least tensor_parallel."
        yield from super()._objections(setup)

    def why_not_split(self, source: CostSource) -> str:
        return "splits backwards, under which its chunked loss leaves the last norm untrained"

    def export(self, plan: PlannedPipeline, csv: Path | None) -> Export:
        recipe = _Recipe(plan, csv)
        return Export(recipe.lines, {"lines": recipe.lines})


class _Recipe:
    """A whole recipe for a model that torchtitan has, or else a function that changes one."""

    def __init__(self, plan: PlannedPipeline, csv: Path | None) -> None:
        self._plan, self._csv = plan, csv
        self._settings, self._setup = plan.source.settings, plan.source.setup
        self._model = _model_of(self._settings)
        self._imports = ["from dataclasses import replace"]
        body = [*self._parallelism(), *self._built_model(), *self._training(), *self._ending()]
        self.lines = [
            *self._comments(),
            *self._imports,
            "",
            "",
            "def plan():" if self._model else "def apply_plan(config):",
            *(f"    {line}" for line in body),
        ]

    def _comments(self) -> Iterator[str]:
        setup = self._setup
        if self._model:
            yield "# torchtitan 0.4: save this as plan.py, and add --module plan --config plan."
            yield f"# The data, the tokenizer and the learning rate are {self._model.recipe}'s."
        else:
            yield "# torchtitan 0.4: end your recipe with return apply_plan(config)."
            if self._plan.stages and not self._plan.source.job:
                yield f"# It must build {describe_model(self._plan)}."
        if setup and not self._model:
            tokens = setup.settings.sequence_length
            yield f"# Build it for sequences of {tokens} tokens, and with the parallelism below."
            if setup.degrees.context > 1:
                yield "# Apply a ContextParallelTransform for its attention."
        yield from comments_on(self._plan, self._csv)

    def _parallelism(self) -> Iterator[str]:
        plan, schedule, setup = self._plan, self._plan.schedule, self._setup
        if model := self._model:
            self._imports.append(
                f"from torchtitan_recipes.models.{model.family} import {model.recipe}"
            )
            yield f"config = {model.recipe}(seq_len={self._settings.sequence_length})"
        values: dict[str, object] = {"pipeline_parallel_degree": schedule.processes}
        if schedule.processes > 1:
            name, file = schedule_and_file(plan, self._csv)
            values["pipeline_parallel_schedule"] = name
            values["pipeline_parallel_schedule_csv"] = file
            values["num_pp_microbatches"] = schedule.microbatches
        if setup:
            values |= degrees_by_name(setup)
            values["enable_sequence_parallel"] = setup.settings.sequence_parallel
        yield "config.parallelism = replace("
        yield "    config.parallelism,"
        yield from (f"    {name}={value!r}," for name, value in values.items())
        if schedule.processes > 1 and plan.stages:
            yield "    pipeline_parallel_layers_per_stage=None,"
            yield "    pipeline_parallel_module_fqns_per_model_part=["
            yield from (f"        {_modules(stage)}," for stage in plan.stages)
            yield "    ],"
        yield ")"

    def _built_model(self) -> Iterator[str]:
        """The model's config depends on the parallelism, so it is built again."""
        if not (model := self._model):
            return
        self._imports.append(f"from torchtitan.models.{model.family} import build_model_config")
        yield "config.model = build_model_config("
        yield f"    {model.flavor!r}, seq_len={self._settings.sequence_length},"
        flex = ", attn_backend='flex'" if self._settings.context_parallel > 1 else ""
        yield f"    parallelism=config.parallelism{flex},"
        yield ")"
        yield "config.dataloader.max_num_documents = None"

    def _training(self) -> Iterator[str]:
        settings = self._settings
        if has_batch(self._plan):
            length = (
                settings.sequence_length if self._setup else "config.training.max_context_length"
            )
            tokens = f"{settings.sequences_per_microbatch} * {length}"
            yield f"config.training.num_tokens_per_microbatch_per_dp_rank = {tokens}"
        if self._setup:
            yield f"config.training.num_tokens_per_train_step = {settings.tokens_per_step}"
            reduced = "bfloat16" if settings.gradient_precision == BF16 else "float32"
            yield f"config.training.mixed_precision_reduce = {reduced!r}"
            if settings.optimizer_precision == BF16:
                yield "config.optim.optimizer.optimizers[0].moment_dtype = 'bfloat16'"
        if not self._plan.source.job:
            if settings.recompute != NONE:
                self._imports.append("from torchtitan.distributed import activation_remat")
            yield "config.training.disable_cuda_graphs = True"
            yield f"config.activation_remat = {_RECOMPUTATION[settings.recompute]}"

    def _ending(self) -> Iterator[str]:
        setup, transforms = self._setup, []
        if setup and self._model and setup.degrees.context > 1:
            self._imports.append("from torchtitan.distributed import context_parallel")
            yield "balancer = context_parallel.HeadTailCPLoadBalancer.Config()"
            yield "config.parallelism.context_parallel_load_balancer = balancer"
            transforms.append(
                f"ContextParallelTransform(inner_attention_map={self._attention(setup)})"
            )
        if setup and setup.overlaps_tensor_parallel:
            options = "enable_sequence_parallel=True, disable_inplace_wgrad_accum=True"
            transforms.append(f"AsyncTensorParallelTransform({options})")
        if not transforms:
            yield "return config"
            return
        self._imports.append("from torchtitan.config import transform")
        yield "return transform.apply_transforms(config, ["
        yield from (f"    transform.{each}," for each in transforms)
        yield "])"

    def _attention(self, setup: Setup) -> str:
        """The class that gathers keys and values, by the one that it takes the place of."""
        own, gathering = (
            ("", "FlexInnerAttention"),
            (".cp_attention", "AllGatherKVFlexInnerAttention"),
        )
        if setup.architecture.has_latent_attention:
            own, gathering = (".mla", "MLAAttention"), (".cp_mla", "AllGatherKVMLAFlexAttention")
        self._imports += [
            f"from {_ATTENTION}{module} import {name}" for module, name in (own, gathering)
        ]
        return f"{{{own[1]}: {gathering[1]}}}"


def _model_of(settings: Settings) -> _Model | None:
    """Its own recipes are in bf16."""
    model = _MODELS.get(settings.model or "")
    if not (model and settings.has_published_size and settings.precision == BF16):
        return None
    return model if settings.sequence_length <= model.longest else None


def _modules(stage: StageLayers) -> str:
    items = ["'tok_embeddings'"] if stage.has_embedding else []
    if layers := stage.layers:
        items.append(f"*(f'layers.{{n}}' for n in range({layers.start}, {layers.stop}))")
    if stage.has_head:
        items += ["'norm'", "'lm_head'"]
    return f"[{', '.join(items)}]"
