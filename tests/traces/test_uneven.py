"""Uneven microbatches in a recording, told from a slow rank and from a heavy stage."""

import random

import pytest

from tests.traces.test_findings import alarms, opened, slow
from tests.traces.test_pauses import finding_of, loss_against

UNEVEN = "uneven microbatches"
JOB = {"processes": 4, "microbatches": 8, "steps": 25}


def lengths(step, replica, microbatch):
    """Their mean is 1."""
    return random.Random(f"{step} {replica} {microbatch}").lognormvariate(-0.125, 0.5)


@pytest.mark.parametrize("replicas", [1, 6])
def test_the_share_is_what_even_microbatches_would_gain(tmp_path, replicas):
    loaded = opened(tmp_path / "uneven", **JOB, replicas=replicas, lengths=lengths)
    even = opened(tmp_path / "even", **JOB, replicas=replicas)
    finding = finding_of(loaded, UNEVEN)
    assert [cause for cause, _ in alarms(loaded)] == [UNEVEN]
    assert finding.share == pytest.approx(loss_against(even, loaded), abs=0.04)
    assert ("in waits for the replica" in finding.statement) == (replicas > 1)
    assert loaded.analysis.shares["slow rank"] == 0 and loaded.analysis.shares["other"] < 0.05


@pytest.mark.parametrize(
    ("slowness", "alarm"),
    [
        (slow(9, 1.8), ("slow rank", (9,))),
        (lambda _step, _rank, stage: 1 + (stage == 3), ("imbalance", (12, 13, 14, 15))),
    ],
)
def test_a_slow_rank_and_a_heavy_stage_are_still_found_beside_them(tmp_path, slowness, alarm):
    loaded = opened(tmp_path / "both", **JOB, replicas=4, lengths=lengths, slowness=slowness)
    assert [each for each in alarms(loaded) if each[0] != UNEVEN] == [alarm]
    assert finding_of(loaded, UNEVEN).share > 0.1
    alone = opened(tmp_path / "alone", **JOB, replicas=4, slowness=slowness, jitter=0.3)
    assert UNEVEN not in dict(alarms(alone))


def test_batches_that_differ_between_replicas_blame_no_device(tmp_path):
    def bucketed(step, replica, _microbatch):
        return lengths(step, replica, 0)

    loaded = opened(tmp_path, **JOB, replicas=3, lengths=bucketed)
    finding = finding_of(loaded, UNEVEN)
    assert "slow rank" not in dict(alarms(loaded)) and "0% in bubbles" in finding.statement


@pytest.mark.parametrize(
    ("fault", "cause", "rank"),
    [
        ({"between": lambda step, rank: {"x": 0.4 * (step % 5 == rank == 0)}}, "periodic pause", 0),
        ({"slowness": slow(3, 2.5, range(20, 41))}, "slowdown", 3),
    ],
)
def test_they_hide_neither_a_pause_nor_a_slowdown(tmp_path, fault, cause, rank):
    loaded = opened(tmp_path, **JOB | {"steps": 40}, replicas=2, lengths=lengths, **fault)
    assert finding_of(loaded, cause).ranks == (rank,) and finding_of(loaded, UNEVEN)


def test_a_step_with_one_very_long_microbatch_is_said_to_have_had_it(tmp_path):
    def one_long(step, replica, microbatch):
        return 6 if (step, replica, microbatch) == (9, 1, 0) else 1

    finding = finding_of(opened(tmp_path, **JOB, replicas=2, lengths=one_long), "slow step")
    assert finding.steps == (9,) and "microbatch took 3.7× the mean" in finding.statement
