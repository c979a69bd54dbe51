"""What a search gives when its time runs out. How long it takes is a matter for the benchmarks."""

import signal
import time

import pytest

from pipetui.planner import ranking
from pipetui.planner.budget import OutOfTime, ending_at
from pipetui.planner.orders import heuristic
from tests.planner.helpers import plan_for

NO_TIME = {"processes": 4, "microbatches": 8, "time_limit": 1e-9}


def test_a_deadline_ends_work_that_never_looks_at_the_clock():
    handler = signal.getsignal(signal.SIGALRM)
    with pytest.raises(OutOfTime), ending_at(time.monotonic() + 0.01):
        while True:
            pass
    assert signal.getsignal(signal.SIGALRM) is handler


def test_a_search_stuck_in_one_piece_returns_the_best_that_it_has(monkeypatch):
    monkeypatch.setattr(heuristic, "build_order", lambda *_: time.sleep(86_400))
    plan = plan_for(**NO_TIME | {"time_limit": 0.5, "memory": 4, "latency": 0.3})
    assert plan.found_by == "ranking"
    assert plan.makespan == plan.candidates[0].makespan
    assert "ended the search early" in plan.notes[-1]


def test_with_no_time_a_large_search_answers_with_1f1b_and_says_what_it_missed(monkeypatch):
    monkeypatch.setattr(ranking, "_RANKED_IN_FULL", 0)
    plan = plan_for(**NO_TIME)
    assert (plan.title, plan.makespan, plan.is_optimal) == ("1F1B", 33, False)
    assert {c.reason for c in plan.candidates[1:]} == {
        "not simulated: the search did not get to it"
    }


def test_with_no_time_and_no_built_in_that_fits_microbatches_go_one_at_a_time():
    plan = plan_for(memory=2, **NO_TIME)
    assert (plan.found_by, plan.peak_microbatches) == ("heuristic", 1)


@pytest.mark.parametrize(("name", "is_optimal"), [("gpipe", True), ("interleaved", False)])
def test_a_pinned_schedule_is_optimal_only_if_every_v_was_reached(name, is_optimal):
    plan = plan_for(schedule=name, **NO_TIME)
    assert (plan.schedule.name, plan.is_optimal, bool(plan.notes)) == (
        name,
        is_optimal,
        not is_optimal,
    )
