from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipetui.costs.stages import StageCosts
from pipetui.schedules.catalog import build
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import simulate
from pipetui.timeline.blockers import critical_path, gap_at, ready_instead
from pipetui.timeline.narration import describe, holding, rank_status
from pipetui.timeline.phases import phase_at, phases
from pipetui.timeline.positions import MicrobatchPosition, positions_at
from tests.support import ranks_for

ONE_F_ONE_B = simulate(build("1f1b", 2, 4))


def two_laps(name, processes):
    return build(name, ranks_for(name, processes), 2 * ranks_for(name, processes))


def test_a_gap_names_what_it_waits_for_and_what_the_schedule_holds_back():
    assert describe(ONE_F_ONE_B, 0, 2.5) == (
        "Rank 0 is idle for 2 ticks: it needs microbatch 0's gradient from rank 1, whose 1B0 "
        "ends at 4; forward 2 is ready, but 1F1B holds at most 2 microbatches here."
    )
    assert "ready" not in describe(simulate(build("gpipe", 2, 4)), 0, 4.5)


def test_an_input_that_is_still_on_its_way_is_not_ready():
    timeline = simulate(build("gpipe", 2, 4), StageCosts(latency=5))
    assert describe(timeline, 1, 3).endswith("whose 0F0 ends at 1.")


@given(st.sampled_from(list(SCHEDULE_TYPES)), st.integers(2, 4), st.integers(0, 2))
def test_what_is_called_ready_could_be_moved_up_without_delay(name, processes, latency):
    schedule, costs = two_laps(name, processes), StageCosts(latency=latency)
    timeline = simulate(schedule, costs)
    for rank, lane in enumerate(timeline.lanes):
        for time in lane.ends:
            gap = gap_at(timeline, rank, time)
            if gap and (ready := ready_instead(timeline, rank, gap, time)):
                row = [action for action in lane.actions if action != ready.action]
                row.insert(lane.index_at(time) + 1, ready.action)
                rows = [*schedule.order[:rank], tuple(row), *schedule.order[rank + 1 :]]
                if not lane.paired:
                    moved = simulate(Schedule("moved", tuple(rows)), costs).lanes[rank]
                    assert moved.span_at(time).action == ready.action


def test_the_idle_time_at_the_end_points_to_the_last_action():
    assert "the step ends at 15, with 0B3 on rank 0" in describe(ONE_F_ONE_B, 1, 14)


def test_a_block_names_its_hand_offs():
    assert describe(simulate(build("1f1b", 3, 4)), 1, 1) == (
        "Rank 1 runs microbatch 0's forward (1F0) from 1 to 2: it takes the activation from "
        "rank 0, and sends the activation to rank 2."
    )


def test_each_rank_has_a_short_status():
    statuses = [(rank_status(ONE_F_ONE_B, r, 2), holding(ONE_F_ONE_B, r, 2)) for r in (0, 1)]
    assert statuses == [("waits for B0", "holds 2"), ("backward 0", "holds 1")]
    assert rank_status(ONE_F_ONE_B, 1, 14) == "done"


def test_phases():
    assert phases(ONE_F_ONE_B) == [("fill", 0, 4), ("steady", 4, 11), ("drain", 11, 15)]
    assert [phase.name for phase in phases(simulate(build("gpipe", 2, 4)))] == ["fill", "drain"]
    assert [phase_at(ONE_F_ONE_B, time) for time in (0, 4, 15)] == ["fill", "steady", "done"]


def test_each_microbatch_has_one_place_in_the_model():
    last = [MicrobatchPosition(0, False, True), MicrobatchPosition(1, True, False)]
    assert positions_at(ONE_F_ONE_B, 2) == ([2, 3], [[], last], [])
    assert positions_at(ONE_F_ONE_B, 6).done == [0]
    assert positions_at(ONE_F_ONE_B, 15) == ([], [[], []], [0, 1, 2, 3])


@given(
    st.sampled_from(list(SCHEDULE_TYPES)), st.integers(1, 5), st.integers(1, 4), st.integers(0, 2)
)
def test_the_critical_path_accounts_for_the_whole_step(name, processes, forward, latency):
    timeline = simulate(two_laps(name, processes), StageCosts(forward, latency=latency))
    path = critical_path(timeline)
    hand_offs = sum(before.rank != after.rank for before, after in pairwise(path))
    total = sum(span.duration for span in path) + latency * hand_offs
    assert total == pytest.approx(timeline.makespan)


@given(st.sampled_from(list(SCHEDULE_TYPES)), st.integers(2, 5), st.integers(1, 4))
def test_every_predicted_gap_has_a_blocker_on_another_rank(name, processes, forward):
    timeline = simulate(two_laps(name, processes), StageCosts(forward))
    for rank, lane in enumerate(timeline.lanes):
        for before, after in pairwise(lane.spans):
            if after.start > before.end:
                gap = gap_at(timeline, rank, before.end)
                assert gap.blocker.rank != rank
                assert gap.blocker.end <= gap.end == after.start


def test_both_actions_of_a_pair_are_under_way_for_all_of_its_time():
    timeline = simulate(build("dualpipe", 2, 4), StageCosts(pair_share=2.5 / 3))
    ((pair, start, end),) = (each for each in timeline.lanes[0].slots() if len(each[0]) == 2)
    assert (str(pair), end - start) == ("(1F3;0B0)OVERLAP_F_B", 2.5)
    for time in (start, end - 0.1):
        assert rank_status(timeline, 0, time) == "F3 with B0"
        assert "runs 1F3 and 0B0 at the same time" in describe(timeline, 0, time)
        first, last = positions_at(timeline, time).by_stage
        assert (
            MicrobatchPosition(0, False, True) in first
            and MicrobatchPosition(3, True, True, goes_up=True) in last
        )
