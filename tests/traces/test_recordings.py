import json
import math
import os
import time
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipetui.base.errors import InputError
from pipetui.events.codec import decode, encode
from pipetui.events.records import Closed, StepEnded, Waited
from pipetui.render.export.timelines import export_timeline
from pipetui.schedules.csv_format import read_csv
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.simulator.engine import simulate
from pipetui.timeline import metrics
from pipetui.timeline.narration import describe
from pipetui.traces import limits
from pipetui.traces.follow import Follower, diagnosis, is_stuck, report
from pipetui.traces.load import load_paths
from pipetui.traces.stuck import judge
from tests import recordings
from tests.recordings import LATENCY, early_receives, furthest_apart, spans_of, stop_at, truth
from tests.support import ranks_for

SAMPLE = Path(__file__).parents[1] / "samples" / "recording-v1"
# A Unix time in a 64-bit float has steps of a quarter of a microsecond.
ROUNDING = 2e-6


def only(folder):
    (pipeline,) = load_paths([folder]).pipelines
    return pipeline


def places(pipeline):
    return [(s.state, s.action and str(s.action), s.waits_for) for s in pipeline.statuses]


def test_the_kept_sample_opens():
    pipeline = only(SAMPLE)
    assert pipeline.is_finished
    assert [step.warmup for step in pipeline.steps] == [True, False]
    assert pipeline.latest.schedule().strings() == [
        ["0F0", "0F1", "0B0", "0B1"],
        ["1F0", "1B0", "1F1", "1B1"],
    ]
    assert pipeline.latest.has_bytes and pipeline.figures[-1].tokens_per_second > 0


@pytest.mark.parametrize("name", SCHEDULE_TYPES)
def test_a_recording_gives_back_the_step_that_was_written(tmp_path, name):
    expected = truth(name, ranks_for(name, 3), 2 * ranks_for(name, 3))
    pipeline = only(recordings.write(tmp_path, expected))
    assert [figures.loss for figures in pipeline.figures] == [9, 8, 7]
    for step in pipeline.steps:
        assert step.schedule().strings() == expected.schedule().strings()
        assert furthest_apart(step, expected) < ROUNDING
        assert step.notes == ()


@given(
    st.sampled_from(sorted(SCHEDULE_TYPES)),
    st.lists(st.floats(-1e5, 1e5), min_size=4, max_size=4),
)
def test_any_offsets_are_undone_to_within_the_latency(tmp_path, name, offsets):
    expected = truth(name, 4, 8)
    step = only(recordings.write(tmp_path, expected, 1, offsets)).latest
    assert early_receives(spans_of(step)) == []
    assert furthest_apart(step, expected) < 6 * LATENCY + ROUNDING


def test_a_large_offset_is_found_exactly_and_noted(tmp_path):
    pipeline = only(recordings.write(tmp_path, offsets=[0, -7]))
    assert furthest_apart(pipeline.latest, truth()) < ROUNDING
    assert pipeline.figures[-1].seconds == pytest.approx(truth().makespan, abs=ROUNDING)
    assert "7 s apart" in pipeline.latest.notes[0]


@pytest.mark.parametrize("rate", [1.0001, 0.9, 1.2])
def test_no_receive_comes_before_its_send_when_a_clock_drifts(tmp_path, rate):
    recordings.write(tmp_path, steps=5)
    drifting = recordings.records(truth(), 1, 5, lambda time: time * rate)
    (tmp_path / "rank-1.jsonl").write_text(recordings.lines(drifting))
    for step in only(tmp_path).steps:
        assert early_receives(spans_of(step)) == []
        assert step.makespan < 1.3 * truth().makespan


def test_a_stuck_job_names_each_ranks_action_and_whom_it_waits_for(tmp_path):
    pipeline = only(recordings.write_stuck(tmp_path))
    assert places(pipeline) == [("waiting", "0B1", 1), ("computing", "1B1", None)]
    assert judge({pipeline.ranks: pipeline.statuses}).words == "Rank 1 holds up the pipeline."
    assert (len(pipeline.steps), pipeline.unfinished.step) == (2, 2)


def test_a_chain_of_waits_leads_to_a_rank_that_never_began_the_step(tmp_path):
    recordings.write(tmp_path, truth("1f1b", 3, 4))
    stop_at(tmp_path, 0, 0, "done")
    stop_at(tmp_path, 1, 1, "step")
    stop_at(tmp_path, 2, 1, "step")
    pipeline = only(tmp_path)
    assert places(pipeline) == [
        ("between steps", None, None),
        ("waiting", "1F0", 0),
        ("waiting", "2F0", 1),
    ]
    assert judge({pipeline.ranks: pipeline.statuses}).words == "Rank 0 holds up the pipeline."


