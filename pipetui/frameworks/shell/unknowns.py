"""Values that only running a script would give.

Each is a mark within the text, so that it survives joining, splitting and parsing again.
"""

import re
from collections.abc import Sequence

# Between two private-use characters: whether it is an unset variable, its line, and its name.
_MARK = re.compile("\ue000([ux])([0-9]+)_(\\w*)\ue001")


def unset(name: str, line: int) -> str:
    return f"\ue000u{line}_{name}\ue001"


def unknown(line: int, *inputs: str) -> str:
    """The result of some work. It points to the first of its inputs that is unknown, if any is."""
    if mark := _MARK.search("".join(inputs)):
        return f"\ue000x{mark[2]}_{mark[3]}\ue001"
    return f"\ue000x{line}_\ue001"


def is_known(text: str) -> bool:
    return not _MARK.search(text)


def without_unset(text: str) -> str:
    """A script that asks whether a variable is set is read as if started with none."""
    return _MARK.sub(lambda mark: "" if mark[1] == "u" else mark[0], text)


def without_marks(text: str) -> str:
    return _MARK.sub("", text)


def spelled(text: str) -> str:
    """With each mark as the script might have written it."""
    return _MARK.sub(lambda mark: f"${{{mark[3]}}}" if mark[3] else "$(…)", text)


def origin(text: str) -> str:
    """What the first unknown value comes from. It completes "It depends on"."""
    mark = _MARK.search(text)
    assert mark is not None
    if mark[3]:
        return f"${mark[3]} on line {mark[2]}, which the script does not set"
    return f"what line {mark[2]} gives when it runs"


def either(versions: Sequence[tuple[str, ...]], mark: str) -> tuple[str, ...]:
    """A variable that has one of these values. Flags that all of them have are known."""
    if len(set(versions)) == 1:
        return versions[0]
    lists = [re.split(r"\s+(?=--)", " ".join(version).strip()) for version in versions]
    flags = [flag for flag in dict.fromkeys(flag for each in lists for flag in each) if flag]
    if not any(flag.startswith("--") for flag in flags):
        return (mark,)
    shared = set(lists[0]).intersection(*lists)
    marked = (
        flag if flag in shared else re.sub(r"^[^\s=]*", rf"\g<0>{mark}", flag) for flag in flags
    )
    text = " ".join(marked)
    return tuple(text.split()) if max(map(len, versions)) > 1 else (text,)
