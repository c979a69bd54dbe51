"""Predictions for microbatches that differ."""

import math
import random
from dataclasses import replace
from statistics import fmean, pstdev

import pytest

from pipetui.base.errors import InputError
from pipetui.costs.memory import peak_activations
from pipetui.jobs.job import make_job
from pipetui.jobs.preview import preview
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.settings.model import Settings
from pipetui.settings.profiles import load_profile
from pipetui.settings.saving import save_profile
from pipetui.timeline import narration
from tests.support import prediction_of

LLAMA = {"model": "llama-3.1-8b", "gpu": "H100", "processes": 4, "sequence_length": 32_768}


def predicted(**values):
    return prediction_of(Settings().updated(values))


def by_recurrence(costs, processes):
    """1F1B's makespan, from its definition alone. A backward takes twice its forward."""
    count, ends, free = len(costs), {}, [0.0] * processes
    rows = []
    for rank in range(processes):
        warm = min(processes - 1 - rank, count)
        steady = [(kind, n) for b in range(count) for kind, n in (("F", b + warm), ("B", b))]
        rows.append([("F", n) for n in range(warm)] + [each for each in steady if each[1] < count])
    while any(rows):
        for rank, row in enumerate(rows):
            while row:
                kind, n = row[0]
                needs = (rank - 1, "F", n) if kind == "F" else (rank + 1, "B", n)
                if 0 <= needs[0] < processes and needs not in ends:
                    break
                start = max(free[rank], ends.get(needs, 0.0))
                free[rank] = ends[rank, kind, n] = start + costs[n] * (1 if kind == "F" else 2)
                row.pop(0)
    return max(free)


@pytest.mark.parametrize("seed", range(6))
def test_uneven_costs_take_as_long_as_1f1bs_definition_says(seed):
    draw = random.Random(seed)
    processes, count = draw.randint(1, 6), draw.randint(1, 12)
    costs = [draw.lognormvariate(0, 0.6) for _ in range(count)]
    own = predicted(processes=processes, microbatches=count, microbatch_costs=costs)
    assert own.timeline.makespan == pytest.approx(by_recurrence(costs, processes))


@pytest.mark.parametrize("name", SCHEDULE_TYPES)
def test_equal_costs_only_scale_the_step(name):
    even = predicted(schedule=name, processes=4).timeline
    doubled = predicted(schedule=name, processes=4, microbatch_costs="8x2").timeline
    assert doubled.makespan == 2 * even.makespan


@pytest.mark.parametrize(
    "job", [LLAMA | {"tensor_parallel": 2}, {"costs_from": "model", "sequence_length": 256}]
)
def test_each_microbatch_takes_the_time_and_the_memory_of_its_own_length(calibration, job):
    lengths = [256, 32, 128, 64] * 2
    own = predicted(**job, microbatch_lengths=lengths, schedule="gpipe")
    alone = [predicted(**job | {"sequence_length": n}, schedule="gpipe").costs for n in lengths]
    forwards = [span.duration for span in own.timeline.lanes[1].spans if span.kind == "F"]
    assert forwards == pytest.approx([each.forward[1] - each.dispatch for each in alone])
    held = peak_activations(own.schedule, own.costs)[1] - own.costs.footprints[1].batch
    assert held == sum(each.activations[1] for each in alone)
    tokens = sum(lengths) * own.settings.sequences_per_microbatch
    assert own.tokens_per_second * own.step_seconds == pytest.approx(tokens)


def test_attention_follows_the_square_of_the_length():
    costs = predicted(**LLAMA, microbatch_lengths="32768,16384,6x8192").costs.by_microbatch
    long, middle, short = (each.forward[1] for each in costs[:3])
    # Of t = a + b·n + c·n², this leaves only the square's part.
    square = (long - 3 * middle + 2 * short) / (6 * 8192**2)
    # Causal attention takes 2n² FLOPs for each unit of width, on each of the stage's 8 layers.
    assert 0.4 < 2 * 4096 * 8 / square / 989e12 < 0.8  # of the H100's peak


def test_an_estimate_of_equal_lengths_is_that_of_the_sequence_length():
    job = LLAMA | {"tensor_parallel": 2, "recompute": "full"}
    listed = predicted(**job, microbatch_lengths="8x4096").estimate
    plain = predicted(**job | {"sequence_length": 4096}).estimate
    assert listed.peak_bytes == plain.peak_bytes and listed.mfu == pytest.approx(plain.mfu)
    assert listed.time_parts == pytest.approx(plain.time_parts)


