"""Colours. Hue is the kind of action, from Okabe and Ito's colour-blind-safe set."""

from dataclasses import dataclass
from functools import cache

from rich.style import Style

from pipetui.schedules.actions import BACKWARD, FORWARD, INPUT, WEIGHT

KIND_COLOURS = {FORWARD: "#56b4e9", BACKWARD: "#e69f00", INPUT: "#cc79a7", WEIGHT: "#1fb589"}
_BLACK, _WHITE = "#0b0e14", "#ffffff"


def rgb(colour: str) -> tuple[int, int, int]:
    return int(colour[1:3], 16), int(colour[3:5], 16), int(colour[5:7], 16)


@cache
def blend(colour: str, other: str, share: float) -> str:
    """`share` of the way from one colour to the other."""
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
    """`shade` is the stage's place among the `shades` stages on its rank: later is paler."""
    depth = min(0.72, 0.52 * (shades - 1)) * shade / (shades - 1) if shade else 0.0
    return blend(KIND_COLOURS[kind], _WHITE, depth)


@dataclass(frozen=True, eq=False)
class Palette:
    """Without `has_colour`, pictures use letters in place of coloured blocks."""

    background: str
    text: str
    muted: str
    faint: str
    accent: str
    good: str
    warning: str
    bad: str
    memory: str
    series: tuple[str, ...]
    has_colour: bool = True

    def faded(self, colour: str) -> str:
        return blend(colour, self.background, 0.7)

    def series_colour(self, index: int) -> str:
        return self.series[index % len(self.series)]


DARK = Palette(
    background="#11151c",
    text="#dde3ec",
    muted="#8b96a8",
    faint="#394354",
    accent="#56b4e9",
    good="#3ccf9f",
    warning="#f0b840",
    bad="#ff7b6b",
    memory="#6f6bb0",
    series=(
        *("#56b4e9", "#e69f00", "#1fb589", "#cc79a7", "#f0e442"),
        *("#f2703c", "#9d97f0", "#b5c0d0", "#3f7fe0", "#a8d86e"),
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
    memory="#a9a5dc",
    series=(
        *("#0072b2", "#c77d00", "#008a64", "#b5548c", "#857a00"),
        *("#d5480f", "#6156cf", "#566273", "#1c9bd8", "#5b8f1c"),
    ),
)
