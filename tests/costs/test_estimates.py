"""Estimates for GPUs, against published runs and the papers' formulas."""

from collections import defaultdict
from statistics import fmean

import pytest

from pipetui.base.errors import SettingError
from pipetui.base.text import GIB
from pipetui.estimates.estimate import Fit
from pipetui.settings.model import Settings
from tests.published_runs import NOT_MEGATRON, all_runs, rival_layouts
from tests.support import prediction_of

LLAMA = {"model": "llama-3.1-8b", "gpu": "H100", "schedule": "1f1b", "processes": 4}

COUNT = 8_030_261_248
DEEPSEEK = {"model": "deepseek-v3", "layers": 16, "mtp_layers": 0}
DEEPSEEK |= {"data_parallel": 64, "expert_parallel": 64}


def estimate(**values):
    return prediction_of(Settings().updated(LLAMA | {"microbatches": 8} | values)).estimate


def parts(own):
    """The weights, the gradients and the optimizer's state, over all the ranks."""
    return [sum(part) for part in zip(*own.memory, strict=True)][:3]


@pytest.mark.slow
def test_published_runs_are_within_the_stated_error(tmp_path):
    runs = all_runs(tmp_path)
    times, sizes, seconds, over = defaultdict(list), defaultdict(list), {}, 0
    for run in runs:
        own = (prediction := prediction_of(run.settings)).estimate
        seconds[run.id], kind = own.step_seconds, own.kind.replace("quantized", "dense")
        over += run.is_recent and own.fit is Fit.OVER
        if run.is_timed:
            times[run.is_recent, kind].append(abs(own.step_seconds / run.step_seconds - 1))
        if run.source != NOT_MEGATRON:
            sizes[own.setup.sharding.weights] += map(abs, run.memory_errors(prediction))
    most = {(True, "dense"): 0.06, (True, "sharded"): 0.10, (True, "experts"): 0.15}
    most |= {(False, "dense"): 0.043, (False, "experts"): 0.178}
    assert {key: len(errors) for key, errors in times.items()} == dict(
        zip(most, [88, 41, 60, 123, 10], strict=True)
    )
    assert [key for key in most if fmean(times[key]) > most[key]] == []
    assert max(times[False, "dense"]) <= 0.25
    assert (fmean(sizes[False]) < 0.021, max(sizes[False]) < 0.07) == (True, True)
    assert fmean(sizes[True]) < 0.15
    assert over < 0.05 * sum(run.is_recent for run in runs)
    pairs = rival_layouts(runs)
    assert fmean(seconds[fast.id] < seconds[slow.id] for fast, slow in pairs) > 0.9
    # Measured at 17.6, 19.7, 24.2 and 29.0 s.
    qwen = [seconds[f"moe-zoo/qwen3-235b-{name}"] for name in (276, 245, 200, 167)]
    assert qwen == sorted(qwen)


@pytest.mark.parametrize(
    ("values", "per_token"),
    [
        # Table 2 of arXiv 2205.05198, for h = 768, a = 12, s = 1,024 and t = 4.
        ({"sequence_parallel": False}, 768 * (10 + 24 / 4) + 5 * 12 * 1024 / 4),
        ({}, (768 * 34 + 5 * 12 * 1024) / 4),
        ({"recompute": "selective"}, 768 * 34 / 4),
        ({"recompute": "full", "sequence_parallel": False}, 768 * 2),
    ],
)
def test_a_layers_activations_are_those_of_the_paper(values, per_token):
    gpt2 = {"model": "gpt2", "sequence_length": 1024, "flash_attention": False}
    middle = estimate(**gpt2, **values, tensor_parallel=4, split="7,6,6,7").costs.activations[1]
    assert middle == 3 * 1024 * per_token


