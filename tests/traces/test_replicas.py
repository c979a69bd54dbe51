"""Jobs with two replicas. Job ranks 0 and 2 are one pipeline, and 1 and 3 the other."""

import json

import pytest

from pipetui.base.errors import InputError
from pipetui.render.export.timelines import export_timeline
from pipetui.schedules.csv_format import read_csv
from pipetui.settings.model import Settings
from pipetui.simulator.engine import simulate
from pipetui.sources.cost_settings import typed_costs
from pipetui.traces import limits
from pipetui.traces.follow import Follower, diagnosis, report
from pipetui.traces.load import load_paths
from tests import jobs
from tests.recordings import age, stop_at

TIMED_OUT = {"type": "closed", "error": "RuntimeError: Timed out waiting 60000ms for recv"}
NO_MEMORY = {"type": "closed", "error": "OutOfMemoryError"}
# Where the healthy pipeline stands while its last stage waits to reduce its gradients.
REDUCING = {0: (2, "end", "0B2"), 2: (2, "begin", "1B3")}
HUNG_IN_A_FORWARD = {1: (2, "end", "0F1"), 3: (2, "begin", "1F0")}


def answer(path):
    polled = Follower([path]).poll()
    loaded, index = polled.loaded, polled.loaded.first_to_show
    pipeline, silence = loaded.pipelines[index], polled.silences[index]
    return report(loaded, index, pipeline.latest, silence), diagnosis(pipeline, silence)


def stopped(folder, places):
    jobs.write(folder, replicas=2, steps=4, wrappers={"0": ["ddp"]})
    for rank, place in places.items():
        stop_at(folder, rank, *place)
    return age(folder)


@pytest.mark.parametrize(
    ("places", "stuck"),
    [
        (REDUCING | HUNG_IN_A_FORWARD, [3]),
        ({1: REDUCING[0], 3: REDUCING[2], 0: (2, "end", "0F1"), 2: (2, "begin", "1F0")}, [2]),
        # In its data loader, so that its own last stage waits, and so does that one's twin.
        (REDUCING | {1: (1, "done"), 3: (2, "step")}, [1]),
        (REDUCING | HUNG_IN_A_FORWARD | {2: (*REDUCING[2], [TIMED_OUT])}, [3]),
        (REDUCING | HUNG_IN_A_FORWARD | {2: (*REDUCING[2], [NO_MEMORY])}, [2]),
        # Nothing shows which of two twins in the same action is at fault.
        (REDUCING | {1: REDUCING[0], 3: REDUCING[2]}, [2, 3]),
        # No collective is in the middle of a step, so these two hang apart.
        (HUNG_IN_A_FORWARD | {0: (2, "end", "0F3"), 2: (2, "begin", "1B2")}, [2, 3]),
    ],
)
def test_the_rank_that_stopped_is_named_and_not_its_twin(tmp_path, places, stuck):
    result, words = answer(stopped(tmp_path, places))
    assert list(result["stuck_ranks"]) == stuck
    assert stuck[0] in result["pipelines"][result["pipeline"] - 1] or stuck[1:]
    assert f"Job rank{'s' if stuck[1:] else ''} {stuck[0]}" in words


def test_the_twin_is_said_to_wait(tmp_path):
    loaded = Follower([stopped(tmp_path, REDUCING | HUNG_IN_A_FORWARD)]).poll().loaded
    twin = loaded.pipelines[0].statuses[1].report()
    assert (twin["state"], twin["waits_for_twin"]) == ("waiting for twin", 3)


def test_a_rank_whose_twin_has_no_file_is_not_blamed_for_reducing(tmp_path):
    stopped(tmp_path, REDUCING)
    for rank in 1, 3:
        (tmp_path / f"rank-{rank}.jsonl").unlink()
    result, words = answer(tmp_path)
    assert not result["stuck_ranks"] and "a replica whose records are not here" in words


def test_the_field_recording_blames_job_rank_3(reference):
    clock = iter([4e9, 4e9])
    loaded = Follower([reference / "field" / "hung-replica"], lambda: next(clock)).poll().loaded
    assert loaded.stuck_ranks == (3,)


def exported_job(folder, **job):
    loaded = load_paths([jobs.write(folder / "run", steps=8, **job)])
    step = loaded.pipelines[loaded.first_to_show].latest
    export_timeline(step, folder / "step.json", loaded)
    return folder / "step.json"


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"replicas": 2, "slowness": lambda _s, rank, _t: 3 if rank == 3 else 1}, "slow rank"),
        ({"between": lambda _step, rank: {"loader": 0.5 * (rank == 0)}}, "between steps"),
    ],
)
def test_an_exported_trace_has_its_jobs_diagnosis(tmp_path, job, cause):
    after, before = answer(exported_job(tmp_path, **job))[0], answer(tmp_path / "run")[0]
    assert before["findings"][0]["cause"] == cause
    for key in "findings", "time_shares", "iteration_seconds", "between_steps":
        assert after[key] == before[key]
    assert after["pipelines"] == [before["pipelines"][before["pipeline"] - 1]]


def test_an_exported_trace_says_who_held_its_job_up(tmp_path):
    loaded = Follower([stopped(tmp_path / "run", REDUCING | HUNG_IN_A_FORWARD)]).poll().loaded
    export_timeline(loaded.pipelines[0].latest, tmp_path / "step.json", loaded)
    result, _ = answer(tmp_path / "step.json")
    assert result["stuck_ranks"] == (3,) and "Job rank 3 holds up" in result["notes"][1]


@pytest.mark.parametrize("key", ["verdict", "steps", "findings", "shares", "iterations", "between"])
def test_damaged_findings_are_refused(tmp_path, key):
    trace = json.loads((path := exported_job(tmp_path)).read_text())
    trace["pipetui"]["job"][key] = "x"
    path.write_text(json.dumps(trace))
    with pytest.raises(InputError, match="findings are damaged"):
        load_paths([path])


def test_a_job_opens_on_its_last_training_step_however_many_evaluations_follow(tmp_path):
    jobs.write(tmp_path / "run", steps=limits.KEPT_STEPS + 5, evaluates=lambda step: step > 3)
    step = load_paths([tmp_path / "run"]).pipelines[0].latest
    export_timeline(step, tmp_path / "order.csv")
    assert step.number == 3 and "0B3" in (tmp_path / "order.csv").read_text()


def test_an_export_of_more_than_1024_ranks_opens(tmp_path):
    schedule = read_csv("".join(f"{r}F0,{r}B0\n" for r in range(1100)), "wide.csv").schedule
    export_timeline(timeline := simulate(schedule, typed_costs(Settings())), tmp_path / "wide.json")
    (back,) = load_paths([tmp_path / "wide.json"]).steps
    assert (back.processes, back.makespan) == (1100, timeline.makespan)
