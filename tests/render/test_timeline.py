import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from pipetui.costs.workload import Workload
from pipetui.render.palette import DARK, block_colour
from pipetui.render.timeline.picture import draw, heading
from pipetui.schedules.catalog import SCHEDULE_TYPES, build
from pipetui.simulator.engine import simulate
from pipetui.timeline.metrics import build_indexes
from pipetui.timeline.model import Lane
from pipetui.timeline.playback import Playback, Scene

PLAIN = replace(DARK, has_colour=False)
SMALL = simulate(build("1f1b", 2, 2))


def texts(picture):
    return ["".join(segment.text for segment in line) for line in picture.lines]


def backgrounds(line):
    return [s.style.bgcolor and s.style.bgcolor.name for s in line for _ in s.text]


def test_without_colour_letters_carry_the_facts():
    lines = texts(draw(Scene((SMALL,)), PLAIN, 30))
    assert lines[0] == " 0 F0─F1─······B0────···B1────"
    assert lines[2] == " 1 ···F0─B0────F1─B1────······"


def test_hue_is_the_kind_and_blocks_are_labelled():
    picture = draw(Scene((SMALL,)), DARK, 30)
    assert texts(picture)[0] == " 0 ▏0 ▏1 ······▏  0  ···▏  1  "
    assert backgrounds(picture.lines[0])[3:9] == [block_colour("F")] * 6
    assert backgrounds(picture.lines[0])[15:21] == [block_colour("B")] * 6


def test_a_selected_microbatch_is_the_only_one_lit():
    line = draw(Scene((SMALL,), microbatch=1), DARK, 30).lines[0]
    assert backgrounds(line)[3:9] == [DARK.faded(block_colour("F"))] * 3 + [block_colour("F")] * 3


def test_lanes_scroll_to_the_cursor():
    picture = draw(Scene((simulate(build("1f1b", 40, 40)),), cursor=1, row=39), DARK, 100, 12)
    assert picture.rows[-2] == 39
    assert "↕ 29 more" in texts(picture)[-1]


class CountingList(list):
    reads = 0

    def __getitem__(self, index):
        found = super().__getitem__(index)
        CountingList.reads += len(found) if isinstance(index, slice) else 1
        return found


@pytest.mark.parametrize("window", [None, (100, 130)])
def test_drawing_reads_no_more_of_a_longer_schedule(window):
    reads = []
    for microbatches in (200, 4000):
        timeline = simulate(build("1f1b", 2, microbatches))
        timeline = replace(
            timeline, lanes=tuple(replace(x, ends=CountingList(x.ends)) for x in timeline.lanes)
        )
        build_indexes(timeline)
        CountingList.reads = 0
        draw(Scene((timeline,), window), DARK, 100, 10)
        reads.append(CountingList.reads)
    assert 0 < reads[1] <= 1.1 * reads[0]


MOVES = [
    ("tick", 1),
    ("tick", -1),
    ("zoom", 3),
    ("pan", 0.7),
    ("move_row", 3),
    ("go_to", 1),
    ("select",),
    ("jump_to_blocker",),
    ("toggle_critical_path",),
]


@given(
    st.lists(st.sampled_from(list(SCHEDULE_TYPES)), min_size=1, max_size=3),
    st.builds(Workload, *[st.sampled_from([0.0, 0.3, 1.0])] * 6),
    st.tuples(st.integers(5, 200), st.integers(2, 50)),
    st.sampled_from([DARK, PLAIN]),
    st.lists(st.sampled_from(MOVES), max_size=6),
)
def test_any_view_fits_its_space(names, costs, size, palette, moves):
    playback = Playback()
    playback.show([simulate(build(name, 3, 12), costs) for name in names])
    for method, *arguments in moves:
        getattr(playback, method)(*arguments)
    lines = texts(draw(playback.scene, palette, *size))
    assert len(lines) <= size[1]
    assert max(map(cell_len, lines)) == size[0]


def test_a_crowded_lane_shows_no_kind_from_across_a_gap():
    timeline = simulate(build("gpipe", 64, 128))
    forwards, backwards = re.split("·+", texts(draw(Scene((timeline,)), PLAIN, 60, 9))[0][4:])
    assert (set(forwards), set(backwards)) == ({"F"}, {"B"})


def test_a_step_of_forwards_only_holds_nothing():
    lanes = tuple(
        Lane.of([span for span in lane.spans if span.kind == "F"]) for lane in SMALL.lanes
    )
    timeline = replace(SMALL, lanes=lanes)
    assert heading(timeline).endswith("forwards only")
    assert texts(draw(Scene((timeline,)), PLAIN, 80))[1].split() == ["held", "peak", "0"]