def test_memory_is_18_bytes_a_parameter_and_replicas_share_12_of_them():
    assert parts(estimate()) == [2 * COUNT, 4 * COUNT, 12 * COUNT]
    assert parts(estimate(data_parallel=4)) == [2 * COUNT, 4 * COUNT, 3 * COUNT]
    assert parts(estimate(data_parallel=4, shard_optimizer=False)) == parts(estimate())
    assert parts(estimate(data_parallel=4, shard_group=2))[2] == 6 * COUNT
    halved = estimate(gradient_precision="bf16", optimizer_precision="bf16")
    assert parts(halved) == [2 * COUNT, 2 * COUNT, 8 * COUNT]


def test_fsdp_shards_16_bytes_a_parameter_and_a_pipeline_keeps_6_more_gathered():
    fsdp = {"shard_weights": True, "data_parallel": 16}
    assert sum(parts(estimate(**fsdp, processes=1))) == COUNT
    assert sum(parts(estimate(**fsdp, processes=1, shard_group=8))) == 2 * COUNT
    assert sum(parts(estimate(**fsdp))) == 7 * COUNT
    assert sum(parts(estimate(**fsdp, for_="megatron"))) == 18 * COUNT / 16


def test_a_hybrid_group_gathers_within_its_node():
    slow = {"shard_weights": True, "processes": 1, "data_parallel": 64, "network_speed": 3}
    assert estimate(**slow, shard_group=8).step_seconds < 0.6 * estimate(**slow).step_seconds


def test_torch_gathers_again_past_three_stages_and_torchtitan_0_4_does_not():
    def work(for_, v):
        job = {"schedule": "interleaved", "virtual_stages": v, "for_": for_, "network_speed": 3}
        return sum(estimate(**job, data_parallel=64).costs.forward)

    assert work("torchtitan", 3) == pytest.approx(work("torchtitan", 2))
    assert work("torchtitan", 4) > 1.3 * work("torchtitan", 3)
    assert work("torchtitan-0.4", 4) == pytest.approx(work("torchtitan", 3))


def test_torchs_receive_buffers_grow_with_the_microbatches():
    def middle(microbatches, for_):
        return estimate(microbatches=microbatches, for_=for_).memory[1].activations

    # One for the input and one for the gradient, each of 4,096 tokens × 4,096 × 2 bytes.
    assert middle(40, "torchtitan") - middle(8, "torchtitan") == 32 * 2 * 2 * 4096**2
    assert middle(40, "megatron") == middle(8, "megatron")


def test_fewer_bits_are_faster_but_by_less_than_their_peaks():
    big = {"model": "llama-3.1-70b", "layers": 16, "gpu": "GB200"}
    bf16, fp8, nvfp4 = (estimate(**big, precision=each) for each in ("bf16", "fp8", "nvfp4"))
    assert 1.3 < bf16.step_seconds / fp8.step_seconds < 1.7
    assert 1.2 < fp8.step_seconds / nvfp4.step_seconds < 1.6
    assert fp8.memory[0].activations < bf16.memory[0].activations


def test_only_a_stages_first_layers_are_recomputed_or_offloaded():
    def second_stage(**values):
        costs = estimate(**values).costs
        return costs.activations[1], costs.backward_input[1]

    none, full = second_stage(), second_stage(recompute="full")
    mixed = [0.75 * a + 0.25 * b for a, b in zip(none, full, strict=True)]
    assert second_stage(recompute="full", recompute_layers=2) == pytest.approx(mixed)
    assert second_stage(recompute="full", recompute_layers=32) == pytest.approx(full)
    size, time = second_stage(offload_layers=2)
    assert (size, time > none[1]) == (0.75 * none[0], True)


@pytest.mark.parametrize(
    ("module", "numbers"),
    [
        ("layernorm", 2 * 7168),
        ("mla_up_proj", 128 * (192 + 192 + 128)),
        ("moe_act", 8 * 2048),
        ("shared_experts", 3 * 2048),
        ("moe", 9 * 3 * 2048 + 8 * 7168 + 2 * 256),
    ],
)
def test_a_recomputed_module_frees_what_it_saved_of_each_token(module, numbers):
    plain, less = (
        estimate(**DEEPSEEK, **values).costs
        for values in ({}, {"recompute": "selective", "recompute_modules": module})
    )
    assert plain.activations[1] - less.activations[1] == 4 * 4096 * 2 * numbers
    assert less.backward_input[1] > plain.backward_input[1]


