"""A model that is given by Megatron's flags. A flag that is left out has Megatron's default."""

import ast
import shlex
from dataclasses import replace

from pipetui.base.command_line import CommandLine
from pipetui.base.errors import InputError
from pipetui.base.text import counted, listed, quoted
from pipetui.costs.models.architecture import Architecture
from pipetui.costs.models.families.keys import ModelConfig, Size
from pipetui.costs.models.layers import Experts, Layer, Mlp
from pipetui.costs.models.mixers import Attention, LatentAttention

# By the names of `Size`.
SIZE_FLAGS = {
    "layers": "--num-layers",
    "heads": "--num-attention-heads",
    "dim": "--hidden-size",
    "vocab_size": "--vocab-size",
    "mtp_layers": "--mtp-num-layers",
}
MODEL_SWITCHES = (
    *("--group-query-attention", "--multi-latent-attention", "--qk-layernorm", "--add-qkv-bias"),
    *("--attention-output-gate", "--swiglu", "--quick-geglu", "--disable-bias-linear"),
    *("--untie-embeddings-and-output-weights", "--use-rotary-position-embeddings"),
    *("--no-position-embedding", "--moe-shared-expert-gate"),
)
MODEL_FLAGS = (
    *SIZE_FLAGS.values(),
    *("--ffn-hidden-size", "--kv-channels", "--num-query-groups", "--normalization"),
    *("--position-embedding-type", "--max-position-embeddings", "--hidden-dropout"),
    *("--attention-dropout", "--window-size", "--window-attn-skip-freq", "--softmax-type"),
    *("--q-lora-rank", "--kv-lora-rank", "--qk-head-dim", "--qk-pos-emb-head-dim", "--v-head-dim"),
    *("--num-experts", "--moe-router-topk", "--moe-ffn-hidden-size", "--moe-layer-freq"),
    "--moe-shared-expert-intermediate-size",
    *MODEL_SWITCHES,
)
# Each builds layers that the flags above do not describe.
UNDESCRIBED_FLAGS = (
    *("--hybrid-override-pattern", "--hybrid-layer-pattern", "--is-hybrid-model", "--spec"),
    *("--experimental-attention-variant", "--linear-attention-freq", "--moe-latent-size"),
    *("--heterogeneous-layers-config-path", "--heterogeneous-layers-config-encoded-json"),
    *("--decoder-num-layers", "--retro-add-retriever", "--yaml-cfg", "--vision-model-type"),
)
_LONGEST_PATTERN = 4_096


