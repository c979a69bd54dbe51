import re
from dataclasses import replace
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment

from pipetui.costs.stages import StageCosts
from pipetui.jobs.preview import preview
from pipetui.render.palette import DARK, block_colour
from pipetui.render.timeline.blocks import block_looks
from pipetui.render.timeline.captions import caption, sentence
from pipetui.render.timeline.lanes import blocks_of
from pipetui.render.timeline.picture import draw, heading
from pipetui.schedules.catalog import build
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.settings.model import Settings
from pipetui.simulator.engine import simulate
from pipetui.timeline.metrics import build_indexes
from pipetui.timeline.model import Lane
from pipetui.timeline.narration import describe
from pipetui.timeline.playback import Playback, Scene
from tests.support import ranks_for

PLAIN = replace(DARK, has_colour=False)
SMALL = simulate(build("1f1b", 2, 2))


def texts(picture):
    return ["".join(segment.text for segment in line) for line in picture.lines]


def backgrounds(line):
    return [s.style.bgcolor and s.style.bgcolor.name for s in line for _ in s.text]


def test_without_colour_letters_carry_the_facts():
    lines = texts(draw(Scene((SMALL,)), PLAIN, 30))
    assert lines[0] == "0  F0─F1─······B0────···B1────"
    assert lines[2] == "1  ···F0─B0────F1─B1────······"


def test_hue_is_the_kind_and_blocks_are_labelled():
    picture = draw(Scene((SMALL,)), DARK, 30)
    assert texts(picture)[0] == "0  ▏0 ▏1 bubble▏  0  ···▏  1  "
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


TIMES = st.sampled_from([0.0, 0.3, 1.0])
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
    st.builds(StageCosts, TIMES, TIMES, TIMES, TIMES, latency=TIMES, overhead=TIMES),
    st.tuples(st.integers(5, 200), st.integers(2, 50)),
    st.sampled_from([DARK, PLAIN]),
    st.lists(st.sampled_from(MOVES), max_size=6),
)
def test_any_view_fits_its_space(names, costs, size, palette, moves):
    playback = Playback()
    playback.show([simulate(build(name, ranks_for(name, 3), 12), costs) for name in names])
    for method, *arguments in moves:
        getattr(playback, method)(*arguments)
    lines = texts(draw(playback.scene, palette, *size))
    assert len(lines) <= size[1]
    assert max(map(cell_len, lines)) == size[0]


def test_a_crowded_lane_shows_no_kind_from_across_a_gap():
    timeline = simulate(build("gpipe", 64, 128))
    forwards, backwards = re.split("·+", texts(draw(Scene((timeline,)), PLAIN, 59, 9))[0][4:])
    assert (set(forwards), set(backwards)) == ({"F"}, {"B"})


def test_a_step_of_forwards_only_holds_nothing():
    lanes = tuple(
        Lane.of([span for span in lane.spans if span.kind == "F"]) for lane in SMALL.lanes
    )
    timeline = replace(SMALL, lanes=lanes)
    assert heading(timeline).endswith("forwards only")
    assert texts(draw(Scene((timeline,)), PLAIN, 80))[1].split() == ["peak", "0", "held"]


def eighths(line):
    """The colour of each eighth of each cell."""
    colours = []
    for text, look, _ in line:
        ink, paper = look.color and look.color.name, look.bgcolor and look.bgcolor.name
        for char in text:
            # The thinnest is also the line at a block's edge.
            share = " ▏▎▍▌▋▊▉".find(char) if char in "▎▍▌▋▊▉" else 0
            colours += [ink] * share + [paper] * (8 - share)
    return colours


SHAPES = st.tuples(st.sampled_from(list(SCHEDULE_TYPES)), st.integers(2, 4), st.integers(2, 4))


