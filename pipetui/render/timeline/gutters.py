"""The words on either side of a lane: the model that the rank holds, and how it is doing."""

from collections.abc import Sequence

from pipetui.base.text import byte_size, number
from pipetui.render.scales import parameter_count
from pipetui.timeline import metrics, narration
from pipetui.timeline.model import ESTIMATED, Timeline
from pipetui.timeline.playback import Scene

# Ranks whose idle times differ by less than this share of the step count as alike.
_ALIKE = 0.005
_WIDEST_STATUS = 20
_SHORTENINGS = [(f" {unit}", unit) for unit in ("KiB", "MiB", "GiB")]
_SHORTENINGS += [(filler, "") for filler in (" for", "peak ", "holds ", "next ", "done ")]


def model_width(timeline: Timeline, most: int) -> int:
    """The columns that the ranks' names and layers need, up to `most`."""
    if timeline.source == ESTIMATED or timeline.stages > timeline.processes:
        return most
    names = [f"rank {timeline.processes - 1}", *(each.layers for each in timeline.contents)]
    arrow_width = 1 if timeline.is_two_way else 0
    return min(most, max(map(len, names)) + arrow_width)


def model_lines(timeline: Timeline, rank: int, rows: int, width: int) -> list[str]:
    """The rank's name and then as much of its model as fits, one stage to a line if possible.

    Only a real model's parameters are worth counting.
    """
    name, stages = f"rank {rank}", timeline.stages_on(rank)
    if not (timeline.contents and stages):
        return [name]
    held = [timeline.contents[stage] for stage in stages]
    layers = [each.layers for each in held]
    joined = " + ".join(layers)
    if len(joined) > width:
        joined = "+".join(layers)
    if len(joined) > width:
        joined = "+".join(each.blocks for each in held)
    if len(joined) > width and len(layers) > 1:
        joined = f"{len(layers)} stages"
    if timeline.is_two_way and max(map(len, layers)) < width:
        layers = [way + each for way, each in zip("↓↑", layers, strict=True)]
    choices = [[name, *layers], [name, joined]]
    if timeline.source == ESTIMATED:
        count = f"{parameter_count(sum(each.parameters for each in held))} params"
        choices = [[*lines, count] for lines in choices] + choices
    fitting = (lines for lines in choices if len(lines) <= rows and max(map(len, lines)) <= width)
    return next(fitting, [name])


def job_lines(timeline: Timeline, rank: int, width: int) -> list[str]:
    """The rank's number in the whole job, unless the pipeline's numbers are the same."""
    if (numbers := timeline.job_ranks) == tuple(range(len(numbers))):
        return []
    for label in (f"job {numbers[rank]}", f"#{numbers[rank]}"):
        if len(label) <= width:
            return [label]
    return []


def shortened(words: str, width: int) -> str:
    """The words, without the least needed ones if they are too long."""
    for long, short in _SHORTENINGS:
        if len(words) > width:
            words = words.replace(long, short)
    return words


def status_lines(scene: Scene, timeline: Timeline, rank: int) -> tuple[str, str]:
    """What to say beside a rank's blocks, and beside its memory. Either may be empty."""
    if timeline.ring:
        stuck = [span for span, _ in timeline.ring if span.rank == rank]
        return "".join(f"stuck at {span.action}" for span in stuck), ""
    if scene.is_stepping and (time := scene.cursor) is not None:
        return narration.rank_status(timeline, rank, time), narration.holding(timeline, rank, time)
    complete = scene.earlier or timeline
    return _idle_words(complete, rank), peak_words(complete, range(rank, rank + 1))


def _idle_words(timeline: Timeline, rank: int) -> str:
    """Nothing while the ranks are alike, as the step's bubble then says it all."""
    idle = timeline.idle_times
    if max(idle) - min(idle) <= _ALIKE * timeline.makespan:
        return ""
    return f"idle {timeline.format_length(idle[rank])}"


def status_width(stack: Sequence[Timeline], usual: int) -> int:
    """Wider than usual where the longest idle time would lose its unit."""
    in_ticks = (timeline for timeline in stack if not (timeline.in_seconds or timeline.ring))
    longest = max((len(_idle_words(each, _idlest(each))) for each in in_ticks), default=0)
    return max(usual, min(1 + longest, _WIDEST_STATUS))


def _idlest(timeline: Timeline) -> int:
    return timeline.idle_times.index(max(timeline.idle_times))


def peak_words(timeline: Timeline, ranks: range) -> str:
    if timeline.has_bytes:
        return f"peak {byte_size(max(timeline.lanes[rank].peak_bytes for rank in ranks))}"
    peak = max(timeline.lanes[rank].peak_count for rank in ranks) * metrics.stage_share(timeline)
    return f"peak {number(peak)} held"
