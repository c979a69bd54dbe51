"""What events, the memory meter and the app's drawing cost a run of the default model."""

import os
import random
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import ExitStack
from dataclasses import replace
from statistics import median
from types import SimpleNamespace

from pipetui.history.store import recent_throughput
from pipetui.history.tasks import StoredRun
from pipetui.jobs.job import make_job
from pipetui.runs.launcher.launcher import Launcher
from pipetui.settings.model import Settings
from tests.benchmarks.reporting import paired_ratio, report, show_ratio
from tests.benchmarks.terminal_clock import TimedTerminal

ROUNDS, STEPS, STEP_PAIRS = 170, 6, 100
JOB = make_job(Settings(steps=STEPS))


def against_a_plain_loop(launcher, rng):
    with ExitStack() as stack:
        store = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "store")
        command = [sys.executable, "-m", "tests.benchmarks.plain_loop"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        ranks = [subprocess.Popen([*command, rank, store], **pipes) for rank in "01"]
        for rank in ranks:
            stack.enter_context(rank)
        app = stack.enter_context(TimedTerminal(f"--steps={STEPS}"))
        app.wait_for("rank 1")

        def plain():
            for rank in ranks:
                rank.stdin.write(f"{STEPS}\n")
            first, _ = (float(rank.stdout.readline()) for rank in ranks)
            return first

        def headless():
            return StoredRun(JOB).execute(launcher).summary.tokens_per_second

        def in_the_app():
            app.seconds_from("^r", "finished")
            app.drain(0.2)
            return recent_throughput("measured", 1)[0].median

        rates = {plain: [], headless: [], in_the_app: []}
        for measure in rates:
            measure()
        for _ in range(ROUNDS):
            for measure in rng.sample(list(rates), 3):
                rates[measure].append(measure())
    report("Plain torch loop", f"{median(rates[plain]):,.0f} tokens/s")
    for what, measure, target in (
        ("events and meter", headless, 0.98),
        ("the app too", in_the_app, 0.98),
    ):
        ratio = paired_ratio(rates[measure], rates[plain])
        report(
            f"Over the plain loop, with {what}", show_ratio(ratio), f"{target}×", ratio[0] >= target
        )


def step_by_step(launcher, rng):
    """The same ranks, with the hooks on and off. Returns a step's seconds."""
    with launcher.launch(2) as ranks:
        jobs = [ranks.load(JOB), ranks.load(replace(JOB, observe=False))]
        rates = [[], []]
        for _ in range(STEP_PAIRS + 2):
            for index in rng.sample((0, 1), 2):
                rates[index].append(ranks.step(jobs[index]).figures.tokens_per_second)
    report(
        "Hooks on over hooks off, step by step",
        show_ratio(paired_ratio(rates[0][2:], rates[1][2:])),
    )
    return JOB.settings.tokens_per_step / median(rates[0])


def hooks_alone(step_seconds):
    """The last rank's hooks for one step, around actions that do nothing."""
    import torch
    from torch.distributed.pipelining import schedules

    from pipetui.recording.memory import ActivationMeter
    from pipetui.recording.probe import Probe
    from pipetui.recording.sink import LineSink
    from pipetui.worker.model import build_units

    def nothing(*_args, **_kwargs):
        pass

    settings, saved = JOB.settings, []
    module = build_units(settings, range(5, 10))
    with torch.autograd.graph.saved_tensors_hooks(saved.append, nothing):
        module(torch.zeros(4, settings.sequence_length, settings.width, requires_grad=True))
    methods = dict.fromkeys(
        ("forward_one_chunk", "backward_one_chunk", "backward_weight_one_chunk"), nothing
    )
    stage = SimpleNamespace(
        stage_index=1, is_last=False, has_backward=True, submod=module, **methods
    )
    schedule = SimpleNamespace(_stages=[stage], _compute_loss=nothing, _loss_fn=None)
    schedule._n_microbatches = settings.microbatches
    meter, work = ActivationMeter([module], print), [SimpleNamespace(wait=nothing)]
    with open(os.devnull, "wb", buffering=0) as nowhere:
        probe = Probe(schedule, LineSink(nowhere.write), measure_memory=False)

        def events():
            with probe.installed(), probe.step():
                for microbatch in range(settings.microbatches):
                    for method in (stage.forward_one_chunk, stage.backward_one_chunk):
                        schedules._wait_batch_p2p(work)
                        method(microbatch)

        def memory():
            for _ in range(settings.microbatches):
                list(map(meter.hold, saved))

        for what, hooks in (
            ("Timing hooks", events),
            ("Memory meter, in the first step only,", memory),
        ):
            seconds = median(timeit.repeat(hooks, number=1, repeat=200, timer=time.perf_counter))
            report(
                f"{what} alone", f"{seconds * 1e3:.2f} ms, {seconds / step_seconds:.2%} of a step"
            )


def main():
    rng = random.Random(0)
    with Launcher() as launcher:
        against_a_plain_loop(launcher, rng)
        hooks_alone(step_by_step(launcher, rng))