def test_a_rank_that_timed_out_is_not_blamed(tmp_path):
    recordings.write_stuck(tmp_path)
    stop_at(tmp_path, 0, 2, "end", "0F2", [{"type": "closed", "error": "Timed out\x1b[2J"}])
    (pipeline,) = Follower([tmp_path]).poll().loaded.pipelines
    assert pipeline.statuses[0].description == (
        "failed before 0B1 of step 3, waiting for rank 1: Timed out\\x1b[2J"
    )
    assert diagnosis(pipeline, 0) == "Rank 1 holds up the pipeline."


def test_a_file_cut_at_any_byte_opens_up_to_there(tmp_path):
    path = recordings.write(tmp_path, truth("1f1b", 2, 2), 2) / "rank-1.jsonl"
    content = path.read_bytes()
    for size in range(content.index(b"\n"), len(content), 3):
        path.write_bytes(content[:size])
        loaded = load_paths([tmp_path])
        finished = sum(
            b'"done"' in row and row.endswith(b"}") for row in content[:size].split(b"\n")
        )
        assert loaded.pipelines[0].step_count == finished
        assert bool(loaded.notes) == (content[size - 1 : size] not in b"}\n")


def test_a_rank_that_stopped_recording_early_is_named(tmp_path):
    stop_at(recordings.write(tmp_path, steps=20), 1, 1, "end", "1F0")
    pipeline = only(tmp_path)
    assert pipeline.step_count == 1
    assert (
        judge({pipeline.ranks: pipeline.statuses}).words
        == "Rank 1 stopped recording before the rest."
    )


def test_replicas_are_separate_pipelines_and_an_incomplete_one_is_named(tmp_path):
    recordings.write(tmp_path, group=[0, 2])
    recordings.write(tmp_path, steps=2, group=[1, 3])
    loaded = load_paths([tmp_path])
    assert [(p.ranks, p.step_count) for p in loaded.pipelines] == [((0, 2), 3), ((1, 3), 2)]
    (tmp_path / "rank-2.jsonl").unlink()
    loaded = load_paths([tmp_path])
    assert [p.ranks for p in loaded.pipelines] == [(1, 3)] and "rank 2" in loaded.notes[0]
    with pytest.raises(InputError, match="no file for rank 3"):
        load_paths([tmp_path / "rank-1.jsonl"])


def test_a_long_recording_keeps_its_latest_steps(tmp_path):
    steps = limits.KEPT_STEPS + 5
    pipeline = only(recordings.write(tmp_path, truth("1f1b", 2, 2), steps))
    assert pipeline.step_count == steps
    assert [step.step for step in pipeline.steps] == list(range(5, steps))


def test_marks_blank_lines_and_other_files_change_nothing(tmp_path):
    path = recordings.write(tmp_path) / "rank-0.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    (tmp_path / "metrics.jsonl").write_text('{"loss": 1}\n')
    (tmp_path / "config.json").write_text("{}")
    assert furthest_apart(only(tmp_path).latest, truth()) < ROUNDING


@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        (1, {"version": 2}, "line 1: its format is version .2.*upgrade"),
        (1, {"microbatches": 5}, "different pipelines"),
        (1, {"stages": 10**12}, "past the limits"),
        (1, {"rank": 0}, "rank 0 is in .*rank-0.jsonl too"),
        (1, {"group": [4]}, "group"),
        (3, {"action": "9F0"}, "line 3: .9F0. is not an action"),
        (4, {"time": "soon"}, "line 4: the end record's time"),
        (4, {"time": math.nan}, "line 4: the end record's time"),
        (4, {"held": 2**63}, "line 4: the end record's held"),
        (4, {"type": "party"}, "line 4: the line is not a pipetui record"),
    ],
)
def test_damage_is_named_with_its_file_and_line(tmp_path, line, change, message):
    rows = list(recordings.records(truth(), 1))
    rows[line - 1].update(change)
    (recordings.write(tmp_path) / "rank-1.jsonl").write_text(recordings.lines(rows))
    with pytest.raises(InputError, match=f"rank-1.jsonl.*{message}"):
        load_paths([tmp_path])


