"""The figures of one timeline, as docs/reference/schedules.md defines them."""

from typing import Any

from pipetui.base.text import round_off
from pipetui.timeline.model import ESTIMATED, REPLICAS, Timeline


def bubble(timeline: Timeline) -> float:
    """The share of the ranks' time that is idle: 1 − compute time / (P × makespan).

    For GPipe with equal stages this is (P − 1) / (M + P − 1), the bubble of Huang et al. (2019),
    arXiv 1811.06965. Narayanan et al. (2021), arXiv 2104.04473, divide by the compute time instead,
    and get (P − 1) / M.
    """
    capacity = timeline.processes * timeline.makespan
    idle = round_off(capacity) - round_off(sum(lane.busy for lane in timeline.lanes))
    return idle / capacity if idle > capacity * 1e-12 else 0.0


def step_time(timeline: Timeline) -> float:
    """An estimate's step has its optimizer, wherever it is shown."""
    return timeline.extent if timeline.source == ESTIMATED else timeline.makespan


def longest_rank_time(timeline: Timeline) -> float:
    """The most that one rank takes from its first start to its last end.

    Qi et al. (2024), "Zero Bubble Pipeline Parallelism", arXiv 2401.10241, measure their bubble
    rate on this time.
    """
    times = (lane.ends[-1] - lane.starts[0] for lane in timeline.lanes if lane)
    return round_off(max(times, default=0.0))


def stage_share(timeline: Timeline) -> float:
    """The microbatches that one unit of a lane's `held_counts` stands for."""
    total = sum(timeline.lanes[0].sizes) or timeline.stages
    return 0.0 if timeline.is_forward_only else timeline.processes / total


def peak_microbatches(timeline: Timeline) -> list[float]:
    share = stage_share(timeline)
    return [round_off(share * lane.peak_count) for lane in timeline.lanes]


def peak_bytes(timeline: Timeline) -> list[int] | None:
    if not timeline.has_bytes:
        return None
    return [lane.peak_bytes for lane in timeline.lanes]


def peak_held(timeline: Timeline) -> float:
    """The fullest rank's peak: in bytes where those are known, or else in microbatches."""
    return max(peak_bytes(timeline) or peak_microbatches(timeline), default=0)


def hand_offs(timeline: Timeline) -> int:
    """How many tensors are sent between ranks."""
    return timeline.size - timeline.graph.links.count(0)


def replica_wait(timeline: Timeline) -> float:
    """The longest that one rank waited for other pipelines."""
    if timeline.is_simulated:
        return 0.0
    return max(
        sum(end - start for start, end, kind in lane.intervals if kind == REPLICAS)
        for lane in timeline.lanes
    )


def build_indexes(timeline: Timeline) -> None:
    """Do now what drawing would do on first use, so that the first frame is quick."""
    for lane in timeline.lanes:
        _ = lane.busy_before, lane.peak_count, lane.peak_bytes, lane.stages, lane.kinds
    _ = timeline.graph.links


def report(timeline: Timeline, *, spans: bool = False) -> dict[str, Any]:
    """What `--json` says about a timeline."""
    slots = [lane.slots() for lane in timeline.lanes]
    result: dict[str, Any] = {
        "schedule": timeline.name,
        "source": timeline.source,
        "time_unit": "seconds" if timeline.in_seconds else "cost",
        "processes": timeline.processes,
        "microbatches": timeline.microbatches,
        "stages": timeline.stages,
        "order": [[str(slot) for slot, _, _ in row] for row in slots],
        "makespan": timeline.makespan,
        "bubble": bubble(timeline),
        "longest_rank_time": longest_rank_time(timeline),
        "peak_microbatches": peak_microbatches(timeline),
        "hand_offs": hand_offs(timeline),
        "notes": list(timeline.notes),
    }
    if spans:
        result["spans"] = [
            {"rank": rank, "action": str(slot), "start": start, "end": end}
            for rank, row in enumerate(slots)
            for slot, start, end in row
        ]
    return result
