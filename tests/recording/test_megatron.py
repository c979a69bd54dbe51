"""Recording Megatron-Core's real schedules, on gloo. One job runs every scene."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from pipetui.events.records import Degrees
from pipetui.schedules import catalog
from pipetui.timeline import narration
from pipetui.traces.load import load_paths
from tests import torchrun
from tests.recordings import age, early_receives, spans_of

pytestmark = [
    pytest.mark.xdist_group("megatron"),
    pytest.mark.skipif(not find_spec("megatron"), reason="no megatron-core for this Python"),
]
REPLICAS = [(0, 2), (1, 3)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("megatron"), Path(__file__).parents[2]
    with torchrun.python("-m", "tests.recording.megatron_scenes", folder, cwd=root) as job:
        torchrun.finish(job)
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    return [json.loads((folder / f"seen-{rank}.json").read_text()) for rank in range(4)]


@pytest.mark.parametrize(
    ("scene", "schedule", "pipelines", "evaluates"),
    [
        ("1f1b-4", ("1f1b", 4, 4), [(0, 1, 2, 3)], True),
        ("1f1b-replicas", ("1f1b", 2, 4), REPLICAS, False),
        ("few-microbatches", ("1f1b", 4, 2), [(0, 1, 2, 3)], False),
        ("interleaved-4", ("interleaved", 4, 9, 2, 5), [(0, 1, 2, 3)], True),
        ("interleaved-replicas", ("interleaved", 2, 4, 2), REPLICAS, True),
    ],
)
def test_each_step_is_recorded_as_it_ran_with_no_result_changed(
    folder, seen, scene, schedule, pipelines, evaluates
):
    assert all(rank[scene]["same"] and not rank[scene]["warnings"] for rank in seen)
    loaded = load_paths([folder / scene])
    assert [pipeline.ranks for pipeline in loaded.pipelines] == pipelines
    for pipeline in loaded.pipelines:
        kinds = [step.is_forward_only for step in pipeline.steps]
        assert pipeline.is_finished and kinds == ([False, True] if evaluates else [False]) * 3
        losses = [pipeline.figures_of(s).loss for s in pipeline.steps if not s.is_forward_only]
        assert losses == pytest.approx(seen[pipeline.ranks[-1]][scene]["losses"])
        step = pipeline.latest
        assert step.name == schedule[0]
        assert step.schedule().order == catalog.build(*schedule).order
        assert early_receives(spans_of(step)) == []
    assert loaded.analysis.iterations.tokens == 8 * 2 * schedule[2]


def test_why_a_rank_is_idle_is_told(folder):
    step = load_paths([folder / "heavy-head"]).steps[-1]
    assert "0F0" in narration.describe(step, 1, step.lanes[0].ends[0] / 2)


def test_the_job_says_its_degrees_and_its_layers(folder):
    job = load_paths([folder / "interleaved-replicas"]).parallelism
    assert (job.degrees, job.stage_layers) == (Degrees(data=2), (1, 3, 2, 2))


def test_tensor_parallel_peers_are_no_replicas(folder, cli):
    result = cli("open", folder / "peers", "--json").json
    assert result["pipelines"] == [[0, 2]] and result["status"] == "finished"
    assert result["degrees"] == {"tensor": 2, "context": 1, "expert": 1, "data": 1}
    plan = cli("plan", "--timeline", folder / "peers", "--for=megatron", "--json").json
    assert "--tensor-model-parallel-size 2" in " ".join(plan["megatron"]["flags"])


def test_a_peer_that_stops_is_blamed_and_the_rank_that_waits_for_it_is_not(folder, cli):
    stopped = age(folder / "while-stopped")
    result = cli("open", stopped, "--json").json
    assert result["stuck_ranks"] == [3]
    assert "waits for its peer, job rank 3" in result["ranks"][1]["description"]
    assert "is outside the schedule, after step 1" in cli("open", stopped).stdout


def test_a_plan_for_megatron_takes_layers_off_the_head_with_no_more_flags(folder, cli):
    flags = "--for=megatron", "--schedule=1f1b", "--memory=99", "--json"
    plan = cli("plan", "--timeline", folder / "heavy-head", *flags).json
    assert sum(plan["stage_layers"]) == 12 and plan["stage_layers"][-1] < 3
    assert plan["megatron"]["layout"].startswith("Et")


def test_a_batch_that_grows_is_followed_and_odd_steps_are_left_out(folder, seen):
    assert all(rank["ramp"]["same"] for rank in seen)
    assert [len(rank["ramp"]["warnings"]) for rank in seen] == [1, 0, 0, 0]
    now, earlier = (load_paths([folder / "ramp" / name]).steps for name in ("", "earlier-1"))
    assert [step.microbatches for step in (*earlier, *now)] == [2, 2, 4, 4, 4]
    # What was left out is not taken for time between steps.
    assert all(step.edges.ranks[0].gap is None for step in now)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("unknown", "does not know this pipeline of Megatron-Core 0."),
        ("other-groups", "does not know this pipeline"),
        ("changed", "recorder failed"),
        ("clock", "recorder failed"),
        ("unwritable", "not a directory"),
    ],
)
def test_a_fault_costs_one_warning_and_never_the_job(seen, fault, words):
    for outcome in (rank["faults"][fault] for rank in seen):
        (warning,) = outcome["warnings"]
        assert outcome["same"] and words in warning and "Training goes on" in warning
