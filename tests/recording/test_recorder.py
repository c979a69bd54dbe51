"""`pipetui.record` and torch's profiler on real ranks. One job runs every scene: see job.py."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pipetui
from pipetui.errors import InputError
from pipetui.schedules import catalog
from pipetui.simulator.calibration import break_down
from pipetui.timeline import metrics
from pipetui.traces.load import load_paths
from tests import torchrun
from tests.recordings import early_receives, spans_of

SCHEDULES = [name for name, built_in in catalog.SCHEDULE_TYPES.items() if built_in.torch_class]
EXAMPLE = Path(__file__).parents[2] / "examples" / "record_gpt2.py"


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
            assert step.schedule().order == catalog.build(name, 2, 4).order
            assert break_down(step).compute > 0
    assert not {"rich", "textual", "plotext", "click"} & {m for r in seen for m in r["modules"]}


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


def test_a_real_label_counts_from_the_end_of_its_receive(folder):
    documents = (json.loads(path.read_text()) for path in folder.glob("traces-interleaved/*.json"))
    events = next(d["traceEvents"] for d in documents if d["distributedInfo"]["rank"] == 2)

    def first(name):
        event = min((e for e in events if e["name"] == name), key=lambda e: e["ts"])
        return event["ts"] + event["dur"]

    span = load_paths([folder / "traces-interleaved"]).steps[0].lanes[1].spans[0]
    assert span.duration == pytest.approx((first("PP:1F0") - first("gloo:recv")) / 1e6, abs=1e-6)


def test_real_traces_with_no_labels_or_a_missing_rank_say_so(folder):
    with pytest.raises(InputError, match=r"1F1B.*pipetui\.record"):
        load_paths([folder / "traces-1f1b"])
    files = [folder / "traces-gpipe" / name for name in ("a.json", "c.json")]
    assert [pipeline.ranks for pipeline in load_paths(files).pipelines] == [(0, 2)]
    with pytest.raises(InputError, match="no trace for rank 2"):
        load_paths(files[:1])


def test_the_example_records_a_traced_gpt2_under_torchrun(tmp_path, cli):
    with torchrun.agent(
        "--nproc-per-node=2", EXAMPLE, tmp_path, port=torchrun.free_port()
    ) as agent:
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
