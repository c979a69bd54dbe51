"""Ordering uneven microbatches, against brute force through the simulator."""

import random
import subprocess
import sys
from dataclasses import replace
from itertools import permutations

import pytest

import pipetui
from pipetui.base.errors import InputError
from pipetui.costs.memory import peak_activations
from pipetui.costs.stages import StageCosts
from pipetui.planner.export import settings_for
from pipetui.planner.orders.microbatches import OrderTimer
from pipetui.planner.parallelism.search import start_search
from pipetui.planner.race import race_jobs
from pipetui.planner.saving import save_plan
from pipetui.render.reports import plan_words
from pipetui.schedules import catalog
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.settings.profiles import Profile, load_profile
from pipetui.simulator.engine import makespan
from tests.planner.helpers import assert_sound, request
from tests.simulator.test_uneven import by_recurrence
from tests.support import prediction_of


def plan_for(**values):
    search = start_search(request(**{"time_limit": 0} | values))
    for _ in search.steps():
        pass
    assert_sound(plan := search.plan())
    return plan


def drawn(count, seed):
    draw = random.Random(seed)
    return [round(draw.lognormvariate(0, 0.6), 3) for _ in range(count)]


@pytest.mark.parametrize("name", SCHEDULE_TYPES)
def test_the_searchs_loop_agrees_with_the_simulator(name):
    schedule = catalog.build(name, 4, 8)
    typed = StageCosts(1, 1.2, 0.7, 1.6, latency=0.3, overhead=0.1, pair_share=0.8)
    costs = replace(typed, by_microbatch=tuple(map(typed.with_compute_times, drawn(8, 0))))
    timer = OrderTimer(schedule, costs.latency)
    rows = [timer.row(own, costs) for own in costs.by_microbatch]
    assert timer.makespan(rows) == pytest.approx(makespan(schedule, costs))


@pytest.mark.parametrize(
    ("processes", "count", "seed"), [(2, 5, 0), (4, 7, 1), (3, 6, 2), (4, 1, 3)]
)
def test_a_few_microbatches_get_the_best_of_all_orders(processes, count, seed):
    costs = drawn(count, seed)
    plan = plan_for(
        processes=processes, microbatches=count, microbatch_costs=costs, schedule="1f1b"
    )
    best = min(by_recurrence(order, processes) for order in permutations(costs))
    order = plan.report()["microbatch_order"]
    assert plan.is_optimal and plan.makespan == pytest.approx(best)
    assert by_recurrence([costs[index] for index in order], processes) == pytest.approx(best)
    assert (
        plan.gain == plan.reordering_gain == pytest.approx(by_recurrence(costs, processes) / best)
    )


def test_with_no_schedule_pinned_the_best_of_every_schedule_and_order_wins():
    job = {"processes": 2, "microbatches": 4, "microbatch_costs": drawn(4, 5), "latency": 0.2}
    plan = plan_for(**job, memory=2)
    times = []
    for each in (each for each in plan.candidates if not each.reason):
        schedule = plan.request.build(each.schedule, each.virtual_stages)
        costs = plan.request.cut(None)
        times += [makespan(schedule, costs.reordered(order)) for order in permutations(range(4))]
    assert plan.makespan == pytest.approx(min(times)) and plan.peak_microbatches <= 2
    assert plan.timeline_of(plan.candidates[0]).makespan == pytest.approx(plan.makespan)


@pytest.mark.parametrize("seed", range(2))
def test_many_microbatches_are_never_worse_than_given_or_sorted(seed):
    costs = drawn(16, seed)
    job = {"processes": 4, "microbatches": 16, "schedule": "1f1b"}
    plan, order = plan_for(**job, microbatch_costs=costs), pipetui.order_microbatches(costs, 4)
    rivals = [by_recurrence(each, 4) for each in (costs, sorted(costs), sorted(costs)[::-1])]
    assert sorted(order) == list(range(16))
    assert max(plan.makespan, by_recurrence([costs[i] for i in order], 4)) < min(rivals)
    assert f"{plan.gain:.2f}× as fast as in the given order" in plan_words.order_words(plan)


