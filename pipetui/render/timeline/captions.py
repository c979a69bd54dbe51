"""The words around a timeline that is being played."""

import math

from rich.console import Console
from rich.text import Text

from pipetui.base.text import printable
from pipetui.render.palette import Palette
from pipetui.render.timeline.lanes import blocks_of
from pipetui.render.timeline.picture import Picture, clock
from pipetui.timeline.blockers import gap_at
from pipetui.timeline.narration import describe, overview
from pipetui.timeline.playback import Playback

_CROWDED = "Too dense for blocks: kinds are bands, and small gaps are pooled. + zooms in."
_CRITICAL = "Critical path: a delay in any lit action makes the whole step longer."
# Characters enough for nearly any sentence about the cursor.
_SENTENCE_LENGTH = 175
_EDITING_ROWS = 2
# With fewer rows to spare than this, none is kept empty for a sentence that may come.
_PLENTY_OF_ROWS = 12


def playback_status(playback: Playback) -> str:
    """The words that follow the panel's title."""
    if playback.is_stale:
        return " · out of date"
    if playback.is_playing:
        return f"  ▶ {playback.speed_label}"
    if playback.is_live:
        return "  ● live" if playback.is_following else "  ‖ view paused, esc for live"
    if playback.picked:
        return "  ✎ editing"
    status = ", the median" if playback.stack == (playback.typical,) else ""
    return status if playback.cursor is None else f"{status}  ‖"


def caption_height(playback: Playback, width: int, height: int) -> int:
    """The caption's rows: the same with the cursor and without, unless the lanes lack room."""
    if playback.picked:
        return min(_EDITING_ROWS, max(0, height // 2 - 1))
    wanted = min(3, math.ceil(_SENTENCE_LENGTH / max(1, width)))
    if width > _SENTENCE_LENGTH // 2:
        wanted += 1  # for the keys
    spare = height - 2 - 2 * sum(timeline.processes for timeline in playback.stack)
    is_resting = playback.cursor is None and not (
        playback.scene.critical or playback.focus[0].notes
    )
    if height < 6:
        return 0 if is_resting else max(0, height // 2 - 1)
    return max(1, min(wanted if spare > _PLENTY_OF_ROWS else 2, spare)) if is_resting else wanted


def sentence(playback: Playback, palette: Palette, picture: Picture) -> Text:
    timeline, rank = playback.focus
    if (time := playback.cursor) is not None:
        words = Text(describe(timeline, rank, time))
        if picture.has_pointer:
            return words
        return Text.assemble((f"{clock(timeline, time)}  ", "bold"), words)
    if playback.scene.critical:
        return Text(_CRITICAL)
    if timeline.notes:
        return Text(printable(" ".join(timeline.notes)), palette.warning)
    if blocks_of(timeline.lanes[rank], picture.axis, palette) is None:
        return Text(_CROWDED, palette.muted)
    if len(playback.stack) > 1 or playback.is_stale:
        return Text()
    return Text(overview(playback.scene.earlier or timeline))


def caption(
    words: Text,
    keys: list[tuple[str, str]],
    palette: Palette,
    console: Console,
    width: int,
    rows: int,
) -> list[Text]:
    """The words, uncut, and the keys if one of the `rows` is left for them."""
    lines = list(words.wrap(console, width)) if words else []
    if len(lines) < rows:
        lines += [Text()] * (rows - 1 - len(lines))
        lines.append(_key_hints(keys, palette, width))
    return lines


def timeline_keys(playback: Playback) -> list[tuple[str, str]]:
    timeline, rank = playback.focus
    if playback.is_playing:
        return [("space", "pause"), ("< >", "slower, faster"), ("↑↓", "rank")]
    if playback.cursor is None:
        keys = [("←→↑↓", "why idle?"), ("space", "play"), ("c", "critical path"), ("+ -", "zoom")]
        if len(playback.steps) > 1:
            keys.append(("[ ]", "step"))
        return keys
    keys = [("←→", "time"), ("↑↓", "rank")]
    gap = gap_at(timeline, rank, playback.cursor)
    if span := timeline.lanes[rank].span_at(playback.cursor):
        keys.append(
            ("enter", "hide its path" if span.microbatch == playback.microbatch else "its path")
        )
    elif gap and gap.blocker and gap.blocker.rank != rank:
        keys.append(("b", "jump to what it waits for"))
    return [*keys, ("esc", "done")]


def _key_hints(keys: list[tuple[str, str]], palette: Palette, width: int) -> Text:
    hints = Text()
    for key, meaning in keys:
        hint = Text.assemble(
            "   " if hints else "", (key, palette.accent), (f" {meaning}", palette.muted)
        )
        if len(hints) + len(hint) <= width:
            hints += hint
    return hints
