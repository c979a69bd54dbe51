"""What a tab has to tell its user, and how grave it is."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Severity = Literal["note", "warning", "error"]
_SHOWN_LINES = 3


class Remark(NamedTuple):
    lines: Sequence[str] | str = ()
    severity: Severity = "note"

    @classmethod
    def error(cls, problem: object) -> "Remark":
        return cls(str(problem).split("\n")[:_SHOWN_LINES], "error")
