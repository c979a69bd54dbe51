"""Printed plans and advised changes, read back from text."""

import random
import shlex

import pytest

from pipetui.base.errors import InputError
from pipetui.costs.calibration import ORDINARY
from pipetui.frameworks.megatron.arguments import rewritten
from pipetui.frameworks.opening import open_file
from pipetui.planner.changes.review import Review
from pipetui.planner.inputs import request_for
from pipetui.planner.parallelism.search import start_search
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import PlanOptions
from pipetui.sources.choose import choose_source
from tests.megatron_jobs import LOGGED_FLAGS, OUT_OF_MEMORY, log_lines, script_with

MODELS = {"llama-3.1-8b": 16, "qwen2.5-7b": 8, "mixtral-8x7b": 32, "llama-3.1-70b": 64}
OPTIONAL = [
    "--use-distributed-optimizer",
    "--overlap-grad-reduce",
    "--sequence-parallel",
    "--fp8-format hybrid",
    "--grad-reduce-in-bf16",
    "--recompute-granularity full --recompute-method block --recompute-num-layers 2",
    "--num-experts 4 --expert-model-parallel-size 2 --sequence-parallel",
    "--micro-batch-size 2",
    "--attention-backend unfused",
    "--mtp-num-layers 1",
]


@pytest.fixture
def review(tmp_path):
    def of(text, **flags):
        (tmp_path / "job").write_text(text if isinstance(text, str) else "\n".join(text))
        return Review(open_file(tmp_path / "job", {"gpu": "H100", **flags}))

    return of


def searched(settings, options):
    search = start_search(request_for(choose_source(settings, options), lambda: ORDINARY))
    for _ in search.steps():
        pass
    return search.plan()


def figures(estimate):
    return pytest.approx((estimate.step_seconds, estimate.peak_bytes), rel=1e-9)


def with_diff(flags, diff):
    """As a person would edit them."""
    lines = [shlex.join((flag, *values)) for flag, values in flags.items()]
    for line in diff:
        if line.startswith("- "):
            lines.remove(line[2:])
        elif line.startswith("+ --"):
            lines.append(line[2:])
    return "\n".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_printed_plan_reads_back_to_its_figures(review, seed):
    pick = random.Random(seed).choice
    model = list(MODELS)[seed % len(MODELS)]
    values = {"model": model, "gpu": "H100", "precision": pick(["bf16", "fp8"])}
    values |= {"gradient_precision": pick(["bf16", "fp32"]), "sequence_length": pick([2048, 8192])}
    values |= {"optimizer_precision": pick(["bf16", "fp32"]), "flash_attention": seed != 4}
    processes = pick([1, 2, 4])
    options = PlanOptions(
        gpus=MODELS[model],
        global_batch_size=pick([64, 96]),
        for_="megatron",
        processes=processes,
        shard_weights=(processes == 1 and pick([True, None])) or None,
        time_limit=0,
    )
    plan = searched(Settings().updated(values), options)
    back = review(plan.export().text).estimate
    assert (back.step_seconds, back.peak_bytes) == figures(plan.prediction.estimate)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_each_change_gives_what_it_promised_and_trains_the_same(review, seed):
    rng = random.Random(seed)
    processes = rng.choice([1, 2, 4])
    flags = [*rng.sample(OPTIONAL, 3), f"--tensor-model-parallel-size {rng.choice([1, 2, 4])}"]
    flags.append(f"--pipeline-model-parallel-size {processes}")
    if processes > 1 and rng.random() < 0.5:
        flags.append("--num-layers-per-virtual-pipeline-stage 4")
    own = review(script_with(" ".join(flags), gpus=32))
    changes = list(own.changes)
    assert [each.speedup for each in changes] == sorted(each.speedup for each in changes)[::-1]
    if seed % 4 == 0:
        plan = searched(own.search_settings, PlanOptions(**vars(own.job.plan) | {"time_limit": 0}))
        changes.append(best := own.best_of(plan))
        assert best.step_seconds <= plan.prediction.estimate.step_seconds * (1 + 1e-9)
    trained = ("model", "global_batch_size", "sequence_length", "precision", "gradient_precision")
    for change in changes:
        back = review(with_diff(own.variant.flags, change.diff), gpus="32")
        assert (change.step_seconds, change.peak_bytes) == figures(back.estimate), change.title
        assert change.peak_bytes <= own.memory_limit
        for name in trained:
            assert getattr(back.job.settings, name) == getattr(own.job.settings, name), change.title
        assert sum(back.estimate.time_parts) == pytest.approx(back.estimate.step_seconds)


