"""Reading a Megatron log: its table of arguments, its iterations' times and its memory.

Lines are searched and not matched, as launchers put a rank or a time before each.
"""

import re
from collections.abc import Iterable, Mapping
from statistics import median

from pipetui.base.command_line import CommandLine
from pipetui.base.errors import InputError
from pipetui.base.text import MIB
from pipetui.costs.models.families.megatron import MODEL_FLAGS
from pipetui.frameworks.job_profile import Measured
from pipetui.frameworks.megatron.launch import PADDED_VOCABULARY, READ_FLAGS, Launch
from pipetui.frameworks.megatron.splits import LAYERS_PER_STAGE, LAYOUT, STAGES_PER_RANK
from pipetui.frameworks.megatron.unmodelled import UNMODELLED

_TABLE_START, _TABLE_END = "-- arguments --", "-- end of arguments --"
_ARGUMENT = re.compile(r"(?<!\w)(\w{1,80}) \.{2,}+ (.*)")
# Another rank's text may follow one of these on its line.
_PYTHON_WORD = re.compile("True|False|None")
_ITERATION = re.compile(r"elapsed time per iteration \(ms\): ([0-9]{1,12}\.?[0-9]*)")
_BATCH = re.compile(r"global batch size: +([0-9]+)")
_MEMORY = re.compile(r"max allocated: ([0-9]{1,12}\.?[0-9]*)")
_VOCABULARY = re.compile(r"padded vocab \(size.*new size: ([0-9]+)")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# The arguments whose name is not their flag's.
_NAMES = {
    "--fp8-format": "fp8",
    "--fp4-format": "fp4",
    "--microbatch-group-size-per-virtual-pipeline-stage": "microbatch_group_size_per_vp_stage",
    "--overlap-p2p-communication-warmup-flush": "overlap_p2p_comm_warmup_flush",
    "--use-nccl-ub": "nccl_ub",
    STAGES_PER_RANK: "virtual_pipeline_model_parallel_size",
}
# The flags that turn an argument off.
_SWITCHED_OFF = {
    "--disable-bias-linear": "add_bias_linear",
    "--no-position-embedding": "add_position_embedding",
    "--no-gradient-accumulation-fusion": "gradient_accumulation_fusion",
    "--no-bias-dropout-fusion": "bias_dropout_fusion",
}
# A table has every argument. Nobody typed these, so a change must not list them as flags to remove.
_DEFAULTS = """
    --attention-backend auto --context-parallel-size 1 --cpu-offloading-num-layers 0
    --data-parallel-sharding-strategy optim_grads_params --exp-avg-dtype fp32
    --exp-avg-sq-dtype fp32 --expert-model-parallel-size 1 --fp4-recipe nvfp4 --fp8-recipe delayed
    --main-grads-dtype fp32 --moe-flex-dispatcher-backend deepep --moe-layer-freq 1
    --moe-token-dispatcher-type allgather --num-distributed-optimizer-instances 1
    --kv-lora-rank 32 --qk-head-dim 128 --qk-pos-emb-head-dim 64 --v-head-dim 128
    --moe-router-topk 2 --softmax-type vanilla --cuda-graph-impl none --cp-comm-type p2p
    --empty-unused-memory-level 0 --optimizer adam --optimizer-offload-fraction 1.0
    --main-params-dtype fp32 --transformer-impl transformer_engine --ckpt-format torch_dist
    --outer-dp-sharding-strategy no_shard
"""
_TORCH_TYPES = {"torch.float32": "fp32", "torch.bfloat16": "bf16", "torch.float16": "fp16"}
_LISTS = ("--recompute-modules", "--cp-comm-type", "--rampup-batch-size", "--spec")


