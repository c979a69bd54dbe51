"""Chrome traces of a whole job, written here from simulated steps, and two production jobs'."""

import json

import pytest

from pipetui.base.errors import InputError
from pipetui.traces.load import load_paths
from tests import recordings
from tests.recordings import furthest_apart, truth

NAMES = {"F": "forward-compute", "B": "backward-compute"}
SPLIT_NAMES = {"I": "backward-compute", "W": "backward-wgrad-compute"}


def events(timeline, steps=(3, 4, 90), replicas=2, tensor=1):
    """Ranks are numbered as Megatron does, and have two threads each. Names come last."""
    processes, names = timeline.processes, []
    for rank in range(processes * replicas * tensor):
        own, replica = divmod(rank // tensor, replicas)
        for thread, role in enumerate(("compute", "pp-comm"), 2 * rank):
            name = {"name": f"PP rank {own}, TP rank {rank % tensor}, {role}"}
            names.append(
                {"name": "thread_name", "ph": "M", "pid": replica, "tid": thread, "args": name}
            )
        for count, step in enumerate(steps):
            for span in timeline.lanes[own].spans:
                yield {
                    "name": (NAMES | SPLIT_NAMES)[span.kind],
                    "ph": "X",
                    "pid": replica,
                    "tid": 2 * rank,
                    "ts": (5 * count + span.start) * 1e6,
                    "dur": span.duration * 1e6,
                    "args": {
                        "step": step,
                        "model_chunk": span.stage // processes,
                        "mb_id": span.microbatch,
                    },
                }
    yield from names


def opened(tmp_path, document):
    (path := tmp_path / "job.json").write_text(json.dumps(document))
    return load_paths([path])


@pytest.mark.parametrize("name", ["1f1b", "interleaved", "zb-h1"])
def test_a_step_reads_as_it_ran(tmp_path, name):
    loaded = opened(tmp_path, {"traceEvents": list(events(step := truth(name, 4, 8)))})
    assert [each.ranks for each in loaded.pipelines] == [(0, 2, 4, 6), (1, 3, 5, 7)]
    assert [each.number for each in loaded.steps] == [4, 5, 91] and loaded.steps[0].name == name
    assert furthest_apart(loaded.steps[-1], step) < 1e-9
    # The time between the steps of this format is made up.
    assert loaded.analysis.iterations is None and loaded.analysis.steps == 3
    recordings.look_at(loaded.steps[-1])


def test_tensor_parallel_peers_are_no_replicas(tmp_path):
    loaded = opened(tmp_path, list(events(truth(), tensor=2)))
    assert [each.ranks for each in loaded.pipelines] == [(0, 4), (2, 6)]


def test_a_step_that_lacks_a_span_and_a_pipeline_that_lacks_a_rank_are_left_out(tmp_path):
    kept = [event for event in list(events(truth()))[1:] if event["tid"] < 6]
    loaded = opened(tmp_path, kept)
    assert [[step.number for step in each.steps] for each in loaded.pipelines] == [[5, 91]]
    assert "1 step" in loaded.notes[0] and "1 rank" in loaded.notes[1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda event: event.update(name="x") if event["ph"] == "M" else None, "which rank"),
        (lambda event: event["args"].update(mb_id=10**12), "past the limits"),
        (lambda event: event["args"].update(model_chunk=10**12), "past the limits"),
        (
            lambda event: event.update(name="send") if event["ph"] == "X" else None,
            "no forward-compute",
        ),
        (lambda event: event["args"].pop("name", "") if event["tid"] == 2 else None, "thread 2 of"),
    ],
)
def test_a_trace_that_cannot_be_read_says_why(tmp_path, change, words):
    for event in (every := list(events(truth()))):
        change(event)
    with pytest.raises(InputError, match=words):
        opened(tmp_path, every)


def test_the_production_job_with_a_heavy_last_stage(reference):
    loaded = load_paths([reference / "field" / "production" / "heavy-last-stage.json.gz"])
    forward = loaded.measured(0).costs.forward
    assert (len(loaded.pipelines), loaded.steps[0].shape) == (2, (4, 4, 4))
    assert forward[3] / forward[1] == pytest.approx(2, abs=0.15)
    (finding,) = (each for each in loaded.analysis.findings if each.cause != "bubble")
    assert (finding.cause, finding.ranks) == ("imbalance", (6, 7))
    assert 1 / (1 - finding.share) == pytest.approx(1.18, abs=0.03)


def test_the_production_job_with_uneven_sequences(reference):
    loaded = load_paths([reference / "field" / "production" / "uneven-sequences.json.gz"])
    assert (len(loaded.pipelines), loaded.steps[0].shape) == (32, (2, 2, 8))
    shares = {each.cause: each.share for each in loaded.analysis.findings}
    assert list(shares) == ["uneven microbatches", "imbalance", "bubble"]
    assert loaded.analysis.shares["slow rank"] == 0
    lost = shares["uneven microbatches"] + shares["imbalance"]
    assert 1 / (1 - lost) == pytest.approx(1.54, abs=0.05)
