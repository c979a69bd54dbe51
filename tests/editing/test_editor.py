import re
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipetui.editing.editor import Editor, Place
from pipetui.editing.text import action_at, location_of, read_order
from pipetui.render.palette import DARK
from pipetui.render.reports.editing import editor_figures, sentence
from pipetui.render.timeline.picture import draw
from pipetui.schedules.actions import parse_action
from pipetui.schedules.catalog import build
from pipetui.schedules.checker import check
from pipetui.schedules.csv_format import write_csv
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.settings.model import Settings
from pipetui.simulator.engine import simulate
from pipetui.sources.choose import choose_source
from pipetui.sources.typed import TypedSource
from pipetui.timeline.playback import Playback
from tests.support import install_calibration, ranks_for

TYPED = TypedSource(Settings())
ROWS = write_csv(build("1f1b", 4, 4)).splitlines()
DEADLOCK = "\n".join([ROWS[0], "1F0,1B0,1F1,1F2,1F3,1B1,1B2,1B3", *ROWS[2:]])


def on(action, name="1f1b", processes=4, microbatches=4):
    return Editor.of(TYPED, build(name, processes, microbatches)).picking(parse_action(action))


def row(editor):
    return " ".join(map(str, editor.row))


def picture_of(editor, palette=DARK, size=(78, 18)):
    playback = Playback()
    playback.show([editor.timeline])
    playback.pick(editor.span)
    lines = draw(playback.scene, palette, *size).lines
    return ["".join(segment.text for segment in line) for line in lines]


def test_a_move_is_told_with_its_effect_and_the_figures_show_the_change():
    editor = on("1F3").moved(-1)
    assert row(editor).startswith("1F0 1F1 1F2 1F3 1B0") and str(editor.slot) == "1F3"
    assert editor.remark == (
        "Forward 3 moved before backward 0. The step takes as long as before, and rank 1 holds "
        "1 microbatch more."
    )
    assert editor_figures(editor)[::2] == [
        ("step", "21 ticks"),
        ("peak on rank 1", "3 → 4 microbatches"),
    ]
    slower = on("1F2").moved(1)
    assert editor_figures(slower)[:2] == [("step", "21 → 24 ticks"), ("bubble", "42.9% → 50.0%")]


@pytest.mark.parametrize(
    ("action", "count", "why"),
    [
        ("3B0", -1, "3B0 must come after 3F0"),
        ("3F1", -2, "wrong gradients"),
        ("0F0", -1, "the rank's first block"),
        ("0B3", 1, "the rank's last block"),
    ],
)
def test_a_move_that_would_train_wrongly_is_refused(action, count, why):
    before = on(action)
    after = before.moved(count)
    assert after.schedule is before.schedule and not after.past and why in after.remark


def test_a_backward_is_split_and_joined_from_either_half():
    split = on("1B0").split_or_joined()
    assert "1F2 1I0 1W0 1F3" in row(split) and str(split.slot) == "1W0"
    apart = split.moved(3)
    for half in ("1I0", "1W0"):
        assert apart.picking(parse_action(half)).split_or_joined().row == on("1B0").row
    assert "Only a backward" in on("1F0").split_or_joined().remark


def test_every_backward_is_split_and_joined_at_once():
    split = on("1B0").all_split_or_joined()
    assert Counter(x.kind for each in split.schedule.rows for x in each) == dict.fromkeys("FIW", 16)
    assert split.all_split_or_joined().schedule == on("1B0").schedule


def test_a_new_edit_ends_what_could_be_redone():
    undone = on("1F2").moved(1).undone()
    assert undone.redone().timeline.makespan == 24
    assert "nothing to redo" in undone.moved(-1).redone().remark


