"""The words and figures of an order that is being edited."""

from collections.abc import Callable

from rich.text import Text

from pipetui.base.text import byte_size, counted
from pipetui.editing.editor import Editor
from pipetui.editing.effects import are_comparable, step_time
from pipetui.render.palette import Palette
from pipetui.render.reports.figures import Figures, fit_words, peak_memory
from pipetui.timeline import metrics, narration
from pipetui.timeline.model import Timeline


def sentence(editor: Editor, palette: Palette) -> Text:
    """The answer to the last key, or else what the picked block does. A deadlock is always told."""
    timeline, span = editor.timeline, editor.span
    if timeline.ring:
        deadlock = Text(narration.describe_deadlock(timeline), palette.bad)
        return Text.assemble(editor.remark and f"{editor.remark} ", deadlock)
    return Text(editor.remark or narration.describe_span(timeline, span))


def change(before: str, after: str) -> str:
    """As in "21 → 27 ticks". A unit that both have is written once."""
    if before == after:
        return after
    (old, _, old_unit), (_, _, new_unit) = before.partition(" "), after.partition(" ")
    # "microbatch" and "microbatches" are one unit.
    is_same_unit = old_unit.removesuffix("es") == new_unit.removesuffix("es")
    return f"{old if is_same_unit else before} → {after}"


def step_words(timeline: Timeline) -> str:
    return "never ends" if (time := step_time(timeline)) is None else timeline.format_length(time)


def editor_figures(editor: Editor) -> Figures:
    """The order's figures. A figure that the edits have changed reads "before → after"."""
    now = editor.timeline
    start = editor.start if are_comparable(editor.start, now) else now
    figures = [("step", change(step_words(start), step_words(now)))]
    if now.ring:
        return figures
    start = now if start.ring else start

    def both(words: Callable[[Timeline], str]) -> str:
        return change(words(start), words(now))

    figures.append(("bubble", both(lambda timeline: f"{metrics.bubble(timeline):.1%}")))
    rank, name = editor.place.rank, "peak activations" if now.has_bytes else "peak"
    if peak_memory(start) == peak_memory(now) and _peak_on(start, rank) != _peak_on(now, rank):
        figures.append((f"{name} on rank {rank}", both(lambda each: _peak_on(each, rank))))
    else:
        figures.append((name, both(peak_memory)))
    if estimate := editor.estimate:
        figures.append(("fullest GPU", fit_words(estimate)))
    return figures


def _peak_on(timeline: Timeline, rank: int) -> str:
    if timeline.has_bytes:
        return byte_size(timeline.lanes[rank].peak_bytes)
    return counted(metrics.peak_microbatches(timeline)[rank], "microbatch")
