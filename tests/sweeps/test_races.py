from dataclasses import replace

import pytest

from pipetui.jobs.job import make_job
from pipetui.runs.pairing import Round
from pipetui.sweeps.races import job_labels, race_grid, racers
from pipetui.sweeps.results import SweepState
from pipetui.sweeps.verdicts import race_answer, row_sentence, why_it_lost, why_not_as_predicted
from pipetui.traces.assembly import StepFigures
from tests.support import tiny


def jobs(*changes):
    return [make_job(tiny(**each)) for each in changes]


def test_runs_are_named_by_what_sets_them_apart():
    runs = jobs({}, {"schedule": "gpipe", "steps": 9}, {"heads": 4, "latency": 1.0})
    assert job_labels(runs) == ["1F1B heads=2", "GPipe heads=2", "1F1B heads=4"]


def test_repeats_and_runs_of_another_p_sit_a_race_out():
    runs = jobs({"processes": 1}, {}, {"steps": 9, "seed": 1}, {"schedule": "gpipe"})
    assert job_labels(racers(runs)) == ["1F1B", "GPipe"]
    assert racers(runs[:3]) == [runs[1]]


@pytest.mark.parametrize(
    ("slower", "cause"),
    [
        ({"makespan": 0.120, "bubble": 0.25}, "in the bubble: 20 ms"),
        ({"makespan": 0.120, "bubble": 0.01 / 0.12}, "in compute: 20 ms"),
        ({}, "outside the schedule: 20 ms"),
    ],
)
def test_the_loser_is_told_where_its_time_went(slower, cause):
    state = SweepState(race_grid(jobs({"microbatches": 8}, {"schedule": "gpipe"}), 2))
    fast = StepFigures(0, False, 0.1, 0.1, 0.1, 1200, 2.0, None, None)
    slow = replace(fast, seconds=0.12, tokens_per_second=1000, **slower)
    for launch in range(2):
        state = state.with_round(Round(launch, {0: fast, 1: slow}))
    winner, loser = state.rows
    assert row_sentence(state, loser).startswith("GPipe is slower than 1F1B")
    assert why_it_lost(state, loser) == f"It lost most {cause} more per step than 1F1B."
    assert why_it_lost(state, winner) == ""


def raced(**interleaved):
    """1F1B's steps take 108 ms, and have the textbook's bubble of 12 ms."""
    state = SweepState(
        race_grid(jobs({"microbatches": 8}, {"microbatches": 8, "schedule": "interleaved"}), 4)
    )
    plain = StepFigures(0, False, 0.108, 0.108, 1 / 9, 1000, 2.0, None, None)
    for number, swing in enumerate((1.004, 0.996, 0.996, 1.004)):
        makespan = swing * sum(interleaved.values())
        bubble, rate = interleaved["idle"] / makespan, 108 / makespan
        other = replace(
            plain, seconds=makespan, makespan=makespan, bubble=bubble, tokens_per_second=rate
        )
        state = state.with_round(Round(number // 2, {0: plain, 1: other}))
    return state


@pytest.mark.parametrize(
    ("compute", "idle", "answer", "why"),
    [
        (0.096, 0.006, "Interleaved is 5.9% faster than 1F1B.", ""),
        (
            0.096,
            0.024,
            "1F1B is 11% faster",
            "12 ms more in the bubble than 1F1B's, where 6 ms less",
        ),
        (
            0.114,
            0.006,
            "1F1B is 11% faster",
            "18 ms more in compute than 1F1B's, where no difference",
        ),
        (0.096, 0.012, "No difference shows between Interleaved and 1F1B", "in the bubble"),
    ],
)
def test_a_race_that_misses_its_prediction_says_where(compute, idle, answer, why):
    race = raced(compute=compute, idle=idle)
    said = why_not_as_predicted(race, race.rows[1])
    assert race_answer(race).startswith(answer)
    assert why in said and said.startswith("Interleaved's ideal speedup is 1.06×.") == bool(why)