@given(SHAPES, st.integers(60, 200))
def test_equal_costs_are_equally_wide_and_no_action_vanishes(shape, width):
    name, processes, laps = shape[0], ranks_for(*shape[:2]), shape[2]
    timeline = simulate(build(name, processes, laps * processes))
    axis = draw(Scene((timeline,)), DARK, width).axis
    widths = set()
    for lane in timeline.lanes:
        if blocks := blocks_of(lane, axis, DARK):
            shown = [span for block in blocks for span in (block.span, block.beneath) if span]
            assert [span[:6] for span in shown] == [
                lane.over_shared_time(span)[:6] for span in lane.spans
            ]
            widths |= {(block.span.duration, block.right - block.left) for block in blocks}
    if timeline.lanes[0].span(0).duration >= axis.cell / 2:
        assert len(widths) == len({duration for duration, _ in widths}) > 0


@given(SHAPES, st.integers(30, 200), st.sampled_from([0.7, 1.0, 1.3]))
def test_numbers_never_touch_or_leave_their_blocks(shape, width, forward):
    name, processes, laps = shape[0], ranks_for(*shape[:2]), shape[2]
    timeline = simulate(build(name, processes, laps * processes), StageCosts(forward))
    picture = draw(Scene((timeline,)), DARK, width)
    for lane, text in zip(timeline.lanes, texts(picture)[::2], strict=False):
        blocks = blocks_of(lane, picture.axis, DARK) or []
        for number in re.finditer(r"\d+", text[picture.left :][: picture.axis.width]):
            (block,) = (b for b in blocks if b.left <= 8 * number.start() < b.right)
            is_second = block.beneath and 8 * number.start() >= block.left + 16
            assert int(number[0]) == (block.beneath if is_second else block.span).microbatch
            assert 8 * number.end() <= block.right


