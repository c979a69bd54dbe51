import json
import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pipetui.base.errors import InputError
from pipetui.costs.stages import StageCosts
from pipetui.render.export.figures.timelines import LOOKS
from pipetui.render.export.timelines import export_timeline
from pipetui.schedules import catalog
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


def boxes_in(svg):
    """Each filled shape's left side, by its colour."""
    lefts = defaultdict(list)
    for shape in ElementTree.parse(svg).getroot().iterfind(f".//{SVG}path[@clip-path]"):
        if fill := re.search(r"fill: (#\w+)", shape.get("style", "")):
            lefts[fill[1]].append(float(shape.get("d").split()[1]))
    return lefts


def test_the_picture_has_a_block_for_each_action_to_scale(tmp_path):
    timeline = predicted("1f1b")
    lefts = boxes_in(exported(timeline, tmp_path / "t.svg"))
    for kind in "FB":
        starts = [x.start for lane in timeline.lanes for x in lane.spans if x.kind == kind]
        drawn = lefts[LOOKS[kind].colour]
        scale = (drawn[1] - drawn[0]) / (starts[1] - starts[0])
        assert drawn == pytest.approx(
            [drawn[0] + scale * (x - starts[0]) for x in starts], abs=0.01
        )


def test_a_picture_has_its_labels_and_settings_and_users_text_as_text(tmp_path):
    timeline = replace(predicted(), name="<b>$x^$&\x1b\uffff漢", notes=("a < b",))
    export_timeline(timeline, path := tmp_path / "t.svg", caption="Settings: latency = 0.1.")
    words = "\n".join(ElementTree.parse(path).getroot().itertext())
    wanted = (
        "time (ticks)",
        "rank",
        "weight backward",
        "microbatches held",
        "latency = 0.1",
        "a < b",
    )
    assert all(each in words for each in (*wanted, "<b>$x^$&\\x1b漢 · P 3 · M 6"))


def test_in_grey_any_two_kinds_differ_in_lightness_or_hatching():
    def lightness(look):
        return Image.new("RGB", (1, 1), look.colour).convert("L").getpixel((0, 0))

    for one, other in combinations(LOOKS.values(), 2):
        assert one.hatch != other.hatch or abs(lightness(one) - lightness(other)) > 35


def test_a_long_steps_picture_is_bounded_and_keeps_both_kinds(tmp_path):
    lefts = boxes_in(exported(predicted("1f1b", 2, 10_000), tmp_path / "t.svg"))
    assert all(300 < len(lefts[LOOKS[kind].colour]) < 2500 for kind in "FB")


def test_the_csv_is_the_schedule(tmp_path):
    schedule, _ = load_csv(exported(predicted(), tmp_path / "t.csv"))
    assert schedule.order == catalog.build("dualpipev", 3, 6).order


def test_what_cannot_be_written_is_refused_and_leaves_nothing(tmp_path):
    stuck = load_paths([recordings.write_stuck(tmp_path / "stuck")]).pipelines[0].unfinished
    for name, message in (
        ("t.jpg", r"\.svg"),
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