def test_a_change_keeps_a_global_batch_that_was_only_implied(review):
    script = script_with("--micro-batch-size 4").replace("--global-batch-size 64", "")
    changes = review(script, sequence_length="1024", shard_optimizer="on").changes
    assert {change.new.estimate.global_batch_size for change in changes} == {64}


def test_a_change_shows_in_the_part_of_the_time_that_it_is_for(review):
    recompute = "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1"
    own = review(script_with(f"{LOGGED_FLAGS} {recompute} --use-distributed-optimizer"))
    change = next(each for each in own.changes if each.title == "Stop recomputing")
    before, after = own.estimate.time_parts, change.new.estimate.time_parts
    assert before.recomputation > before.compute / 4 and after.recomputation == 0
    assert after.compute == pytest.approx(before.compute)
    assert after.tensor_parallel == pytest.approx(before.tensor_parallel)
    assert "of recomputation" in change.reason
    assert [line[0] for line in change.diff] == ["-"] * 3


def test_a_change_takes_away_the_flags_that_megatron_would_then_refuse(review):
    flags = (
        "--recompute-granularity full --distribute-saved-activations --use-distributed-optimizer"
    )
    own = review(script_with(f"{LOGGED_FLAGS} {flags} --defer-embedding-wgrad-compute"))
    diffs = {each.title: each.diff for each in own.changes}
    for title in "Stop recomputing", "Lower TP from 2 to 1", "Turn sequence parallelism on":
        assert "- --distribute-saved-activations" in diffs[title]
    assert "- --defer-embedding-wgrad-compute" in diffs["Lower P from 2 to 1"]
    assert "- --distribute-saved-activations" not in diffs["Lower P from 2 to 1"]


def test_leaving_fsdp_asks_for_the_overlap_that_came_with_it(review):
    own = review(script_with("--use-megatron-fsdp --fsdp-double-buffer"))
    plain = own.search_settings.updated({"shard_weights": False})
    flags = rewritten(own.variant.flags, own.job.settings, plain)
    assert "--overlap-grad-reduce" in flags and "--fsdp-double-buffer" not in flags


def test_a_change_leaves_the_jobs_own_way_to_split_layers(review):
    own = review(script_with(f"{LOGGED_FLAGS} --decoder-last-pipeline-num-layers 15"))
    change = next(each for each in own.changes if each.title == "Overlap TP traffic")
    assert change.diff == ["+ --sequence-parallel", "+ --tp-comm-overlap"]


def test_a_job_that_does_not_fit_gets_the_changes_that_make_it(review):
    own = review(script_with())
    assert not own.fits and "Shard the optimizer" in [each.title for each in own.changes]
    assert all(each.new.estimate.fits and "GiB" in each.reason for each in own.changes)


def test_a_log_scales_every_time_and_no_gain(review):
    script, log = review(script_with(LOGGED_FLAGS)), review(log_lines())
    assert log.scale * script.estimate.step_seconds == pytest.approx(3.0)
    assert log.changes
    for logged, plain in zip(log.changes, script.changes, strict=True):
        assert logged.step_seconds == pytest.approx(3.0 / plain.speedup)
    near = 1000 * script.estimate.step_seconds
    assert not review(log_lines((9000, near))).is_far_off
    assert review(log_lines((9000, 2 * near))).is_far_off
    assert review(log_lines(), gpus="32").scale == log.scale


def test_after_running_out_of_memory_a_change_must_need_less(review):
    own = review([*log_lines(), OUT_OF_MEMORY])
    assert own.estimate.fits and not own.fits and own.changes
    assert all(each.peak_bytes < 0.9 * own.estimate.peak_bytes for each in own.changes)


def test_a_precision_that_the_gpu_lacks_is_refused_and_never_offered(review):
    assert review(script_with(LOGGED_FLAGS)).precision_change.speedup > 1
    assert review(script_with(LOGGED_FLAGS), gpu="A100-80").precision_change is None
    with pytest.raises(InputError, match="no fp8"):
        review(script_with("--fp8-format hybrid"), gpu="A100-80")
