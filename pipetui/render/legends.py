"""A legend's entries on as few lines as they fit."""

from collections.abc import Iterable

from rich.text import Text

from pipetui.render.palette import Palette


def wrapped_legend(entries: Iterable[Text], palette: Palette, width: int) -> list[Text]:
    lines: list[Text] = []
    for entry in entries:
        if lines and len(lines[-1]) + 2 + len(entry) <= width:
            lines[-1].append("  ").append(entry)
        else:
            lines.append(Text(style=palette.muted).append(entry))
    return lines
