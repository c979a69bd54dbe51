"""Estimates for GPUs against published runs: as shipped, and with each source left out of the fit.

It also times whole commands.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

from pipetui.costs.gpus import constants
from pipetui.estimates.estimate import Fit as MemoryFit
from tests.benchmarks.fitting import Case, Fit, memory_errors
from tests.published_runs import NOT_MEGATRON, all_runs, rival_layouts

LLAMA = "--model llama-3.1-70b --gpu H100 --sequence-length 8192"
DEEPSEEK = "--model deepseek-v3 --gpu H800 --gpus 2048 --global-batch-size 15360"
COMMANDS = [
    f"simulate {LLAMA} --processes 8 --tensor-parallel 8 --data-parallel 8 --microbatches 64",
    f"plan {LLAMA} --gpus 512 --global-batch-size 512 --for megatron",
    f"plan {LLAMA} --gpus 512 --global-batch-size 512",
    f"plan {DEEPSEEK} --for megatron",
    f"plan {DEEPSEEK}",
]
DENSE = constants.DENSE, constants.QUANTIZED
# Each row's name, whether its runs are the recent ones, and their kinds.
GROUPS = [
    ("recent: dense (6%)", True, DENSE),
    ("  in 16 bits", True, [constants.DENSE]),
    ("  in FP8 or FP4", True, [constants.QUANTIZED]),
    ("recent: FSDP (10%)", True, [constants.SHARDED]),
    ("recent: experts (15%)", True, [constants.EXPERTS]),
    ("earlier: dense", False, DENSE),
    ("earlier: experts", False, [constants.EXPERTS]),
]


def summary(errors):
    sizes = list(map(abs, errors))
    return f"{fmean(errors):+8.1%}{fmean(sizes):7.1%}{max(sizes):7.1%}"


def print_times(estimates):
    """`estimates` has each case's seconds as shipped, and then with its source left out."""

    def row(name, cases):
        errors = ([own[x] / x.run.step_seconds - 1 for x in cases] for own in estimates)
        print(f"{name:24}{len(cases):4}", *map(summary, errors))

    cases = list(estimates[0])
    print(f"{'Step: bias, mean, worst':29}{'as shipped':>22}{'source left out':>23}")
    for name, is_recent, kinds in GROUPS:
        row(name, [x for x in cases if x.run.is_recent == is_recent and x.estimate.kind in kinds])
    print()
    for source in sorted({case.run.source for case in cases}):
        row(source, [case for case in cases if case.run.source == source])


def print_ranking(estimates):
    by_id = [{case.run.id: seconds for case, seconds in own.items()} for own in estimates]
    print("\nLayouts of one job, over 10% apart, that are ranked right (9 in 10)")
    for name, is_recent, across_releases in (
        ("recent", True, False),
        ("recent, with a publisher's releases as one source", True, True),
        ("earlier", False, False),
    ):
        runs = [x.run for x in estimates[0] if x.run.is_recent == is_recent]
        pairs = rival_layouts(runs, across_releases)
        right = [sum(own[fast.id] < own[slow.id] for fast, slow in pairs) for own in by_id]
        print(f"{name}: {right[0]} of {len(pairs)}, and {right[1]} with the source left out")


def print_memory(cases):
    recent = [case for case in cases if case.run.is_recent]
    earlier = [case for case in cases if not case.run.is_recent]
    others = [x for x in earlier if x.run.source == NOT_MEGATRON]
    rows = {
        "recent: Megatron (3%)": memory_errors(recent, is_sharded=False),
        "recent: torchtitan (15%)": memory_errors(recent, is_sharded=True),
        "earlier: Megatron": memory_errors(earlier, is_sharded=False),
        f"earlier: {NOT_MEGATRON}": [e for x in others for e in x.run.memory_errors(x.prediction)],
    }
    print("\nMemory: bias, mean, worst")
    for name, errors in rows.items():
        print(f"{name:24}{len(errors):4}", summary(errors))
    for name, own in ("recent (under 5%)", recent), ("earlier", earlier):
        over = [case.run.id for case in own if case.estimate.fit is MemoryFit.OVER]
        print(f"Said to exceed their GPU, {name}: {len(over)} of {len(own)}:", *over[:6])


def time_commands():
    for command in COMMANDS:
        times, is_cut = [], False
        for _ in range(3):
            began = time.perf_counter()
            words = [sys.executable, "-m", "pipetui", *command.split()]
            done = subprocess.run(words, check=True, capture_output=True, text=True)
            times.append(time.perf_counter() - began)
            is_cut |= "time limit ended" in done.stderr
        cut = ", cut short" if is_cut else ""
        print(f"{median(times):5.2f} s (longest {max(times):5.2f}{cut})  pipetui {command}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        cases = list(map(Case, all_runs(Path(folder))))
    timed = [case for case in cases if case.run.is_timed]
    estimates = {case: case.estimate.step_seconds for case in timed}, Fit(timed).left_out()
    print_times(estimates)
    print_ranking(estimates)
    print_memory(cases)
    print("\nWhole processes, median of 3 (targets: an estimate 1 s, a search 10 s and uncut)")
    time_commands()
