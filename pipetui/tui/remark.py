"""What a tab has to tell its user, and how grave it is."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

Severity = Literal["note", "warning", "error"]
_SHOWN_LINES = 3


class Remark(NamedTuple):
    lines: Sequence[str] | str = ()
    severity: Severity = "note"

    def worded(self, reword: Callable[[str], str]) -> "Remark":
        lines = [self.lines] if isinstance(self.lines, str) else self.lines
        return self._replace(lines=list(map(reword, lines)))

    @classmethod
    def error(cls, problem: object) -> "Remark":
        return cls(str(problem).split("\n")[:_SHOWN_LINES], "error")
