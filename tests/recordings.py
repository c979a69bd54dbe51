"""Recordings written from a simulated step by hand, in the documented format."""

import io
import json
import os

from rich.console import Console

from pipetui.costs.stages import StageCosts
from pipetui.render.palette import DARK
from pipetui.render.reports.figures import print_picture
from pipetui.render.timeline.captions import caption, sentence, timeline_keys
from pipetui.render.timeline.picture import draw
from pipetui.schedules import catalog
from pipetui.simulator.engine import simulate
from pipetui.timeline.playback import Playback

EPOCH = 1_800_000_000.0
LATENCY = 0.001


def truth(name="1f1b", processes=2, microbatches=4):
    costs = StageCosts(0.010, 0.012, 0.008, latency=LATENCY, in_seconds=True)
    return simulate(catalog.build(name, processes, microbatches), costs)


def records(timeline, rank, steps=3, clock=lambda time: time, group=None):
    """One rank's lines as dictionaries. Step n starts n minutes in, and has a loss of 9 − n."""
    lane = timeline.lanes[rank]
    yield {
        "type": "header",
        "version": 1,
        "rank": rank,
        "processes": timeline.processes,
        "stages": timeline.stages,
        "microbatches": timeline.microbatches,
        "schedule": timeline.name,
        "order": [str(slot) for slot, _, _ in lane.slots()],
        "group": group,
    }
    for step in range(steps):

        def at(time, step=step):
            return EPOCH + clock(60 * step + time)

        yield {"type": "step", "step": step, "time": at(0)}
        for span in lane.spans:
            yield {"type": "begin", "action": str(span.action), "time": at(span.start)}
            yield {"type": "end", "action": str(span.action), "time": at(span.end)}
        loss = 9.0 - step if timeline.stages - 1 in lane.stages else None
        yield {"type": "done", "step": step, "time": at(lane.spans[-1].end), "loss": loss}
    yield {"type": "closed"}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write(folder, timeline=None, steps=3, offsets=None, group=None):
    timeline = timeline or truth()
    folder.mkdir(exist_ok=True)
    for rank in range(timeline.processes):
        offset = offsets[rank] if offsets else 0.0
        rows = records(timeline, rank, steps, lambda time, by=offset: time + by, group)
        (folder / f"rank-{group[rank] if group else rank}.jsonl").write_text(lines(rows))
    return folder


def stop_at(folder, rank, step, kind, action=None, then=()):
    """Make a rank's file end with that record of that step, and then these."""
    path = folder / f"rank-{rank}.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    start = next(i for i, row in enumerate(rows) if row.get("step") == step)
    matches = (i for i in range(start, len(rows)) if rows[i]["type"] == kind)
    end = next(i for i in matches if rows[i].get("action") == action)
    path.write_text(lines([*rows[: end + 1], *then]))


def write_stuck(folder):
    """Rank 1 is inside 1B1 of the third step, and rank 0 needs its gradient."""
    write(folder)
    stop_at(folder, 0, 2, "end", "0F2")
    stop_at(folder, 1, 2, "begin", "1B1")
    return folder


def age(folder, seconds=600):
    for path in folder.iterdir():
        written = path.stat().st_mtime - seconds
        os.utime(path, (written, written))
    return folder


def spans_of(timeline):
    return {str(s.action): (s.start, s.end) for lane in timeline.lanes for s in lane.spans}


def furthest_apart(one, other):
    ours, theirs = spans_of(one), spans_of(other)
    assert list(ours) == list(theirs)
    return max(abs(a - b) for name in ours for a, b in zip(ours[name], theirs[name], strict=True))


def early_receives(spans):
    """Of {"0F0": (start, end)}, the actions that start before their input's action ends."""
    early = []
    for name, (start, _) in spans.items():
        kind = next(letter for letter in name if letter.isalpha())
        stage, microbatch = map(int, name.split(kind))
        senders = {"F": [f"{stage - 1}F"], "W": []}.get(kind, [f"{stage + 1}B", f"{stage + 1}I"])
        ends = [spans[key][1] for sender in senders if (key := f"{sender}{microbatch}") in spans]
        early += [name] * any(start < end for end in ends)
    return early


def look_at(timeline):
    """What the screen does with a step, none of which may raise."""
    console, playback = Console(width=80, file=io.StringIO()), Playback()
    print_picture(console, timeline)
    playback.show([timeline])
    playback.toggle_critical_path()
    for row in range(timeline.processes):
        playback.point_at(row, timeline.makespan * 0.4)
        playback.jump_to_blocker()
        words = sentence(playback, DARK, draw(playback.scene, DARK, 80))
        caption(words, timeline_keys(playback), DARK, console, 80, 3)
