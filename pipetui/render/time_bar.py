"""An estimated step as one stacked bar."""

from itertools import accumulate

from rich.text import Text

from pipetui.base.text import seconds
from pipetui.estimates.time_parts import TIME_NAMES, TimeParts
from pipetui.render.legends import wrapped_legend
from pipetui.render.palette import KIND_COLOURS, Palette, blend
from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT

_BAR = "▇"
# For a terminal without colour: a letter for each of TIME_NAMES, in order.
_LETTERS = "cr·txedhfwo"
# A part with a smaller share of the step is left out of the legend.
_LEAST_SHARE = 0.0005


def time_bar(parts: TimeParts, palette: Palette, width: int) -> list[Text]:
    """The bar with the step's length after it, and a legend with each part's time."""
    step, label = sum(parts), "step "
    figure = f" {seconds(step)}"
    cells = max(1, width - len(label) - len(figure))
    marks = _BAR * len(parts) if palette.has_colour else _LETTERS
    looks = list(zip(marks, _colours(palette), strict=True))
    bar = Text(label, palette.muted, no_wrap=True)
    for (mark, colour), end in zip(looks, accumulate(parts), strict=True):
        bar.append(mark * (len(label) + round(cells * end / step) - len(bar)), colour)
    entries = [
        Text.assemble(look, f" {name} {seconds(time)}")
        for look, name, time in zip(looks, TIME_NAMES, parts, strict=True)
        if time >= _LEAST_SHARE * step
    ]
    return [bar.append(figure, palette.text), *wrapped_legend(entries, palette, width)]


def _colours(palette: Palette) -> tuple[str, ...]:
    blue, orange, pink, green = (KIND_COLOURS[kind] for kind in (FORWARD, BACKWARD, INPUT, WEIGHT))
    return (
        *(blue, blend(blue, palette.background, 0.5), palette.faint, orange, pink),
        *(palette.bad, green, palette.text, blend(pink, palette.background, 0.5)),
        *(blend(orange, palette.background, 0.5), palette.muted),
    )
