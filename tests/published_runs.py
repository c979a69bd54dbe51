"""Published training runs as settings, by way of the config.json that a user would write."""

import json
import zlib
from itertools import accumulate, combinations, pairwise
from typing import NamedTuple

from pipetui.base.text import GIB
from pipetui.schedules.groups import needed_group
from pipetui.settings.model import Settings
from tests.support import published

EARLIER, RECENT = published("runs"), published("recent")
# Its memory is DeepSpeed's, and how it was read is not stated.
NOT_MEGATRON = "bloom"
# Its peak is unknown, so its runs count only for their memory.
UNTIMED_GPU = "H100-96"
_LIGHT_RECOMPUTE = {"recompute": "selective", "recompute_modules": "layernorm,moe_act"}


class Run(NamedTuple):
    id: str
    is_recent: bool
    settings: Settings
    step_seconds: float
    # The same settings under other releases of the software.
    other_releases: list
    # GiB on each rank that was measured, or else on the fullest alone.
    memory: list
    has_real_routing: bool = False

    @property
    def source(self):
        """Its publisher: the releases of one repository are no check on each other."""
        name = self.id.partition("/")[0]
        return next((each for each in ("dgxc", "torchtitan") if name.startswith(each)), name)

    @property
    def is_timed(self):
        return self.settings.gpu != UNTIMED_GPU

    def job(self, across_releases):
        """Its source, and what its layout leaves alone."""
        own = self.settings
        gpus = own.processes * own.tensor_parallel * own.context_parallel * own.data_parallel
        batch = own.global_batch_size, own.sequence_length
        table = self.id.partition("/")[0]
        return (
            self.source if across_releases else table,
            own.model,
            own.gpu,
            gpus,
            batch,
            own.precision,
            self.has_real_routing,
        )

    def memory_errors(self, prediction):
        estimated = [size / GIB for size in prediction.memory_bytes]
        if len(self.memory) == 1:
            estimated = [max(estimated)]
        return [own / theirs - 1 for own, theirs in zip(estimated, self.memory, strict=False)]


def all_runs(folder):
    """Their configs are written to the folder."""
    earlier = [_earlier_run(run, folder) for run in EARLIER["runs"]]
    return earlier + [_recent_run(run, folder) for run in RECENT["runs"]]


def rival_layouts(runs, across_releases=False):
    """Pairs of layouts of one job from one source that are over 10% apart, the faster first.

    A source is one table of results, or `across_releases` all of one publisher's.
    """
    timed = sorted((run for run in runs if run.is_timed), key=lambda run: run.step_seconds)
    return [
        (fast, slow)
        for fast, slow in combinations(timed, 2)
        if fast.job(across_releases) == slow.job(across_releases)
        and fast.settings != slow.settings
        and slow.step_seconds > 1.1 * fast.step_seconds
    ]


def _written(config, folder):
    """Like configs are one file, so that the runs of one model have the same settings."""
    text = json.dumps(config)
    path = folder / f"{zlib.crc32(text.encode()):08x}.json"
    path.write_text(text)
    return str(path)


def _memory_of(run):
    peak = run.get("peak_memory")
    return run.get("memory_by_pp_rank") or ([peak] if peak else [])


def _recent_run(run, folder):
    model, values = RECENT["models"].get(run["model"]), run["settings"]
    values = {"model": _written(model["config"], folder) if model else run["model"], **values}
    if values.get("schedule") == "interleaved":
        values["group_size"] = needed_group(values["processes"], values["microbatches"])
    times = run["step_seconds"], run.get("other_releases", [])
    settings = Settings().updated(values)
    return Run(run["id"], True, settings, *times, _memory_of(run), run.get("real_routing", False))


def _config_of(run):
    config = {
        "model_type": "llama" if run["gated_ffn"] else "gpt2",
        "num_hidden_layers": run["layers"],
        "hidden_size": run["hidden"],
        "num_attention_heads": run["heads"],
        "num_key_value_heads": run["kv_heads"],
        "head_dim": run["head_dim"],
        "intermediate_size" if run["gated_ffn"] else "n_inner": run["ffn"],
        "vocab_size": run["vocab"],
        "max_position_embeddings": run["seq"],
        "tie_word_embeddings": run["tied_embeddings"],
    }
    if moe := run["moe"]:
        config |= {
            "model_type": "deepseek_v3" if run["mla"] else "qwen3_moe",
            "num_local_experts": moe["experts"],
            "num_experts_per_tok": moe["top_k"],
            "moe_intermediate_size": moe["expert_ffn"],
            "n_shared_experts": moe["shared_ffn"] // moe["expert_ffn"],
            "first_k_dense_replace": moe["dense_layers"],
            **(run["mla"] or {}),
        }
    return config


def _earlier_run(run, folder):
    cuts = [1 + 2 * layers for layers in accumulate(run["layer_split"][:-1])]
    settings = Settings().updated(
        {
            "model": _written(_config_of(run), folder),
            "gpu": run["gpu"],
            "sequence_length": run["seq"],
            "schedule": run["schedule"],
            "processes": run["pp"],
            "virtual_stages": run["v"],
            "microbatches": run["microbatches"],
            "microbatch_size": run["microbatch"],
            "split": [b - a for a, b in pairwise([0, *cuts, 2 * run["layers"] + 2])],
            "tensor_parallel": run["tp"],
            "data_parallel": run["dp"],
            "context_parallel": run["cp"],
            "expert_parallel": run["ep"],
            **(
                _LIGHT_RECOMPUTE if run["recompute"] == "light" else {"recompute": run["recompute"]}
            ),
            "sequence_parallel": run["sequence_parallel"],
            "flash_attention": run["flash_attention"],
            "shard_optimizer": run["optimizer_sharding"],
            "overlap_tensor_parallel": run["tp_overlap"],
            "overlap_data_parallel": run["dp_overlap"],
            "overlap_expert_parallel": run.get("ep_overlap", False),
        }
    )
    return Run(run["id"], False, settings, run["step_seconds"], [], _memory_of(run))
