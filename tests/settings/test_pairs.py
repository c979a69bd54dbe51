"""What `overlapped` does under each kind of cost."""

import pytest

from pipetui.jobs.job import make_job
from pipetui.jobs.shape import pair_notes, schedule_of
from pipetui.settings.model import Settings
from tests.support import prediction_of


@pytest.mark.parametrize(
    ("schedule", "overlapped", "in_turn", "words"),
    [
        ("dualpipev", 2.5, True, "in turn"),
        ("zbv", 2.5, False, "only schedules with pairs"),
        ("dualpipev", 1.9, False, "quicker than one action"),
        ("dualpipev", 250, False, "slower than its two actions apart. F + B is 3"),
        ("dualpipev", 2, False, None),
        ("dualpipev", 3, False, None),
    ],
)
def test_a_figure_that_cannot_mean_what_it_says_gets_a_note(schedule, overlapped, in_turn, words):
    settings = Settings(schedule, overlapped=overlapped)
    notes = pair_notes(settings, schedule_of(settings)[0], in_turn=in_turn)
    assert [words in note for note in notes] == [True] * bool(words)


def test_recomputing_adds_a_forward_to_a_pair():
    timeline = prediction_of(Settings("dualpipe", overlapped=2.5, recompute="full")).timeline
    pairs = {end - start for slot, start, end in timeline.lanes[0].slots() if len(slot) == 2}
    assert pairs == {3.5}


def test_emulated_pairs_sleep_for_their_cost():
    job = make_job(Settings("dualpipe", overlapped=2.5, emulate=10))
    for slot in job.schedule.order[0]:
        if len(slot) == 2:
            assert sum(job.emulated_seconds()[action] for action in slot) == pytest.approx(0.025)
    assert job.emulated_seconds()[job.schedule.rows[0][0]] == 0.01


def test_an_estimates_pairs_shrink_by_the_same_share_and_its_assumptions_say_so():
    llama = {"model": "llama-3.1-8b", "schedule": "dualpipev"}
    apart, paired = (prediction_of(Settings().updated(llama | {"overlapped": n})) for n in (3, 2.4))
    first, second = (
        next(end - start for slot, start, end in each.timeline.lanes[0].slots() if len(slot) == 2)
        for each in (apart, paired)
    )
    assert second == pytest.approx(0.8 * first, rel=1e-4)
    assert any("80%" in line and "not estimated" in line for line in paired.estimate.assumptions)
