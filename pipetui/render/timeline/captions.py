"""The words around a timeline that is being played."""

from rich.console import Console
from rich.text import Text

from pipetui.render.palette import Palette
from pipetui.render.timeline.lanes import Axis, is_crowded
from pipetui.text import printable
from pipetui.timeline.blockers import gap_at
from pipetui.timeline.narration import describe, narrate, phase_at
from pipetui.timeline.playback import Playback

_CROWDED = "Each cell holds several actions, drawn as a band for each kind: + zooms in."
_RESTING_KEYS = (
    ("←→↑↓", "cursor: why idle?"),
    ("c", "critical path"),
    ("+ -", "zoom"),
    ("[ ]", "step"),
    ("a", "compare"),
    ("x", "export"),
)


def playback_status(playback: Playback) -> str:
    """To follow the panel's title."""
    if playback.is_playing:
        return f"  ▶ {playback.speed_label}"
    if playback.is_live:
        return "  ● live" if playback.is_following else "  ‖ view paused, esc for live"
    return "" if playback.cursor is None else f"  ‖ {playback.speed_label}"


def caption_height(playback: Playback, width: int, height: int) -> int:
    """Lanes come first: where they are short of room, a caption with little to say gives way."""
    spare = height - 2 * sum(timeline.processes for timeline in playback.stack)
    is_resting = playback.cursor is None and not (
        playback.scene.critical or playback.focus[0].notes
    )
    if height < 6:
        return 0 if is_resting else max(0, height // 2 - 1)
    if spare < 4 and is_resting:
        return 1
    return 2 if 0 < spare < 4 or width > 140 else 3


def caption(
    playback: Playback, palette: Palette, console: Console, axis: Axis, width: int, rows: int
) -> list[Text]:
    """Up to `rows` lines. What is under the cursor matters most, so narration goes first."""
    if rows < 1:
        return []
    timeline, rank = playback.focus
    scene, time = playback.scene, playback.cursor
    if scene.critical:
        first = Text("Critical path: a delay in any lit action makes the whole step longer.")
    elif time is None and not timeline.notes and is_crowded(timeline.lanes[rank], axis):
        first = Text.assemble((_CROWDED, palette.muted))
    elif time is None:
        first = Text.assemble((printable(" ".join(timeline.notes)), palette.warning))
    else:
        clock = f"{timeline.format_time(time)} · {phase_at(timeline, time)}"
        first = Text.assemble((clock, f"bold {palette.accent}"), "  ", narrate(timeline, time))
    if time is None:
        keys = [pair for pair in _RESTING_KEYS if pair[1] != "step" or len(playback.steps) > 1]
        second = _key_hints(keys, palette, width)
    else:
        second = Text(describe(timeline, rank, time))
        gap = gap_at(timeline, rank, time)
        if gap is None or (gap.blocker and gap.blocker.rank != rank):
            hint = ("b", "jump there") if gap else ("enter", "its path")
            second += Text("  ") + _key_hints([hint], palette, width * (rows - 1) - len(second) - 4)
    below = list(second.wrap(console, width))[:rows]
    room = rows - len(below)
    above = list(first.wrap(console, width)) if room > 1 else [first]
    if room and len(above) >= room:
        above[room - 1 :] = [Text(" ").join(above[room - 1 :])]
        above[-1].truncate(width, overflow="ellipsis")
    return [*[Text()] * (room - len(above)), *above[:room], *below]


def _key_hints(keys: list[tuple[str, str]], palette: Palette, width: int) -> Text:
    hints = Text()
    for key, meaning in keys:
        hint = Text.assemble(
            "   " * bool(hints), (key, palette.accent), (f" {meaning}", palette.muted)
        )
        if len(hints) + len(hint) <= width:
            hints += hint
    return hints