class _Log:
    """What has been read so far. A job that starts again with other arguments is a new one."""

    def __init__(self) -> None:
        self.arguments: dict[str, str] = {}
        self.table: dict[str, str] | None = None
        self.milliseconds: list[float] = []
        self.mebibytes = 0.0
        self.vocabulary = ""
        self.ran_out_of_memory = False
        self.has_iterated = False

    def read(self, line: str) -> None:
        if _TABLE_START in line:
            self.table = {}
        elif self.table is not None:
            if _TABLE_END in line:
                self.end_table()
            elif found := _ARGUMENT.search(_COLOURS.sub("", line)):
                word = _PYTHON_WORD.match(found[2])
                self.table[found[1]] = word[0] if word else found[2].strip()
        elif "per iteration" in line and (found := _ITERATION.search(line)):
            batch = _BATCH.search(line, found.end())
            # A batch that is still ramping up takes less time.
            if self.has_iterated and (
                not batch or batch[1] == self.arguments.get("global_batch_size")
            ):
                self.milliseconds.append(float(found[1]))
            self.has_iterated = True
        elif "max allocated" in line and (found := _MEMORY.search(line)):
            self.mebibytes = max(self.mebibytes, float(found[1]))
        elif "padded vocab" in line and (found := _VOCABULARY.search(line)):
            self.vocabulary = found[1]
        elif "out of memory" in line and ("CUDA" in line or "HIP" in line):
            self.ran_out_of_memory = True

    def end_table(self) -> None:
        table, self.table = self.table or {}, None
        if "num_layers" not in table:  # another program's
            return
        if _job_of(table) != _job_of(self.arguments):
            self.milliseconds, self.mebibytes = [], 0.0
        self.arguments, self.has_iterated, self.ran_out_of_memory = table, False, False


def read_log(lines: Iterable[str]) -> Launch | None:
    """None if it is no log of Megatron's. Raises InputError with words that follow its name."""
    log = _Log()
    for line in lines:
        log.read(line.replace("\N{NO-BREAK SPACE}", " "))  # as when it is copied from a web page
    if log.table and not log.arguments:
        raise InputError("it ends within the table of arguments.")
    if not log.arguments:
        if log.has_iterated:
            raise InputError("it has no table of arguments. Give the log that has rank 0's lines.")
        return None
    flags, gpus = _job_of(log.arguments)
    if log.vocabulary:
        flags.setdefault(PADDED_VOCABULARY, (log.vocabulary,))
    measured = Measured(
        median(log.milliseconds) / 1000 or None if log.milliseconds else None,
        len(log.milliseconds),
        round(log.mebibytes * MIB) or None,
        log.ran_out_of_memory,
    )
    return Launch(flags, gpus, measured, {"--vocab-size": "the tokenizer"})


def _job_of(arguments: Mapping[str, str]) -> tuple[CommandLine, int]:
    """The flags that matter here and that the arguments stand for, and the GPUs."""
    flags = CommandLine()
    for flag in dict.fromkeys([*MODEL_FLAGS, *sorted(READ_FLAGS), *UNMODELLED]):
        value = arguments.get(_NAMES.get(flag, flag[2:].replace("-", "_")), "None")
        if flag in _SWITCHED_OFF:
            value = str(arguments.get(_SWITCHED_OFF[flag]) == "False")
        if value not in ("None", "False", "", "[]"):
            flags[flag] = _values_of(flag, value)
    defaults = CommandLine.of(_DEFAULTS.split())
    flags = flags.changed([flag for flag in flags if flags[flag] == defaults.get(flag)], {})
    if "--fp16" not in flags:
        flags.pop("--accumulate-allreduce-grads-in-fp32", None)  # it follows from --bf16
    if LAYOUT in flags or LAYERS_PER_STAGE in flags:
        flags.pop(STAGES_PER_RANK, None)  # Megatron worked it out from those
    gpus = arguments.get("world_size", "")
    return flags, int(gpus) if re.fullmatch("[0-9]{1,7}", gpus) else 0


def _values_of(flag: str, value: str) -> tuple[str, ...]:
    """From the way in which Python prints them."""
    if value == "True":
        return ()
    if flag in _LISTS:
        return tuple(re.findall(r"[\w.+]+", value))
    value = _TORCH_TYPES.get(value, value.removeprefix("AttnBackend."))
    return (value.replace(" ", "").strip("()") if value[0] in "[(" and flag != LAYOUT else value,)
