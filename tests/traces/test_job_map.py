"""The job's map: its gains against the same job without the fault, and its picture."""

import pytest

from pipetui.render.job_map import JobMap, Place
from pipetui.render.palette import DARK
from pipetui.traces.load import load_paths
from tests import jobs
from tests.traces.test_findings import opened, slow


def hot(loaded):
    return {
        each["rank"]: each["gain"]
        for each in loaded.analysis.report()["job_map"]
        if each["gain"] > 0.02
    }


@pytest.mark.parametrize(
    ("fault", "ranks"),
    [
        ({"slowness": slow(7, 2)}, [7]),
        ({"slowness": lambda _step, _rank, stage: 1 + (stage == 3)}, [9, 10, 11]),
        ({"between": lambda _step, rank: {"loader": 0.2 * (rank == 2)}}, [2]),
        ({}, []),
    ],
    ids=["device", "stage", "loader", "healthy"],
)
def test_a_ranks_gain_is_what_the_job_gains_without_the_fault(tmp_path, fault, ranks):
    job = {"processes": 4, "replicas": 3, "microbatches": 8, "jitter": 0.01}
    loaded, healthy = opened(tmp_path / "faulty", **job, **fault), opened(tmp_path / "not", **job)
    gain = 1 - healthy.analysis.iterations.seconds / loaded.analysis.iterations.seconds
    assert hot(loaded) == pytest.approx(dict.fromkeys(ranks, gain), abs=0.025)


def test_slow_ranks_in_two_replicas_do_not_hide_each_other(tmp_path):
    loaded = opened(tmp_path, replicas=3, slowness=lambda _step, rank, _: 1 + (rank in (1, 5)))
    assert {rank for rank, gain in hot(loaded).items() if gain > 0.25} == {1, 5}


def test_a_slow_rank_names_the_peers_that_it_cannot_be_told_from(tmp_path):
    def slowness(_step, rank, _stage):
        return 2 if rank in (6, 7) else 1

    folder = jobs.write(tmp_path, replicas=4, slowness=slowness)
    for rank in range(8):
        path = folder / f"rank-{rank}.jsonl"
        path.write_text(path.read_text().replace('"group"', f'"replica": {rank % 4 // 2}, "group"'))
    loaded = load_paths([folder])
    (finding,) = (each for each in loaded.analysis.findings if each.cause == "slow rank")
    assert [each.ranks for each in loaded.pipelines] == [(0, 4), (2, 6)]
    assert finding.ranks == (6, 7) and "peer: job rank 7" in finding.statement


def gains(processes, replicas, slow_place):
    return {
        tuple(range(replica, processes * replicas, replicas)): tuple(
            0.3 * (Place(rank, replica) == slow_place) for rank in range(processes)
        )
        for replica in range(replicas)
    }


@pytest.mark.parametrize("processes", [1, 2, 4, 8, 16, 32, 64, 128, 1024])
def test_a_thousand_ranks_fit_the_screen_and_the_slow_one_shows(processes):
    slow_place = Place(processes * 2 // 3, 1024 // processes * 3 // 5)
    job_map = JobMap(gains(processes, 1024 // processes, slow_place), 76, 20)
    lines = [line.plain for line in job_map.lines(DARK)]
    assert (
        len(lines) <= 20 and max(map(len, [*lines, job_map.legend(DARK), job_map.headline])) <= 76
    )
    ((x, y),) = (
        (line.find(s), y) for y, line in enumerate(lines) for s in ("█", "30%") if s in line
    )
    assert job_map.place_at(x, y) == job_map.worst == slow_place


def test_the_arrows_reach_every_rank_and_stay_on_the_map():
    job_map, reached = JobMap(gains(8, 127, Place(0, 0)), 76, 20), {Place(0, 0)}
    for place in (todo := [Place(0, 0)]):
        near = {job_map.moved(place, *way) for way in ((0, 1), (0, -1), (1, 0), (-1, 0))}
        todo += near - reached
        reached |= near
    assert reached == {Place(rank, replica) for rank in range(8) for replica in range(127)}