def test_a_deadlock_runs_until_it_sticks_and_its_ring_is_drawn():
    editor = read_order(DEADLOCK, "mine.csv", TYPED).editor
    timeline = editor.timeline
    ran = [
        [str(x.action) for x in lane.spans if x.end <= timeline.stuck_at] for lane in timeline.lanes
    ]
    assert ran == [["0F0", "0F1", "0F2", "0F3"], ["1F0"], ["2F0"], ["3F0", "3B0"]]
    assert sentence(editor, DARK).plain == (
        "Deadlock: 1B0 needs 2B0, which rank 2 runs after 2F1; "
        "2F1 needs 1F1, which rank 1 runs after 1B0."
    )
    for palette in (DARK, replace(DARK, has_colour=False)):
        lines = picture_of(editor, palette)
        heads = [line for line in lines if re.search("[╭╰]─*▶", line)]
        assert [line.split()[-1] for line in heads] == ["1B0", "2F1"]  # "stuck at"
        assert "".join(lines).count("─╯") >= 2 and "never runs" in "".join(lines)
    mended = editor.moved(1)
    assert "The deadlock is gone" in mended.remark
    assert editor_figures(mended)[0] == ("step", "never ends → 24 ticks")


def test_a_rank_can_wait_for_itself():
    editor = read_order("1F0,0F0,1B0,0B0", "mine.csv", TYPED).editor
    assert sentence(editor, DARK).plain == "Deadlock: 1F0 needs 0F0, which rank 0 runs after 1F0."


KEYS = st.sampled_from(
    [
        *(("moved", count) for count in (-2, -1, 1, 2)),
        ("picking_along", 3),
        ("picking_along", -1),
        ("picking_across", 1),
        ("picking_across", -1),
        ("split_or_joined",),
        ("all_split_or_joined",),
    ]
)


@given(st.sampled_from(list(SCHEDULE_TYPES)), st.lists(KEYS, max_size=12), st.integers(3, 30))
def test_any_edits_keep_a_whole_order_and_are_all_undone_and_redone(name, keys, height):
    ranks = ranks_for(name, 2)
    editor = first = Editor.of(TYPED, build(name, ranks, 2 * ranks))
    for method, *arguments in keys:
        editor = getattr(editor, method)(*arguments)
        assert len(picture_of(editor, size=(70, height))) <= height
        assert sentence(editor, DARK) and editor_figures(editor)
    faults = check(editor.schedule)
    assert [fault.message[:8] for fault in faults] == ["deadlock"] * bool(editor.timeline.ring)
    assert faults or editor.timeline.makespan == simulate(editor.schedule).makespan
    last = editor
    while editor.past:
        editor = editor.undone()
    assert editor.schedule == first.schedule
    while editor.future:
        editor = editor.redone()
    assert editor.schedule == last.schedule


def test_the_texts_cursor_and_a_block_find_each_other():
    text = "# 1F1 is late\nrank 0: 0F0 0B0\nrank 1: 11f1; 1f1;1B0"
    assert location_of(parse_action("1F1"), text) == (2, 14)
    line = text.splitlines()[2]
    assert [str(action_at(line, x)) for x in (0, 8, 12, 14, 99)] == [
        "None",
        "11F1",
        "11F1",
        "1F1",
        "1B0",
    ]


def test_pasted_text_of_another_shape_is_one_edit():
    editor = read_order("0F0,0B0", "mine.csv", TYPED, on("3B3")).editor
    assert editor.place == Place(0, 1) and editor_figures(editor)[0] == ("step", "3 ticks")
    assert editor.undone().schedule.processes == 4


def test_ticks_are_never_compared_with_seconds():
    editor = Editor.of(choose_source(Settings(costs_from="model")), build("1f1b", 2, 4))
    install_calibration()
    edited = editor.moved(1)
    assert edited.timeline.in_seconds and edited.remark == "Forward 0 moved after forward 1."
    assert "tick" not in str(editor_figures(edited))


def test_a_block_is_named_with_its_stage_where_the_rank_has_several():
    assert on("0F1", "zbv").moved(1).remark.startswith("0F1 moved after 0F2.")
