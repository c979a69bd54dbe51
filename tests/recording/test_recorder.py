"""`pipetui.record` and torch's profiler on real ranks. One job runs every scene: see job.py."""

import json
import re
import subprocess
import sys
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
import torch

import pipetui
from pipetui.base.errors import InputError
from pipetui.recording.memory import ActivationMeter
from pipetui.recording.stages import wrappers_of
from pipetui.schedules import catalog
from pipetui.simulator.measured_costs import break_down
from pipetui.timeline import metrics
from pipetui.traces.load import load_paths
from tests import torchrun
from tests.recording.small_pipeline import CLASSES
from tests.recordings import early_receives, spans_of

SCHEDULES = list(CLASSES)
EXAMPLE = Path(__file__).parents[2] / "examples" / "record_gpt2.py"

# On one worker, so that the job runs once.
pytestmark = pytest.mark.xdist_group("recorder")


def since(minor, what):
    return pytest.mark.skipif(torch.__version__ < (2, minor), reason=f"this torch has no {what}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    with torchrun.python(Path(__file__).with_name("job.py"), folder) as job:
        torchrun.finish(job)
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    return [json.loads((folder / f"seen-{rank}.json").read_text()) for rank in range(4)]


def test_every_schedule_is_recorded_with_no_result_changed_and_nothing_left_behind(folder, seen):
    for name in SCHEDULES:
        assert all(rank[name]["same"] and rank[name]["undone"] for rank in seen), name
        pipelines = load_paths([folder / name]).pipelines
        assert [pipeline.ranks for pipeline in pipelines] == [(0, 2), (1, 3)]
        for pipeline in pipelines:
            assert pipeline.is_finished and pipeline.step_count == 2
            losses = [loss for rank in pipeline.ranks for loss in seen[rank][name]["losses"]]
            assert [step.loss for step in pipeline.figures] == pytest.approx(losses)
            step = pipeline.latest
            assert (step.name, step.has_bytes) == (name, name == "gpipe")
            ran, planned = step.schedule(), catalog.build(name, 2, 4)
            assert list(map(list, ran.rows)) == list(map(list, planned.rows))
            assert ran.order == planned.order or torch.__version__ < (2, 10)  # which has no pairs
            assert break_down(step).compute > 0
    assert not {"rich", "textual", "plotext", "click"} & {m for r in seen for m in r["modules"]}


@since(9, "eval()")
def test_a_block_entered_again_carries_on_and_an_earlier_run_is_kept(folder):
    steps = load_paths([folder / "epochs"]).steps
    assert [(step.step, step.size) for step in steps] == [(0, 16), (1, 8), (2, 16)]
    assert load_paths([folder / "epochs" / "earlier-1"]).steps[0].name == "gpipe"


def test_a_block_inside_another_does_not_spoil_the_recording(folder, seen):
    assert [step.size for step in load_paths([folder / "nested"]).steps] == [16] * 3
    (warning,) = seen[0]["nested"]
    assert "already records this schedule" in warning


def test_a_folder_that_cannot_be_written_gives_one_warning(seen):
    for outcome in (outcome for rank in seen for outcome in rank["unwritable"].values()):
        assert outcome["same"]
        (warning,) = outcome["warnings"]
        assert re.search("(not a directory|no space left).* Training goes on", warning)


def test_the_files_of_a_stuck_job_say_where_it_is(folder):
    first, second = load_paths([folder / "while-stuck"]).pipelines[0].statuses
    assert (first.state, str(first.action), first.waits_for) == ("waiting", "0B1", 1)
    assert (second.state, str(second.action)) == ("computing", "1B1")


def test_an_exception_passes_through_and_is_recorded(folder, seen):
    assert all(rank["failing"]["undone"] for rank in seen)
    status = load_paths([folder / "failing"]).pipelines[0].statuses[0]
    assert status.description == "failed after step 1: KeyError: 'no such batch'"


@since(10, "labels on every class")
def test_torchs_own_traces_have_the_order_that_the_recorder_saw(folder):
    for name in ("gpipe", "interleaved", "dualpipev"):
        traced = load_paths([folder / f"traces-{name}"]).pipelines
        recorded = load_paths([folder / f"beside-{name}"]).pipelines
        assert [pipeline.ranks for pipeline in traced] == [(0, 2), (1, 3)]
        for ours, theirs in zip(traced[1].steps, recorded[1].steps, strict=True):
            assert (ours.name, ours.schedule().order) == (name, theirs.schedule().order)
            assert early_receives(spans_of(ours)) == []
            assert not [note for note in ours.notes if "clocks" not in note]
            assert any(interval.kind == "wait" for interval in ours.lanes[0].intervals)
            assert ours.lanes[0].intervals[-1].kind == "optimizer"
            assert 0 < metrics.bubble(ours) < 1


@since(10, "labels on every class")
def test_a_real_label_counts_from_the_end_of_its_receive(folder):
    documents = (json.loads(path.read_text()) for path in folder.glob("traces-interleaved/*.json"))
    events = next(d["traceEvents"] for d in documents if d["distributedInfo"]["rank"] == 2)

    def first(name):
        event = min((e for e in events if e["name"] == name), key=lambda e: e["ts"])
        return event["ts"] + event["dur"]

    span = load_paths([folder / "traces-interleaved"]).steps[0].lanes[1].spans[0]
    assert span.duration == pytest.approx((first("PP:1F0") - first("gloo:recv")) / 1e6, abs=1e-6)


def test_real_traces_with_no_labels_or_a_missing_rank_say_so(folder):
    with pytest.raises(InputError, match=r"no pipeline labels.*pipetui record") as refusal:
        load_paths([folder / "traces-1f1b"])
    assert "1F1B" not in str(refusal.value)
    files = [folder / "traces-gpipe" / name for name in ("a.json", "c.json")]
    assert [pipeline.ranks for pipeline in load_paths(files).pipelines] == [(0, 2)]
    with pytest.raises(InputError, match="no trace for rank 2"):
        load_paths(files[:1])


@pytest.mark.parametrize("plan", ["advised", "typed"])
def test_a_plan_for_a_job_under_ddp_keeps_its_replicas_the_same(folder, seen, plan):
    assert load_paths([folder / "ddp"]).steps[0].wrappers == {"ddp"}
    assert "W" not in (folder / f"{plan}.csv").read_text()
    for one, other in (seen[:2], seen[2:]):
        assert one[plan] == other[plan] and not one[plan]["warnings"]


def test_split_backwards_under_ddp_diverge_and_are_warned_of(folder, seen):
    assert seen[2]["halved"]["weights"] != seen[3]["halved"]["weights"]
    (warning,) = seen[2]["halved"]["warnings"]
    loaded = load_paths([folder / "halved"])
    assert "replicas diverge" in warning and "replicas diverge" in loaded.all_notes[0]
    assert "Runtime" not in loaded.steps[0].name


def test_a_jobs_own_saved_tensor_hooks_run_as_before_and_what_they_keep_is_counted(folder, seen):
    def peak(name):
        return max(load_paths([folder / name]).steps[-1].lanes[0].held)

    for name in "offloading", "halving", "keeping":
        assert all(rank[name]["same"] and rank[name]["calls"] for rank in seen)
    assert 0 == peak("offloading") < peak("halving") and peak("keeping") > 0


def test_memory_counts_local_shards_and_no_gathered_weights(folder, seen):
    def held(name):
        assert all(rank[name] == {"same": True, "warnings": []} for rank in seen), name
        return metrics.peak_bytes(load_paths([folder / name]).steps[-1])[0] // 4

    # Of each microbatch, stage 0 keeps the whole batch once, and two rows of 64 floats.
    batch, hidden = 2 * 16 * 4, 2 * 64 * 4
    assert held("plain") == held("fsdp") == batch + hidden
    assert held("tensor-parallel") == batch + hidden // 2
    assert held("checkpoint") == batch
    for name in ("jagged", "sparse", "compressed"):
        assert batch + hidden < held(name) < batch + 3 * hidden, name


def test_a_meter_that_fails_leaves_the_timings(folder, seen):
    for name in ("opaque", "functional"):
        assert all(rank[name]["same"] for rank in seen)
        (warning,) = seen[0][name]["warnings"]
        steps = load_paths([folder / name]).steps
        assert "cannot count activations" in warning
        assert [(step.size, step.has_bytes) for step in steps] == [(16, False)] * 2


def test_each_stages_wrappers_are_noted(folder):
    for name, wrappers in (("plain", set()), ("fsdp", {"fsdp"}), ("checkpoint", {"checkpoint"})):
        assert load_paths([folder / name]).steps[0].wrappers == wrappers
    in_place, by_function, hugging_face = (torch.nn.Linear(1, 1) for _ in range(3))
    in_place.compile(backend="eager")
    by_function.forward = torch.compile(by_function.forward, backend="eager")
    for module in (in_place, by_function, torch.compile(torch.nn.Tanh(), backend="eager")):
        assert wrappers_of(torch.nn.Sequential(module)) == ["compile"]
    hugging_face.gradient_checkpointing = True
    assert wrappers_of(hugging_face) == ["checkpoint"]


def test_no_fault_of_the_recorder_reaches_training(seen):
    assert [rank["faults"] for rank in seen] == [[[True, True, 1]] * 11] * 4


@since(10, "custom functions")
def test_a_pair_on_two_threads_is_one_pair_and_all_of_it_is_compute(folder):
    step = load_paths([folder / "threads"]).steps[-1]
    assert step.schedule().order == catalog.build("dualpipev", 2, 4).order
    records = map(json.loads, (folder / "threads" / "rank-0.jsonl").read_text().splitlines())
    marks = sorted((r["time"], r["type"] == "begin") for r in records if "action" in r)
    marks = marks[len(marks) // 2 :]
    depths = accumulate(1 if begins else -1 for _, begins in marks)
    at_work = [b[0] - a[0] for (a, b), depth in zip(pairwise(marks), depths, strict=False) if depth]
    assert step.lanes[0].together
    assert step.lanes[0].busy == pytest.approx(sum(at_work), abs=1e-4)


def test_the_loader_the_optimizer_and_the_tokens_of_an_iteration_are_seen(folder):
    loaded = load_paths([folder / "accumulating"])
    analysis = loaded.analysis
    assert analysis.iterations[1:] == (2, 2 * 8 * 5) and analysis.iterations.seconds > 0.2
    assert all(0 < own.optimizer + own.loader <= own.gap for own in analysis.between.values())
    assert all(own.optimizer and own.loader for own in analysis.between.values())
    assert analysis.between[1].loader >= 0.1
    assert loaded.pipelines[0].sums_losses
    assert not load_paths([folder / "1f1b"]).pipelines[0].sums_losses


def test_the_example_records_a_traced_gpt2_under_torchrun(tmp_path, cli):
    line = "--nproc-per-node=2", "-m", "pipetui", "record", tmp_path, EXAMPLE
    with torchrun.agent(*line, port=torchrun.free_port()) as agent:
        printed = [float(loss) for loss in re.findall(r"loss (\S+)", torchrun.finish(agent))]
    result = cli("open", tmp_path, "--json").json
    assert result["order"] == catalog.build("1f1b", 2, 4).strings()
    assert (result["steps"], result["status"]) == (5, "finished")
    assert result["loss"] == pytest.approx(printed[-1], abs=1e-5) and printed[-1] < printed[0]


def test_anything_but_a_schedule_is_refused(tmp_path):
    with pytest.raises(TypeError, match="not a str"), pipetui.record("runs/today", tmp_path):
        pass


def test_importing_pipetui_does_not_import_torch():
    code = "import sys, pipetui; pipetui.record; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_meter_does_not_hide_a_change_in_place():
    def spoiled(x):
        return layer(x).sigmoid().mul_(3)

    meter = ActivationMeter([layer := torch.nn.Linear(2, 2)], on_fault=pytest.fail)
    for output in (spoiled(torch.ones(2)), meter.counted(spoiled, torch.ones(2))):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            output.sum().backward()
    meter.counted(lambda x: layer(x).relu_(), torch.ones(2)).sum().backward()