class MegatronModel(ModelConfig):
    family = "megatron"

    def __init__(self, text: str) -> None:
        try:
            self._flags = flags = CommandLine.of(shlex.split(text))
        except ValueError as error:
            raise InputError(f"its flags cannot be told apart: {error}.") from None
        if others := [flag for flag in flags if flag not in MODEL_FLAGS]:
            raise InputError(f"pipetui cannot describe a model with {listed(others, 'and')}.")
        *needed, mtp_layers = SIZE_FLAGS.values()
        if missing := [flag for flag in needed if flag not in flags]:
            raise InputError(f"it does not give {listed(missing)}.")
        super().__init__({"max_position_embeddings": flags.count("--max-position-embeddings")})
        layers, heads, width, vocabulary = map(flags.count, needed)
        self.size = Size(layers, heads, width, vocabulary, flags.count(mtp_layers, least=0))

    def architecture(self, size: Size) -> Architecture:
        flags, full, dense = self._flags, self._attention(size), self._mlp(size)
        usual = self._experts(dense) or dense
        sliding = replace(full, window=self._window)
        slides = self._pattern("--window-attn-skip-freq", size.layers, first=1, marks_others=True)
        has_experts = self._pattern("--moe-layer-freq", size.layers, first=0, marks_others=False)
        layers = tuple(
            Layer(sliding if slides[n] else full, usual if has_experts[n] else dense)
            for n in range(size.layers)
        )
        is_learned = (
            flags.text("--position-embedding-type", "learned_absolute") == "learned_absolute"
        )
        is_learned &= not flags.keys() & {
            "--use-rotary-position-embeddings",
            "--no-position-embedding",
        }
        dropouts = (flags.number(flag, 0.1) for flag in ("--hidden-dropout", "--attention-dropout"))
        return Architecture(
            size.dim,
            size.vocab_size,
            layers,
            (layers[-1],) * size.mtp_layers,
            is_tied="--untie-embeddings-and-output-weights" not in flags,
            positions=max(self.longest, 1) if is_learned else 0,
            has_dropout=any(dropouts),
            has_norm_bias=flags.text("--normalization", "LayerNorm") == "LayerNorm",
            usual_layer=Layer(layers[-1].mixer, usual),
        )

    @property
    def _has_bias(self) -> bool:
        return "--disable-bias-linear" not in self._flags

    @property
    def _window(self) -> int:
        """Megatron's counts the tokens before, and not the token itself."""
        before = self._flags.text("--window-size", "-1").strip("()").partition(",")[0].strip()
        if before == "-1":
            return 0
        return CommandLine({"--window-size": (before,)}).count("--window-size", least=0) + 1

    def _attention(self, size: Size) -> Attention:
        flags = self._flags
        if "--multi-latent-attention" in flags:
            rotary = flags.count("--qk-pos-emb-head-dim", 64, least=0)
            return LatentAttention(
                size.heads,
                size.heads,
                flags.count("--qk-head-dim", 128) + rotary,
                query_rank=flags.count("--q-lora-rank"),
                key_value_rank=flags.count("--kv-lora-rank", 32),
                rotary_dim=rotary,
                value_head_dim=flags.count("--v-head-dim", 128),
            )
        is_grouped = "--group-query-attention" in flags
        groups = flags.count("--num-query-groups", 1) if is_grouped else size.heads
        if size.heads % groups:
            raise InputError(f"--num-query-groups {groups} does not divide {size.heads} heads.")
        if size.dim % size.heads and "--kv-channels" not in flags:
            raise InputError(f"{size.heads} heads do not divide a --hidden-size of {size.dim}.")
        head_dim = flags.count("--kv-channels", size.dim // size.heads)
        return Attention(
            size.heads,
            groups,
            head_dim,
            norm_parameters=2 * head_dim if "--qk-layernorm" in flags else None,
            has_qkv_bias=self._has_bias or "--add-qkv-bias" in flags,
            has_output_bias=self._has_bias,
            has_sinks=flags.text("--softmax-type") == "learnable",
            has_output_gate="--attention-output-gate" in flags,
        )

    def _mlp(self, size: Size) -> Mlp:
        flags = self._flags
        usual = 4 * size.dim * 2 // 3 // 64 * 64 if "--swiglu" in flags else 4 * size.dim
        is_gated = "--swiglu" in flags or "--quick-geglu" in flags
        return Mlp(flags.count("--ffn-hidden-size", usual), is_gated, self._has_bias)

    def _experts(self, dense: Mlp) -> Experts | None:
        flags = self._flags
        if not (routed := flags.count("--num-experts", least=0)):
            return None
        if (per_token := flags.count("--moe-router-topk", 2)) > routed:
            raise InputError(f"--moe-router-topk is {per_token}, of {counted(routed, 'expert')}.")
        shared = flags.count("--moe-shared-expert-intermediate-size")
        return Experts(
            replace(dense, inner_width=flags.count("--moe-ffn-hidden-size", dense.inner_width)),
            routed,
            per_token,
            replace(dense, inner_width=shared) if shared else None,
            has_router_bias=self._has_bias,
            has_shared_gate="--moe-shared-expert-gate" in flags,
        )

    def _pattern(self, flag: str, layers: int, *, first: int, marks_others: bool) -> list[bool]:
        """A mark for each layer, and all of them without the flag. A deeper model repeats the last.

        A number N picks each Nth layer, counting from `first`, or else marks all the others.
        """
        if not (text := self._flags.text(flag)):
            return [True] * layers
        if text.isdecimal():
            every = self._flags.count(flag)
            return [((n + first) % every == 0) != marks_others for n in range(layers)]
        try:
            marks = _list_of(ast.parse(text[:_LONGEST_PATTERN].strip(), mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            rule = "a number, or a list such as [0]*3+[1]*58"
            raise InputError(f"{flag} must be {rule}, not {quoted(text)}.") from None
        if len(marks) != self.size.layers:
            raise InputError(f"{flag} lists {len(marks)} layers of {self.size.layers}.")
        return [marks[min(n, len(marks) - 1)] for n in range(layers)]


def _list_of(node: ast.expr) -> list[bool]:
    """Megatron has Python evaluate the text. This takes only lists, sums and repeats."""
    match node:
        case ast.List():
            return [bool(ast.literal_eval(item)) for item in node.elts]
        case ast.BinOp(left, ast.Add(), right):
            return _list_of(left) + _list_of(right)
        case ast.BinOp(part, ast.Mult(), ast.Constant(int(count))) | ast.BinOp(
            ast.Constant(int(count)), ast.Mult(), part
        ):
            if max(1, len(marks := _list_of(part))) * count <= _LONGEST_PATTERN:
                return marks * count
    raise ValueError
