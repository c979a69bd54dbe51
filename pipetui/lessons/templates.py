"""A lesson's text, with figures in braces. A brace holds a name, or a sum such as M + P - 1."""

import re
from collections.abc import Callable, Iterator

from pipetui.lessons.figures import Figure

_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
_SIGN = re.compile(r"([+−–-])")
_WHOLE_NUMBER = re.compile("[0-9]{1,9}")


def _terms(braced: str) -> Iterator[tuple[int, str]]:
    parts = ["+", *_SIGN.split(braced)]
    for sign, term in zip(parts[::2], parts[1::2], strict=True):
        yield 1 if sign == "+" else -1, term.strip()


def names_in(template: str) -> Iterator[tuple[str, list[str]]]:
    """Each pair of braces as it is written, with the names in it."""
    for found in _BRACES.finditer(template):
        if found[1] is not None:
            yield found[0], [x for _, x in _terms(found[1]) if not _WHOLE_NUMBER.fullmatch(x)]


def fill(template: str, figure: Callable[[str], Figure]) -> str:
    """A sum is written as its first term would be."""

    def replacement(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0][0]
        terms = [
            (sign, Figure(int(term)) if _WHOLE_NUMBER.fullmatch(term) else figure(term))
            for sign, term in _terms(found[1])
        ]
        if len(terms) == 1:
            return str(terms[0][1])
        return terms[0][1].show(sum(sign * each.value for sign, each in terms))

    return _BRACES.sub(replacement, template)
