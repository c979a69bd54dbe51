"""Another program's command line, as flags with their values."""

from collections.abc import Iterable, Mapping

from pipetui.base.errors import InputError
from pipetui.base.text import quoted

_MOST_DIGITS = 9


class CommandLine(dict[str, tuple[str, ...]]):
    """In the order given. As in argparse, a flag that is given twice has its last values."""

    @classmethod
    def of(cls, words: Iterable[str]) -> "CommandLine":
        """Words before the first flag are left out."""
        flags, flag = cls(), ""
        for word in words:
            if word.startswith("--"):
                flag, has_value, value = word.partition("=")
                flags[flag] = (value,) if has_value else ()
            elif flag:
                flags[flag] += (word,)
        return flags

    @property
    def words(self) -> list[str]:
        return [word for flag, values in self.items() for word in (flag, *values)]

    def text(self, flag: str, otherwise: str = "") -> str:
        if flag not in self:
            return otherwise
        if not self[flag]:
            raise InputError(f"{flag} has no value.")
        return self[flag][0]

    def count(self, flag: str, otherwise: int = 0, least: int = 1) -> int:
        if flag not in self:
            return otherwise
        text = self.text(flag)
        if not (text.isdecimal() and len(text) <= _MOST_DIGITS and int(text) >= least):
            raise InputError(f"{flag} must be a whole number from {least}, not {quoted(text)}.")
        return int(text)

    def number(self, flag: str, otherwise: float) -> float:
        text = self.text(flag, str(otherwise))
        try:
            return float(text)
        except ValueError:
            raise InputError(f"{flag} must be a number, not {quoted(text)}.") from None

    def changed(self, owned: Iterable[str], new: Mapping[str, tuple[str, ...]]) -> "CommandLine":
        """With the new flags in place of the owned ones. A flag that stays keeps its place."""
        gone = set(owned) - new.keys()
        kept = {flag: values for flag, values in self.items() if flag not in gone}
        return CommandLine(kept | dict(new))
