"""Causes that are in some steps only. An even step at P = 2, M = 4 takes 0.3 s."""

import random

import pytest

from tests.traces.test_findings import alarms, opened, slow


def finding_of(loaded, cause):
    (finding,) = (each for each in loaded.analysis.findings if each.cause == cause)
    assert finding.share == pytest.approx(loaded.analysis.shares[cause])
    return finding


def loss_against(healthy, loaded):
    """The share of the job's time that the same job without the fault does not take."""
    mean = [sum(p.period for p in each.analysis.points) for each in (healthy, loaded)]
    return 1 - mean[0] / mean[1]


@pytest.mark.parametrize("first", [9, 25, 52])
def test_a_rank_that_slows_down_for_good_is_named_with_the_step(tmp_path, first):
    job = {"replicas": 2, "steps": 60}
    loaded = opened(tmp_path / "slow", slowness=slow(3, 2, range(first, 61)), **job)
    finding = finding_of(loaded, "slowdown")
    assert alarms(loaded) == [("slowdown", (3,))] and finding.report()["steps"] == [first]
    assert f"at step {first}" in finding.statement and "job rank 3" in finding.statement
    healthy = opened(tmp_path / "healthy", **job)
    assert finding.share == pytest.approx(loss_against(healthy, loaded), abs=0.01)
    assert (loaded.first_to_show, loaded.first_to_plan_for) == (1, 0)


def test_a_slowdown_has_its_exact_step_in_a_long_job_and_its_place(tmp_path):
    def loader(step, rank):
        return {"loader": 0.05 * (step >= 777 and rank == 0)}

    finding = finding_of(opened(tmp_path, microbatches=2, steps=1200, between=loader), "slowdown")
    assert finding.steps == (777,) and "rank 0, in the data loader" in finding.statement


def test_a_slowdown_of_all_ranks_blames_none_alone(tmp_path):
    def slowness(step, _rank, _stage):
        return 1.25 if step > 20 else 1

    loaded = opened(tmp_path, processes=4, microbatches=2, steps=40, slowness=slowness)
    assert "on every rank" in finding_of(loaded, "slowdown").statement


@pytest.mark.parametrize("steps", [range(20, 35), range(1, 20)], ids=["recovers", "speeds up"])
def test_a_slow_stretch_that_ends_is_no_slowdown(tmp_path, steps):
    loaded = opened(tmp_path, steps=60, slowness=slow(1, 1.4, steps))
    assert "slowdown" not in dict(alarms(loaded))


@pytest.mark.parametrize(
    ("steps", "every", "pause"), [(60, 10, 0.06), (35, 10, 1), (1200, 100, 0.3)]
)
def test_a_pause_that_comes_back_has_its_period_and_its_steps(tmp_path, steps, every, pause):
    def collecting(step, rank):
        return {"collecting": pause * (step % every == 0 and rank == 0)}

    loaded = opened(tmp_path, steps=steps, between=collecting)
    finding, paused = finding_of(loaded, "periodic pause"), range(every, steps + 1, every)
    assert alarms(loaded) == [("periodic pause", (0,))]
    assert finding.report()["steps"] == list(paused) and f"Every {every} steps" in finding.statement
    lost = pause * len(paused)
    assert finding.share == pytest.approx(lost / (lost + 0.303 * (steps - 1)), rel=0.1)


def test_a_rough_rhythm_is_found_beside_a_stray_slow_step(tmp_path):
    paused = [19, 40, 60, 79, 99, 120]

    def between(step, rank):
        return {"collecting": 0.2 * (step in paused), "loader": 1.0 * ((step, rank) == (50, 0))}

    loaded = opened(tmp_path, steps=125, between=between)
    assert finding_of(loaded, "periodic pause").report()["steps"] == paused
    assert finding_of(loaded, "slow step").steps == (50,)


@pytest.mark.parametrize("place", ["between steps", "in actions"])
@pytest.mark.parametrize("every", [8, 40], ids=["every step", "some steps"])
def test_ranks_that_pause_at_different_steps_are_one_finding(tmp_path, place, every):
    def pauses(step, rank):
        return step % every == rank * every // 8

    fault = {
        "between steps": {"between": lambda step, rank: {"collecting": 0.3 * pauses(step, rank)}},
        "in actions": {"slowness": lambda step, rank, _: 2 if pauses(step, rank) else 1},
    }[place]
    job = {"replicas": 4, "steps": 81}
    loaded, healthy = opened(tmp_path / "paused", **job, **fault), opened(tmp_path / "not", **job)
    finding = finding_of(loaded, "scattered pauses")
    assert alarms(loaded) == [("scattered pauses", tuple(range(8)))]
    assert finding.report()["steps"] == [s for s in range(3, 82) if s % (every // 8) == 0]
    assert finding.share == pytest.approx(loss_against(healthy, loaded), abs=0.06)


@pytest.mark.parametrize("seed", range(8))
def test_noise_is_none_of_these_causes(tmp_path, seed):
    noise = random.Random(seed)
    by_step = [noise.lognormvariate(0, 0.1) for _ in range(61)]

    def slowness(step, _rank, _stage):
        return by_step[step] * noise.lognormvariate(0, 0.2)

    loaded = opened(tmp_path, replicas=4, steps=60, slowness=slowness)
    assert not {"slowdown", "periodic pause", "scattered pauses"} & dict(alarms(loaded)).keys()


def test_a_rank_that_is_slow_at_times_carries_those_steps(tmp_path):
    steps = [3, 4, 8, 9, 10, 15, 19]
    loaded = opened(tmp_path, replicas=2, slowness=slow(3, 1.7, steps))
    reports = {each.cause: each.report() for each in loaded.analysis.findings}
    assert (reports["slow rank"]["steps"], reports["bubble"]["steps"]) == (steps, [])


def test_a_slowdown_and_a_pause_do_not_hide_each_other(tmp_path):
    def collecting(step, _rank):
        return {"collecting": 0.3 * (step % 5 == 0)}

    job = {"replicas": 2, "steps": 40, "slowness": slow(3, 1.6, range(22, 41))}
    loaded = opened(tmp_path, between=collecting, **job)
    assert sorted(alarms(loaded)) == [("periodic pause", (0, 1, 2, 3)), ("slowdown", (3,))]
    assert finding_of(loaded, "slowdown").steps == (22,)
