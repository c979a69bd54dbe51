"""Megatron jobs as people have them, for tests and benchmarks."""

from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples" / "llama-70b.sh"
LLAMA_8B = (
    "--num-layers 32 --hidden-size 4096 --ffn-hidden-size 14336 --num-attention-heads 32 "
    "--group-query-attention --num-query-groups 8 --swiglu --disable-bias-linear "
    "--normalization RMSNorm --position-embedding-type rope --vocab-size 128256 "
    "--untie-embeddings-and-output-weights --attention-dropout 0 --hidden-dropout 0 "
    "--seq-length 4096 --micro-batch-size 1 --global-batch-size 64 --bf16 "
    "--cross-entropy-loss-fusion"
)
# The same job with TP 2 and P 2 on 16 GPUs, as Megatron prints its arguments.
ARGUMENTS = {
    "accumulate_allreduce_grads_in_fp32": True,
    "add_bias_linear": False,
    "attention_backend": "AttnBackend.auto",
    "attention_dropout": 0.0,
    "bf16": True,
    "cp_comm_type": ["p2p"],
    "cross_entropy_loss_fusion": True,
    "exp_avg_dtype": "torch.float32",
    "ffn_hidden_size": 14336,
    "fp8": None,
    "fp8_recipe": "delayed",
    "global_batch_size": 64,
    "group_query_attention": True,
    "hidden_dropout": 0.0,
    "hidden_size": 4096,
    "kv_lora_rank": 32,
    "micro_batch_size": 1,
    "moe_layer_freq": 1,
    "normalization": "RMSNorm",
    "num_attention_heads": 32,
    "num_experts": None,
    "num_layers": 32,
    "num_query_groups": 8,
    "pipeline_model_parallel_size": 2,
    "position_embedding_type": "rope",
    "recompute_modules": None,
    "seq_length": 4096,
    "swiglu": True,
    "tensor_model_parallel_size": 2,
    "untie_embeddings_and_output_weights": True,
    "use_distributed_optimizer": False,
    "virtual_pipeline_model_parallel_size": None,
    "vocab_size": None,
    "world_size": 16,
}
LOGGED_FLAGS = "--tensor-model-parallel-size 2 --pipeline-model-parallel-size 2"
OUT_OF_MEMORY = "[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."


def script_with(flags="", gpus=16):
    return f"torchrun --nproc_per_node {gpus} pretrain_gpt.py {LLAMA_8B} {flags}\n"


def table_lines(**changes):
    yield "------------------------ arguments ------------------------"
    for name, value in (ARGUMENTS | changes).items():
        yield f"  {name} {'.' * (48 - len(name))} {value}"
    yield "-------------------- end of arguments ---------------------"
    yield " > padded vocab (size: 128200) with 56 dummy tokens (new size: 128256)"


def iteration_line(number, milliseconds, batch=64):
    return (
        f" [2026-01-01 10:00:00] iteration {number:8d}/    1000 | consumed samples: {64 * number} |"
        f" elapsed time per iteration (ms): {milliseconds:.1f} | learning rate: 1.000000E-04 |"
        f" global batch size: {batch:5d} | lm loss: 7.100000E+00 | loss scale: 1.0 |"
    )


def memory_line(rank, mebibytes):
    return (
        f"[Rank {rank}] (after 2 iterations) memory (MB) | allocated: 100.0 | "
        f"max allocated: {mebibytes} | reserved: 70000.0 | max reserved: 70000.0"
    )


def log_lines(times=(9000, 3100, 3000, 2900), **changes):
    iterations = [iteration_line(number, time) for number, time in enumerate(times, 1)]
    return [*table_lines(**changes), *iterations, memory_line(0, 51200.0), memory_line(8, 40000.5)]
