from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipetui.costs.workload import Workload
from pipetui.schedules.catalog import SCHEDULE_TYPES, build
from pipetui.simulator.engine import simulate
from pipetui.timeline.blockers import critical_path, gap_at
from pipetui.timeline.narration import describe, narrate, phase_at

ONE_F_ONE_B = simulate(build("1f1b", 2, 4))


def test_a_gap_names_what_it_waits_for_where_and_until_when():
    assert describe(ONE_F_ONE_B, 0, 2.5) == (
        "Rank 0 idle for 2: needs microbatch 0's gradient from rank 1, whose 1B0 ends at 4."
    )


def test_the_idle_time_at_the_end_points_to_the_last_action():
    assert "the step ends at 15, with 0B3 on rank 0" in describe(ONE_F_ONE_B, 1, 14)


def test_a_block_gives_its_details():
    assert describe(ONE_F_ONE_B, 1, 2).startswith(
        "1B0: backward of microbatch 0 on stage 1, 2 to 4"
    )


def test_narration_and_phases():
    assert narrate(ONE_F_ONE_B, 2) == (
        "Rank 1 starts microbatch 0's backward and rank 0 falls idle. 1 of 2 busy."
    )
    phases = [phase_at(ONE_F_ONE_B, time) for time in (0, 2, 10.5, 11, 15)]
    assert phases == ["fill", "steady", "steady", "drain", "done"]


@given(
    st.sampled_from(list(SCHEDULE_TYPES)), st.integers(1, 5), st.integers(1, 4), st.integers(0, 2)
)
def test_the_critical_path_accounts_for_the_whole_step(name, processes, forward, latency):
    timeline = simulate(build(name, processes, 2 * processes), Workload(forward, latency=latency))
    path = critical_path(timeline)
    hand_offs = sum(before.rank != after.rank for before, after in pairwise(path))
    total = sum(span.duration for span in path) + latency * hand_offs
    assert total == pytest.approx(timeline.makespan)


@given(st.sampled_from(list(SCHEDULE_TYPES)), st.integers(2, 5), st.integers(1, 4))
def test_every_predicted_gap_has_a_blocker_on_another_rank(name, processes, forward):
    timeline = simulate(build(name, processes, 2 * processes), Workload(forward))
    for rank, lane in enumerate(timeline.lanes):
        for before, after in pairwise(lane.spans):
            if after.start > before.end:
                gap = gap_at(timeline, rank, before.end)
                assert gap.blocker.rank != rank
                assert gap.blocker.end <= gap.end == after.start