def test_an_offloaded_optimizer_leaves_the_gpu_and_takes_longer():
    kept, offloaded = estimate(), estimate(offload_optimizer=True)
    assert parts(offloaded) == [*parts(kept)[:2], 0]
    assert offloaded.step_seconds > kept.step_seconds + 1


def test_gpus_that_share_an_expert_each_have_all_of_its_tokens():
    def cut(slices):
        spread = {"expert_parallel": 8 // slices, "expert_tensor_parallel": slices}
        return estimate(**DEEPSEEK | spread, tensor_parallel=8)

    whole, sliced = cut(1), cut(8)
    assert parts(whole) == parts(sliced)
    # Four layers of 4,096 tokens, each sent to 8 experts: a GPU has all the copies, not an eighth.
    copies = 4 * 4096 * 8 * 7168 * 2
    assert sliced.costs.activations[1] - whole.costs.activations[1] == copies * 7 / 8
    # It gathers the others' copies and scatters the results, where it sent only its own.
    assert sliced.costs.forward[1] - whole.costs.forward[1] > 2 * copies * 7 / 8 / 450e9


def test_deepseek_with_its_experts_cut_eight_ways_is_as_its_dispatcher_makes_it():
    """Worked out from Megatron's dispatcher, it needs about 113 GiB and 35 s."""
    job = {"model": "deepseek-v3", "processes": 16, "tensor_parallel": 8, "data_parallel": 8}
    own = estimate(**job, microbatches=256, microbatch_size=2, split="9,14x8,4")
    assert own.peak_bytes / GIB == pytest.approx(113, rel=0.02)
    assert own.step_seconds == pytest.approx(35, rel=0.15)


def test_hiding_the_experts_traffic_gives_a_pairs_cost():
    for schedule, processes in ("dualpipev", 4), ("interleaved", 4), ("1f1b", 1):
        job = DEEPSEEK | {"schedule": schedule, "processes": processes, "microbatches": 32}
        apart, hidden = estimate(**job), estimate(**job, overlap_expert_parallel=True)
        assert 0.5 < hidden.step_seconds / apart.step_seconds < 0.9
        assert hidden.schedule.has_pairs == (processes > 1)
    assert (
        estimate(**DEEPSEEK, overlap_expert_parallel=True, overlapped=2.7).costs.pair_share == 0.9
    )


def test_dualpipes_two_copies_of_a_stage_exchange_their_gradients():
    def optimizer(schedule):
        own = estimate(schedule=schedule, shard_optimizer=False)
        return own.costs.optimizer_time(own.schedule, 1), sum(own.costs.parameters[1:3])

    (one_way, _), (two_way, parameters) = optimizer("1f1b"), optimizer("dualpipe")
    assert two_way - 2 * one_way == pytest.approx(4 * parameters / (0.8 * 450e9))


def test_a_rack_of_72_keeps_its_experts_off_the_network():
    def slowdown(gpu):
        fast, slow = (estimate(**DEEPSEEK, gpu=gpu, network_speed=each) for each in (50, 5))
        return slow.costs.forward[1] / fast.costs.forward[1]

    assert (slowdown("GB200"), slowdown("B200") > 2) == (1, True)


def test_a_job_between_the_headroom_and_the_capacity_is_tight():
    fits, tight, over = (estimate(microbatch_size=size) for size in (1, 2, 3))
    assert [each.fit for each in (fits, tight, over)] == ["fits", "tight", "over"]
    assert 0.9 * 79.6 < tight.peak_bytes / GIB < 79.6
    assert [each.report()["tight"] for each in (fits, tight, over)] == [False, True, False]
    assert tight.misfit_words.startswith("It is tight") and "does not fit" in over.misfit_words


def test_each_kind_of_job_has_its_own_range():
    jobs = {}, {"precision": "fp8"}, {"shard_weights": True}, {"model": "mixtral-8x7b"}
    ranges = set()
    for own in (estimate(**job) for job in jobs):
        low, high = (round(end / own.step_seconds, 6) for end in own.report()["step_seconds_range"])
        assert 0.5 < low < 1 < high < 1.5
        ranges.add((low, high))
    assert len(ranges) == 4


def test_mfu_counts_the_models_flops_and_not_recomputed_ones():
    plain, recomputed = (estimate(data_parallel=2, recompute=way) for way in ("none", "full"))
    multiplied = 8_030_261_248 - 128_256 * 4096
    flops = 16 * 4096 * (6 * multiplied + 6 * 32 * 4096 * 4096)
    for each in plain, recomputed:
        assert each.mfu == pytest.approx(flops / (each.step_seconds * 8 * 989e12), rel=1e-4)
        assert each.tokens_per_second == pytest.approx(16 * 4096 / each.step_seconds)
    assert recomputed.mfu < 0.85 * plain.mfu


def test_efficiency_network_and_headroom_can_be_overridden():
    own = estimate(data_parallel=4)
    assert estimate(data_parallel=4, efficiency=0.34).step_seconds > 1.6 * own.step_seconds
    assert estimate(data_parallel=4, network_speed=2).step_seconds > 1.2 * own.step_seconds
    assert estimate(network_speed=2).step_seconds == estimate().step_seconds  # one node
    assert (own.fits, estimate(data_parallel=4, headroom=0.7).fits) == (True, False)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({}, ""),
        ({"model": "mixtral-8x7b"}, "mixture of experts"),
        ({"gpu": "MI300X"}, "too few published runs stand behind the MI300X"),
        ({"gpu": "B300"}, "behind the B300"),
        ({"offload_optimizer": True}, "offloads its optimizer"),
        ({"model": "gpt2", "sequence_length": 128}, "waiting for its host"),
    ],
)
def test_what_the_published_runs_do_not_cover_is_rough(values, reason):
    report = estimate(**values).report()
    assert report["rough"] == bool(reason)
    assert (reason or "Estimated, not measured") in report["assumptions"][0]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"tensor_parallel": 3}, "8 key-value heads, and 3 does not: use 1, 2, 4 or 8"),
        ({"context_parallel": 3}, "use 2 or 4"),
        ({"tensor_parallel": 8, "sequence_length": 100}, "use 1, 2 or 4"),
        ({"expert_parallel": 2}, "no experts"),
        ({"model": "mixtral-8x7b", "data_parallel": 4, "expert_parallel": 8}, "use 1, 2 or 4"),
        ({"heads": 12, "dim": 1536}, "multiple of the 8 key-value heads"),
        ({"expert_tensor_parallel": 2, "tensor_parallel": 2}, "no experts"),
        (DEEPSEEK | {"expert_parallel": 32, "expert_tensor_parallel": 4}, "use 1 or 2"),
        ({"shard_weights": True, "data_parallel": 6, "shard_group": 4}, "use 1, 2, 3 or 6"),
        ({"gpu": "A100-80", "precision": "fp8"}, "A100-80 has no fp8. Use bf16, or .*H100"),
        ({"precision": "mxfp8"}, "H100 has no mxfp8. Use bf16 or fp8, or .* B200, B300, GB200 or"),
        ({"gpu": "MI300X", "precision": "nvfp4"}, "MI300X has no nvfp4"),
        ({"recompute_layers": 33}, "there are 32 layers"),
        ({"recompute_layers": 2, "recompute": "none"}, "goes with recompute full"),
        ({"recompute": "selective", "recompute_modules": "moe"}, "use core_attn, layernorm or mlp"),
        ({"recompute": "full", "offload_layers": 2}, "one of the two"),
        ({"overlap_expert_parallel": True}, "no traffic to hide"),
    ],
)
def test_settings_that_do_not_go_together_are_refused_with_those_that_do(values, words):
    with pytest.raises(SettingError, match=words):
        estimate(**values)
