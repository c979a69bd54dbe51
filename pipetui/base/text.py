"""Numbers and users' words as short, safe text."""

import math
import re
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
MIB, GIB = 1 << 20, 1 << 30


def printable(text: str) -> str:
    """Spell out control codes, so that a name cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def spelled_out(text: str) -> str:
    """The text as valid Unicode, with escapes for a file name's bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def quoted(value: object, limit: int = 40) -> str:
    """A user's value in quotes, on one line and cut to `limit` characters."""
    text = printable(str(value)).replace("\n", "\\n")
    return f'"{text[:limit]}…"' if len(text) > limit else f'"{text}"'


def number(value: float) -> str:
    """A number to at most two decimals, or to three significant figures if it is small or vast."""
    if not math.isfinite(value):
        return str(value)
    if not 1 <= abs(value) < 1e21:
        return f"{value:.3g}"
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def three_figures(value: float) -> str:
    """A number to three significant figures, which is all that a prediction deserves."""
    return number(float(f"{value:.3g}"))


def round_off(value: float) -> float:
    """The value without the rounding errors of a long sum: 26, and not 25.999999999999975."""
    short = float(f"{value:.9g}")
    return short if math.isclose(short, value, rel_tol=1e-12) else value


def seconds(value: float) -> str:
    """A duration, in the unit that suits its length."""
    if value >= 7200:
        return rough_time(value)
    if abs(value) >= 120:
        return f"{value / 60:.3g} min"
    if abs(value) >= 0.9995:
        return f"{value:.3g} s"
    return f"{value * 1e3:.3g} ms" if abs(value) >= 1e-3 else f"{value * 1e3:.2f} ms"


def length_of_time(value: float, in_seconds: bool) -> str:
    """A duration with its unit. Typed costs are in ticks."""
    return seconds(value) if in_seconds else counted(round_off(value), "tick")


def rough_time(value: float) -> str:
    """A duration, with no more precision than an estimate has."""
    if value < 90:
        return f"{max(1, round(value)) if value < 20 else 5 * round(value / 5)} s"
    if value < 600:
        return f"{round(value / 30) / 2:g} min"
    return f"{value / 60:.0f} min" if value < 7200 else f"{value / 3600:,.0f} h"


def byte_size(value: float) -> str:
    if value >= GIB:
        return f"{value / GIB:,.1f} GiB"
    return f"{value / MIB:.1f} MiB" if value >= MIB else f"{value / 1024:.0f} KiB"


def counted(count: float, singular: str, plural: str = "") -> str:
    """A count with its noun, as in "2 microbatches"."""
    plural = plural or singular + ("es" if singular.endswith("ch") else "s")
    return f"{number(count)} {singular if count == 1 else plural}"


def listed(items: Iterable[object], conjunction: str = "or") -> str:
    """Items in a sentence, as in "a, b or c"."""
    words = [str(item) for item in items]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def numbered(noun: str, numbers: Iterable[int], most: int = 9) -> str:
    """A noun with its numbers, as in "ranks 1 and 3". A long list is cut short."""
    words = [str(each) for each in numbers]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return f"{noun if len(words) == 1 else noun + 's'} {listed(words, 'and')}"


def capitalized(words: str) -> str:
    """The words with a capital first. Unlike str.capitalize, the other letters stay as they are."""
    return words[:1].upper() + words[1:]