def test_following_a_growing_file_ends_where_reading_it_at_once_does(tmp_path):
    source = recordings.write(tmp_path / "source", offsets=[0, 3])
    live, counts = tmp_path / "live", []
    follower = Follower([live])
    assert "no such file" in follower.poll().missing_reason
    live.mkdir()
    for start in range(0, 4000, 37):
        for path in source.iterdir():
            with (live / path.name).open("ab") as file:
                file.write(path.read_bytes()[start : start + 37])
        if loaded := follower.poll().loaded:
            counts.append(loaded.pipelines[0].step_count)
            for timeline in loaded.pipelines[0].timelines:
                assert early_receives(spans_of(timeline)) == []
    assert counts == sorted(counts) and set(counts) == {0, 1, 2, 3}
    assert loaded.pipelines[0].is_finished
    assert spans_of(loaded.steps[-1]) == spans_of(only(source).latest)


def test_following_starts_over_for_a_new_run_but_not_for_a_copy(tmp_path):
    live = recordings.write(tmp_path / "live", steps=2)
    follower = Follower([live])
    first = follower.poll().loaded.steps[0]
    for path in recordings.write(tmp_path / "copy", steps=2).iterdir():
        path.replace(live / path.name)
    assert follower.poll().loaded.steps[0] is first
    for path in recordings.write(tmp_path / "new", truth("gpipe"), 4).iterdir():
        path.replace(live / path.name)
    assert [step.name for step in follower.poll().loaded.steps] == ["gpipe"] * 4


def test_silence_is_counted_from_the_last_growth(tmp_path):
    recordings.write_stuck(tmp_path)
    now = [time.time()]
    for path in tmp_path.iterdir():
        os.utime(path, (now[0] - 1, now[0] - 1))
    follower = Follower([tmp_path], lambda: now[0])
    polled = follower.poll()
    assert not is_stuck(polled.loaded.pipelines[0], polled.silences[0])
    now[0] += 29
    polled = follower.poll()
    assert diagnosis(polled.loaded.pipelines[0], polled.silences[0]).startswith(
        "No record for 30 s."
    )
    with (tmp_path / "rank-1.jsonl").open("a") as file:
        file.write(recordings.lines([{"type": "end", "action": "1B1", "time": now[0]}]))
    assert follower.poll().silences == (0,)


VALUES = st.sampled_from(
    [None, True, -1, 0, 1, 2, 3, 0.5, 1e14, 1e400, 2**62, "", "0F0", "1W9", "step", "done", [], {}]
)


@given(st.data())
def test_a_damaged_recording_opens_or_is_refused(tmp_path, data):
    expected = truth("dualpipev", 2, 4)
    rows = list(recordings.records(expected, 1, 2))
    index = st.integers(0, len(rows) - 5)
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.just(0) | index)
        match data.draw(st.sampled_from(["change", "drop", "repeat"])):
            case "change":
                rows[at] = {
                    **rows[at],
                    data.draw(st.sampled_from(list(rows[at]))): data.draw(VALUES),
                }
            case "drop":
                del rows[at]
            case "repeat":
                rows.insert(at, rows[data.draw(index)])
    content = recordings.lines(rows).encode()
    at = data.draw(st.integers(0, len(content)))
    content = content[:at] + data.draw(st.just(b"") | st.binary(max_size=3)) + content[at:]
    (recordings.write(tmp_path, expected, 2) / "rank-1.jsonl").write_bytes(content)
    try:
        loaded = load_paths([tmp_path])
    except InputError as error:
        assert "rank" in str(error)
        return
    for timeline in loaded.pipelines[0].timelines:
        recordings.look_at(timeline)
        assert 0 <= metrics.bubble(timeline) <= 1
        json.dumps(report(loaded, 0, timeline, 0, spans=True), allow_nan=False)


@pytest.mark.parametrize("first", [0, 1])
def test_following_outlasts_a_restart_with_another_shape(tmp_path, first):
    folder = recordings.write(tmp_path / "run")
    again = recordings.write(tmp_path / "again", truth(microbatches=6), steps=2)
    follower = Follower([folder])
    assert follower.poll().loaded.steps[-1].microbatches == 4
    (again / f"rank-{first}.jsonl").replace(folder / f"rank-{first}.jsonl")
    assert all("different pipelines" in follower.poll().missing_reason for _ in range(2))
    (again / f"rank-{1 - first}.jsonl").replace(folder / f"rank-{1 - first}.jsonl")
    assert [step.microbatches for step in follower.poll().loaded.steps] == [6, 6]


@pytest.mark.parametrize("dropped", [("begin", "end"), ("end",)])
def test_a_step_that_lacks_an_action_of_its_order_is_incomplete(tmp_path, dropped):
    rows = list(recordings.records(truth(), 1))
    last = max(index for index, row in enumerate(rows) if row["type"] == "step")
    rows[last:] = [r for r in rows[last:] if r.get("action") != "1B2" or r["type"] not in dropped]
    (recordings.write(tmp_path) / "rank-1.jsonl").write_text(recordings.lines(rows))
    loaded = load_paths([tmp_path])
    (pipeline,) = loaded.pipelines
    assert (pipeline.step_count, pipeline.latest.step) == (2, 1)
    assert loaded.notes[0].startswith("Step 3 is not whole: rank 1 did not record 1B2.")
    assert not report(loaded, 0, pipeline.step_numbered(3), 0)["whole"]
    recordings.look_at(pipeline.step_numbered(3))


