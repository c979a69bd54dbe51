from itertools import combinations, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from pipetui.costs.workload import Workload
from pipetui.planner.splits import balanced, bound_over_splits
from pipetui.schedules import catalog
from pipetui.simulator.engine import simulate
from tests.planner.helpers import HEAVY_HEAD, plan_for

LAYERS = st.lists(st.integers(0, 9), min_size=6, max_size=10)


def stage_sums(layers, stages):
    for cuts in combinations(range(1, len(layers)), stages - 1):
        yield [sum(layers[start:end]) for start, end in pairwise((0, *cuts, len(layers)))]


def test_forty_layers_and_a_heavy_head():
    asked = {"processes": 4, "microbatches": 32, "schedule": "1f1b", "layer_costs": HEAVY_HEAD}
    plan = plan_for(**asked)
    assert (plan.split, plan.makespan, plan.is_optimal) == ((11, 11, 11, 8), 1155, True)
    assert (plan.baseline.split, plan.baseline.makespan) == ((10, 10, 10, 11), 1434)
    assert plan_for(split="10,10,10,11", **asked).makespan == 1434


def test_searching_orders_and_splits_together_beats_either_alone():
    plan = plan_for(budget=100_000, processes=4, microbatches=32, layer_costs=HEAVY_HEAD)
    assert 32 * 3 * 44 / 4 < plan.lower_bound <= plan.makespan < plan.candidates[0].makespan < 1155


@settings(max_examples=60)
@given(
    LAYERS,
    st.sampled_from(list(catalog.SCHEDULE_TYPES)),
    st.sampled_from([(2, 1), (2, 4), (3, 2), (3, 6)]),
    st.sampled_from([None, 1, 4]),
    st.sampled_from([0, 2]),
)
def test_the_split_is_the_best_of_all(layers, name, shape, backward, latency):
    processes, microbatches = shape if name != "dualpipev" else (shape[0], 2 * shape[0])
    schedule = catalog.build(name, processes, microbatches)

    def makespan(sums):
        kinds = [
            figure and tuple(figure * total for total in sums) for figure in (1, 2, 1, backward)
        ]
        return simulate(schedule, Workload(*kinds, latency=latency)).makespan

    plan = plan_for(
        processes=processes,
        microbatches=microbatches,
        schedule=name,
        virtual_stages=schedule.virtual_stages,
        layer_costs=layers,
        backward_input=2,
        backward=backward,
        latency=latency,
    )
    assert plan.makespan == min(map(makespan, stage_sums(layers, schedule.stages)))
    assert plan.is_optimal
    assert bound_over_splits(plan.request, plan.schedule.placement) <= plan.makespan + 1e-9


def test_a_split_that_is_not_proven_best_is_not_called_optimal():
    layers = [1 + index * 7 % 5 / 3 for index in range(200)]
    plan = plan_for(processes=70, microbatches=4, schedule="1f1b", layer_costs=layers)
    assert not plan.is_optimal


@given(LAYERS, st.integers(1, 6))
def test_a_balanced_split_has_the_lightest_heaviest_stage(layers, stages):
    split, units = balanced(layers, stages), iter(layers)
    sums = [sum(next(units) for _ in range(count)) for count in split]
    assert (len(split), sum(split), min(split) > 0) == (stages, len(layers), True)
    assert max(sums) == min(map(max, stage_sums(layers, stages)))