def test_under_a_limit_in_bytes_the_order_is_the_fastest_that_fits(calibration):
    job = {"costs_from": "model", "microbatches": 6, "microbatch_lengths": "64,60,8,8,16,8"}
    job |= {"schedule": "1f1b", "split": "5,5"}
    free = plan_for(**job)
    every = [free.request.cut((5, 5), "1f1b").reordered(each) for each in permutations(range(6))]
    rated = [(max(peak_activations(free.schedule, c)), makespan(free.schedule, c)) for c in every]
    limit = (min(rated)[0] + max(free.peak_bytes)) // 2
    plan = plan_for(**job, memory=f"{limit / 1024}KiB")
    assert max(plan.peak_bytes) <= limit < max(free.peak_bytes)
    assert plan.makespan == pytest.approx(min(time for held, time in rated if held <= limit))
    with pytest.raises(InputError, match="No order of these microbatches was found that fits"):
        plan_for(**job, memory=f"{(min(rated)[0] - 1) / 1024}KiB")


def test_a_plan_is_saved_and_raced_in_its_order_against_the_given_one(calibration):
    lengths = (64, 8, 16, 56, 8, 24)
    plan = plan_for(costs_from="model", microbatches=6, microbatch_lengths=lengths, schedule="1f1b")
    planned = [lengths[index] for index in plan.report()["microbatch_order"]]
    assert [job.lengths(0) for job in race_jobs(plan)] == [list(lengths), planned]
    saved = replace(settings_for(plan), costs_from="model")
    assert prediction_of(saved).timeline.makespan == pytest.approx(plan.makespan)
    with pytest.raises(InputError, match="differ only by their lengths"):
        race_jobs(plan_for(microbatches=3, microbatch_costs="1,2,1", schedule="1f1b"))


def test_of_a_file_the_heaviest_step_is_planned(tmp_path):
    (file := tmp_path / "costs.txt").write_text("1\n1\n1\n5\n1\n2\n1\n2\n1\n")
    plan = plan_for(microbatches=3, microbatch_costs=str(file), schedule="1f1b")
    assert sorted(plan.report()["microbatch_order"]) == [3, 4, 5] and "step 2" in plan.notes[0]
    save_plan(plan, Profile(), tmp_path / "saved.toml")
    assert load_profile(tmp_path / "saved.toml").settings.microbatch_costs == str(file)


def test_many_microbatches_with_few_orders_that_differ_get_the_best_of_them():
    plan = plan_for(processes=4, microbatches=12, microbatch_costs="4,11x1", schedule="1f1b")
    best = min(by_recurrence([1] * n + [4] + [1] * (11 - n), 4) for n in range(12))
    assert plan.is_optimal and plan.makespan == best


@pytest.mark.parametrize("name", SCHEDULE_TYPES)
def test_the_function_orders_for_any_schedule_and_leaves_equal_costs_alone(name):
    schedule, costs = catalog.build(name, 4, 16), drawn(16, 7)
    given = StageCosts(by_microbatch=tuple(map(StageCosts().with_compute_times, costs)))
    order = pipetui.order_microbatches(iter(costs), processes=4, schedule=name)
    gain = makespan(schedule, given) / makespan(schedule, given.reordered(order))
    # With all forwards before all backwards, every order takes as long.
    assert gain == 1 if name in ("gpipe", "looped-bfs") else gain > 1
    assert pipetui.order_microbatches([3] * 16, 4, name) == list(range(16))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([1, -1], 2), "microbatch 1"),
        (([float("nan")], 2), "microbatch 0"),
        (([1, 2], 0), "processes"),
        (([1, 2], 2, "1f2b"), "Did you mean"),
    ],
)
def test_the_function_refuses_what_it_cannot_order(arguments, words):
    with pytest.raises(ValueError, match=words):
        pipetui.order_microbatches(*arguments)


@pytest.mark.slow
def test_every_rank_gets_the_same_order_with_no_torch():
    code = (
        f"import pipetui, sys; print(pipetui.order_microbatches({drawn(32, 0)}, 4)); "
        "sys.exit(bool({'torch', 'numpy', 'rich'} & sys.modules.keys()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == str(pipetui.order_microbatches(drawn(32, 0), 4))