def test_at_80_columns_the_last_rank_of_interleaved_shows_every_forward():
    timeline = preview(Settings("interleaved", 4, 8)).timeline
    picture = draw(Scene((timeline,)), DARK, 78, 15)
    painted = eighths(picture.lines[picture.rows.index(3)])[8 * picture.left :]
    for span in timeline.lanes[3].spans:
        looks = block_looks(DARK, span.kind, span.stage // 4, 2)
        middle = int(8 * (span.start + span.end) / 2 / picture.axis.cell)
        assert painted[middle] in {look.colour for look in looks}, span


def test_a_band_shows_all_three_kinds_in_one_row():
    picture = draw(Scene((simulate(build("zb-h1", 4, 256)),)), DARK, 80)
    middle = list(Segment.divide(picture.lines[2], [30, 45]))[1]
    inks = {colour.name for each in middle for colour in (each.style.color, each.style.bgcolor)}
    assert inks == {block_colour(kind) for kind in "FIW"}


def strip_heights(playback):
    picture = draw(playback.scene, DARK, 120, 17)
    rows = [text for text, row in zip(texts(picture), picture.rows, strict=True) if row == 0]
    heights = (sum(max(0, " ▁▂▃▄▅▆▇█".find(char)) for char in x) for x in zip(*rows, strict=True))
    return [height for height in heights if height]


@pytest.mark.parametrize("costs_from", ["typed", "model"])
def test_memory_fills_its_strip_and_keeps_one_scale_only_while_schedules_are_flipped(costs_from):
    playback = Playback()

    def tallest(schedule, microbatches):
        playback.show(
            [preview(Settings(schedule, 2, microbatches, costs_from=costs_from)).timeline]
        )
        return max(strip_heights(playback))

    assert tallest("1f1b", 16) >= 13
    assert tallest("gpipe", 16) >= 6 * tallest("1f1b", 16) > 0
    assert tallest("1f1b", 8) >= 13


def test_the_first_screens_memory_rises_and_falls_with_every_microbatch():
    playback = Playback()
    playback.show([preview(Settings()).timeline])
    levels = [level for level, _ in groupby(strip_heights(playback))]
    assert levels.count(max(levels)) == 7 and min(levels[4:-8]) <= 0.65 * max(levels)


@given(
    SHAPES, st.integers(60, 200), st.sampled_from([0.0, 0.1, 0.4]), st.sampled_from([16, 64, 256])
)
def test_a_dense_lane_shows_its_share_of_the_bubble(shape, width, latency, microbatches):
    name, processes = shape[0], ranks_for(*shape[:2])
    timeline = simulate(
        build(name, processes, processes * microbatches), StageCosts(latency=latency)
    )
    picture = draw(Scene((timeline,)), DARK, width)
    for rank, lane in enumerate(timeline.lanes):
        idle = (timeline.makespan - lane.busy) / picture.axis.cell
        drawn = eighths(picture.lines[picture.rows.index(rank)]).count(DARK.bubble) / 8
        assert drawn >= idle / 2 - 2


@pytest.mark.parametrize("width", range(60, 200, 10))
def test_a_dense_lane_has_no_stray_digits(width):
    timeline = simulate(build("1f1b", 4, 32))
    picture = draw(Scene((timeline,)), DARK, width)
    for line in texts(picture)[:8:2]:
        count = len(re.findall(r"\d+", line[picture.left :][: picture.axis.width]))
        assert count == 0 or count >= 16


def test_each_lane_names_its_stages_and_the_cursor_leaves_the_axis_whole():
    timeline = preview(Settings("interleaved")).timeline
    resting = texts(draw(Scene((timeline,)), DARK, 120, 17))
    gutter = [text[:15].strip() for text in resting]
    assert gutter[1:6] == ["rank 0", "emb L0", "L2", "", ""]
    assert not any(text.startswith("model") for text in resting)
    (ticks,) = (text for text in resting if text.rstrip().endswith("ticks"))
    for time in (0, 5, 10.2, timeline.makespan):
        assert ticks in texts(draw(Scene((timeline,), cursor=time), DARK, 120, 17))


def test_the_hand_offs_of_the_action_under_the_cursor_are_drawn():
    timeline = simulate(build("1f1b", 3, 4))
    for time, head in ((1, "▼"), (5, "▲")):
        lines = texts(draw(Scene((timeline,), cursor=time, row=1), DARK, 120, 20))[1:]
        assert "".join(lines).count(head) == 2


@given(SHAPES, st.integers(40, 200), st.floats(0, 1))
def test_the_sentence_is_never_cut(shape, width, share):
    name, processes, laps = shape[0], ranks_for(*shape[:2]), shape[2]
    playback = Playback()
    playback.show([timeline := simulate(build(name, processes, laps * processes))])
    playback.go_to(share)
    picture = draw(playback.scene, DARK, width, 20)
    lines = caption(sentence(playback, DARK, picture), [], DARK, Console(), width, 3)
    words = " ".join(line.plain for line in lines)
    assert describe(timeline, 0, playback.cursor) in " ".join(words.split())


DUALPIPE = preview(Settings("dualpipe", 2, 4, overlapped=2.5)).timeline


@pytest.mark.parametrize("height", [7, 13, 17, 30])
def test_a_pair_is_its_forward_above_its_backward_for_all_of_its_time(height):
    picture = draw(Scene((DUALPIPE,)), DARK, 120, height)
    rows = [line for line, row in zip(picture.lines, picture.rows, strict=True) if row == 0]
    ((_, start, end),) = (each for each in DUALPIPE.lanes[0].slots() if len(each[0]) == 2)
    going_up, going_down = block_colour("F", 1, 2), block_colour("B")
    for time in (start + 0.7, end - 0.7):  # clear of its numbers
        halves = []
        for line in rows:
            cells = [(char, segment.style) for segment in line for char in segment.text]
            char, look = cells[picture.left + picture.axis.column(time)]
            halves += [look.color if char == "▀" else look.bgcolor, look.bgcolor]
        shown = [half.name for half in halves if half and half.name in (going_up, going_down)]
        assert shown == [going_up] * (len(shown) // 2) + [going_down] * (len(shown) // 2) != []


def test_a_two_way_picture_shows_both_ways_and_both_copies():
    lines = texts(draw(Scene((DUALPIPE,)), PLAIN, 120, 24))
    text = "\n".join(lines)
    assert re.search(r"0F0─+.*1F2═+", text) and "F3+" in text
    assert "↓emb L0 L1" in text and "↑emb L0 L1" in text
    stepping = texts(draw(Scene((DUALPIPE,), cursor=0.5), PLAIN, 120, 24))
    assert [line.split()[:3] for line in stepping[-2:]] == [["↓", "down", "0→"], ["↑", "up", "2→"]]
