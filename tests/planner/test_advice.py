import pytest

from pipetui.render.palette import DARK
from pipetui.render.reports.plan_words import answer, summary
from pipetui.schedules.catalog import build
from pipetui.simulator.engine import simulate
from tests.planner.helpers import plan_for

UNEVEN = dict.fromkeys(("forward", "backward_input", "backward_weight"), "1,1,1,2")


def words(plan):
    return " ".join(line.plain for line in summary(plan, None, DARK))


def test_uneven_stages_are_named_with_what_balance_would_gain_and_how_to_give_layers():
    plan = plan_for(processes=4, microbatches=8, **UNEVEN)
    assert plan.title == "ZB-H1"  # it ties with Interleaved ZB at v = 1
    balanced = 1.25 * simulate(build("zb-h1", 4, 8)).makespan
    said = words(plan)
    assert "Rank 3 has 1.6× an even share" in said and "--layer-costs" in said
    assert f"a further {plan.makespan / balanced:.2f}×" in said
    assert "With these stages, optimal" in said and "equal" not in said


def test_every_rank_with_the_most_work_is_named():
    uneven = dict.fromkeys(UNEVEN, "2,1,1,2")
    assert "Ranks 0 and 3 have 1.33×" in words(plan_for(processes=4, **uneven))


def test_even_stages_get_no_such_advice():
    assert "Balanced" not in words(plan_for(processes=4, forward="1,1,1,1"))


@pytest.mark.parametrize(
    ("pins", "opening"),
    [
        ({"schedule": "1f1b"}, "Move three layers off rank 3: 1.48× as fast."),
        ({"schedule": "zb-h1"}, "Run ZB-H1, and move three layers off rank 3: 1.81× as fast as"),
    ],
)
def test_a_better_split_is_the_answer(pins, opening):
    plan = plan_for(processes=4, microbatches=8, layer_costs="12x1,4", **pins)
    assert (plan.baseline.split[-1], plan.split[-1]) == (4, 1)
    assert answer(plan).startswith(opening)


def test_a_real_models_answer_is_whether_it_fits():
    plan = plan_for(budget=0, model="llama-3.1-8b", gpu="H100", processes=4, schedule="1f1b")
    peak = plan.prediction.estimate.peak_bytes / 2**30
    assert answer(plan) == f"Yes, it fits: {peak:.0f} of 80 GiB on the fullest GPU."