def test_nobody_is_blamed_before_the_first_action(tmp_path):
    for rank in range(3):
        stop_at(recordings.write(tmp_path / "all", truth(processes=3)), rank, 0, "step")
        (tmp_path / "all" / f"rank-{rank}.jsonl").rename(tmp_path / f"rank-{rank}.jsonl")
    pipeline = Follower([tmp_path]).poll().loaded.pipelines[0]
    assert {(status.state, status.waits_for) for status in pipeline.statuses} == {
        ("starting", None)
    }
    with pytest.raises(InputError, match="The ranks have not begun their first action"):
        load_paths([tmp_path])
    path = tmp_path / "rank-2.jsonl"
    path.write_text(path.read_text().partition("\n")[0])
    with pytest.raises(InputError, match="Rank 2 has not entered the schedule"):
        load_paths([tmp_path])


@pytest.mark.parametrize(
    ("ran", "recorded_as", "title"),
    [
        ("zbv", "PipelineScheduleRuntime", "zbv"),
        ("looped-bfs", "interleaved", "looped-bfs"),
        ("0F0,0F1,0I0,0I1,0W1,0W0", "PipelineScheduleRuntime", "custom order"),
        ("0F0,0F1,0I0,0I1,0W1,0W0", "MySchedule", "MySchedule"),
    ],
)
def test_an_order_from_a_csv_is_titled_by_what_it_is(tmp_path, ran, recorded_as, title):
    step = simulate(read_csv(ran, "").schedule) if "," in ran else truth(ran)
    assert only(recordings.write(tmp_path, replace(step, name=recorded_as))).latest.name == title


@pytest.mark.parametrize("lead", [-0.001, 0.001])
def test_a_pair_that_runs_at_once_keeps_its_halves_and_its_time(tmp_path, lead):
    """The backward starts a little before the forward or after it, and takes the pair's length."""
    expected = truth("dualpipev", 2, 6)
    pairs = {str(s.second): str(s.first) for s in chain(*expected.schedule().order) if len(s) == 2}
    for rank in range(2):
        header, *rows, closed = recordings.records(expected, rank, 1)
        begun = {row["action"]: row for row in rows if row["type"] == "begin"}
        for backward, forward in pairs.items():
            if backward in begun:
                begun[backward]["time"] = begun[forward]["time"] + max(0, lead)
                begun[forward]["time"] += max(0, -lead)
        rows.sort(key=lambda row: row["time"])
        (tmp_path / f"rank-{rank}.jsonl").write_text(recordings.lines([header, *rows, closed]))
    export_timeline(only(tmp_path).latest, tmp_path / "step.json")
    for step in (only(tmp_path).latest, only(tmp_path / "step.json").latest):
        assert step.schedule().order == expected.schedule().order
        assert metrics.bubble(step) == pytest.approx(metrics.bubble(expected), abs=1e-4)
        time = step.lanes[0].starts[min(step.lanes[0].together)]
        assert "at the same time" in describe(step, 0, time)
        recordings.look_at(step)
    # Only the backwards that ran alone say what one costs.
    assert load_paths([tmp_path]).measured(0).costs.backward == pytest.approx([0.01] * 4, abs=1e-5)


@pytest.mark.parametrize(
    ("line", "record"),
    [
        (b'{"type":"wait","start":1,"end":2,"later":NaN}', Waited(1.0, 2.0)),
        (b'\xef\xbb\xbf{"error":"\\udc80","type":"closed"}\r\n', Closed("\udc80")),
        (b'{"type":"done","step":0,"time":1,"loss":Infinity}', StepEnded(0, 1.0, math.inf)),
        (b'{"type":"done","step":0,"time":1,"later":99999999999999999999}', StepEnded(0, 1.0)),
    ],
)
def test_lines_that_only_pythons_json_writes_are_read(line, record):
    assert decode(line) == record


def test_a_nan_and_a_name_that_is_not_utf8_are_written_as_json():
    lines = encode([StepEnded(0, 1.0, math.nan), Closed("\udc80")]).splitlines()
    assert json.loads(lines[0])["loss"] == "nan"
    assert list(map(decode, lines)) == [StepEnded(0, 1.0, "nan"), Closed("\udc80")]
