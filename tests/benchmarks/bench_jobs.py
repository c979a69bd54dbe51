"""Reading a Megatron job and ranking its changes, in a process of its own, beside a bare read."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.reporting import paired_ratio, report, show_ratio
from tests.megatron_jobs import EXAMPLE, iteration_line, log_lines

LOG_BYTES, ROUNDS, TARGET_SECONDS, TIME_LIMIT = 100_000_000, 5, 3, 3
NOISE = " 17: node3:4711:4790 [1] NCCL INFO Channel 03/0 : 17[1] -> 25[1] [send] via NET/IB/1\n"
DEEPSEEK = """
--num-layers 61 --hidden-size 7168 --ffn-hidden-size 18432 --num-attention-heads 128 --swiglu
--multi-latent-attention --q-lora-rank 1536 --kv-lora-rank 512 --vocab-size 129280 --bf16
--num-experts 256 --moe-router-topk 8 --moe-ffn-hidden-size 2048 --moe-layer-freq [0]*3+[1]*58
--moe-shared-expert-intermediate-size 2048 --mtp-num-layers 1 --disable-bias-linear
--normalization RMSNorm --position-embedding-type rope --untie-embeddings-and-output-weights
--seq-length 4096 --micro-batch-size 1 --global-batch-size 8192 --sequence-parallel
--tensor-model-parallel-size 2 --expert-model-parallel-size 64 --expert-tensor-parallel-size 1
--pipeline-model-parallel-size 8 --pipeline-model-parallel-layout 'Et*3|(tt|)*29m|L'
--use-distributed-optimizer --recompute-granularity selective --recompute-modules mla_up_proj mlp
"""
RANKING = """
import sys
from pipetui.frameworks.opening import open_profile
from pipetui.planner.changes.review import Review
review = Review(open_profile(sys.argv[1], {"gpu": "H100"}))
[change.report() for change in [*review.changes, review.precision_change] if change]
"""
BARE_READ = "import sys\nfor line in open(sys.argv[1]): pass"


def timed(*arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - began


def write_log(path, line):
    path.write_text("\n".join(log_lines()) + "\n" + line * (LOG_BYTES // len(line)))
    return path


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        launch = "torchrun --nnodes 128 --nproc-per-node 8 pretrain_gpt.py"
        (folder / "deepseek.sh").write_text(launch + DEEPSEEK.replace("\n", " "))
        iteration = iteration_line(5, 3000) + "\n"
        files = {
            "Llama 70B's script, 256 GPUs": EXAMPLE,
            "DeepSeek-V3's script, 1,024 GPUs": folder / "deepseek.sh",
            "100 MB of other ranks' lines": write_log(folder / "noise.out", NOISE),
            "100 MB of iterations": write_log(folder / "iterations.out", iteration),
        }
        for what, path in files.items():
            pairs = [
                (timed("-c", RANKING, path), timed("-c", BARE_READ, path)) for _ in range(ROUNDS)
            ]
            own, bare = zip(*pairs, strict=True)
            median = statistics.median(own)
            words = f"{median:.2f} s, {show_ratio(paired_ratio(own, bare))} a bare read"
            report(what, words, f"{TARGET_SECONDS} s", median < TARGET_SECONDS)
            whole = timed("-m", "pipetui", "plan", path, "--gpu=H100", f"--time-limit={TIME_LIMIT}")
            target = f"that and the limit of {TIME_LIMIT} s"
            report("  with the search", f"{whole:.2f} s", target, whole < median + TIME_LIMIT)