def test_a_larger_spread_opens_the_bubble_of_the_same_work():
    steps = [predicted(processes=4, length_spread=spread) for spread in (0, 0.25, 0.5, 1)]
    assert [each.bubble for each in steps] == sorted({each.bubble for each in steps})
    assert [each.timeline.lanes[0].busy for each in steps] == pytest.approx([24] * 4)
    drawn = Settings(length_spread=0.6, microbatches=64, sequence_length=4096).uneven.steps[0]
    assert max(drawn) == 4096 and pstdev(map(math.log, drawn)) == pytest.approx(0.6, abs=0.01)
    assert Settings(length_spread=0.6, seed=1).uneven != Settings(length_spread=0.6).uneven


def test_a_file_of_several_steps_gives_their_mean_and_their_spread(tmp_path):
    steps = [[1, 1, 1, 1], [4, 1, 1, 1], [1, 2, 3, 1]]
    (file := tmp_path / "costs.txt").write_text(
        "# costs\n\n" + "\n".join(str(cost) for step in steps for cost in step) + "\n9\n"
    )
    answer = predicted(microbatches=4, microbatch_costs=str(file)).answer()
    times = [by_recurrence(step, 2) for step in steps]
    expected = {"mean": fmean(times), "deviation": pstdev(times), "least": 15, "most": max(times)}
    assert answer["over_steps"] == pytest.approx(expected | {"steps": 3, "shown": 2})
    assert "the last 1 number does not fill" in answer["notes"][0]


def test_a_job_fits_only_if_its_fullest_step_does(tmp_path):
    (file := tmp_path / "lengths").write_text("1024\n" * 16 + "32768\n" * 8 + "1024\n" * 8)
    own = predicted(**LLAMA, microbatch_lengths=str(file))
    assert own.over_steps.shown == 2
    assert own.estimate.peak_bytes == predicted(**LLAMA).estimate.peak_bytes


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"microbatch_costs": "1,2,3"}, "lists 3 numbers, but M is 8"),
        ({"microbatch_costs": "16x1"}, "lists 16 numbers, but M is 8"),
        ({"microbatch_costs": "1,1,0,5x1"}, "for microbatch 2 must be from"),
        ({"microbatch_lengths": "4x9,0,3x9"}, "for microbatch 4 must be from 1"),
        ({"microbatch_lengths": "9,1.5,6x9"}, "for microbatch 1 must be a whole number"),
        ({"microbatch_lengths": "7x9,65"}, "microbatch 7: 65 is past the model's 64"),
        ({"microbatch_lengths": "8x9", "length_spread": 1}, "not both"),
        ({"microbatch_lengths": "missing.txt"}, "Cannot read missing.txt"),
    ],
)
def test_a_wrong_list_is_refused_with_its_place(values, words):
    with pytest.raises(InputError, match=words):
        predicted(costs_from="model" if "microbatch_lengths" in values else "typed", **values)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("9\n\n0\n", "line 3: each line must be from 1"),
        ("9\nnine\n", "line 2: each line must be a number"),
        ("9\n9\n", "has 2 numbers, but a step takes M = 8"),
        ("# lengths\n" + "9\n" * 12 + "99\n" + "9\n" * 3, "line 14: 99 is past"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(tmp_path, text, words):
    (file := tmp_path / "lengths.txt").write_text(text)
    with pytest.raises(InputError, match=words):
        make_job(Settings(microbatch_lengths=str(file)))


def test_a_profile_names_a_file_from_its_own_folder_and_a_job_does_not_need_it(tmp_path):
    (file := tmp_path / "lengths.txt").write_text("8\n16\n32\n64\n")
    text = 'version = 1\n[pipeline]\nmicrobatches = 2\nmicrobatch_lengths = "lengths.txt"\n'
    (path := tmp_path / "job.toml").write_text(text)
    profile = load_profile(path)
    job = preview(profile.settings).job
    file.unlink()
    assert [job.lengths(step) for step in range(3)] == [[8, 16], [32, 64], [8, 16]]
    save_profile(profile, path)
    assert path.read_text() == text
    save_profile(replace(profile, settings=job.settings), path)
    assert load_profile(path).settings.uneven.steps == ((8, 16), (32, 64))


def test_a_rank_is_told_which_long_microbatch_it_waits_for():
    step = predicted(processes=4, microbatches=6, microbatch_costs="1,1,4,1,1,1").timeline
    lane = step.lanes[3]
    before_long = next(s for s in lane.spans if s.action == (3, "F", 2)).start - 0.5
    assert "behind the long microbatch 2 (4.0× the usual)" in narration.describe(
        step, 3, before_long
    )
    # Rank 0 needs another microbatch, which is itself behind the long one.
    waits = narration.describe(step, 0, step.lanes[0].spans[4].start - 0.5)
    assert "microbatch 0's gradient" in waits and "the long microbatch 2" in waits
    assert "long" not in narration.describe(step, 3, 0.5)
    heavy = predicted(processes=2, forward="1,5").timeline
    assert "long" not in narration.describe(heavy, 0, 5)
