"""Colours. A kind of action has a hue from Okabe and Ito's colour-blind-safe set.

A schedule has one colour everywhere, from a separate set.
"""

import zlib
from dataclasses import dataclass
from functools import cache

from rich.style import Style

from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT
from pipetui.schedules.catalog import title_of
from pipetui.schedules.registry import SCHEDULE_TYPES

KIND_COLOURS = {FORWARD: "#56b4e9", BACKWARD: "#e69f00", INPUT: "#cc79a7", WEIGHT: "#1fb589"}
_BLACK, _WHITE = "#0b0e14", "#ffffff"


def rgb(colour: str) -> tuple[int, int, int]:
    return int(colour[1:3], 16), int(colour[3:5], 16), int(colour[5:7], 16)


@cache
def blend(colour: str, other: str, share: float) -> str:
    """The colour that lies `share` of the way from one colour to the other."""
    mixed = (round(a + (b - a) * share) for a, b in zip(rgb(colour), rgb(other), strict=True))
    return "#{:02x}{:02x}{:02x}".format(*mixed)


def ink_on(colour: str) -> str:
    """Black or white, whichever reads better."""
    red, green, blue = rgb(colour)
    return _BLACK if 0.299 * red + 0.587 * green + 0.114 * blue > 118 else _WHITE


@cache
def style(colour: str | None = None, on: str | None = None, bold: bool = False) -> Style:
    return Style(color=colour, bgcolor=on, bold=bold or None)


def block_colour(kind: str, shade: int = 0, shades: int = 1) -> str:
    """A block's colour. `shade` is its stage's place among the rank's `shades`: later is paler."""
    depth = min(0.72, 0.52 * (shades - 1)) * shade / (shades - 1) if shade else 0.0
    return blend(KIND_COLOURS[kind], _WHITE, depth)


@dataclass(frozen=True, eq=False)
class Palette:
    """A theme's colours.

    Without `has_colour`, pictures use letters in place of coloured blocks. `memory` is for
    activations, and `static_memory` for weights, gradients and optimizer state.
    """

    background: str
    text: str
    muted: str
    faint: str
    accent: str
    good: str
    warning: str
    bad: str
    memory: str
    static_memory: tuple[str, str, str]
    bubble: str
    bubble_ink: str
    schedules: tuple[str, ...]
    has_colour: bool = True

    def faded(self, colour: str) -> str:
        return blend(colour, self.background, 0.7)

    def schedule_colour(self, name: str) -> str:
        """A schedule's colour. Files and plans share the colours that no built-in has."""
        names = list(SCHEDULE_TYPES)
        if name in names:
            return self.schedules[names.index(name) % len(self.schedules)]
        spare = self.schedules[len(names) :] or self.schedules
        return spare[zlib.crc32(ascii(title_of(name)).encode()) % len(spare)]


DARK = Palette(
    background="#11151c",
    text="#dde3ec",
    muted="#8b96a8",
    faint="#394354",
    accent="#56b4e9",
    good="#3ccf9f",
    warning="#f0b840",
    bad="#ff7b6b",
    memory="#93a2c2",
    static_memory=("#7f5fd8", "#d9c8ff", "#4c5fa8"),
    bubble="#4d1f2a",
    bubble_ink="#f08c9a",
    schedules=(
        *("#ecdf5e", "#b494ff", "#5ce6dc", "#ff8d75", "#a9e05f", "#f673ee", "#7686ff"),
        *("#cdb391", "#f2f4f8", "#f0506e", "#38c95a", "#ffc98a", "#ff2e9e", "#b3d4ff"),
        *("#c9f0cf", "#ffd0e6", "#9aa8bd"),
    ),
)
LIGHT = Palette(
    background="#fafaf7",
    text="#1d2430",
    muted="#5c6778",
    faint="#c3c9d2",
    accent="#0072b2",
    good="#007a58",
    warning="#9a6400",
    bad="#c23a20",
    memory="#6b7a99",
    static_memory=("#7344d6", "#c7b0f5", "#26357a"),
    bubble="#f9d3d6",
    bubble_ink="#b0304a",
    schedules=(
        *("#8a7d00", "#7344d6", "#00868f", "#cc4a25", "#4f8a00", "#b51cb0", "#2f3fc4"),
        *("#7d5a2e", "#222a36", "#c2103c", "#00611c", "#a86400", "#d60078", "#3a74b8"),
        *("#2f5d3a", "#8a3a62", "#66758c"),
    ),
)
