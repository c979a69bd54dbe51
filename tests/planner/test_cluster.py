"""The search of degrees, and what it says when nothing fits."""

import re
from dataclasses import replace
from itertools import product

import pytest

from pipetui.base.errors import InputError
from pipetui.planner.parallelism import bounds
from pipetui.planner.parallelism import request as cluster_request
from pipetui.planner.parallelism.setups import SetupSearch
from pipetui.render.palette import DARK
from pipetui.render.reports import plan_words
from pipetui.schedules.catalog import build
from pipetui.schedules.registry import SCHEDULE_TYPES, Shape
from pipetui.settings.model import Settings
from tests.planner.helpers import plan_for, request
from tests.support import prediction_of

MODEL = {"model": "llama-3.1-8b", "layers": 12, "gpu": "A100-40", "sequence_length": 8192}
JOB = MODEL | {"gpus": 8, "global_batch_size": 8, "for_": "megatron"}


def estimate_of(settings):
    return prediction_of(settings).estimate


def every_estimate(**model):
    """Megatron's schedules with even stages, on 8 GPUs and a batch of 8."""
    for p, t, size, v, way in product(*[(1, 2, 4, 8)] * 3, (1, 2, 3), ("none", "full")):
        if p * t <= 8 and size <= p * t and p * v <= 12 and (v == 1 or 1 < p <= p * t // size):
            values = {"processes": p, "tensor_parallel": t, "data_parallel": 8 // (p * t)}
            values |= {"microbatch_size": size, "microbatches": p * t // size, "recompute": way}
            values |= {"schedule": "interleaved" if v > 1 else "1f1b", "virtual_stages": v}
            yield estimate_of(Settings().updated(MODEL | model | values))


@pytest.mark.parametrize("values", [{}, {"headroom": 0.55}, {"gpu": "H100"}])
def test_no_plain_setup_that_fits_is_faster_than_the_plan(values):
    plan = plan_for(**JOB | values)
    best = min(each.step_seconds for each in every_estimate(**values) if each.fits)
    assert plan.prediction.step_seconds <= best * (1 + 1e-9)


def test_each_of_the_best_few_is_what_its_settings_give():
    plan = plan_for(**JOB)
    times = [setup.step_seconds for setup in plan.setups]
    assert (len(times), times[0]) == (5, plan.prediction.step_seconds)
    assert times == sorted(times)
    for setup in plan.setups:
        again = estimate_of(setup.settings)
        assert (again.step_seconds, again.peak_bytes) == (setup.step_seconds, setup.peak_bytes)
        assert (again.fits, again.setup.degrees.gpus, again.global_batch_size) == (True, 8, 8)
        assert setup.settings.schedule in ("1f1b", "interleaved")


def test_what_is_given_is_kept():
    pins = {"processes": 4, "tensor_parallel": 2, "recompute": "full", "virtual_stages": 3}
    (setup,) = plan_for(**JOB | pins).setups
    assert pins.items() <= setup.report().items()


def test_other_schedules_win_a_deep_pipeline_where_megatron_is_not_asked_for():
    deep = JOB | {"processes": 4, "gpu": "H100"}
    own, free = plan_for(**deep), plan_for(**deep | {"for_": None})
    assert free.schedule.splits_backwards and not own.schedule.splits_backwards
    assert free.prediction.step_seconds < own.prediction.step_seconds


@pytest.mark.parametrize(
    ("pins", "name", "offered"),
    [
        ({"tensor_parallel": 3}, "tensor_parallel", "1, 2, 4 or 8"),
        ({"processes": 3}, "processes", "1, 2, 4 or 8"),
        ({"tensor_parallel": 4, "data_parallel": 4}, "data_parallel", "1 or 2"),
        ({"data_parallel": 2, "microbatch_size": 3}, "microbatch_size", "1, 2 or 4"),
        ({"gpus": 104, "global_batch_size": 7}, "global_batch_size", "a batch of 104"),
    ],
)
def test_degrees_that_do_not_divide_are_refused_with_those_that_do(pins, name, offered):
    with pytest.raises(InputError, match=offered):
        plan_for(**JOB | pins)
    assert plan_for(**JOB | pins | {name: int(re.findall(r"\d+", offered)[0])}).setups


def test_when_nothing_fits_each_change_that_is_named_does():
    job = JOB | {"layers": 32, "gpus": 2, "offload_optimizer": False}
    with pytest.raises(InputError) as caught:
        plan_for(**job)
    too_large, changes = str(caught.value).split("It would fit with ")
    assert "Nothing fits in 36.0 GiB (40 GiB less 10% headroom)" in too_large
    assert re.search(r"needs [\d.]+ GiB: 44\.9 GiB of optimizer state", too_large)
    assert changes == "offload_optimizer on, 4 GPUs or 2 A100-80s."
    for change in {"offload_optimizer": True}, {"gpus": 4}, {"gpu": "A100-80"}:
        assert plan_for(**job | change).prediction.estimate.fits
    with pytest.raises(InputError, match="Nothing fits"):
        plan_for(**job | {"gpus": 3})


def test_given_degrees_that_do_not_fit_are_told_of_recomputing():
    fixed = MODEL | {"processes": 4, "microbatches": 8, "sequence_length": 16_384}
    with pytest.raises(InputError, match="It would fit with recompute full"):
        plan_for(**fixed, for_="megatron")
    assert plan_for(**fixed, for_="megatron", recompute="full").prediction.estimate.fits


@pytest.mark.parametrize("pins", [{"microbatch_size": 1}, {}])
def test_a_setup_with_very_many_microbatches_is_found_when_it_alone_fits_or_wins(monkeypatch, pins):
    job = JOB | {"layers": 32, "gpus": 4, "global_batch_size": 32, "gpu": "H100"} | pins
    expected = plan_for(**job).setups[0]
    assert expected.settings.microbatches > 4
    monkeypatch.setattr(cluster_request, "_USUAL_MICROBATCHES", 4)
    assert plan_for(**job).setups[0] == expected


def test_llama_70b_fits_on_32_gpus_with_a_batch_of_8192():
    job = {"model": "llama-3.1-70b", "gpu": "H100", "gpus": 32, "global_batch_size": 8192}
    job |= {"shard_weights": False, "offload_optimizer": False}
    search = SetupSearch(request(**job, sequence_length=8192, microbatch_size=1, for_="megatron"))
    found = next(search.found[0] for _ in search.steps() if search.found)
    assert found.request.microbatches > 2048 and estimate_of(found.rated.settings).fits


def test_advice_is_never_what_was_given():
    job = {"model": "llama-3.1-8b", "gpu": "H100", "gpus": 8, "global_batch_size": 131_072}
    search = SetupSearch(request(**job, recompute="full", for_="megatron"))
    assert any(search.found for _ in search.steps())
    with pytest.raises(InputError, match="It would fit with") as caught:
        plan_for(**JOB | {"layers": 32, "gpus": 1, "recompute": "full"})
    assert "recompute" not in str(caught.value).partition("It would fit with")[2]


@pytest.mark.parametrize("name", SCHEDULE_TYPES)
def test_the_shortcut_to_a_long_schedules_peak_is_exact(name):
    shape = Shape(4, 80, SCHEDULE_TYPES[name].virtual_stages, None)
    peaks = build(name, *shape).peaks([1] * 8)
    assert bounds._steady_peaks(name, shape) == [peaks[0], peaks[-1]]


def first_found(**job):
    search = SetupSearch(request(**job), wanted=1)
    list(search.steps())
    return search.found[0].rated.settings


@pytest.mark.slow
def test_deepseek_gets_its_experts_spread_wide_uncut_and_overlapped():
    job = {"model": "deepseek-v3", "gpu": "H100", "gpus": 1024, "global_batch_size": 4096}
    own = first_found(**job, for_="megatron")
    assert (own.expert_parallel in (32, 64), own.expert_tensor_parallel) == (True, 1)
    assert (own.overlap_expert_parallel, own.schedule) == (True, "interleaved-overlap")
    assert (own.precision, own.gradient_precision, own.optimizer_precision) == (
        "bf16",
        "fp32",
        "fp32",
    )


def test_long_sequences_get_context_parallelism():
    job = {"model": "llama-3.1-70b", "gpu": "H200", "gpus": 128, "global_batch_size": 32}
    job |= {"sequence_length": 131_072, "for_": "megatron"}
    free, pinned = first_found(**job), first_found(**job, context_parallel=1)
    assert free.context_parallel >= 4
    assert estimate_of(free).step_seconds < 0.95 * estimate_of(pinned).step_seconds


def test_no_more_layers_are_recomputed_than_must_be():
    pins = {"processes": 2, "tensor_parallel": 1, "schedule": "1f1b", "split": "13,13"}
    pins |= {"offload_optimizer": False, "microbatch_size": 1, "context_parallel": 1}
    own = first_found(**JOB | pins | {"headroom": 0.35})
    assert own.recompute == "full" and 1 < own.recompute_layers < 6 and estimate_of(own).fits
    assert not estimate_of(replace(own, recompute_layers=own.recompute_layers - 1)).fits


def test_the_optimizer_is_offloaded_where_nothing_else_fits():
    own = first_found(**JOB | {"layers": 32, "gpus": 2})
    assert own.offload_optimizer and estimate_of(own).fits


def test_a_plan_says_when_a_pipeline_does_not_pay():
    plan = plan_for(**JOB | {"gpu": "H200"})
    assert plan.schedule.processes == 1
    assert "A pipeline does not pay here" in plan_words.summary(plan, None, DARK)[-1].plain


def test_no_other_size_of_group_is_faster():
    job = MODEL | {"gpus": 4, "global_batch_size": 14, "processes": 4, "gpu": "H200"}
    job |= {"schedule": "interleaved", "virtual_stages": 3, "split": "3,10x2,3", "for_": "megatron"}
    times = {size: plan_for(**job, group_size=size).makespan for size in (5, 7, 8)}
    assert len(set(times.values())) > 1
    assert plan_for(**job).makespan == min(times.values())


def test_what_would_be_tight_is_called_so():
    fixed = MODEL | {"processes": 4, "microbatches": 8, "for_": "megatron", "schedule": "1f1b"}
    with pytest.raises(InputError, match=r"It is tight.* less headroom") as caught:
        plan_for(**fixed, headroom=0.7)
    assert "not fit" not in str(caught.value) and "Nothing fits" not in str(caught.value)


def test_no_more_is_offloaded_than_the_host_has_room_for():
    job = {"model": "llama-3.1-70b", "gpu": "H200", "gpus": 8, "global_batch_size": 8}
    job |= {"sequence_length": 131_072, "for_": "megatron"}
    own = first_found(**job)
    assert own.offload_optimizer and not prediction_of(own).costs.notes
    greedy = own.updated({"recompute": "none", "offload_layers": 66})
    assert "its host is taken to have only 128" in prediction_of(greedy).costs.notes[0]


def test_a_job_that_is_tight_only_with_its_optimizer_offloaded_is_called_tight():
    job = {"model": "llama-3.1-8b", "gpu": "H100", "gpus": 1, "global_batch_size": 8}
    with pytest.raises(InputError, match=r"offload the optimizer\. It is tight"):
        plan_for(**job, sequence_length=32_768)


def test_a_pinned_overlap_is_kept():
    job = {"model": "mixtral-8x7b", "layers": 8, "gpu": "H100", "gpus": 16, "processes": 2}
    job |= {"global_batch_size": 64, "overlap_expert_parallel": True}
    assert first_found(**job).overlap_expert_parallel
    with pytest.raises(InputError, match="1F1B has no pairs"):
        first_found(**job, schedule="1f1b")
