import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipetui.errors import InputError
from pipetui.schedules.catalog import SCHEDULE_TYPES, build, find_type
from pipetui.schedules.checker import check
from pipetui.schedules.placement import place


@given(
    st.sampled_from(list(SCHEDULE_TYPES)), st.integers(1, 7), st.integers(2, 4), st.integers(1, 4)
)
def test_every_built_in_passes_the_checker(name, processes, rounds, v):
    v = v if SCHEDULE_TYPES[name].any_virtual_stages else None
    assert check(build(name, processes, processes * rounds, v)) == []


@pytest.mark.parametrize("name", SCHEDULE_TYPES)
def test_a_built_in_lies_on_the_placement_that_it_declares(name):
    built_in = SCHEDULE_TYPES[name]
    assert build(name, 3, 6).placement == place(built_in.placement, 3, built_in.virtual_stages)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("GPipe", "gpipe"),
        ("schedule1f1b", "1f1b"),
        ("Interleaved1F1B", "interleaved"),
        ("ScheduleZBVZeroBubble", "zbv"),
        ("LOOPED_BFS", "looped-bfs"),
    ],
)
def test_torchs_class_names_are_accepted_in_any_case(spelling, name):
    assert find_type(spelling).name == name


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match=r"Did you mean interleaved\?"):
        find_type("interleved")


def test_zbv_pairs_the_ends_of_the_model():
    schedule = build("zbv", 2, 4)
    assert [schedule.stages_on[0], schedule.stages_on[1]] == [[0, 3], [1, 2]]


def test_eager_warms_up_twice_as_long():
    assert build("eager-1f1b", 3, 6).strings()[0][:6] == ["0F0", "0F1", "0F2", "0F3", "0F4", "0B0"]


def test_the_nearest_working_counts_are_named():
    with pytest.raises(InputError, match="use 8 or 10"):
        build("interleaved", 4, 9)


def test_v_is_never_quietly_changed():
    with pytest.raises(InputError, match="always has v = 1, not 2"):
        build("gpipe", 2, 4, 2)


def test_too_many_actions_are_refused_before_any_is_built():
    with pytest.raises(InputError, match="limit"):
        build("interleaved", 1024, 16_384, 64)
