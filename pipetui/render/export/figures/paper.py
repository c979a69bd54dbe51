"""What every exported picture shares: its size, its type, its title and its file."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from pipetui.base.files import write_bytes
from pipetui.base.text import printable

# The text width of a two-column paper.
WIDTH_INCHES = 7.0
INK, GREY = "#1d2430", "#5c6778"
_PNG_DOTS_PER_INCH = 250
_CAPTION_CHARACTERS, _CAPTION_LINES = 125, 6
_LINE_INCHES = 0.14
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def plain(words: str) -> str:
    return _NOT_IN_XML.sub("", printable(words)).replace("\n", " ")


@contextmanager
def paper(path: Path, height_inches: float, caption: Sequence[str]) -> Iterator[Figure]:
    """A figure that is written to `path` afterwards, with the caption's lines at its foot."""
    lines = [
        line
        for words in caption
        for line in textwrap.wrap(plain(words), _CAPTION_CHARACTERS, max_lines=_CAPTION_LINES)
    ]
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # the user's own style might need LaTeX, or be dark
        matplotlib.rcParams["font.size"] = 8
        matplotlib.rcParams["axes.titlesize"] = 9
        matplotlib.rcParams["axes.titlelocation"] = "left"
        matplotlib.rcParams["axes.spines.top"] = matplotlib.rcParams["axes.spines.right"] = False
        matplotlib.rcParams["hatch.linewidth"] = 0.4
        # A name with dollar signs is not mathematics.
        matplotlib.rcParams["text.parse_math"] = False
        # Text stays text, and publishers refuse the Type 3 fonts that are the default.
        matplotlib.rcParams["svg.fonttype"], matplotlib.rcParams["pdf.fonttype"] = "none", 42
        warnings.filterwarnings("ignore", "Glyph .* missing")
        foot = _LINE_INCHES * len(lines) + 0.06
        figure = Figure(figsize=(WIDTH_INCHES, height_inches + foot))
        share = foot / (height_inches + foot)
        figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
        figure.text(0.01, share, "\n".join(lines), va="top", color=GREY, fontsize=7)
        yield figure
        data = io.BytesIO()
        figure.savefig(data, format=path.suffix.lower()[1:], dpi=_PNG_DOTS_PER_INCH)
    write_bytes(path, data.getvalue())
