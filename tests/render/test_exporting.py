import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipetui.base.errors import InputError
from pipetui.costs.stages import StageCosts
from pipetui.render.export.timelines import export_timeline
from pipetui.schedules import catalog
from pipetui.schedules.actions import parts
from pipetui.schedules.csv_format import load_csv
from pipetui.simulator.engine import simulate
from pipetui.timeline import metrics
from pipetui.traces.load import load_paths
from tests import recordings

SAMPLES = Path(__file__).parents[1] / "samples"
SVG = "{http://www.w3.org/2000/svg}"


def predicted(name="dualpipev", processes=3, microbatches=6):
    costs = StageCosts(1 / 3, 0.7, 0.4, latency=0.1, overhead=0.05)
    return simulate(catalog.build(name, processes, microbatches), costs)


def exported(timeline, path):
    export_timeline(timeline, path)
    return path


def content_of(timeline):
    lanes = [(list(lane.spans), list(lane.intervals)) for lane in timeline.lanes]
    names = (
        "name",
        "source",
        "stages",
        "microbatches",
        "in_seconds",
        "step",
        "warmup",
        "now",
        "notes",
    )
    return lanes, [getattr(timeline, name) for name in names]


def test_a_chrome_trace_reads_back_exactly(tmp_path):
    stuck = load_paths([recordings.write_stuck(tmp_path / "stuck")]).pipelines[0].unfinished
    measured = replace(load_paths([SAMPLES / "recording-v1"]).steps[0], notes=("±1 µs",))
    built_in = [predicted(name, 4, 8) for name in catalog.SCHEDULE_TYPES]
    for number, timeline in enumerate([*built_in, measured, stuck]):
        (back,) = load_paths([exported(timeline, tmp_path / f"{number}.JSON")]).steps
        assert content_of(back) == content_of(timeline)


def test_the_kept_sample_opens():
    (step,) = load_paths([SAMPLES / "export-v1.json"]).steps
    assert (step.name, step.source, step.makespan) == ("1f1b", "predicted", 9)


def test_each_hand_off_is_an_arrow_between_the_right_blocks(tmp_path):
    timeline = predicted()
    events = json.loads(exported(timeline, tmp_path / "t.json").read_text())["traceEvents"]
    blocks = {}
    for event in events:
        if event["ph"] == "X":
            start = round(event["ts"] * 1e3)
            block = start, start + round(event["dur"] * 1e3), event["name"]
            blocks.setdefault((event["pid"], event["tid"]), []).append(block)
    # A viewer drops blocks that partly overlap, and ties an arrow to the block around its time.
    for row in blocks.values():
        assert all(one[1] <= other[0] for one, other in pairwise(sorted(row)))
    arrows = {}
    for event in (event for event in events if event["ph"] in "sf"):
        row, time = blocks[event["pid"], event["tid"]], round(event["ts"] * 1e3)
        (name,) = (name for start, end, name in row if start <= time < end)
        arrows.setdefault(event["id"], []).append(name)
    assert len(arrows) == metrics.hand_offs(timeline) == 2 * 4 * 6
    assert ["0F0", "1F0"] in arrows.values() and ["1B0", "0B0"] in arrows.values()


def test_the_picture_has_a_block_for_each_action_to_scale(tmp_path):
    timeline = replace(predicted(), name="<b>&\x1b\uffff", notes=("a < b",))
    root = ElementTree.parse(exported(timeline, tmp_path / "t.svg")).getroot()
    lefts = {
        box[0].text.partition(":")[0]: float(box.get("x"))
        for box in root.iter(f"{SVG}rect")
        if len(box)
    }
    slots = (slot for lane in timeline.lanes for slot in lane.slots())
    starts = {str(action): start for slot, start, _ in slots for action in parts(slot)}
    scale = (lefts["5F0"] - lefts["0F0"]) / starts["5F0"]
    assert lefts == pytest.approx({n: lefts["0F0"] + scale * s for n, s in starts.items()}, abs=0.5)
    words = [text.text for text in root.iter(f"{SVG}text")]
    assert "<b>&\\x1b · predicted" in words and "a < b" in words


def test_a_long_steps_picture_is_bounded_by_its_pixels(tmp_path):
    path = exported(predicted("1f1b", 2, 10_000), tmp_path / "t.svg")
    assert 1000 < path.read_text().count("<rect") < 5000


def test_the_csv_is_the_schedule(tmp_path):
    schedule, _ = load_csv(exported(predicted(), tmp_path / "t.csv"))
    assert schedule.order == catalog.build("dualpipev", 3, 6).order


def test_what_cannot_be_written_is_refused_and_leaves_nothing(tmp_path):
    stuck = load_paths([recordings.write_stuck(tmp_path / "stuck")]).pipelines[0].unfinished
    for name, message in (
        ("t.png", r"\.svg"),
        ("t.csv", "not a whole"),
        ("no/t.svg", "Cannot write"),
    ):
        with pytest.raises(InputError, match=message):
            export_timeline(stuck, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["stuck"]


@given(st.data())
def test_a_damaged_export_opens_or_is_refused(tmp_path, data):
    content = json.loads((SAMPLES / "export-v1.json").read_text())
    events = content["traceEvents"]
    parts = [content["pipetui"]] * 20 + events + [e["args"] for e in events if "args" in e]
    values = st.sampled_from(
        [None, True, -1, 0, 1, 3, 1e18, 10**30, "", "X", "1W1", "wait", [], {}]
    )
    for _ in range(data.draw(st.integers(1, 3))):
        part = data.draw(st.sampled_from(parts))
        part[data.draw(st.sampled_from(list(part)))] = data.draw(values)
    (tmp_path / "t.json").write_text(json.dumps(content))
    try:
        (step,) = load_paths([tmp_path / "t.json"]).steps
    except InputError as error:
        assert "t.json" in str(error)
        return
    recordings.look_at(step)
    json.dumps(metrics.report(step, spans=True), allow_nan=False)
    ElementTree.parse(exported(step, tmp_path / "t.svg"))
