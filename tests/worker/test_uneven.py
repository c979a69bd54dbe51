"""Real ranks on microbatches of different lengths."""

import re
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from pipetui.jobs.job import make_job
from pipetui.jobs.prediction import predict_run
from pipetui.runs.run import Run
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.worker.data import Corpus
from pipetui.worker.model import build_units
from tests import torchrun
from tests.support import tiny

LENGTHS = (8, 1, 3, 8, 2, 5, 7, 4)
EXAMPLE = Path(__file__).parents[2] / "examples" / "order_microbatches.py"


def ran(launcher, **values):
    settings = tiny(**{"microbatches": 8, "sequence_length": 8, "warmup": 0, "steps": 2} | values)
    state = Run(make_job(settings), verify=not settings.emulate).execute(launcher)
    state.raise_failure()
    return state


def loss_over_real_tokens(settings):
    """On one padded batch: attention is causal, so what follows a token cannot change its loss."""
    inputs, targets = Corpus(settings).batch(0)
    lengths = torch.tensor(LENGTHS).repeat_interleave(settings.sequences_per_microbatch)
    is_real = torch.arange(8) < lengths[:, None]
    logits = build_units(settings, range(settings.units))(inputs)
    return functional.cross_entropy(logits[is_real], targets[is_real]).item()


@pytest.mark.parametrize("name", SCHEDULE_TYPES)
def test_every_schedule_has_one_processs_gradients(launcher, name):
    runtime = "tuned" if len(name) % 2 else "stock"
    state = ran(launcher, schedule=name, microbatch_lengths=LENGTHS, runtime=runtime)
    assert state.verification.gradient_error < 1e-6
    assert state.figures[0].loss == pytest.approx(
        loss_over_real_tokens(state.job.settings), rel=1e-5
    )


def test_a_rank_holds_and_counts_only_the_real_tokens(launcher, calibration, tmp_path):
    steps = LENGTHS, (1,) * 8
    (file := tmp_path / "lengths.txt").write_text("\n".join(map(str, steps[0] + steps[1])))
    state = ran(launcher, schedule="gpipe", microbatch_lengths=str(file), steps=3)
    sequences = state.job.settings.sequences_per_microbatch
    tokens = [step.tokens_per_second * step.seconds for step in state.figures]
    assert tokens == pytest.approx([sequences * sum(steps[n % 2]) for n in range(3)])
    predicted = predict_run(state.job).report()["peak_activation_bytes"]
    assert list(state.figures[0].peak_bytes) == pytest.approx(predicted, rel=0.02)
    assert state.figures[1].peak_bytes < state.figures[2].peak_bytes == state.figures[0].peak_bytes


def test_emulated_stages_sleep_each_microbatchs_cost(launcher):
    state = ran(launcher, emulate=4, microbatches=3, microbatch_costs=(1, 5, 2))
    assert [state.job.emulated_seconds()[1, "B", n] for n in range(3)] == [0.008, 0.04, 0.016]
    slept = {span.action: span.duration for span in state.typical_timeline.lanes[1].spans}
    assert all(slept[action] >= state.job.emulated_seconds()[action] for action in slept)


def test_the_example_reorders_each_step_and_trains_as_it_would_have(tmp_path):
    """Both loops run in one job, as importing torch takes most of the time."""
    text = EXAMPLE.read_text().replace("dist.destroy_process_group()", "")
    given = text.replace("pipetui.order_microbatches(lengths, processes=ranks)", "list(range(8))")
    (script := tmp_path / "both.py").write_text(text + re.sub(r"dist.init.*", "", given))
    with torchrun.agent("--nproc-per-node=2", script, port=torchrun.free_port()) as agent:
        orders, losses = zip(
            *re.findall(r"order (.*), loss (\S+)", torchrun.finish(agent)), strict=True
        )
    assert len(set(orders[:3])) == 3 and len(set(orders[3:])) == 1
    assert list(map(float, losses[:3])) == pytest.approx(list(map(float, losses[3:])), rel=1e-5)
