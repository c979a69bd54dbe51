"""The settings of one pipeline. A field added here appears in the form, the flags and TOML."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from math import inf
from typing import Any

from pipetui.base.errors import InputError, SettingError
from pipetui.costs.formats import BF16, PRODUCT_BYTES, STATE_BYTES
from pipetui.costs.models.configs import load_config
from pipetui.costs.models.families.keys import Size
from pipetui.costs.models.tensors import Module
from pipetui.costs.stages import Cost, StageCosts
from pipetui.costs.transformer import FULL, NONE, SELECTIVE, STOCK, TUNED, Model
from pipetui.schedules.schedule import MAX_MICROBATCHES, MAX_PROCESSES, MAX_VIRTUAL_STAGES
from pipetui.settings.fields import fields_of, find_field, setting
from pipetui.settings.layout import Layout
from pipetui.settings.uneven import (
    COSTS,
    LENGTHS,
    UNEVEN_KEYS,
    ByMicrobatch,
    Steps,
    Uneven,
    drawn_lengths,
    listed_steps,
)
from pipetui.settings.values import (
    EFFICIENCY,
    SPEED,
    Choice,
    GpuName,
    Integer,
    ListOf,
    ModelName,
    Number,
    OneOrList,
    ScheduleName,
    Switch,
)
from pipetui.timeline.model import EMULATED, MEASURED

DIM_PER_HEAD = 32
DEFAULT_MICROBATCH_SIZE = 4
BATCH_KEYS = ("microbatch_size", "batch_size")
SPLIT_KEYS = ("layout", "split")
# The settings that refine a way to recompute, each with its way.
RECOMPUTE_DETAILS = {"recompute_modules": SELECTIVE, "recompute_layers": FULL}
FRAMEWORKS = TORCH, TORCHTITAN, TORCHTITAN_0_4, MEGATRON = (
    "torch",
    "torchtitan",
    "torchtitan-0.4",
    "megatron",
)
# The settings that give a schedule its shape, with their usual letters.
SHAPE = {"processes": "P", "microbatches": "M", "virtual_stages": "v"}
BY_LETTER = {letter.lower(): name for name, letter in SHAPE.items()}
TYPED, MODEL = "typed", "model"
# The choices of `costs_from`, each with its module in `pipetui.sources`.
COST_SOURCES = {
    TYPED: "typed",
    MODEL: "machine",
}
# A source of costs that a flag or a form can choose, but that no profile can name.
TIMELINE = "timeline"
SECTIONS = ("pipeline", "model", "run", "costs", "gpu")

# What choosing a real model sets, unless it is given too.
SIZE_KEYS = (*Size._fields, "sequence_length")
_USUAL_SEQUENCE_LENGTH = 4096

_DEGREE = Integer(1, 1 << 20)
_COST = OneOrList(Number())
_PER_STAGE = " A rank's share, or a list by stage."


@dataclass(frozen=True)
class Settings:
    """Every setting's value. A blank one is None."""

    # fmt: off
    schedule: str = setting(
        "1f1b", "pipeline", "Schedule", ScheduleName(),
        "The order in which each rank runs its forwards and backwards: a name, or a CSV file.")
    processes: int = setting(
        2, "pipeline", "Processes P", Integer(1, MAX_PROCESSES),
        "How many ranks the model is cut across. Each is one process with one thread.")
    microbatches: int = setting(
        8, "pipeline", "Microbatches M", Integer(1, MAX_MICROBATCHES),
        "How many pieces a batch is streamed in. More of them shrink the bubble.")
    virtual_stages: int | None = setting(
        None, "pipeline", "Stages/rank v", Integer(1, MAX_VIRTUAL_STAGES),
        "How many stages each rank holds. More shrink the bubble and add hand-offs.", "auto")
    group_size: int | None = setting(
        None, "pipeline", "Group size", Integer(1, MAX_MICROBATCHES),
        "How many microbatches Interleaved sends through a stage before the next, as in Megatron.",
        "auto")
    split: tuple[int, ...] | None = setting(
        None, "pipeline", "Split", ListOf(Integer(1, 10_000)),
        "Units in each stage, as in 6,4. Units are the embedding, each half-block and the head.",
        "even")
    length_spread: float = setting(
        0.0, "pipeline", "Length spread", Number(0, 3),
        "Draws each microbatch's length, from the seed: the σ of a log-normal. Try 0.5.")
    microbatch_lengths: Steps | tuple[float, ...] | str | None = setting(
        None, "pipeline", "Lengths", ByMicrobatch(Integer(1, 1 << 24)),
        "Each microbatch's sequence length: a list, or a file with one on each line.", "equal")
    microbatch_costs: Steps | tuple[float, ...] | str | None = setting(
        None, "costs", "Cost factors", ByMicrobatch(Number(1e-6, 1e6)),
        "Scales each microbatch's typed costs: a list, or a file with one on each line.", "equal")

    model: str | None = setting(
        None, "model", "Model", ModelName(),
        "A real model, to estimate on GPUs: a name, a config.json, or a Hugging Face id.",
        "built-in")
    layers: int = setting(
        4, "model", "Layers", Integer(1, 1024),
        "The transformer's depth. Stages are cut between half-blocks, two to a layer.")
    heads: int = setting(
        4, "model", "Heads", Integer(1, 256),
        "Attention heads. Unless dim is given, each adds 32 to the model's width.")
    dim: int | None = setting(
        None, "model", "Dim", Integer(1, 32_768),
        "The model's width: a multiple of heads. Compute grows with its square.", "32×heads")
    sequence_length: int = setting(
        64, "model", "Sequence", Integer(1, 1 << 24),
        "Tokens in each sequence, which activations grow with. A real model starts at 4,096.")
    vocab_size: int = setting(
        256, "model", "Vocabulary", Integer(2, 1_048_576),
        "Distinct tokens. A large vocabulary makes the head, and so the last stage, slow.")
    mtp_layers: int = setting(
        0, "model", "MTP layers", Integer(0, 16),
        "A real model's multi-token-prediction layers. Each is a unit, before the head.")

    microbatch_size: int | None = setting(
        None, "run", "Microbatch size", Integer(1, 65_536),
        "Sequences in each microbatch, so that the batch grows with M.", "4, or 1 on GPUs")
    batch_size: int | None = setting(
        None, "run", "Batch size", Integer(1, 1_048_576),
        "Sequences in each step: a multiple of M. It holds the batch fixed while M varies.", "auto")
    steps: int = setting(
        20, "run", "Steps", Integer(1, 100_000),
        "Training steps to measure, after the warm-up.")
    warmup: int = setting(
        2, "run", "Warm-up", Integer(0, 1000),
        "Steps that run first and are left out of every figure.")
    emulate: float | None = setting(
        None, "run", "Emulate ms", Number(0.01, 60_000, "MS"),
        "Stages sleep their costs, at this many ms a tick: many fast devices on few cores.", "off")
    runtime: str = setting(
        STOCK, "run", "Runtime", Choice((STOCK, TUNED)),
        "stock is torch as it comes. tuned runs the same order without its avoidable costs.")
    recompute: str = setting(
        NONE, "run", "Recompute", Choice((NONE, SELECTIVE, FULL)),
        "full keeps only each half-block's input, and repeats its forward in the backward.")
    learning_rate: float = setting(
        0.003, "run", "Learning rate", Number(0, 1e30),
        "AdamW's step size.")
    seed: int = setting(
        0, "run", "Seed", Integer(0, 2**31 - 1),
        "Fixes the weights, the data and drawn lengths, whatever the schedule and the split.")
    device: str = setting(
        "cpu", "run", "Device", Choice(("cpu", "cuda")),
        "cpu trains on gloo; cuda trains on NCCL, with one GPU per rank.")
    timeout: float = setting(
        60.0, "run", "Timeout s", Number(1, 86_400, "S"),
        "Seconds without word from any rank before the run is ended as stalled.")

    costs_from: str = setting(
        TYPED, "costs", "Costs from", Choice(tuple(COST_SOURCES)),
        "typed predicts with the costs below. model predicts this model on this machine, in ms.")
    forward: Cost = setting(
        1.0, "costs", "Forward F", _COST,
        "What a forward takes in predictions and emulation." + _PER_STAGE)
    backward_input: Cost = setting(
        1.0, "costs", "Input half I", _COST,
        "The half of a backward that the previous stage waits for." + _PER_STAGE)
    backward_weight: Cost = setting(
        1.0, "costs", "Weight half W", _COST,
        "The half of a backward that can be put off." + _PER_STAGE)
    backward: Cost | None = setting(
        None, "costs", "Backward B", _COST,
        "A whole backward, which in practice takes less than its two halves.", "I+W")
    overlapped: float | None = setting(
        None, "costs", "Overlapped F&B", Number(),
        "A rank's forward and backward when they run at once, as the pairs of DualPipe do.", "F+B")
    latency: float = setting(
        0.0, "costs", "Latency", Number(),
        "How long a hand-off travels in predictions. It occupies no rank.")
    overhead: float = setting(
        0.0, "costs", "Overhead", Number(),
        "How long a hand-off occupies its sender in predictions.")

    gpu: str | None = setting(
        None, "gpu", "GPU", GpuName(),
        "Estimates the model on this GPU, in place of any other costs: a name, or a TOML file.",
        "none")
    tensor_parallel: int = setting(
        1, "gpu", "Tensor TP", _DEGREE,
        "GPUs that share each layer's matrices. It divides the key-value heads.")
    data_parallel: int = setting(
        1, "gpu", "Data DP", _DEGREE,
        "Replicas of the whole pipeline, each with M microbatches of its own.")
    context_parallel: int = setting(
        1, "gpu", "Context CP", _DEGREE,
        "GPUs that share each sequence. The job has P × TP × CP × DP in all.")
    expert_parallel: int = setting(
        1, "gpu", "Expert EP", _DEGREE,
        "GPUs that a layer's experts are spread over, out of a rank's TP × CP × DP.")
    expert_tensor_parallel: int | None = setting(
        None, "gpu", "Expert TP", _DEGREE,
        "GPUs that share each expert's matrices, and gather all its tokens. EP × this divides "
        "TP × CP × DP. By default it is what EP leaves of TP.", "auto")
    layout: str | None = setting(
        None, "gpu", "Layout", Layout(),
        "Megatron's string for each stage's layers, as in Et*3|(tt|)*29m|L. It gives the split "
        "and v.", "even")
    for_: str | None = setting(
        None, "gpu", "For", Choice(FRAMEWORKS),
        "Estimates the job as this framework runs it: by default Megatron, or with sharded "
        "weights torch.", "auto")
    precision: str = setting(
        BF16, "gpu", "Precision", Choice(tuple(PRODUCT_BYTES)),
        "The precision of the layers' matrix products. For a job in fp16, use bf16.")
    gradient_precision: str = setting(
        "fp32", "gpu", "Gradients", Choice(tuple(STATE_BYTES)),
        "The precision in which gradients are added up and exchanged.")
    optimizer_precision: str = setting(
        "fp32", "gpu", "Moments", Choice(tuple(STATE_BYTES)),
        "The precision of Adam's two moments.")
    flash_attention: bool = setting(
        True, "gpu", "Flash attention", Switch(),
        "Attention skips masked scores, and keeps none for the backward.")
    sequence_parallel: bool = setting(
        True, "gpu", "Seq. parallel", Switch(),
        "Tensor parallelism also divides what the norms keep, by sequence.")
    shard_optimizer: bool = setting(
        True, "gpu", "Shard optimizer", Switch(),
        "Each replica keeps only its share of the optimizer's state.")
    shard_weights: bool = setting(
        False, "gpu", "Shard weights", Switch(),
        "FSDP: each replica also keeps only its share of the weights and the gradients.")
    shard_group: int | None = setting(
        None, "gpu", "Shard group", _DEGREE,
        "GPUs that share one copy of what is sharded. It divides CP × DP.", "all")
    recompute_modules: tuple[str, ...] | None = setting(
        None, "gpu", "Recomp. modules", ListOf(Choice(tuple(map(str, Module)))),
        f"With recompute selective, the parts that are repeated: {', '.join(Module)}.",
        "auto")
    recompute_layers: int | None = setting(
        None, "gpu", "Recomp. layers", Integer(1, 1024),
        "With recompute full, how many layers of each stage are repeated.", "all")
    offload_optimizer: bool = setting(
        False, "gpu", "Offload optim.", Switch(),
        "The optimizer keeps its state in the host's memory, and steps there.")
    offload_layers: int = setting(
        0, "gpu", "Offload layers", Integer(0, 1024),
        "How many layers of each stage keep their activations in the host's memory.")
    overlap_tensor_parallel: bool = setting(
        True, "gpu", "Overlap TP", Switch(),
        "Most tensor-parallel traffic hides behind compute. It needs sequence parallelism.")
    overlap_data_parallel: bool = setting(
        True, "gpu", "Overlap DP", Switch(),
        "Most of the replicas' exchange of gradients and weights hides behind compute.")
    overlap_expert_parallel: bool = setting(
        False, "gpu", "Overlap EP", Switch(),
        "The experts' traffic hides behind another microbatch: in a schedule's pairs, or at P = 1.")
    efficiency: float | None = setting(
        None, "gpu", "Efficiency", EFFICIENCY,
        "The share of the GPU's peak that its matrix products reach, such as 0.7.", "the GPU's")
    network_speed: float | None = setting(
        None, "gpu", "Network GB/s", SPEED,
        "Each GPU's GB/s between nodes, in one direction: 50 is 400 Gb/s.", "the GPU's")
    headroom: float = setting(
        0.1, "gpu", "Headroom", Number(0, 0.9),
        "The share of a GPU's memory that must stay free for a model to fit.")
    # fmt: on

    @property
    def source(self) -> str:
        """What a run's figures are."""
        return EMULATED if self.emulate else MEASURED

    @property
    def has_model_or_gpu(self) -> bool:
        """Whether these describe a job on GPUs, in place of the model that trains here."""
        return bool(self.model or self.gpu)

    @property
    def has_published_size(self) -> bool:
        """Whether the model is a real one with its own size, whatever its MTP layers."""
        own = self.layers, self.heads, self.width, self.vocab_size
        return self.model is not None and own == load_config(self.model).size[:4]

    def outnumbers(self, cores: int) -> bool:
        """Whether ranks that compute on the processor would have to share these cores."""
        return self.device == "cpu" and self.processes > cores

    @property
    def width(self) -> int:
        if self.model and not self.dim:
            return load_config(self.model).size.dim
        return self.dim or DIM_PER_HEAD * self.heads

    @property
    def mtp_units(self) -> int:
        """The MTP layers in use. The model that trains here has none."""
        return self.mtp_layers if self.has_model_or_gpu else 0

    @property
    def units(self) -> int:
        return 2 * self.layers + 2 + self.mtp_units

    @property
    def sequences_per_microbatch(self) -> int:
        if self.batch_size:
            return self.batch_size // self.microbatches
        return self.microbatch_size or (1 if self.has_model_or_gpu else DEFAULT_MICROBATCH_SIZE)

    @property
    def global_batch_size(self) -> int:
        """The sequences of a step, over all the replicas. A run here has one replica."""
        replicas = self.data_parallel if self.has_model_or_gpu else 1
        return self.sequences_per_microbatch * self.microbatches * replicas

    @cached_property
    def uneven(self) -> Uneven | None:
        """None if the microbatches are all alike. Raises SettingError."""
        if self.length_spread:
            draw = self.length_spread, self.microbatches, self.sequence_length, self.seed
            return drawn_lengths(*draw)
        for name in (LENGTHS, COSTS):
            if value := getattr(self, name):
                return listed_steps(FIELDS[name], value, self.microbatches)
        return None

    @property
    def lengths(self) -> Uneven | None:
        """None unless the microbatches differ in length."""
        return self.uneven if self.length_spread or self.microbatch_lengths else None

    def evened(self) -> "Settings":
        return replace(self, length_spread=0.0, microbatch_lengths=None, microbatch_costs=None)

    def with_sizes(self, sizes: Steps | tuple[float, ...]) -> "Settings":
        """With these in place of its uneven microbatches' costs or lengths."""
        name = LENGTHS if self.lengths else COSTS
        listed: dict[str, Any] = {name: sizes}
        return replace(self.evened(), **listed)

    @property
    def tokens_per_step(self) -> int:
        """The real ones, on average."""
        length = self.lengths.mean if self.lengths else self.sequence_length
        return round(self.global_batch_size * length)

    @property
    def transformer(self) -> Model:
        """The built-in model."""
        shape = self.layers, self.width, self.heads, self.vocab_size, self.sequence_length
        batch = self.sequences_per_microbatch, self.microbatches
        return Model(*shape, *batch, self.runtime, self.recompute)

    def without_model_or_gpu(self) -> "Settings":
        if not self.has_model_or_gpu:
            return self
        return self.updated({name: FIELDS[name].default for name in GPU_FIELDS})

    def updated(self, raw: Mapping[str, object]) -> "Settings":
        """With these values, typed or parsed.

        Either batch size replaces the earlier choice, as do a split and a layout. Another model
        brings its own size.
        """
        values = {}
        for key, value in raw.items():
            field = find_field(key, FIELDS)
            values[field.name] = field.parse(value)
        cleared = replaced_by(values, BATCH_KEYS) | replaced_by(values, SPLIT_KEYS)
        cleared |= _implied_by(values)
        if values.get("model", self.model) != self.model and not values.keys() >= set(SIZE_KEYS):
            cleared |= size_of(values["model"], chosen_length(self.model, self.sequence_length))
        return replace(self, **{**cleared, **values})

    def as_dict(self) -> dict[str, Any]:
        """Values that JSON can hold and `updated` reads back."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
        }


FIELDS = fields_of(Settings)
COST_FIELDS = tuple(StageCosts().as_settings)
# `overlapped` is no typed cost alone: over F + B, it also says what a GPU's pairs take.
COST_ROWS = tuple(name for name in FIELDS if name in (*COST_FIELDS, "overlapped"))
# What only the model's own costs and real runs depend on.
MODEL_FIELDS = (
    *("layers", "heads", "dim", "sequence_length", "vocab_size"),
    *BATCH_KEYS,
    "runtime",
)
# What only an estimate depends on.
GPU_FIELDS = ("model", *(n for n, field in FIELDS.items() if field.section == "gpu"), "mtp_layers")


def replaced_by(values: Mapping[str, object], keys: tuple[str, str]) -> dict[str, Any]:
    """Blanks for two keys that say the same thing, if either has a new value."""
    given = [key for key in keys if values.get(key) is not None]
    if len(given) > 1:
        raise SettingError(keys[1], f"Give {keys[1]} or {keys[0]}, not both.")
    return dict.fromkeys(keys) if given else {}


def _implied_by(values: Mapping[str, Any]) -> dict[str, Any]:
    """What new values mean for the settings that must go with them, unless those are given too."""
    implied: dict[str, Any] = {}
    for name, way in RECOMPUTE_DETAILS.items():
        if values.get(name):
            implied["recompute"] = way
    if recompute := values.get("recompute", implied.get("recompute")):
        implied |= {name: None for name, way in RECOMPUTE_DETAILS.items() if way != recompute}
    if uneven := [name for name in UNEVEN_KEYS if values.get(name)]:
        if uneven[1:]:
            raise SettingError(uneven[1], f"Give {uneven[1]} or {uneven[0]}, not both.")
        implied |= {name: FIELDS[name].default for name in UNEVEN_KEYS}
    if values.get("expert_parallel") == 1:
        implied["overlap_expert_parallel"] = False
    return implied


def chosen_length(model: str | None, sequence_length: int) -> int | None:
    """The sequence length if the user chose it, and None if it only came with the model."""
    with suppress(InputError):
        if sequence_length == size_of(model)["sequence_length"]:
            return None
    return None if sequence_length == FIELDS["sequence_length"].default else sequence_length


def size_of(model: str | None, chosen: int | None = None) -> dict[str, Any]:
    """The sizes that come with a model. A real one keeps a sequence length that was chosen."""
    if not model:
        return {name: FIELDS[name].default for name in SIZE_KEYS}
    config = load_config(model)
    length = chosen or min(_USUAL_SEQUENCE_LENGTH, config.longest or inf)
    size = config.size._asdict() | {"sequence_length": length}
    try:
        return {name: FIELDS[name].parse(value) for name, value in size.items()}
    except InputError as error:
        raise SettingError("model", f"{model} is past pipetui's limits: {error}") from None
